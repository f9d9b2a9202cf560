"""Lays out blocks as host structs with explicit padding, independently of the language."""

from collections.abc import Sequence
from typing import NamedTuple

from gpubuild.api import Output, ShaderError
from gpubuild.reflection import Reflection

from ...toolchain.identifiers import Scope
from .layouts import ArrayLayout, Layout, LayoutTable, StructLayout, get_scalar_size

_UNLIMITED = 1 << 62


class HostType(NamedTuple):
    base: str | HostStruct  # a string is a scalar type
    dimensions: tuple[int, ...]
    size: int
    alignment: int


class Field(NamedTuple):
    name: str
    offset: int
    type: HostType
    is_runtime_sized: bool = False  # it is declared with one element


class HostStruct(NamedTuple):
    name: str
    fields: tuple[Field, ...]
    size: int
    is_packed: bool  # natural alignment would move a field or change the size


class Declarations:
    """`structs` are in dependency order. `constants` has each resource's set and binding."""

    def __init__(self, modules: Sequence[tuple[Output, Reflection]]) -> None:
        self.structs: list[HostStruct] = []
        self.constants: dict[str, int] = {}
        self._scope = Scope()
        self._types: dict[tuple[StructLayout, int], HostType] = {}  # by layout and size
        self._strides: dict[StructLayout, int] = {}  # as an array element; 0 if it is none
        self._natural_sizes: dict[StructLayout, int] = {}
        blocks = _collect_blocks(modules)
        # Blocks are named first, so that no nested struct takes a block's name.
        self._names = {
            b: self._scope.declare(b.name) for b in blocks if isinstance(b, StructLayout)
        }
        for block in blocks:
            self._record_strides(block, 0)
        for block in blocks:
            self._convert(block, _UNLIMITED)
        self._declare_bindings(modules)

    def _record_strides(self, layout: Layout, stride: int) -> None:
        if isinstance(layout, ArrayLayout):
            self._record_strides(layout.element, layout.stride)
        elif isinstance(layout, StructLayout):
            is_new = layout not in self._strides
            self._strides[layout] = self._strides.get(layout) or stride
            for _, _, member in layout.members if is_new else ():
                self._record_strides(member, 0)

    def _convert(self, layout: Layout, available: int) -> HostType:
        """Return a type of at most `available` bytes."""
        if isinstance(layout, str):
            return HostType(layout, (), get_scalar_size(layout), get_scalar_size(layout))
        if isinstance(layout, StructLayout):
            stride = self._strides[layout]  # one declaration then serves arrays and members
            return self._convert_struct(layout, stride if stride <= available else 0, available)
        count, element = layout.count or 1, self._convert_element(layout.element, layout.stride)
        array = HostType(
            element.base, (count, *element.dimensions), count * element.size, element.alignment
        )
        if array.size <= available:
            return array
        # Direct3D's layout puts the next member in the last element's padding.
        unit = self._convert(element.base if isinstance(element.base, str) else "uint8", available)
        return unit._replace(
            dimensions=(available // unit.size,), size=available - available % unit.size
        )

    def _convert_element(self, layout: Layout, stride: int) -> HostType:
        """Return a type of exactly `stride` bytes. A scalar or vector gets unused components."""
        if isinstance(layout, StructLayout):
            return self._convert_struct(layout, stride, stride)
        element = self._convert(layout, stride)
        if element.size == stride:
            return element
        count, *inner = element.dimensions or (1,)
        if stride % (element.size // count):
            return HostType("uint8", (stride,), stride, 1)
        return element._replace(dimensions=(stride // (element.size // count), *inner), size=stride)

    def _convert_struct(self, layout: StructLayout, size: int, available: int) -> HostType:
        """A `size` of 0 ends the struct after its last member, rounded up to its alignment."""
        cached = self._types.get((layout, size or self._natural_sizes.get(layout, 0)))
        if cached and cached.size <= available:
            return cached
        scope = Scope()
        names = [scope.declare(name or "data") for name, _, _ in layout.members]
        limits = [offset for _, offset, _ in layout.members[1:]] + [size or available]
        fields: list[Field] = []
        end = 0

        def pad_to(offset: int) -> None:
            if offset > end:
                padding = HostType("uint8", (offset - end,), offset - end, 1)
                fields.append(Field(scope.declare(f"_padding{end}"), end, padding))

        for name, (_, offset, member), limit in zip(names, layout.members, limits, strict=False):
            pad_to(offset)
            is_runtime_sized = isinstance(member, ArrayLayout) and member.count is None
            fields.append(
                Field(name, offset, self._convert(member, limit - offset), is_runtime_sized)
            )
            end = offset + fields[-1].type.size
        alignment = max((field.type.alignment for field in fields), default=1)
        if not size:
            size = self._natural_sizes[layout] = max(1, min(end + -end % alignment, available))
        if (layout, size) not in self._types:
            pad_to(size)
            is_packed = bool(size % alignment) or any(f.offset % f.type.alignment for f in fields)
            name = self._names.pop(layout, "") or self._scope.declare(layout.name or "Struct")
            self.structs.append(HostStruct(name, tuple(fields), size, is_packed))
            self._types[layout, size] = HostType(
                self.structs[-1], (), size, 1 if is_packed else alignment
            )
        return self._types[layout, size]

    def _declare_bindings(self, modules: Sequence[tuple[Output, Reflection]]) -> None:
        users: dict[tuple[str, str], dict[tuple[int, int], Output]] = {}
        for output, module in modules:
            for binding in (b for entry in module.entry_points for b in entry.bindings):
                slots = users.setdefault((output.source, binding.name), {})
                slots.setdefault((binding.set, binding.binding), output)
        for (source, name), slots in sorted(users.items()):
            for (set_index, binding_index), output in slots.items():
                # A binding that differs between jobs is named after the first output that has it.
                owner = output.path.removesuffix(".json") if len(slots) > 1 else source
                prefix = f"{owner}_{name}".upper()
                self.constants[self._scope.declare(f"{prefix}_SET")] = set_index
                self.constants[self._scope.declare(f"{prefix}_BINDING")] = binding_index


def _collect_blocks(modules: Sequence[tuple[Output, Reflection]]) -> list[Layout]:
    table = LayoutTable()
    blocks: dict[Layout, None] = {}
    by_name: dict[str, tuple[StructLayout, Output]] = {}
    for output, module in {id(module): (output, module) for output, module in modules}.values():
        for block in table.iter_blocks(module):
            blocks[block] = None
            if isinstance(block, StructLayout) and block.name:
                first, first_output = by_name.setdefault(block.name, (block, output))
                if first is not block:
                    raise ShaderError(
                        f"the block '{block.name}' differs between {_describe(first_output)} and "
                        f"{_describe(output)}: rename one, or put {{name}} in `output`"
                    )
    return list(blocks)


def _describe(output: Output) -> str:
    return output.source + "".join(f" {axis}={value}" for axis, value in output.permutation.items())
