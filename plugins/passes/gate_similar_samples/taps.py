"""Finds the samples that are likely to repeat a previous sample."""

from collections import defaultdict
from collections.abc import Hashable
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from gpubuild.api import Context
from gpubuild.ir import (
    Effect,
    Function,
    Instruction,
    Literal,
    Module,
    OpaqueType,
    Scope,
    Type,
    Value,
    gpu,
)
from gpubuild.ir.analysis import Loops, NaturalLoop, Uniformity
from gpubuild.ir.spirv import enums

from .terms import Factor, Sum, TermExpander, add_sums, count_elements

_READS = Effect.CONSTANT, Effect.READ
_MAX_CANDIDATES = 4  # previous samples that each sample is compared with


class Decision(Enum):
    """The result of comparing two samples. A string value is the reason for not gating."""

    GATE = True
    UNRELATED = False
    FIXED = "its offset is fixed, so it never repeats the other sample"
    UNIFORM = "its offset is the same for the whole draw"
    PARTLY_FIXED = "part of its offset is fixed, so it seldom repeats the other sample"
    DIVERGENT = "it needs derivatives, and only some pixels of a quad may execute it"
    CUBE_MAP = "filtering across the faces of a cube map may depend on pixels outside the quad"
    DIVERGENT_LOOP = "the iteration count varies between pixels"


class TapGroup(NamedTuple):
    """Samples in one block that may repeat `reference`: a sample, or the previous iteration."""

    taps: list[gpu.Sample]
    reference: gpu.Sample | NaturalLoop


class TapFinder:
    def __init__(self, module: Module, context: Context) -> None:
        self._module, self._context = module, context
        self._terms = TermExpander(module)

    @cached_property
    def _uniformity(self) -> Uniformity:
        return Uniformity(self._module, self._context.facts.subgroup_sizes)

    def find_groups(self, function: Function) -> list[TapGroup]:
        if not function.find(gpu.Sample):
            return []
        loops = Loops(function)
        ungated = defaultdict[Hashable, list[gpu.Sample]](list)
        groups: dict[Hashable, TapGroup] = {}
        for tap in (i for b in loops.order for i in b.instructions if isinstance(i, gpu.Sample)):
            types = [value.type for value in (tap, *tap.coordinates)]
            candidates = ungated[
                tap.callee, *types, *map(self._terms.canonicalize, _get_other_operands(tap))
            ]
            decisions: dict[gpu.Sample | NaturalLoop, Decision] = {
                reference: self._decide(
                    tap, self._expand_coordinates(tap), self._expand_coordinates(reference)
                )
                for reference in candidates[-_MAX_CANDIDATES:]
                if loops.dominators.dominates(reference.block, tap.block)
            }
            loop = loops.innermost(tap.block)
            if loop and all(loops.dominators.dominates(tap.block, b) for b in loop.latches):
                decisions[loop] = self._decide_in_loop(tap, loop)
            selected = next(
                (reference for reference in decisions if decisions[reference] is Decision.GATE),
                None,
            )
            if selected:
                key = tap if selected is loop else (selected, tap.block)
                groups.setdefault(key, TapGroup([], selected)).taps.append(tap)
                continue
            candidates.append(tap)
            if reason := next((d.value for d in decisions.values() if d.value), None):
                self._context.remark(tap, f"did not gate this sample: {reason}")
        return list(groups.values())

    def _expand_coordinates(self, tap: gpu.Sample) -> list[Sum]:
        return [
            self._terms.expand(value, n)
            for value in tap.coordinates
            for n in range(count_elements(value))
        ]

    def _decide(self, tap: gpu.Sample, sums: list[Sum], reference_sums: list[Sum]) -> Decision:
        pairs = [
            (a, b, offset)
            for a, b in zip(sums, reference_sums, strict=True)
            if (offset := add_sums(a, b, -1))
        ]
        if not pairs or not all(any(a.keys() & b.keys()) for a, b, _ in pairs):
            return Decision.UNRELATED
        if any(offset.keys() == {()} for *_, offset in pairs):
            return Decision.FIXED
        varying_sums = [a | b for a, b, offset in pairs if self._find_varying_factors(offset)]
        if not varying_sums:
            return Decision.UNIFORM
        if any(self._has_fixed_part(offset) for *_, offset in pairs):
            return Decision.PARTLY_FIXED
        # Scaling the position gives a zero offset at only one point.
        if all(
            len({(f.value, f.element // 2) for f in self._find_varying_factors(s)}) < 2
            for s in varying_sums
        ):
            return Decision.UNRELATED
        if _is_cube_map(tap.image.type):
            return Decision.CUBE_MAP
        is_implicit = self._module.semantics.needs_derivatives(tap)
        if is_implicit and self._uniformity.scope(tap.block) < Scope.SUBGROUP:
            return Decision.DIVERGENT
        return Decision.GATE

    def _find_varying_factors(self, terms: Sum) -> list[Factor]:
        scope = self._uniformity.scope
        return [f for term in terms for f in term if f.power and scope(f.value) < Scope.DISPATCH]

    def _has_fixed_part(self, offset: Sum) -> bool:
        """Detect a wide filter. A loaded value may be biased, as in `motion * 2 - 1`."""
        values = [factor.value for factor in self._find_varying_factors(offset)]
        effect = self._module.semantics.effect
        is_read = any(not isinstance(v, Instruction) or effect(v) in _READS for v in values)
        return (
            bool(values)
            and not is_read
            and not all(self._find_varying_factors({t: 1}) for t in offset)
        )

    def _decide_in_loop(self, tap: gpu.Sample, loop: NaturalLoop) -> Decision:
        changing = loop.changing
        if changing.intersection(_get_other_operands(tap)):
            return Decision.UNRELATED
        sums = [self._substitute_induction(terms, loop) for terms in self._expand_coordinates(tap)]
        invariant_sums = [
            {term: n for term, n in terms.items() if changing.isdisjoint(f.value for f in term)}
            for terms in sums
        ]
        decision = self._decide(tap, sums, invariant_sums)
        if decision is Decision.GATE and self._uniformity.loop_scope(loop) < Scope.SUBGROUP:
            return Decision.DIVERGENT_LOOP
        return decision

    def _substitute_induction(self, terms: Sum, loop: NaturalLoop) -> Sum:
        """Replace each induction variable of `loop` with `start + step * iteration`."""
        for term, number in terms.items():
            match term:
                case [Factor(Instruction(op="phi") as phi, element)] if phi.block is loop.header:
                    values = {source in loop: value for source, value in phi.incoming.items()}
                    start, next_value = (
                        self._terms.expand(values[b], element) for b in (False, True)
                    )
                    if next_value.get(term) == 1:
                        steps = {
                            (*t, Factor(phi, element, 0)): n
                            for t, n in next_value.items()
                            if t != term
                        }
                        terms = add_sums(terms, add_sums(start | steps, {term: 1}, -1), number)
        return terms


def _is_cube_map(sampled_image: Type) -> bool:
    match sampled_image:
        case OpaqueType(operands=[Value(type=OpaqueType(operands=[_, Literal() as dim, *_]))]):
            return dim.words == (enums.Dim.Cube,)
    return False


def _get_other_operands(tap: gpu.Sample) -> list[Value]:
    return [value for n, value in enumerate(tap.operands) if n not in tap.coordinate_indices]
