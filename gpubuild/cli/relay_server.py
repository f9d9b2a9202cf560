"""The build server's side of `daemon/relay.py`: it parses the command line and renders the text."""

import contextlib
import io
import os
from argparse import Namespace
from collections.abc import Iterable
from functools import lru_cache

from gpubuild.cli.arguments import create_invocation
from gpubuild.cli.commands import build
from gpubuild.cli.console import Console
from gpubuild.cli.parser import parse_arguments
from gpubuild.daemon.build_requests import BuildRequests
from gpubuild.daemon.discovery import get_address_directory
from gpubuild.daemon.handover import create_build_call, forward_message
from gpubuild.daemon.relay import EXIT_CHANNEL, SHORTCUT_SUFFIX
from gpubuild.daemon.server import ClientConnection
from gpubuild.engine.working_directory import change_directory
from gpubuild.errors import FatalError
from gpubuild.events import Message, Request

_parse_arguments = lru_cache(lambda argv: parse_arguments(list(argv)))


def handle_command(builds: BuildRequests, client: ClientConnection, request: Request) -> None:
    """Run the `build` command line in `request`. On any error, the client runs it itself."""
    try:
        directory, make_flags, *argv = os.fsdecode(bytes.fromhex(request["call"]["line"])).split(
            "\0"
        )
        if argv[:1] != ["build"]:
            raise ValueError(argv)
        arguments = _parse_arguments(tuple(argv))
        with change_directory(directory):
            invocation = create_invocation(arguments)
    except FatalError, OSError, ValueError, KeyError, TypeError, SystemExit:
        return client.close()
    call = create_build_call(
        invocation, build.create_build_options(arguments), directory, make_flags
    )
    client.set_encoder(_TextEncoder(arguments))
    return builds.submit(client, {"request": "build", "call": dict(call)})


class _TextEncoder:
    """Converts messages to the frames of the text that the client's own console would print."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self._buffers = {1: io.BytesIO(), 2: io.BytesIO()}
        streams = (
            io.TextIOWrapper(buffer, "utf-8", "backslashreplace", write_through=True)
            for buffer in self._buffers.values()
        )
        self._console = Console(arguments, *streams)
        self._console.is_quiet = arguments.quiet

    def __call__(self, messages: Iterable[Message]) -> bytes:
        frames = [b"1 0\n"]  # so that a heartbeat, which prints nothing, still arrives
        for message in messages:
            forward_message(message, self._console.handle_event, self._console.print_log)
            if message["event"] == "exit":
                build.print_inputs(message, self._arguments, self._console)
            for channel, buffer in self._buffers.items():
                if data := buffer.getvalue():
                    frames.append(b"%d %d\n%s" % (channel, len(data), data))
                    buffer.truncate(buffer.seek(0))
            if message["event"] == "exit":
                frames.append(b"%d %d\n" % (EXIT_CHANNEL, message["status"]))
        return b"".join(frames)


def delete_shortcuts(server_id: str) -> None:
    with contextlib.suppress(OSError), os.scandir(get_address_directory()) as entries:
        for entry in (entry for entry in entries if entry.name.endswith(SHORTCUT_SUFFIX)):
            with open(entry, "rb") as file:
                is_own = file.read().endswith(server_id.encode())
            if is_own:
                os.unlink(entry)
