"""Proves from raw words that all invocations reach each barrier, as they do in most shaders.

It searches the dependencies of each barrier for a value that may vary. That costs a twentieth of
decoding the module and running `Uniformity`, which decides every case that this cannot prove.
"""

import re
from collections import defaultdict
from functools import cache

from gpubuild.ir.analysis.dominance import DominatorTree
from gpubuild.ir.analysis.uniformity import SHARING
from gpubuild.ir.semantics import Effect, Scope
from gpubuild.ir.spirv import binary, enums, grammar, opcodes
from gpubuild.ir.spirv.semantics import BUILT_INS, get_effect

_EXIT = 0
_PRIVATE = {enums.StorageClass.Function, enums.StorageClass.Private}
_SHARED = {grammar.get_number("StorageClass", name) for name in SHARING}
_UNIFORM_BUILT_INS = {
    number
    for number, elements in BUILT_INS.items()
    if all(scope >= Scope.WORKGROUP and not id for scope, id in elements)
}
_ORDINARY = {*opcodes.ARITHMETIC, *opcodes.LOGICAL, *opcodes.DIRECT, *opcodes.RESIZES}
_ORDINARY |= {*opcodes.RESHAPED, "Undef"}
_IRRELEVANT_OPCODES = r"(No)?Line|(Member)?(Name|Decorate)|\w+Merge|(Type|(Spec)?Constant).*"
_PURE_EFFECTS = Effect.NONE, Effect.CONSTANT, Effect.READ
_PURE, _IGNORED = "pure", "ignored"
_TRACKED_OPCODES = {
    "Variable", "Store", "Label", "Branch", "BranchConditional", "Switch", "Function", "ExtInst",
    "FunctionParameter", "FunctionCall", "ReturnValue", "ControlBarrier", "TypePointer", "Decorate",
    "Constant", "ExtInstImport", "AccessChain", "InBoundsAccessChain", "CopyObject",
    "GroupNonUniformBallotBitCount",
}  # fmt: skip


def barriers_may_diverge(module: bytes) -> bool:
    graph = _Graph()
    if not (graph.read(binary.decode_words(module)) and graph.add_control_dependencies()):
        return True
    visited, pending = set(graph.barriers), list(graph.barriers)
    while pending:
        unvisited = set(graph.dependencies.get(pending.pop(), ())) - visited
        if not unvisited.isdisjoint(graph.varying):
            return True
        visited |= unvisited
        pending += unvisited
    return False


@cache
def _is_pure(name: str) -> bool:
    """Return True if opcode `name` has no side effect, and neither writes through nor returns a
    pointer.
    """
    is_plain = get_effect(name) in _PURE_EFFECTS and "AccessChain" not in name
    return is_plain or name in _ORDINARY


@cache
def _classify_opcodes() -> dict[int, str]:
    def classify(opcode: grammar.Opcode) -> str:
        if opcode.name in _TRACKED_OPCODES:
            return opcode.name
        if re.fullmatch(_IRRELEVANT_OPCODES, opcode.name):
            return _IGNORED
        return _PURE if opcode.has_type and _is_pure(opcode.name) else "other"

    return {number: classify(opcode) for number, opcode in grammar.OPCODES.items()}


class _Graph:
    """A dependency graph whose nodes are ids.

    A label represents reaching its block, a function's id a call to it, and the negated id its
    return value. A literal may be mistaken for an id, which only makes the result more
    conservative.
    """

    def __init__(self) -> None:
        self.dependencies = defaultdict[int, list[int]](list)
        self.varying: set[int] = set()
        self.barriers: list[int] = []  # their blocks
        self._roots: dict[int, int] = {}  # for each private pointer, its variable or parameter
        self._targets: dict[int, list[int]] = {}  # of each block
        self._conditions: dict[int, int] = {}  # by block
        self._parameters = defaultdict[int, list[int]](list)
        self._switches: list[list[int]] = []
        self._calls: list[list[int]] = []
        self._private_types: set[int] = set()
        self._uniform_inputs: set[int] = set()
        self._numbers: dict[int, int] = {}
        self._sets: dict[int, str] = {}
        self._function = self._block = _EXIT

    def read(self, words: list[int]) -> bool:
        """Add the data dependencies in `words`. Returns False if an opcode is unknown."""
        kinds, dependencies = _classify_opcodes(), self.dependencies
        for opcode, start, end in binary.instructions(words):
            kind = kinds.get(opcode)
            if kind is _PURE:
                dependencies[words[start + 2]] = [self._block, *words[start + 3 : end]]
            elif kind is None:
                return False
            elif kind is not _IGNORED:
                self._add_instruction(kind, opcode, words[start + 1 : end])
        for callee, *arguments in self._calls:
            for parameter, argument in zip(self._parameters[callee], arguments, strict=False):
                dependencies[parameter].append(argument)
                if argument in self._roots:
                    dependencies[self._roots[argument]].append(parameter)
        return True

    def _add_instruction(self, kind: str, opcode: int, words: list[int]) -> None:
        dependencies, roots, block = self.dependencies, self._roots, self._block
        match kind, words:
            case "Store", [pointer, value, *_]:
                if pointer in roots:
                    dependencies[roots[pointer]] += pointer, value, block
            case "AccessChain" | "InBoundsAccessChain" | "CopyObject", [_, result, *operands]:
                dependencies[result] = [block, *operands]
                if operands[0] in roots:
                    roots[result] = roots[operands[0]]
            case "Label", [label]:
                self._block, self._targets[label] = label, []
                dependencies[label].append(self._function)
            case "Branch", targets:
                self._targets[block] = targets
            case "BranchConditional", [condition, if_true, if_false, *_]:
                self._conditions[block], self._targets[block] = condition, [if_true, if_false]
            case "Switch", [condition, *cases]:
                self._conditions[block], self._targets[block] = condition, cases[::2]
                self._switches.append(cases)
            case "Variable", [_, result, storage, *_]:
                if storage in _PRIVATE:
                    roots[result] = result
                elif storage not in _SHARED and result not in self._uniform_inputs:
                    self.varying.add(result)
            case "ExtInst", [_, result, group, number, *operands] if _is_pure(
                opcodes.get_extended_name(self._sets[group], number)
            ):
                dependencies[result] = [block, *operands]
            case "GroupNonUniformBallotBitCount", [
                _,
                result,
                _,
                0,
                ballot,
            ]:  # a reduction, not a scan
                dependencies[result] = [block, ballot]
            case "FunctionCall", [_, result, callee, *_]:
                dependencies[result] = [block, -callee]
                dependencies[callee].append(block)
                self._calls.append(words[2:])
            case "Function", [_, function, *_]:
                self._function = function
            case "FunctionParameter", [type, result]:
                self._parameters[self._function].append(result)
                if type in self._private_types:
                    roots[result] = result
            case "ReturnValue", [value]:
                dependencies[-self._function] += value, block
            case "Constant", [_, result, number, *_]:
                self._numbers[result] = number
            case "ControlBarrier", [scope, *_]:
                if self._numbers.get(scope, enums.Scope.Workgroup) == enums.Scope.Workgroup:
                    self.barriers.append(block)
            case "TypePointer", [result, storage, _]:
                self._private_types.update([result] * (storage in _PRIVATE))
            case "Decorate", [target, decoration, *rest]:
                if decoration == enums.Decoration.BuiltIn and rest[0] in _UNIFORM_BUILT_INS:
                    self._uniform_inputs.add(target)
            case "ExtInstImport", [result, *name]:
                self._sets[result] = binary.decode_string(name)
            case _:
                self.varying.update(words[1:2] if grammar.OPCODES[opcode].has_type else ())
                self.varying.update(roots[word] for word in words if word in roots)

    def add_control_dependencies(self) -> bool:
        """Make each block depend on the branches that control it. Returns False if that fails."""
        for cases in self._switches:  # 64-bit case values have two words each
            if len(cases) % 3 == 1 < len(cases) and self._targets.keys() >= set(cases[::3]):
                return False
        sources = defaultdict[int, list[int]](list)
        for block, targets in self._targets.items():
            for target in targets or [_EXIT]:
                sources[target].append(block)
        tree = DominatorTree(_EXIT, sources.__getitem__)
        if len(tree.order) <= len(self._targets):  # an infinite loop
            return False
        for block, condition in self._conditions.items():
            post_dominator = tree.parent(block)
            for target in self._targets[block]:
                while target not in (post_dominator, _EXIT):
                    self.dependencies[target] += condition, block
                    target = tree.parent(target) or _EXIT
        return True
