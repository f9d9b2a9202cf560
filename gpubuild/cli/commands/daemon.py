"""`gpubuild daemon start`, `stop` and `status`. A daemon is a `watch` that has no terminal."""

import contextlib
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_out_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.commands import watch
from gpubuild.cli.console import Console
from gpubuild.config.invocation import Invocation
from gpubuild.config.load import load
from gpubuild.daemon import launcher
from gpubuild.daemon.connection import connect
from gpubuild.daemon.discovery import (
    BUILD_SERVER,
    Address,
    describe_server,
    find_addresses,
    get_identity,
)
from gpubuild.errors import ConfigError, FatalError

if TYPE_CHECKING:
    from gpubuild.engine.session import BuildSession

_MISSING_ROOT_TIMEOUT = 5.0  # seconds for which a daemon waits for its project to be restored


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    start = actions.add_parser("start", help="start the daemon of a project and output directory")
    watch.add_session_arguments(start)
    start.add_argument("--foreground", action="store_true", help="stay attached, as a service")
    summaries = {"stop": "stop it", "status": "report whether it is running, and what is failing"}
    for action, summary in summaries.items():
        subparser = actions.add_parser(action, help=summary)
        add_project_arguments(subparser)
        add_selection_arguments(subparser)
        add_out_argument(subparser)


def run(arguments: Namespace, console: Console) -> int:
    if arguments.action == "start":
        return _run_in_foreground(arguments) if arguments.foreground else _start(arguments, console)
    if arguments.directory and not os.path.exists(arguments.directory):
        addresses = _find_running(os.path.realpath(arguments.directory))  # the project was deleted
    else:
        addresses = _find_servers(create_invocation(arguments), with_build_servers=True)
    if not addresses:
        console.print_line("no daemon is running for this project and output directory")
        return int(arguments.action == "status")
    for address in addresses:
        (_stop if arguments.action == "stop" else _print_status)(address, console)
    return 0


def _start(arguments: Namespace, console: Console) -> int:
    invocation, options = create_invocation(arguments), watch.get_session_options(arguments)
    out = os.path.realpath(load(invocation, FileStateCache(invocation.root)).out)
    with launcher.lock_servers():
        for address in _find_servers(invocation):
            if address.get("identity") == get_identity() and address["kind"] != BUILD_SERVER:
                different = [name for name in options if options[name] != address["options"][name]]
                if not different:
                    console.print_line(f"already running: {describe_server(address)}")
                    return 0
                if address["kind"] == "watch":
                    message = f"{describe_server(address)}, has another {', '.join(different)}"
                    raise ConfigError("", f"{message}; stop it first")
            _stop(address, console)
        command = [sys.executable, "-P", "-m", "gpubuild", "daemon", "start", "--foreground"]
        log_path = launcher.get_log_path(invocation.root, out)
        try:
            address = launcher.launch([*command, *sys.argv[3:]], invocation.root, log_path)
        except launcher.StartError as error:
            if not error.message:
                message = f"the daemon exited with status {error.exit_status}, and wrote no log"
                raise FatalError(log_path, f"{message}; the disk may be full") from None
            console.print_log(error.message)
            return error.exit_status
    console.print_line(f"started: {describe_server(address)}")
    return 0


def _run_in_foreground(arguments: Namespace) -> int:
    for address in _find_servers(create_invocation(arguments)):
        if address.get("kind") != BUILD_SERVER:
            raise FatalError("", f"already running: {describe_server(address)}")
    with contextlib.ExitStack() as cleanup, contextlib.suppress(KeyboardInterrupt):
        session = watch.create_session(arguments, cleanup)
        watch.start_server(session, arguments, cleanup)
        session.idle_tasks.callbacks.append(lambda: _exit_if_project_deleted(session))
        session.run()
    return 0


def _exit_if_project_deleted(session: BuildSession) -> None:
    root = session.project.invocation.root
    if session.idle_tasks.get_idle_time() > _MISSING_ROOT_TIMEOUT and not os.path.isdir(root):
        raise KeyboardInterrupt


def _stop(address: Address, console: Console) -> None:
    launcher.stop_server(address)
    console.print_line(f"stopped: {describe_server(address)}")


def _print_status(address: Address, console: Console) -> None:
    try:
        connection = connect(address, {"request": "status"})
    except TimeoutError:
        raise launcher.create_unresponsive_error(address) from None
    console.print_line(f"running: {describe_server(address)}")
    console.print_line(f"  address file: {address['file']}")
    for message in connection.iter_messages(f"process {address['pid']}") if connection else ():
        if message["event"] == "status":
            counts = [f"{message.get(key)} {key}" for key in ("outputs", "failed", "clients")]
            console.print_line(
                f"  {'building' if message['busy'] else 'idle'}: {', '.join(counts)}"
            )
        elif message["event"] == "diagnostic":
            console.handle_event(message)


def _find_running(root: str) -> list[Address]:
    return list(filter(launcher.is_running, find_addresses(root)))


def _find_servers(invocation: Invocation, with_build_servers: bool = False) -> list[Address]:
    """Return the running servers of the output directory of `invocation`.

    Without `--out`, `with_build_servers` adds every build server of the project: a parent build
    may have started one with an output directory that the user never typed.
    """
    if not (addresses := _find_running(invocation.root)):
        return []
    selects_all = with_build_servers and not invocation.out
    selected = [a for a in addresses if selects_all and a.get("kind") == BUILD_SERVER]
    addresses = [address for address in addresses if address not in selected]
    try:
        out = invocation.out or load(invocation, FileStateCache(invocation.root)).out
    except FatalError:  # an invalid configuration must not prevent stopping a daemon
        addresses = [a for a in addresses if a.get("config") == invocation.config]
        return selected + [a for a in addresses if len(addresses) == 1 or not a.get("out_option")]
    return selected + [a for a in addresses if os.path.realpath(a["out"]) == os.path.realpath(out)]
