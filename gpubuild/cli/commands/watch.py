"""`gpubuild watch`, which is also what a daemon runs."""

import contextlib
import os
import threading
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from gpubuild.cli.arguments import (
    add_event_arguments,
    add_jobs_argument,
    add_out_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.engine.noop_cache import NoopCache
from gpubuild.errors import ConfigError
from gpubuild.executor.factory import create_executor
from gpubuild.system.host import interrupt_on_hangup
from gpubuild.system.log import log_warning

if TYPE_CHECKING:
    from gpubuild.engine.session import BuildSession


def add_arguments(parser: ArgumentParser) -> None:
    add_session_arguments(parser)
    add_event_arguments(parser)
    add = parser.add_argument
    add("--plain", action="store_true", help="list all problems after each cycle, for editors")
    add("--stats", action="store_true", help="show how each save changes the driver's figures")
    add("--device", metavar="NAME", help="take --stats from the installed GPU with this name")
    add("--exit-on-stdin-close", action="store_true", help="stop when standard input ends")


def add_session_arguments(parser: ArgumentParser) -> None:
    """Add the options that `watch` shares with `daemon start`."""
    add_project_arguments(parser)
    add_selection_arguments(parser)
    add_out_argument(parser)
    add_jobs_argument(parser)
    add = parser.add_argument
    add("--poll", action="store_true", help="poll for changes, as a network drive requires")
    add("--exec", metavar="CMD", help="run CMD after each build cycle that changed an output")
    add("--address-file", metavar="F", help="also write the socket's port and token to F")


def run(arguments: Namespace, console: Console) -> int:
    if arguments.device is not None and not arguments.stats:
        raise ConfigError("", "--device needs --stats")
    with contextlib.ExitStack() as cleanup:
        session = create_session(arguments, cleanup)
        from gpubuild.cli.views import create_view

        session.bus.listeners.insert(0, create_view(arguments, console, session))
        if arguments.stats:
            _start_statistics(session, arguments, console, cleanup)
        if arguments.exit_on_stdin_close:
            threading.Thread(target=_stop_at_end_of_input, args=[session], daemon=True).start()
        try:
            start_server(session, arguments, cleanup)
        except OSError as error:
            if arguments.address_file:
                raise
            log_warning(f"there is no socket for engines or builds: {error}")
        session.run()


def create_session(arguments: Namespace, cleanup: contextlib.ExitStack) -> BuildSession:
    """Return a watching session, which `cleanup` closes."""
    invocation = create_invocation(arguments)
    interrupt_on_hangup()
    executor = cleanup.enter_context(contextlib.closing(create_executor(arguments.jobs, 1)))
    from gpubuild.daemon.exec_hook import ExecHook
    from gpubuild.engine.session import BuildSession
    from gpubuild.watch.backends import create_backend
    from gpubuild.watch.watcher import Watcher

    executor.reserve_worker()
    watcher = Watcher(invocation.root, executor.wake, None if arguments.poll else create_backend)
    hints = NoopCache(invocation).load().file_states
    session = BuildSession(invocation, executor, changes=watcher, hints=hints)
    cleanup.callback(session.close)
    if arguments.exec:
        hook = cleanup.enter_context(contextlib.closing(ExecHook(arguments.exec, session)))
        session.bus.listeners.append(hook.handle_event)
    return session


def get_session_options(arguments: Namespace) -> dict[str, object]:
    """Return the options that distinguish two sessions of one output directory, as JSON values."""
    invocation = create_invocation(arguments)
    return {
        "--config": invocation.config,
        "--target": sorted(invocation.targets),
        "--profile": invocation.profile,
        "--var": [[*assignment, invocation.cwd] for assignment in invocation.variables],
        "--jobs": arguments.jobs,
        "--poll": arguments.poll,
        "--exec": arguments.exec,
        "--address-file": arguments.address_file and os.path.abspath(arguments.address_file),
    }


def start_server(
    session: BuildSession, arguments: Namespace, cleanup: contextlib.ExitStack
) -> None:
    from gpubuild.daemon.handlers import RequestHandler

    details = {"kind": arguments.command, "options": get_session_options(arguments)}
    address_files = RequestHandler(session, details).address_files
    cleanup.callback(address_files.withdraw)
    session.idle_tasks.callbacks.append(address_files.renew)
    if arguments.address_file:
        address_files.publish(os.path.abspath(arguments.address_file))
    address_files.publish(address_files.default_path)


def _start_statistics(
    session: BuildSession, arguments: Namespace, console: Console, cleanup: contextlib.ExitStack
) -> None:
    from gpubuild.stats import figures
    from gpubuild.stats.save_monitor import SaveMonitor

    def report(measurement: figures.Measurement) -> None:
        if arguments.json:
            console.print_json(measurement)
        else:
            console.print_line(figures.format_update(measurement))
        for message in figures.iter_budget_violations(measurement):
            console.handle_event(figures.create_diagnostic(measurement, "warning", message))

    monitor = SaveMonitor(session, arguments.device, report, log_warning)
    cleanup.callback(monitor.close)
    session.bus.listeners.append(monitor.handle_event)


def _stop_at_end_of_input(session: BuildSession) -> None:
    with contextlib.suppress(OSError):
        while os.read(0, 1 << 16):
            pass
    from gpubuild.daemon.handlers import stop_session

    stop_session(session)
