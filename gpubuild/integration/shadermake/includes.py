"""Infers the include directories, which ShaderMake takes from its command line."""

import os
import re
from collections.abc import Iterable

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^">\n\0]+)', re.M)
_CANDIDATES = [
    os.path.join(parent, name)
    for parent in (".", "..", "../..")
    for name in ("", "include", "Include")
]
_MAX_CHARACTERS = 1 << 24


def infer_include_directories(directory: str, sources: Iterable[str]) -> list[str]:
    """Return the directories near `directory` that an #include in `sources` requires."""
    candidates = [os.path.normpath(os.path.join(directory, candidate)) for candidate in _CANDIDATES]
    required: list[str] = []
    pending = [os.path.join(directory, source) for source in sources]
    seen = set()
    while pending:
        path = pending.pop()
        if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            for delimiter, name in _read_includes(path):
                searched = [os.path.dirname(path)] * (delimiter == '"') + required
                containers = (
                    p for p in searched + candidates if os.path.isfile(os.path.join(p, name))
                )
                if container := next(containers, None):
                    required += [] if container in searched else [container]
                    pending.append(os.path.join(container, name))
    return required


def _read_includes(path: str) -> list[tuple[str, str]]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return _INCLUDE.findall(file.read(_MAX_CHARACTERS).replace("\\", "/"))
    except OSError:  # the build reports the cause
        return []
