"""Corrects the errors in the back end's output that cannot be avoided in its input."""

from itertools import cycle

from gpubuild.ir.spirv import HEADER_WORDS, Op, assemble, decode_words, encode, enums, instructions

from .builtins import FIRST_CHANNEL_ORDER
from .placeholders import ID_BOUND_INDEX

_SIGN_EXTENDED_128 = [enums.Decoration.Alignment, 0xFFFFFF80]
_POINTER_CHAINS = Op.PtrAccessChain, Op.InBoundsPtrAccessChain


def apply_fixups(module: bytes) -> bytes:
    """Return the SPIR-V `module` with correct channel queries, alignments and pointer tables."""
    words = decode_words(module)
    spans = [(opcode, start) for opcode, start, _ in instructions(words)]
    offsets = {
        words[s + 2] for op, s in spans if op == Op.Constant and words[s + 3] == FIRST_CHANNEL_ORDER
    }
    order_queries = {words[s + 3] for op, s in spans if op == Op.IAdd and words[s + 4] in offsets}
    for opcode, start in spans:
        if opcode == Op.ImageQueryFormat and words[start + 2] in order_queries:
            words[start] += Op.ImageQueryOrder - Op.ImageQueryFormat
        elif opcode == Op.Decorate and words[start + 2 : start + 4] == _SIGN_EXTENDED_128:
            words[start + 3] = 128  # the back end stores an alignment in a signed byte
    return assemble(_InitializerFixer().fix(words))


class _InitializerFixer:
    """Inserts the casts that the back end omits in initializers that contain pointers."""

    def __init__(self) -> None:
        self._output: list[int] = []
        self._integer_widths: dict[int, int] = {}
        self._member_types: dict[int, list[int]] = {}  # one entry for an array
        self._value_types: dict[int, int] = {}
        self._members: dict[int, list[int]] = {}  # of each composite constant
        self._specialized: set[int] = set()  # may not be members of an OpConstantComposite

    def fix(self, words: list[int]) -> list[int]:
        self._output = words[:HEADER_WORDS]
        for opcode, start, end in instructions(words):
            if opcode == Op.Function:
                return self._output + words[start:]
            self._add(opcode, words[start + 1 : end])
        return self._output

    def _add(self, opcode: int, operands: list[int]) -> None:
        match opcode, operands:
            case Op.TypeInt, [id, width, _]:
                self._integer_widths[id] = width
            case Op.TypeArray, [id, element, _]:
                self._member_types[id] = [element]
            case Op.TypeStruct, [id, *types]:
                self._member_types[id] = types
            case Op.Variable | Op.Constant | Op.ConstantNull, [type, id, *_]:
                self._value_types[id] = type
            case Op.SpecConstantOp, [type, id, operation, base, *indices]:
                self._value_types[id] = type
                self._specialized.add(id)
                widths = [self._integer_widths.get(self._value_types.get(i, 0)) for i in indices]
                if operation in _POINTER_CHAINS and widths == [32, 64]:
                    # The back end prepended a 32-bit zero, making a byte offset an element index.
                    operands = [type, id, operation, self._convert(base, type), indices[1]]
            case Op.ConstantComposite | Op.SpecConstantComposite, [type, id, *members] if (
                type in self._member_types
            ):
                members = list(map(self._convert, members, cycle(self._member_types[type])))
                self._value_types[id], self._members[id] = type, members
                operands = [type, id, *members]
                if not self._specialized.isdisjoint(members):
                    opcode = Op.SpecConstantComposite
                    self._specialized.add(id)
        self._output += encode(opcode, operands)

    def _convert(self, value: int, type: int) -> int:
        """Return the constant `value` as `type`, which may differ in its pointee types."""
        if self._value_types.get(value, type) == type:
            return value
        id = self._output[ID_BOUND_INDEX]
        self._output[ID_BOUND_INDEX] += 1
        if value in self._members:
            self._add(Op.ConstantComposite, [type, id, *self._members[value]])
        elif type in self._member_types:
            self._add(Op.ConstantNull, [type, id])
        else:
            self._add(Op.SpecConstantOp, [type, id, Op.Bitcast, value])
        return id
