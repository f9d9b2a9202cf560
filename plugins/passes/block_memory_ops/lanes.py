"""Builds tests about a whole subgroup that each lane evaluates alone, with the same result.

A value with a stride is known in every lane from its value in one. The driver may select a smaller
subgroup size, so the tests use the largest, which is a multiple of every other.
"""

from collections.abc import Iterable

from gpubuild.api import Facts
from gpubuild.ir import (
    BOOL,
    Block,
    Builder,
    Constant,
    Function,
    Instruction,
    Launch,
    Scope,
    Value,
    gpu,
    int_type,
)
from gpubuild.ir.analysis import Uniformity, Widening, widening

_LOGIC = ("and", "or", "xor", "select", "freeze")
_MAX_VISITED_VALUES = 200  # for one address or condition


class UnprovableError(Exception):
    """An access cannot be proved contiguous. The message is the reason."""


class LaneAnalysis:
    def __init__(self, kernel: Function, uniformity: Uniformity, facts: Facts) -> None:
        self.kernel, self.uniformity, self.facts = kernel, uniformity, facts
        self.control = uniformity.control(kernel)
        self._semantics = kernel.module.semantics
        self.launch = self._semantics.launch(kernel) or Launch()
        self.width = self.launch.subgroup_size or max(facts.subgroup_sizes or [0])

    def find_assumptions(self, values: Iterable[Value], block: Block) -> list[Widening]:
        """Return the indices that must not wrap for `values` to have their strides in `block`."""
        results: dict[Widening, None] = {}
        pending: list[tuple[Value, Block | None]] = [(value, None) for value in values]
        visited = set()
        while pending:
            value, phi_block = entry = pending.pop()
            if entry in visited or not isinstance(value, Instruction):
                continue
            visited.add(entry)
            if self.uniformity.scope(value, block) >= Scope.SUBGROUP:
                continue
            is_opaque = value.op in ("load", "call") and not self._semantics.inputs(value)
            if is_opaque or len(visited) > _MAX_VISITED_VALUES:
                raise UnprovableError("its index is too complex to analyze")
            for narrow_index in widening(value):
                if self.uniformity.stride(narrow_index.value) and not self._cannot_wrap(
                    narrow_index
                ):
                    # Through a phi, it may be undefined or come from another iteration.
                    if phi_block and not self._is_defined_before(narrow_index.value, phi_block):
                        raise UnprovableError("its index may wrap")
                    results[narrow_index] = None
            phi_block = value.block if value.op == "phi" else phi_block
            pending += ((operand, phi_block) for operand in value.operands)
        return list(results)

    def _is_defined_before(self, value: Value, block: Block) -> bool:
        if not isinstance(value, Instruction):
            return True
        return value.block is not block and self.control.loops.dominators.dominates(
            value.block, block
        )

    def _cannot_wrap(self, narrow_index: Widening, depth: int = 8) -> bool:
        value, bits, signed = narrow_index
        if self.uniformity.stride(value) == 0:
            return True
        if bits < value.type.width or not depth:
            return False
        if inputs := self._semantics.inputs(value):  # a global id includes an unbounded offset
            return inputs[0].scope is Scope.DISPATCH or bits == 64
        if not (isinstance(value, Instruction) and value.details):
            return False
        if value.op == "zext" or (value.op == "sext" and signed):
            return True  # another assumption covers its operand
        has_no_wrap_flag = ("nsw" if signed else "nuw") in value.details.flags.split()
        return (
            value.op in ("add", "sub", "mul", "shl")
            and has_no_wrap_flag
            and all(
                self._cannot_wrap(narrow_index._replace(value=o), depth - 1) for o in value.operands
            )
        )

    def find_comparisons(self, condition: Value, block: Block) -> list[Instruction]:
        """Return strided comparisons whose uniformity makes `condition` uniform in `block`."""
        results, pending, visited = [], [condition], set()
        while pending:
            if (value := pending.pop()) in visited or self.uniformity.scope(value, block):
                continue
            visited.add(value)
            match value:
                case Instruction(op=op) if op in _LOGIC and value.type is BOOL:
                    pending += value.operands
                case Instruction(op="icmp", operands=pair) if all(
                    self._has_small_stride(v, block) for v in pair
                ):
                    results.append(value)
                case _:
                    raise UnprovableError("only some work-items may execute it")
        return results

    def _has_small_stride(self, value: Value, block: Block) -> bool:
        stride = self.uniformity.stride(value, block)
        is_number = value.type.is_int and value.type is value.type.scalar and value.type.width > 8
        return is_number and stride is not None and not abs(stride) >> value.type.width - 8

    def build_endpoints(self, builder: Builder, value: Value) -> tuple[Value, Value]:
        """Return `value` in the first lane and in the last lane."""
        stride = self.uniformity.stride(value)
        if not stride:
            return value, value
        first = self.build_first_lane_value(builder, value, stride)
        return first, builder.add(first, stride * (self.width - 1))

    def build_first_lane_value(self, builder: Builder, value: Value, stride: int) -> Value:
        lane = builder.binary("and", builder.work_item_id(gpu.LocalId, 0), self.width - 1)
        offset = builder.convert(lane, int_type(value.type.width, False))
        return builder.sub(value, offset if stride == 1 else builder.mul(offset, stride))

    def build_no_wrap_test(self, builder: Builder, narrow_index: Widening) -> Value:
        value, bits, signed = narrow_index
        return self._build_order_test(
            builder, value, self.build_endpoints(builder, value), value.type.width - bits, signed
        )

    def _build_order_test(
        self,
        builder: Builder,
        value: Value,
        endpoints: tuple[Value, Value],
        unused_bits: int,
        signed: bool,
    ) -> Value:
        stride = self.uniformity.stride(value)
        if not stride:
            return Constant(BOOL, True)
        first, last = (
            builder.binary("shl", end, unused_bits) if unused_bits else end for end in endpoints
        )
        return builder.compare(first, "<" if stride > 0 else ">", last, signed=signed)

    def build_uniformity_test(self, builder: Builder, test: Instruction) -> Value:
        """Return a value that is true only if `test` has the same result in every lane."""
        signed = test.predicate[0] == "s"
        a, b = (self.build_endpoints(builder, operand) for operand in test.operands)
        proofs = [
            self._build_order_test(builder, test.operands[n], (a, b)[n], 0, signed) for n in (0, 1)
        ]
        relations = {"lt": "<", "ge": "<", "gt": ">", "le": ">"}.get(test.predicate[1:], "<>")
        for relation in relations:
            first, last = (builder.compare(a[n], relation, b[n], signed=signed) for n in (0, 1))
            proofs.append(builder.compare(first, "==", last))
        return builder.all(*proofs)
