"""`--exec`: runs the user's command after each build cycle that changed an output."""

import json
import os
import sys
import tempfile
import threading
from functools import partial

from gpubuild.engine.session import BuildSession
from gpubuild.events import DiagnosticEvent, Event
from gpubuild.system.process import ProcessTree


class ExecHook:
    """Cycles that end while the command is running share its next run.

    File names never reach the shell: the command reads them, as events, from its standard input.
    """

    def __init__(self, command: str, session: BuildSession) -> None:
        self._command, self._session = command, session
        self._changes: dict[str, Event] = {}  # the last event for each path
        self._is_first_run = True
        self._process: ProcessTree | None = None

    def handle_event(self, event: Event) -> None:
        if event["event"] == "output" or event["event"] == "removed":
            self._changes[event["path"]] = event
        elif event["event"] == "idle":
            self._start_if_due()

    def close(self) -> None:
        if self._process:
            self._process.close()

    def _start_if_due(self) -> None:
        session = self._session
        if self._process or not session.is_idle or not (self._changes or self._is_first_run):
            return None
        variables = {
            "GPUBUILD_OUT": session.project.config.out,
            "GPUBUILD_OK": "1" if session.get_idle_event()["ok"] else "0",
        }
        try:
            with tempfile.TemporaryFile() as file:  # writing to a pipe would wait for the command
                file.writelines(json.dumps(e).encode() + b"\n" for e in self._changes.values())
                file.seek(0)
                self._process = ProcessTree(
                    self._command,
                    shell=True,
                    stdin=file,
                    stdout=sys.stderr,
                    env=os.environ | variables,
                )
        except OSError as error:
            return session.call_soon(partial(self._warn, f"cannot start: {error.strerror}"))
        self._changes, self._is_first_run = {}, False
        return threading.Thread(
            target=self._wait_for_exit, args=[self._process], daemon=True
        ).start()

    def _wait_for_exit(self, process: ProcessTree) -> None:
        process.wait()
        self._session.call_soon(partial(self._handle_exit, process))

    def _handle_exit(self, process: ProcessTree) -> None:
        process.detach()  # what the command started in the background keeps running
        self._process = None
        if process.returncode:
            self._warn(f"ended with exit status {process.returncode}")
        self._start_if_due()

    def _warn(self, problem: str) -> None:
        message = f"the command of --exec {problem}"
        self._session.bus.notify(
            DiagnosticEvent(event="diagnostic", severity="warning", message=message)
        )
