"""Writes and deletes the files in the output directory, and keeps the manifest in step."""

import contextlib
import os
from collections.abc import Collection

from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.build_log import JobRecord
from gpubuild.engine.changes import find_mismatches
from gpubuild.engine.guarded_files import check_replaceable, register_file, remove_guarded
from gpubuild.engine.manifest import (
    Entry,
    Manifest,
    create_entries,
    create_output_event,
    get_state_path,
)
from gpubuild.events import Listener, RemovedEvent, create_diagnostic_event
from gpubuild.system.files import (
    compute_digest,
    get_relative_path,
    get_temporary_path,
    write_atomically,
)
from gpubuild.system.locks import lock_directory


class OutputDirectory:
    """One process at a time changes it, between `acquire` and `release`."""

    def __init__(self, files: FileStateCache, emit: Listener) -> None:
        self.files, self.path, self._emit = files, files.out, emit
        self.manifest = Manifest(files)
        self.is_locked = self._is_loaded = False
        self.reports_external_changes = False
        self._lock = contextlib.ExitStack()

    @property
    def entries(self) -> dict[str, Entry]:
        return self.manifest.entries

    def get_absolute_path(self, path: str) -> str:
        return self.path + os.sep + path

    def acquire(self, records: Collection[JobRecord] = ()) -> bool:
        """Lock the directory. Return True if the manifest had to be read.

        If the manifest is missing or damaged, the build log's `records` identify the outputs.
        """
        if self.is_locked:
            return False
        with contextlib.ExitStack() as lock:
            os.makedirs(self.path, exist_ok=True)
            lock.enter_context(lock_directory(self.path, get_state_path(self.path, ".lock")))
            if needs_load := self.needs_load():
                self._load(records)
            self._lock, self.is_locked = lock.pop_all(), True
        return needs_load

    def needs_load(self) -> bool:
        return not self._is_loaded or self.manifest.has_changed_on_disk()

    def _load(self, records: Collection[JobRecord]) -> None:
        manifest = Manifest(self.files)
        candidates: list[Entry] = []
        if not manifest.load(is_overwritable=bool(records)):
            candidates += [entry for record in records for entry in create_entries(record)]
            candidates += self.entries.values()
        for entry in manifest.read_log():
            candidates.append(entry)
            with contextlib.suppress(OSError):
                os.unlink(get_temporary_path(self.get_absolute_path(entry.path)))
        for entry in filter(self.is_intact, candidates):
            manifest.set_entry(entry)
        previous_entries, self.manifest = self.entries, manifest
        if self._is_loaded and self.reports_external_changes:
            self._emit_differences(previous_entries)
        self._is_loaded = True

    def _emit_differences(self, previous_entries: dict[str, Entry]) -> None:
        """Hot-reload clients must also receive the changes that another process made."""
        for path, entry in self.entries.items():
            if path not in previous_entries or previous_entries[path].sha256 != entry.sha256:
                self._emit(create_output_event(entry))
        for path, entry in previous_entries.items():
            if path not in self.entries and not self.files.digest(entry.source):
                self._emit(RemovedEvent(event="removed", path=path))

    def release(self, should_save: bool = True) -> None:
        """Save the manifest, and unlock the directory."""
        with self._lock:
            was_locked, self.is_locked = self.is_locked, False
            self.manifest.close_log()
            if was_locked and should_save:
                self.manifest.save()

    def invalidate(self) -> None:
        """Unlock the directory without saving, and read the manifest again on the next use."""
        self.release(should_save=False)
        self._is_loaded = False

    def is_intact(self, entry: Entry) -> bool:
        return self.files.digest(self.get_absolute_path(entry.path)) == entry.sha256

    def find_damaged_entries(self) -> list[Entry]:
        """Stat every output, and return the entries of those that were deleted or altered."""
        names = find_mismatches(self.files, self.manifest.digests)
        return [self.entries[name[len(self.path) + 1 :]] for name in names]

    def read(self, path: str) -> bytes | None:
        """Return the content of the output `path`, or None if it is unlisted or not intact."""
        if entry := self.entries.get(path):
            with contextlib.suppress(OSError), open(self.get_absolute_path(path), "rb", 0) as file:
                if compute_digest(data := file.read()) == entry.sha256:
                    return data
        return None

    def check_writable(self, path: str) -> None:
        """Raise `ForeignFileError` if a file that gpubuild did not write is at `path`."""
        name = self.get_absolute_path(path)
        entry = self.entries.get(path)
        if not entry or not (self.is_intact(entry) or self._is_behind_no_link(path)):
            check_replaceable(name)

    def _is_behind_no_link(self, path: str) -> bool:
        """An altered output is repaired, but a link may lead to any file, such as a source."""
        direct_path = os.path.normpath(os.path.join(os.path.realpath(self.path), path))
        real_path = os.path.realpath(self.get_absolute_path(path))
        return os.path.normcase(real_path) == os.path.normcase(direct_path)

    def write(self, entry: Entry, data: bytes, interface_changed: bool = False) -> None:
        """Publish `data` as the output `entry`. A file that has this content keeps its time."""
        name = self.get_absolute_path(entry.path)
        if self.is_intact(entry):
            return self.manifest.set_entry(entry)
        self.check_writable(entry.path)
        self.manifest.append_to_log(entry)
        write_atomically(name, data)
        self.manifest.set_entry(entry)
        if entry.bundle:  # the build log cannot identify it if the manifest is lost
            register_file(name, entry.sha256)
        event = create_output_event(entry)
        if interface_changed:
            event["interface_changed"] = True
        return self._emit(event)

    def mark_stale(self, path: str) -> None:
        """Keep `path` as a last good output, or unlist it if it was deleted or altered."""
        if not (entry := self.entries.get(path)):
            return
        if self.is_intact(entry):
            self.manifest.set_entry(replace(entry, stale=True))
            return
        name = self.get_absolute_path(path)
        if (digest := self.files.digest(name)) and self._is_behind_no_link(path):
            register_file(name, digest)  # so that it is repaired once its job succeeds
        self.manifest.delete_entry(path)

    def remove(self, path: str) -> None:
        """Delete the output `path`, unless another file has replaced it."""
        name = self.get_absolute_path(path)
        remove_guarded(name, self.entries[path].sha256)
        self.manifest.delete_entry(path)
        self.files.seen.pop(name, None)
        if os.path.lexists(name):
            message = "not deleted, because it is no longer the file that gpubuild wrote"
            warning = Diagnostic("warning", message, get_relative_path(name, self.files.root))
            self._emit(create_diagnostic_event(warning))
            return
        self._emit(RemovedEvent(event="removed", path=path))
        with contextlib.suppress(OSError):  # up to the first directory that is not empty
            while path := os.path.dirname(path):
                os.rmdir(self.get_absolute_path(path))
