"""The socket, in a thread of its own. It admits only clients with the token, and never blocks."""

import asyncio
import contextlib
import hmac
import json
import secrets
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Protocol

import msgspec

from gpubuild.daemon.discovery import HOST
from gpubuild.events import Message, Request

MAX_FIRST_LINE_BYTES = 1 << 16
MAX_LINE_BYTES = 16 << 20
MAX_BACKLOG_BYTES = 4 << 20
_AUTHENTICATION_TIMEOUT = 2.0
_MAX_UNAUTHENTICATED = 64


type Encoder = Callable[[Iterable[Message]], bytes]


def _encode_json_lines(messages: Iterable[Message]) -> bytes:
    return "".join(json.dumps(message) + "\n" for message in messages).encode()


class ClientConnection:
    """An authenticated client. Any thread may send to it, and sending never blocks."""

    def __init__(self, loop: asyncio.AbstractEventLoop, writer: asyncio.StreamWriter) -> None:
        self._loop, self._writer = loop, writer
        self._backlog_limit = MAX_BACKLOG_BYTES
        self._encode: Encoder = _encode_json_lines
        self.request_count = 0

    def set_encoder(self, encode: Encoder) -> None:
        """Use `encode` for the messages that are sent after this call."""
        self._loop.call_soon_threadsafe(setattr, self, "_encode", encode)

    def send(self, messages: Iterable[Message], is_state: bool = False) -> None:
        """With `is_state`, `messages` do not count toward the backlog, whatever their size."""
        self._loop.call_soon_threadsafe(self._write, messages, is_state)

    def repeat(self, interval: float, callback: Callable[[], None]) -> None:
        """Run `callback` in the socket's thread every `interval` seconds, while connected."""

        def run_callback() -> None:
            if not self._writer.transport.is_closing():
                callback()
                self._loop.call_later(interval, run_callback)

        self._loop.call_soon_threadsafe(self._loop.call_later, interval, run_callback)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._writer.close)

    def _write(self, messages: Iterable[Message], is_state: bool) -> None:
        transport = self._writer.transport
        if transport.get_write_buffer_size() > self._backlog_limit:
            transport.abort()  # it receives the current state when it reconnects
        if not transport.is_closing():
            data = self._encode(messages)
            self._backlog_limit += len(data) * is_state
            transport.write(data)


class Handler(Protocol):
    """Its methods are called in the socket's thread."""

    def handle_request(self, client: ClientConnection, request: Request) -> None: ...
    def handle_disconnect(self, client: ClientConnection) -> None: ...


class Server:
    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self.token = secrets.token_hex(32)
        self._unauthenticated: dict[asyncio.StreamWriter, None] = {}
        listener = socket.create_server((HOST, 0))
        self.port: int = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, sock=listener)
        )
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A client that sends anything invalid is disconnected, with no explanation."""
        requests, client = _read_requests(reader), ClientConnection(self._loop, writer)
        with contextlib.suppress(OSError, ValueError, RecursionError):
            request = await self._authenticate(requests, writer)
            while request:
                client.request_count += 1
                self._handler.handle_request(client, request)
                request = await anext(requests, None)
        writer.transport.abort()
        if client.request_count:
            self._handler.handle_disconnect(client)

    async def _authenticate(
        self, requests: AsyncIterator[Request], writer: asyncio.StreamWriter
    ) -> Request | None:
        if len(self._unauthenticated) >= _MAX_UNAUTHENTICATED:  # so that none can block the others
            oldest = next(iter(self._unauthenticated))
            del self._unauthenticated[oldest]
            oldest.transport.abort()
        self._unauthenticated[writer] = None
        try:
            async with asyncio.timeout(_AUTHENTICATION_TIMEOUT):
                request = await anext(requests, None)
        finally:
            self._unauthenticated.pop(writer, None)
        token = request.get("token", "") if request else ""
        return request if hmac.compare_digest(token.encode(), self.token.encode()) else None


async def _read_requests(reader: asyncio.StreamReader) -> AsyncIterator[Request]:
    """The first line, which is not yet authenticated, has a lower size limit than the others."""
    buffer, limit = bytearray(), MAX_FIRST_LINE_BYTES
    while len(buffer) < limit and (data := await reader.read(limit - len(buffer))):
        buffer += data
        if b"\n" in data:
            *lines, buffer = buffer.split(b"\n")
            for line in lines:
                # `json`, unlike msgspec, accepts the surrogates of a path that is not UTF-8.
                yield msgspec.convert(json.loads(line), Request)
            limit = MAX_LINE_BYTES
