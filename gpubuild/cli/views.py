"""The listeners that display the build cycles of `watch`, besides the console itself."""

import os
import shutil
import sys
import time
from argparse import Namespace

from gpubuild.cli.console import (
    Console,
    escape_control_characters,
    format_summary,
)
from gpubuild.cli.diagnostic_formats import format_pretty
from gpubuild.engine.session import BuildSession
from gpubuild.events import Event, Listener

_REDRAW_INTERVAL = 0.25
_SEVERITIES = ("error", "warning", "remark")


def create_view(arguments: Namespace, console: Console, session: BuildSession) -> Listener:
    if arguments.plain and not arguments.json:
        return PlainView(console, session).handle_event
    if console.is_terminal and sys.__stdout__ and sys.__stdout__.isatty() and not arguments.json:
        return LiveView(session, arguments.remarks).handle_event
    return console.handle_event


class PlainView:
    """For an editor, which discards its list of problems whenever a build cycle begins."""

    def __init__(self, console: Console, session: BuildSession) -> None:
        self._console, self._session = console, session
        self._has_announced_cycle, self._removed_count = False, 0

    def handle_event(self, event: Event) -> None:
        self._removed_count += event["event"] == "removed"
        if event["event"] in ("progress", "idle") and not self._has_announced_cycle:
            self._has_announced_cycle = True
            self._console.print_line("gpubuild: building")
        if event["event"] == "idle":
            for diagnostic in self._session.get_diagnostics():
                self._console.handle_event(diagnostic)
            self._console.print_line(
                f"gpubuild: done: {format_summary(event, self._removed_count)}"
            )
            self._has_announced_cycle, self._removed_count = False, 0
        elif event.get("severity") == "warning" and self._session.is_idle:
            self._console.handle_event(event)


class LiveView:
    """Fills the terminal with the current diagnostics, and the summary of the last build cycle."""

    def __init__(self, session: BuildSession, with_remarks: bool) -> None:
        from rich.console import Console as RichConsole

        self._session, self._severities = session, _SEVERITIES[: 2 + with_remarks]
        self._screen = RichConsole(file=sys.stderr, highlight=False)
        self._status, self._status_style = "", ""
        self._draw_time, self._removed_count = 0.0, 0
        self._size = os.terminal_size((0, 0))
        session.idle_tasks.callbacks.append(self._redraw_if_resized)

    def handle_event(self, event: Event) -> None:
        start_time = self._session.cycle_start_time
        self._removed_count += event["event"] == "removed"
        if event["event"] == "progress":
            if time.monotonic() - max(self._draw_time, start_time) > _REDRAW_INTERVAL:
                self._show_status(f"building: {event['done']} of {event['total']}", "bold")
        elif event["event"] == "idle":
            summary, self._removed_count = format_summary(event, self._removed_count), 0
            milliseconds = (time.monotonic() - start_time) * 1000
            status = f"{time.strftime('%X')}  {summary}, in {milliseconds:,.0f} ms"
            self._show_status(status, "bold green" if event["ok"] else "bold red")
        elif event.get("severity") == "warning" and self._session.is_idle:
            self._draw()

    def _show_status(self, status: str, style: str) -> None:
        self._status, self._status_style = status, style
        self._draw()

    def _redraw_if_resized(self) -> None:
        if self._size != shutil.get_terminal_size():
            self._draw()

    def _draw(self) -> None:
        from rich.text import Text

        self._size, self._draw_time = shutil.get_terminal_size(), time.monotonic()
        screen, root = self._screen, self._session.project.invocation.root
        events = [e for e in self._session.get_diagnostics() if e["severity"] in self._severities]
        events.sort(key=lambda event: _SEVERITIES.index(event["severity"]))
        lines = [Text(f"watching {escape_control_characters(root)}; Ctrl-C stops", "dim"), Text()]
        max_line_count = max(screen.height - 3, 3)
        for index, event in enumerate(events):
            block = Text.from_ansi(format_pretty(event, root, has_color=True)).wrap(
                screen, screen.width
            )
            if index and len(lines) + len(block) > max_line_count:
                lines.append(Text(f"... and {len(events) - index} more", "dim"))
                break
            lines += [*block, Text()][: max_line_count - len(lines)]
        with screen:  # one write, to avoid flicker
            screen.clear()
            for line in *lines, Text(self._status, self._status_style):
                screen.print(line, no_wrap=True, overflow="ellipsis")
