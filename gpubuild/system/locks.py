"""Inter-process locks. The kernel releases one when its process exits."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from gpubuild.system.log import SLOW_WAIT, log_wait

_RETRY_INTERVAL = 0.002  # seconds


@contextlib.contextmanager
def lock_directory(
    directory: str, lock_file: str, on_long_wait: Callable[[], None] | None = None
) -> Iterator[None]:
    """Lock `directory` itself, or `lock_file` where a directory cannot be locked (Windows, NFS).

    After two seconds of waiting, call `on_long_wait` once; by default, log a message.
    """
    report_time: float | None = time.monotonic() + SLOW_WAIT
    with contextlib.ExitStack() as locks:
        while not _try_lock(directory, lock_file, locks):
            if report_time and time.monotonic() > report_time:
                report_time = None
                if on_long_wait:
                    on_long_wait()
                else:
                    log_wait(f"another gpubuild process to unlock {directory}")
            time.sleep(_RETRY_INTERVAL)
        yield


def _try_lock(directory: str, lock_file: str, locks: contextlib.ExitStack) -> bool:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            return _try_flock(directory, locks)
    import filelock  # takes 40 ms, because it imports asyncio

    try:
        locks.enter_context(filelock.FileLock(lock_file).acquire(blocking=False))
    except filelock.Timeout:
        return False
    except OSError, NotImplementedError:
        pass  # an unusable cache directory must not stop the build
    return True


def _try_flock(directory: str, locks: contextlib.ExitStack) -> bool:
    """Unlike a lock file in the cache, this excludes other users and needs no free space."""
    assert sys.platform != "win32"
    import fcntl

    with contextlib.ExitStack() as attempt:
        os.makedirs(directory, exist_ok=True)  # the previous holder may have deleted it
        descriptor = os.open(directory, os.O_RDONLY)
        attempt.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if not os.fstat(descriptor).st_nlink:
            return False
        locks.push(attempt.pop_all())
    return True


class ByteRangeLocks:
    """Many advisory locks in the one file `path`, identified by offsets below 2**30."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    @contextlib.contextmanager
    def lock(self, offset: int, timeout: float) -> Iterator[None]:
        """Hold the lock at `offset`. After an error or `timeout` seconds, proceed without it."""
        deadline = time.monotonic() + timeout
        is_locked = False
        with contextlib.suppress(OSError):
            while not (is_locked := self._set_lock(offset, True)) and time.monotonic() < deadline:
                time.sleep(_RETRY_INTERVAL)
        try:
            yield
        finally:
            if is_locked:
                with contextlib.suppress(OSError):
                    self._set_lock(offset, False)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _set_lock(self, offset: int, is_locked: bool) -> bool:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            if sys.platform == "win32":
                import msvcrt

                os.lseek(self._descriptor, offset, os.SEEK_SET)
                mode = msvcrt.LK_NBLCK if is_locked else msvcrt.LK_UNLCK
                msvcrt.locking(self._descriptor, mode, 1)
            else:
                import fcntl

                mode = fcntl.LOCK_EX | fcntl.LOCK_NB if is_locked else fcntl.LOCK_UN
                fcntl.lockf(self._descriptor, mode, 1, offset)
        except BlockingIOError, PermissionError:
            return False
        return True
