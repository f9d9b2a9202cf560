"""Selects predication or the state machine, and applies it."""

from gpubuild.ir import Function, Instruction, Scope, edit
from gpubuild.ir.analysis import Uniformity

from .control_slice import ControlSlice, NotPredicableError
from .predication import make_speculatable, predicate_early_returns
from .regions import isolate_barriers
from .state_machine import SHARED_BYTES, build_state_machine
from .uniform_exit import build_uniform_exit_condition


def fix_barriers(
    function: Function, barriers: list[Instruction], uniformity: Uniformity, can_allocate: bool
) -> str | None:
    """Make `barriers` uniform, and return a description of the change.

    Return None and change nothing if the fix needs shared memory and `can_allocate` is False.
    """
    varying_branches = {
        block.terminator
        for block in function.blocks
        if uniformity.branch_scope(block) < Scope.WORKGROUP
    }
    if not (can_allocate or _has_only_early_returns(function, barriers, varying_branches)):
        return None
    divergent = [b for b in barriers if uniformity.scope(b.block) < Scope.WORKGROUP]
    barrier_blocks = isolate_barriers(function, barriers)
    try:
        control_slice = ControlSlice(function, barrier_blocks, varying_branches)
    except NotPredicableError:
        build_state_machine(function, barrier_blocks, {barrier.block for barrier in divergent})
        return f"converted to a state machine, adding {SHARED_BYTES} bytes of shared memory"
    proofs = {}
    if any(control_slice.loops.innermost(i.block) for i in control_slice.instructions):
        proofs = {
            block: build_uniform_exit_condition(block, control_slice, uniformity)
            for block in control_slice.exits
        }
    predicated = [i for i in function.instructions if i.block in control_slice.predicated_blocks]
    for instruction in filter(control_slice.instructions.__contains__, predicated):
        control_slice.try_include(*make_speculatable(instruction))
    control_slice.update_regions()
    predicate_early_returns(
        control_slice, {block: proof for block, proof in proofs.items() if proof}
    )
    return "predicated the early returns, so that every work-item reaches each barrier"


def _has_only_early_returns(
    function: Function, barriers: list[Instruction], varying_branches: set[Instruction]
) -> bool:
    """Return True if predication applies. The test edits the function, so it runs on a copy."""
    scratch = Function(function.module, function.type)
    edit.copy_blocks(function.blocks, into=scratch)
    copies = dict(zip(function.instructions, scratch.instructions, strict=True))
    try:
        ControlSlice(
            scratch,
            isolate_barriers(scratch, [copies[b] for b in barriers]),
            {copies[v] for v in varying_branches},
        )
    except NotPredicableError:
        return False
    finally:
        for instruction in scratch.instructions:
            instruction.operands = ()
    return True
