"""Fixes any divergence: in each phase, every work-item runs to its next barrier and waits.

    the code before the first divergent barrier;
    do {
        if (next == 0) { region 0; next = ...; }
        do { if (next == 1) { ... } if (next == 2) { ... } } while (next is 1 or 2);
        ...
        barrier();
    } while (any work-item is waiting);

Each region follows its predecessors, which preserves subgroup reconvergence.
"""

from itertools import pairwise

from gpubuild.ir import (
    U32,
    VOID,
    ArrayType,
    Block,
    Builder,
    Effect,
    Function,
    Instruction,
    Loop,
    Value,
    constant,
    edit,
    gpu,
)

from .regions import (
    Region,
    build_edge_condition,
    partition_regions,
    replace_terminator,
    splice_region,
)

SHARED_BYTES = 8


def build_state_machine(
    function: Function, barrier_blocks: set[Block], divergent_blocks: set[Block]
) -> None:
    """Rewrite `function`. `divergent_blocks` is the divergent subset of `barrier_blocks`."""
    prologue = _find_prologue(
        partition_regions(function, divergent_blocks, divergent_blocks, skip_count=0),
        divergent_blocks,
    )
    start = [block for region in prologue for block in region]
    blocks = function.blocks[len(start) :]
    barrier_blocks = barrier_blocks.intersection(blocks)
    regions = _hoist_resume_regions(
        partition_regions(function, barrier_blocks, barrier_blocks, len(start)), barrier_blocks
    )
    for region in prologue[:-1]:
        replace_terminator(region[-1], "br", *region[-1].successors)
    for region in regions:
        for phi in region[0].phis:
            edit.demote_phi(phi)
    originals = [i for block in blocks if block in barrier_blocks for i in block.instructions]
    originals = [i for i in originals if isinstance(i, gpu.Barrier | gpu.Fence)]
    block_regions = {block: region for region in regions for block in region}
    edit.spill(block_regions, block_regions)

    states = {region[0]: n for n, region in enumerate(regions)}
    final_state = len(regions)
    states |= {block: final_state + 1 + states[block.successors[0]] for block in barrier_blocks}
    next_region = Builder.before(start[-1].terminator).variable(U32)
    _record_branch(start[-1], states, final_state, next_region)
    replace_terminator(start[-1], "ret")
    builder = Builder(start[-1].terminator, originals[0].location, exact=False)
    # Odd and even phases vote in different words, so each phase needs only one barrier.
    words = builder.shared_variable(ArrayType(U32, constant(U32, 2)))
    builder.store_shared(constant(U32, 0), builder.element(words, constant(U32, 0)))

    phase_loop = builder.loop()
    phase = phase_loop.carry(constant(U32, 1))
    builder = phase_loop.body
    _emit_dispatch(builder, regions, states, next_region)
    state = builder.load(next_region)
    is_waiting = builder.compare(state, ">", final_state)
    builder.store(
        builder.select(is_waiting, builder.sub(state, final_state + 1), state), next_region
    )
    word = builder.element(words, builder.binary("and", phase, 1))
    # The word is uninitialized, so every work-item writes it in the first phase.
    builder.branch(builder.any(is_waiting, builder.compare(phase, "==", 1)))[0].store_shared(
        phase, word
    )
    builder.barrier(like=originals)
    phase_loop.repeat_if(
        builder.compare(builder.load_shared(word), "==", phase), {phase: builder.add(phase, 1)}
    )
    edit.normalize_blocks(function)
    edit.join_blocks(function)


def _find_prologue(regions: list[Region], divergent_blocks: set[Block]) -> list[Region]:
    """Return the leading regions that every work-item executes exactly once."""
    for count, (region, successor) in enumerate(pairwise(regions), 1):
        is_straight = region[-1].successors == successor[:1]
        if (
            not is_straight
            or successor[0] in divergent_blocks
            or len(successor[0].predecessors) > 1
        ):
            return regions[:count]
    return regions


def _hoist_resume_regions(regions: list[Region], barrier_blocks: set[Block]) -> list[Region]:
    """Move the regions that are reachable only through a barrier to the front of their loop.

    A loop with a barrier in every iteration then needs one pass over its regions in each phase.
    Work-items in different iterations may execute together, so loops with subgroup operations are
    excluded.
    """
    regions = [region for region in regions if region[0] not in barrier_blocks]
    ends = _find_loop_ends(regions)
    for first in sorted(ends, key=lambda first: ends[first] - first):
        body = {region[0]: region for region in regions[first : ends[first] + 1]}
        if any(
            map(_may_communicate, (i for r in body.values() for b in r for i in b.instructions))
        ):
            continue
        reachable = [regions[first][0]]
        visited = set(reachable)
        for block in reachable:
            unvisited = [b for b in body[block][-1].successors if b in body and b not in visited]
            visited.update(unvisited)
            reachable += unvisited
        regions[first : ends[first] + 1] = sorted(body.values(), key=lambda r: r[0] in visited)
    return regions


def _may_communicate(instruction: Instruction) -> bool:
    effect = instruction.block.function.module.semantics.effect(instruction)
    is_query = instruction.op == "call" and instruction.type is not VOID
    return is_query and effect not in (Effect.NONE, Effect.CONSTANT, Effect.READ)


def _find_loop_ends(regions: list[Region]) -> dict[int, int]:
    """Map the index of each loop header region to that of the last region that branches to it."""
    states = {region[0]: n for n, region in enumerate(regions)}
    return {
        states[target]: n
        for n, region in enumerate(regions)
        for target in region[-1].successors
        if states.get(target, n + 1) <= n
    }


def _record_branch(
    block: Block, states: dict[Block, int], final_state: int, next_region: Value
) -> None:
    branch, targets = block.terminator, block.successors
    builder = Builder.before(branch)
    state = constant(U32, states[targets.pop()] if targets else final_state)
    for target in targets:
        state = builder.select(build_edge_condition(builder, branch, target), states[target], state)
    builder.store(state, next_region)


def _emit_dispatch(
    builder: Builder, regions: list[Region], states: dict[Block, int], next_region: Value
) -> None:
    loop_ends = _find_loop_ends(regions)
    open_loops: list[tuple[int, Loop, Builder]] = []
    for n, region in enumerate(regions):
        if n in loop_ends:
            open_loops.append((n, builder.loop(), builder))
            builder = open_loops[-1][1].body
        _record_branch(region[-1], states, len(regions), next_region)
        splice_region(
            builder.branch(builder.compare(builder.load(next_region), "==", n))[0], region
        )
        while open_loops and loop_ends[open_loops[-1][0]] <= n:
            first, loop, outside = open_loops.pop()
            loop.repeat_if(
                builder.compare(builder.sub(builder.load(next_region), first), "<=", n - first), {}
            )
            builder = outside
