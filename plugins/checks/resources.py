"""Describes the resources that a module uses, and decides which of them can share a binding."""

from collections.abc import Iterator

from msgspec import Struct

from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import Decoration, Dim, StorageClass

from .data_types import describe_type
from .declarations import Declarations, Variable
from .locations import get_declaration_patterns, get_layout_pattern

_STORAGE_USAGE = 2  # OpTypeImage's Sampled operand
_DIMENSIONS = {Dim._1D: "1D", Dim._2D: "2D", Dim._3D: "3D", Dim.Cube: "cube"}
# A descriptor of the last type serves variables of all three.
_COMBINED_KINDS = {"sampler", "sampled image", "combined image sampler"}


class Resource(Struct, frozen=True, array_like=True):
    name: str
    set: int
    binding: int
    kind: str  # the descriptor type
    view: str  # what the image view must be
    is_unbounded: bool  # an array whose length is set at run time

    def describe_binding(self) -> str:
        return f"set {self.set}, binding {self.binding}"

    def describe_kind(self) -> str:
        return f"{'an' if self.kind[0] in 'aio' else 'a'} {self.kind}"

    def get_patterns(self) -> list[str]:
        return get_declaration_patterns(self.name, get_layout_pattern("binding", self.binding))

    def can_share_descriptor(self, other: Resource) -> bool:
        """HLSL's descriptor heaps are mutable descriptors, which may have any type."""
        is_heap = all(r.is_unbounded and "heap" in r.name.lower() for r in (self, other))
        return self.kind == other.kind or {self.kind, other.kind} <= _COMBINED_KINDS or is_heap


def iter_resources(module: Declarations) -> Iterator[tuple[Variable, Resource]]:
    """Yield each resource. Vulkan's requirements apply only to those in `module.accesses`."""
    for variable in module.variables:
        if binding := module.get_binding(variable):
            arrays, element = module.split_arrays(variable.type)
            is_unbounded = any(module.types[array][0] == Op.TypeRuntimeArray for array in arrays)
            kind, view = _classify_resource(module, variable.storage, element)
            name = module.get_variable_name(variable)
            yield variable, Resource(name, *binding, kind, view, is_unbounded)


def _classify_resource(module: Declarations, storage: int, id: int) -> tuple[str, str]:
    if storage == StorageClass.StorageBuffer or Decoration.BufferBlock in module.decorations[id]:
        return "storage buffer", ""
    match module.get_type(id):
        case _ if storage == StorageClass.Uniform:
            return "uniform buffer", ""
        case [Op.TypeSampler]:
            return "sampler", ""
        case [Op.TypeAccelerationStructureKHR]:
            return "acceleration structure", ""
        case [Op.TypeSampledImage, image]:
            kind, view = _classify_resource(module, storage, image)
            return "combined image sampler" if kind == "sampled image" else kind, view
        case [Op.TypeImage, scalar, dimension, _, is_arrayed, is_multisampled, usage, *_]:
            is_storage = usage == _STORAGE_USAGE
            kind = {
                Dim.SubpassData: "input attachment",
                Dim.Buffer: "storage texel buffer" if is_storage else "uniform texel buffer",
            }.get(dimension, "storage image" if is_storage else "sampled image")
            texel = describe_type(module, scalar).scalar.rstrip("0123456789")
            flags = "multisampled" * is_multisampled, "array" * is_arrayed
            return kind, " ".join(filter(None, [_DIMENSIONS.get(dimension), *flags, texel]))
    return "opaque resource", ""
