"""The GLSL front end, on glslang. It accepts what glslc accepts."""

import re
from collections.abc import Iterable
from typing import ClassVar

from gpubuild.api import (
    CanonicalInput,
    Compilation,
    FrontEnd,
    Memoizer,
    Reader,
    Request,
    hookimpl,
)

from ...toolchain import glslang
from ...toolchain.source_text import DEFINE, STAGES, get_stage_from_name


class Glsl(FrontEnd):
    """GLSL, through glslang."""

    name = "glslang"
    languages: ClassVar[dict[str, tuple[str, ...]]] = {"glsl": (*STAGES, ".glsl")}

    def tools(self) -> Iterable[str]:
        return [glslang.get_library_path()]

    def diagnose(self) -> str:
        glslang.load_library()
        return glslang.get_library_path()

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        if stage or get_stage_from_name(path):
            return True
        from .stages import may_declare_stage

        return may_declare_stage(path, read)

    def stage(self, path: str, entry: str, read: Reader) -> str | None:
        from .stages import scan_stage

        return scan_stage(path, (), read) or get_stage_from_name(path)

    def find_stage(self, request: Request, read: Reader) -> str | None:
        from .stages import find_declared_stage

        return find_declared_stage(request, read) or get_stage_from_name(request.path)

    def dialect(self, path: str, read: Reader) -> str:
        # glslang takes 130 ms to set up each version's built-in functions.
        version = re.search(rb"#version +(\d+)", read(path) or b"")
        return version[1].decode() if version else ""

    def check_args(self, args: tuple[str, ...]) -> None:
        for arg in args:
            if not re.fullmatch(DEFINE, arg):
                raise ValueError(
                    f"glslang cannot honor '{arg}'. It takes only -DNAME[=VALUE]; "
                    "see the settings include, env, optimize, debug and warnings"
                )

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        from ...toolchain.includes import walk_includes

        return [path for path, _ in walk_includes(request.path, request.include, read)]

    def preprocess(self, request: Request, read: Reader) -> bytes:
        from .macro_expansion import preprocess

        return preprocess(request, read).encode()

    def canonicalize(
        self, request: Request, read: Reader, memoize: Memoizer
    ) -> CanonicalInput | None:
        if type(self).compile is not Glsl.compile:  # the canonical input would bypass the override
            return None
        from .compiler import create_input
        from .conditionals import resolve_conditionals

        return create_input(request, resolve_conditionals(request, read, memoize))

    def compile(self, request: Request, read: Reader) -> Compilation:
        from .compiler import compile_request

        return compile_request(request, read)


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [Glsl()]
