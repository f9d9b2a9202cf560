"""Runs compute, vertex and fragment shaders on a Vulkan device."""

from gpubuild.difftest.devices.vulkan.device import VulkanDevice
from gpubuild.difftest.devices.vulkan.session import Session

__all__ = ["Session", "VulkanDevice"]
