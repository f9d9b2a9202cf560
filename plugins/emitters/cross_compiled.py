"""The output formats `metal`, `glsl` and `essl`, translated from SPIR-V by SPIRV-Cross."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from gpubuild.api import ApiBinding, Artifact, Emitter, ShaderError, hookimpl

from ..toolchain import spirv_cross
from ..toolchain.spirv_cross import Backend, Compiler, Option, Resource, ResourceKind

_METAL_KINDS = {
    ResourceKind.UNIFORM_BUFFER: "buffer",
    ResourceKind.STORAGE_BUFFER: "buffer",
    ResourceKind.PUSH_CONSTANT: "buffer",
    ResourceKind.ACCELERATION_STRUCTURE: "buffer",
    ResourceKind.SEPARATE_SAMPLER: "sampler",
}  # any other is a texture
_OPENGL_KINDS = {
    ResourceKind.UNIFORM_BUFFER: "uniform_buffer",
    ResourceKind.STORAGE_BUFFER: "storage_buffer",
    ResourceKind.STORAGE_IMAGE: "image",
    ResourceKind.SAMPLED_IMAGE: "texture",
    ResourceKind.SUBPASS_INPUT: "texture",
}


@dataclass(frozen=True)
class _CrossCompiler(Emitter):
    formats = ("spirv",)
    uses_line_numbers = False
    flip_y: bool = False

    def tools(self) -> Iterable[str]:
        return spirv_cross.get_search_paths()

    def diagnose(self) -> str:
        return spirv_cross.find_library()


@dataclass(frozen=True)
class Metal(_CrossCompiler):
    """Metal Shading Language source."""

    name = "metal"
    version: Annotated[str, Meta(pattern=r"^[1-9]\.[0-9]$")] = "2.3"
    platform: Literal["macos", "ios"] = "macos"

    def emit(self, artifact: Artifact) -> bytes:
        major, minor = map(int, self.version.split("."))
        options = {
            Option.MSL_VERSION: major * 10_000 + minor * 100,
            Option.MSL_PLATFORM: self.platform == "macos",
            Option.FLIP_VERTEX_Y: self.flip_y,
        }
        with spirv_cross.open_compiler(artifact.module, Backend.MSL, options) as compiler:
            resources = list(compiler.list_resources())
            source = compiler.compile()
            # SPIRV-Cross writes this invalid qualifier for a stage that it cannot translate.
            if re.search(rb"^unknown ", source, re.M):
                raise ShaderError(
                    f"SPIRV-Cross cannot express a {artifact.job.stage} shader in Metal"
                )
            for id, kind, slot, _ in resources:
                indices = {_METAL_KINDS.get(kind, "texture"): compiler.get_metal_index(id)}
                if kind == ResourceKind.SAMPLED_IMAGE:
                    indices["sampler"] = compiler.get_metal_index(id, is_secondary=True)
                for metal_kind, index in indices.items():
                    if index is not None:
                        artifact.api_bindings.append(_create_binding(slot, metal_kind, index))
        return source


@dataclass(frozen=True)
class Glsl(_CrossCompiler):
    """GLSL source for OpenGL."""

    name = "glsl"
    is_es: ClassVar[bool] = False
    version: Annotated[str, Meta(pattern="^(330|4[0-6]0)$")] = "450"
    bindings_per_set: Annotated[int, Meta(ge=1)] = 8
    convert_depth: bool = False

    def emit(self, artifact: Artifact) -> bytes:
        options = {
            Option.GLSL_VERSION: int(self.version),
            Option.GLSL_ES: self.is_es,
            Option.FLIP_VERTEX_Y: self.flip_y,
            Option.FIXUP_DEPTH_CONVENTION: self.convert_depth,
        }
        # OpenGL links stages and finds uniforms by name, so the names are kept.
        module = artifact.unstripped or artifact.module
        with spirv_cross.open_compiler(module, Backend.GLSL, options) as compiler:
            self._assign_bindings(compiler, artifact)
            return compiler.compile()

    def _assign_bindings(self, compiler: Compiler, artifact: Artifact) -> None:
        """OpenGL has no sets. An index follows from the set and binding, so that stages agree."""
        resources = {resource.id: resource for resource in compiler.list_resources()}
        used: dict[str, set[int]] = {}

        def bind(id: int, kind: str, resource: Resource) -> int:
            # Unlike in Vulkan, each element of an array takes an index.
            set_index, binding = resource.slot or (0, 0)
            index, taken = set_index * self.bindings_per_set + binding, used.setdefault(kind, set())
            while not taken.isdisjoint(range(index, index + resource.length)):
                index += 1
            taken.update(range(index, index + resource.length))
            compiler.set_binding(id, index)
            artifact.api_bindings.append(_create_binding(resource.slot, kind, index))
            return index

        for resource in sorted(resources.values(), key=lambda resource: resource.slot or (0, 0)):
            if kind := _OPENGL_KINDS.get(resource.kind):
                bind(resource.id, kind, resource)
        for id, image, sampler in compiler.combine_samplers():
            unit = bind(id, "texture", resources[image])
            compiler.set_name(id, f"combined_sampler_{unit}")
            if sampler in resources:  # otherwise it is a placeholder for texelFetch
                artifact.api_bindings.append(
                    _create_binding(resources[sampler].slot, "sampler", unit)
                )


@dataclass(frozen=True)
class Essl(Glsl):
    """GLSL ES source, for OpenGL ES and WebGL 2."""

    name = "essl"
    is_es = True
    version: Annotated[str, Meta(pattern="^(100|3[0-2]0)$")] = "310"


def _create_binding(slot: tuple[int, int] | None, kind: str, index: int) -> ApiBinding:
    set_index, binding = slot or (None, None)
    return ApiBinding(set_index, binding, kind, index)


@hookimpl
def gpubuild_emitters() -> list[Emitter]:
    return [Metal(), Glsl(), Essl()]
