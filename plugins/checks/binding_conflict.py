"""Warns about resources of one module that no single descriptor can serve."""

import re
from collections import defaultdict

from gpubuild.api import Artifact, Facts, ModuleCheck
from gpubuild.ir.spirv import Op, assemble
from gpubuild.ir.spirv.enums import Decoration

from .declarations import read_declarations
from .resources import Resource, iter_resources

_BINDING_DECORATION = b"%s....%s(....)" % (
    re.escape(assemble([4 << 16 | Op.Decorate])),
    re.escape(assemble([Decoration.Binding])),
)
_SHIFT_ADVICE = (
    "; Vulkan has one range of bindings for the b, t, s and u registers, so separate them with"
    " -fvk-b-shift, -fvk-t-shift, -fvk-s-shift and -fvk-u-shift in `args`"
)


class BindingConflict(ModuleCheck):
    """Warn about resources of incompatible types on one binding."""

    name = "binding-conflict"
    uses_line_numbers = False

    def could_apply(self, module: bytes, facts: Facts) -> bool:
        numbers = re.findall(_BINDING_DECORATION, module, re.DOTALL)
        return len(set(numbers)) < len(numbers)

    def check(self, artifact: Artifact) -> None:
        module = read_declarations(artifact.unstripped or artifact.module)
        by_binding = defaultdict[tuple[int, int], dict[int, Resource]](dict)  # by variable id
        for variable, resource in iter_resources(module):
            by_binding[resource.set, resource.binding][variable.id] = resource
        for aliases in by_binding.values():
            if len({resource.kind for resource in aliases.values()}) > 1:
                used = [resource for id, resource in aliases.items() if id in module.accesses]
                _report_conflicts(artifact, used, is_library=len(module.entry_points) > 1)


def _report_conflicts(artifact: Artifact, aliases: list[Resource], is_library: bool) -> None:
    for index, resource in enumerate(aliases):
        conflicts = (
            other
            for other in aliases[:index]
            if not resource.can_share_descriptor(other)
            and (not is_library or _are_used_together(artifact, resource, other))
        )
        if other := next(conflicts, None):
            message = (
                f"'{other.name}' ({other.describe_kind()}) and '{resource.name}' "
                f"({resource.describe_kind()}) are both on {resource.describe_binding()}"
            )
            advice = _SHIFT_ADVICE if artifact.job.language == "hlsl" else ""
            artifact.warning(message + advice, *artifact.find_location(*resource.get_patterns()))


def _are_used_together(artifact: Artifact, *resources: Resource) -> bool:
    """Return whether one entry point of a library uses all of `resources`."""
    names = {resource.name for resource in resources}
    return any(
        names <= {binding.name for binding in entry.bindings if binding.used}
        for entry in artifact.reflect().entry_points
    )
