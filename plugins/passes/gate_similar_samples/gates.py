"""Guards samples with a comparison of their coordinates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpubuild.api import Context
from gpubuild.ir import (
    BOOL,
    F32,
    U32,
    Builder,
    Function,
    Instruction,
    Undef,
    Value,
    constant,
    edit,
    gpu,
)
from gpubuild.ir.analysis import NaturalLoop

from .taps import TapGroup


class ReferenceSample(NamedTuple):
    """The sample whose result is reused. `is_missing` is true in the first loop iteration."""

    result: Value
    coordinates: Sequence[Value]
    is_missing: Value = constant(BOOL, False)


def insert_gates(function: Function, groups: list[TapGroup], context: Context) -> None:
    if not groups:
        return
    positions: dict[Value, float] = {i: n for n, i in enumerate(function.instructions)}
    batches = [
        (
            batch,
            _carry_across_iterations(taps[0], reference)
            if isinstance(reference, NaturalLoop)
            else reference,
        )
        for taps, reference in groups
        for batch in _hoist_into_batches(taps, positions)
    ]
    # In reverse order, so that splitting a block moves each instruction once.
    for batch, reference in sorted(batches, key=lambda pair: -positions[pair[0][0]]):
        if isinstance(reference, gpu.Sample):
            reference = ReferenceSample(reference, reference.coordinates)
        _branch_around(batch, reference)
    for group in groups:
        other = "iteration" if isinstance(group.reference, NaturalLoop) else "sample"
        for tap in group.taps:
            context.remark(tap, f"skips this sample when a previous {other} has its coordinates")


def _hoist_into_batches(
    taps: list[gpu.Sample], positions: dict[Value, float]
) -> Iterator[list[gpu.Sample]]:
    """Make samples adjacent, so that they share a gate and their latencies overlap."""
    batch = taps[:1]
    for tap in taps[1:]:
        head = batch[0]
        moves = edit.find_dependencies(
            tap.operands,
            lambda i: i.block is not head.block or positions[i] < positions[head],  # noqa: B023
        )
        if moves is None:
            yield batch
            batch = [tap]
            continue
        for move in moves:
            move.move_before(head)
            positions[move] = positions[head] - 0.5
        assert batch[-1].next
        if batch[-1].next is not tap:
            tap.move_before(batch[-1].next)
        positions[tap] = positions[head]
        batch.append(tap)
    yield batch


def _carry_across_iterations(tap: gpu.Sample, loop: NaturalLoop) -> ReferenceSample:
    def create_phi(value: Value, initial: Value) -> Value:
        phi = Instruction("phi", value.type)
        for source in loop.header.predecessors:
            phi.operands += value if source in loop else initial, source
        loop.header.insert(phi, before=loop.header.first)
        return phi

    result, *coordinates = (create_phi(v, Undef(v.type)) for v in (tap, *tap.coordinates))
    return ReferenceSample(
        result, coordinates, create_phi(constant(BOOL, False), constant(BOOL, True))
    )


def _branch_around(taps: list[gpu.Sample], reference: ReferenceSample) -> None:
    builder = Builder.before(taps[0], exact=True)
    pairs = (zip(tap.coordinates, reference.coordinates, strict=True) for tap in taps)
    differs = builder.any(
        *(
            _build_bit_comparison(builder, a, b)
            for tap_pairs in pairs
            for a, b in tap_pairs
            if a is not b
        )
    )
    if isinstance(reference.is_missing, Instruction):
        differs = builder.select(reference.is_missing, reference.is_missing, differs)
    if taps[0].block.function.module.semantics.needs_derivatives(taps[0]):
        # The implicit level of detail needs all four pixels, so the branch must be quad-uniform.
        flag = builder.convert(differs, F32)
        for derivative in gpu.DerivativeX, gpu.DerivativeY:
            flag = builder.add(flag, builder.math(gpu.Abs, builder.math(derivative, flag)))
        differs = builder.compare(flag, "!=", 0)
    sampling, reusing = builder.branch(differs)
    for tap in taps:
        users = tap.users
        tap.replace_uses(builder.join({sampling: tap, reusing: reference.result}), among=users)
    for tap in taps:
        tap.move_before(sampling.block.terminator)


def _build_bit_comparison(builder: Builder, a: Value, b: Value) -> Value:
    if a.type.is_float:  # through 32 bits, because 16-bit integers are an optional feature
        a, b = (builder.bitcast(builder.convert(value, F32), U32) for value in (a, b))
    return builder.compare(a, "!=", b)
