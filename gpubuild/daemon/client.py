"""A hot-reload client for engines written in Python.

client = Client("path/to/project")
while running:
    if reload := client.poll():
        for path in reload.outputs:
            swap(path, (reload.out / path).read_bytes())
"""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from gpubuild.daemon.connection import Connection
from gpubuild.daemon.discovery import BUILD_SERVER, Address, find_addresses, read_address

_RECONNECT_INTERVAL = 0.25  # seconds


@dataclass
class Reload:
    """The changes since the previous `Reload`. Paths are relative to `out`.

    `ready` is True if the prioritized outputs are current and the build cycle is still running.
    """

    out: Path
    outputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # manifest entries, by path
    removed: set[str] = field(default_factory=set)
    diagnostics: list[dict[str, Any]] = field(default_factory=list)
    ok: bool = True
    ready: bool = False


class Client:
    """Follows the `watch` or daemon of `project`, whenever one is running.

    `out` selects one of several. `address_file` replaces both `project` and `out`.
    """

    def __init__(
        self,
        project: str | Path = ".",
        out: str | Path | None = None,
        address_file: str | Path | None = None,
    ) -> None:
        self._root = os.path.realpath(project)
        self._out, self._address_file = out and os.path.realpath(out), address_file
        self._connection: Connection | None = None
        self._reconnect_time = 0.0
        self._reload = Reload(Path())
        self._reported_paths: set[str] = set()  # the outputs that the caller knows
        self._priority_paths: list[str] = []

    def prioritize(self, paths: Iterable[str]) -> None:
        """Name the outputs that the engine has loaded, replacing any previous list.

        After a save they are built first, and `poll` returns once they are current.
        """
        self._priority_paths = list(paths)
        self._send_priorities()

    def poll(self, timeout: float = 0) -> Reload | None:
        """Return the changes at the next `ready` or `idle` event, or None after `timeout` seconds.

        The first result of each connection has every output, and those removed in between.
        """
        deadline = time.monotonic() + timeout
        while True:
            remaining = max(0, deadline - time.monotonic())
            if not (connection := self._connection or self._connect()):
                if not remaining:
                    return None
                time.sleep(min(remaining, _RECONNECT_INTERVAL))
                continue
            try:
                message = connection.receive(remaining)
            except OSError:
                self.close()
                continue
            if message is None:
                return None
            if reload := self._add_event(dict(message)):
                return reload

    def _add_event(self, event: dict[str, Any]) -> Reload | None:
        reload = self._reload
        match kind := event.pop("event"):
            case "output":
                if reload.outputs.get(event["path"], {}).get("interface_changed"):
                    event["interface_changed"] = True  # relative to what the engine has loaded
                reload.outputs[event["path"]] = event
                reload.removed.discard(event["path"])
            case "removed":
                reload.outputs.pop(event["path"], None)
                reload.removed.add(event["path"])
            case "diagnostic":
                reload.diagnostics.append(event)
            case "ready" | "idle":
                reload.ok, reload.ready = event.get("ok", True), kind == "ready"
                self._reload = Reload(reload.out)
                self._reported_paths.difference_update(reload.removed)
                self._reported_paths.update(reload.outputs)
                return reload
        return None

    def _connect(self) -> Connection | None:
        if time.monotonic() < self._reconnect_time:
            return None
        for address in self._find_addresses():
            try:
                self._connection = Connection(address, {"request": "events"})
            except OSError:
                continue
            out = Path(self._connection.hello["out"])
            self._reload = Reload(out, removed=set(self._reported_paths))
            if self._priority_paths:
                self._send_priorities()
            break
        self._reconnect_time = time.monotonic() + _RECONNECT_INTERVAL
        return self._connection

    def _send_priorities(self) -> None:
        try:
            if self._connection:
                self._connection.send({"request": "prioritize", "paths": self._priority_paths})
        except OSError:
            self.close()

    def _find_addresses(self) -> list[Address]:
        if self._address_file:
            return list(filter(None, [read_address(os.fspath(self._address_file))]))
        return [
            address
            for address in find_addresses(self._root)
            if address.get("kind") != BUILD_SERVER
            and (not self._out or os.path.realpath(address["out"]) == self._out)
        ]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
