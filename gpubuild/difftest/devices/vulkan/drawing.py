"""Render passes and graphics pipelines."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

from gpubuild.difftest.devices.vulkan.images import GENERAL, Image
from gpubuild.difftest.devices.vulkan.objects import Objects, get_enumerant
from gpubuild.difftest.devices.workload import CLEAR_VALUE, Data, Texture, create_triangle_grid
from gpubuild.difftest.spirv.stages import Slot, create_passthrough_shader
from gpubuild.ir.spirv.enums import ExecutionModel

_FORMAT_SUFFIXES = {"float32": "SFLOAT", "int32": "SINT", "uint32": "UINT"}
_UNUSED_ATTACHMENT = 0xFFFFFFFF


def _get_format(scalar: str) -> str:
    return f"R32G32B32A32_{_FORMAT_SUFFIXES[scalar]}"


class Attachment(NamedTuple):
    image: Image
    view: Any


class RenderPass:
    """One subpass. `colors` and `inputs` are by index; without `size` nothing is rasterized."""

    def __init__(
        self,
        objects: Objects,
        size: tuple[int, int] | None,
        colors: Mapping[int, Attachment] = {},
        inputs: Mapping[int, Attachment] = {},
        depth: Attachment | None = None,
    ) -> None:
        self._objects, self._rasterizes, new = objects, size is not None, objects.new
        self._size = width, height = size or (1, 1)
        attachments = [*colors.values(), *inputs.values(), *filter(None, [depth])]
        self._sample_count = max((a.image.sample_count for a in attachments), default=1)
        self._color_count = max(colors, default=-1) + 1

        def create_references(by_index: Mapping[int, Attachment]) -> list[Any] | None:
            indices = {index: attachments.index(value) for index, value in by_index.items()}
            return [
                new.AttachmentReference(indices.get(index, _UNUSED_ATTACHMENT), GENERAL)
                for index in range(max(by_index, default=-1) + 1)
            ] or None

        subpass = new.SubpassDescription(
            pColorAttachments=create_references(colors),
            pInputAttachments=create_references(inputs),
            pDepthStencilAttachment=create_references({0: depth} if depth else {}),
        )
        descriptions = [
            new.AttachmentDescription(
                format=image.format,
                samples=image.sample_count,
                initialLayout=GENERAL,
                finalLayout=GENERAL,
            )
            for image, _ in attachments
        ]
        self._handle = objects.create(
            "RenderPass", pAttachments=descriptions or None, pSubpasses=[subpass]
        )
        framebuffer = objects.create(
            "Framebuffer",
            renderPass=self._handle,
            pAttachments=[view for _, view in attachments] or None,
            width=width,
            height=height,
            layers=1,
        )
        self._area = new.Rect2D(new.Offset2D(0, 0), new.Extent2D(width, height))
        self._begin_info = new.RenderPassBeginInfo(
            renderPass=self._handle, framebuffer=framebuffer, renderArea=self._area
        )

    def create_pipeline(
        self, stages: list[Any], layout: Any, attributes: Mapping[int, Data], sample_mask: int = 0xF
    ) -> Any:
        new = self._objects.new
        descriptions = [
            new.VertexInputAttributeDescription(
                location, 0, get_enumerant("FORMAT", _get_format(data.dtype.name)), 16 * index
            )
            for index, (location, data) in enumerate(attributes.items())
        ]
        bindings = [new.VertexInputBindingDescription(0, 16 * len(attributes))]
        blends = [new.PipelineColorBlendAttachmentState(colorWriteMask=0xF)] * self._color_count
        info = new.GraphicsPipelineCreateInfo(
            pStages=stages,
            pVertexInputState=new.PipelineVertexInputStateCreateInfo(
                pVertexBindingDescriptions=bindings if attributes else None,
                pVertexAttributeDescriptions=descriptions or None,
            ),
            pInputAssemblyState=new.PipelineInputAssemblyStateCreateInfo(
                topology=vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST
                if self._rasterizes
                else vk.VK_PRIMITIVE_TOPOLOGY_TRIANGLE_STRIP  # accepts any number of vertices
            ),
            pViewportState=new.PipelineViewportStateCreateInfo(
                pViewports=[new.Viewport(0, 0, *self._size, 0, 1)], pScissors=[self._area]
            ),
            pRasterizationState=new.PipelineRasterizationStateCreateInfo(
                rasterizerDiscardEnable=not self._rasterizes, lineWidth=1
            ),
            pMultisampleState=new.PipelineMultisampleStateCreateInfo(
                rasterizationSamples=self._sample_count, pSampleMask=[sample_mask]
            ),
            pDepthStencilState=new.PipelineDepthStencilStateCreateInfo(
                depthTestEnable=True, depthWriteEnable=True, depthCompareOp=vk.VK_COMPARE_OP_ALWAYS
            ),
            pColorBlendState=new.PipelineColorBlendStateCreateInfo(pAttachments=blends or None),
            layout=layout,
            renderPass=self._handle,
        )
        pipelines = vk.vkCreateGraphicsPipelines(self._objects.device, None, 1, [info], None)
        return self._objects.adopt("Pipeline", pipelines[0])

    def record_draw(
        self, pipeline: Any, attributes: Mapping[int, Data], draw_arguments: tuple[int, ...]
    ) -> None:
        commands = self._objects.commands
        vk.vkCmdBeginRenderPass(commands, self._begin_info, vk.VK_SUBPASS_CONTENTS_INLINE)
        vk.vkCmdBindPipeline(commands, vk.VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline)
        if attributes:
            vertices = np.stack([data.view(np.uint32) for data in attributes.values()], axis=1)
            key: Hashable = self, int(vk.ffi.cast("uintptr_t", pipeline))
            vk.vkCmdBindVertexBuffers(
                commands, 0, 1, [self._objects.upload(key, vertices).handle], [0]
            )
        vk.vkCmdDraw(commands, *draw_arguments)
        vk.vkCmdEndRenderPass(commands)


def create_target_textures(
    width: int, height: int, targets: Mapping[int, str]
) -> dict[int | str, Texture]:
    """Return the initial content of each color target by location, and of "depth"."""
    shape = 1, 1, height, width
    textures: dict[int | str, Texture] = {
        location: Texture([np.full((*shape, 4), CLEAR_VALUE, scalar)], _get_format(scalar))
        for location, scalar in targets.items()
    }
    return textures | {"depth": Texture([np.ones((*shape, 1), np.float32)], "D32_SFLOAT")}


class MultisampleWriter:
    """Fills a multisample image, which cannot be copied to, with one draw for each sample."""

    def __init__(self, objects: Objects, image: Image, texture: Texture) -> None:
        texels = texture.levels[0]
        layer_count, sample_count, height, width, _ = texels.shape
        self._objects, self._positions = objects, create_triangle_grid(width, height)
        slots = [Slot("", 0, 0, texels.dtype.name, 4)]
        stages = [
            objects.create_stage(stage, create_passthrough_shader(model, slots))
            for stage, model in (
                ("vertex", ExecutionModel.Vertex),
                ("fragment", ExecutionModel.Fragment),
            )
        ]
        layout, attributes = objects.create("PipelineLayout"), {0: texels, 1: self._positions}
        self._draws = {}
        for layer in range(layer_count):
            target = Attachment(image, image.create_view("2D", layer, 1))
            render_pass = RenderPass(objects, (width, height), {0: target})
            for sample in range(sample_count):
                pipeline = render_pass.create_pipeline(stages, layout, attributes, 1 << sample)
                self._draws[layer, sample] = render_pass, pipeline

    def record_upload(self, texture: Texture) -> None:
        for index, (render_pass, pipeline) in self._draws.items():
            colors = np.repeat(texture.levels[0][index].reshape(-1, 4), 6, axis=0)
            render_pass.record_draw(
                pipeline, {0: colors, 1: self._positions}, (len(colors), 1, 0, 0)
            )
            self._objects.record_barrier()
