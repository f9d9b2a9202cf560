"""Starts and stops daemons and build servers."""

import contextlib
import json
import os
import time
from collections.abc import Iterator

from gpubuild.config.invocation import Invocation
from gpubuild.daemon.connection import connect
from gpubuild.daemon.discovery import (
    Address,
    compute_checksum,
    compute_context_checksum,
    describe_server,
    find_addresses,
    get_address_directory,
    get_file_prefix,
    get_identity,
    get_server_environment,
)
from gpubuild.daemon.handover import is_own_server
from gpubuild.errors import FatalError
from gpubuild.system.host import IS_WINDOWS
from gpubuild.system.locks import lock_directory
from gpubuild.system.log import SLOW_WAIT, log_wait
from gpubuild.system.process import get_module_command, start_detached

_POLL_INTERVAL = 0.005


class StartError(FatalError):
    """The new process exited before it published its address. `message` is its log."""


@contextlib.contextmanager
def lock_servers() -> Iterator[None]:
    """Stop two processes from starting the same server."""
    directory = get_address_directory()
    os.makedirs(directory, mode=0o700, exist_ok=True)
    lock_file = os.path.join(directory, "lock")
    with lock_directory(directory, lock_file, lambda: log_wait("another gpubuild server to start")):
        yield


def get_log_path(root: str, key: str) -> str:
    name = f"{get_file_prefix(root)}{compute_checksum(key):08x}.log"
    return os.path.join(get_address_directory(), name)


def launch(command: list[str], root: str, log_path: str, **options: object) -> Address:
    """Run the server `command` in the background, and return its address once it is published."""
    old_ids = {address["id"] for address in find_addresses(root)}
    with open(log_path, "wb") as log_file:
        process = start_detached(command, log_file, **options)
    report_time: float | None = time.monotonic() + SLOW_WAIT
    while process.poll() is None:
        for address in find_addresses(root):
            if address["id"] not in old_ids and address.get("kind") != "watch":
                return address
        if report_time and time.monotonic() > report_time:
            report_time = None
            log_wait(f"process {process.pid} to load the project")
        time.sleep(_POLL_INTERVAL)
    with open(log_path, errors="replace") as file:
        error = StartError(log_path, file.read())
    error.exit_status = max(process.returncode, 1)
    raise error


def is_running(address: Address) -> bool:
    """A server that does not respond is suspended, and counts as running."""
    with contextlib.suppress(TimeoutError):
        if not (connection := connect(address, {"request": "status"})):
            return False
        connection.close()
    return True


def stop_server(address: Address) -> None:
    """Return once the server has exited."""
    try:
        connection = connect(address, {"request": "stop"})
    except TimeoutError:
        raise create_unresponsive_error(address) from None
    if connection:  # it ends when the process does
        list(connection.iter_messages(f"process {address['pid']} to exit"))


def create_unresponsive_error(address: Address) -> FatalError:
    advice = "if it is suspended, resume or kill it"
    return FatalError("", f"{describe_server(address)}, does not respond; {advice}")


def start_build_server(
    invocation: Invocation, jobs: int | None, eager_count: int
) -> Address | None:
    """Return the address of a build server for this process, or None if none can be started.

    A server of another version, or with another environment, is replaced. A new one starts
    `eager_count` workers at once.
    """
    context = compute_context_checksum()
    with contextlib.suppress(FatalError, OSError), lock_servers():
        for address in find_addresses(invocation.root):
            if is_own_server(address, invocation):
                is_same_version = address.get("identity") == get_identity()
                if is_same_version and address.get("context") == context and is_running(address):
                    return address
                stop_server(address)
        log_path = get_log_path(invocation.root, f"{invocation.config}\0{invocation.out}")
        settings = json.dumps([invocation, jobs, eager_count, context, log_path])
        return launch(
            [*get_module_command("gpubuild.cli.build_server"), settings],
            invocation.root,
            log_path,
            env=get_server_environment(),
            # Windows cannot delete a directory that is the working directory of a process.
            cwd=os.path.abspath(os.sep) if IS_WINDOWS else None,
        )
    return None
