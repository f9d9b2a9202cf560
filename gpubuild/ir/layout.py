"""The sizes of types in memory."""

from collections.abc import Callable

from gpubuild.ir.types import BOOL, ArrayType, MatrixType, NumberType, StructType, Type, VectorType
from gpubuild.ir.values import Constant, Value

type Layout = tuple[int, int]  # size and alignment, in bytes
type LengthEvaluator = Callable[[Value], int | None]

MAX_ALIGNMENT = 32  # of a vector of four doubles


def get_constant_length(length: Value) -> int | None:
    return length.bits if isinstance(length, Constant) else None


def get_type_size(
    type: Type, bool_size: int = 1, get_length: LengthEvaluator = get_constant_length
) -> int | None:
    """Return the padded size of `type` in bytes under OpenCL's rules, or None if it is unknown.

    `bool_size` is the size of a Boolean, and `get_length` evaluates the length of an array.
    """
    cached: dict[Type, Layout | None] = {BOOL: (bool_size, bool_size)}

    def compute_layout(type: Type) -> Layout | None:
        match type:
            case _ if type in cached:
                return cached[type]
            case NumberType(bits=8 | 16 | 32 | 64 as bits):
                return bits // 8, bits // 8
            case VectorType() if type.width >= 8:
                size = type.width // 8 << (type.count - 1).bit_length()
                return size, size
            case VectorType():
                return _repeat_layout(compute_layout(type.element), type.count)
            case ArrayType(length=Value() as length):
                return _repeat_layout(compute_layout(type.element), get_length(length))
            case StructType() if not type.is_packed:
                cached[type] = _concatenate_layouts(list(map(compute_layout, type.members)))
                return cached[type]
        return None

    layout = compute_layout(type)
    return layout and layout[0]


def get_explicit_size(type: Type, get_length: LengthEvaluator = get_constant_length) -> int | None:
    """Return an upper bound on the bytes that `type` spans under its Offset and stride decorations.

    The result is None if `get_length` cannot evaluate the length of an array.
    """
    match type:
        case StructType():
            offsets = [type.get_decoration("Offset", n) or 0 for n in range(len(type.members))]
            offset = max(offsets)
            size = get_explicit_size(type.members[offsets.index(offset)], get_length)
            return size and offset + size
        case MatrixType():
            return 4 * MAX_ALIGNMENT
        case ArrayType():
            count = get_length(type.length) if type.length else None
            return count and count * (type.get_decoration("ArrayStride") or MAX_ALIGNMENT)
    return get_type_size(type) or MAX_ALIGNMENT


def _repeat_layout(element: Layout | None, count: int | None) -> Layout | None:
    return None if element is None or count is None else (element[0] * count, element[1])


def _concatenate_layouts(members: list[Layout | None]) -> Layout | None:
    end, alignment = 0, 1
    for member in members:
        if member is None:
            return None
        end, alignment = end + -end % member[1] + member[0], max(alignment, member[1])
    return end + -end % alignment, alignment
