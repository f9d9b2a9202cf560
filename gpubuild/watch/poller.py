"""Detects changes by polling, where the operating system does not report them."""

import os
import stat
import threading
import time
from collections.abc import Container
from typing import NamedTuple

from gpubuild.system.files import get_file_signature
from gpubuild.watch.debouncer import Debouncer

POLLING_DEBOUNCE = 0.4  # seconds for which a file must stay unchanged
_MIN_INTERVAL = 0.25
_CPU_SHARE = 0.006
_COARSEST_TICK = 2.0  # a second write within one tick of a drive's clock may leave no trace


class _Status(NamedTuple):
    signature: tuple[int, ...]
    is_recent: bool = False


type _State = _Status | frozenset[str] | None


class Poller:
    """Polls only the tracked paths. For one that ends in a separator, it polls the listing."""

    def __init__(self, debouncer: Debouncer) -> None:
        self._debouncer = debouncer
        self._lock = threading.Lock()
        self._states: dict[str, _State] = {}
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __contains__(self, path: str) -> bool:
        return path in self._states

    def track(self, path: str) -> None:
        with self._lock:
            if path not in self._states:
                self._states[path] = _read_state(path)
        if not self._thread.ident:
            self._thread.start()

    def untrack(self, path: str) -> None:
        with self._lock:
            self._states.pop(path, None)

    def retain(self, paths: Container[str]) -> None:
        with self._lock:
            self._states = {path: state for path, state in self._states.items() if path in paths}

    def _run(self) -> None:
        while True:
            start_time = time.thread_time()
            for path in list(self._states):
                self.poll(path)
            time.sleep(max(_MIN_INTERVAL, (time.thread_time() - start_time) / _CPU_SHARE))

    def poll(self, path: str) -> None:
        with self._lock:
            if path not in self._states:
                return
            old, new = self._states[path], _read_state(path)
            self._states[path] = new
            if old == new:
                return
            if isinstance(old, frozenset) and isinstance(new, frozenset):
                for name in old ^ new:
                    self._report(path + name, exists=name in new)
            elif isinstance(old, _Status) and isinstance(new, _Status) and old[0] == new[0]:
                self._debouncer.request_recheck(path)
            else:
                self._report(path, exists=new is not None)

    def _report(self, path: str, exists: bool) -> None:
        if exists:
            self._debouncer.report_writing(path, POLLING_DEBOUNCE)
        else:
            self._debouncer.report_deleted(path)


def _read_state(path: str) -> _State:
    try:
        if path.endswith(os.sep):
            return frozenset(os.listdir(path))
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            return _Status((status.st_ino, status.st_mode))
        is_recent = time.time() - status.st_mtime < _COARSEST_TICK
        return _Status(get_file_signature(path, status), is_recent)
    except OSError, ValueError:
        return frozenset() if path.endswith(os.sep) else None
