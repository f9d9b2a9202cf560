"""Watches only the directories that matter, and maps the paths of events back to tracked names."""

import contextlib
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from gpubuild.system.files import get_on_disk_path
from gpubuild.system.host import IS_LINUX
from gpubuild.watch.backends import Backend
from gpubuild.watch.poller import Poller

_MAX_LINK_DEPTH = 40


class Route(NamedTuple):
    real_path: str
    ancestors: frozenset[str]  # the directories and links that determine `real_path`


class DirectoryWatches:
    """Each directory is watched at its real path, so links and external headers need no special
    case. Without a `backend`, or where it fails, paths are polled."""

    def __init__(self, root: str, backend: Backend | None, poller: Poller) -> None:
        self._root, self._backend, self._poller = root, backend, poller
        self._routes: dict[str, Route] = {}  # by name
        self._names: dict[str, set[str]] = {}  # by real path
        self._directory_routes: dict[str, Route] = {}  # by the path as it was written
        self._ancestors: set[str] = set()  # of all routes
        self._watched: set[str] = set()
        self.error: OSError | None = None  # why the system refused to watch a directory

    def __len__(self) -> int:
        return len(self._routes)

    def is_tracked(self, path: str) -> bool:
        return path in self._names or path in self._ancestors

    def track(self, name: str) -> Route:
        """From now on, every change to what `name` resolves to raises an event."""
        if name not in self._routes:
            path = os.path.join(self._root, name)
            if name.endswith("/"):
                real_path, ancestors = self._resolve_directory(path)
                route = Route(os.path.join(real_path, ""), ancestors)
                self._poll_unless_watched(route.real_path)
            else:
                route = self._resolve(path)
            self._routes[name] = route
            self._names.setdefault(route.real_path, set()).add(name)
        return self._routes[name]

    def map_to_names(self, paths: list[str]) -> set[str]:
        """Return the names that events at `paths` affect, and resolve those names again."""
        names: set[str] = set()
        for path in paths:
            directory, basename = os.path.split(path)
            listings = (
                () if basename[:1] == "." else self._names.get(os.path.join(directory, ""), ())
            )
            names.update(listing.removeprefix("./") + basename for listing in listings)
            names.update(self._names.get(path, ()))
        if not IS_LINUX:  # a missing file may have been created in another letter case
            folded = {path.casefold() for path in paths}
            names.update(*(n for path, n in self._names.items() if path.casefold() in folded))
            paths = [path for path in self._ancestors if path.casefold() in folded]
        if changed := self._ancestors.intersection(paths):
            names.update(n for n, r in self._routes.items() if not changed.isdisjoint(r.ancestors))
            self._directory_routes = {
                path: route
                for path, route in self._directory_routes.items()
                if changed.isdisjoint(route.ancestors)
            }
            # A watch follows its directory when that is moved, and ends when it is deleted.
            prefixes = tuple(os.path.join(path, "") for path in changed)
            self._unwatch({p for p in self._watched if os.path.join(p, "").startswith(prefixes)})
        for name in names & self._routes.keys():
            self._untrack(name)
            self.track(name)
        return names

    def reset(self) -> set[str]:
        """After lost events any watch may be on a moved directory. Return every tracked name."""
        return self.map_to_names(list(self._ancestors))

    def retain(self, names: Iterable[str]) -> None:
        """Track `names` and nothing else."""
        self._routes = {name: self.track(name) for name in names}
        self._names = {}
        for name, route in self._routes.items():
            self._names.setdefault(route.real_path, set()).add(name)
        self._ancestors = set().union(*{route.ancestors for route in self._routes.values()})
        self._directory_routes = {
            path: route
            for path, route in self._directory_routes.items()
            if route.ancestors <= self._ancestors
        }
        self._unwatch(self._watched - self._ancestors)
        self._poller.retain(self._names.keys() | self._ancestors)

    def _untrack(self, name: str) -> None:
        path = self._routes.pop(name).real_path
        self._names[path].remove(name)
        if not self._names[path]:
            del self._names[path]

    def _resolve(self, path: str, link_depth: int = 0) -> Route:
        """Like `os.path.realpath`, but watch each directory that determines the result."""
        directory, basename = os.path.split(path)
        if directory == path:
            return Route(os.path.normpath(path), frozenset())
        parent, ancestors = self._resolve_directory(directory, link_depth)
        real_path = os.path.normpath(os.path.join(parent, basename))
        if not IS_LINUX:  # events carry the stored letter case
            real_path = get_on_disk_path(real_path)
        self._poll_unless_watched(real_path)
        with contextlib.suppress(OSError, ValueError):
            status = os.lstat(real_path)
            if stat.S_ISLNK(status.st_mode) and link_depth < _MAX_LINK_DEPTH:
                self._ancestors.add(real_path)
                target = self._resolve(os.path.join(parent, os.readlink(real_path)), link_depth + 1)
                return Route(target.real_path, ancestors | target.ancestors | {real_path})
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                self._watch_hard_link(real_path)
                return Route(real_path, ancestors | {real_path})
        return Route(real_path, ancestors)

    def _watch_hard_link(self, path: str) -> None:
        """A write through another name of the file raises no event in this directory."""
        self._ancestors.add(path)
        if self._backend and self._backend.can_watch_files:
            self._watch(path)
        if path not in self._watched:
            self._poller.track(path)

    def _resolve_directory(self, path: str, link_depth: int = 0) -> Route:
        if path not in self._directory_routes:
            real_path, ancestors = self._resolve(path, link_depth)
            self._ancestors.add(real_path)
            self._directory_routes[path] = Route(real_path, ancestors | {real_path})
            # The root's parent reports the root itself. The directories above are too busy.
            is_far_above = os.path.dirname(self._root).startswith(os.path.join(real_path, ""))
            if not is_far_above and os.path.isdir(real_path):
                self._watch(real_path)
        return self._directory_routes[path]

    def _watch(self, path: str) -> None:
        if self._backend and path not in self._watched:
            try:
                self._backend.watch(path)
                self._watched.add(path)
            except FileNotFoundError, PermissionError:
                pass
            except OSError as error:
                self.error = error

    def _poll_unless_watched(self, path: str) -> None:
        directory = os.path.dirname(path)
        # For a missing directory, a watch above it reports its creation.
        if directory in self._watched or (self._backend and not os.path.isdir(directory)):
            self._poller.untrack(path)
        else:
            self._poller.track(path)

    def _unwatch(self, paths: set[str]) -> None:
        self._watched -= paths
        if self._backend:
            for path in paths:
                self._backend.unwatch(path)
