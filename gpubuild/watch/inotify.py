"""File events on Linux, read directly from the inotify queue through watchdog's bindings.

watchdog's observer holds events for 500 ms after a move out of the tree, needs a thread for each
directory, and cannot report when it has delivered everything.
"""

import contextlib
import ctypes
import errno
import os
import select
import stat
import struct
import threading

from watchdog.observers import inotify_c
from watchdog.observers.inotify_c import InotifyConstants as Flags

from gpubuild.watch.backends import OPEN_FILE_DEBOUNCE
from gpubuild.watch.debouncer import Debouncer

_EVENT_HEADER = struct.Struct("iIII")
_WATCH_MASK = (
    Flags.IN_CLOSE_WRITE | Flags.IN_MODIFY | Flags.IN_ATTRIB | Flags.IN_CREATE | Flags.IN_MOVE
    | Flags.IN_DELETE | Flags.IN_DELETE_SELF | Flags.IN_MOVE_SELF | Flags.IN_EXCL_UNLINK
)  # fmt: skip


class InotifyBackend:
    has_close_events = can_watch_files = True

    def __init__(self, debouncer: Debouncer) -> None:
        self._debouncer = debouncer
        self._queue = _check_result(inotify_c.inotify_init())
        os.set_blocking(self._queue, False)
        os.set_inheritable(self._queue, False)
        self._lock = threading.Lock()
        self._descriptors: dict[str, int] = {}  # by path
        self._paths: dict[int, set[str]] = {}  # a renamed directory or a hard link has several
        threading.Thread(target=self._listen, daemon=True).start()

    def watch(self, path: str) -> None:
        with self._lock:
            result = inotify_c.inotify_add_watch(self._queue, os.fsencode(path), _WATCH_MASK)
            self._descriptors[path] = _check_result(result)
            self._paths.setdefault(result, set()).add(path)

    def unwatch(self, path: str) -> None:
        with self._lock:
            descriptor = self._descriptors.pop(path)
            self._paths[descriptor].remove(path)
            if not self._paths[descriptor]:
                del self._paths[descriptor]
                inotify_c.inotify_rm_watch(self._queue, inotify_c.WatchDescriptor(descriptor))

    def _listen(self) -> None:
        poller = select.poll()
        poller.register(self._queue, select.POLLIN)
        while poller.poll():
            self.flush()

    def flush(self) -> None:
        with self._lock, contextlib.suppress(BlockingIOError):
            while data := os.read(self._queue, 1 << 16):
                offset = 0
                while offset < len(data):
                    descriptor, mask, _, length = _EVENT_HEADER.unpack_from(data, offset)
                    offset += _EVENT_HEADER.size + length
                    name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
                    if mask & (Flags.IN_Q_OVERFLOW | Flags.IN_UNMOUNT):
                        self._debouncer.report_lost_events()
                    for path in self._paths.get(descriptor, ()):
                        self._report(os.path.join(path, name) if name else path, mask)

    def _report(self, path: str, mask: int) -> None:
        debouncer = self._debouncer
        if mask & (Flags.IN_DELETE | Flags.IN_MOVED_FROM):
            debouncer.report_deleted(path)
        elif mask & (Flags.IN_DELETE_SELF | Flags.IN_MOVE_SELF):
            (debouncer.report_saved if os.path.lexists(path) else debouncer.report_deleted)(path)
        elif mask & Flags.IN_ATTRIB:
            # A watched directory's attributes matter only if it has become unreadable.
            is_watched_directory = mask & Flags.IN_ISDIR and path in self._descriptors
            if not (is_watched_directory and os.access(path, os.R_OK | os.X_OK)):
                debouncer.request_recheck(path)
        elif mask & Flags.IN_MODIFY or (mask & Flags.IN_CREATE and _expects_close_event(path)):
            debouncer.report_writing(path, OPEN_FILE_DEBOUNCE)
        elif not mask & Flags.IN_IGNORED:
            debouncer.report_saved(path)


def _check_result(result: int) -> int:
    if result >= 0:
        return result
    number = ctypes.get_errno()
    if limit := {errno.ENOSPC: "watches", errno.EMFILE: "instances"}.get(number):
        raise OSError(number, f"the system is out of {limit} (fs.inotify.max_user_{limit})")
    raise OSError(number, os.strerror(number))


def _expects_close_event(path: str) -> bool:
    """A new link or directory is complete at once, and no close event follows."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1
