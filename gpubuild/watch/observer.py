"""File events on Windows and macOS, through watchdog's observer. Neither has a close event."""

import contextlib
import errno
import os
import queue
import threading

from watchdog import events, observers
from watchdog.observers.api import BaseObserver, ObservedWatch

from gpubuild.watch.backends import NO_CLOSE_EVENT_DEBOUNCE
from gpubuild.watch.debouncer import Debouncer

_BATCH_TIMEOUT = 0.02  # seconds; on Windows, the emitter collects events for this long


class ObserverBackend(events.FileSystemEventHandler):
    """A non-recursive FSEvents watch drops the events of subdirectories, and reports only that
    their parent was modified. Such an event is therefore resolved by comparing listings.

    FSEvents does not report lost events either. The session's periodic scan finds those changes.
    """

    has_close_events = can_watch_files = False

    def __init__(self, debouncer: Debouncer, observer: BaseObserver | None = None) -> None:
        self._debouncer = debouncer
        self._observer = observer or observers.Observer(timeout=_BATCH_TIMEOUT)
        self._observer.start()
        self._watches: dict[str, ObservedWatch] = {}
        self._lock = threading.Lock()
        self._subdirectories: dict[str, set[tuple[str, int]]] = {}  # by watched directory

    def watch(self, path: str) -> None:
        with self._lock:
            self._subdirectories[path] = _list_subdirectories(path)
        try:
            self._watches[path] = self._observer.schedule(self, path)
        except queue.Empty:  # on Windows, its reader thread could not open the directory
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path) from None

    def unwatch(self, path: str) -> None:
        with self._lock:
            self._subdirectories.pop(path, None)
        with contextlib.suppress(KeyError, OSError):
            self._observer.unschedule(self._watches.pop(path))

    def flush(self) -> None:
        pass

    def dispatch(self, event: events.FileSystemEvent) -> None:
        path, destination = os.fsdecode(event.src_path), os.fsdecode(event.dest_path)
        if isinstance(event, events.EventsLostEvent):
            self._debouncer.report_lost_events()
        elif event.event_type in ("deleted", "moved"):
            # FSEvents coalesces events, so the path may already exist again.
            self._report_path(path)
            if destination:
                self._debouncer.report_saved(destination)
        elif isinstance(event, events.DirModifiedEvent):
            self._compare_subdirectories(path)
        elif event.event_type in ("created", "modified"):
            self._debouncer.report_writing(path, NO_CLOSE_EVENT_DEBOUNCE)
        elif isinstance(event, events.FileAttribEvent):
            self._debouncer.request_recheck(path, NO_CLOSE_EVENT_DEBOUNCE)

    def _report_path(self, path: str) -> None:
        if os.path.lexists(path):
            self._debouncer.report_writing(path, NO_CLOSE_EVENT_DEBOUNCE)
        else:
            self._debouncer.report_deleted(path)

    def _compare_subdirectories(self, directory: str) -> None:
        with self._lock:
            if (old := self._subdirectories.get(directory)) is None:
                return
            new = self._subdirectories[directory] = _list_subdirectories(directory)
        for name, _ in old ^ new:
            self._report_path(os.path.join(directory, name))


def _list_subdirectories(directory: str) -> set[tuple[str, int]]:
    """Return the name and inode number of each, so that a replaced directory differs too."""
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        return {(e.name, e.inode()) for e in entries if e.is_dir(follow_symlinks=False)}
    return set()
