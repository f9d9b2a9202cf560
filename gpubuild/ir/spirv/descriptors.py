"""Classifies SPIR-V resource types as Vulkan descriptor types."""

from typing import Literal, NamedTuple

from gpubuild.ir import values
from gpubuild.ir.spirv.enums import Dim
from gpubuild.ir.types import ArrayType, OpaqueType, PointerType, Type

DescriptorType = Literal[
    "sampler", "combined_image_sampler", "sampled_image", "storage_image", "uniform_texel_buffer",
    "storage_texel_buffer", "uniform_buffer", "storage_buffer", "input_attachment",
    "acceleration_structure", "other",
]  # fmt: skip

STORAGE_CLASSES = ("UniformConstant", "Uniform", "StorageBuffer")
DIMENSIONS = {
    Dim._1D: "1d", Dim._2D: "2d", Dim._3D: "3d", Dim.Cube: "cube", Dim.Rect: "rect",
    Dim.Buffer: "buffer", Dim.SubpassData: "subpass", Dim.TileImageDataEXT: "tile",
}  # fmt: skip
# GLSL's name for each value of ImageFormat, which are consecutive from 1.
IMAGE_FORMATS = dict(enumerate([
    "rgba32f", "rgba16f", "r32f", "rgba8", "rgba8_snorm", "rg32f", "rg16f", "r11f_g11f_b10f",
    "r16f", "rgba16", "rgb10_a2", "rg16", "rg8", "r16", "r8", "rgba16_snorm", "rg16_snorm",
    "rg8_snorm", "r16_snorm", "r8_snorm", "rgba32i", "rgba16i", "rgba8i", "r32i", "rg32i", "rg16i",
    "rg8i", "r16i", "r8i", "rgba32ui", "rgba16ui", "rgba8ui", "r32ui", "rgb10_a2ui",
    "rg32ui", "rg16ui", "rg8ui", "r16ui", "r8ui", "r64ui", "r64i",
], 1))  # fmt: skip
SAMPLED, STORAGE = 1, 2  # the values of OpTypeImage's Sampled operand


class Image(NamedTuple):
    """The operands of an OpTypeImage."""

    scalar: Type
    dimension: int
    depth: int
    is_arrayed: int
    is_multisampled: int
    usage: int
    format: int

    @property
    def is_storage(self) -> bool:
        return self.usage == STORAGE and self.dimension < Dim.SubpassData

    def create_type(self) -> OpaqueType:
        literals = map(values.Literal, self[1:])
        return OpaqueType("TypeImage", (values.TypeOperand(self.scalar), *literals))


def get_image(type: Type) -> Image | None:
    """Return the operands of the image or sampled image `type`, or None for another type."""
    match type:
        case OpaqueType(spelling="TypeSampledImage", operands=[image]):
            return get_image(image.type)
        case OpaqueType(spelling="TypeImage", operands=[scalar, *literals]):
            words = [item.word for item in literals if isinstance(item, values.Literal)]
            return Image(scalar.type, *words[:6])
    return None


def get_descriptor_type(pointer: PointerType) -> DescriptorType:
    """Return the descriptor type of a resource variable whose type is `pointer`."""
    element = pointer.pointee
    while isinstance(element, ArrayType):
        element = element.element
    if pointer.storage == "StorageBuffer" or element.get_decoration("BufferBlock") is not None:
        return "storage_buffer"
    if pointer.storage == "Uniform":
        return "uniform_buffer"
    spelling = element.spelling if isinstance(element, OpaqueType) else ""
    if spelling == "TypeSampler":
        return "sampler"
    if spelling == "TypeAccelerationStructureKHR":
        return "acceleration_structure"
    if (image := get_image(element)) is None:
        return "other"
    if image.dimension == Dim.SubpassData:
        return "input_attachment"
    if image.dimension == Dim.Buffer:
        return "storage_texel_buffer" if image.usage == STORAGE else "uniform_texel_buffer"
    if image.usage == STORAGE:
        return "storage_image"
    return "combined_image_sampler" if spelling == "TypeSampledImage" else "sampled_image"
