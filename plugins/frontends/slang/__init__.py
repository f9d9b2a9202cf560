"""Slang, and HLSL on request, through the Slang compiler."""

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
    ShaderError,
    hookimpl,
)

from ...formats.spirv import SpirvTools
from ...toolchain.discovery import find_slangpy_library
from ...toolchain.entry_points import get_code
from ...toolchain.includes import walk_includes
from ...toolchain.source_text import get_stage_from_name
from . import arguments
from .entries import find_entry_points, is_implementation_file, resolve_entry_point, shorten_names


class Slang(FrontEnd):
    """Slang and HLSL, through Slang."""

    name = "slang"
    languages: ClassVar = {"slang": (".slang",), "hlsl": ()}
    direct_formats = ("wgsl",)

    def tools(self) -> Iterable[str]:
        return [find_slangpy_library("slang-compiler"), *SpirvTools().tools()]

    def diagnose(self) -> str:
        return find_slangpy_library("slang-compiler")

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        data = read(path) or b""
        if is_implementation_file(data):
            return False
        if re.search(r"#\s*(?:if|include|define)|__include", get_code(data) or ""):
            return True  # only a job's defines and include path can decide; see `find_entries`
        stages = find_entry_points(_create_default_request(path), read)
        if stages and not (any(stages.values()) or stage or get_stage_from_name(path)):
            raise ShaderError('it is not built, because `main` has no [shader("...")] attribute')
        return bool(stages)

    def find_entries(self, request: Request, read: Reader) -> list[str]:
        if request.language == "hlsl":
            return ["main"]
        return shorten_names(list(find_entry_points(request, read)))

    def find_stage(self, request: Request, read: Reader) -> str | None:
        return resolve_entry_point(request, read)[1]

    def check_args(self, args: tuple[str, ...]) -> None:
        arguments.check_args(args)

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        directories = [*request.include, *arguments.get_include_directories(request.args)]
        return [path for path, _ in walk_includes(request.path, directories, read, imports=True)]

    def preprocess(self, request: Request, read: Reader) -> bytes:
        from . import compiler

        return compiler.preprocess(request, read)

    def canonicalize(
        self, request: Request, read: Reader, memoize: Memoizer
    ) -> CanonicalInput | None:
        from .canonical import create_canonical_input

        return create_canonical_input(request, read)

    def compile(self, request: Request, read: Reader) -> Compilation:
        from . import compiler

        return compiler.compile_request(request, read)


def _create_default_request(path: str) -> Request:
    return Request(path, "slang", None, "", "", (), (), (), embed_source=False)


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [Slang()]
