"""The client's side of the socket."""

import _socket  # importing `socket` takes as long as a whole exchange
import contextlib
import json
import os
from collections.abc import Iterator

from gpubuild.daemon.discovery import HOST, RESPONSE_TIMEOUT, Address
from gpubuild.system.host import is_process_running

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.events import HelloMessage, Message, Request


class Connection:
    """Sends `request`. Raises OSError if the server of `address` is not there."""

    def __init__(self, address: Address, request: Request) -> None:
        self._buffer, self._lines = b"", iter(list[bytes]())
        self._socket = _socket.socket()
        try:
            self._socket.settimeout(RESPONSE_TIMEOUT)
            self._socket.connect((HOST, address["port"]))
            self.send({**request, "token": address["token"]})
            if not (hello := self.receive(RESPONSE_TIMEOUT)):
                raise TimeoutError("the server does not respond")
            if hello["event"] != "hello" or hello.get("id") != address["id"]:
                raise ConnectionError("another program has the server's port")
            self.hello: HelloMessage = hello
        except OSError:
            self.close()
            raise

    def send(self, request: Request) -> None:
        self._socket.settimeout(RESPONSE_TIMEOUT)
        self._socket.sendall(json.dumps(request).encode() + b"\n")

    def receive(self, timeout: float | None = None) -> Message | None:
        """Return the next message, or None if none arrives within `timeout` seconds."""
        while (line := next(self._lines, None)) is None:
            self._socket.settimeout(timeout)
            try:
                data = self._socket.recv(1 << 20)
            except TimeoutError, BlockingIOError:
                return None
            if not data:
                raise ConnectionError("the server has closed the connection")
            *lines, self._buffer = (self._buffer + data).split(b"\n")
            self._lines = iter(lines)
        with contextlib.suppress(ValueError):
            message: Message = json.loads(line)
            if isinstance(message, dict) and "event" in message:
                return message
        raise ConnectionError("the server does not use gpubuild's protocol")

    def iter_messages(self, subject: str) -> Iterator[Message]:
        """Yield messages until the server closes the connection. Log a long wait for `subject`."""
        timeout: float | None = RESPONSE_TIMEOUT
        with contextlib.closing(self):
            while True:
                try:
                    message = self.receive(timeout)
                except OSError:
                    return
                if message:
                    yield message
                else:
                    from gpubuild.system.log import log_wait

                    log_wait(subject)
                    timeout = None

    def close(self) -> None:
        self._socket.close()


def connect(address: Address, request: Request) -> Connection | None:
    """Return None if the server has exited. Raise TimeoutError if it does not respond."""
    try:
        return Connection(address, request)
    except (OSError, OverflowError) as error:
        if not is_process_running(address["pid"]):
            with contextlib.suppress(OSError):
                os.unlink(address["file"])
        elif isinstance(error, TimeoutError):
            raise
    return None
