"""The `pretty`, `github` and `sarif` forms of diagnostics. The `short` form is in the console."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from gpubuild import __version__
from gpubuild.cli.console import colorize, escape_control_characters, escape_line, format_labels
from gpubuild.events import DiagnosticEvent
from gpubuild.source_lines import read_source_lines

_MAX_EXCERPT_WIDTH = 160
_GITHUB_LEVELS = {"error": "error", "warning": "warning", "remark": "notice"}
_SARIF_LEVELS = {"error": "error", "warning": "warning", "remark": "note"}


def format_pretty(event: DiagnosticEvent, root: str, has_color: bool) -> str:
    """Return the message, a source excerpt for it and for each note, and its context."""
    severity, notes = event["severity"], event.get("notes", ())
    width = len(str(max(item.get("line", 0) for item in (event, *notes))))
    first_line, *other_lines = escape_control_characters(event["message"]).split("\n")
    lines = [f"{colorize(severity, severity, has_color)}: {first_line}"]

    def add_excerpt(file: str, line: int, column: int, style: str) -> None:
        path = _get_display_path(file, root)
        location = escape_line(path) + "".join(f":{number}" for number in (line, column) if number)
        lines.append(f"{'':{width}}--> {location}")
        for text in read_source_lines(path)[line - 1 : line]:
            excerpt, marker = _mark_column(text, column)
            lines.append(f"{'':{width}} |\n{line:{width}} | {excerpt}")
            lines.append(f"{'':{width}} | {colorize(marker, style, has_color)}")

    if "file" in event:
        add_excerpt(event["file"], event.get("line", 0), event.get("column", 0), severity)
    lines += other_lines
    lines += (f"{'':{width}} = {escape_line(text)}" for text in _iter_context(event, root))
    for note in notes:
        lines.append(f"{colorize('note', 'remark', has_color)}: {escape_line(note['message'])}")
        if "file" in note:
            add_excerpt(note["file"], note.get("line", 0), 0, "remark")
    return "\n".join(lines) + "\n"


def _mark_column(text: str, column: int) -> tuple[str, str]:
    """Return the visible part of a line, and carets under the token at `column` or the line."""
    start = min(column - 1, len(text)) if column else len(text) - len(text.lstrip())
    token = re.match(r"\w+|.?" if column else r".*\S|", text[start:])
    first = max(0, start - _MAX_EXCERPT_WIDTH // 2) if len(text) > _MAX_EXCERPT_WIDTH else 0

    def render(end: int) -> str:
        return escape_control_characters(
            text[first : min(end, first + _MAX_EXCERPT_WIDTH)].expandtabs(4)
        )

    indent, end = len(render(start)), len(render(start + (token.end() if token else 0)))
    return render(len(text)), " " * indent + "^" * max(1, end - indent)


def _iter_context(event: DiagnosticEvent, root: str) -> Iterator[str]:
    for site in event.get("include_chain", ()):
        yield f"included from {_get_display_path(site['file'], root)}:{site['line']}"
    if labels := format_labels(event):
        yield labels
    if "jobs" in event:
        yield event["jobs"]


def _get_display_path(file: str, root: str) -> str:
    """Return `file` relative to the current directory, if it names a file in the project."""
    path = os.path.join(root, file)
    if not os.path.exists(path):
        return file
    try:
        return os.path.relpath(path)
    except ValueError:  # it is on another drive
        return path


def _format_full_message(event: DiagnosticEvent, root: str) -> str:
    return "\n".join([event["message"], *_iter_context(event, root)])


def format_github(event: DiagnosticEvent, root: str) -> str:
    """Return a workflow command, which GitHub Actions shows as an annotation."""

    def escape(text: str, special: str = "") -> str:
        text = re.sub(f"[%\r\n{special}]", lambda match: f"%{ord(match[0]):02X}", text)
        return escape_control_characters(text)

    properties = {"line": event.get("line"), "col": event.get("column"), "title": event.get("pass")}
    if "file" in event:
        properties = {
            "file": PurePath(_get_display_path(event["file"], root)).as_posix(),
            **properties,
        }
    encoded = ",".join(
        f"{key}={escape(str(value), ':,')}" for key, value in properties.items() if value
    )
    notes = (
        f"\n{n.get('file', '')}:{n.get('line', 0)}: {n['message']}" for n in event.get("notes", ())
    )
    message = _format_full_message(event, root) + "".join(notes)
    return f"::{_GITHUB_LEVELS[event['severity']]} {encoded}::{escape(message)}"


def create_sarif_log(events: Sequence[DiagnosticEvent], root: str) -> dict[str, Any]:
    """Return a SARIF 2.1.0 log. Paths are relative to the current directory."""

    def create_message(text: str) -> dict[str, str]:
        return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text)}  # brackets would form a link

    def create_location(file: str, line: int, column: int = 0) -> dict[str, Any]:
        path = PurePath(_get_display_path(file, root)).as_posix()
        location: dict[str, Any] = {"artifactLocation": {"uri": quote(os.fsencode(path))}}
        if line:
            location["region"] = {"startLine": line} | ({"startColumn": column} if column else {})
        return {"physicalLocation": location}

    results = []
    for event in events:
        notes = enumerate(note for note in event.get("notes", ()) if "file" in note)
        position = event.get("line", 0), event.get("column", 0)
        results.append({
            "ruleId": event.get("pass", "build"),
            "level": _SARIF_LEVELS[event["severity"]],
            "message": create_message(_format_full_message(event, root)),
            "locations": [create_location(event["file"], *position)] if "file" in event else [],
            "relatedLocations": [
                {"id": id, "message": create_message(note["message"])}
                | create_location(note["file"], note.get("line", 0))
                for id, note in notes
            ],
        })  # fmt: skip
    tool = {"driver": {"name": "gpubuild", "version": __version__}}
    return {"version": "2.1.0", "runs": [{"tool": tool, "results": results}]}
