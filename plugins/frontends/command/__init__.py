"""A custom compiler: any command that writes SPIR-V and, optionally, a depfile."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import ClassVar

from msgspec.structs import replace

from gpubuild.api import Compilation, FrontEnd, Reader, Request, ShaderError, hookimpl

from ...toolchain.includes import find_include, has_computed_include, scan_includes, walk_includes
from ...toolchain.source_text import create_compilation, quote_path_argument
from ..stages import find_stage

_FIELD = r"(?<!\$)\{(\w+)\}"  # `${NAME}` belongs to a shell
_SCALAR_FIELDS = ("source", "output", "depfile", "entry", "stage", "env")
_LIST_FIELDS = ("{defines}", "{includes}")


class Command(FrontEnd):
    """Runs the command in `args`, which writes SPIR-V."""

    name = "command"
    languages: ClassVar = {}

    def check_args(self, args: tuple[str, ...]) -> None:
        used_fields = _get_scalar_fields(args)
        for name in sorted(used_fields - set(_SCALAR_FIELDS)):
            valid_fields = ", ".join([*(f"{{{field}}}" for field in _SCALAR_FIELDS), *_LIST_FIELDS])
            raise ValueError(f"{{{name}}} is not valid there; the fields are {valid_fields}")
        if not used_fields >= {"source", "output"}:
            raise ValueError("expected the whole command, with {source} and {output} in it")

    def scan_tools(
        self, args: tuple[str, ...], read: Reader
    ) -> tuple[Iterable[str], Iterable[str]]:
        from .tool_scan import scan_command

        scan = scan_command(args, read)
        return scan.paths, sorted(scan.variables)

    def find_stage(self, request: Request, read: Reader) -> str | None:
        return find_stage(request.path, request.entry, read, request.language)

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        request = _read_command_inputs(request, read)
        files = dict(walk_includes(request.path, request.include, read))
        for path in (path for path, data in files.items() if has_computed_include(data)):
            raise ShaderError(f"{path} includes a file whose name comes from a macro")
        return files

    def compile(self, request: Request, read: Reader) -> Compilation:
        from ...toolchain import subprocess_compiler

        if request.defines and "{defines}" not in request.args:
            raise ShaderError("the job has defines, but `args` has no {defines} field")
        stage = request.stage or self.find_stage(request, read)
        tracked_request = _read_command_inputs(request, read)
        module, diagnostics = subprocess_compiler.run(
            lambda output, depfile: _expand_fields(request, stage or "", output, depfile),
            tracked_request,
            read,
        )
        if module is None:
            return Compilation(None, "", tuple(diagnostics), repeatable=False)
        compilation = create_compilation(module, request, *diagnostics)
        # `-MMD` omits system headers from the depfile.
        has_depfile = "depfile" in _get_scalar_fields(request.args) and "-MMD" not in request.args
        return replace(
            compilation, repeatable=has_depfile or _scan_is_complete(tracked_request, read)
        )


def _get_scalar_fields(args: Iterable[str]) -> set[str]:
    return {name for arg in args if arg not in _LIST_FIELDS for name in re.findall(_FIELD, arg)}


def _expand_fields(request: Request, stage: str, output: str, depfile: str) -> list[str]:
    values = quote_path_argument(request.path), output, depfile, request.entry, stage, request.env
    scalars = dict(zip(_SCALAR_FIELDS, values, strict=True))
    lists = {
        "{defines}": [f"-D{name}={value}" for name, value in request.defines],
        "{includes}": [f"-I{directory}" for directory in request.include],
    }
    return [
        word
        for arg in request.args
        for word in lists.get(arg, [re.sub(_FIELD, lambda field: scalars.get(field[1], ""), arg)])
    ]


def _read_command_inputs(request: Request, read: Reader) -> Request:
    """Read the command's scripts, so that `watch` sees them change.

    Return `request` with the include directories that the command line or those scripts add.
    """
    from .tool_scan import scan_command

    def read_project_file(path: str) -> bytes | None:
        with contextlib.suppress(ShaderError):  # a large program is tracked only as a tool
            return None if os.path.isabs(path) else read(path)
        return None

    directories = scan_command(request.args, read_project_file).include_directories
    position = directories.index("{includes}") if "{includes}" in directories else len(directories)
    directories[position : position + 1] = request.include
    return replace(request, include=tuple(dict.fromkeys(directories)))


def _scan_is_complete(request: Request, read: Reader) -> bool:
    """Return True if the include scan has found every header that the compiler may have opened."""
    return not any(
        has_computed_include(data)
        or not all(find_include(name, path, request.include, read) for name in scan_includes(data))
        for path, data in walk_includes(request.path, request.include, read)
    )


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [Command()]
