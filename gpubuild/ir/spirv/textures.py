"""Builds SPIR-V's sample and gather instructions."""

from gpubuild.ir import gpu
from gpubuild.ir.builder import Builder
from gpubuild.ir.builder.checks import coerce
from gpubuild.ir.dialect import TextureRequest
from gpubuild.ir.function import Instruction
from gpubuild.ir.spirv import descriptors
from gpubuild.ir.spirv.enums import Dim, ImageOperands
from gpubuild.ir.spirv.opcodes import PREFIX
from gpubuild.ir.types import F32, I32, OpaqueType, PointerType, Type, vector
from gpubuild.ir.values import Aggregate, Literal, TypeOperand, Value, constant

_AXIS_COUNTS = {Dim._1D: 1, Dim._2D: 2, Dim._3D: 3, Dim.Cube: 3}


def build_texture_read(builder: Builder, request: TextureRequest) -> Instruction:
    """Check `request` against its texture's type, and return the sample or the gather."""
    texture = _load_handle(builder, request.texture)
    image = descriptors.get_image(texture.type)
    if (
        not image
        or image.is_storage
        or image.is_multisampled
        or image.dimension not in _AXIS_COUNTS
    ):
        raise TypeError(f"expected a texture that can be sampled, not {texture.type}")
    axis_count = _AXIS_COUNTS[image.dimension]
    operands = [coerce(_get_shape(F32, axis_count + image.is_arrayed), request.coordinate)]
    is_comparison, result = request.reference is not None, vector(image.scalar, 4)
    if request.reference is not None:
        operands.append(coerce(F32, request.reference))
    if request.component is None:
        _check_level_of_detail(builder, request)
        kind: type[Instruction] = gpu.Sample
        suffix = "ImplicitLod" if request.lod is None else "ExplicitLod"
        name = f"ImageSample{'Dref' * is_comparison}{suffix}"
    elif image.dimension not in (Dim._2D, Dim.Cube) or request.component not in range(4):
        raise TypeError("gather requires a 2D or cube texture, and a component from 0 to 3")
    else:
        kind, name = gpu.Gather, f"Image{'Dref' * is_comparison}Gather"
        operands += [] if is_comparison else [constant(I32, request.component)]
    if request.offset is not None and (
        image.dimension == Dim.Cube or len(request.offset) != axis_count
    ):
        raise TypeError("offset requires one integer for each axis of a 1D, 2D or 3D texture")
    operands += _create_image_operands(request)
    type = image.scalar if is_comparison and kind is gpu.Sample else result
    sampled_image = _combine(builder, texture, request.sampler)
    return builder.call(PREFIX + name, type, sampled_image, *operands, kind=kind)


def _check_level_of_detail(builder: Builder, request: TextureRequest) -> None:
    if request.lod is not None and request.bias is not None:
        raise TypeError("sample takes lod or bias, not both")
    models = {entry.model for entry in builder.block.function.module.entry_points}
    if request.lod is None and "Fragment" not in models:
        raise TypeError("sample requires lod outside a fragment shader")


def _create_image_operands(request: TextureRequest) -> list[Value]:
    operands: dict[int, Value] = {}  # in the order of their bits
    for bit, value in (ImageOperands.Bias, request.bias), (ImageOperands.Lod, request.lod):
        if value is not None:
            operands[bit] = coerce(F32, value)
    if request.offset is not None:
        first, *others = offsets = tuple(constant(I32, number) for number in request.offset)
        type = _get_shape(I32, len(offsets))
        operands[ImageOperands.ConstOffset] = Aggregate(type, offsets) if others else first
    return [Literal(sum(operands)), *operands.values()] if operands else []


def _combine(builder: Builder, texture: Value, sampler: Value | None) -> Value:
    if _get_spelling(texture.type) == "TypeSampledImage":
        if sampler:
            raise TypeError("the texture is a combined image sampler, so it takes no sampler")
        return texture
    sampler = sampler and _load_handle(builder, sampler)
    if not sampler or _get_spelling(sampler.type) != "TypeSampler":
        raise TypeError("the texture is a separate image, so it requires a sampler")
    type = OpaqueType("TypeSampledImage", (TypeOperand(texture.type),))
    combined = builder.call(PREFIX + "SampledImage", type, texture, sampler)
    _propagate_non_uniform(combined)
    return combined


def _load_handle(builder: Builder, value: Value) -> Value:
    if not isinstance(value.type, PointerType):
        return value
    handle = builder.load(value)
    _propagate_non_uniform(handle)
    return handle


def _propagate_non_uniform(instruction: Instruction) -> None:
    if any(value.get_decoration("NonUniform") is not None for value in instruction.operands):
        instruction.set_decoration("NonUniform")


def _get_spelling(type: Type) -> str:
    return type.spelling if isinstance(type, OpaqueType) else ""


def _get_shape(scalar: Type, count: int) -> Type:
    return vector(scalar, count) if count > 1 else scalar
