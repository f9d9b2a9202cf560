"""The GPU vocabulary: operations that a pass finds and builds independently of the module's format.

Each is a subclass of `Instruction` with named operands. Each codec has a table from its opcodes or
intrinsics to these classes.
"""

from gpubuild.ir.function import Instruction
from gpubuild.ir.values import Value


class Operand:
    """A descriptor that reads and writes the operand at `index`."""

    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, instruction: Instruction, owner: type) -> Value:
        return instruction.operands[self.index]

    def __set__(self, instruction: Instruction, value: Value) -> None:
        instruction.set_operand(self.index, value)


class Math(Instruction):
    """Any floating-point math function."""


class Unary(Math):
    """Any math function of one operand `x`, applied to each element of a vector."""

    x = Operand(0)


class Sin(Unary):
    """The sine of `x`, in radians."""


class Cos(Unary):
    """The cosine of `x`, in radians."""


class Tan(Unary):
    """The tangent of `x`, in radians."""


class Asin(Unary):
    """The arcsine of `x`."""


class Acos(Unary):
    """The arccosine of `x`."""


class Atan(Unary):
    """The arctangent of `x`."""


class Exp(Unary):
    """e raised to the power `x`."""


class Exp2(Unary):
    """2 raised to the power `x`."""


class Log(Unary):
    """The natural logarithm of `x`."""


class Log2(Unary):
    """The base-2 logarithm of `x`."""


class Sqrt(Unary):
    """The square root of `x`."""


class InverseSqrt(Unary):
    """The reciprocal of the square root of `x`."""


class Abs(Unary):
    """The absolute value of `x`."""


class Floor(Unary):
    """`x` rounded toward negative infinity."""


class Ceil(Unary):
    """`x` rounded toward positive infinity."""


class Fract(Unary):
    """`x - floor(x)`."""


class RoundEven(Unary):
    """`x` rounded to the nearest integer, with ties to even."""


class Atan2(Math):
    """The angle of the point (`x`, `y`)."""

    y, x = Operand(0), Operand(1)


class Pow(Math):
    """`base` raised to the power `exponent`."""

    base, exponent = Operand(0), Operand(1)


class Min(Math):
    """The smaller of `a` and `b`."""

    a, b = Operand(0), Operand(1)


class Max(Math):
    """The larger of `a` and `b`."""

    a, b = Operand(0), Operand(1)


class Clamp(Math):
    """`x` limited to the range from `low` to `high`."""

    x, low, high = Operand(0), Operand(1), Operand(2)


class Fma(Math):
    """`a * b + c`."""

    a, b, c = Operand(0), Operand(1), Operand(2)


class Quiet(Math):
    """`x`, with a signaling NaN converted to a quiet NaN."""

    x = Operand(0)


class Derivative(Instruction):
    """Any screen-space derivative of `x`: fine, coarse, or of the driver's default precision."""

    x = Operand(0)


class DerivativeX(Derivative):
    """The horizontal derivative of `x`. The builder creates the fine one."""


class DerivativeY(Derivative):
    """The vertical derivative of `x`. The builder creates the fine one."""


class Fwidth(Derivative):
    """The sum of the absolute horizontal and vertical derivatives of `x`."""


class TextureRead(Instruction):
    """A sample or a gather. The codec sets the operand indices, which differ between formats."""

    image_index, coordinate_indices = 0, range(1, 2)

    @property
    def image(self) -> Value:
        """The texture operand; in SPIR-V, the sampled image."""
        return self.operands[self.image_index]

    @image.setter
    def image(self, value: Value) -> None:
        self.set_operand(self.image_index, value)

    @property
    def coordinates(self) -> tuple[Value, ...]:
        """The coordinate operands: one vector, or in GenISA one scalar for each axis."""
        return tuple(self.operands[index] for index in self.coordinate_indices)

    @coordinates.setter
    def coordinates(self, values: tuple[Value, ...]) -> None:
        for index, value in zip(self.coordinate_indices, values, strict=True):
            self.set_operand(index, value)


class Sample(TextureRead):
    """A read of a texture through a sampler."""


class Gather(TextureRead):
    """One channel of the four texels that a linear filter would read."""


class ControlWordLoad(Instruction):
    """GenISA only: loads the two control words that describe a pixel's sample compression."""

    texture = Operand(4)


class MultisampleLoad(Instruction):
    """GenISA only: loads one sample of a pixel."""

    low_word, high_word, x, y, z = map(Operand, range(1, 6))
    texture, x_offset, y_offset, z_offset = map(Operand, range(7, 11))


class SampleReadBack(Instruction):
    """GenISA only: reads the render target's value for one `sample` of this pixel."""

    sample = Operand(1)


class SurfaceQuery(Instruction):
    """GenISA only: returns the surface type and format of `texture`."""

    texture = Operand(0)


class WorkItemId(Instruction):
    """Any read of an invocation's or a workgroup's id."""

    _dimension: int | None = None

    @property
    def dimension(self) -> int | None:
        """0, 1 or 2; None if the result has all three, or the dimension is selected at run time."""
        return self._dimension


class GlobalId(WorkItemId):
    """The invocation's id within the dispatch."""


class LocalId(WorkItemId):
    """The invocation's id within its workgroup."""


class GroupId(WorkItemId):
    """The workgroup's id within the dispatch."""


class BlockLoad(Instruction):
    """A subgroup block read: lane `n` loads element `n` from `pointer`."""

    pointer = Operand(0)


class BlockStore(Instruction):
    """A subgroup block write: lane `n` stores its `value` to element `n` from `pointer`."""

    pointer, value = Operand(0), Operand(1)


class Barrier(Instruction):
    """A control barrier, which waits for the other invocations."""


class Fence(Instruction):
    """A memory barrier, which orders memory accesses without waiting."""


class Discard(Instruction):
    """Discards the fragment, or demotes it to a helper invocation."""
