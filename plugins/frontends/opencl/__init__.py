"""The OpenCL C front end, which runs the system's clang."""

import os
import re
from collections.abc import Iterable
from typing import ClassVar

from gpubuild.api import Compilation, Diagnostic, FrontEnd, Reader, Request, ShaderError, hookimpl

from ...toolchain.discovery import find_first_file, get_program_search_paths, truncate_search_paths

MIN_VERSION, MAX_VERSION = 15, 22  # llvmlite cannot read the bitcode of a later clang
_INSTALL_HINT = (
    f"OpenCL C needs clang {MIN_VERSION} to {MAX_VERSION}: install it "
    f"(`apt install clang-{MIN_VERSION}`, `brew install llvm`, or from llvm.org), "
    "or set GPUBUILD_CLANG to its path"
)
# llvmlite optimizes the result. With gnu89-inline, an `inline` function keeps its body.
_COMPILE_OPTIONS = (
    "-c -emit-llvm -Xclang -disable-llvm-passes -fgnu89-inline -gline-tables-only "
    "-fdebug-compilation-dir=."
)
# clang's built-in declarations omit vendor extensions. The full header has them, but is slower.
_FULL_HEADER_OPTIONS = "-cl-no-stdinc -include opencl-c.h"
_UNDECLARED_EXTENSION = re.compile(r"(?:undeclared \w+|function|type name) '(?:intel|amd|CLK_AVC)_")
# A kernel returns void, so an unknown word before `void` may be a macro for `kernel`.
_POSSIBLE_KERNEL = (
    r"kernel|\b(?!(?:_*(?:static|inline|extern|const|volatile|typedef|global|local|constant"
    r"|private|generic))\b)\w+[ \t]+void\b"
)


def _get_search_paths() -> list[str]:
    if path := os.environ.get("GPUBUILD_CLANG"):
        return [path]
    names = [*(f"clang-{version}" for version in range(MAX_VERSION, MIN_VERSION - 1, -1)), "clang"]
    return truncate_search_paths(get_program_search_paths(*names))


class OpenCl(FrontEnd):
    """OpenCL C, through clang."""

    name = "clang"
    languages: ClassVar = {"opencl": (".cl",)}
    format = "llvm"

    def tools(self) -> Iterable[str]:
        from .clang import find_builtin_headers

        search_paths = _get_search_paths()
        program = find_first_file(search_paths)
        return [*search_paths, *(find_builtin_headers(program) if program else ())]

    def diagnose(self) -> str:
        from .clang import get_version

        path = find_first_file(_get_search_paths())
        if path is None:
            raise ShaderError(_INSTALL_HINT)
        if not MIN_VERSION <= (version := get_version(path)) <= MAX_VERSION:
            raise ShaderError(f"{path} is version {version or 'unknown'}. {_INSTALL_HINT}")
        return path

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        """Return False only for a header: a file whose text and includes cannot define a kernel."""
        from ...toolchain import includes
        from ...toolchain.source_text import decode

        try:
            return any(
                re.search(_POSSIBLE_KERNEL, decode(data))
                or includes.has_computed_include(data)
                or not all(
                    includes.find_include(include, file_path, (), read)
                    for include in includes.scan_includes(data)
                )
                for file_path, data in includes.walk_includes(path, (), read)
            )
        except ShaderError:  # `compile` reports it
            return True

    def stage(self, path: str, entry: str, read: Reader) -> str:
        return "compute"

    def check_args(self, args: tuple[str, ...]) -> None:
        from ...toolchain.opencl_options import check_options

        check_options(args)

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        from ...toolchain.includes import has_computed_include, walk_includes

        files = dict(walk_includes(request.path, request.include, read))
        if any(map(has_computed_include, files.values())):
            raise ShaderError("a macro names an included file")
        return files

    def preprocess(self, request: Request, read: Reader) -> bytes:
        text, diagnostics = self._run("-E", request, read)
        if text is None:
            errors = (d for d in diagnostics if d.severity == "error")
            raise ShaderError("\n".join(f"{d.file}:{d.line}: {d.message}" for d in errors))
        # The output starts with clang's own header, which ends by returning to the source.
        return re.sub(rb'(?s)\A.*\n# \d+ "<built-in>" 2\r?\n(# 1 "[^\n]*") 2', rb"\1", text)

    def compile(self, request: Request, read: Reader) -> Compilation:
        from ...toolchain.opencl_options import record_build_options
        from .kernel_calls import read_bitcode

        options = _COMPILE_OPTIONS + " -g" * request.embed_source
        bitcode, diagnostics = self._run(options, request, read)
        if not bitcode and any(_UNDECLARED_EXTENSION.search(d.message) for d in diagnostics):
            bitcode, diagnostics = self._run(f"{options} {_FULL_HEADER_OPTIONS}", request, read)
        module = bitcode and record_build_options(read_bitcode(bitcode), request.args)
        return Compilation(module, "compute", tuple(diagnostics), repeatable=module is not None)

    def _run(
        self, options: str, request: Request, read: Reader
    ) -> tuple[bytes | None, list[Diagnostic]]:
        from .clang import run_clang

        return run_clang(self.diagnose(), options.split(), request, read)


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [OpenCl()]
