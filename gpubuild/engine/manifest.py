"""`manifest.json`, which lists the outputs and so the files that gpubuild may replace or delete.

Each output is appended to a write-ahead log before it is written. After a crash, the next build
replays the log into the manifest.
"""

import contextlib
import os
from collections.abc import Iterator
from io import FileIO
from typing import cast

import msgspec
from msgspec import Struct

from gpubuild.api import Output
from gpubuild.cache.file_state import FileSignature, FileStateCache, get_signature
from gpubuild.config.environment import get_state_directory
from gpubuild.engine.build_log import JobRecord
from gpubuild.engine.guarded_files import check_replaceable
from gpubuild.errors import ConfigError
from gpubuild.events import OutputEvent
from gpubuild.plan.output_names import MANIFEST
from gpubuild.system.files import (
    compute_digest,
    delete_file,
    get_relative_path,
    get_temporary_path,
    write_atomically,
)

VERSION = 1
_PREFIX = b'{"version": %d, "outputs": [' % VERSION


class Entry(Output, frozen=True, omit_defaults=True):
    stale: bool = False
    bundle: str = ""  # for a bundle's file, a digest of the bundle's inputs


class _Header(Struct):
    version: int
    outputs: list[msgspec.Raw]


def create_entries(record: JobRecord) -> list[Entry]:
    """Return an entry for each output that the job of `record` produced."""
    job, request = record.job, record.job.request
    fields = request.path, job.target, record.stage, request.entry, job.permutation
    outputs = zip(job.paths, job.backend_options.emit, record.digests, strict=False)
    return [Entry(path, *fields, tool.name, digest) for path, tool, digest in outputs if digest]


def create_output_event(entry: Entry) -> OutputEvent:
    return cast(OutputEvent, {"event": "output", **msgspec.to_builtins(entry)})


def get_state_path(out: str, suffix: str) -> str:
    """Return the path of a state file that all projects share for the output directory `out`."""
    name = compute_digest(os.fsencode(os.path.realpath(out)))[:32]
    return os.path.join(get_state_directory(), name + suffix)


def is_inside(path: str) -> bool:
    """Return True if the relative `path` cannot leave the directory that it is joined to."""
    parts = path.replace("\\", "/").split("/")
    return not ({"", ".."} & set(parts) or os.path.splitdrive(path)[0])


class Manifest:
    def __init__(self, files: FileStateCache) -> None:
        self._files, self._prefix = files, files.out + os.sep
        self.path, self._log_path = self._prefix + MANIFEST, get_state_path(files.out, ".intents")
        self.entries: dict[str, Entry] = {}  # by path
        self.digests: dict[str, str | None] = {}  # by absolute path
        self.bundle_paths: set[str] = set()
        self._lines: dict[str, bytes] = {}  # each entry's JSON, sorted, so that saving is a join
        self._changed_paths: set[str] = set()  # whose lines are missing or out of date
        self._digest: str | None = None  # of the file, as last read or written
        self._signature: FileSignature | None = None
        self._is_modified = True
        self._log: FileIO | None = None

    def load(self, is_overwritable: bool) -> bool:
        """Read the file. Return False if it is missing or damaged.

        A file that is not valid JSON counts as damaged only if it is a truncated manifest, or with
        `is_overwritable`. Any other foreign file raises `ConfigError`.
        """
        self._signature, self._digest = get_signature(self.path), self._files.digest(self.path)
        with contextlib.suppress(OSError):
            os.unlink(get_temporary_path(self.path))
        if not self._digest:
            check_replaceable(self.path)
            return False
        name, data = get_relative_path(self.path, self._files.root), self._files.read(self.path)
        try:
            header = msgspec.json.decode(data, type=_Header)
            if header.version != VERSION:
                raise ConfigError(name, "another version of gpubuild wrote this manifest")
            entries = [msgspec.json.decode(raw, type=Entry) for raw in header.outputs]
        except ValueError as error:
            is_json = isinstance(error, msgspec.ValidationError)
            is_truncated = _PREFIX.startswith(data.rstrip(b"\0")[: len(_PREFIX)])
            if is_truncated or (is_overwritable and not is_json):
                return False
            message = (
                "this is not gpubuild's manifest; remove it, or choose another output directory"
            )
            raise ConfigError(name, message) from None
        for entry in entries:
            if is_inside(entry.path):
                self.set_entry(entry)
        return True

    def has_changed_on_disk(self) -> bool:
        # Every writer replaces the file, so the signature differs even within one clock tick.
        if self._signature and self._signature == get_signature(self.path):
            return False
        return self._files.digest(self.path) != self._digest

    def set_entry(self, entry: Entry) -> None:
        path = entry.path
        if self.entries.get(path) != entry:
            self.entries[path], self.digests[self._prefix + path] = entry, entry.sha256
            (self.bundle_paths.add if entry.bundle else self.bundle_paths.discard)(path)
            self._changed_paths.add(path)
            self._is_modified = True

    def delete_entry(self, path: str) -> None:
        del self.entries[path], self.digests[self._prefix + path]
        self.bundle_paths.discard(path)
        self._changed_paths.discard(path)
        self._lines.pop(path, None)
        self._is_modified = True

    def append_to_log(self, entry: Entry) -> None:
        with contextlib.suppress(OSError):
            self._log = self._log or FileIO(self._log_path, "a")
            self._log.write(_encode_line(entry))

    def read_log(self) -> Iterator[Entry]:
        """Yield the entries that an interrupted build was about to write."""
        with contextlib.suppress(OSError), open(self._log_path, "rb") as file:
            for line in file:
                with contextlib.suppress(ValueError):  # a full disk may truncate a line
                    yield msgspec.json.decode(line, type=Entry)

    def close_log(self) -> None:
        if self._log:
            self._log.close()
            self._log = None

    def save(self) -> None:
        self.close_log()
        if self._digest and not os.path.lexists(self.path):  # deleted during the build cycle
            self._digest, self._is_modified = None, True
        if self._is_modified:
            self._write()
        with contextlib.suppress(OSError):
            os.unlink(self._log_path)

    def _write(self) -> None:
        old_count = len(self._lines)
        self._lines |= {path: _encode_line(self.entries[path]) for path in self._changed_paths}
        self._changed_paths = set()
        if len(self._lines) > old_count:
            self._lines = {path: self._lines[path] for path in sorted(self._lines)}
        parts = list(self._lines.values()) or [b""]
        parts[0] = _PREFIX + parts[0]
        parts[-1] += b"\n]}\n"
        data = b",".join(parts)  # once: with 100,000 entries, each copy takes 20 ms
        if (digest := compute_digest(data)) != self._digest:
            if self.has_changed_on_disk():
                check_replaceable(self.path, lambda content: content.startswith(_PREFIX))
            write_atomically(self.path, data)
            self._signature = get_signature(self.path)
            self._files.seen.pop(self.path, None)  # or each scan of the outputs would read it
        self._digest, self._is_modified = digest, False

    def get_expected_digests(self) -> dict[str, str | None]:
        """Return the digest of each output, of the manifest and of the log, by absolute path."""
        return self.digests | {self.path: self._digest, self._log_path: None}

    def delete(self) -> None:
        """Delete the manifest, and the output directory if it is then empty."""
        with contextlib.suppress(OSError):
            if self._digest:
                delete_file(self.path)
            os.rmdir(self._files.out)


def _encode_line(entry: Entry) -> bytes:
    return b"\n  " + msgspec.json.encode(entry)
