"""Reduces a build's file states to the paths whose timestamps a parent build should compare.

A directory represents its listing, and the missing files that were searched for in it. A no-op
build imports this module, so its imports are minimal.
"""

import os
from collections.abc import Iterable
from functools import cache, lru_cache

from gpubuild.cache.file_state import VARIABLE_PREFIX, FileState, FileStateCache, get_signature
from gpubuild.config.environment import get_cache_directory, get_state_directory

_BUILD_TREE_MARKERS = ("CMakeCache.txt", "meson-private", "CACHEDIR.TAG")  # the last is Cargo's
_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))
# An installer replaces all of gpubuild's files at once, so a parent needs to compare only one.
_VERSION_FILE = os.path.join(_PACKAGE_DIRECTORY, "__init__.py")
_INSTALLED_PREFIXES = (
    (_PACKAGE_DIRECTORY + os.sep, _PACKAGE_DIRECTORY + "_plugins" + os.sep)
    if os.path.dirname(_PACKAGE_DIRECTORY).endswith(("site-packages", "dist-packages"))
    else ()
)


class Dependencies:
    """`stamp_directories` contain the stamp and the depfile. All paths are absolute."""

    def __init__(
        self,
        root: str,
        out: str,
        file_states: dict[str, FileState],
        stamp_directories: Iterable[str] = (),
    ) -> None:
        file_states = {
            name: state
            for name, state in file_states.items()
            if not name.startswith(_INSTALLED_PREFIXES) or name == _VERSION_FILE
        }
        self._root, self._out, self._file_states = root, out, file_states
        real_path = cache(os.path.realpath)
        self._layout = layout = _get_layout(
            root,
            (out, real_path(out)),
            frozenset(stamp_directories),
            tuple([(n, s[1] if n[-1:] == "/" else bool(s[1])) for n, s in file_states.items()]),
            tuple(
                # The component before `..` may be a link.
                (name, real_path(os.path.join(root, os.path.dirname(name))))
                for name in file_states
                if "/../" in name and "/../" in name.lstrip("./")
            ),
        )
        self.files, self.output_directories = layout.files, layout.output_directories
        self.directories: set[str] = set()
        for name, path in layout.listed_directories.items():
            self._add_directory(path, name)
        for name, directory in layout.unlisted_parents.items():
            # A link may be retargeted to an older file. Tools have absolute names.
            if directory not in self.directories and (
                not file_states[name][1] or os.path.islink(layout.file_paths[name])
            ):
                self._add_directory(directory, name)
        unlisted = self.directories.difference(layout.listed_directories.values())
        self.directories -= {path for path in unlisted if _is_build_tree(path, root)}

    @property
    def inputs(self) -> list[str]:
        return sorted([*self.files, *self.directories])

    def get_newest_time(self) -> int:
        """Return the latest modification time of `inputs`, in nanoseconds."""
        signatures = [get_signature(directory) for directory in self.directories]
        for name, path in self._layout.file_paths.items():
            signature, digest = self._file_states[name]
            if digest:
                signatures.append(signature or get_signature(path))
        return max([signature[0] for signature in signatures if signature], default=1)

    def have_changed(self) -> bool:
        """Return True if an input changed after the build read it."""
        files = FileStateCache(self._root, self._out)
        names = *self._layout.file_paths, *self._layout.listed_directories
        files.seen = {name: self._file_states[name] for name in names}
        return bool(files.find_changed())

    def _add_directory(self, directory: str, name: str) -> None:
        """Add `directory`, or for a relative `name` its nearest existing ancestor.

        An absolute name is a tool's search path, whose ancestors change for unrelated reasons.
        """
        while directory not in self.directories:
            if os.path.isdir(directory):
                self.directories.add(directory)
            elif not os.path.isabs(name) and directory != os.path.dirname(directory):
                directory = os.path.dirname(directory)
            else:
                return


class _Layout:
    """The part of `Dependencies` that an edit to a file does not change.

    `entries` has each directory's digest and each file's existence. `real_parents` has the
    resolved directory of each name that contains `..`.
    """

    def __init__(
        self,
        root: str,
        out_paths: tuple[str, str],
        stamp_directories: frozenset[str],
        entries: tuple[tuple[str, object], ...],
        real_parents: tuple[tuple[str, str], ...],
    ) -> None:
        self._root, self._stamp_directories = root, stamp_directories
        out, real_out = out_paths
        generated_prefixes = os.path.join(out, ""), os.path.join(get_state_directory(), "")
        resolved = {n: os.path.join(parent, os.path.basename(n)) for n, parent in real_parents}
        self.file_paths: dict[str, str] = {}  # by name, including missing files
        directory_paths: dict[str, str] = {}
        files, output_parents = set(), set()
        for name, exists in entries:
            if name.startswith(generated_prefixes):
                if exists:
                    output_parents.add(os.path.dirname(name))
            elif not name.startswith(VARIABLE_PREFIX):
                path = os.path.normpath(resolved.get(name) or os.path.join(root, name))
                (directory_paths if name.endswith("/") else self.file_paths)[name] = path
                if exists and not name.endswith("/"):
                    files.add(path)
        self.files = tuple(sorted(files))
        self.listed_directories = self._select_stable_directories(directory_paths, files)
        listed_paths = set(self.listed_directories.values())
        self.unlisted_parents = {
            name: parent
            for name, path in self.file_paths.items()
            if not (path in files and os.path.isabs(name))
            and (parent := os.path.dirname(path)) not in listed_paths
        }
        real_paths = {
            os.path.normpath(real_out + path.removeprefix(out) if path.startswith(out) else path)
            for path in output_parents
        }
        # Through these, a parent notices that an output was deleted.
        self.output_directories = sorted(
            path for path in real_paths - stamp_directories if not _is_build_tree(path, root)
        )

    def _select_stable_directories(self, paths: dict[str, str], files: set[str]) -> dict[str, str]:
        """Return `paths` without those to which Python, the parent or gpubuild keeps writing."""
        build_trees = {path for path in paths.values() if _is_build_tree(path, self._root)}
        volatile = build_trees | {get_cache_directory()}
        for path in self._stamp_directories:
            prefix = os.path.join(path, "")
            if not any(file.startswith(prefix) for file in (self._root + os.sep, *files)):
                volatile.add(path)
        prefixes = tuple(os.path.join(path, "") for path in volatile.intersection(paths.values()))
        file_parents = set(map(os.path.dirname, files))

        def is_stable(name: str, path: str) -> bool:
            prefix = os.path.join(path, "")
            is_package = os.path.isabs(name) and prefix + "__init__.py" in files
            is_volatile = prefix.startswith(prefixes) and path not in file_parents
            return not (is_package or is_volatile or path in build_trees)

        return {name: path for name, path in paths.items() if is_stable(name, path)}


_get_layout = lru_cache(maxsize=1)(_Layout)  # a build server repeats one project


def _is_build_tree(directory: str, root: str) -> bool:
    markers = (os.path.join(directory, marker) for marker in _BUILD_TREE_MARKERS)
    return directory != root and any(os.access(path, os.F_OK) for path in markers)
