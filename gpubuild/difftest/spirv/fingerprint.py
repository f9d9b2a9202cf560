"""Structural hashes of a module's values and blocks.

Each value's hash includes those of its operands. So ids and block order do not matter, and the
users of a changed value count as changed too.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gpubuild.difftest.spirv.module import Block, Function, Instruction, Module
from gpubuild.ir.spirv import Op

_IDENTIFIED_BY_NAME = {Op.Variable, Op.Function}
_NUMERIC_CONSTANTS = {Op.Constant, Op.ConstantComposite, Op.ConstantNull}
_SYNCHRONIZED_OPERATIONS = {
    *range(Op.AtomicLoad, Op.AtomicXor + 1),
    *(Op.Load, Op.Store, Op.ControlBarrier, Op.BranchConditional, Op.Switch, Op.FunctionCall),
    Op.Branch,  # delimits blocks
}


class CoveragePoint(NamedTuple):
    """A block, or one outcome of a decision: a conditional branch or a select."""

    label: int
    condition: int  # 0 for the block itself
    outcome: bool
    location: str
    signature: Hashable
    is_trivial: bool  # it only forwards a value or control
    is_branch: bool = False
    alternative: tuple[int, ...] = ()
    """If present, an opcode and operands whose result must differ from the value `condition`."""


class Fingerprint:
    """The hashes and the coverage points of one module."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.hashes: dict[int, int] = {}
        occurrences = Counter[int]()
        imports = module.preamble[Op.ExtInstImport]
        for instruction in (*imports, *module.globals, *(f.definition for f in module.functions)):
            self._define(instruction, occurrences)
        self._control_flow: list[Hashable] = []
        self.branches = set[tuple[int | None, ...]]()  # the hashes of a condition and its targets
        self.points = [point for f in module.functions for point in self._scan_function(f)]
        instructions = [i for block in module.blocks for i in block.instructions]
        self.operations = set(map(self.compute_hash, instructions))
        self.users: dict[int, list[Instruction]] = defaultdict(list)
        for instruction in instructions:
            for index in module.get_id_indices(instruction):
                self.users[instruction.operands[index]].append(instruction)
        self.use_counts = Counter(
            self.hashes.get(id) for id, users in self.users.items() for _ in users
        )

    def is_identical(self, other: Fingerprint) -> bool:
        """Return True if the modules differ only in ids, debug information and unused globals."""
        return self._summarize() == other._summarize()

    def summarize_accesses(self) -> Hashable:
        """Return the order of barriers, addresses and branches, on which data races depend."""
        instructions = self.module.find(_SYNCHRONIZED_OPERATIONS)
        operands = tuple((i.opcode, self.hashes.get(i.operands[0])) for i in instructions)
        return operands, tuple(self._control_flow)

    def _summarize(self) -> Hashable:
        preamble = self.module.preamble
        modes = (*preamble[Op.ExecutionMode], *preamble[Op.ExecutionModeId])
        signatures = tuple(point.signature for point in self.points)
        sizes = frozenset(
            self.hashes[g.result]
            for g in self.module.globals
            if g.type and g.opcode != Op.Variable and self.module.decorations.get(g.result)
        )
        return (
            signatures,
            tuple(self._control_flow),
            frozenset(map(self.compute_hash, modes)),
            sizes,
        )

    def compute_hash(self, instruction: Instruction) -> int:
        operands = list(instruction.operands)
        for index in self.module.get_id_indices(instruction):
            operands[index] = self.hashes.get(operands[index], 0)  # 0: a label or a back edge
        annotations = self.module.decorations.get(instruction.result, ())
        decorations = frozenset(tuple(annotation.operands[1:]) for annotation in annotations)
        return hash((instruction.opcode, self.hashes.get(instruction.type), decorations, *operands))

    def _define(self, instruction: Instruction, occurrences: Counter[int], seed: int = 0) -> int:
        value = hash((seed, self.compute_hash(instruction)))
        if (
            instruction.opcode == Op.CopyObject
            and instruction.result not in self.module.decorations
        ):
            value = self.hashes.get(instruction.operands[0], value)
        if instruction.opcode in _IDENTIFIED_BY_NAME:
            value = hash((value, self.module.names.get(instruction.result)))
        # Equal instructions of these kinds can have different results.
        if instruction.opcode in (*_IDENTIFIED_BY_NAME, Op.FunctionParameter, Op.Load, Op.Phi):
            occurrences[value] += 1
            value = hash((value, occurrences[value]))
        if instruction.result:
            self.hashes[instruction.result] = value
        return value

    def _scan_function(self, function: Function) -> Iterator[CoveragePoint]:
        occurrences = Counter[int]()
        for parameter in function.parameters:
            self._define(parameter, occurrences, self.hashes[function.definition.result])
        contents: dict[int, list[int]] = defaultdict(list)
        for block in function.blocks:
            for instruction in block.head:
                self._define(instruction, occurrences)
            loads = Counter[int]()
            contents[block.label] = [self._define(instruction, loads) for instruction in block.body]
        # A phi's operand is used at the end of its predecessor.
        for phi in (i for block in function.blocks for i in block.head if i.opcode == Op.Phi):
            for value, label in zip(phi.operands[::2], phi.operands[1::2], strict=True):
                contents[label].append(hash((self.hashes[phi.result], self.hashes.get(value))))
        successors = {block.label: self.module.get_successors(block) for block in function.blocks}
        indices = {label: index for index, label in enumerate(successors)}
        self._control_flow += [tuple(map(indices.get, labels)) for labels in successors.values()]
        reachable, pending = set[int](), list(successors)[:1]
        while pending:
            if (label := pending.pop()) not in reachable:
                reachable.add(label)
                pending += successors[label]
        for block in function.blocks:
            if block.label in reachable and block.tail[-1].opcode != Op.Unreachable:
                content = (*contents[block.label], self.compute_hash(block.tail[-1]))
                if len(targets := successors[block.label]) > 1:
                    target_hashes = tuple(hash(tuple(contents[label])) for label in targets)
                    content += target_hashes
                    self.branches.add((self.hashes.get(block.tail[-1].operands[0]), *target_hashes))
                yield from self._create_points(block, content)

    def _create_points(self, block: Block, signature: Hashable) -> Iterator[CoveragePoint]:
        location = (block.body or block.tail)[0].location
        is_trivial = not block.body and block.tail[-1].opcode == Op.Branch
        yield CoveragePoint(block.label, 0, True, location, signature, is_trivial)
        for decision in block.body + block.tail:
            if decision.opcode not in (Op.Select, Op.BranchConditional):
                continue
            condition, *arms = decision.operands[:3]
            if self.module.definitions[condition].name.startswith("Constant"):
                continue
            for outcome, arm in zip((True, False), arms, strict=True):
                signature = self.hashes.get(condition), outcome, self.hashes.get(arm)
                # With a Boolean constant, a select is only a logical operator.
                is_trivial = self.module.definitions[arm].opcode not in _NUMERIC_CONSTANTS
                yield CoveragePoint(
                    block.label,
                    condition,
                    outcome,
                    decision.location,
                    signature,
                    is_trivial,
                    is_branch=decision.opcode == Op.BranchConditional,
                )
