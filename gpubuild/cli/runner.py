"""Parses a command line, runs the command, and reports its errors."""

import contextlib
import gc
import signal
import sys
from argparse import Namespace

from gpubuild.cli.console import Console
from gpubuild.cli.parser import parse_arguments
from gpubuild.errors import FatalError, get_exit_status


def create_console(arguments: Namespace) -> Console:
    """Reserve standard output for the console. What a plugin prints goes to standard error."""
    stdout, sys.stdout = sys.stdout, sys.stderr
    for stream in stdout, sys.stderr:  # a pipe on Windows would use the ANSI code page
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    return Console(arguments, stdout, sys.stderr)


def run_command(argv: list[str]) -> int:
    """Return the exit status."""
    gc.set_threshold(50_000)  # most objects are long-lived, and few form cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = parse_arguments(argv)
    console = create_console(arguments)
    try:
        exit_status: int = arguments.run(arguments, console)
    except KeyboardInterrupt:
        exit_status = 0 if arguments.command == "watch" else 130
    except (FatalError, OSError) as error:
        from gpubuild.events import create_error_event, create_idle_event

        console.handle_event(create_error_event(error))
        if arguments.json:
            console.handle_event(create_idle_event(has_error=True))
        exit_status = get_exit_status(error)
    console.close()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    return exit_status or int(console.has_write_failed)
