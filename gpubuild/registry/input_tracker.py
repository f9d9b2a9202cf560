"""Records the files and environment variables that third-party plugin code reads.

Python's audit events report opened files, listed directories, child processes and sockets. It has
no events for `os.environ` and `os.stat`, so those are wrapped. A plugin may keep what it read in
a global, so an input stays recorded until the plugins are loaded again.
"""

import os
import sys
from collections.abc import Container, Iterator
from functools import cache, wraps
from typing import Any, ClassVar

from gpubuild.cache.file_state import VARIABLE_PREFIX, FileStateCache
from gpubuild.registry.call_stack import CodeKind, classify_file, find_caller
from gpubuild.system.files import get_relative_path

_PROCESS_EVENTS = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork"}
_NETWORK_EVENTS = {"socket.connect", "socket.sendto"}
_READ_EVENTS = {"ctypes.dlopen", "sqlite3.connect"}
_LIST_EVENTS = {"os.listdir", "os.scandir"}
_EVENTS = {"open", *_PROCESS_EVENTS, *_NETWORK_EVENTS, *_READ_EVENTS, *_LIST_EVENTS}
_PSEUDO_DIRECTORIES = ("/proc/", "/sys/", "/dev/")
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR


class InputTracker:
    """The inputs of the plugins in `plugin_files`. Only the newest tracker receives events."""

    current: ClassVar[InputTracker | None] = None
    call_depth: ClassVar[int] = 0  # the number of calls into plugins that are in progress
    tool_variables: ClassVar[set[str]] = set()  # read by built-in plugins, to locate tools

    def __init__(self, files: FileStateCache, plugin_files: Container[str]) -> None:
        self.files, self.plugin_files = files, plugin_files
        self.inputs: dict[str, str | None] = {}
        self.has_started_process = False
        self.untracked_access = ""  # completes "a plugin ...", if any other access escaped tracking
        self._written_names: set[str] = set()
        InputTracker.current = self

    def get_name(self, path: str) -> str:
        """Return the input name of `path`: relative if it is in the project, else absolute."""
        path = os.path.abspath(path)
        name = get_relative_path(path, self.files.root)
        return path.replace(os.sep, "/") if name.startswith("../") else name

    def record(self, name: str) -> None:
        """Record the current state of `name`, unless it was already seen to exist."""
        if self.inputs.get(name) is None and name not in self._written_names:
            self.inputs[name] = self.files.digest(name)

    def record_path(self, path: str, suffix: str = "") -> None:
        if os.path.abspath(path).startswith(_PSEUDO_DIRECTORIES):
            if path != os.devnull:
                self.untracked_access = f"read {path}"
        elif classify_file(os.path.abspath(path)) in (CodeKind.PLUGIN, CodeKind.INSTALLED_LIBRARY):
            self.record(self.get_name(path) + suffix)

    def record_write(self, name: str) -> None:
        """What a plugin wrote is not an input, unless the plugin read it before that."""
        self._written_names.add(name)
        if self.inputs.pop(name, None) is not None:
            self.untracked_access = f"modified its input {name}"

    def record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PROCESS_EVENTS:
            self.has_started_process = True
        elif event in _NETWORK_EVENTS:
            self.untracked_access = "used the network"
        elif not isinstance(arguments[0], int):  # a descriptor was recorded when it was opened
            path = os.fsdecode(arguments[0] or ".")
            flags = arguments[2] if event == "open" else 0
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self.record_path(path, "/" if event in _LIST_EVENTS else "")
            if flags & _WRITE_FLAGS:
                self.record_write(self.get_name(path))


def _find_tracker(expected_caller: CodeKind = CodeKind.PLUGIN) -> InputTracker | None:
    """Return the current tracker, if code of the kind `expected_caller` triggered the hook."""
    tracker = InputTracker.current
    if InputTracker.call_depth and tracker and find_caller(tracker.plugin_files) is expected_caller:
        return tracker
    return None


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (tracker := _find_tracker()):
        tracker.record_event(event, arguments)


class _TrackedEnviron(os._Environ[Any]):
    def __getitem__(self, key: Any) -> Any:
        if tracker := _find_tracker():
            tracker.record(VARIABLE_PREFIX + os.fsdecode(key))
        elif _find_tracker(CodeKind.BUILT_IN_PLUGIN):
            InputTracker.tool_variables.add(VARIABLE_PREFIX + os.fsdecode(key))
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if tracker := _find_tracker():
            tracker.record_write(VARIABLE_PREFIX + os.fsdecode(key))
        super().__setitem__(key, value)

    def __iter__(self) -> Iterator[Any]:
        if tracker := _find_tracker():
            tracker.untracked_access = "listed the environment"
        return super().__iter__()


def install_environment_hook() -> None:
    """Start to record reads of environment variables."""
    os.environ.__class__ = getattr(os, "environb", os.environ).__class__ = _TrackedEnviron


@cache
def install_file_hooks() -> None:
    """Start to record file accesses. It cannot be undone, so only third-party plugins cause it."""
    sys.addaudithook(_handle_audit_event)
    original_stat = os.stat

    @wraps(original_stat)
    def tracked_stat(path: Any, *arguments: Any, **options: Any) -> os.stat_result:
        if (tracker := _find_tracker()) and not (isinstance(path, int) or options.get("dir_fd")):
            tracker.record_path(os.fsdecode(path))
        return original_stat(path, *arguments, **options)

    for functions in os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks:
        if original_stat in functions:
            functions.add(tracked_stat)
    os.stat = tracked_stat
