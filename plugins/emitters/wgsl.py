"""The output format `wgsl`: WebGPU's shading language, which Slang generates from the source."""

import re

from gpubuild.api import ApiBinding, Artifact, Emitter, ShaderError, hookimpl

# Slang appends a serial number to each name.
_RESOURCE = r"(?m)^@binding\((\d+)\) @group\((\d+)\) var(<.*?>)? (\w+?)_\d+ : (\w+)"
_UNBOUND_BUFFER = r"(?m)^var<(?:uniform|storage).*?> (\w+?)_\d+ :"


class Wgsl(Emitter):
    """WGSL source, from Slang input."""

    name = "wgsl"
    formats = passthrough_formats = ("wgsl",)
    uses_line_numbers = False

    def emit(self, artifact: Artifact) -> bytes:
        text = artifact.module.decode()
        if buffer := re.search(_UNBOUND_BUFFER, text):
            raise ShaderError(f"WGSL has no push constants: give '{buffer[1]}' a binding instead")
        names_by_slot: dict[tuple[str, str], str] = {}
        for binding, group, address_space, name, type_name in re.findall(_RESOURCE, text):
            if (other_name := names_by_slot.setdefault((group, binding), name)) != name:
                raise ShaderError(
                    f"'{other_name}' and '{name}' are both at group {group}, binding {binding}, "
                    "which WGSL forbids: use vk::binding or the -fvk-{b,s,t,u}-shift options"
                )
            kind = "buffer" if address_space else type_name.partition("_")[0]
            artifact.api_bindings.append(
                ApiBinding(None, None, kind, int(binding), int(group), name)
            )
        return artifact.module


@hookimpl
def gpubuild_emitters() -> list[Emitter]:
    return [Wgsl()]
