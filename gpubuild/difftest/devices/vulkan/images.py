"""Images, and the commands that fill them and read them back."""

from functools import cached_property
from typing import Any

import numpy as np
import vulkan as vk

from gpubuild.difftest.devices.vulkan.objects import Objects, get_enumerant, view_as
from gpubuild.difftest.devices.workload import Data, Texture
from gpubuild.difftest.errors import CannotRunError

GENERAL = vk.VK_IMAGE_LAYOUT_GENERAL
_TRANSFER_USAGE = vk.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | vk.VK_IMAGE_USAGE_TRANSFER_DST_BIT


class Image:
    """An image with the format and the size of `texture`, always in the general layout."""

    def __init__(self, objects: Objects, texture: Texture, usage_name: str) -> None:
        self._objects, self._texture, new = objects, texture, objects.new
        self.format = get_enumerant("FORMAT", texture.format)
        is_depth = texture.format.startswith("D")
        self._aspect = get_enumerant("IMAGE_ASPECT", "DEPTH_BIT" if is_depth else "COLOR_BIT")
        layer_count, depth, height, width, _ = texture.levels[0].shape
        self.sample_count: int = depth if texture.is_multisampled else 1
        depth //= self.sample_count
        is_cube = "CUBE" in texture.view
        flags = vk.VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT * is_cube
        type = get_enumerant("IMAGE_TYPE", "2D" if is_cube else texture.view[:2])
        usage = _TRANSFER_USAGE | get_enumerant("IMAGE_USAGE", f"{usage_name}_BIT")
        usage |= vk.VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT * texture.is_multisampled
        try:
            sample_counts = vk.vkGetPhysicalDeviceImageFormatProperties(
                objects.physical_device, self.format, type, vk.VK_IMAGE_TILING_OPTIMAL, usage, flags
            ).sampleCounts
        except vk.VkErrorFormatNotSupported:
            sample_counts = 0
        if not sample_counts & self.sample_count:
            raise CannotRunError(
                f"the device has no {texture.view} image of format {texture.format}"
            )
        self._handle = objects.create(
            "Image",
            flags=flags,
            imageType=type,
            format=self.format,
            extent=new.Extent3D(width, height, depth),
            mipLevels=len(texture.levels),
            arrayLayers=layer_count,
            samples=self.sample_count,
            usage=usage,
        )
        requirements = vk.vkGetImageMemoryRequirements(objects.device, self._handle)
        memory = objects.allocate(requirements, 0, vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
        vk.vkBindImageMemory(objects.device, self._handle, memory, 0)
        self.view = self.create_view(texture.view, 0, layer_count)
        subresources = new.ImageSubresourceRange(
            self._aspect, 0, len(texture.levels), 0, layer_count
        )
        objects.record_barrier(
            new.ImageMemoryBarrier(
                newLayout=GENERAL,
                srcQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED & 0xFFFFFFFF,
                dstQueueFamilyIndex=vk.VK_QUEUE_FAMILY_IGNORED & 0xFFFFFFFF,
                image=self._handle,
                subresourceRange=subresources,
            )
        )

    @property
    def supports_linear_filter(self) -> bool:
        properties = vk.vkGetPhysicalDeviceFormatProperties(
            self._objects.physical_device, self.format
        )
        return bool(
            properties.optimalTilingFeatures & vk.VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT
        )

    def create_view(self, view_type: str, first_layer: int, layer_count: int) -> Any:
        levels = 0, len(self._texture.levels)
        return self._objects.create(
            "ImageView",
            image=self._handle,
            viewType=get_enumerant("IMAGE_VIEW_TYPE", view_type),
            format=self.format,
            subresourceRange=self._objects.new.ImageSubresourceRange(
                self._aspect, *levels, first_layer, layer_count
            ),
        )

    def record_upload(self, texture: Texture) -> None:
        texels = np.concatenate([level.ravel() for level in texture.levels])
        staging = self._objects.upload((self, "upload"), texels)
        arguments = self._handle, GENERAL, len(self._regions), self._regions
        vk.vkCmdCopyBufferToImage(self._objects.commands, staging.handle, *arguments)

    def record_readback(self) -> Data:
        """Return memory that holds the first mip level once the commands have run."""
        level = self._texture.levels[0]
        staging = self._objects.upload((self, "readback"), level)
        arguments = self._handle, GENERAL, staging.handle, 1, self._regions[:1]
        vk.vkCmdCopyImageToBuffer(self._objects.commands, *arguments)
        return view_as(staging, level)

    @cached_property
    def _regions(self) -> list[Any]:
        new, regions, offset = self._objects.new, [], 0
        for index, level in enumerate(self._texture.levels):
            layer_count, depth, height, width, _ = level.shape
            regions.append(
                new.BufferImageCopy(
                    bufferOffset=offset,
                    imageSubresource=new.ImageSubresourceLayers(
                        self._aspect, index, 0, layer_count
                    ),
                    imageExtent=new.Extent3D(width, height, depth),
                )
            )
            offset += level.nbytes
        return regions
