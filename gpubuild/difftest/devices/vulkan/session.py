"""Runs modules on similar workloads, and keeps their pipelines and resources between runs."""

import time
from typing import Any

import vulkan as vk

from gpubuild.difftest.devices.vulkan.descriptors import DescriptorSets
from gpubuild.difftest.devices.vulkan.drawing import Attachment, RenderPass, create_target_textures
from gpubuild.difftest.devices.vulkan.images import Image
from gpubuild.difftest.devices.vulkan.objects import Objects
from gpubuild.difftest.devices.workload import Draw, Results, Texture, VertexDraw, Workload
from gpubuild.difftest.errors import CannotRunError, DeviceLostError


class Session:
    """Each workload may differ from the first only in contents, buffer sizes and launch counts.

    After `timeout` seconds a run counts as a lost device. Call `close` to destroy the objects.
    """

    def __init__(self, objects: Objects, queue: Any, entry: str, timeout: float) -> None:
        self._objects, self._queue, self._entry, self._timeout = objects, queue, entry, timeout
        self._descriptors: DescriptorSets | None = None
        self._render_pass: RenderPass | None = None
        self._targets: dict[int | str, tuple[Image, Texture]] = {}
        self._pipelines: dict[bytes, Any] = {}
        self._fence = objects.create("Fence")
        self._begin_info = objects.new.CommandBufferBeginInfo()
        self._submit_info = objects.new.SubmitInfo(pCommandBuffers=[objects.commands])
        self._is_lost = False
        self.seconds = 0.0  # that the last run took on the device

    def close(self) -> None:
        if not self._is_lost:  # destroying an object that is in use could block forever
            self._objects.close()

    def run(self, module: bytes, workload: Workload, repeats: int = 1) -> Results:
        """Run `module` `repeats` times in a row. `seconds` is then the shortest time."""
        try:
            results = self._record(module, workload)
            self.seconds = min(self._submit() for _ in range(repeats))
        except (vk.VkErrorDeviceLost, vk.VkTimeout) as error:
            self._is_lost = True
            raise DeviceLostError(type(error).__name__) from None
        except vk.VkError as error:
            raise CannotRunError(f"the driver rejected it with {type(error).__name__}") from None
        return {key: memory.copy() for key, memory in results.items()}

    def _record(self, module: bytes, workload: Workload) -> Results:
        objects, launch = self._objects, workload.launch
        vk.vkBeginCommandBuffer(objects.commands, self._begin_info)
        descriptors = self._descriptors = self._descriptors or DescriptorSets(objects, workload)
        descriptors.record_uploads(workload)
        if isinstance(launch, Draw | VertexDraw):
            descriptors.record_bind(vk.VK_PIPELINE_BIND_POINT_GRAPHICS, workload.push_constants)
            self._record_draw(module, launch, descriptors)
        else:
            descriptors.record_bind(vk.VK_PIPELINE_BIND_POINT_COMPUTE, workload.push_constants)
            self._record_dispatch(module, launch, descriptors)
        objects.record_barrier()
        results = descriptors.record_readbacks()
        results |= {key: image.record_readback()[0, 0] for key, (image, _) in self._targets.items()}
        objects.record_barrier()
        vk.vkEndCommandBuffer(objects.commands)
        return results

    def _record_dispatch(
        self, module: bytes, group_counts: tuple[int, int, int], descriptors: DescriptorSets
    ) -> None:
        objects = self._objects
        if module not in self._pipelines:
            stage = objects.create_stage("compute", module, self._entry)
            info = objects.new.ComputePipelineCreateInfo(stage=stage, layout=descriptors.layout)
            pipelines = vk.vkCreateComputePipelines(objects.device, None, 1, [info], None)
            self._pipelines[module] = objects.adopt("Pipeline", pipelines[0])
        objects.record_barrier()
        bind_point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkCmdBindPipeline(objects.commands, bind_point, self._pipelines[module])
        vk.vkCmdDispatch(objects.commands, *group_counts)

    def _record_draw(
        self, module: bytes, launch: Draw | VertexDraw, descriptors: DescriptorSets
    ) -> None:
        objects = self._objects
        self._render_pass = self._render_pass or self._create_render_pass(launch, descriptors)
        if module not in self._pipelines:
            if isinstance(launch, Draw):
                stages = [
                    objects.create_stage("vertex", launch.vertex_shader),
                    objects.create_stage("fragment", module, self._entry),
                ]
            else:
                stages = [objects.create_stage("vertex", module, self._entry)]
            self._pipelines[module] = self._render_pass.create_pipeline(
                stages, descriptors.layout, launch.attributes
            )
        for image, texture in self._targets.values():
            image.record_upload(texture)
        objects.record_barrier()
        counts = (launch.vertex_count, 1, 0, 0) if isinstance(launch, Draw) else launch[1:]
        self._render_pass.record_draw(self._pipelines[module], launch.attributes, counts)

    def _create_render_pass(
        self, launch: Draw | VertexDraw, descriptors: DescriptorSets
    ) -> RenderPass:
        if isinstance(launch, VertexDraw):
            return RenderPass(self._objects, None)
        size = launch.width, launch.height
        for key, texture in create_target_textures(*size, launch.targets).items():
            usage = "DEPTH_STENCIL_ATTACHMENT" if key == "depth" else "COLOR_ATTACHMENT"
            self._targets[key] = Image(self._objects, texture, usage), texture
        attachments = {
            key: Attachment(image, image.view) for key, (image, _) in self._targets.items()
        }
        colors = {location: attachments[location] for location in launch.targets}
        inputs = descriptors.input_attachments
        return RenderPass(self._objects, size, colors, inputs, attachments["depth"])

    def _submit(self) -> float:
        device, start = self._objects.device, time.perf_counter()
        vk.vkQueueSubmit(self._queue, 1, self._submit_info, self._fence)
        vk.vkWaitForFences(device, 1, [self._fence], True, int(self._timeout * 1e9))
        seconds = time.perf_counter() - start
        vk.vkResetFences(device, 1, [self._fence])
        return seconds
