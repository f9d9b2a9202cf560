"""`--stamp` and `--depfile`."""

import contextlib
import os

from gpubuild.engine.guarded_files import check_replaceable, remove_guarded, write_guarded
from gpubuild.errors import ConfigError
from gpubuild.integration.dependencies import Dependencies
from gpubuild.integration.make_syntax import (
    ALWAYS_DIRTY,
    create_alias,
    format_depfile,
    get_portable_names,
    is_generated_depfile,
    is_representable,
)
from gpubuild.system.files import compute_digest, get_relative_path


class StampWriter:
    """Tells a parent build that the shaders were built, and which changes require another build.

    Either path may be None. Both files are created before the build, so that their creation does
    not count as a change to a directory that it searches.
    """

    def __init__(self, depfile: str | None, stamp: str | None) -> None:
        self._depfile, self._stamp = depfile, stamp
        paths = [path for path in (depfile, stamp) if path]
        self.directories = [os.path.realpath(os.path.dirname(p)) for p in paths]
        for path in paths:
            if os.path.exists(path) and not os.path.isfile(path):
                raise ConfigError(path, "--depfile and --stamp must each name a regular file")
        if len(set(map(os.path.realpath, paths))) < len(paths):
            raise ConfigError(paths[0], "--depfile and --stamp name the same file")
        if depfile and stamp and not is_representable(stamp):
            raise ConfigError(stamp, "a depfile cannot represent this name; choose another")
        if stamp:
            check_replaceable(os.path.realpath(stamp))
        if depfile and os.path.exists(depfile):
            check_replaceable(os.path.realpath(depfile), is_generated_depfile)
        else:
            self._write_depfile(stamp or ALWAYS_DIRTY + ".stamp", (ALWAYS_DIRTY,))
        self._touch_stamp(timestamp=1)  # so that a killed build leaves it out of date

    def write_stamp(self, dependencies: Dependencies, manifest: str, is_ok: bool) -> None:
        """Write the depfile, whose target is `manifest` if there is no stamp; then the stamp."""
        names: tuple[str, ...] = ()
        if self._depfile:
            output_directories = dependencies.output_directories
            timestamp = dependencies.get_newest_time()
            _set_directory_times(set(output_directories) - dependencies.directories, timestamp)
            names = _get_prerequisites(dependencies)
        target = self._stamp or get_relative_path(manifest, os.getcwd())
        self._write_depfile(target, names)
        if is_ok:
            self._touch_stamp()
        else:
            self.remove_stamp()
        # The stamp is newer than a file that was saved during the build, and would hide it.
        if self._depfile and dependencies.have_changed():
            self._write_depfile(target, (*names, ALWAYS_DIRTY))

    def remove_stamp(self) -> None:
        if self._stamp:
            with contextlib.suppress(OSError):
                remove_guarded(os.path.realpath(self._stamp), compute_digest(b""))

    def _touch_stamp(self, timestamp: int | None = None) -> None:
        if self._stamp:
            os.makedirs(os.path.dirname(self._stamp) or ".", exist_ok=True)
            open(self._stamp, "ab").close()
            os.utime(self._stamp, None if timestamp is None else (timestamp, timestamp))

    def _write_depfile(self, target: str, names: tuple[str, ...]) -> None:
        if self._depfile:
            data = format_depfile(target, names)
            with contextlib.suppress(OSError), open(self._depfile, "rb") as file:
                if file.read() == data:
                    return
            write_guarded(os.path.realpath(self._depfile), data, is_generated_depfile)


def _set_directory_times(directories: set[str], timestamp_ns: int) -> None:
    """Give output directories the time of the newest input, or Ninja would run the step twice.

    From 1.12, Ninja takes any later time for a change since the step began. Before that, it may
    record only the newest time among the paths that it already knew.
    """
    for directory in directories:
        with contextlib.suppress(OSError):
            if os.stat(directory).st_mtime_ns != timestamp_ns:
                os.utime(directory, ns=(timestamp_ns, timestamp_ns))


def _get_prerequisites(dependencies: Dependencies) -> tuple[str, ...]:
    """Files are relative to the working directory, which is how a parent names generated ones.

    Directories stay absolute, or `shaders` would be taken for the parent's target of that name.
    """
    prefix = os.path.join(os.getcwd(), "")
    cmake_tree, cmake_targets = _find_cmake_targets(prefix)
    names = sorted([path.removeprefix(prefix) for path in dependencies.files])
    for directory in *sorted(dependencies.directories), *dependencies.output_directories:
        # CMake makes the path relative again, which would create a dependency cycle.
        is_target_name = directory.rpartition(os.sep)[2] in cmake_targets
        if not (is_target_name and directory.startswith(cmake_tree)):
            names.append(directory)
        elif alias := create_alias(directory):
            names.append(alias)
        elif directory in dependencies.directories:
            names.append(ALWAYS_DIRTY)
    return get_portable_names(names, is_read_by_cmake=bool(cmake_tree))


def _find_cmake_targets(directory: str) -> tuple[str, set[str]]:
    """Return the root of the CMake build tree that contains `directory`, and its target names."""
    while directory != (directory := os.path.dirname(directory)):
        listing = os.path.join(directory, "CMakeFiles", "TargetDirectories.txt")
        with contextlib.suppress(OSError), open(listing, "rb") as file:
            lines = os.fsdecode(file.read()).splitlines()
            return directory + os.sep, {os.path.basename(s).removesuffix(".dir") for s in lines}
    return "", set()
