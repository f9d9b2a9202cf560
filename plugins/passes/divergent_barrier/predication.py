"""Fixes early returns: a work-item that returns becomes inactive, and still reaches barriers.

if (id >= n) active = false;
if (active) { ... }
barrier();
if (active) { ... }
"""

import itertools
from collections import deque

from gpubuild.ir import BOOL, VOID, Block, Builder, Constant, Instruction, Value, constant, edit

from .control_slice import ControlSlice
from .regions import Region, build_edge_condition, get_cases, replace_terminator, splice_region


def predicate_early_returns(control_slice: ControlSlice, uniform_exits: dict[Block, Value]) -> None:
    """Rewrite the function of `control_slice`.

    `uniform_exits` maps an early exit to a condition under which the whole workgroup takes it.
    """
    function, predicated_blocks = control_slice.function, control_slice.predicated_blocks
    regions = [region for region in control_slice.regions if region[0] in predicated_blocks]
    exits = {block.terminator: block for block in control_slice.exits}
    distances = _compute_return_distances(control_slice)
    shortcuts = {
        region[-1].terminator: min(region[-1].successors, key=lambda b: distances.get(b, 1 << 30))
        for region in regions
        if len(region[-1].successors) > 1
        and not (
            region[-1].terminator in control_slice.instructions or region[-1] in control_slice.exits
        )
    }
    builder = Builder.before(function.blocks[0].terminator)
    active = builder.variable(BOOL)
    builder.store(True, active)

    for phi in [phi for region in regions for phi in region[0].phis]:
        if phi not in control_slice.instructions:
            edit.demote_phi(phi)
    stubs = {r[0]: _create_stub(r, control_slice) for r in regions if _has_work(r, control_slice)}
    for block in function.blocks:
        block.merge = block.merge and edit.retarget(block.merge, stubs)
    builders = {first: Builder.before(stub.terminator) for first, stub in stubs.items()}
    guards = {first: builder.branch(builder.load(active))[0] for first, builder in builders.items()}
    block_regions = {block: region for region in regions for block in region}
    bodies = [block for region in regions if region[0] in stubs for block in region]
    edit.spill(bodies, block_regions)
    tails = {
        source: [edit.copy_blocks(block_regions[b], function) for b in entry_blocks if b in stubs]
        for source, entry_blocks in control_slice.tails.items()
    }

    for first, guard in guards.items():
        splice_region(guard, block_regions[first])
    for branch, target in shortcuts.items():
        _redirect_inactive(branch, stubs.get(target, target), active)
    for branch, source in exits.items():
        exit_target, continuation = (
            stubs.get(block, block) for block in control_slice.exits[source]
        )
        builder = Builder.before(branch)
        exit_builder, _ = builder.branch(
            builder.select(
                builder.load(active), build_edge_condition(builder, branch, exit_target), False
            )
        )
        for region in tails[source]:
            splice_region(exit_builder, region)
        exit_builder.store(False, active)
        if source in uniform_exits:
            replace_terminator(builder.branch(uniform_exits[source])[0].block, "ret")
        replace_terminator(branch.block, "br", continuation)
    edit.normalize_blocks(function)
    edit.join_blocks(function)


def _has_work(region: Region, control_slice: ControlSlice) -> bool:
    first = region[0]
    if len(region) > 1:
        return True
    if first in control_slice.barrier_blocks or (first.merge and first.merge.continue_target):
        return False
    return not control_slice.instructions.issuperset(first.instructions[:-1])


def _create_stub(region: Region, control_slice: ControlSlice) -> Block:
    """Return a block that replaces `region` and holds its slice instructions and its branch."""
    first, last, inside = region[0], region[-1], set(region)
    branch, stub = last.terminator, Block(first.function)
    first.function.blocks.append(stub)
    last.replace_uses(stub, among=[user for user in last.users if user.op == "phi"])
    last.unlink(branch)
    last.insert(Instruction("unreachable", VOID))
    stub.insert(branch)
    stub.merge, last.merge = last.merge, None
    entry_edges = [user for user in first.users if user.op != "phi" and user.block not in inside]
    first.replace_uses(stub, among=entry_edges)
    for instruction in [i for block in region for i in block.instructions]:
        if instruction in control_slice.instructions:
            instruction.move_before(branch)
    return stub


def may_divide_by_zero(instruction: Instruction) -> bool:
    name = instruction.callee or instruction.op
    is_division = name in ("udiv", "sdiv", "urem", "srem", "spirv.SMod")
    return is_division and not isinstance(instruction.operands[1], Constant)


def make_speculatable(instruction: Instruction) -> tuple[Value, ...]:
    """Make `instruction` safe on operands that an early return excluded. Return new operands."""
    if instruction.details and instruction.op not in ("call", "load"):
        instruction.details = instruction.details._replace(flags="")
    if may_divide_by_zero(instruction):
        builder, divisor = Builder.before(instruction), instruction.operands[1]
        instruction.set_operand(1, builder.select(builder.compare(divisor, "==", 0), 1, divisor))
        return instruction.operands
    return ()


def _compute_return_distances(control_slice: ControlSlice) -> dict[Block, int]:
    """Return the number of edges from each block to the nearest return."""
    distances = {block: 0 for block in control_slice.loops.order if block.terminator.op == "ret"}
    pending = deque(distances)
    while pending:
        block = pending.popleft()
        for source in block.predecessors:
            is_edge = (
                source not in control_slice.exits
                or control_slice.exits[source].continuation is block
            )
            if is_edge and source not in distances:
                distances[source] = distances[block] + 1
                pending.append(source)
    return distances


def _redirect_inactive(branch: Instruction, target: Block, active: Value) -> None:
    """Send inactive work-items to `target` at a branch on which no barrier depends."""
    selector, first, *_ = branch.operands
    if branch.op == "br":
        number = int(first is target)
    elif first is target:
        case_values = {case.bits for case, _ in get_cases(branch)}
        number = next(n for n in itertools.count() if n not in case_values)
    else:
        number = next(case.bits for case, case_target in get_cases(branch) if case_target is target)
    builder = Builder.before(branch)
    branch.set_operand(
        0, builder.select(builder.load(active), selector, constant(selector.type, number))
    )
