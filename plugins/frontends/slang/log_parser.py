"""Parses Slang's machine-readable diagnostics."""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from gpubuild.api import Diagnostic, Note

_BINDING_OVERLAP, _UNSHIFTED_REGISTER = "E39001", "E39029"
_UNAVAILABLE_FEATURE, _PROFILE_UPGRADED = "E36107", "E41012"
# Registers need no shift, and the profile states only the SPIR-V version.
_IRRELEVANT_CODES = (_UNSHIFTED_REGISTER, _PROFILE_UPGRADED)
_FIELD_COUNT = 8


def parse_log(log: str, source_path: str) -> list[Diagnostic]:
    """Return the diagnostics in `log`. One without a location is attributed to `source_path`."""
    return [
        diagnostic
        for code, diagnostic in _parse_entries(log, source_path)
        if code not in _IRRELEVANT_CODES
    ]


def find_unshifted_register_kinds(log: str) -> set[str]:
    """Return the kinds (b, s, t, u) of the registers that have no shift and no `vk::binding`."""
    return set(re.findall(rf"(?m)^{_UNSHIFTED_REGISTER}\t.*-fvk-(\w)-shift", log))


def _parse_entries(log: str, source_path: str) -> Iterator[tuple[str, Diagnostic]]:
    groups: list[list[list[str]]] = []  # a diagnostic's row, then those of its spans and notes
    for row in (line.split("\t", _FIELD_COUNT - 1) for line in log.splitlines()):
        if len(row) == _FIELD_COUNT and row[1].endswith(("error", "warning")):
            groups.append([row])
        elif len(row) == _FIELD_COUNT and groups:
            groups[-1].append(row)
    for (code, kind, file, line, column, *_, title), *details in groups:
        # The first span has a more specific message than the title.
        message = (details[0][-1] if details and details[0][1] == "span" else "") or title
        if message != title and not re.search(r"['`:]", message):  # such as "redeclared here"
            message = f"{title}: {message}" if "'" in title else message
        location = (
            (posixpath.normpath(file), int(line), int(column)) if file else (source_path, 0, 0)
        )
        diagnostic = Diagnostic("warning" if kind == "warning" else "error", message, *location)
        notes = tuple(
            Note(row[-1], posixpath.normpath(row[2]) if row[2] else "", int(row[3]))
            for row in details
            if row[1] == "note" and not row[2].endswith(".meta.slang")
        )
        if code == _UNAVAILABLE_FEATURE:  # only its notes name the feature
            uses = [f"at {note.file}:{note.line}, {note.message}" for note in notes]
            yield code, replace(diagnostic, message="; ".join([message.rstrip("."), *uses]))
        elif code == _BINDING_OVERLAP:
            hint = 'separate the register kinds with -fvk-{b,s,t,u}-shift, or pass "-Wno-39001"'
            yield code, replace(diagnostic, message=f"{message}; {hint}", notes=notes)
        else:
            yield code, replace(diagnostic, notes=notes)
