"""Types. Each keeps its SPIR-V identity, so compare them with `is`."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from gpubuild.ir.values import Value

_SHARED = "all modules share it; edit or decorate the value instead"


class Decoration(NamedTuple):
    """A SPIR-V decoration: its `name`, its `operands`, and the struct `member` that it targets.

    `spelling` is the instruction that declared it. The writer derives that for a new decoration.
    """

    name: str
    operands: tuple[Value, ...] = ()
    member: int | None = None
    spelling: str = "Decorate"


class Node:
    """A type or a value: anything that can have a name and decorations."""

    name = ""
    decorations: tuple[Decoration, ...] = ()
    llvm = ""  # its text in the LLVM module that it was read from

    def get_decoration(self, name: str, member: int | None = None) -> int | None:
        """Return the first word of decoration `name` on this node, or on its struct `member`.

        The result is 0 for a decoration with no literal operand, and None if it is absent.
        """
        for decoration in self.decorations:
            if decoration.name == name and decoration.member == member:
                return getattr(decoration.operands[0], "word", 0) if decoration.operands else 0
        return None

    def set_decoration(self, name: str, *words: int, member: int | None = None) -> None:
        """Add or replace decoration `name`, with literal `words`, on this node or on `member`."""
        from gpubuild.ir.values import Literal  # values imports this module

        new = Decoration(name, tuple(map(Literal, words)), member)
        decorations = [new if (d.name, d.member) == (name, member) else d for d in self.decorations]
        if self.get_decoration(name, member) is None:
            self.decorations = (*decorations, new)
        elif len(words) > 1 or self.get_decoration(name, member) != (*words, 0)[0]:
            self.decorations = tuple(decorations)

    def remove_decoration(self, name: str, member: int | None = None) -> None:
        """Remove decoration `name` from this node or from its struct `member`, if it is present."""
        if self.get_decoration(name, member) is not None:
            kept = (d for d in self.decorations if (d.name, d.member) != (name, member))
            self.decorations = tuple(kept)


class Type(Node):
    """The type of a value. Scalar and vector types are shared by all modules and are immutable."""

    _frozen_reason = ""

    def __setattr__(self, name: str, value: object) -> None:
        if self._frozen_reason:
            raise AttributeError(f"cannot set '{name}' of the type {self}: {self._frozen_reason}")
        super().__setattr__(name, value)

    def freeze(self, reason: str) -> Self:
        """Make every later assignment raise an `AttributeError` with `reason`. Returns the type."""
        vars(self)["_frozen_reason"] = reason
        return self

    def __repr__(self) -> str:
        return self.llvm or self.name or type(self).__name__

    @property
    def scalar(self) -> Type:
        """The element type of a vector; for any other type, the type itself."""
        return self

    @property
    def is_float(self) -> bool:
        """True for a floating-point scalar or vector."""
        return isinstance(self.scalar, FloatType)

    @property
    def is_int(self) -> bool:
        """True for an integer scalar or vector. A Boolean is a one-bit integer."""
        return isinstance(self.scalar, IntType)

    @property
    def is_signed(self) -> bool:
        """True for a signed integer scalar or vector."""
        return isinstance(self.scalar, IntType) and self.scalar.signed

    @property
    def width(self) -> int:
        """The number of bits in a scalar or in a vector's element; 0 for other types."""
        return self.scalar.bits if isinstance(self.scalar, NumberType) else 0

    def with_scalar(self, scalar: Type) -> Type:
        """Return the type of the same shape whose element type is `scalar`."""
        return scalar

    def member(self, index: int) -> Type | None:
        """Return the type at `index` in a vector, array or struct, or None for other types."""
        return None


class NumberType(Type):
    """A scalar type that is `bits` wide."""

    def __init__(self, bits: int) -> None:
        self.bits = bits


class IntType(NumberType):
    """An integer type of `bits` bits, `signed` or not. `int_type` returns the shared instance."""

    def __init__(self, bits: int, signed: bool) -> None:
        self.bits, self.signed = bits, signed

    def __repr__(self) -> str:
        return "bool" if self.bits == 1 else f"{'i' if self.signed else 'u'}{self.bits}"


class FloatType(NumberType):
    """An IEEE floating-point type of `bits` bits, such as `F32`."""

    def __repr__(self) -> str:
        return f"f{self.bits}"


class VectorType(Type):
    """A vector of `count` values of type `element`. `vector` returns the shared instance."""

    def __init__(self, element: Type, count: int) -> None:
        self.element, self.count = element, count

    @property
    def scalar(self) -> Type:
        return self.element

    def with_scalar(self, scalar: Type) -> Type:
        return vector(scalar, self.count)

    def member(self, index: int) -> Type:
        return self.element

    def __repr__(self) -> str:
        return f"{self.element}x{self.count}"


class ArrayType(Type):
    """An array of `element`. `length` is a constant, a specialization constant, or None for a
    runtime array.
    """

    def __init__(self, element: Type, length: Value | None) -> None:
        self.element, self.length = element, length

    def __repr__(self) -> str:
        count = self.length and self.length.number
        return self.llvm or f"{self.element}[{count or ''}]"

    def member(self, index: int) -> Type:
        return self.element


class MatrixType(ArrayType):
    """A matrix: `length` column vectors of type `element`."""


class StructType(Type):
    """A struct with the types `members`. `member_names` holds (index, name) pairs."""

    member_names: tuple[tuple[int, str], ...] = ()
    is_packed = False

    def __init__(self, members: tuple[Type, ...]) -> None:
        self.members = members

    def member(self, index: int) -> Type:
        return self.members[index]


class PointerType(Type):
    """A pointer to `pointee` in the SPIR-V storage class `storage`, such as "Function".

    LLVM's pointers are opaque, so their `pointee` is `VOID`.
    """

    def __init__(self, pointee: Type, storage: str) -> None:
        self.pointee, self.storage = pointee, storage

    def __repr__(self) -> str:
        return self.llvm or f"{self.storage} pointer to {self.pointee}"


class FunctionType(Type):
    """The signature of a function: its `result` type and the types of its `parameters`."""

    def __init__(self, result: Type, parameters: tuple[Type, ...]) -> None:
        self.result, self.parameters = result, parameters


class OpaqueType(Type):
    """An image, a sampler or another handle, as the `spelling` and `operands` that declare it."""

    def __init__(self, spelling: str, operands: tuple[Value, ...] = ()) -> None:
        self.spelling, self.operands = spelling, operands

    def __repr__(self) -> str:
        return self.llvm or self.spelling.removeprefix("Type")


@cache
def int_type(bits: int, signed: bool, /) -> IntType:
    """Return the shared integer type of `bits` bits that is `signed` or unsigned."""
    return IntType(bits, signed).freeze(_SHARED)


@cache
def float_type(bits: int, /) -> FloatType:
    """Return the shared floating-point type of `bits` bits."""
    return FloatType(bits).freeze(_SHARED)


@cache
def vector(element: Type, count: int, /) -> VectorType:
    """Return the shared vector type of `count` values of type `element`."""
    return VectorType(element, count).freeze(_SHARED)


VOID = OpaqueType("TypeVoid").freeze(_SHARED)
BOOL = int_type(1, False)
I32 = int_type(32, True)
U32 = int_type(32, False)
F16 = float_type(16)
F32 = float_type(32)
F64 = float_type(64)
