"""The shortest path of `gpubuild build`: it sends its command line to the build server, and copies
the text that comes back.

Importing argparse, json and their dependencies takes longer than the server needs for an edit. So
a handover leaves a shortcut file, named after the command line and the caller's context, and the
next such call needs only that file. After the greeting, each reply is a line with a channel and a
number: that many bytes follow for channel 1 or 2, and for channel 0 it is the exit status.
"""

import os
import sys

from gpubuild.daemon.discovery import (
    HOST,
    RESPONSE_TIMEOUT,
    Address,
    compute_checksum,
    compute_context_checksum,
    get_address_directory,
    get_identity,
    is_server_enabled,
)
from gpubuild.integration.parent_build import export_make_flags, get_make_flags, is_make_dry_run

SHORTCUT_SUFFIX = ".shortcut"
EXIT_CHANNEL = 0


def relay_command(argv: list[str]) -> int | None:
    """Return the exit status, or None if the command must run in the ordinary way."""
    if not is_server_enabled() or os.isatty(1) or os.isatty(2) or is_make_dry_run():
        return None
    try:
        with open(_get_shortcut_path(argv), "rb", buffering=0) as file:
            port, token, server_id = file.read().split()
        return _exchange(int(port), token, server_id, argv)
    except KeyboardInterrupt:
        return 130
    except OSError, ValueError, OverflowError:
        return None


def save_shortcut(argv: list[str], address: Address) -> None:
    """Let the next call with `argv` and the same context go straight to the server `address`."""
    import contextlib

    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    with (
        contextlib.suppress(OSError),
        open(os.open(_get_shortcut_path(argv), flags, 0o600), "w") as file,
    ):
        file.write(f"{address['port']} {address['token']} {address['id']}")


def _get_shortcut_path(argv: list[str]) -> str:
    checksums = compute_context_checksum(), compute_checksum(ascii((get_identity(), argv)))
    return os.path.join(
        get_address_directory(), "{:08x}{:08x}".format(*checksums) + SHORTCUT_SUFFIX
    )


def _exchange(port: int, token: bytes, server_id: bytes, argv: list[str]) -> int | None:
    import _socket

    command = os.fsencode(
        "\0".join([os.getcwd(), export_make_flags(get_make_flags()), *argv])
    ).hex()
    request = b'{"token": "%s", "request": "command", "call": {"line": "%s"}}\n' % (
        token,
        command.encode(),
    )
    connection = _socket.socket()
    try:
        connection.settimeout(RESPONSE_TIMEOUT)
        connection.connect((HOST, port))
        connection.sendall(request)
        buffer, is_greeted = b"", False
        while data := connection.recv(1 << 20):
            buffer += data
            while b"\n" in buffer:
                header, _, rest = buffer.partition(b"\n")
                if not is_greeted:
                    if server_id not in header:  # another program has the port
                        return None
                    buffer, is_greeted = rest, True
                    continue
                channel, number = map(int, header.split())
                if channel == EXIT_CHANNEL:
                    return number
                if len(rest) < number:
                    break
                stream = (sys.stdout if channel == 1 else sys.stderr).buffer
                stream.write(rest[:number])
                stream.flush()
                buffer = rest[number:]
        return None
    finally:
        connection.close()
