"""Connects a `BuildSession` to the socket, and dispatches the requests of its clients."""

import logging
import os
import secrets
from collections import deque
from collections.abc import Callable
from functools import partial

from gpubuild import __version__
from gpubuild.daemon.address_files import AddressFiles
from gpubuild.daemon.build_requests import BuildRequests, refuse_request
from gpubuild.daemon.discovery import Address, get_identity
from gpubuild.daemon.server import ClientConnection, Server
from gpubuild.daemon.subscribers import Subscribers
from gpubuild.engine.session import BuildSession
from gpubuild.errors import describe_unknown
from gpubuild.events import Event, HelloMessage, Request, StatusMessage
from gpubuild.system.host import terminate_main_thread
from gpubuild.system.log import get_logger

_REQUEST_NAMES = "events", "prioritize", "build", "status", "stop"


class _LogBuffer(logging.Handler):
    """Keeps the latest records of the `gpubuild` logger for the caller of a build."""

    def __init__(self) -> None:
        super().__init__()
        self._lines = deque[str](maxlen=100)
        self.setFormatter(get_logger().handlers[0].formatter)
        get_logger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record) + "\n")

    def take_text(self) -> str:
        lines, self._lines = self._lines, deque(maxlen=100)
        return "".join(lines)


def stop_session(session: BuildSession) -> None:
    """Interrupt the main thread as Ctrl-C would. Any thread may call this."""
    terminate_main_thread()
    session.executor.wake()


class RequestHandler:
    """Serves `session`, in whose thread the requests run. `details` join the address files."""

    def __init__(
        self, session: BuildSession, details: Address, take_log: Callable[[], str] | None = None
    ) -> None:
        self._session, self._details = session, details
        self.id, self._out = secrets.token_hex(16), session.project.config.out
        self._subscribers = Subscribers(session)
        self._builds = BuildRequests(session, take_log or _LogBuffer().take_text)
        self.handle_command: Callable[[BuildRequests, ClientConnection, Request], None] | None = (
            None
        )
        self._server = Server(self)
        self.address_files = AddressFiles(self._get_address)
        session.bus.listeners.insert(0, self._handle_event)  # an engine's latency matters most

    def _get_address(self) -> Address:
        invocation = self._session.reloader.invocation
        return {
            "port": self._server.port,
            "token": self._server.token,
            "id": self.id,
            "pid": os.getpid(),
            "root": invocation.root,
            "out": self._out,
            "config": invocation.config,
            "out_option": invocation.out,
            "identity": get_identity(),
            **self._details,
        }

    def handle_request(self, client: ClientConnection, request: Request) -> None:
        if client.request_count == 1:
            client.send(
                [HelloMessage(event="hello", version=__version__, id=self.id, out=self._out)]
            )
        call_soon = self._session.call_soon
        match request["request"]:
            case "events":
                call_soon(partial(self._subscribers.add, client))
            case "prioritize":
                call_soon(partial(self._subscribers.prioritize, client, request.get("paths", [])))
            case "build":
                self._builds.submit(client, request)
            case "command" if self.handle_command:
                call_soon(partial(self.handle_command, self._builds, client, request))
            case "status":
                call_soon(partial(self._send_status, client))
            case "stop":  # the connection ends with the process
                stop_session(self._session)
            case name:
                refuse_request(client, describe_unknown("request", name[:100], _REQUEST_NAMES))

    def handle_disconnect(self, client: ClientConnection) -> None:
        self._session.call_soon(partial(self._subscribers.remove, client))
        self._session.call_soon(partial(self._builds.cancel, client))

    def _send_status(self, client: ClientConnection) -> None:
        session = self._session
        status = StatusMessage(
            event="status",
            busy=not session.is_idle,
            failed=session.get_idle_event()["failed"],
            outputs=len(session.scheduler.outputs.entries),
            clients=len(self._subscribers),
        )
        client.send([status, *session.get_diagnostics()], is_state=True)
        client.close()

    def _handle_event(self, event: Event) -> None:
        if self._out != self._session.scheduler.outputs.path:  # the clients' state is invalid
            self._out = self._session.scheduler.outputs.path
            self.address_files.renew()
            self._subscribers.disconnect_all()
        self._subscribers.handle_event(event)
        self._builds.handle_event(event)
