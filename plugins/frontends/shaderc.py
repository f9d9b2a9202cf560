"""The front end for GLSL and HLSL on an installed libshaderc."""

import os
from collections.abc import Iterable
from ctypes import c_size_t
from typing import Any, ClassVar

from gpubuild.api import (
    CanonicalInput,
    Compilation,
    FrontEnd,
    Memoizer,
    Reader,
    Request,
    ShaderError,
    hookimpl,
)

from ..toolchain.discovery import find_first_file, get_library_search_paths, truncate_search_paths
from ..toolchain.source_text import (
    create_compilation,
    get_defines,
    get_spirv_minor_version,
    get_stage_from_name,
)
from .glsl import Glsl

_OPTIMIZE_PERFORMANCE = 2
_VULKAN_MINOR_BY_SPIRV_MINOR = 0, 1, 1, 1, 2, 2, 3
_FLAGS = {
    "-fauto-bind-uniforms": "set_auto_bind_uniforms",
    "-fauto-map-locations": "set_auto_map_locations",
    "-fpreserve-bindings": "set_preserve_bindings", "-finvert-y": "set_invert_y",
    "-fnan-clamp": "set_nan_clamp", "-fhlsl-offsets": "set_hlsl_offsets",
    "-fhlsl-iomap": "set_hlsl_io_mapping",
}  # fmt: skip


class Shaderc(Glsl):
    """GLSL and HLSL, through the libshaderc of your SDK."""

    name = "shaderc"
    languages: ClassVar = {"glsl": (), "hlsl": ()}
    optimizes = True  # it may generate instructions that the built-in optimizer does not know

    def tools(self) -> Iterable[str]:
        return _get_search_paths()

    def diagnose(self) -> str:
        from ..toolchain.shaderc_library import load_library

        path = find_first_file(_get_search_paths())
        if path is None:
            raise ShaderError(
                "libshaderc was not found: install the Vulkan SDK or conda-forge's shaderc, "
                "and put its glslc on the PATH or set GPUBUILD_SHADERC to the library"
            )
        load_library(path)
        return path

    def find_stage(self, request: Request, read: Reader) -> str | None:
        from .stages import find_stage

        if request.language == "hlsl":
            return find_stage(request.path, request.entry, read, "hlsl")
        return super().find_stage(request, read)

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        from .stages import find_stage

        if path.lower().endswith(".hlsl"):
            return bool(stage or find_stage(path, "main", read, "hlsl"))
        return super().is_shader(path, stage, read)

    def check_args(self, args: tuple[str, ...]) -> None:
        for arg in args:
            if arg not in _FLAGS and not arg.startswith("-D"):
                raise ValueError(
                    f"shaderc cannot honor '{arg}'. It takes -DNAME, {', '.join(_FLAGS)}"
                )
        super().check_args(tuple(arg for arg in args if arg not in _FLAGS))

    def preprocess(self, request: Request, read: Reader) -> bytes:
        text, log = self._run(request, read, "preprocessed_text")
        if text is None:
            raise ShaderError(log.strip())
        return text

    def canonicalize(
        self, request: Request, read: Reader, memoize: Memoizer
    ) -> CanonicalInput | None:
        from ..toolchain.unused_defines import drop_unused_defines

        return drop_unused_defines(request, read, self.compile)

    def compile(self, request: Request, read: Reader) -> Compilation:
        from ..toolchain.compiler_log import parse_log

        if request.language == "glsl" and request.entry != "main":
            raise ShaderError(
                f"shaderc ignores entry = '{request.entry}' in GLSL and always compiles `main`; "
                'use compiler = "glslang"'
            )
        module, log = self._run(request, read, "spv")
        diagnostics = tuple(parse_log(log, request.path))
        if module is not None:
            return create_compilation(module, request, *diagnostics)
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise ShaderError(log.strip() or "cannot determine the stage: set `stage`")
        return Compilation(None, "", diagnostics)

    def _run(self, request: Request, read: Reader, output_kind: str) -> tuple[bytes | None, str]:
        from ..toolchain.shaderc_library import load_library

        library = load_library(self.diagnose())
        if request.language == "hlsl":
            stage = request.stage or self.find_stage(request, read)
        else:  # the library applies an active pragma itself
            stage = request.stage or get_stage_from_name(request.path)
        return library.compile(request, read, stage, _create_options(request), output_kind)


def _get_search_paths() -> list[str]:
    if configured_path := os.environ.get("GPUBUILD_SHADERC"):
        return [configured_path]
    lists = (
        get_library_search_paths(name, "glslc", ".1") for name in ("shaderc_shared", "shaderc")
    )
    return truncate_search_paths([path for pair in zip(*lists, strict=True) for path in pair])


def _create_options(request: Request) -> list[tuple[Any, ...]]:
    minor = get_spirv_minor_version(request.env)
    is_vulkan = request.env.startswith("vulkan")
    vulkan_minor = int(request.env[-1]) if is_vulkan else _VULKAN_MINOR_BY_SPIRV_MINOR[minor]
    options: list[tuple[Any, ...]] = [
        ("set_generate_debug_info",),
        ("set_source_language", request.language == "hlsl"),
        ("set_target_env", 0, 1 << 22 | vulkan_minor << 12),
        ("set_target_spirv", 1 << 16 | minor << 8),
        ("set_optimization_level", _OPTIMIZE_PERFORMANCE * request.optimize),
    ]
    options += [(_FLAGS[arg], True) for arg in request.args if arg in _FLAGS]
    for define in get_defines(request).items():
        name, value = (part.encode() for part in define)
        options.append(
            ("add_macro_definition", name, c_size_t(len(name)), value, c_size_t(len(value)))
        )
    return options


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [Shaderc()]
