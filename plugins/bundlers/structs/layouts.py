"""Converts reflected block types to layouts that compare equal across modules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gpubuild import reflection
from gpubuild.api import ShaderError

MAX_DEPTH = 64
# DXC and Slang decorate the source's type names.
_DECORATION = re.compile(
    r"^type\.((ConstantBuffer|PushConstant|TextureBuffer|ShaderRecordBuffer\w*)\.)?"
    r"|^SLANG_ParameterGroup_|_(std140|std430|natural|scalar|default)$"
)
_BUFFER_WRAPPER = re.compile(
    r"(RW|Append|Consume|RasterizerOrdered)?(Structured|ByteAddress)Buffer(\..*)?|ACSBuffer\.counter"
)
_VALUE_WRAPPERS = ("_MatrixStorage_", "_Array_")


@dataclass(frozen=True)
class ArrayLayout:
    element: Layout
    count: int | None  # None if it is sized at run time
    stride: int


@dataclass(frozen=True, eq=False)
class StructLayout:
    """Interned by `LayoutTable`, so that comparing and hashing take constant time."""

    name: str
    members: tuple[tuple[str, int, Layout], ...]  # the name and offset of each, by offset


type Layout = str | ArrayLayout | StructLayout  # a string is a scalar type


def get_scalar_size(scalar: str) -> int:
    bits = re.search(r"\d+", scalar)
    return int(bits[0]) // 8 if bits else 4


class LayoutTable:
    def __init__(self) -> None:
        self._intern = cache(StructLayout)

    def iter_blocks(self, module: reflection.Reflection) -> Iterator[Layout]:
        """Yield each block of `module`, or for an HLSL structured buffer its array."""
        pending: list[reflection.Type] = []
        for entry in module.entry_points:
            pending += (block.type for block in (*entry.push_constants, *entry.shader_records))
            pending += (binding.element for binding in entry.bindings)

        @cache
        def convert_struct(index: int, depth: int) -> Layout:
            struct = module.structs[index]
            if depth > MAX_DEPTH:
                raise ShaderError(f"the struct '{struct.name}' is nested over {MAX_DEPTH} deep")
            name = _DECORATION.sub("", struct.name)
            members = [(m.name, m.offset or 0, convert(m.type, depth + 1)) for m in struct.members]
            if len(members) == 1 and (
                name.startswith(_VALUE_WRAPPERS) or _BUFFER_WRAPPER.fullmatch(name)
            ):
                return members[0][2]
            return self._intern(name, tuple(sorted(members, key=lambda member: member[1])))

        def convert(type: reflection.Type, depth: int) -> Layout:
            match type:
                case reflection.Scalar():
                    return type.scalar
                case reflection.Vector():
                    return ArrayLayout(type.scalar, type.count, get_scalar_size(type.scalar))
                case reflection.Matrix():
                    outer, inner = (
                        (type.rows, type.columns) if type.row_major else (type.columns, type.rows)
                    )
                    size = get_scalar_size(type.scalar)
                    return ArrayLayout(
                        ArrayLayout(type.scalar, inner, size), outer, type.stride or inner * size
                    )
                case reflection.Array():
                    return ArrayLayout(convert(type.element, depth), type.count, type.stride or 0)
                case reflection.StructRef():
                    return convert_struct(type.index, depth)
                case reflection.Pointer():
                    pending.append(type.pointee)  # a buffer reference is a block too
                    return "uint64"
            raise ShaderError(f"a block has a member of type {type}, which has no host layout")

        visited = set()
        for type in pending:
            if isinstance(type, reflection.StructRef) and type not in visited:
                visited.add(type)
                yield convert_struct(type.index, 0)
