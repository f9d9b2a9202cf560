"""Creates the resources of a workload, fills them and binds them."""

from typing import Any

import vulkan as vk

from gpubuild.difftest.devices.vulkan.drawing import Attachment, MultisampleWriter
from gpubuild.difftest.devices.vulkan.images import GENERAL, Image
from gpubuild.difftest.devices.vulkan.objects import Buffer, Objects, get_enumerant, view_as
from gpubuild.difftest.devices.workload import (
    Binding,
    Data,
    Descriptor,
    DescriptorKey,
    Results,
    Texture,
    Workload,
)

_IMAGE_USAGES = {"storage_image": "STORAGE", "input_attachment": "INPUT_ATTACHMENT"}
_ADDRESS_FIELDS = "addressModeU", "addressModeV", "addressModeW"
_ALL_STAGES = vk.VK_SHADER_STAGE_ALL


class DescriptorSets:
    """Serves every workload that differs from `workload` only in contents and buffer sizes."""

    def __init__(self, objects: Objects, workload: Workload) -> None:
        self._objects, new = objects, objects.new
        self.input_attachments: dict[int, Attachment] = {}
        self._buffers: dict[DescriptorKey, Buffer] = {}
        self._samplers: dict[DescriptorKey, Any] = {}
        self._writers: dict[DescriptorKey, Image | MultisampleWriter] = {}
        self._textures: dict[DescriptorKey, Texture] = {}  # the current content of each image
        self._storage_buffers: dict[DescriptorKey, Data] = {}
        self._storage_images: dict[DescriptorKey, Image] = {}
        entries = {
            key: new.DescriptorSetLayoutBinding(
                key[1],
                get_enumerant("DESCRIPTOR_TYPE", binding.kind),
                len(binding.descriptors),
                vk.VK_SHADER_STAGE_FRAGMENT_BIT
                if binding.kind == "input_attachment"
                else _ALL_STAGES,
            )
            for key, binding in workload.bindings.items()
        }
        layouts = [
            objects.create(
                "DescriptorSetLayout",
                pBindings=[entries[key] for key in entries if key[0] == index],
            )
            for index in range(max((key[0] for key in entries), default=-1) + 1)
        ]
        push_size = len(workload.push_constants)
        self.layout = objects.create(
            "PipelineLayout",
            pSetLayouts=layouts or None,
            pPushConstantRanges=[new.PushConstantRange(_ALL_STAGES, 0, push_size)]
            * bool(push_size),
        )
        self._sets: Any = []
        if layouts:
            sizes = [
                new.DescriptorPoolSize(entry.descriptorType, entry.descriptorCount)
                for entry in entries.values()
            ]
            pool = objects.create("DescriptorPool", maxSets=len(layouts), pPoolSizes=sizes)
            info = new.DescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
            self._sets = vk.vkAllocateDescriptorSets(objects.device, info)

    def record_uploads(self, workload: Workload) -> None:
        for (set_number, binding_number), binding in workload.bindings.items():
            for index, descriptor in enumerate(binding.descriptors):
                key = set_number, binding_number, index
                if descriptor.data is not None:
                    self._upload_buffer(key, binding, descriptor.data, descriptor.format)
                    continue
                if key not in self._samplers:
                    self._create_image_descriptor(key, binding, descriptor)
                is_current = self._textures.get(key) is descriptor.texture
                if descriptor.texture and (key in self._storage_images or not is_current):
                    self._textures[key] = descriptor.texture
                    self._writers[key].record_upload(descriptor.texture)

    def record_bind(self, bind_point: int, push_constants: bytes) -> None:
        commands = self._objects.commands
        if count := len(self._sets):
            vk.vkCmdBindDescriptorSets(
                commands, bind_point, self.layout, 0, count, self._sets, 0, None
            )
        if push_constants:
            data = vk.ffi.from_buffer(push_constants)
            vk.vkCmdPushConstants(commands, self.layout, _ALL_STAGES, 0, len(push_constants), data)

    def record_readbacks(self) -> Results:
        """Return memory that holds each storage descriptor's content once the commands have run."""
        results: Results = dict(self._storage_buffers.items())
        return results | {
            key: image.record_readback() for key, image in self._storage_images.items()
        }

    def _upload_buffer(self, key: DescriptorKey, binding: Binding, data: Data, format: str) -> None:
        buffer = self._objects.upload(key, data)
        if binding.kind.startswith("storage"):
            self._storage_buffers[key] = view_as(buffer, data)
        if self._buffers.get(key) is buffer:
            return
        self._buffers[key] = buffer
        if format:
            view = self._objects.create(
                "BufferView",
                buffer=buffer.handle,
                format=get_enumerant("FORMAT", format),
                range=data.nbytes,
            )
            self._write(key, binding, pTexelBufferView=[view])
        else:
            info = self._objects.new.DescriptorBufferInfo(buffer.handle, 0, data.nbytes)
            self._write(key, binding, pBufferInfo=[info])

    def _create_image_descriptor(
        self, key: DescriptorKey, binding: Binding, descriptor: Descriptor
    ) -> None:
        objects, view, is_linear = self._objects, None, descriptor.is_linear
        if texture := descriptor.texture:
            image = Image(objects, texture, _IMAGE_USAGES.get(binding.kind, "SAMPLED"))
            view, is_linear = image.view, is_linear and image.supports_linear_filter
            self._writers[key] = (
                MultisampleWriter(objects, image, texture) if texture.is_multisampled else image
            )
            if binding.kind == "storage_image" and not texture.is_multisampled:
                self._storage_images[key] = image
            if binding.kind == "input_attachment":
                self.input_attachments[binding.attachment_index + key[2]] = Attachment(image, view)
        self._samplers[key] = objects.create(
            "Sampler",
            magFilter=is_linear,
            minFilter=is_linear,
            mipmapMode=is_linear,
            **dict.fromkeys(
                _ADDRESS_FIELDS, get_enumerant("SAMPLER_ADDRESS_MODE", descriptor.address_mode)
            ),
            maxLod=vk.VK_LOD_CLAMP_NONE,
            compareEnable=descriptor.compares,
            compareOp=vk.VK_COMPARE_OP_LESS,
        )
        info = objects.new.DescriptorImageInfo(self._samplers[key], view, GENERAL)
        self._write(key, binding, pImageInfo=[info])

    def _write(self, key: DescriptorKey, binding: Binding, **resource: Any) -> None:
        write = self._objects.new.WriteDescriptorSet(
            dstSet=self._sets[key[0]],
            dstBinding=key[1],
            dstArrayElement=key[2],
            descriptorCount=1,
            descriptorType=get_enumerant("DESCRIPTOR_TYPE", binding.kind),
            **resource,
        )
        vk.vkUpdateDescriptorSets(self._objects.device, 1, [write], 0, None)
