"""Where invocations diverge at a branch, and where they reconverge."""

import heapq
from typing import Any

from gpubuild.ir import gpu
from gpubuild.ir.analysis.loops import Loops, NaturalLoop
from gpubuild.ir.function import Block, Function
from gpubuild.ir.semantics import Scope

type JoinPoint = Block | NaturalLoop | Function
"""The start of a block, the end of a loop iteration, or the function's return."""


class Divergence:
    """The divergence of `function`. Each table maps to a scope; a missing key is uniform."""

    def __init__(self, function: Function) -> None:
        self.function, self.loops = function, Loops(function)
        self.blocks: dict[Block, Scope] = {}  # for whether the block is reached
        self.joins: dict[JoinPoint, Scope] = {}  # for the edge by which it is reached
        self.exit_scopes: dict[NaturalLoop, Scope] = {}  # for the iteration count
        self.causes: dict[Block, Block] = {}  # the block whose branch last narrowed each scope
        self.convergence_points: dict[
            Block, JoinPoint
        ] = {}  # where each block's branch reconverges
        self._cached_points: dict[object, JoinPoint] = {}
        position = self.loops.position
        self._rank: dict[JoinPoint, tuple[int, int]] = {b: (n, 0) for b, n in position.items()}
        self._rank[function] = len(position), 0
        for loop in self.loops:  # after its last block, and after the loops within it
            self._rank[loop] = position[loop.header] + len(loop.blocks) - 1, len(loop.blocks)

    def span(self, source: Block) -> range:
        """Return the indices in `loops.order` at which the branch of `source` may be divergent."""
        end, is_loop = self._rank[self.convergence_points[source]]
        end += bool(is_loop)
        left = (loop.header for loop in self.loops.around(source) if self._rank[loop][0] < end)
        return range(self.loops.position[next(left, source)], end)

    def spread(self, source: Block, scope: Scope) -> list[JoinPoint]:
        """Record that the branch of `source` is uniform only in `scope`. Returns what changed."""
        walk = _Walk(self, source, scope)
        if not self.loops.is_reducible:  # there is no topological order, so be conservative
            self.convergence_points[source] = self.function
            if self._cached_points.setdefault(scope, source) is source:
                walk.mark_all_divergent()
            return walk.changed
        for target in source.successors:
            walk.follow(source, target, label=target)
        states = []
        convergence = None
        while len(walk.labels) > 1:
            if len(walk.labels) == 2 == len({*walk.labels.values()}):
                # A chain of early returns would otherwise be traversed once from each branch.
                states.append((scope, self.loops.innermost(source), frozenset(walk.labels)))
                if convergence := self._cached_points.get(states[-1]):
                    break
            walk.step()
        convergence = self.convergence_points[source] = convergence or next(
            iter(walk.labels), self.function
        )
        self._cached_points |= dict.fromkeys(states, convergence)
        return walk.changed


class _Walk:
    """Follows the paths from one branch in order. Paths with different labels meet at a join."""

    def __init__(self, divergence: Divergence, source: Block, scope: Scope) -> None:
        self._divergence, self._source, self._scope = divergence, source, scope
        self._heap: list[tuple[tuple[int, int], int, JoinPoint]] = []
        self._returns: list[Block] = []
        self.labels: dict[JoinPoint, object] = {}
        self.changed: list[JoinPoint] = []

    def follow(self, source: Block, target: Block, label: object) -> None:
        loop = self._divergence.loops.innermost(target)
        if isinstance(target.terminator, gpu.Discard) or target.terminator.op == "unreachable":
            # Invocations that take this edge terminate, so they never reconverge.
            self._narrow(target)
            self._join(target)
        elif not target.successors and self._is_only_edge(source, target):
            self._arrive_at_return(target, label)
        elif not (loop and loop.header is target and source in loop):
            self._arrive(target, label)
        elif self._source in loop:
            self._arrive(loop, label)

    def step(self) -> None:
        if (point := heapq.heappop(self._heap)[2]) in self.labels:
            self._leave(point)

    def _is_only_edge(self, source: Block, target: Block) -> bool:
        return len(target.predecessors) == 1 and not self._divergence.loops.innermost(source)

    def _arrive_at_return(self, block: Block, label: object) -> None:
        """Paths to two returns can only meet at the function's exit, so advance them at once."""
        self._arrive(block, label)
        self._returns.append(block)
        if len(self._returns) > 1:
            for pending in self._returns[-2:]:
                if pending in self.labels:
                    self._leave(pending)

    def _leave(self, point: JoinPoint) -> None:
        label = self.labels.pop(point)
        if isinstance(point, NaturalLoop):
            self._diverge_in_loop(point)
        elif isinstance(point, Block):
            self._narrow(point)
            if not point.successors:
                self._arrive(self._divergence.function, label)
            for target in point.successors:
                self.follow(point, target, label)

    def mark_all_divergent(self) -> None:
        for block in self._divergence.loops.order[1:]:
            self._narrow(block)
            self._join(block)
        self._join(self._divergence.function)

    def _arrive(self, point: JoinPoint, label: object) -> None:
        if point not in self.labels:
            heapq.heappush(self._heap, (self._divergence._rank[point], id(point), point))
        elif self.labels[point] != label:
            label = point, "joined"
            self._join(point.header if isinstance(point, NaturalLoop) else point)
        self.labels[point] = label

    def _diverge_in_loop(self, loop: NaturalLoop) -> None:
        """Some invocations iterate while others have left, so every exit is divergent."""
        if self._lower(self._divergence.exit_scopes, loop):
            for block in loop.blocks:
                self._narrow(block)
        for source, target in loop.exits:
            self.follow(source, target, label=(source, target))

    def _narrow(self, block: Block) -> None:
        if self._lower(self._divergence.blocks, block):
            self._divergence.causes[block] = self._source

    def _join(self, point: JoinPoint) -> None:
        self._lower(self._divergence.joins, point)

    def _lower(self, table: dict[Any, Scope], point: JoinPoint) -> bool:
        if table.get(point, Scope.DISPATCH) <= self._scope:
            return False
        table[point] = self._scope
        self.changed.append(point)
        return True
