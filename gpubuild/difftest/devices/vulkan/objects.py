"""Creates Vulkan objects, and destroys them together."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import vulkan as vk

from gpubuild.difftest.devices.workload import Data

_HOST_MEMORY = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_BUFFER_USAGE = 0x3F | vk.VK_BUFFER_USAGE_VERTEX_BUFFER_BIT  # transfer, texel, uniform, storage


def get_enumerant(prefix: str, name: str) -> Any:
    return getattr(vk, f"VK_{prefix}_{name.upper()}")


class Structs:
    """`new.X(...)` is `vk.VkX(...)`, kept alive: the binding frees nested structs too early."""

    def __init__(self) -> None:
        self._structs: list[Any] = []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def create(*arguments: Any, **fields: Any) -> Any:
            self._structs.append(getattr(vk, "Vk" + name)(*arguments, **fields))
            return self._structs[-1]

        return create


class Buffer(NamedTuple):
    handle: Any
    memory: Data  # its mapped bytes


class Objects(ExitStack[None]):
    """Owns the objects of one session, and the command buffer that it records."""

    def __init__(self, physical_device: Any, device: Any, queue_family: int) -> None:
        super().__init__()
        self.physical_device, self.device, self.new = physical_device, device, Structs()
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(physical_device)
        self._buffers: dict[Hashable, Buffer] = {}
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = self.create("CommandPool", flags=flags, queueFamilyIndex=queue_family)
        info = self.new.CommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._command_buffers = vk.vkAllocateCommandBuffers(device, info)
        self.commands = self._command_buffers[0]
        access = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
        self._memory_barrier = self.new.MemoryBarrier(
            srcAccessMask=access, dstAccessMask=access | vk.VK_ACCESS_HOST_READ_BIT
        )

    def create(self, kind: str, **fields: Any) -> Any:
        info = getattr(self.new, kind + "CreateInfo")(**fields)
        return self.adopt(kind, getattr(vk, "vkCreate" + kind)(self.device, info, None))

    def adopt(self, kind: str, handle: Any) -> Any:
        self.callback(getattr(vk, "vkDestroy" + kind), self.device, handle, None)
        return handle

    def create_stage(self, stage: str, module: bytes, entry: str = "main") -> Any:
        shader = self.create("ShaderModule", codeSize=len(module), pCode=module)
        bit = get_enumerant("SHADER_STAGE", f"{stage}_BIT")
        return self.new.PipelineShaderStageCreateInfo(stage=bit, module=shader, pName=entry)

    def allocate(self, requirements: Any, required_flags: int, preferred_flags: int) -> Any:
        flags = {
            index: self._memory.memoryTypes[index].propertyFlags
            for index in range(self._memory.memoryTypeCount)
            if requirements.memoryTypeBits >> index & 1
        }
        candidates = (index for index in flags if flags[index] & required_flags == required_flags)
        index = max(candidates, key=lambda index: flags[index] & preferred_flags)
        info = self.new.MemoryAllocateInfo(allocationSize=requirements.size, memoryTypeIndex=index)
        memory = vk.vkAllocateMemory(self.device, info, None)
        self.callback(vk.vkFreeMemory, self.device, memory, None)
        return memory

    def upload(self, key: Hashable, data: Data) -> Buffer:
        """Copy `data` into the buffer for `key` and that size, which is created on first use."""
        if (buffer := self._buffers.get((key, data.nbytes))) is None:
            handle = self.create("Buffer", size=data.nbytes, usage=_BUFFER_USAGE)
            requirements = vk.vkGetBufferMemoryRequirements(self.device, handle)
            memory = self.allocate(
                requirements, _HOST_MEMORY, vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
            )
            vk.vkBindBufferMemory(self.device, handle, memory, 0)
            mapping = vk.vkMapMemory(self.device, memory, 0, data.nbytes, 0)
            buffer = Buffer(handle, np.frombuffer(mapping, np.uint8))
            self._buffers[key, data.nbytes] = buffer
        view_as(buffer, data)[...] = data
        return buffer

    def record_barrier(self, *transitions: Any) -> None:
        """Order all previous commands before all later ones, and before reads by the host."""
        source = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
        stages = source, source | vk.VK_PIPELINE_STAGE_HOST_BIT
        images = len(transitions), [*transitions] or None
        vk.vkCmdPipelineBarrier(
            self.commands, *stages, 0, 1, self._memory_barrier, 0, None, *images
        )


def view_as(buffer: Buffer, template: Data) -> Data:
    """Return the memory of `buffer` with the type and the shape of `template`."""
    return buffer.memory.view(template.dtype).reshape(template.shape)
