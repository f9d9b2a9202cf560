"""Creates a complete pipeline around one shader, with typical state for what it cannot specify."""

from typing import Any

import vulkan as vk

from gpubuild import ir
from gpubuild.api import ShaderError
from gpubuild.reflection import Image

from .adjacent_stages import create_stages, get_patch_size
from .device import Objects
from .layout import create_layout
from .shader import Mode, Shader, Stage, compute_location_types

STAGE_BITS: dict[str, int] = {
    "vertex": vk.VK_SHADER_STAGE_VERTEX_BIT,
    "tesscontrol": vk.VK_SHADER_STAGE_TESSELLATION_CONTROL_BIT,
    "tesseval": vk.VK_SHADER_STAGE_TESSELLATION_EVALUATION_BIT,
    "geometry": vk.VK_SHADER_STAGE_GEOMETRY_BIT,
    "fragment": vk.VK_SHADER_STAGE_FRAGMENT_BIT,
    "compute": vk.VK_SHADER_STAGE_COMPUTE_BIT,
    "task": vk.VK_SHADER_STAGE_TASK_BIT_EXT,
    "mesh": vk.VK_SHADER_STAGE_MESH_BIT_EXT,
}
_GEOMETRY_TOPOLOGIES = {
    Mode.InputPoints: vk.VK_PRIMITIVE_TOPOLOGY_POINT_LIST,
    Mode.InputLines: vk.VK_PRIMITIVE_TOPOLOGY_LINE_LIST,
    Mode.InputLinesAdjacency: vk.VK_PRIMITIVE_TOPOLOGY_LINE_LIST_WITH_ADJACENCY,
    Mode.InputTrianglesAdjacency: vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST_WITH_ADJACENCY,
}
_SAMPLE_BUILT_INS = {"SampleId", "SamplePosition", "SampleMask"}
_FLOAT_COLOR_FORMAT = vk.VK_FORMAT_R16G16B16A16_SFLOAT
_ATTRIBUTE_STRIDE = 32  # holds the largest vertex format


def create_pipeline(objects: Objects, shader: Shader, limits: Any, flags: int) -> Any:
    name = shader.stage.name
    if name not in STAGE_BITS:
        raise ShaderError("drivers report no statistics for a ray-tracing stage")
    layout = create_layout(objects, shader.reflection, STAGE_BITS[name], limits)
    if name == "compute":
        stage = _create_stage(objects, shader.stage)
        return objects.create("ComputePipeline", flags=flags, layout=layout, stage=stage)
    stages = sorted(create_stages(shader), key=lambda stage: STAGE_BITS[stage.name])
    has_fragment_stage = any(stage.name == "fragment" for stage in stages)
    return objects.create(
        "GraphicsPipeline",
        flags=flags,
        layout=layout,
        pStages=[_create_stage(objects, stage) for stage in stages],
        pViewportState=objects.PipelineViewportStateCreateInfo(viewportCount=1, scissorCount=1),
        pDynamicState=objects.PipelineDynamicStateCreateInfo(
            pDynamicStates=[vk.VK_DYNAMIC_STATE_VIEWPORT, vk.VK_DYNAMIC_STATE_SCISSOR]
        ),
        pRasterizationState=objects.PipelineRasterizationStateCreateInfo(lineWidth=1.0),
        **({} if name in ("task", "mesh") else _create_input_state(objects, shader)),
        **_create_output_state(objects, shader, has_fragment_stage),
    )


def _create_stage(objects: Objects, stage: Stage) -> Any:
    module = objects.create("ShaderModule", codeSize=len(stage.code), pCode=stage.code)
    bit = STAGE_BITS[stage.name]
    return objects.PipelineShaderStageCreateInfo(stage=bit, module=module, pName=stage.entry)


def _get_format(scalar: ir.Type, component_count: int) -> Any:
    channels = "".join(f"{channel}{scalar.width}" for channel in "RGBA"[:component_count])
    kind = "SFLOAT" if scalar.is_float else "SINT" if scalar.is_signed else "UINT"
    return getattr(vk, f"VK_FORMAT_{channels}_{kind}")


def _create_input_state(objects: Objects, shader: Shader) -> dict[str, Any]:
    types = compute_location_types(shader.inputs if shader.stage.name == "vertex" else [])
    attributes = [
        objects.VertexInputAttributeDescription(
            location=location,
            # Three 16-bit components are not a required format.
            format=_get_format(scalar, 4 if (scalar.width, count) == (16, 3) else count),
            offset=index * _ATTRIBUTE_STRIDE,
        )
        for index, (location, (scalar, count)) in enumerate(types.items())
    ]
    buffer = objects.VertexInputBindingDescription(stride=len(attributes) * _ATTRIBUTE_STRIDE)
    topology, tessellation = vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST, None
    if shader.stage.name.startswith("tess"):
        topology, size = vk.VK_PRIMITIVE_TOPOLOGY_PATCH_LIST, get_patch_size(shader)
        tessellation = objects.PipelineTessellationStateCreateInfo(patchControlPoints=size)
    for mode in shader.modes.keys() & _GEOMETRY_TOPOLOGIES.keys():
        topology = _GEOMETRY_TOPOLOGIES[mode]
    return {
        "pVertexInputState": objects.PipelineVertexInputStateCreateInfo(
            pVertexBindingDescriptions=[buffer], pVertexAttributeDescriptions=attributes or None
        ),
        "pInputAssemblyState": objects.PipelineInputAssemblyStateCreateInfo(topology=topology),
        "pTessellationState": tessellation,
    }


def _create_output_state(objects: Objects, shader: Shader, has_color: bool) -> dict[str, Any]:
    """Enable every attachment and test, so that the driver keeps each output."""
    entry, is_fragment = shader.reflection, shader.stage.name == "fragment"
    color_formats = {0: _FLOAT_COLOR_FORMAT} if has_color else {}
    if is_fragment:
        color_formats = {
            location: _FLOAT_COLOR_FORMAT if scalar.is_float else _get_format(scalar, 4)
            for location, (scalar, _) in compute_location_types(shader.outputs).items()
        }
    is_multisampled = is_fragment and (
        not _SAMPLE_BUILT_INS.isdisjoint(entry.builtin_inputs + entry.builtin_outputs)
        or any({"sample", "centroid"} & {*varying.qualifiers} for varying in entry.inputs)
        or any(image.multisampled for image in _get_input_attachments(shader).values())
    )
    sample_count = 4 if is_multisampled else 1
    is_dual_source = any(varying.index for varying in entry.outputs)
    blend = objects.PipelineColorBlendAttachmentState(
        colorWriteMask=0xF,
        blendEnable=is_dual_source,
        srcColorBlendFactor=vk.VK_BLEND_FACTOR_ONE,
        dstColorBlendFactor=vk.VK_BLEND_FACTOR_SRC1_COLOR if is_dual_source else None,
    )
    stencil = objects.StencilOpState(passOp=vk.VK_STENCIL_OP_REPLACE, writeMask=0xFF)
    return {
        "renderPass": _create_render_pass(objects, shader, color_formats, sample_count),
        "pMultisampleState": objects.PipelineMultisampleStateCreateInfo(
            rasterizationSamples=sample_count
        ),
        "pColorBlendState": objects.PipelineColorBlendStateCreateInfo(
            pAttachments=[blend] * (max(color_formats, default=-1) + 1) or None
        ),
        "pDepthStencilState": objects.PipelineDepthStencilStateCreateInfo(
            depthTestEnable=True,
            depthWriteEnable=True,
            depthCompareOp=vk.VK_COMPARE_OP_LESS,
            stencilTestEnable="FragStencilRefEXT" in entry.builtin_outputs,
            front=stencil,
        ),
    }


def _get_input_attachments(shader: Shader) -> dict[int, Image]:
    return {
        binding.input_attachment_index + offset: binding.element
        for binding in shader.reflection.bindings
        if binding.input_attachment_index is not None and isinstance(binding.element, Image)
        for offset in range(binding.count or 1)
    }


def _create_render_pass(
    objects: Objects, shader: Shader, color_formats: dict[int, int], sample_count: int
) -> Any:
    attachments: list[Any] = []

    def add_attachments(formats: dict[int, int]) -> list[Any]:
        """Return a reference for each index up to the last of `formats`."""
        references, layout = [], vk.VK_IMAGE_LAYOUT_GENERAL
        for index in range(max(formats, default=-1) + 1):
            number = len(attachments) if index in formats else 0xFFFFFFFF  # VK_ATTACHMENT_UNUSED
            references.append(objects.AttachmentReference(attachment=number, layout=layout))
            if index in formats:
                attachments.append(
                    objects.AttachmentDescription(
                        format=formats[index],
                        samples=sample_count,
                        initialLayout=layout,
                        finalLayout=layout,
                    )
                )
        return references

    scalars = {"int32": ir.I32, "uint32": ir.U32}
    input_formats = {
        index: _get_format(scalars.get(image.scalar, ir.F16), 4)
        for index, image in _get_input_attachments(shader).items()
    }
    subpass = objects.SubpassDescription(
        pColorAttachments=add_attachments(color_formats) or None,
        pInputAttachments=add_attachments(input_formats) or None,
        pDepthStencilAttachment=add_attachments({0: vk.VK_FORMAT_D32_SFLOAT_S8_UINT}),
    )
    has_views = "ViewIndex" in shader.reflection.builtin_inputs
    views = objects.RenderPassMultiviewCreateInfo(pViewMasks=[0b11]) if has_views else None
    return objects.create("RenderPass", pNext=views, pAttachments=attachments, pSubpasses=[subpass])
