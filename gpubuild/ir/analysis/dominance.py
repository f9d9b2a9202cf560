"""Dominator and post-dominator trees."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

from gpubuild.ir.function import Block, Function

type Edges = Callable[[Block], Iterable[Block]]
successors: Edges = attrgetter("successors")


def reverse_postorder[Node](entry: Node, edges: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Return the nodes reachable from `entry`, each before its successors except on back edges."""
    visited, finished = {entry}, []
    stack = [(entry, iter(edges(entry)))]
    while stack:
        for successor in stack[-1][1]:
            if successor not in visited:
                visited.add(successor)
                stack.append((successor, iter(edges(successor))))
                break
        else:
            finished.append(stack.pop()[0])
    return finished[::-1]


class DominatorTree[Node]:
    """The dominator tree of the graph with `root` whose successor function is `edges`."""

    def __init__(self, root: Node, edges: Callable[[Node], Iterable[Node]]) -> None:
        self.order = reverse_postorder(root, edges)
        self._index = {block: index for index, block in enumerate(self.order)}
        sources: list[list[int]] = [[] for _ in self.order]
        for index, block in enumerate(self.order):
            for target in edges(block):
                sources[self._index[target]].append(index)
        self._parents = parents = _immediate_dominators(sources)
        # Numbered so that each subtree is one range.
        self._sizes = sizes = [1] * len(parents)
        for index in range(len(parents) - 1, 0, -1):
            sizes[parents[index]] += sizes[index]
        self._starts, free = [0] * len(parents), [1] * len(parents)
        for index, parent in enumerate(parents[1:], 1):
            self._starts[index], free[index] = free[parent], free[parent] + 1
            free[parent] += sizes[index]

    def parent(self, block: Node) -> Node | None:
        """Return the immediate dominator of `block`, or None for the root or if unreachable."""
        index = self._index.get(block)
        return self.order[self._parents[index]] if index else None

    def dominates(self, upper: Node, lower: Node) -> bool:
        """Return True if `upper` dominates or is `lower`; False if either is unreachable."""
        a, b = self._index.get(upper), self._index.get(lower)
        if a is None or b is None:
            return False
        return 0 <= self._starts[b] - self._starts[a] < self._sizes[a]


def _immediate_dominators(sources: list[list[int]]) -> list[int]:
    """Cooper, Harvey and Kennedy's iteration, on nodes numbered in reverse postorder."""
    parents = [0] + [-1] * (len(sources) - 1)
    changed = True
    while changed:
        changed = False
        for node in range(1, len(sources)):
            # In reverse, so that a long chain of early exits is traversed only once.
            common, *others = (source for source in sources[node][::-1] if parents[source] >= 0)
            for other in others:
                while other != common:
                    other, common = min(other, common), parents[max(other, common)]
            changed |= parents[node] != common
            parents[node] = common
    return parents


class Dominators(DominatorTree[Block]):
    """In `function`, `a` dominates `b` if every path from the entry to `b` passes through `a`."""

    def __init__(self, function: Function) -> None:
        super().__init__(function.blocks[0], successors)


class PostDominators(DominatorTree[Block]):
    """In `function`, `a` dominates `b` if every path from `b` to an exit passes through `a`.

    `edges` returns the successors of a block, in order to analyze a modified graph.
    """

    def __init__(self, function: Function, edges: Edges = successors) -> None:
        self._exit = Block(function)
        backwards = defaultdict[Block, list[Block]](list)
        for block in reverse_postorder(function.blocks[0], edges):
            for target in [*edges(block)] or [self._exit]:
                backwards[target].append(block)
        super().__init__(self._exit, backwards.__getitem__)

    def parent(self, block: Block) -> Block | None:
        parent = super().parent(block)
        return None if parent is self._exit else parent
