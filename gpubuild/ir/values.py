"""The base class of values, and the values outside blocks: constants, globals and arguments."""

import struct
from typing import TYPE_CHECKING, NamedTuple

from gpubuild.ir.types import VOID, Node, Type, VectorType

if TYPE_CHECKING:
    from gpubuild.ir.function import Instruction
    from gpubuild.ir.module import Module

_FLOAT_FORMATS = {16: "<e", 32: "<f", 64: "<d"}


class Location(NamedTuple):
    """A source position: `file` relative to the project root, `line`, and `column` or 0."""

    file: str
    line: int
    column: int = 0


class Value(Node):
    """Anything that an instruction can use as an operand, with its `type`."""

    location: Location | None = None

    @property
    def place(self) -> Location | None:
        """`location`, or else the location of the nearest code that has one."""
        if self.location or not isinstance(self, Variable | Global):
            return self.location
        return next((user.location for user in self._users if user.location), None)

    def __init__(self, type: Type) -> None:
        self.type = type
        # A dict has a stable order and constant-time removal.
        self._users: dict[Instruction, None] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.type}>"

    @property
    def users(self) -> list[Instruction]:
        """The instructions that have this value as an operand, each once."""
        return list(self._users)

    @property
    def number(self) -> float | None:
        """The numeric value of a scalar constant or of a splat vector; None for other values."""
        return None

    def replace_uses(self, other: Value, among: list[Instruction] | None = None) -> None:
        """Make every instruction that uses this value, or only those in `among`, use `other`.

        To wrap a value, save its `users` before building the wrapper, and pass them as `among`.
        """
        for user in self.users if among is None else among:
            user.operands = tuple(other if value is self else value for value in user.operands)


class Constant(Value):
    """A scalar constant of `type`. It stores `bits`, so that a NaN keeps its payload."""

    def __init__(self, type: Type, bits: int) -> None:
        super().__init__(type)
        self._bits = bits & (1 << type.width) - 1

    @property
    def bits(self) -> int:
        """The bit pattern, as an unsigned integer. To change it, create another constant."""
        return self._bits

    @property
    def value(self) -> int | float:
        """The number that `bits` encodes in this type."""
        width = self.type.width
        if self.type.is_float:
            raw = self.bits.to_bytes(width // 8, "little")
            return float(struct.unpack(_FLOAT_FORMATS[width], raw)[0])
        negative = self.type.is_signed and self.bits >> width - 1
        return self.bits - (1 << width) if negative else self.bits

    @property
    def number(self) -> float:
        return self.value


class Aggregate(Value):
    """A constant vector, array or struct of `type`, made of the constants `elements`."""

    def __init__(self, type: Type, elements: tuple[Value, ...]) -> None:
        super().__init__(type)
        self._elements = tuple(elements)

    @property
    def elements(self) -> tuple[Value, ...]:
        """The constant at each index. To change one, create another aggregate."""
        return self._elements

    @property
    def number(self) -> float | None:
        numbers = {element.number for element in self.elements}
        return numbers.pop() if len(numbers) == 1 and self.type.width else None


class Zero(Value):
    """The all-zero constant of `type`."""

    @property
    def number(self) -> float | None:
        return 0 if self.type.width else None


class ZeroNumber(Constant, Zero):
    """A scalar OpConstantNull, the only initializer that workgroup memory accepts."""


class Undef(Value):
    """An unspecified value of `type`."""


class Argument(Value):
    """A function parameter of `type`."""


class Literal(Value):
    """An operand of `words` encoded in the instruction itself: indices, a mask or an enumerant."""

    def __init__(self, *words: int) -> None:
        super().__init__(VOID)
        self._words = words

    @property
    def words(self) -> tuple[int, ...]:
        """The 32-bit words. To change them, create another literal."""
        return self._words

    @property
    def word(self) -> int:
        """The first of `words`."""
        return self._words[0]

    def replace_uses(self, other: Value, among: list[Instruction] | None = None) -> None:
        if not self._users:
            raise ValueError("no instruction uses this literal; use set_decoration on its owner")
        super().replace_uses(other, among)


class Text(Value):
    """A string operand `text`, such as a file name or a debugPrintf format."""

    def __init__(self, text: str) -> None:
        super().__init__(VOID)
        self._text = text

    @property
    def text(self) -> str:
        """The string. To change it, create another `Text`."""
        return self._text


class TypeOperand(Value):
    """The type `type`, used as an operand."""


class Global(Value):
    """A module-level value of `type`, as the SPIR-V `spelling` and `operands` that declare it."""

    module: Module | None = None  # set once it is in `module.globals`

    def __init__(self, type: Type, spelling: str, operands: tuple[Value, ...]) -> None:
        super().__init__(type)
        self.spelling, self.operands = spelling, operands

    def replace_uses(self, other: Value, among: list[Instruction] | None = None) -> None:
        """Like `Value.replace_uses`. With no `among`, it also updates the other declarations."""
        if among is None and self.module:
            self.module.replace_globals({self: other})
        else:
            super().replace_uses(other, among)


class SpecConstant(Global):
    """A constant whose value is set when the pipeline is created."""


class Variable(Value):
    """A module-level variable. `type` is a pointer type; `initializer` is a constant or None."""

    def __init__(self, type: Type, initializer: Value | None = None) -> None:
        super().__init__(type)
        self.initializer = initializer


def constant(type: Type, number: float) -> Value:
    """Return `number` as a constant of `type`, in every element if `type` is a vector.

    Raises `TypeError` if `type` is not numeric, or is an integer type and `number` is fractional.
    """
    if isinstance(type, VectorType):
        return Aggregate(type, (constant(type.element, number),) * type.count)
    if type.is_float:
        raw = struct.pack(_FLOAT_FORMATS[type.width], number)
        return Constant(type, int.from_bytes(raw, "little"))
    if not type.is_int or number % 1:
        raise TypeError(f"{number!r} is not a value of type {type}")
    return Constant(type, int(number))
