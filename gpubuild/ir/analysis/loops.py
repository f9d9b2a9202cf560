"""The natural loops of a function, and their nesting."""

from collections.abc import Iterator
from functools import cached_property

from gpubuild.ir.analysis.dominance import Dominators
from gpubuild.ir.function import Block, Function
from gpubuild.ir.values import Value


class NaturalLoop:
    """A loop with `header` and `latches`. `blocks` has the header first, and inner loops too."""

    parent: NaturalLoop | None = None

    def __init__(self, header: Block, latches: list[Block]) -> None:
        self.header, self.latches = header, latches
        self.blocks: dict[Block, None] = {}

    def __contains__(self, block: Block) -> bool:
        return block in self.blocks

    @property
    def exits(self) -> list[tuple[Block, Block]]:
        """Each edge that leaves the loop, as (source, target)."""
        return [(b, target) for b in self.blocks for target in b.successors if target not in self]

    @cached_property
    def changing(self) -> set[Value]:
        """The values defined in the loop that may differ between iterations."""
        semantics, changing = self.header.function.module.semantics, set[Value]()
        for instruction in (i for block in self.blocks for i in block.instructions):
            if not (
                changing.isdisjoint(instruction.operands) and semantics.is_repeatable(instruction)
            ):
                changing.add(instruction)
        return changing


class Loops:
    """The natural loops of `function`. Iteration yields inner loops first.

    `order` lists the reachable blocks in reverse postorder, with each loop contiguous.
    `is_reducible` is False if a cycle has two entries, and is therefore not a natural loop.
    """

    def __init__(self, function: Function) -> None:
        self.dominators = dominators = Dominators(function)
        rank = {block: index for index, block in enumerate(dominators.order)}
        self.is_reducible = True
        self._innermost: dict[Block, NaturalLoop] = {}
        self._loops: list[NaturalLoop] = []
        for header in reversed(dominators.order):
            back_sources = [b for b in header.predecessors if rank.get(b, -1) >= rank[header]]
            latches = [source for source in back_sources if dominators.dominates(header, source)]
            self.is_reducible &= latches == back_sources
            if latches:
                self._collect_blocks(NaturalLoop(header, latches), rank)
        self.order = sorted(
            rank, key=lambda b: [*(rank[loop.header] for loop in self.around(b)), rank[b]]
        )
        self.position = {block: index for index, block in enumerate(self.order)}
        for block in self.order:
            for loop in self.around(block):
                loop.blocks[block] = None

    def __iter__(self) -> Iterator[NaturalLoop]:
        """Yield each loop, inner loops first."""
        return iter(self._loops)

    def innermost(self, block: Block) -> NaturalLoop | None:
        """Return the innermost loop that contains `block`, or None."""
        return self._innermost.get(block)

    def around(self, block: Block) -> list[NaturalLoop]:
        """Return the loops that contain `block`, outermost first."""
        loops = []
        loop = self._innermost.get(block)
        while loop:
            loops.append(loop)
            loop = loop.parent
        return loops[::-1]

    def _collect_blocks(self, loop: NaturalLoop, reachable: dict[Block, int]) -> None:
        self._loops.append(loop)
        self._innermost[loop.header] = loop
        pending = list(loop.latches)
        while pending:
            block = pending.pop()
            if block not in reachable:
                continue
            if block not in self._innermost:
                self._innermost[block] = loop
                pending += block.predecessors
            elif (outermost := self.around(block)[0]) is not loop:
                outermost.parent = loop
                pending += outermost.header.predecessors
