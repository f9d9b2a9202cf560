"""Reads files on behalf of plugins, and records each as an input."""

import os
import stat
from collections import OrderedDict
from collections.abc import Mapping
from itertools import accumulate

from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import ShaderError
from gpubuild.pipeline.task import Inputs
from gpubuild.system.files import compute_digest

MAX_MEGABYTES = 16

# Permutations read the same headers. This has each one's digest and content, by root and name.
_recent_files = OrderedDict[tuple[str, str], tuple[str, bytes]]()
_MAX_RECENT_FILE_COUNT, _MAX_RECENT_FILE_BYTES = 128, 512 << 10


def escapes_root(name: str, depth: int) -> bool:
    """Return whether `name` is absolute, or ascends more than `depth` directories at any point."""
    parts = name.replace(os.sep, "/").split("/")
    depths = accumulate(-1 if part == ".." else part not in ("", ".") for part in parts)
    is_absolute = name.startswith(("/", os.sep)) or bool(os.path.splitdrive(name)[0])
    return is_absolute or min(depths) < -depth


class SandboxedFiles(FileStateCache):
    """Reports each file outside `sandbox`, an ancestor directory of `root`, as missing."""

    def __init__(self, root: str, sandbox: str) -> None:
        super().__init__(root)
        self._depth = root.count(os.sep) - sandbox.count(os.sep)

    def path(self, name: str) -> str:
        return "" if escapes_root(name, self._depth) else super().path(name)


class InputRecorder:
    """Reads each file once, so that a task sees one version of it.

    `overlay` has content that replaces the files on disk, by path.
    """

    def __init__(self, files: FileStateCache, overlay: Mapping[str, bytes] = {}) -> None:
        self.inputs: Inputs = {}
        self.is_reliable = True  # false after a read has failed
        self.files = files
        self._overlay = {self._normalize(name): data for name, data in overlay.items()}
        self._contents: dict[str, bytes | None] = {}

    def read(self, name: str) -> bytes | None:
        """Return the content of `name`, as an `api.Reader`."""
        if name.endswith("/"):
            return None
        if name not in self._contents:
            data = self._find_overlay(name)
            digest, data = self._read_file(name) if data is None else (compute_digest(data), data)
            self.inputs[name], self._contents[name] = digest, data
        return self._contents[name]

    def read_for_planning(self, name: str) -> bytes | None:
        """Like `read`, but return None for an unreadable file, which its job then reports."""
        self.files.digest(name)  # records its state
        try:
            return self.read(name)
        except ShaderError:
            return None

    def get_digest(self, name: str) -> str | None:
        """Return the digest of what `read` returns for `name`, without recording an input."""
        if name in self.inputs:
            return self.inputs[name]
        data = self._find_overlay(name)
        return self.files.digest(name) if data is None else compute_digest(data)

    def _normalize(self, name: str) -> str:
        return os.path.normcase(os.path.normpath(os.path.join(self.files.root, name)))

    def _find_overlay(self, name: str) -> bytes | None:
        return self._overlay.get(self._normalize(name)) if self._overlay else None

    def _read_file(self, name: str) -> tuple[str | None, bytes | None]:
        """Return the digest and content of `name`, from memory if the file has not changed."""
        key = self.files.root, name
        entry = _recent_files.pop(key, None)
        if entry is None or entry[0] != self.files.digest(name):
            if (data := self._read_from_disk(name)) is None:
                return None, None
            entry = compute_digest(data), data
        if len(entry[1]) <= _MAX_RECENT_FILE_BYTES:
            _recent_files[key] = entry
            if len(_recent_files) > _MAX_RECENT_FILE_COUNT:
                _recent_files.popitem(last=False)
        return entry

    def _read_from_disk(self, name: str) -> bytes | None:
        path = self.files.path(name)
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                return None
            if status.st_size <= MAX_MEGABYTES << 20:
                with open(path, "rb", buffering=0) as file:
                    return file.read()
            message = f"the file is larger than the limit of {MAX_MEGABYTES} MB"
        except FileNotFoundError, NotADirectoryError, ValueError:
            return None
        except OSError as error:
            # A name that is too long, or a cycle of links, cannot denote a file.
            if not isinstance(error, PermissionError) and not os.path.isfile(path):
                return None
            message = f"cannot read the file: {error.strerror}"
        self.inputs[name] = self.files.digest(name)
        self.is_reliable = False
        raise ShaderError(message)
