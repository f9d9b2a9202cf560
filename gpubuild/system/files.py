"""Digests, path names, file signatures and atomic writes."""

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Callable

from gpubuild.system.host import IS_WINDOWS
from gpubuild.system.log import SLOW_WAIT, log_wait

FileSignature = tuple[int, int, int, int]
"""The modification time, change time, size and inode number. Any write alters it."""

_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
_RETRY_INTERVAL, _RETRY_TIMEOUT = 0.02, 5.0  # seconds


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def get_relative_path(path: str, root: str) -> str:
    """Return `path` relative to `root`, with forward slashes; on another drive, keep it whole."""
    with contextlib.suppress(ValueError):
        path = os.path.relpath(path, root)
    return path.replace(os.sep, "/")


if sys.platform == "win32":
    from gpubuild.system.windows import get_change_time

    def get_file_signature(path: str, status: os.stat_result) -> FileSignature:
        return status.st_mtime_ns, get_change_time(path), status.st_size, status.st_ino % 2**63

else:

    def get_file_signature(path: str, status: os.stat_result) -> FileSignature:
        """Return the signature of `path`, whose `os.stat` result is `status`."""
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def get_last_write_time(status: os.stat_result) -> float:
    """Return the change time; on Windows, where `status` lacks it, the modification time."""
    return status.st_mtime if IS_WINDOWS else status.st_ctime


def get_on_disk_path(path: str) -> str:
    """Return the absolute `path` in its stored letter case. Links are not resolved.

    File events carry the stored name, which may differ from the name in an `#include` on Windows
    and macOS. Components that do not exist are returned unchanged.
    """
    parent, name = os.path.split(path)
    if not name:
        return path
    parent = get_on_disk_path(parent)
    with contextlib.suppress(OSError, ValueError):
        status = os.lstat(os.path.join(parent, name))
        if os.path.samestat(status, os.lstat(os.path.join(parent, name.swapcase()))):
            entries = os.listdir(parent)
            if name not in entries:
                name = next((e for e in entries if e.casefold() == name.casefold()), name)
    return os.path.join(parent, name)


def get_temporary_path(path: str) -> str:
    """Return a deterministic name, so that the next build can delete a killed build's file."""
    name = os.path.basename(path)
    return f"{path.removesuffix(name)}.{compute_digest(os.fsencode(name))[:16]}.tmp"


def write_atomically(path: str, data: bytes) -> None:
    """Replace `path`, so that readers see the old or the new content. It allows one writer."""
    temporary_path = get_temporary_path(path)
    try:
        try:
            descriptor = os.open(temporary_path, _WRITE_FLAGS, 0o666)
        except FileNotFoundError, NotADirectoryError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(temporary_path, _WRITE_FLAGS, 0o666)
        try:
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[os.write(descriptor, remaining) :]
        finally:
            os.close(descriptor)
        _retry_while_open(path, lambda: os.replace(temporary_path, path))
    except BaseException as error:
        if isinstance(error, OSError):
            error.filename = path  # it was None, or the temporary path
        with contextlib.suppress(OSError):
            os.unlink(temporary_path)
        raise


def delete_file(path: str) -> None:
    """Like `os.unlink`, but wait for a process that has `path` open on Windows."""
    _retry_while_open(path, lambda: os.unlink(path))


def _retry_while_open(path: str, operation: Callable[[], None]) -> None:
    """On Windows, an engine or a virus scanner that has `path` open blocks `operation`."""
    for retry_count in range(round(_RETRY_TIMEOUT / _RETRY_INTERVAL) if IS_WINDOWS else 0):
        try:
            return operation()
        except PermissionError:
            if os.path.isdir(path) or not os.access(path, os.W_OK):
                raise
        if retry_count == round(SLOW_WAIT / _RETRY_INTERVAL):
            log_wait(f"another process to close {path}")
        time.sleep(_RETRY_INTERVAL)
    return operation()
