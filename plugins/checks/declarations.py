"""Indexes the declarations of a SPIR-V module from its raw words.

The checks run on every module, and reflection costs about as much as compiling one.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import NamedTuple

from gpubuild.ir.spirv import HEADER_WORDS, Op, decode_words, instructions
from gpubuild.ir.spirv.enums import Decoration, SourceLanguage

type Decorations = dict[int, int]  # the first operand of each decoration, or 0

_TYPES = {*range(Op.TypeVoid, Op.TypePointer + 1), Op.TypeAccelerationStructureKHR}
_VALUES = {
    Op.Constant, Op.SpecConstant, Op.SpecConstantOp, Op.ConstantComposite,
    Op.SpecConstantComposite,
}  # fmt: skip
_OPERATORS: dict[int, Callable[[int, int], int]] = {
    Op.IAdd: operator.add, Op.ISub: operator.sub, Op.IMul: operator.mul,
    Op.UDiv: operator.floordiv, Op.SDiv: operator.floordiv,
}  # fmt: skip
_OTHER_OPCODES = {Op.Variable, Op.EntryPoint, Op.ExecutionMode, Op.ExecutionModeId, Op.Source}
_ACCESS_CHAINS = {Op.AccessChain, Op.InBoundsAccessChain}
# The operands that can be a variable, by opcode.
_POINTER_OPERANDS = {
    **dict.fromkeys(range(Op.AtomicLoad, Op.AtomicXor + 1), slice(3, 4)),
    **dict.fromkeys(
        (Op.Load, Op.ArrayLength, Op.ImageTexelPointer, Op.CopyObject, Op.RawAccessChainNV),
        slice(3, 4),
    ),
    **dict.fromkeys((Op.Store, Op.CopyMemory), slice(1, 3)),
    **dict.fromkeys((Op.FunctionCall, Op.Select, Op.Phi, Op.EmitMeshTasksEXT), slice(3, None)),
}
WHOLE_VARIABLE = -1


class Variable(NamedTuple):
    id: int
    type: int  # of its content
    storage: int


class Declarations:
    """Each instruction is stored by its result id, as its opcode and then its other operands."""

    def __init__(self, module: bytes) -> None:
        self._module = module
        self._words = words = decode_words(module)
        self.types: dict[int, list[int]] = {}
        self.values: dict[int, list[int]] = {}
        self.variables: list[Variable] = []
        self.decorations = defaultdict[int | tuple[int, int], Decorations](dict)  # or by member
        self.execution_modes: list[list[int]] = []
        self.entry_points: list[list[int]] = []
        self.is_hlsl = False  # or Slang, which has the same type names and matrix convention
        self._names: dict[int | tuple[int, int], slice] = {}  # of the module's bytes
        self._code_start = len(words)
        for opcode, start, end in instructions(words):
            if opcode == Op.Name:
                self._names[words[start + 1]] = slice(4 * start + 8, 4 * end)
            elif opcode == Op.MemberName:
                self._names[words[start + 1], words[start + 2]] = slice(4 * start + 12, 4 * end)
            elif opcode == Op.Decorate:
                value = words[start + 3] if end > start + 3 else 0
                self.decorations[words[start + 1]][words[start + 2]] = value
            elif opcode == Op.MemberDecorate:
                value = words[start + 4] if end > start + 4 else 0
                self.decorations[words[start + 1], words[start + 2]][words[start + 3]] = value
            elif opcode in _TYPES:
                self.types[words[start + 1]] = [opcode, *words[start + 2 : end]]
            elif opcode in _VALUES:
                self.values[words[start + 2]] = [opcode, *words[start + 3 : end]]
            elif opcode == Op.Function:
                self._code_start = start
                break
            elif opcode in _OTHER_OPCODES:
                self._add_instruction(opcode, words[start + 1 : end])

    def _add_instruction(self, opcode: int, operands: list[int]) -> None:
        if opcode == Op.Variable:
            self.variables.append(Variable(operands[1], self.types[operands[0]][2], operands[2]))
        elif opcode == Op.EntryPoint:
            self.entry_points.append(operands)
        elif opcode in (Op.ExecutionMode, Op.ExecutionModeId):
            self.execution_modes.append(operands[1:])
        elif opcode == Op.Source:
            self.is_hlsl = operands[0] in (SourceLanguage.HLSL, SourceLanguage.Slang)

    def get_name(self, target: int | tuple[int, int]) -> str:
        """Return the name of an id, or of the member at an index of a struct."""
        name = self._module[self._names.get(target, slice(0))]
        return name.partition(b"\0")[0].decode(errors="replace")

    def get_variable_name(self, variable: Variable) -> str:
        """A GLSL block with no instance name takes the block's name."""
        return self.get_name(variable.id) or self.get_name(self.split_arrays(variable.type)[1])

    def get_type(self, id: int) -> list[int]:
        """Return the declaration of the type `id`. An extension's type has the opcode `Nop`."""
        return self.types.get(id) or [Op.Nop]

    def split_arrays(self, id: int) -> tuple[list[int], int]:
        """Return the array types that `id` consists of, outermost first, and the element type."""
        arrays = []
        while (type := self.get_type(id))[0] in (Op.TypeArray, Op.TypeRuntimeArray):
            arrays.append(id)
            id = type[1]
        return arrays, id

    def get_length(self, array: int) -> int:
        """Return the length of the type `array`, or 0 unless it is a literal constant."""
        type = self.types[array]
        length = self.values.get(type[2]) if type[0] == Op.TypeArray else None
        return length[1] if length and length[0] == Op.Constant else 0

    @cached_property
    def defaults(self) -> dict[int, int]:
        """The constants, with specialization constants at their defaults, if easily evaluated."""
        defaults: dict[int, int] = {}
        for id, instruction in self.values.items():
            match instruction:
                case [Op.Constant | Op.SpecConstant, value]:
                    defaults[id] = value
                case [Op.SpecConstantOp, Op.CompositeExtract, composite, index]:
                    match self.values.get(composite):
                        case [Op.SpecConstantComposite, *items] if items[index] in defaults:
                            defaults[id] = defaults[items[index]]
                case [Op.SpecConstantOp, opcode, a, b] if opcode in _OPERATORS and a in defaults:
                    if defaults.get(b) or (b in defaults and opcode not in (Op.UDiv, Op.SDiv)):
                        defaults[id] = _OPERATORS[opcode](defaults[a], defaults[b]) % (1 << 32)
        return defaults

    @cached_property
    def accesses(self) -> dict[int, set[int]]:
        """For each variable that the code uses, the constant indexes that it selects."""
        words = self._words[self._code_start - HEADER_WORDS :]
        variables = {variable.id for variable in self.variables}
        accesses: dict[int, set[int]] = {}
        for opcode, start, end in instructions(words):
            if opcode in _ACCESS_CHAINS and words[start + 3] in variables:
                index = self.values.get(words[start + 4]) if end > start + 4 else None
                accesses.setdefault(words[start + 3], set()).add(
                    index[1] if index else WHOLE_VARIABLE
                )
            elif opcode in _POINTER_OPERANDS:
                for id in words[start:end][_POINTER_OPERANDS[opcode]]:
                    if id in variables:
                        accesses.setdefault(id, set()).add(WHOLE_VARIABLE)
        return accesses

    def get_binding(self, variable: Variable) -> tuple[int, int] | None:
        """Return the set and the binding of `variable`, if it is a resource."""
        decorations = self.decorations[variable.id]
        if Decoration.Binding not in decorations:
            return None
        return decorations.get(Decoration.DescriptorSet, 0), decorations[Decoration.Binding]


@lru_cache(maxsize=1)
def read_declarations(module: bytes) -> Declarations:
    """The checks of one job share the result."""
    return Declarations(module)
