"""Content digests of files and directories, recomputed only when a signature changes.

A name is a path relative to the project root, or an absolute path. A trailing slash denotes a
directory, whose content is its listing, and VARIABLE_PREFIX denotes an environment variable.
A no-op build imports this module, so its imports are minimal.
"""

import contextlib
import hashlib
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import FileIO

from gpubuild.cache.warning import warn_unusable_cache
from gpubuild.system.files import FileSignature as FileSignature
from gpubuild.system.files import compute_digest, get_file_signature, write_atomically
from gpubuild.system.host import IS_WINDOWS

FileState = tuple[FileSignature | None, str | None]
"""A signature, or None if the file must be read each time; and a digest, or None if missing."""

VARIABLE_PREFIX = "$env:"

# A second write within one tick of the file system's clock leaves the signature unchanged.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000
_MAX_UNSTREAMED_BYTES = 256 << 10  # `hashlib.file_digest` clears a buffer of this size on each call


def compute_variable_digest(value: str | None) -> str | None:
    return None if value is None else compute_digest(os.fsencode(value))


def write_checksummed(path: str, data: bytes) -> None:
    """Write a cache file, which may be lost but must never be misread."""
    try:
        write_atomically(path, data + zlib.crc32(data).to_bytes(4))
    except FileNotFoundError:
        pass  # a concurrent build wrote the same file, or the cache was just deleted
    except OSError as error:
        warn_unusable_cache(f"cannot write to {os.path.dirname(path)}: {error.strerror}")


def read_checksummed(path: str) -> memoryview | None:
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        stored = memoryview(file.read())
        if len(stored) > 4 and zlib.crc32(stored[:-4]).to_bytes(4) == stored[-4:]:
            return stored[:-4]
    return None


def get_signature(path: str) -> FileSignature | None:
    with contextlib.suppress(OSError):
        return get_file_signature(path, os.stat(path))
    return None


class FileStateCache:
    """`seen` holds the latest state of each requested name; `hints` holds a previous build's."""

    def __init__(self, root: str, out: str = "", hints: dict[str, FileState] | None = None) -> None:
        self.root, self.out = root, out
        self._prefix = os.path.join(root, "")
        self.hints = hints or {}
        self.seen: dict[str, FileState] = {}
        self.before_stat: Callable[[str], None] | None = None  # lets a watcher miss no change

    def path(self, name: str) -> str:
        if self.before_stat:
            self.before_stat(name)
        if IS_WINDOWS:
            return os.path.join(self.root, name)
        return name if name[:1] == "/" else self._prefix + name  # five times faster than `join`

    def digest(self, name: str) -> str | None:
        """Return the digest of the current content of `name`, or None if it does not exist."""
        cached = self.seen.get(name) or self.hints.get(name)
        if name.startswith(VARIABLE_PREFIX):
            value = os.environ.get(name.removeprefix(VARIABLE_PREFIX))
            self.seen[name] = None, compute_variable_digest(value)
        elif not name.endswith("/"):
            self.seen[name] = self._read_state(name, cached)
        elif cached and not any(self.find_unverified({name: cached})):
            self.seen[name] = cached
        else:
            self.list_directory(name)
        return self.seen[name][1]

    def find_unverified(self, states: dict[str, FileState]) -> Iterator[str]:
        """Yield the names whose signature does not prove them unchanged. A no-op's hot loop."""
        get_path = self.path
        for name, (signature, _) in states.items():
            try:
                if signature is None or signature != get_file_signature(
                    path := get_path(name), os.stat(path)
                ):
                    yield name
            except OSError:
                yield name

    def find_changed(self, names: Iterable[str] | None = None) -> set[str]:
        """Return those of `names`, or of all in `seen`, whose digest differs from `seen`."""
        current = FileStateCache(self.root, self.out, self.seen)
        states = self.seen if names is None else {n: self.seen[n] for n in self.seen.keys() & names}
        unverified = current.find_unverified(states)
        changed = {name for name in unverified if current.digest(name) != states[name][1]}
        for name in current.seen.keys() - changed:  # its signature may have become reliable
            self.seen[name] = current.seen[name]
        return changed

    def read(self, name: str) -> bytes:
        path = self.path(name)
        signature = _get_reliable_signature(path, os.stat(path))
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        self.seen[name] = signature, compute_digest(data)
        return data

    def list_directory(self, directory: str) -> list[str]:
        """Return the sorted names in `directory`, except hidden ones. Directories end in "/"."""
        path = self.path(directory)
        try:
            signature = _get_reliable_signature(path, os.stat(path))
            with os.scandir(path) as scan:
                entries = [entry for entry in scan if entry.name[0] != "."]
            for link in (entry for entry in entries if entry.is_symlink()):
                signature = None  # its target can change without altering the signature
                if not os.path.exists(link):
                    self.digest(directory.removeprefix("./") + link.name)
            names = self._mask_generated(path, {e.name + "/" * _is_directory(e) for e in entries})
        except OSError:
            signature, names = None, self._mask_generated(path, set())
        self.seen[directory] = signature, compute_digest(os.fsencode("\0".join(names)))
        return names

    def _read_state(self, name: str, cached: FileState | None) -> FileState:
        path = self.path(name)
        try:
            status = os.stat(path)
        except OSError, ValueError:
            return None, None
        if not stat.S_ISREG(status.st_mode):
            return None, None
        try:
            if cached and cached[0] == get_file_signature(path, status):
                return cached
            signature = _get_reliable_signature(path, status)
            with FileIO(path) as file:
                if status.st_size <= _MAX_UNSTREAMED_BYTES:
                    return signature, compute_digest(file.read())
                return signature, hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return None, "unreadable"

    def _mask_generated(self, path: str, names: set[str]) -> list[str]:
        """Return a listing of `path` that is the same before and after a build."""
        names.discard("__pycache__/")
        prefix = os.path.join(os.path.normpath(path), "")
        if self.out.startswith(prefix):
            child, is_ancestor, _ = self.out[len(prefix) :].partition(os.sep)
            if is_ancestor and child[0] != ".":
                names.add(child + "/")
            else:
                names.discard(child + "/")
        return sorted(names)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _get_reliable_signature(path: str, status: os.stat_result) -> FileSignature | None:
    """Return the signature, or None if a later write might leave it unchanged."""
    signature = get_file_signature(path, status)
    change_time = signature[1]  # unlike the modification time, tools cannot restore it
    tick = _TICK_NS if change_time % 10_000_000 else _COARSE_TICK_NS
    if (IS_WINDOWS and not change_time) or time.time_ns() - change_time < tick:  # 0 on FAT
        return None
    return signature
