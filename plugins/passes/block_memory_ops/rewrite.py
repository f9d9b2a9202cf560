"""Inserts the block messages, guarded by a run-time test where the proof needs one.

    if (no branch has diverged && no index wraps) { block messages } else { original code }

A loop therefore uses block messages while its last lane is in range, and then the original code.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from gpubuild.api import Context
from gpubuild.ir import (
    U32,
    Block,
    Builder,
    Effect,
    Instruction,
    Scope,
    Value,
    edit,
    int_type,
    origin,
)
from gpubuild.ir.analysis import NaturalLoop

from .accesses import Access, find_divergent_branches
from .lanes import LaneAnalysis

_WRITE_ALIGNMENT = 16  # without LSC
_CONVERGED = 0


def rewrite_accesses(accesses: list[Access], lanes: LaneAnalysis, context: Context) -> None:
    blocks = {access.instruction.block for access in accesses}
    guarded = {block for block in blocks if lanes.uniformity.scope(block) < Scope.SUBGROUP}
    may_be_partial = lanes.launch.may_be_partial
    batches = [
        (batch, block in guarded)
        for block, group in groupby(accesses, lambda access: access.instruction.block)
        for batch in _group_accesses(list(group), lanes)
    ]
    join_variable = _track_divergence(guarded, lanes) if guarded else None
    for batch, is_guarded in reversed(batches):  # so that splitting moves each instruction once
        builder = Builder.before(batch[0].instruction)
        tests = [
            lanes.build_no_wrap_test(builder, p)
            for p in {p: 0 for a in batch for p in a.assumptions}
        ]
        tests += [
            _build_alignment_test(builder, a, lanes) for a in batch if _needs_alignment(a, lanes)
        ]
        tests += [builder.is_full_workgroup()] if may_be_partial else []
        if is_guarded and join_variable:
            tests.append(builder.compare(builder.load(join_variable), "==", _CONVERGED))
        for access in batch:
            verb = "read" if access.instruction.op == "load" else "write"
            condition = ", used when the whole subgroup is in range" * bool(tests)
            context.remark(access.instruction, f"made a block {verb}{condition}")
        if tests:
            _version_batch(builder, builder.all(*tests), batch)
        else:
            for access in batch:
                _replace_with_block_message(access.instruction, access)


def _needs_alignment(access: Access, lanes: LaneAnalysis) -> bool:
    return access.instruction.op == "store" and not lanes.facts.lsc


def _build_alignment_test(builder: Builder, access: Access, lanes: LaneAnalysis) -> Value:
    address = builder.cast("ptrtoint", access.pointer, int_type(64, False))
    first = lanes.build_first_lane_value(builder, address, access.size)
    return builder.compare(builder.binary("and", first, _WRITE_ALIGNMENT - 1), "==", 0)


def _group_accesses(accesses: list[Access], lanes: LaneAnalysis) -> Iterator[list[Access]]:
    """Yield the accesses of one block in batches that share a test, hoisting the test's inputs."""
    semantics = lanes.kernel.module.semantics
    by_instruction = {access.instruction: access for access in accesses}
    batch: list[Access] = []
    in_batch: set[Instruction] = set()  # from the first access of the batch on
    for instruction in accesses[0].instruction.block.instructions:
        access = by_instruction.get(instruction)
        can_extend = semantics.effect(instruction) in (Effect.NONE, Effect.CONSTANT, Effect.READ)
        if access and batch:
            tested = [assumption.value for assumption in access.assumptions]
            tested += [access.pointer] * _needs_alignment(access, lanes)
            moves = edit.find_dependencies(tested, lambda i: i not in in_batch)  # noqa: B023
            for move in moves or ():
                move.move_before(batch[0].instruction)
                in_batch.remove(move)
            can_extend = moves is not None
        # A barrier or a subgroup operation must not be duplicated into two branches.
        if batch and not (can_extend or (instruction.op == "store" and not access)):
            yield batch
            batch, in_batch = [], set()
        batch += [access] if access else []
        in_batch |= {instruction} if batch else set()
    yield from [batch] if batch else []


def _track_divergence(guarded: set[Block], lanes: LaneAnalysis) -> Value:
    """Return a variable that is 0 while the subgroup is converged, and else numbers its join."""
    control, entry = lanes.control, lanes.kernel.blocks[0]
    builder = Builder.before(entry.instructions[0])
    join_variable = builder.variable(U32)
    builder.store(_CONVERGED, join_variable)
    positions = sorted(control.loops.position[block] for block in guarded)
    join_numbers: dict[object, int] = {}
    for block, comparisons, assumptions in find_divergent_branches(lanes)[0]:
        span = control.span(block)
        if bisect_left(positions, span.start) == bisect_left(positions, span.stop):
            continue
        join = control.convergence_points[block]
        join = join.header if isinstance(join, NaturalLoop) else join
        number = join_numbers.setdefault(join, len(join_numbers) + 1)
        builder = Builder.before(block.terminator)
        proofs = [lanes.build_no_wrap_test(builder, assumption) for assumption in assumptions]
        proofs += [lanes.build_uniformity_test(builder, test) for test in comparisons]
        previous = builder.load(join_variable)
        is_unchanged = builder.any(
            builder.compare(previous, "!=", _CONVERGED), builder.all(*proofs)
        )
        builder.store(builder.select(is_unchanged, previous, number), join_variable)
    for target, number in join_numbers.items():
        if isinstance(target, Block):
            builder = Builder.before(target.instructions[0])
            previous = builder.load(join_variable)
            builder.store(
                builder.select(builder.compare(previous, "==", number), _CONVERGED, previous),
                join_variable,
            )
    return join_variable


def _version_batch(builder: Builder, condition: Value, batch: list[Access]) -> None:
    originals = [batch[0].instruction]
    while originals[-1] is not batch[-1].instruction and originals[-1].next:
        originals.append(originals[-1].next)
    fast, slow = builder.branch(condition)
    copies = edit.copy_instructions(originals, fast)
    for original in originals:
        original.move_before(slow.block.terminator)
    builder = Builder.before(slow.block.successors[0].instructions[0])
    for original in originals:
        if outside_users := [user for user in original.users if user.block is not slow.block]:
            original.replace_uses(
                builder.join({fast: copies[original], slow: original}), among=outside_users
            )
    for access in batch:
        _replace_with_block_message(copies[access.instruction], access)


def _replace_with_block_message(scattered: Instruction, access: Access) -> None:
    builder, pointer = Builder.before(scattered), scattered.operands[-1]
    if pointer.type is not origin(pointer).type:
        pointer = builder.cast("addrspacecast", pointer, origin(pointer).type)
    start = builder.block_start(pointer, access.type)
    if scattered.op == "load":
        scattered.replace_uses(builder.block_load(start, access.type))
    else:
        builder.block_store(start, scattered.operands[0])
    scattered.erase()
