"""Lists the directories that a configuration's patterns reach."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpubuild.cache.file_state import FileStateCache
from gpubuild.config.schema import Pattern

VENV_MARKER = "pyvenv.cfg"
_MAX_DEPTH = 100


class SearchScope(NamedTuple):
    """The files down to `depth` subdirectories below `directory`, or only `basename` in it."""

    directory: str
    depth: int
    basename: str = ""


def get_search_scope(pattern: Pattern) -> SearchScope:
    depth = _MAX_DEPTH if "**" in pattern.glob else pattern.glob.count("/")
    is_exact = not (depth or re.search(r"[*?[{]", pattern.glob))
    return SearchScope(pattern.directory, depth, pattern.glob if is_exact else "")


class SourceTree:
    """Lists each directory once. Omits hidden names, virtual environments and OUT.

    Directory names are empty for the root, and otherwise end in a slash.
    """

    def __init__(self, files: FileStateCache) -> None:
        self._files = files
        self._out = os.path.join(os.path.realpath(files.out), "")
        self.listings: dict[str, set[str]] = {}
        self.unreadable: dict[str, str] = {}  # the cause, by directory

    def is_searched(self, name: str) -> bool:
        """Return True if the directory of `name` was listed, and listings would include `name`."""
        directory, slash, basename = name.rpartition("/")
        is_visible = basename[:1] != "." and basename != "__pycache__"
        return is_visible and directory + slash in self.listings

    def has_file(self, name: str) -> bool:
        """Return True if a listing would have `name` as a file, which includes a broken link."""
        self._files.digest(name)  # records its state
        path = self._files.path(name)
        return os.path.lexists(path) and not os.path.isdir(path)

    def invalidate(self, name: str) -> bool:
        """Discard the state of `name`. Return True if it is or was a directory."""
        directory = name and name + "/"
        was_listed = directory in self.listings
        if was_listed:
            for listed in [d for d in self.listings if d.startswith(directory)]:
                del self.listings[listed]
                self.unreadable.pop(listed, None)
            self._files.digest(directory or "./")  # records its absence
        if not (name and self.is_searched(name)):
            return was_listed
        parent, slash, basename = name.rpartition("/")
        path = os.path.join(self._files.root, name)
        if os.path.isdir(path):
            self.listings[parent + slash].add(basename + "/")
            return True
        if os.path.islink(path):  # its target may become a directory
            self._files.digest(name)
        self.listings[parent + slash].discard(basename + "/")
        return was_listed

    def iter_files(self, scope: SearchScope, within: str = "") -> Iterator[str]:
        """Yield the files of `scope` that are in or below the directory `within`."""
        directory, depth, basename = scope
        if not _is_on_same_path(directory, within):
            return
        real_path = os.path.realpath(os.path.join(self._files.root, directory))
        if not basename:
            yield from self._walk(directory, depth, (real_path,), within)
        elif directory.startswith(within) and basename in self._list_names(directory, real_path):
            yield directory + basename

    def _list_names(self, directory: str, real_path: str) -> set[str]:
        if os.path.join(real_path, "").startswith(self._out):
            return set()
        if directory not in self.listings:
            self.listings[directory] = set(self._files.list_directory(directory or "./"))
            try:
                os.scandir(real_path).close()
            except FileNotFoundError, NotADirectoryError:
                pass
            except OSError as error:
                self.unreadable[directory] = error.strerror or str(error)
        return self.listings[directory]

    def _walk(
        self, directory: str, depth: int, ancestors: tuple[str, ...], within: str
    ) -> Iterator[str]:
        """`ancestors` has the real path of each directory so far, to detect a link cycle."""
        names = self._list_names(directory, ancestors[-1])
        if VENV_MARKER in names and len(ancestors) > 1:
            return
        for name in names:
            if not name.endswith("/"):
                if directory.startswith(within):
                    yield directory + name
            elif depth and _is_on_same_path(directory + name, within):
                path = os.path.join(ancestors[-1], name[:-1])
                if os.path.islink(path):
                    path = os.path.realpath(path)
                if path not in ancestors:
                    yield from self._walk(directory + name, depth - 1, (*ancestors, path), within)


def _is_on_same_path(directory: str, other: str) -> bool:
    return directory.startswith(other) or other.startswith(directory)
