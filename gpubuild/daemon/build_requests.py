"""Runs the builds that clients hand over, one at a time."""

import contextlib
import json
import os
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from gpubuild.config.invocation import Invocation
from gpubuild.daemon.compatibility import find_incompatibility, parse_invocation
from gpubuild.daemon.server import ClientConnection
from gpubuild.engine.noop_summary import collect_file_states
from gpubuild.engine.session import BuildSession
from gpubuild.engine.working_directory import change_directory
from gpubuild.errors import FatalError, get_exit_status
from gpubuild.events import (
    BuildCall,
    Event,
    ExitMessage,
    LogMessage,
    Message,
    RefusedMessage,
    Request,
    SignalMessage,
    create_error_event,
    create_idle_event,
)
from gpubuild.integration.parent_build import ParentBuildFiles
from gpubuild.system.log import SLOW_WAIT

_PROGRESS_INTERVAL = 0.1
_HEARTBEAT_INTERVAL = 0.5


@dataclass
class _Build:
    client: ClientConnection
    call: BuildCall
    parent_files: ParentBuildFiles
    compiled_count: int  # since the request
    written_count: int = 0
    progress_time: float = 0.0
    sent_diagnostics: set[str] = field(default_factory=set)
    resources: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)


def refuse_request(client: ClientConnection, reason: str) -> None:
    client.send([RefusedMessage(event="refused", reason=reason)])
    client.close()


class BuildRequests:
    """`take_log` returns the text that the server has logged since its previous call."""

    def __init__(self, session: BuildSession, take_log: Callable[[], str]) -> None:
        self._session, self._take_log = session, take_log
        self._waiting: deque[tuple[ClientConnection, Request]] = deque()
        self._build: _Build | None = None

    def submit(self, client: ClientConnection, request: Request) -> None:
        """Queue `request`. Any thread may call this."""
        report_time: float | None = time.monotonic() + SLOW_WAIT

        def send_heartbeat() -> None:
            nonlocal report_time
            client.send([SignalMessage(event="heartbeat")])
            if (build := self._build) and build.client is client:
                self._forward_log(client)
            elif report_time and time.monotonic() > report_time:
                report_time, text = (
                    None,
                    f"gpubuild: waiting for a build in process {os.getpid()}\n",
                )
                client.send([LogMessage(event="log", text=text)])

        client.repeat(_HEARTBEAT_INTERVAL, send_heartbeat)
        self._waiting.append((client, request))
        self._session.call_soon(self._start_next)

    def cancel(self, client: ClientConnection) -> None:
        """A build server writes only on request, so it stops when `client` is interrupted."""
        for item in [item for item in list(self._waiting) if item[0] is client]:
            self._waiting.remove(item)
        if self._build and self._build.client is client and not self._session.is_watching:
            self._session.cancel_build()

    def _start_next(self) -> None:
        while self._waiting and not self._build:
            client, request = self._waiting.popleft()
            try:
                call = msgspec.convert(request.get("call"), BuildCall)
                invocation = parse_invocation(call["invocation"])
            except ValueError as error:
                refuse_request(client, f"the call is malformed: {error}")
                continue
            if reason := find_incompatibility(call, invocation, self._session):
                refuse_request(client, reason)
            else:
                self._start(client, call, invocation)

    def _start(self, client: ClientConnection, call: BuildCall, invocation: Invocation) -> None:
        session = self._session
        try:
            with change_directory(call["directory"]):
                parent_files = ParentBuildFiles(call)
        except FatalError, OSError:  # the caller meets the same error, and reports it
            return refuse_request(client, "the stamp or the depfile cannot be written")
        self._build = build = _Build(client, call, parent_files, -session.bus.compiled_count)
        if session.is_watching:
            self._take_log()  # it concerns earlier cycles
            return session.request_build(self._finish)
        build.resources.enter_context(session.executor.limit(call["jobs"], call["make_flags"]))
        session.fails_fast = call["fail_fast"]
        session.scheduler.checks_interfaces = call["checks_interfaces"]
        return session.request_build(self._finish, invocation)

    def handle_event(self, event: Event) -> None:
        if not (build := self._build):
            return
        if event["event"] == "idle":
            build.compiled_count += event["compiled"]
        elif event["event"] == "diagnostic":
            if not self._session.is_watching:  # a later save could make a watcher's obsolete
                build.sent_diagnostics.add(json.dumps(event))
                build.client.send([event], is_state=True)
        elif event["event"] != "progress":
            build.written_count += event["event"] == "output"
            build.client.send([event], is_state=True)
        elif time.monotonic() - build.progress_time > _PROGRESS_INTERVAL:
            build.progress_time = time.monotonic()
            build.client.send([event])

    def _finish(self) -> None:
        session, build = self._session, self._build
        assert build
        build.resources.close()
        counts = build.compiled_count, build.written_count
        diagnostics = session.get_diagnostics(with_notices=session.is_watching)
        idle, status, inputs = session.get_idle_event(*counts), session.get_exit_status(), None
        error = session.reloader.error
        try:
            inputs = self._write_parent_files(build, is_ok=status == 0)
        except (FatalError, OSError) as write_error:
            error = error or write_error
        if error:  # as without a server, nothing else is reported
            diagnostics, status = [create_error_event(error)], get_exit_status(error)
            idle = create_idle_event(*counts, has_error=True)
        out = session.project.config.out
        messages: list[Message] = [
            d for d in diagnostics if json.dumps(d) not in build.sent_diagnostics
        ]
        messages += [idle, ExitMessage(event="exit", status=status, out=out, inputs=inputs)]
        self._forward_log(build.client)
        build.client.send(messages, is_state=True)
        build.client.close()
        self._build = None
        if self._waiting:
            session.call_soon(self._start_next)

    def _write_parent_files(self, build: _Build, is_ok: bool) -> list[str] | None:
        if not build.parent_files.is_required:
            return None
        session, project = self._session, self._session.project
        with change_directory(build.call["directory"]):
            if session.get_errors():
                build.parent_files.discard()
                return None
            states, _ = collect_file_states(session.scheduler)
            inputs = build.parent_files.write(
                project.invocation.root, project.config.out, states, is_ok
            )
        return inputs if build.call["list_inputs"] else None

    def _forward_log(self, client: ClientConnection) -> None:
        if text := self._take_log():
            client.send([LogMessage(event="log", text=text)], is_state=True)
