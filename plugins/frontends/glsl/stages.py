"""Finds `#pragma shader_stage` for the planner."""

from collections.abc import Sequence
from contextlib import suppress

from gpubuild.api import Reader, Request, ShaderError

from ...toolchain.includes import find_include, scan_includes, walk_includes
from ...toolchain.source_text import decode
from .directives import parse


def scan_stage(path: str, include_directories: Sequence[str], read: Reader) -> str | None:
    """Return the first stage that a pragma in `path` or its headers names, active or not."""
    with suppress(ShaderError):  # the compiler reports it
        for _, data in walk_includes(path, include_directories, read):
            if stage := _find_pragma_stage(data):
                return stage
    return None


def find_declared_stage(request: Request, read: Reader) -> str | None:
    """Return the stage of `request` if it has a pragma. The compiler selects the active one."""
    if stage := scan_stage(request.path, request.include, read):
        from .conditionals import resolve_conditionals

        with suppress(ShaderError):
            resolution = resolve_conditionals(request, read)
            return stage if resolution.errors else resolution.stage
    return stage


def may_declare_stage(path: str, read: Reader) -> bool:
    """Return whether `path`, whose name has no stage, may have a pragma and not be a header.

    Raise `ShaderError` if it is neither: a file that starts with `#version` cannot be included.
    """
    data = read(path) or b""
    try:
        text = decode(data)
        if not ("version" in text and parse(data).version):
            return "main" in text and bool(_find_pragma_stage(data))
        for name, content in walk_includes(path, (), read):
            # A header that is not relative to its includer may be in an `include` directory.
            headers = (find_include(include, name, (), read) for include in scan_includes(content))
            if _find_pragma_stage(content) or not all(headers):
                return True
    except ShaderError:  # the compiler reports it
        return b"#version" in data.replace(b"\0", b"")
    raise ShaderError(
        "skipped, because it has no stage: use a name such as x.frag.glsl, "
        "add #pragma shader_stage(...), or set `stage`"
    )


def _find_pragma_stage(data: bytes) -> str | None:
    if b"shader_stage" not in data.replace(b"\0", b""):  # UTF-16 has NULs
        return None
    return next((d.stage for d in parse(data).directives if d.stage), None)
