"""Corrects three-component accesses to a `ByteAddressBuffer`.

For an offset that is a multiple of 12, Slang declares an alias of the buffer as an array of
three-component vectors and divides the offset by 12. But that array's stride is 16. This fix-up
changes the element type to an array of three scalars, whose stride is 12.
"""

import re

from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    decode_string,
    decode_words,
    encode,
    enums,
    instructions,
)

_BUFFER_NAME = r"ByteAddressBuffer\s+(\w+)"
# For each type that can lead to the vector, the index of the operand that does.
_INNER_TYPE_INDICES = {Op.TypePointer: 2, Op.TypeArray: 1, Op.TypeRuntimeArray: 1, Op.TypeStruct: 1}
_DEBUG_GLOBAL_VARIABLE = 18
_SCALAR_OPCODES = (Op.TypeInt, Op.TypeFloat)

type _Instruction = tuple[int, list[int]]  # an opcode and its operands


def fix_vector3_accesses(module: bytes, code: str) -> bytes:
    if not (buffer_names := set(re.findall(_BUFFER_NAME, code))):
        return module
    rewriter = _Rewriter(decode_words(module), buffer_names)
    return assemble(rewriter.rewrite()) if rewriter.has_misplaced_access() else module


class _Rewriter:
    def __init__(self, words: list[int], buffer_names: set[str]) -> None:
        self._header = words[:HEADER_WORDS]
        self._instructions = [(op, words[s + 1 : e]) for op, s, e in instructions(words)]
        self._types = {
            operands[0]: (opcode, operands)
            for opcode, operands in self._instructions
            if opcode in (*_INNER_TYPE_INDICES, *_SCALAR_OPCODES, Op.TypeVector)
        }
        named_ids = {
            operands[0]
            for operands in self._find(Op.Name)
            if decode_string(operands[1:]).rpartition(".")[2] in buffer_names
        }
        self._pointers: dict[int, int] = {}  # the vector type that each affected pointer leads to
        for opcode, operands in self._instructions:
            is_alias = opcode == Op.Variable and operands[1] in named_ids
            is_derived = opcode == Op.AccessChain and operands[2] in self._pointers
            if (is_alias or is_derived) and (vector_type := self._find_vector3(operands[0])):
                self._pointers[operands[1]] = vector_type
        self._new_types: dict[int, int] = {}
        self._declarations: list[_Instruction] = []
        self._decorations: list[_Instruction] = []

    def _find(self, opcode: int) -> list[list[int]]:
        return [operands for op, operands in self._instructions if op == opcode]

    def _find_vector3(self, type_id: int) -> int | None:
        opcode, operands = self._types.get(type_id, (0, []))
        if opcode in _INNER_TYPE_INDICES and (opcode != Op.TypeStruct or len(operands) == 2):
            return self._find_vector3(operands[_INNER_TYPE_INDICES[opcode]])
        return type_id if opcode == Op.TypeVector and operands[2] == 3 else None

    def has_misplaced_access(self) -> bool:
        """Element 0 is at the correct offset with either stride."""
        zeros = {operands[1] for operands in self._find(Op.Constant) if not any(operands[2:])}
        chains = self._find(Op.AccessChain)
        return any(chain[1] in self._pointers and chain[-1] not in zeros for chain in chains)

    def _allocate_id(self) -> int:
        self._header[3] += 1  # the id bound
        return self._header[3] - 1

    def _convert_type(self, type_id: int) -> int:
        """Return a copy of the type `type_id` with an array instead of the vector."""
        if type_id in self._new_types:
            return self._new_types[type_id]
        opcode, operands = self._types[type_id]
        new_id = self._new_types[type_id] = self._allocate_id()
        scalar_type = self._types[self._find_vector3(type_id) or 0][1][1]
        scalar_size = self._types[scalar_type][1][1] // 8
        if opcode == Op.TypeVector:
            length_id = self._allocate_id()
            index_type = next(each[0] for each in self._find(Op.TypeInt) if each[1] == 32)
            self._declarations.append((Op.Constant, [index_type, length_id, 3]))
            self._declarations.append((Op.TypeArray, [new_id, scalar_type, length_id]))
            stride = [new_id, enums.Decoration.ArrayStride, scalar_size]
            self._decorations.append((Op.Decorate, stride))
            return new_id
        new_operands, index = [new_id, *operands[1:]], _INNER_TYPE_INDICES[opcode]
        new_operands[index] = self._convert_type(operands[index])
        self._declarations.append((opcode, new_operands))
        for op, decoration in self._instructions:
            if op in (Op.Decorate, Op.MemberDecorate) and decoration[0] == type_id:
                is_stride = op == Op.Decorate and decoration[1] == enums.Decoration.ArrayStride
                values = [decoration[1], 3 * scalar_size] if is_stride else decoration[1:]
                self._decorations.append((op, [new_id, *values]))
        return new_id

    def _convert_value(
        self, value: int, vector_type: int, result_type: int, result_id: int
    ) -> list[_Instruction]:
        """Return the instructions that rebuild the three components of `value` as `result_type`."""
        scalar_type = self._types[vector_type][1][1]
        ids = [self._allocate_id() for _ in range(3)]
        code = [(Op.CompositeExtract, [scalar_type, id, value, n]) for n, id in enumerate(ids)]
        return [*code, (Op.CompositeConstruct, [result_type, result_id, *ids])]

    def _convert_instruction(self, opcode: int, operands: list[int]) -> list[_Instruction]:
        if opcode == Op.AccessChain and operands[1] in self._pointers:
            return [(opcode, [self._convert_type(operands[0]), *operands[1:]])]
        if opcode == Op.Variable and operands[1] in self._pointers:  # it must follow its new type
            self._declarations.append((opcode, [self._convert_type(operands[0]), *operands[1:]]))
            return []
        is_debug_global = opcode == Op.ExtInst and operands[3] == _DEBUG_GLOBAL_VARIABLE
        if is_debug_global and not self._pointers.keys().isdisjoint(operands[11:12]):
            self._declarations.append((opcode, operands))  # it must follow its variable
            return []
        if opcode == Op.Load and (vector_type := self._pointers.get(operands[2])):
            array = self._allocate_id()
            load = opcode, [self._convert_type(vector_type), array, *operands[2:]]
            return [load, *self._convert_value(array, vector_type, vector_type, operands[1])]
        if opcode == Op.Store and (vector_type := self._pointers.get(operands[0])):
            array, array_type = self._allocate_id(), self._convert_type(vector_type)
            store = opcode, [operands[0], array, *operands[2:]]
            return [*self._convert_value(operands[1], vector_type, array_type, array), store]
        return [(opcode, operands)]

    def rewrite(self) -> list[int]:
        code = [new for old in self._instructions for new in self._convert_instruction(*old)]
        opcodes = [opcode for opcode, _ in code]
        for opcode, added in (Op.Function, self._declarations), (Op.Decorate, self._decorations):
            code[opcodes.index(opcode) : opcodes.index(opcode)] = added
        return self._header + [word for instruction in code for word in encode(*instruction)]
