"""Hands a build over to a running `watch`, daemon or build server."""

import os
from collections.abc import Callable

from gpubuild.config.invocation import Invocation
from gpubuild.daemon.discovery import (
    BUILD_SERVER,
    Address,
    compute_checksum,
    compute_context_checksum,
    describe_server,
    find_addresses,
    get_identity,
    is_server_enabled,
)
from gpubuild.integration.parent_build import export_make_flags, get_make_flags

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.events import BuildCall, BuildOptions, ExitMessage, Listener, Message


def is_own_server(address: Address, invocation: Invocation) -> bool:
    """Each pair of a configuration file and an `--out` option has at most one build server."""
    key = address.get("kind"), address.get("config"), address.get("out_option")
    return key == (BUILD_SERVER, invocation.config, invocation.out)


def find_candidates(invocation: Invocation) -> list[Address]:
    """Return the servers that may accept `invocation`, watchers first."""
    addresses = [a for a in find_addresses(invocation.root) if a.get("identity") == get_identity()]
    watchers = [address for address in addresses if address.get("kind") != BUILD_SERVER]
    return watchers + [
        address
        for address in addresses
        if is_own_server(address, invocation)
        and is_server_enabled()
        and address.get("context") == compute_context_checksum()
    ]


def request_build(
    address: Address,
    invocation: Invocation,
    options: BuildOptions,
    listener: Listener,
    write_log: Callable[[str], object],
) -> ExitMessage | None:
    """Return None unless the server accepts the build and survives until it ends."""
    from gpubuild.daemon.connection import connect

    call = create_build_call(invocation, options, os.getcwd(), export_make_flags(get_make_flags()))
    subject = describe_server(address)
    try:
        connection = connect(address, {"request": "build", "call": dict(call)})
    except TimeoutError:
        write_log(f"gpubuild: warning: {subject}, does not respond; building without it\n")
        return None
    if connection:
        for message in connection.iter_messages(f"{subject}, which may be suspended"):
            if message["event"] == "exit":
                return message
            forward_message(message, listener, write_log)
    return None


def create_build_call(
    invocation: Invocation, options: BuildOptions, directory: str, make_flags: str
) -> BuildCall:
    return {
        **options,
        "identity": get_identity(),
        "invocation": list(invocation),
        "environment": {name: compute_checksum(value) for name, value in os.environ.items()},
        "directory": directory,
        "make_flags": make_flags,
    }


def forward_message(
    message: Message, listener: Listener, write_log: Callable[[str], object]
) -> None:
    match message["event"]:
        case "log":
            write_log(message["text"])
        case "output" | "removed" | "diagnostic" | "progress" | "idle":
            listener(message)
