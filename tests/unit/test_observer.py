"""The backend for macOS and Windows, fed by watchdog's FSEvents emitter.

Only the native extension is replaced: the tests supply the events that the system would deliver.
"""

import errno
import importlib
import os
import queue
import sys
import threading
from types import SimpleNamespace

import pytest

from gpubuild.watch import directory_watches
from gpubuild.watch.debouncer import Debouncer
from gpubuild.watch.observer import ObserverBackend
from gpubuild.watch.watcher import Watcher

from support.harness import wait_until


class NativeEvent:
    def __init__(self, path, inode, flags, event_id):
        self.path, self.inode, self._flags = path, inode, flags

    def __getattr__(self, name):
        return name.removeprefix("is_") in self._flags


class Stream:
    """Like an FSEvents stream, it receives the events of the whole tree below its path."""

    def __init__(self, streams, paths, latency):
        self.prefix, self._stopped, self._streams = paths[0], threading.Event(), streams

    def run(self, callback, on_started):
        self.callback = callback
        self._streams.append(self)
        on_started()
        self._stopped.wait()
        self._streams.remove(self)

    def stop(self):
        self._stopped.set()


@pytest.fixture
def macos(tmp_path, monkeypatch):
    streams, root = [], tmp_path / "project"
    root.mkdir()
    native = SimpleNamespace(
        NativeEvent=NativeEvent, Stream=lambda *a, **k: Stream(streams, *a, **k)
    )
    monkeypatch.setitem(sys.modules, "_watchdog_fsevents", native)
    monkeypatch.setattr(directory_watches, "IS_LINUX", False)
    observer = importlib.import_module("watchdog.observers.fsevents").FSEventsObserver()
    watcher = Watcher(str(root), lambda: None, lambda d: ObserverBackend(d, observer))

    def report_event(path, *flags):
        """Deliver one native event, and return the names that the watcher then reports."""
        inode = path.stat().st_ino if path.exists() else 0
        for stream in [stream for stream in streams if str(path).startswith(stream.prefix)]:
            stream.callback([str(path)], [inode], [flags], [0])
        return wait_until(lambda: watcher.take_changes().names, 10)

    yield SimpleNamespace(root=root, watcher=watcher, report_event=report_event)
    observer.stop()
    del sys.modules["watchdog.observers.fsevents"]


def test_new_and_deleted_directories_are_reported(macos):
    macos.watcher.track("./")
    (macos.root / "new").mkdir()
    assert macos.report_event(macos.root / "new", "created", "directory") == {"new"}
    (macos.root / "new").rmdir()
    assert macos.report_event(macos.root / "new", "removed", "directory") == {"new"}


@pytest.mark.parametrize("flag", ["modified", "inode_meta_mod", "renamed"])
def test_file_change_is_reported(macos, flag):
    (macos.root / "a.frag").write_text("")
    macos.watcher.track("a.frag")
    assert macos.report_event(macos.root / "a.frag", flag) == {"a.frag"}


def test_include_in_another_letter_case_is_reported(macos):
    macos.watcher.track("common.h")
    (macos.root / "Common.h").write_text("")
    assert macos.report_event(macos.root / "Common.h", "created") == {"common.h"}


def test_directory_that_windows_cannot_open_is_a_permission_error(tmp_path):
    def schedule(handler, path):
        raise queue.Empty

    observer = SimpleNamespace(start=lambda: None, schedule=schedule)
    with pytest.raises(PermissionError, match=os.strerror(errno.EACCES)):
        ObserverBackend(Debouncer(lambda: None), observer).watch(str(tmp_path))
