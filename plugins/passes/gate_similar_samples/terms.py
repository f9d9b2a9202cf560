"""Expands a coordinate into a sum of products.

The result only estimates whether a gate is profitable. The gate compares bits at run time.
"""

from collections.abc import Hashable
from typing import NamedTuple

from gpubuild.ir import (
    Aggregate,
    Constant,
    Instruction,
    Literal,
    Module,
    Value,
    VectorType,
    Zero,
    gpu,
)

_MAX_DEPTH = 24
_MAX_TERMS = 12
_CONVERSIONS = ("fpext", "fptrunc", "freeze", "spirv.CopyObject")


class Factor(NamedTuple):
    value: Value
    element: int
    power: int = 1  # 0 denotes the iteration number of the loop that increments `value`


type Sum = dict[tuple[Factor, ...], float]
"""Maps each product to its coefficient."""


def count_elements(value: Value) -> int:
    return value.type.count if isinstance(value.type, VectorType) else 1


def add_sums(a: Sum, b: Sum, scale: float = 1.0) -> Sum:
    total = {term: a.get(term, 0.0) + scale * b.get(term, 0.0) for term in a | b}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


class TermExpander:
    def __init__(self, module: Module) -> None:
        self._semantics = module.semantics
        self._representatives: dict[Hashable, Value] = {}
        self._canonical: dict[Value, Value] = {}
        self._sums: dict[tuple[Value, int], Sum] = {}
        self._rank: dict[Value, int] = {}

    def canonicalize(self, value: Value, depth: int = _MAX_DEPTH) -> Value:
        """Return one representative of all values that are provably equal to `value`."""
        if value not in self._canonical:
            key: Hashable = value
            match value:
                case Constant():
                    key = value.type, value.bits
                case Literal():
                    key = value.words
                case Aggregate():
                    key = value.type, *map(self.canonicalize, value.elements)
                case Instruction() if depth and self._semantics.is_repeatable(value):
                    operands = (self.canonicalize(operand, depth - 1) for operand in value.operands)
                    element = value.details and value.details.element
                    key = value.op, value.callee, value.predicate, value.type, element, *operands
                case _ if value.llvm:
                    key = value.type, value.llvm
            self._canonical[value] = self._representatives.setdefault(key, value)
        return self._canonical[value]

    def expand(self, value: Value, element: int, depth: int = _MAX_DEPTH) -> Sum:
        element %= count_elements(value)
        if (value, element) not in self._sums:
            terms = self._expand_operation(value, element, depth - 1) if depth else None
            if terms is None or len(terms) > _MAX_TERMS:
                terms = {(Factor(self.canonicalize(value), element),): 1.0}
            self._sums[value, element] = terms
        return self._sums[value, element]

    def _expand_operation(self, value: Value, element: int, depth: int) -> Sum | None:
        match value:
            case Constant():
                return {(): value.value} if value.value else {}
            case Zero():
                return {}
            case Aggregate():
                return self.expand(value.elements[element], 0)
        if not isinstance(value, Instruction):
            return None
        if source := _find_shuffle_source(value, element):
            return self.expand(*source, depth)
        if not value.type.is_float:
            return None
        name = type(value) if isinstance(value, gpu.Math) else value.callee or value.op
        parts = (self.expand(operand, element, depth) for operand in value.operands)
        match name:
            case "fadd" | "fsub":
                return add_sums(next(parts), next(parts), -1.0 if name == "fsub" else 1.0)
            case "fneg":
                return add_sums({}, next(parts), -1.0)
            case "fmul" | "spirv.VectorTimesScalar":
                return self._multiply(*parts)
            case "fdiv":
                return self._multiply(next(parts), {(Factor(value.operands[1], element, -1),): 1.0})
            case _ if name is gpu.Fma or str(name).startswith("llvm.fmuladd"):
                return add_sums(self._multiply(next(parts), next(parts)), next(parts))
            case "spirv.GLSL.std.450.FMix":
                start, end, weight = parts
                return add_sums(start, self._multiply(add_sums(end, start, -1.0), weight))
            case gpu.Clamp | gpu.Min | gpu.Max:  # equal coordinates remain equal
                return next(parts)
            case _ if name in _CONVERSIONS:
                return next(parts)
        return None

    def _multiply(self, a: Sum, b: Sum) -> Sum:
        total: Sum = {}
        for first, m in a.items():
            for second, n in b.items():
                factors = sorted(first + second, key=self._get_sort_key)
                term = tuple(dict.fromkeys(factors))  # a square is uniform if its root is
                total[term] = total.get(term, 0.0) + m * n
        return total

    def _get_sort_key(self, factor: Factor) -> tuple[int, int, int]:
        return self._rank.setdefault(factor.value, len(self._rank)), factor.element, factor.power


def _find_shuffle_source(shuffle: Instruction, element: int) -> tuple[Value, int] | None:
    """Return the vector and the index from which `shuffle` copies its element `element`."""
    match shuffle.callee or shuffle.op, shuffle.operands:
        case "extractelement", [vector, Constant(bits=index)]:
            return vector, index
        case "insertelement", [vector, part, Constant(bits=index)]:
            return (part, 0) if index == element else (vector, element)
        case "shufflevector" | "spirv.VectorShuffle", [a, b, Literal(words=indices)]:
            index = indices[element]
            return (a, index) if index < count_elements(a) else (b, index - count_elements(a))
        case "spirv.CompositeConstruct", parts if isinstance(shuffle.type, VectorType):
            return [(part, n) for part in parts for n in range(count_elements(part))][element]
    return None
