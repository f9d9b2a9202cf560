"""Validates the user's slangc options, and builds slangc's command line from a request."""

import re
from collections.abc import Iterable, Sequence

from gpubuild.api import Request

from ...toolchain.source_text import get_spirv_minor_version, quote_path_argument

_REJECTED_OPTIONS = {
    r"-([Og]\d?|gdwarf|gc7|gpdb|separate-debug-info|debug-info-.*)": "set `optimize` or `debug`",
    r"-(entry|stage|lang)": "set `entry`, `stage` or `language`",
    r"-(o|target|.*-json|emit-ir|source-embed-.*)": "set `emit` and `output`",
    r"-(E|output-preprocessor)": "run `gpubuild opt --preprocess`",
    r"-(depfile|output-includes|file-system|r|-)": "gpubuild tracks the inputs itself",
    r"-(X.*|\w+-path|pass-through|default-downstream-compiler)": "no downstream compiler runs",
    r"-(dump-.*|(no|skip)-codegen|h|-?help.*|v|-?version|report-.*|doc|verbose-paths"
    r"|(load|save|compile|extract)-.*|repro-.*|line-directive-mode|module-name"
    r"|diagnostic-color|enable-experimental-rich-diagnostics|skip-spirv-validation)": (
        "it does not change the compiled shader"
    ),
}
_SHIFT_OPTION = r"-fvk-([bstu])-shift"


def check_args(args: Sequence[str]) -> None:
    """Raise `ValueError` for an option that a setting covers or that would have no effect."""
    for arg in args:
        for pattern, reason in _REJECTED_OPTIONS.items():
            if re.fullmatch(pattern, arg):
                raise ValueError(f"slang cannot honor '{arg}': {reason}")


def create_source_arguments(request: Request, path: str) -> list[str]:
    """Return the arguments that the preprocessor needs for the file `path`, except `args`."""
    return [
        "-enable-machine-readable-diagnostics", "-lang", request.language,
        quote_path_argument(path),
        *(f"-D{name}={value}" for name, value in request.defines),
        *(f"-I{directory}" for directory in request.include),
    ]  # fmt: skip


def create_target_arguments(request: Request) -> list[str]:
    # Slang generates no code without an output path, although the library writes no file.
    if request.direct_format:
        arguments = ["-target", request.direct_format, "-o", f"unused.{request.direct_format}"]
    else:
        arguments = ["-target", "spirv", "-o", "unused.spv", "-fvk-use-entrypoint-name"]
        arguments += "-profile", f"spirv_1_{get_spirv_minor_version(request.env)}"
        arguments += "-O0", "-g2" if request.embed_source else "-g1"
    return [*arguments, "-matrix-layout-column-major"]  # slangc's default, but not the library's


def get_include_directories(args: Sequence[str]) -> list[str]:
    pairs = zip(args, [*args[1:], ""], strict=False)
    return [arg[2:] or following for arg, following in pairs if arg.startswith("-I")]


def get_shifted_register_kinds(args: Sequence[str]) -> set[str]:
    return {match[1] for arg in args if (match := re.fullmatch(_SHIFT_OPTION, arg))}


def remove_shifts(args: Sequence[str]) -> list[str]:
    starts = [index for index, arg in enumerate(args) if re.fullmatch(_SHIFT_OPTION, arg)]
    removed_indices = {start + offset for start in starts for offset in range(3)}
    return [arg for index, arg in enumerate(args) if index not in removed_indices]


def create_zero_shifts(register_kinds: Iterable[str]) -> list[str]:
    """Return options that keep each register's number. A later shift overrides them."""
    return [word for kind in sorted(register_kinds) for word in (f"-fvk-{kind}-shift", "0", "all")]
