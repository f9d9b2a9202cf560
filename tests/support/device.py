"""Runs SPIR-V on a Vulkan device: a GPU if there is one, and otherwise lavapipe."""

from gpubuild.difftest.devices.vulkan import VulkanDevice
from gpubuild.difftest.devices.workload import Binding, Descriptor, Draw, Texture, Workload


def create_storage_binding(array):
    return Binding("storage_buffer", [Descriptor(array)])


def create_sampled_binding(*levels, format="R32G32B32A32_SFLOAT", **sampler):
    texture = Texture([level[None, None] for level in levels], format)
    return Binding("combined_image_sampler", [Descriptor(texture=texture, **sampler)])


class Device(VulkanDevice):
    @property
    def subgroup_size(self):
        return self.features.subgroup_size

    def compute(self, module, *arrays, groups=1, push=b""):
        """Bind each array as a storage buffer, dispatch, and return their final contents."""
        bindings = {(0, index): create_storage_binding(array) for index, array in enumerate(arrays)}
        return list(self.run(module, Workload(bindings, (groups, 1, 1), push)).values())

    def draw(self, vertex, fragment, texture):
        """Draw three vertices, with an RGBA float texture at binding 0, to an image of its size."""
        height, width, _ = texture.shape
        workload = Workload({(0, 0): create_sampled_binding(texture)}, Draw(vertex, width, height))
        return self.run(fragment, workload)[0]
