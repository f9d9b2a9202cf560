"""Determines whether early returns are the only cause of barrier divergence.

The control slice is the code that a work-item must still execute after it has returned, in order to
reach every later barrier.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gpubuild.ir import Block, Effect, Function, Instruction, Value
from gpubuild.ir.analysis import Loops, PostDominators

from .regions import partition_regions

_CONTROL_OPS = ("phi", "br", "switch", "ret", "unreachable")


class NotPredicableError(Exception):
    """The function needs the state machine."""


class EarlyExit(NamedTuple):
    """A branch to `exit_target`, from which no barrier is reachable, or to `continuation`."""

    exit_target: Block
    continuation: Block


def find_predecessor_closure(targets: Iterable[Block]) -> set[Block]:
    """Return `targets` and every block from which one of them is reachable."""
    closure = set(targets)
    pending = list(closure)
    while pending:
        unvisited = set(pending.pop().predecessors) - closure
        closure |= unvisited
        pending += unvisited
    return closure


class ControlSlice:
    def __init__(
        self, function: Function, barrier_blocks: set[Block], varying_branches: set[Instruction]
    ) -> None:
        """`varying_branches` are the branches that are not uniform in the workgroup."""
        self.function, self.barrier_blocks = function, barrier_blocks
        self._varying_branches = varying_branches
        self._semantics = function.module.semantics
        self.loops = Loops(function)
        self.exits: dict[Block, EarlyExit] = {}
        self.predicated_blocks: set[Block] = set()  # where work-items may be inactive
        self.instructions: set[Instruction] = set()
        self._blocks: set[Block] = set()  # blocks whose controlling branches are in the slice
        if not self.loops.is_reducible:
            raise NotPredicableError
        self._find_exits()
        self._controllers = self._find_controllers()
        operands = [
            o for block in barrier_blocks for i in block.instructions[:-1] for o in i.operands
        ]
        if not self.try_include(*barrier_blocks, *operands):
            raise NotPredicableError
        self.update_regions()

    def get_successors(self, block: Block) -> list[Block]:
        """Return the successors of `block` after the early exits have been removed."""
        return [self.exits[block].continuation] if block in self.exits else block.successors

    def try_include(self, *values: Value) -> bool:
        """Add `values` and their dependencies. Return False and add nothing if one may vary."""
        blocks: set[Block] = set()
        instructions: set[Instruction] = set()
        pending = list(values)
        while pending:
            match value := pending.pop():
                case Block() if value not in blocks and value not in self._blocks:
                    blocks.add(value)
                    pending += (source.terminator for source in self._controllers[value])
                case Instruction() if value not in instructions and value not in self.instructions:
                    if value in self._varying_branches or not self._is_computable_when_inactive(
                        value
                    ):
                        return False
                    instructions.add(value)
                    pending += self._get_dependencies(value)
        self._blocks |= blocks
        self.instructions |= instructions
        return True

    def update_regions(self) -> None:
        """Partition the function into regions that contain no branch of the slice."""
        entry_blocks = {i.block for i in self.instructions if i.op == "phi"} | self.barrier_blocks
        exit_blocks = {
            i.block for i in self.instructions if i is i.block.last
        } | self.barrier_blocks
        self.regions = partition_regions(
            self.function, entry_blocks, exit_blocks | self.exits.keys(), skip_count=1
        )
        self.tails = self._find_tails()

    def _is_computable_when_inactive(self, instruction: Instruction) -> bool:
        is_unpredicated = instruction.block not in self.predicated_blocks
        return (
            is_unpredicated
            or instruction.op in _CONTROL_OPS
            or self._semantics.is_repeatable(instruction)
        )

    def _get_dependencies(self, instruction: Instruction) -> list[Value]:
        block = instruction.block
        if block not in self.predicated_blocks:  # each work-item that enters executes all of it
            return [block] if instruction is block.last else []
        dependencies = [o for o in instruction.operands if not isinstance(o, Block)]
        dependencies += [block] * (instruction.op in _CONTROL_OPS)  # arithmetic can be speculated
        for source in instruction.incoming if instruction.op == "phi" else ():
            dependencies.append(
                source.terminator if len(self.get_successors(source)) > 1 else source
            )
        return dependencies

    def _find_exits(self) -> None:
        before_barrier = find_predecessor_closure(self.barrier_blocks)
        unavailable: set[Value] = set()  # to an inactive work-item
        for block in self.loops.order:
            if any(
                source in self.predicated_blocks or source in self.exits
                for source in block.predecessors
            ):
                self.predicated_blocks.add(block)
                for instruction in block.instructions:
                    is_computable = self._is_computable_when_inactive(instruction)
                    if not (is_computable and unavailable.isdisjoint(instruction.operands)):
                        unavailable.add(instruction)
            exit_target, continuation = (
                [s for s in block.successors if (s in before_barrier) == x] for x in (False, True)
            )
            if (
                exit_target
                and continuation
                and (block.terminator in self._varying_branches or block.terminator in unavailable)
            ):
                # If all work-items left a loop early, they would still run every iteration.
                if len(exit_target) + len(continuation) > 2 or self.loops.innermost(block):
                    raise NotPredicableError
                self.exits[block] = EarlyExit(*exit_target, *continuation)

    def _find_controllers(self) -> dict[Block, list[Block]]:
        """Return the control dependences: the blocks whose branch decides if a block runs."""
        post_dominators = PostDominators(self.function, self.get_successors)
        live = find_predecessor_closure(self.barrier_blocks).intersection(self.loops.order)
        if not all(post_dominators.dominates(block, block) for block in live):
            raise NotPredicableError  # the function has an infinite loop
        controllers = defaultdict[Block, list[Block]](list)
        for source in self.loops.order:
            for target in self.get_successors(source):
                block: Block | None = target
                while block and block is not post_dominators.parent(source):
                    controllers[block].append(source)
                    block = post_dominators.parent(block)
        return controllers

    def _find_tails(self) -> dict[Block, list[Block]]:
        """Return, for each early exit, the regions that must run before deactivation."""
        instructions = self.function.instructions
        side_effects = (i for i in instructions if self._semantics.effect(i) is Effect.OTHER)
        before_side_effect = find_predecessor_closure(
            i.block for i in side_effects if i.op not in _CONTROL_OPS
        )
        regions = {region[0]: region for region in self.regions}
        budget = len(instructions)  # tails are copied; at most double the code size
        tails: dict[Block, list[Block]] = {}
        for source, (block, _) in self.exits.items():
            tails[source] = []
            while block in before_side_effect:
                tails[source].append(block)
                budget -= sum(len(part.instructions) for part in regions[block])
                successors = regions[block][-1].successors
                if budget < 0 or (
                    len(successors) > 1 and before_side_effect.intersection(successors)
                ):
                    raise NotPredicableError
                if not successors:
                    break
                block = successors[0]
        return tails
