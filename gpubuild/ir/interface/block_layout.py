"""Gives a type the explicit layout that a buffer or a push-constant block requires."""

from collections.abc import Mapping

from gpubuild.ir.layout import get_type_size
from gpubuild.ir.types import BOOL, ArrayType, MatrixType, StructType, Type, VectorType
from gpubuild.ir.values import Constant

STD430, STD140 = 1, 16  # the minimum alignment of arrays, matrices and structs


def create_struct(members: Mapping[str, Type], rule: int) -> StructType:
    """Return a struct of `members`, by name, with the offsets and strides of the layout `rule`."""
    struct = StructType(())
    for name, type in members.items():
        append_member(struct, name, type, rule)
    return struct


def append_member(
    struct: StructType, name: str, type: Type, rule: int, offset: int | None = None
) -> int:
    """Append `name` of `type` to `struct`, at `offset` or else after the end. Returns its index."""
    type = _add_layout(type, rule)
    end, alignment = _get_size(struct), _get_alignment(type, rule)
    if offset is None:
        last = struct.members[-1] if struct.members else None
        if isinstance(last, ArrayType | StructType):  # nothing may follow inside their padding
            end = _align(end, _get_alignment(last, rule))
        offset = _align(end, alignment)
    elif offset < end or offset % alignment:
        raise ValueError(f"the offset of '{name}' must be a multiple of {alignment} from {end} on")
    index = len(struct.members)
    struct.members += (type,)
    struct.member_names += ((index, name),)
    struct.set_decoration("Offset", offset, member=index)
    while isinstance(type, ArrayType) and not isinstance(type, MatrixType):
        type = type.element
    if isinstance(type, MatrixType):
        struct.set_decoration("ColMajor", member=index)
        struct.set_decoration("MatrixStride", _get_alignment(type, rule), member=index)
    return index


def _add_layout(type: Type, rule: int) -> Type:
    """Return `type` with a layout. It is copied, since the module may use it elsewhere without."""
    match type:
        case MatrixType():
            return type
        case ArrayType():
            array = ArrayType(_add_layout(type.element, rule), type.length)
            alignment = _get_alignment(array, rule)
            array.set_decoration(
                "ArrayStride", _align(_get_size(array.element, alignment), alignment)
            )
            return array
        case StructType():
            names = dict(type.member_names)
            return create_struct(
                {names.get(n, f"_m{n}"): t for n, t in enumerate(type.members)}, rule
            )
    if not type.width or type.scalar is BOOL:
        raise TypeError(f"a buffer cannot contain a value of type {type}")
    return type


def _get_alignment(type: Type, rule: int) -> int:
    match type:
        case ArrayType():
            return max(rule, _get_alignment(type.element, rule))
        case StructType():
            return max([rule, *(_get_alignment(member, rule) for member in type.members)])
    return get_type_size(type) or 8  # a buffer reference


def _get_size(type: Type, matrix_stride: int = 0, is_row_major: bool = False) -> int:
    match type:
        case MatrixType(element=VectorType(count=rows), length=Constant(bits=columns)):
            return matrix_stride * (rows if is_row_major else columns)
        case ArrayType(length=Constant(bits=count)):
            return count * (type.get_decoration("ArrayStride") or 0)
        case ArrayType():
            raise TypeError("only the last member of a buffer may be an array of variable length")
        case StructType():
            ends = (
                (type.get_decoration("Offset", index) or 0)
                + _get_size(
                    member,
                    type.get_decoration("MatrixStride", index) or 0,
                    type.get_decoration("RowMajor", index) is not None,
                )
                for index, member in enumerate(type.members)
            )
            return max(ends, default=0)
    return type.width // 8 * (type.count if isinstance(type, VectorType) else 1) or 8


def _align(offset: int, alignment: int) -> int:
    return offset + -offset % alignment
