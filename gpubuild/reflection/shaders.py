"""Reflects a Vulkan module: the bindings, inputs and outputs of each entry point."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard

from msgspec import UNSET
from msgspec.structs import replace

from gpubuild import ir
from gpubuild.ir.spirv import descriptors, grammar
from gpubuild.ir.spirv.binary import STAGES
from gpubuild.ir.spirv.constants import ConstantEvaluator
from gpubuild.ir.spirv.semantics import get_workgroup_size
from gpubuild.reflection import model
from gpubuild.reflection.annotations import (
    Decorations,
    get_spec_id,
    get_word,
    index_decorations,
    sanitize_name,
)
from gpubuild.reflection.layouts import Layouts, describe_scalar, split_arrays

_PUSH_CONSTANT_ALIGNMENT = 4  # required of a VkPushConstantRange's offset and size
_WRITABLE = ("storage_buffer", "storage_image", "storage_texel_buffer", "other")
_QUALIFIERS = {
    "Flat": "flat", "NoPerspective": "noperspective", "Centroid": "centroid", "Sample": "sample",
    "Patch": "patch", "Invariant": "invariant", "PerPrimitiveEXT": "per_primitive",
    "PerVertexKHR": "per_vertex",
}  # fmt: skip


def reflect_shaders(module: ir.Module) -> model.Reflection:
    reflector = _Reflector(module)
    entry_points = tuple(map(reflector.reflect_entry_point, module.entry_points))
    # A workgroup size may share its id with a named constant, which then comes first.
    constants = sorted(
        reflector.reflect_spec_constants(), key=lambda item: (item.id, not item.name)
    )
    structs = tuple(reflector.layouts.describe_structs())
    return model.Reflection(model.VERSION, entry_points, tuple(constants), structs)


class _Variable:
    """A module-level variable. `element` is its type without any array dimensions."""

    def __init__(self, variable: ir.Value, used: bool, layouts: Layouts) -> None:
        self.used = used
        if isinstance(variable, ir.Global):  # an untyped variable, with an optional data type
            storage, *rest = variable.operands
            self.storage = grammar.get_name("StorageClass", get_word(storage))
            self.type = rest[0].type if rest else ir.VOID
        else:
            assert isinstance(variable.type, ir.PointerType)
            self.storage, self.type = variable.type.storage, variable.type.pointee
        self.arrays, self.element = split_arrays(self.type)
        # A GLSL block with no instance name takes the block's name.
        self.name = sanitize_name(variable.name or self.element.name)
        self.decorations = index_decorations(variable)[None]
        inner = layouts.members(self.element)
        count = len(self.element.members) if isinstance(self.element, ir.StructType) else 0
        self.members: list[Decorations] = [inner[index] for index in range(count)]

    def has(self, decoration: str) -> bool:
        """Return True if the variable, or each of its members, has `decoration`."""
        return all(decoration in item for item in self.members or [{}]) or (
            decoration in self.decorations
        )

    @property
    def built_ins(self) -> list[str]:
        numbers = [d["BuiltIn"] for d in (self.decorations, *self.members) if "BuiltIn" in d]
        return [grammar.find_name("BuiltIn", number) or str(number) for number in numbers]


class _Reflector:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.constants = ConstantEvaluator()
        self.layouts = Layouts(self.constants)
        self._declared = {
            node: index for index, node in enumerate(filter(_is_variable, module.globals))
        }

    def reflect_entry_point(self, entry: ir.EntryPoint) -> model.EntryPoint:
        variables: dict[str, list[_Variable]] = defaultdict(list)
        for variable in self._list_variables(entry):
            is_heap = variable.storage in descriptors.STORAGE_CLASSES and variable.built_ins
            variables["Input" if is_heap else variable.storage].append(variable)
        bindings = [
            self._reflect_binding(v)
            for storage in descriptors.STORAGE_CLASSES
            for v in variables[storage]
        ]
        size = get_workgroup_size(self.module, entry.function)
        return model.EntryPoint(
            name=sanitize_name(entry.name),
            stage=STAGES.get(grammar.get_number("ExecutionModel", entry.model), entry.model),
            workgroup_size=tuple(map(self.constants.evaluate_scalar, size)) or None,
            workgroup_size_ids=tuple(map(get_spec_id, size)) or None,
            bindings=tuple(sorted(bindings, key=lambda item: (item.set, item.binding))),
            push_constants=tuple(self._reflect_push_constants(variables["PushConstant"])),
            shader_records=tuple(map(self._reflect_block, variables["ShaderRecordBufferKHR"])),
            inputs=self._reflect_varyings(variables["Input"]),
            outputs=self._reflect_varyings(variables["Output"]),
            builtin_inputs=tuple(name for v in variables["Input"] for name in v.built_ins),
            builtin_outputs=tuple(name for v in variables["Output"] for name in v.built_ins),
            shared_memory_bytes=(
                variables["Workgroup"]
                and self.module.semantics.get_default_shared_size(entry.function)
            )
            or UNSET,
        )

    def reflect_spec_constants(self) -> Iterator[model.SpecConstant]:
        for node in self.module.globals:
            if isinstance(node, ir.SpecConstant) and (id := get_spec_id(node)) is not None:
                default = _decode_default(node.type, self.constants.evaluate_scalar(node) or 0)
                yield model.SpecConstant(
                    sanitize_name(node.name), id, describe_scalar(node.type)[0], default
                )

    def _list_variables(self, entry: ir.EntryPoint) -> list[_Variable]:
        reached = set(entry.function.find_reachable())
        # Before SPIR-V 1.4 an interface has only inputs and outputs. A sole entry point has all.
        has_all = len(self.module.entry_points) == 1 and self.module.version < (1, 4)
        nodes = self._declared if has_all else filter(_is_variable, {*entry.interface, *reached})
        in_order = sorted(nodes, key=self._declared.__getitem__)
        return [_Variable(node, node in reached, self.layouts) for node in in_order]

    def _reflect_binding(self, variable: _Variable) -> model.Binding:
        kind = descriptors.get_descriptor_type(ir.PointerType(variable.type, variable.storage))
        counts = [self.layouts.get_count(array) or 0 for array in variable.arrays]
        access: model.Access = "read"
        if kind in _WRITABLE and variable.has("NonReadable"):
            access = "none" if variable.has("NonWritable") else "write"
        elif kind in _WRITABLE and not variable.has("NonWritable"):
            access = "read_write"
        return model.Binding(
            name=variable.name,
            set=variable.decorations.get("DescriptorSet", 0),
            binding=variable.decorations.get("Binding", 0),
            descriptor_type=kind,
            count=math.prod(counts) or None,
            access=access,
            used=variable.used,
            input_attachment_index=variable.decorations.get("InputAttachmentIndex"),
            type=self.layouts.describe(variable.type, {}),
        )

    def _reflect_block(self, variable: _Variable) -> model.Block:
        start = min((member.get("Offset", 0) for member in variable.members), default=0)
        end = self.layouts.get_size(variable.element, {}) or start
        type = self.layouts.describe(variable.type, {})
        return model.Block(variable.name, start, end - start, variable.used, type)

    def _reflect_push_constants(self, variables: list[_Variable]) -> Iterator[model.Block]:
        for block in map(self._reflect_block, variables):
            start, end = block.offset, block.offset + block.size
            start -= start % _PUSH_CONSTANT_ALIGNMENT
            end += -end % _PUSH_CONSTANT_ALIGNMENT
            if block.size:  # Vulkan forbids an empty range
                yield replace(block, offset=start, size=end - start)

    def _reflect_varyings(self, variables: list[_Variable]) -> tuple[model.Varying, ...]:
        varyings = [
            model.Varying(
                name=variable.name,
                location=variable.decorations.get("Location"),
                component=variable.decorations.get("Component", 0),
                index=variable.decorations.get("Index", 0),
                qualifiers=tuple(
                    qualifier for name, qualifier in _QUALIFIERS.items() if variable.has(name)
                ),
                type=self.layouts.describe(variable.type, {}),
            )
            for variable in variables
            if not variable.built_ins
        ]
        varyings.sort(key=lambda v: (v.location is None, v.location, v.component, v.index))
        return tuple(varyings)


def _is_variable(node: object) -> TypeGuard[ir.Value]:
    is_untyped = isinstance(node, ir.Global) and node.spelling == "UntypedVariableKHR"
    return is_untyped or isinstance(node, ir.Variable)


def _decode_default(type: ir.Type, bits: int) -> bool | int | float | None:
    if type is ir.BOOL:
        return bool(bits)
    value = ir.Constant(type, bits).value if type.width else math.nan
    return value if math.isfinite(value) else None
