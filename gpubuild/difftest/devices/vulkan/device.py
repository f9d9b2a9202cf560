"""Opens a Vulkan device, and checks workloads against its limits."""

from collections import Counter
from contextlib import closing
from typing import Any

import vulkan as vk

from gpubuild.difftest.devices.vulkan.features import Features
from gpubuild.difftest.devices.vulkan.objects import Objects, Structs
from gpubuild.difftest.devices.vulkan.session import Session
from gpubuild.difftest.devices.workload import Draw, Results, VertexDraw, Workload
from gpubuild.difftest.errors import CannotRunError

_TYPE_PREFERENCE = [2, 1, 3, 4, 0]  # discrete, integrated, virtual, CPU, other
_QUEUE_FLAGS = vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT
_DESCRIPTOR_LIMITS = {
    "Samplers": ("sampler", "combined_image_sampler"),
    "SampledImages": ("sampled_image", "combined_image_sampler", "uniform_texel_buffer"),
    "StorageImages": ("storage_image", "storage_texel_buffer"),
    "UniformBuffers": ("uniform_buffer",),
    "StorageBuffers": ("storage_buffer",),
    "InputAttachments": ("input_attachment",),
}


class VulkanDevice:
    """A device whose name contains `name_filter`, preferably a GPU."""

    def __init__(self, name_filter: str = "") -> None:
        new = Structs()
        self._properties, self._physical_device = _select_device(name_filter)
        self.name: str = self._properties.deviceName
        self.features = Features(self._physical_device, self._properties.apiVersion)
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self._physical_device)
        self._queue_family = next(
            (
                n
                for n, family in enumerate(families)
                if family.queueFlags & _QUEUE_FLAGS == _QUEUE_FLAGS
            ),
            -1,
        )
        if self._queue_family < 0:
            raise CannotRunError(f"{self.name} has no queue for both graphics and compute")
        queue = new.DeviceQueueCreateInfo(
            queueFamilyIndex=self._queue_family, pQueuePriorities=[1.0]
        )
        info = new.DeviceCreateInfo(
            pNext=self.features.chain,
            pQueueCreateInfos=[queue],
            ppEnabledExtensionNames=self.features.extensions or None,
        )
        try:
            self._device = vk.vkCreateDevice(self._physical_device, info, None)
        except vk.VkError as error:
            raise CannotRunError(f"{self.name} failed to open: {type(error).__name__}") from None
        self._queue = vk.vkGetDeviceQueue(self._device, self._queue_family, 0)
        self.seconds = 0.0  # that the last `run` took on the device

    def get_limit(self, name: str) -> Any:
        return getattr(self._properties.limits, name)

    def require_limit(self, name: str, required: int, axis: int | None = None) -> None:
        limit = self.get_limit(name) if axis is None else self.get_limit(name)[axis]
        if required > limit:
            raise CannotRunError(f"it needs a {name} of {required}, and the device has {limit}")

    def require_limits(self, workload: Workload) -> None:
        """Raise `CannotRunError` if `workload` exceeds a limit of the device."""
        counts = Counter[str]()
        for (set_number, _), binding in workload.bindings.items():
            counts[binding.kind] += len(binding.descriptors)
            self.require_limit("maxBoundDescriptorSets", set_number + 1)
            if (
                binding.kind == "uniform_buffer"
                and (data := binding.descriptors[0].data) is not None
            ):
                self.require_limit("maxUniformBufferRange", data.nbytes)
        for name, kinds in _DESCRIPTOR_LIMITS.items():
            self.require_limit("maxPerStageDescriptor" + name, sum(counts[kind] for kind in kinds))
        self.require_limit("maxPushConstantsSize", len(workload.push_constants))
        launch, target_count = workload.launch, 0
        if isinstance(launch, Draw | VertexDraw):
            self.require_limit("maxVertexInputAttributes", max(launch.attributes, default=0) + 1)
        if isinstance(launch, Draw):
            target_count = max(launch.targets, default=-1) + 1
            self.require_limit("maxColorAttachments", target_count)
        self.require_limit(
            "maxPerStageResources", counts.total() - counts["sampler"] + target_count
        )

    def open_session(self, entry: str = "main", timeout: float = 120) -> Session:
        objects = Objects(self._physical_device, self._device, self._queue_family)
        return Session(objects, self._queue, entry, timeout)

    def run(
        self, module: bytes, workload: Workload, entry: str = "main", repeats: int = 1
    ) -> Results:
        """Run `module` in a session of its own. With `repeats`, `seconds` is the shortest time."""
        with closing(self.open_session(entry)) as session:
            results = session.run(module, workload, repeats)
        self.seconds = session.seconds
        return results


def _select_device(name_filter: str) -> tuple[Any, Any]:
    """Return the properties and the handle of the best matching physical device."""
    new = Structs()
    application = new.ApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 3, 0))
    try:
        instance = vk.vkCreateInstance(new.InstanceCreateInfo(pApplicationInfo=application), None)
        handles = list(vk.vkEnumeratePhysicalDevices(instance))
    except vk.VkError:
        handles = []
    candidates = [
        (properties, handle)
        for handle in handles
        if (properties := vk.vkGetPhysicalDeviceProperties(handle)).apiVersion
        >= vk.VK_MAKE_VERSION(1, 2, 0)
        and name_filter.lower() in properties.deviceName.lower()
    ]
    if not candidates:
        hint = " (Mesa's lavapipe runs on any CPU)"
        detail = f" whose name contains '{name_filter}'" if name_filter else hint
        raise CannotRunError(f"there is no Vulkan 1.2 device{detail}")
    return min(candidates, key=lambda candidate: _TYPE_PREFERENCE.index(candidate[0].deviceType))
