"""Runs clang on an OpenCL C source."""

import codecs
import os
import re
from functools import cache
from pathlib import Path

from gpubuild.api import Diagnostic, Reader, Request

from ...toolchain.includes import walk_includes
from ...toolchain.source_text import decode, quote_path_argument

_COMMON_OPTIONS = (
    "-x", "cl", "-target", "spir64", "-O2", "-fno-caret-diagnostics", "-fno-color-diagnostics",
    "-ferror-limit=200",
)  # fmt: skip


@cache
def get_version(program: str) -> int:
    """Return the major version of the clang at `program`, or 0 if it reports none."""
    import subprocess

    version = re.search(r"clang-(\d+)$", program) or re.search(
        r"version (\d+)",
        subprocess.run([program, "--version"], capture_output=True).stdout.decode(),
    )
    return int(version[1]) if version else 0


def find_builtin_headers(program: str) -> list[str]:
    """Return the paths of the OpenCL headers that are installed with the clang at `program`."""
    prefix = Path(os.path.realpath(program)).parent.parent
    return sorted(map(str, prefix.glob("lib*/clang/*/include/opencl-c*.h")))


def run_clang(
    program: str, options: list[str], request: Request, read: Reader
) -> tuple[bytes | None, list[Diagnostic]]:
    """Run `program` with `options` on `request`. Return its output, if any, and its diagnostics."""
    from ...toolchain import subprocess_compiler

    decode(read(request.path))  # rejects a binary file
    arguments = [program, *_COMMON_OPTIONS, *options, *request.args]
    arguments += [f"-D{name}={value}" for name, value in request.defines]
    arguments += [f"-I{directory}" for directory in request.include]
    arguments += [quote_path_argument(request.path)]
    replacements = _find_replacements(request, read)

    def create_command(output: str, depfile: str) -> list[str]:
        command = [*arguments, "-o", output, "-MD", "-MF", depfile]
        for index, (path, content) in enumerate(replacements.items()):
            Path(copy := f"{output}.{index}").write_bytes(content)
            command += ["-Xclang", "-remap-file", "-Xclang", f"{path};{copy}"]
        return command

    # The built-in headers are tools. Any other system header is an input of the shader.
    return subprocess_compiler.run(create_command, request, read, find_builtin_headers(program))


def _find_replacements(request: Request, read: Reader) -> dict[str, bytes]:
    """Return the UTF-8 content of each input that is UTF-16 or has unsaved changes."""
    replacements = {}
    for path, data in walk_includes(request.path, request.include, read):
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            replacements[path] = decode(data).encode()
        elif not os.path.isfile(path) or Path(path).read_bytes() != data:
            replacements[path] = data
    return replacements
