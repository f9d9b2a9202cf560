"""Parses the diagnostics of compilers that print them as clang or MSVC does."""

import os
import posixpath
import re

from msgspec.structs import replace

from gpubuild.api import Diagnostic, Note, SourceLocation

_MESSAGE = (
    r"(?:(.+?)(?::(\d+)(?::(\d+))?|\((\d+)(?:, ?(\d+))?\))? ?: )??"
    r"(?:fatal )?(error|warning|note)(?: ?\[?\w*\d\]?)?: (.*)"
)
_INCLUDED_FROM = r"In file included from (.+?):(\d+)(?::\d+)?[:,]$"
_CARET_LINE = r"[\s|~]*\^[\s~^]*"


def normalize_path(path: str) -> str:
    """Return `path` relative to the working directory, with forward slashes and no `..` inside."""
    if os.path.isabs(path) and os.path.splitdrive(path)[0] == os.path.splitdrive(os.getcwd())[0]:
        path = os.path.relpath(path)
    return posixpath.normpath(path.replace(os.sep, "/"))


def parse_log(log: str, source_path: str) -> list[Diagnostic]:
    """Parse `file:line:column: error: text` and `file(line): error: text`.

    A diagnostic without a location is attributed to `source_path`.
    """
    diagnostics: list[Diagnostic] = []
    pending_chain: list[SourceLocation] = []
    # clang prints a header's include chain only when it differs from the previous one.
    chains: dict[str, tuple[SourceLocation, ...]] = {}
    lines = log.splitlines()
    for log_line, next_line in zip(lines, [*lines[1:], ""], strict=False):
        if re.fullmatch(_CARET_LINE, next_line):
            continue  # a source excerpt, which may resemble a message
        if match := re.match(_INCLUDED_FROM, log_line):
            pending_chain.insert(0, SourceLocation(normalize_path(match[1]), int(match[2])))
        elif match := re.match(_MESSAGE, log_line):
            line, column = int(match[2] or match[4] or 0), int(match[3] or match[5] or 0)
            if line and not match[1].startswith("<"):
                path = normalize_path(match[1])
            else:
                path, line, column = source_path, 0, 0
            if pending_chain:
                chains[path], pending_chain = tuple(pending_chain), []
            severity, text = match[6], match[7].strip()
            if severity != "note":
                diagnostic = Diagnostic(
                    "error" if severity == "error" else "warning", text, path, line, column,
                    include_chain=chains.get(path, ()),
                )  # fmt: skip
                diagnostics.append(diagnostic)
            elif diagnostics:
                note = Note(text, path if line else "", line)
                diagnostics[-1] = replace(diagnostics[-1], notes=(*diagnostics[-1].notes, note))
    return diagnostics
