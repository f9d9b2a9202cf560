"""Moves resources to other descriptor sets and bindings.

An engine's pipeline layout rarely matches what each shader declares: HLSL registers of different
classes share numbers, and some APIs have fewer sets than Vulkan.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Module
from gpubuild.ir.interface import DescriptorType, Resource

type Slot = tuple[int, int]

_SLOT = re.compile(r"([0-9]+):([0-9]+)")


@dataclass(frozen=True)
class RemapBindings(Pass):
    """Move resources to other descriptor sets and bindings."""

    name = "remap-bindings"
    formats = ("spirv",)
    changes_results = True  # the original bindings no longer apply
    uses_line_numbers = False
    before = ("detect-nan",)  # whose buffer stays where its options put it

    bindings: dict[str, str] = field(default_factory=dict)  # name or "SET:BINDING" to "SET:BINDING"
    sets: dict[str, int] = field(default_factory=dict)  # old set to new set
    shift: dict[DescriptorType, int] = field(default_factory=dict)  # added to the binding
    set_stride: int = 0  # if not 0, set S becomes bindings S * set_stride and up of set 0

    def __post_init__(self) -> None:
        for target in self.bindings.values():
            if not _SLOT.fullmatch(target):
                raise ValueError(f"a value of 'bindings' must be \"SET:BINDING\", not '{target}'")
        for source, new_set in self.sets.items():
            if not re.fullmatch("0|[1-9][0-9]*", source) or new_set < 0:
                raise ValueError(f"'sets' must map set numbers, not '{source}' to {new_set}")
        if self.set_stride < 0:
            raise ValueError(f"'set_stride' must not be negative, but is {self.set_stride}")

    def run_on_module(self, module: Module, context: Context) -> None:
        occupants = defaultdict[Slot, list[tuple[Resource, Slot]]](list)
        for resource in module.interface.resources:
            old, new = (resource.set, resource.binding), self._compute_slot(resource)
            if new[1] < 0 or max(new) >= 1 << 32:
                message = f"'{resource.name}' would move to {_format_slot(new)}, which is invalid"
                context.error(resource.variable, message)
                continue
            # Resources that shared a slot before alias on purpose, and may continue to.
            for other, other_old in occupants[new]:
                if other_old != old and _are_used_together(module, resource, other):
                    message = (
                        f"'{other.name}' and '{resource.name}' both map to {_format_slot(new)}"
                    )
                    context.error(resource.variable, message)
            occupants[new].append((resource, old))
            if new != old:
                resource.set, resource.binding = new
                message = f"moved '{resource.name}' from {_format_slot(old)} to {_format_slot(new)}"
                context.remark(resource.variable, message)

    def _compute_slot(self, resource: Resource) -> Slot:
        for key in resource.name, f"{resource.set}:{resource.binding}":
            if match := _SLOT.fullmatch(self.bindings.get(key, "")):
                return int(match[1]), int(match[2])
        new_set = self.sets.get(str(resource.set), resource.set)
        binding = resource.binding + self.shift.get(resource.descriptor_type, 0)
        return (0, new_set * self.set_stride + binding) if self.set_stride else (new_set, binding)


def _are_used_together(module: Module, a: Resource, b: Resource) -> bool:
    """Return False if only different entry points of a library use `a` and `b`."""
    return len(module.entry_points) == 1 or any(
        {a.variable, b.variable} <= set(entry.function.find_reachable())
        for entry in module.entry_points
    )


def _format_slot(slot: Slot) -> str:
    return "set {}, binding {}".format(*slot)


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [RemapBindings]
