"""The interface to the operating system's file events."""

from typing import Protocol

from gpubuild.system.host import IS_LINUX
from gpubuild.watch.debouncer import Debouncer

OPEN_FILE_DEBOUNCE = 3.0  # seconds after which a file that is still open counts as saved
NO_CLOSE_EVENT_DEBOUNCE = 0.05


class Backend(Protocol):
    has_close_events: bool
    can_watch_files: bool

    def watch(self, path: str) -> None:
        """Report events for the entries of the directory `path`. Raise OSError if impossible."""

    def unwatch(self, path: str) -> None: ...

    def flush(self) -> None:
        """Report every event that has occurred so far, if the system allows that."""


def create_backend(debouncer: Debouncer) -> Backend:
    if IS_LINUX:
        from gpubuild.watch.inotify import InotifyBackend

        return InotifyBackend(debouncer)
    from gpubuild.watch.observer import ObserverBackend

    return ObserverBackend(debouncer)
