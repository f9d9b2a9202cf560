"""Decides which HLSL files a wildcard selects, and which entry points each of them has."""

import re
from contextlib import suppress

from msgspec.structs import replace

from gpubuild.api import Reader, Request, ShaderError

from ...toolchain.dxc_arguments import RAY_TRACING_STAGES
from ...toolchain.entry_points import get_code, scan_entry_points
from ...toolchain.includes import find_include, scan_includes
from ...toolchain.source_text import get_stage_from_name
from ..stages import find_entry_source, get_stage_from_suffix

_INCLUDE_GUARD = r"\s*#\s*(?:pragma\s+once|ifndef\s+(\w+)\s*#\s*define\s+\1[ \t]*\n)"
_ENTRY_POINT_HINT = r"(?i)\)\s*:\s*SV_\w+\s*\{|numthreads\s*\("
_FUNCTION_BODY = r"\)\s*(?::\s*\w+\s*)?\{"


def is_shader(path: str, read: Reader) -> bool:
    """Return False for a header. Raise `ShaderError` for a shader whose stage is unknown."""
    stages = scan_entry_points(find_entry_source(path, read))
    has_stage_in_name = bool(_get_stage_from_path(path))
    if any(stages.values()) or (stages and has_stage_in_name):
        return True
    data = read(path) or b""
    code = get_code(data) or ""
    is_guarded = re.match(_INCLUDE_GUARD, code)
    if has_stage_in_name:  # a missing `main` is then an error, except in an evident header
        is_variant = "#define" in code and "#include" in code
        # The entry point may be in a header that only the include path leads to.
        is_complete = all(find_include(name, path, (), read) for name in scan_includes(data))
        has_content = is_variant or not is_complete or re.search(_FUNCTION_BODY, code)
        return bool(has_content and not is_guarded)
    if stages or (re.search(_ENTRY_POINT_HINT, code) and not is_guarded):
        raise ShaderError(
            "it is not built, because its stage is unknown: set `stage` (and `entry`), use a name "
            "such as BlurPS.hlsl, or exclude the file"
        )
    return False


def find_entries(request: Request, read: Reader) -> list[str]:
    """Return `main`; or, for a library without it, each function with `[shader(...)]`."""
    if _get_stage_from_path(request.path) not in (None, *RAY_TRACING_STAGES):
        return ["main"]
    data = find_entry_source(request.path, read)
    code = get_code(data) or ""
    if "main" in scan_entry_points(data) or not re.search(r"\[\s*shader\s*\(", code):
        return ["main"]
    if "#" in code:
        from .invocation import Invocation

        with suppress(ShaderError):  # compiling reports it
            invocation = Invocation(replace(request, stage="library"), read)
            data = invocation.get_preprocessed_text().encode()
    return list(scan_entry_points(data))


def _get_stage_from_path(path: str) -> str | None:
    return get_stage_from_name(path) or get_stage_from_suffix(path)
