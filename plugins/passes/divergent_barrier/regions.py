"""Partitions a function into regions, each of which can be placed under an `if` unchanged.

A region is entered only at its first block, and exited only by the branch of its last block.
"""

from collections import defaultdict
from collections.abc import Container

from gpubuild.ir import VOID, Block, Builder, Constant, Function, Instruction, Value, edit, gpu

type Region = list[Block]


def isolate_barriers(function: Function, barriers: list[Instruction]) -> set[Block]:
    """Move each barrier and its adjacent fences into a new block, and return those blocks.

    The variables and the header of each structured loop also get separate blocks.
    """
    barrier_blocks = set()
    for first in reversed(barriers):  # so that splitting moves each instruction once
        after = first.next
        while isinstance(first.previous, gpu.Fence):
            first = first.previous
        while isinstance(after, gpu.Fence):
            after = after.next
        assert after
        first.block.split(after)
        barrier_blocks.add(first.block.split(first))
    for header in [b for b in function.blocks if b.merge and b.merge.continue_target]:
        header.split(header.instructions[len(header.phis)])
    entry = function.blocks[0]
    entry.split(entry.instructions[0])
    for variable in function.find("alloca"):
        if not any(isinstance(operand, Instruction) for operand in variable.operands):
            variable.move_before(entry.terminator)
    edit.normalize_blocks(function)
    return barrier_blocks & set(function.blocks)


def partition_regions(
    function: Function,
    entry_blocks: Container[Block],
    exit_blocks: Container[Block],
    skip_count: int,
) -> list[Region]:
    """Return maximal regions that cover the blocks after the first `skip_count`.

    Each of `entry_blocks` starts a region, and each of `exit_blocks` ends one.
    """
    blocks = function.blocks
    position = {block: n for n, block in enumerate(blocks)}
    targets = [[position[t] for t in edit.structural_successors(block)] for block in blocks]
    sources = defaultdict[int, list[int]](list)
    for source, block_targets in enumerate(targets):
        for target in block_targets:
            sources[target].append(source)
    limits = list(range(len(blocks)))  # the last index of a region that starts at each block
    for n in reversed(limits[:-1]):
        if not (
            blocks[n] in exit_blocks
            or blocks[n].terminator.op == "ret"
            or blocks[n + 1] in entry_blocks
        ):
            limits[n] = limits[n + 1]

    def find_region_end(first: int) -> int:
        last = required_end = first  # the smallest end that contains every edge so far
        for n in range(first, limits[first] + 1):
            if required_end <= n:
                last = n
            inner = [target for target in targets[n] if target != first]
            if any(target < first or sources[target][0] < first for target in inner):
                break
            required_end = max(
                required_end, n + 1, *inner, *(sources[target][-1] + 1 for target in inner)
            )
            if required_end > limits[first] or not first <= next(iter(sources[n + 1]), -1):
                break
        return last

    regions, first = [], skip_count
    while first < len(blocks):
        regions.append(blocks[first : find_region_end(first) + 1])
        first += len(regions[-1])
    return regions


def replace_terminator(block: Block, op: str, *operands: Value) -> None:
    """Replace the terminator of `block`, and remove its merge annotation."""
    block.terminator.erase()
    block.insert(Instruction(op, VOID, operands))
    block.merge = None


def splice_region(builder: Builder, region: Region) -> None:
    """Execute `region` at the builder's position, which must be the end of a block."""
    head = builder.block
    replace_terminator(region[-1], "br", head.split(head.terminator))
    replace_terminator(head, "br", region[0])


def get_cases(switch: Instruction) -> list[tuple[Constant, Value]]:
    pairs = zip(switch.operands[2::2], switch.operands[3::2], strict=True)
    return [(number, target) for number, target in pairs if isinstance(number, Constant)]


def build_edge_condition(builder: Builder, branch: Instruction, target: Block) -> Value:
    """Return a value that is true if the conditional `branch` goes to `target`."""
    selector, first, *_ = branch.operands
    if branch.op == "br":
        return selector if first is target else builder.negate(selector)
    if first is target:  # the default
        return builder.all(
            *(
                builder.compare(selector, "!=", n)
                for n, case_target in get_cases(branch)
                if case_target is not first
            )
        )
    return builder.any(
        *(
            builder.compare(selector, "==", n)
            for n, case_target in get_cases(branch)
            if case_target is target
        )
    )
