"""Creates the pipeline layout that a shader's reflection implies."""

from collections import defaultdict
from typing import Any

import vulkan as vk

from gpubuild.api import ShaderError
from gpubuild.reflection import Binding, EntryPoint

from .device import Objects

_UNSIZED_ARRAY_LENGTH = 16  # above 1, so that the driver cannot assume an index of 0
_SAMPLER_TYPES = {"sampler", "sampled_image", "combined_image_sampler"}


def create_layout(objects: Objects, entry: EntryPoint, stage_bit: int, limits: Any) -> Any:
    aliases: dict[int, dict[int, list[Binding]]] = defaultdict(lambda: defaultdict(list))
    for binding in entry.bindings:
        if binding.used:
            aliases[binding.set][binding.binding].append(binding)
    set_count = max(aliases, default=-1) + 1
    push_constant_bytes = max((b.offset + b.size for b in entry.push_constants), default=0)
    for description, value, limit in (
        ("descriptor sets", set_count, limits.maxBoundDescriptorSets),
        ("bytes of push constants", push_constant_bytes, limits.maxPushConstantsSize),
        (
            "bytes of shared memory",
            entry.shared_memory_bytes or 0,
            limits.maxComputeSharedMemorySize,
        ),
    ):
        if value > limit:
            raise ShaderError(f"the shader needs {value} {description}; the device has {limit}")
    set_layouts = []
    for index in range(set_count):
        bindings = [_create_binding(objects, group, stage_bit) for group in aliases[index].values()]
        set_layouts.append(objects.create("DescriptorSetLayout", pBindings=bindings or None))
    ranges = [objects.PushConstantRange(stageFlags=stage_bit, size=push_constant_bytes)]
    return objects.create(
        "PipelineLayout",
        pSetLayouts=set_layouts or None,
        pPushConstantRanges=ranges if push_constant_bytes else None,
    )


def _create_binding(objects: Objects, aliases: list[Binding], stage_bit: int) -> Any:
    """Return the layout binding that serves all `aliases`, which have one set and binding."""
    first, types = aliases[0], {str(alias.descriptor_type) for alias in aliases}
    if len(types) > 1 and types <= _SAMPLER_TYPES:
        types = {"combined_image_sampler"}
    if len(types) > 1 or "other" in types:
        location = f"set {first.set}, binding {first.binding}"
        raise ShaderError(f"no descriptor type serves {location}: {' and '.join(sorted(types))}")
    name = types.pop().upper().replace("STRUCTURE", "STRUCTURE_KHR")
    return objects.DescriptorSetLayoutBinding(
        binding=first.binding,
        descriptorType=getattr(vk, f"VK_DESCRIPTOR_TYPE_{name}"),
        descriptorCount=max(alias.count or _UNSIZED_ARRAY_LENGTH for alias in aliases),
        stageFlags=stage_bit,
    )
