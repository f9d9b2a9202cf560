"""`Watcher`: the `ChangeSource` of `gpubuild watch` and the daemon. It only reports changes."""

import os
import stat
import time
from collections.abc import Callable, Iterable

from gpubuild.cache.file_state import VARIABLE_PREFIX
from gpubuild.engine.changes import ChangeSet, ChangeSource
from gpubuild.pipeline.input_recorder import MAX_MEGABYTES
from gpubuild.system.files import get_last_write_time
from gpubuild.system.leases import is_write_complete
from gpubuild.watch.backends import (
    NO_CLOSE_EVENT_DEBOUNCE,
    OPEN_FILE_DEBOUNCE,
    Backend,
    create_backend,
)
from gpubuild.watch.debouncer import Debouncer
from gpubuild.watch.directory_watches import DirectoryWatches
from gpubuild.watch.poller import POLLING_DEBOUNCE, Poller

_ROOT_DEBOUNCE = 0.3  # seconds; a root that has reappeared may still be being copied
_EMPTY_FILE_DEBOUNCE = 0.5  # some programs close a file between truncating and writing it
_MIN_RECHECK_DELAY = 0.002
_MIN_SPARE_NAMES = 200  # names that may be tracked needlessly before they are pruned


class Watcher(ChangeSource):
    """`wake` is called, from any thread, when `take_changes` may have something new."""

    is_watching = True

    def __init__(
        self,
        root: str,
        wake: Callable[[], None],
        backend_factory: Callable[[Debouncer], Backend] | None = create_backend,
    ) -> None:
        self._root_prefix = os.path.join(root, "")
        self._debouncer = Debouncer(wake)
        self._poller = Poller(self._debouncer)
        self._backend, backend_error = None, None
        try:
            self._backend = backend_factory(self._debouncer) if backend_factory else None
        except OSError as error:
            backend_error = error
        self._watches = DirectoryWatches(root, self._backend, self._poller)
        self._watches.error = backend_error
        self._debouncer.is_tracked = self._watches.is_tracked
        self._root_deadline = 0.0
        self._max_name_count = 0

    def take_changes(self) -> ChangeSet:
        debouncer, now = self._debouncer, time.monotonic()
        names: set[str] = set()
        if needs_reload := debouncer.has_lost_events:
            debouncer.has_lost_events = False
            names = self._watches.reset()
        paths, timeout = debouncer.take_completed()
        is_root_replaced = False
        if paths:
            names |= self._watches.map_to_names(paths)
            is_being_copied = bool(names) and self._root_deadline > now
            prefixes = tuple(os.path.join(path, "") for path in paths)
            is_root_replaced = is_being_copied or self._root_prefix.startswith(prefixes)
            if is_root_replaced and (is_being_copied or self._has_root_just_changed()):
                self._root_deadline = now + _ROOT_DEBOUNCE
            elif is_root_replaced:  # it was moved here complete, or it is gone
                debouncer.confirm_deletions()
                paths, timeout = debouncer.take_completed()
                names |= self._watches.map_to_names(paths)
        elif 0 < self._max_name_count < len(self._watches):
            needs_reload, self._max_name_count = True, 0  # a reload drops the deleted files
        if is_root_unstable := self._root_deadline > now:
            timeout = min(timeout, self._root_deadline - now)
        has_events = bool(paths) or is_root_replaced
        return ChangeSet(
            frozenset(names), has_events, needs_reload, is_root_replaced, is_root_unstable, timeout
        )

    def _has_root_just_changed(self) -> bool:
        try:
            return abs(time.time() - os.stat(self._root_prefix).st_mtime) < _ROOT_DEBOUNCE
        except OSError:
            return False

    def flush(self) -> None:
        if self._backend:
            self._backend.flush()
        self._debouncer.confirm_deletions()

    def track(self, name: str) -> None:
        if not name.startswith(VARIABLE_PREFIX):
            self._watches.track(name)

    def retain(self, names: Iterable[str]) -> None:
        self._watches.retain(name for name in names if not name.startswith(VARIABLE_PREFIX))
        count = len(self._watches)
        self._max_name_count = count + max(_MIN_SPARE_NAMES, count)

    def has_pending_deletions(self) -> bool:
        return self._debouncer.has_pending_deletions()

    def get_warning(self) -> str | None:
        error = self._watches.error
        return f"polling for changes, since {error.strerror}" if error else None

    def is_save_pending(self, name: str, digest: str | None) -> bool:
        if name.startswith(VARIABLE_PREFIX) or name.endswith("/"):
            return False
        path, ancestors = self._watches.track(name)
        delay = self._get_remaining_debounce(path, digest)
        if self._backend:
            self._backend.flush()
        for polled_path in (path, *ancestors) if path in self._poller else ():
            self._poller.poll(polled_path)
        if delay:
            self._debouncer.request_recheck(path, max(delay, _MIN_RECHECK_DELAY))
        return bool(delay) or self._debouncer.is_pending(path, ancestors)

    def _get_remaining_debounce(self, path: str, digest: str | None) -> float:
        """Decide from the file alone, in seconds: its events may have preceded its watch."""
        try:
            status = os.stat(path)
        except OSError, ValueError:
            return _MIN_RECHECK_DELAY if digest else 0
        age = time.time() - get_last_write_time(status)
        if not (stat.S_ISREG(status.st_mode) and 0 <= age < OPEN_FILE_DEBOUNCE):
            return 0
        is_complete = is_write_complete(path, digest, MAX_MEGABYTES << 20)
        if is_complete is False:  # soon at first, because the close event just precedes the close
            return min(age / 2, OPEN_FILE_DEBOUNCE - age) or _MIN_RECHECK_DELAY
        interval = 0.0
        if not status.st_size:
            interval = _EMPTY_FILE_DEBOUNCE
        elif path in self._poller:
            interval = POLLING_DEBOUNCE
        elif not (is_complete or (self._backend and self._backend.has_close_events)):
            interval = NO_CLOSE_EVENT_DEBOUNCE
        return max(0, interval - age)
