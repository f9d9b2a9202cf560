"""HLSL, through Microsoft's DirectX Shader Compiler."""

from collections.abc import Iterable
from typing import ClassVar

from gpubuild.api import CanonicalInput, Compilation, FrontEnd, Memoizer, Reader, Request, hookimpl

from ...toolchain import dxc_arguments
from ...toolchain.includes import walk_includes
from ..stages import find_stage
from . import selection


class Dxc(FrontEnd):
    """HLSL, through DXC."""

    name = "dxc"
    languages: ClassVar = {"hlsl": (".hlsl",)}
    direct_formats = ("dxil",)
    optimizes = True  # its output is not valid SPIR-V before its own legalization passes

    def tools(self) -> Iterable[str]:
        from ...toolchain import dxc_library

        return dxc_library.get_tool_paths()

    def diagnose(self) -> str:
        from ...toolchain import dxc_library

        library = dxc_library.load_library()
        return "{}, version {}.{}".format(library.path, *library.get_version())

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        return bool(stage) or selection.is_shader(path, read)

    def find_entries(self, request: Request, read: Reader) -> list[str]:
        return selection.find_entries(request, read)

    def find_stage(self, request: Request, read: Reader) -> str | None:
        return find_stage(request.path, request.entry, read, "hlsl")

    def check_args(self, args: tuple[str, ...]) -> None:
        dxc_arguments.check_args(args, for_dxil=False)

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        directories = [*request.include, *dxc_arguments.get_include_directories(request.args)]
        return [path for path, _ in walk_includes(request.path, directories, read)]

    def preprocess(self, request: Request, read: Reader) -> bytes:
        from .invocation import Invocation

        return Invocation(request, read).get_preprocessed_text().encode()

    def canonicalize(self, request: Request, read: Reader, memoize: Memoizer) -> CanonicalInput:
        from . import compiler

        return compiler.create_canonical_input(request, read, memoize)

    def compile(self, request: Request, read: Reader) -> Compilation:
        from . import compiler

        return compiler.compile_request(request, read)


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [Dxc()]
