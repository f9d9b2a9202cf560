"""Tracks which saves are in progress, and which are complete.

A save is complete when the file is closed or renamed into place. Any other event only shows that
a save may be in progress, and counts once its path has had no event for a debounce interval.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable

# A deletion waits for the others of its burst, and for an editor to create the new file.
DELETION_INTERVAL, MAX_DELETION_DELAY = 0.25, 5.0
# Many deletions may be part of deleting the project, with pauses in untracked directories.
MASS_DELETION_COUNT, MASS_DELETION_INTERVAL = 20, 1.0


class Debouncer:
    """Any thread may report to it. `wake` notifies the thread that calls `take_completed`."""

    def __init__(
        self, wake: Callable[[], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._wake, self._clock = wake, clock
        self._lock = threading.Lock()
        self._deadlines: dict[str, float] = {}  # by path
        self._deleted: set[str] = set()
        self._first_deletion_time = self._deletion_deadline = 0.0
        self.is_tracked: Callable[[str], bool] = lambda path: True
        self.has_lost_events = False

    def report_saved(self, path: str) -> None:
        self.report_writing(path, 0)

    def report_writing(self, path: str, interval: float) -> None:
        """The save of `path` counts as complete after `interval` seconds with no further event."""
        with self._lock:
            deadline = self._clock() + interval
            is_sooner = deadline < self._deadlines.get(path, math.inf)
            self._deadlines[path] = deadline
            self._deleted.discard(path)
        if is_sooner:
            self._wake()

    def request_recheck(self, path: str, delay: float = 0) -> None:
        """Report `path` after `delay` seconds, unless an event for it is already pending."""
        with self._lock:
            if path not in self._deleted:
                self._deadlines.setdefault(path, self._clock() + delay)
        self._wake()

    def report_deleted(self, path: str) -> None:
        if not self.is_tracked(path):  # such as an editor's temporary file
            return self.report_saved(path)
        with self._lock:
            now = self._clock()
            if not self._deleted:
                self._first_deletion_time = now
            self._deadlines.pop(path, None)
            self._deleted.add(path)
            is_mass_deletion = len(self._deleted) >= MASS_DELETION_COUNT
            interval = MASS_DELETION_INTERVAL if is_mass_deletion else DELETION_INTERVAL
            self._deletion_deadline = min(
                now + interval, self._first_deletion_time + MAX_DELETION_DELAY
            )
        return self._wake()

    def report_lost_events(self) -> None:
        self.has_lost_events = True
        self._wake()

    def confirm_deletions(self) -> None:
        with self._lock:
            self._deletion_deadline = 0

    def has_pending_deletions(self) -> bool:
        return bool(self._deleted)

    def is_pending(self, path: str, ancestors: Iterable[str] = ()) -> bool:
        """Return True if a save of `path`, or a deletion of it or of `ancestors`, is pending."""
        with self._lock:
            is_deleted = path in self._deleted or not self._deleted.isdisjoint(ancestors)
            return is_deleted or self._deadlines.get(path, 0) > self._clock()

    def take_completed(self) -> tuple[list[str], float]:
        """Return the paths whose saves are complete, and the seconds until the next will be."""
        with self._lock:
            now = self._clock()
            paths = [path for path, deadline in self._deadlines.items() if deadline <= now]
            for path in paths:
                del self._deadlines[path]
            if self._deletion_deadline <= now:
                paths += self._deleted
                self._deleted = set()
            deletion_deadline = self._deletion_deadline if self._deleted else math.inf
            return paths, min([deletion_deadline, *self._deadlines.values()]) - now
