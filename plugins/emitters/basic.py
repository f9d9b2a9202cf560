"""The output formats `spv`, `ll`, `bc` and `json`."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec import json, to_builtins
from msgspec.structs import replace

from gpubuild.api import Artifact, Emitter, hookimpl

from ..formats.llvm import LlvmTools, canonicalize, parse_module
from ..formats.spirv import find_system_validator, get_validator_search_paths


class Spirv(Emitter):
    """SPIR-V: Vulkan's from a shader, and OpenCL's from OpenCL C or LLVM IR."""

    name = "spv"
    passthrough_formats = ("spirv",)
    uses_line_numbers = False

    def tools_for(self, format: str) -> Iterable[str]:
        return get_validator_search_paths() if format == "llvm" else ()

    def diagnose(self) -> str:
        if path := find_system_validator():
            return f"OpenCL SPIR-V is validated by {path}"
        return (
            "OpenCL SPIR-V is not validated: put a spirv-val of 2025 or later on the PATH, "
            "from the Vulkan SDK or conda-forge's spirv-tools"
        )

    def emit(self, artifact: Artifact) -> bytes:
        if artifact.format == "spirv":
            return artifact.module
        from .opencl_spirv import emit_spirv

        return emit_spirv(artifact)


class LlvmText(Emitter):
    """LLVM IR as text. For a Vulkan shader it is a one-way view, for reading and analysis."""

    name = "ll"
    passthrough_formats: ClassVar[tuple[str, ...]] = ("llvm",)
    uses_line_numbers = False

    def tools(self) -> Iterable[str]:
        return LlvmTools().tools()

    def emit(self, artifact: Artifact) -> bytes:
        if artifact.format == "llvm":
            return artifact.module
        from gpubuild.ir.llvm import print_module

        return canonicalize(print_module(artifact.ir()).encode())


class LlvmBitcode(LlvmText):
    """LLVM IR as bitcode."""

    name = "bc"
    passthrough_formats = ()

    def emit(self, artifact: Artifact) -> bytes:
        with parse_module(super().emit(artifact)) as module:
            return bytes(module.as_bitcode())


class Json(Emitter):
    """Reflection: bindings, block layouts, inputs, outputs, constants and kernel arguments."""

    name = "json"
    runs_last = True
    uses_line_numbers = False

    def emit(self, artifact: Artifact) -> bytes:
        reflection = artifact.reflect()
        document: object = reflection
        if api_bindings := artifact.job.api_bindings:
            slots = {
                resource.name: {"set": resource.set, "binding": resource.binding}
                for entry_point in reflection.entry_points
                for resource in entry_point.bindings
                if resource.name
            }
            # A format that is compiled from source identifies a resource only by its name.
            resolved = {
                emitter: [
                    replace(item, **slots.get(item.name, {})) if item.binding is None else item
                    for item in bindings
                ]
                for emitter, bindings in api_bindings.items()
            }
            document = to_builtins(reflection) | {"api_bindings": resolved}
        return json.format(json.encode(document)) + b"\n"


@hookimpl
def gpubuild_emitters() -> list[Emitter]:
    return [Spirv(), LlvmText(), LlvmBitcode(), Json()]
