"""Emits SPIR-V instructions that LLVM's back end lacks or translates incorrectly.

The back end sees a call of an undefined function, which is then replaced in its output.
"""

from typing import NamedTuple

from gpubuild.ir import Builder, Type, Value
from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    declare,
    decode_string,
    decode_words,
    encode,
    enums,
    instructions,
)

ID_BOUND_INDEX = 3  # in the module header


class Operation(NamedTuple):
    """A SPIR-V instruction whose operands are the arguments of a placeholder call."""

    opcode: int
    has_result: bool = True
    is_atomic: bool = False  # its first operand must point to the type of its value
    capabilities: tuple[tuple[int, str], ...] = ()  # each with its extension, or ""
    rounding_mode: int | None = None
    library_opcode: int | None = None  # in OpenCL.std, for OpExtInst


class Placeholders:
    """The placeholder functions of one module."""

    def __init__(self) -> None:
        self._names: dict[tuple[Operation, str], str] = {}

    def call(self, builder: Builder, operation: Operation, result: Type, *operands: Value) -> Value:
        """Insert a call that `expand` replaces with `operation` on `operands`."""
        types = [result, *(getattr(value.type, "storage", value.type) for value in operands)]
        name = f"gpubuild.placeholder.{len(self._names)}"
        name = self._names.setdefault((operation, str(types)), name)
        return builder.call(name, result, *operands)

    def expand(self, module: bytes) -> bytes:
        """Return the SPIR-V `module` with each placeholder call replaced by its operation."""
        if not self._names:
            return module
        operations = {name: operation for (operation, _), name in self._names.items()}
        module = assemble(_Expander(decode_words(module), operations).expand())
        for operation in operations.values():
            for capability, extension in operation.capabilities:
                module = declare(module, capability, extension)
        return module


class _Expander:
    def __init__(self, words: list[int], operations: dict[str, Operation]) -> None:
        self._header = words[:HEADER_WORDS]
        self._input = [(op, words[start + 1 : end]) for op, start, end in instructions(words)]
        self._operations: dict[int, Operation] = {}  # by function id
        self._parameter_types: dict[int, list[int]] = {}  # by function id
        self._types: dict[int, list[int]] = {}  # the operands of pointer and function types
        self._new_types: dict[tuple[int, int], int] = {}  # by storage class and pointee
        self._new_decorations: list[int] = []
        self._library = 0
        for opcode, operands in self._input:
            match opcode, operands:
                case Op.ExtInstImport, [id, *name] if decode_string(name) == "OpenCL.std":
                    self._library = id
                case Op.Decorate, [id, enums.Decoration.LinkageAttributes, *name]:
                    if operation := operations.get(decode_string(name)):
                        self._operations[id] = operation
                case Op.TypePointer | Op.TypeFunction, [id, *rest]:
                    self._types[id] = rest
                case Op.Function, [_, id, _, function_type]:
                    self._parameter_types[id] = self._types[function_type][1:]

    def expand(self) -> list[int]:
        declarations: list[int] = []
        functions: list[int] = []
        output, is_placeholder, decoration_index = declarations, False, 0
        for opcode, operands in self._input:
            if opcode == Op.Function:
                output, is_placeholder = functions, operands[1] in self._operations
            elif opcode == Op.Decorate:
                decoration_index = len(declarations)
            if opcode == Op.FunctionCall and operands[2] in self._operations:
                output += self._expand_call(*operands)
            elif not is_placeholder and not (
                opcode in (Op.Name, Op.Decorate) and operands[0] in self._operations
            ):
                output += encode(opcode, operands)
        declarations[decoration_index:decoration_index] = self._new_decorations
        for pointer, id in self._new_types.items():
            declarations += encode(Op.TypePointer, [id, *pointer])
        return self._header + declarations + functions

    def _expand_call(self, result_type: int, result: int, callee: int, *operands: int) -> list[int]:
        operation, words = self._operations[callee], []
        if operation.is_atomic:
            parameter_types = self._parameter_types[callee]
            storage_class = self._types[parameter_types[0]][0]
            key = storage_class, result_type if operation.has_result else parameter_types[-1]
            if key not in self._new_types:
                self._new_types[key] = self._allocate_id()
            pointer = self._allocate_id()
            words += encode(Op.Bitcast, [self._new_types[key], pointer, operands[0]])
            operands = pointer, *operands[1:]
        if operation.library_opcode is not None:
            operands = self._library, operation.library_opcode, *operands
        if operation.rounding_mode is not None:
            decoration = [result, enums.Decoration.FPRoundingMode, operation.rounding_mode]
            self._new_decorations += encode(Op.Decorate, decoration)
        prefix = [result_type, result] if operation.has_result else []
        return words + encode(operation.opcode, [*prefix, *operands])

    def _allocate_id(self) -> int:
        self._header[ID_BOUND_INDEX] += 1
        return self._header[ID_BOUND_INDEX] - 1
