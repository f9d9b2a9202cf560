"""Finds the loads and stores that can become block messages, and reports why others cannot."""

from itertools import accumulate
from typing import NamedTuple

from gpubuild.api import Context
from gpubuild.ir import Block, Instruction, PointerType, Scope, Type, Value, VectorType, origin
from gpubuild.ir.analysis import Widening

from .lanes import LaneAnalysis, UnprovableError


class Access(NamedTuple):
    instruction: Instruction
    pointer: Value
    type: Type
    size: int
    assumptions: list[Widening]


class DivergentBranch(NamedTuple):
    """A branch that may diverge, with the tests that show at run time that it did not."""

    block: Block
    comparisons: list[Instruction]
    assumptions: list[Widening]


def find_divergent_branches(lanes: LaneAnalysis) -> tuple[list[DivergentBranch], list[bool]]:
    """Return the testable branches, and for each block whether an untestable one controls it."""
    branches, order = [], lanes.control.loops.order
    depth = [0] * (len(order) + 1)
    for block in order:
        if lanes.uniformity.branch_scope(block) < Scope.SUBGROUP:
            try:
                tests = lanes.find_comparisons(block.terminator.operands[0], block)
                operands = [operand for test in tests for operand in test.operands]
                branches.append(
                    DivergentBranch(block, tests, lanes.find_assumptions(operands, block))
                )
            except UnprovableError:
                span = lanes.control.span(block)
                depth[span.start] += 1
                depth[span.stop] -= 1
    return branches, [count > 0 for count in accumulate(depth)]


def find_accesses(lanes: LaneAnalysis, context: Context) -> list[Access]:
    accesses = []
    _, is_untestable = find_divergent_branches(lanes)
    for position, block in enumerate(lanes.control.loops.order):
        for instruction in block.instructions:
            access = _match_access(instruction)
            if access is None or not _is_contiguous(access, lanes):
                continue
            try:
                _check_launch(lanes)
                if lanes.kernel.module.semantics.alignment(instruction) < access.size:
                    raise UnprovableError("it is volatile, atomic or not aligned to its size")
                if is_untestable[position] and lanes.uniformity.scope(block) < Scope.SUBGROUP:
                    raise UnprovableError("only some work-items may execute it")
                accesses.append(
                    access._replace(assumptions=lanes.find_assumptions([access.pointer], block))
                )
            except UnprovableError as reason:
                context.remark(instruction, f"did not change this {instruction.op}: {reason}")
    return accesses


def _match_access(instruction: Instruction) -> Access | None:
    match instruction:
        case Instruction(op="load", type=type, operands=[pointer]):
            pass
        case Instruction(op="store", operands=[Value(type=type), pointer]):
            pass
        case _:
            return None
    bits = type.width * (type.count if isinstance(type, VectorType) else 1)
    base = origin(pointer).type  # OpenCL C 2.0 passes a global pointer on as a generic one
    is_global = isinstance(base, PointerType) and base.storage == "CrossWorkgroup"
    is_word = bits in (32, 64) and type.width >= 8
    return Access(instruction, pointer, type, bits // 8, []) if is_global and is_word else None


def _is_contiguous(access: Access, lanes: LaneAnalysis) -> bool:
    """Return True if the stride equals the size, or would with a suitable workgroup size."""
    stride = lanes.uniformity.stride(access.pointer, access.instruction.block)
    if stride is None and not _has_full_rows(lanes):
        stride = lanes.uniformity.form(access.pointer).factors.get("x")
    return stride == access.size


def _has_full_rows(lanes: LaneAnalysis) -> bool:
    row_size = lanes.launch.size[0]
    return bool(lanes.width and row_size and row_size % lanes.width == 0 and lanes.launch.is_linear)


def _check_launch(lanes: LaneAnalysis) -> None:
    if not lanes.width:
        raise UnprovableError("the size of a subgroup is unknown")
    if not lanes.control.loops.is_reducible:
        raise UnprovableError("the control flow is irreducible")
    if not _has_full_rows(lanes):
        raise UnprovableError(
            "subgroups may not be full and laid out along X; add a "
            f"reqd_work_group_size whose X is a multiple of {lanes.width}"
        )
