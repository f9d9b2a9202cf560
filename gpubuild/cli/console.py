"""Prints events: as JSON, as plain lines, or on a terminal with a progress bar."""

import os
import sys
import time
from collections.abc import Mapping

from gpubuild.errors import FatalError

TYPE_CHECKING = False  # importing `typing` would slow a no-op build
if TYPE_CHECKING:
    from argparse import Namespace
    from typing import TextIO

    from rich.progress import Progress

    from gpubuild.diagnostics import Diagnostic
    from gpubuild.events import DiagnosticEvent, Event, IdleEvent

_COLORS = {"error": "1;31", "warning": "1;35", "remark": "1;36"}
_PROGRESS_BAR_DELAY = 0.25  # seconds; a shorter build cycle shows no bar
_MAX_SHORT_NOTES = 3
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(9), *range(11, 32), *range(127, 160))}


class Console:
    """With `is_quiet`, it prints no progress, output names or summary."""

    def __init__(self, arguments: Namespace, stdout: TextIO, stderr: TextIO) -> None:
        self._arguments, self._stdout, self._stderr = arguments, stdout, stderr
        self._as_json, self._with_remarks = arguments.json, arguments.remarks
        self.is_quiet = self.has_write_failed = False
        self.is_terminal = stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._format = arguments.diagnostics or ("pretty" if self.is_terminal else "short")
        self._sarif_events: list[DiagnosticEvent] = []
        self._has_color = self.is_terminal and _is_color_enabled()
        self._progress_bar: Progress | None = None
        self._cycle_start_time: float | None = time.monotonic()
        self._hidden_remark_count = self._removed_count = 0

    def print_line(self, text: str = "") -> None:
        stream = self._stderr if self._format == "sarif" else self._stdout
        self._write(stream, escape_control_characters(text))

    def print_json(self, value: Mapping[str, object]) -> None:
        import json

        self._write(self._stdout, json.dumps(value))

    def print_log(self, text: str) -> None:
        """Pass on what another process wrote to its standard error."""
        self._write(self._stderr, text.removesuffix("\n"))

    def show_code(self, text: str, language: str) -> None:
        """Print `text`, with syntax highlighting on a terminal."""
        text = escape_control_characters(text.rstrip("\n"))
        if self._stdout.isatty() and _is_color_enabled():
            from pygments import highlight
            from pygments.formatters import TerminalFormatter
            from pygments.lexers import get_lexer_by_name

            text = highlight(text, get_lexer_by_name(language), TerminalFormatter()).rstrip("\n")
        self._write(self._stdout, text)

    def report(self, diagnostic: Diagnostic) -> None:
        """Print `diagnostic` as a build would."""
        from gpubuild.events import create_diagnostic_event

        self.handle_event(create_diagnostic_event(diagnostic))

    def handle_event(self, event: Event) -> None:
        if event["event"] == "progress":
            return self.show_progress(event["done"], event["total"])
        if event["event"] == "idle":
            self._stop_progress_bar()
        if self._as_json:
            self.print_json(event)
        if event["event"] == "diagnostic":
            return self._print_diagnostic(event)
        if self._as_json or self.is_quiet:
            return None
        if event["event"] == "idle":
            return self._print_summary(event)
        self._removed_count += event["event"] == "removed"
        if not (self.is_terminal and self._stdout.isatty()):
            verb = "wrote" if event["event"] == "output" else "removed"
            self.print_line(escape_line(f"{verb} {event['path']}"))
        return None

    def show_progress(self, done: int, total: int) -> None:
        if not self.is_terminal or self._as_json or self.is_quiet:
            return
        self._cycle_start_time = self._cycle_start_time or time.monotonic()
        is_slow = time.monotonic() - self._cycle_start_time > _PROGRESS_BAR_DELAY
        if not self._progress_bar and is_slow and done < total:
            self._progress_bar = _start_progress_bar()
        if self._progress_bar:
            self._progress_bar.update(self._progress_bar.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        """End the progress bar, and write the SARIF log if that format was selected."""
        self._stop_progress_bar()
        if self._format == "sarif":
            from gpubuild.cli.diagnostic_formats import create_sarif_log

            self.print_json(create_sarif_log(self._sarif_events, self._find_root()))
            self._format = "short"

    def _find_root(self) -> str:
        from gpubuild.cli.arguments import create_invocation

        try:
            return create_invocation(self._arguments).root
        except FatalError, OSError:  # the diagnostic is about the command line
            return "."

    def _stop_progress_bar(self) -> None:
        if self._progress_bar:
            self._progress_bar.stop()
            self._progress_bar = None

    def _print_diagnostic(self, event: DiagnosticEvent) -> None:
        if event["severity"] == "remark" and not self._with_remarks:
            self._hidden_remark_count += 1
        elif self._format == "short":
            self._write(self._stderr, format_diagnostic(event, self._has_color))
        elif self._format == "sarif":
            self._sarif_events.append(event)
        else:
            from gpubuild.cli.diagnostic_formats import format_github, format_pretty

            root = self._find_root()
            is_pretty = self._format == "pretty"
            text = (
                format_pretty(event, root, self._has_color)
                if is_pretty
                else format_github(event, root)
            )
            self._write(self._stderr, text)

    def _print_summary(self, idle: IdleEvent) -> None:
        summary = format_summary(idle, self._removed_count)
        if self._hidden_remark_count:
            summary += f" (--remarks shows {self._hidden_remark_count} from passes)"
        self.print_line(summary)
        self._cycle_start_time, self._hidden_remark_count, self._removed_count = None, 0, 0

    def _write(self, stream: TextIO, line: str) -> None:
        if self._progress_bar and stream.isatty():
            from rich.text import Text

            self._progress_bar.console.print(Text.from_ansi(line), soft_wrap=True)
            return
        try:
            stream.write(line + "\n")
            stream.flush()
        except BrokenPipeError:  # the reader has exited, so stop as for Ctrl-C
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise KeyboardInterrupt from None
        except OSError as error:  # a log on a full disk must not fail a job, or end a watch
            if stream is not self._stderr and not self.has_write_failed:
                self.has_write_failed = True
                message = f"cannot write to standard output: {error.strerror}"
                self._write(self._stderr, f"gpubuild: error: {message}")


def _is_color_enabled() -> bool:
    return os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")


def colorize(text: str, severity: str, has_color: bool) -> str:
    return f"\x1b[{_COLORS[severity]}m{text}\x1b[0m" if has_color else text


def format_diagnostic(event: DiagnosticEvent, has_color: bool = False) -> str:
    """Return the `short` form: `file:line:column: severity: message`."""
    location = ":".join(str(event.get(key)) for key in ("file", "line", "column") if key in event)
    first_line, newline, other_lines = event["message"].partition("\n")
    for note in event.get("notes", ())[:_MAX_SHORT_NOTES]:
        first_line += f"; {note.get('file', '')}:{note.get('line', 0)}: {note['message']}"
    if labels := format_labels(event):
        first_line += f" [{labels}]"
    if "jobs" in event and event["severity"] != "remark":
        first_line += f" ({event['jobs']})"
    severity = colorize(event["severity"], event["severity"], has_color)
    message = escape_line(first_line) + newline + escape_control_characters(other_lines)
    return f"{escape_line(location or 'gpubuild')}: {severity}: {message}"


def format_labels(event: DiagnosticEvent) -> str:
    """Return the shader, axis values, entry point, target and pass that `event` is specific to."""
    labels = [f"{axis}={value}" for axis, value in event.get("permutation", {}).items()]
    labels += [f"{key} {event.get(key)}" for key in ("entry", "target", "pass") if key in event]
    if event.get("source", event.get("file")) != event.get("file"):
        labels.insert(0, f"in {event['source']}")
    return ", ".join(labels)


def format_summary(idle: IdleEvent, removed_count: int) -> str:
    counts = {"compiled": idle["compiled"], "written": idle["written"]}
    counts |= {"removed": removed_count, "failed": idle["failed"]}
    parts = [f"{count} {label}" for label, count in counts.items() if count]
    return ", ".join(parts) or ("up to date" if idle["ok"] else "not built")


def escape_control_characters(text: str) -> str:
    """Names and messages come from files, and must not control the terminal."""
    return text.translate(_ESCAPES)


def escape_line(text: str) -> str:
    """Escape newlines too, so that a file name cannot start a line of its own."""
    return text.translate(_ESCAPES).replace("\n", "\\n")


def _start_progress_bar() -> Progress:
    from rich import progress
    from rich.console import Console as RichConsole

    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=RichConsole(file=sys.stderr),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar
