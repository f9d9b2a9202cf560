"""Determines the stage of an entry point without compiling it, for each language."""

import posixpath
import re
from collections.abc import Iterator

from gpubuild.api import Reader

from ..toolchain.entry_points import get_code, scan_entry_points
from ..toolchain.includes import find_include, scan_includes
from ..toolchain.source_text import get_stage_from_name

_STAGES_BY_SUFFIX = {
    "VS": "vertex", "PS": "fragment", "GS": "geometry", "HS": "tesscontrol", "DS": "tesseval",
    "CS": "compute",
}  # fmt: skip
# MS and AS are absent because compute shaders have such names too: ResolveMS, BuildBLAS.
_SUFFIX = r"(?:[VPGHDC]S|(?<![^\W_])[vpghdc]s)(?=[._-])"


def find_stage(path: str, entry: str, read: Reader, language: str = "") -> str | None:
    """Return the stage of `entry` in `path`. `language` defaults to that of the file extension."""
    language = language or path.rpartition(".")[2].lower()
    if language not in ("hlsl", "slang"):
        from .glsl import Glsl

        return Glsl().stage(path, entry, read)
    data = find_entry_source(path, read) if language == "hlsl" else read(path) or b""
    return resolve_stage(path, language, scan_entry_points(data).get(entry), get_code(data) or "")


def resolve_stage(path: str, language: str, declared_stage: str | None, code: str) -> str | None:
    """Combine the stage that an entry point's attributes declare with the name of its file."""
    if declared_stage not in (None, "compute"):
        return declared_stage
    # A task shader has the attributes of a compute shader.
    if declared_stage and "DispatchMesh" in code and not re.search(r"(?i)cs\b|comp\b", path):
        declared_stage = "task"
    suffix_stage = get_stage_from_suffix(path) if language == "hlsl" else None
    return get_stage_from_name(path) or declared_stage or suffix_stage


def get_stage_from_suffix(path: str) -> str | None:
    """Return the stage in a Direct3D-style name such as `BlurPS.hlsl` or `blur_ps.hlsl`."""
    suffixes = re.findall(_SUFFIX, posixpath.basename(path))
    return _STAGES_BY_SUFFIX[suffixes[-1].upper()] if suffixes else None


def find_entry_source(path: str, read: Reader) -> bytes:
    """Return the content of `path`, or of the header that has its entry points.

    An HLSL variant often consists of macro definitions and an `#include`.
    """
    return next(filter(scan_entry_points, _walk_last_first(path, read)), read(path) or b"")


def _walk_last_first(path: str, read: Reader) -> Iterator[bytes]:
    pending, visited = [(path, read(path) or b"")], {path}
    while pending:
        file_path, data = pending.pop()
        yield data
        for include in scan_includes(data):
            header = find_include(include, file_path, (), read)
            if header and (header_path := posixpath.normpath(header[0])) not in visited:
                visited.add(header_path)
                pending.append((header_path, header[1]))
