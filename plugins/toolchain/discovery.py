"""Locates the programs and libraries that plugins call, and captures what a library prints."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from gpubuild.api import ShaderError

_LIBRARY_NAME = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so")
_PROGRAM_SUFFIX = ".exe" if sys.platform == "win32" else ""
_REINSTALL_HINT = "install gpubuild again, with its dependencies"


def get_program_search_paths(*names: str) -> list[str]:
    """Return the candidate paths on the PATH for a program with one of `names`, best first."""
    directories = list(filter(os.path.isabs, os.get_exec_path()))
    file_names = [name.removesuffix(_PROGRAM_SUFFIX) + _PROGRAM_SUFFIX for name in names]
    return [os.path.join(directory, name) for name in file_names for directory in directories]


def get_library_search_paths(name: str, program_name: str, *version_suffixes: str) -> list[str]:
    """Return the candidate paths for the library `name`, best first.

    The directories are those of `LD_LIBRARY_PATH`, of the installation that contains the program
    `program_name`, of `VULKAN_SDK` and of the system.
    """
    directories = list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    prefixes = list(filter(None, [os.environ.get("VULKAN_SDK"), "/usr/local", "/usr"]))
    if program := find_first_file(get_program_search_paths(program_name)):
        # Microsoft's SDKs keep a DLL beside its program, in a directory such as bin/x64.
        directories.append(os.path.dirname(os.path.realpath(program)))
        prefixes.insert(0, os.path.dirname(directories[-1]))
    subdirectories = "lib", "lib64", "bin", f"lib/{getattr(sys.implementation, '_multiarch', '')}"
    directories += [os.path.join(prefix, name) for prefix in prefixes for name in subdirectories]
    file_names = [_LIBRARY_NAME.format(name) + suffix for suffix in ("", *version_suffixes)]
    return [os.path.join(directory, name) for directory in directories for name in file_names]


def find_first_file(paths: Iterable[str]) -> str | None:
    return next(filter(os.path.isfile, paths), None)


def truncate_search_paths(paths: list[str]) -> list[str]:
    """Return `paths` up to the first that exists: those that decide which tool is used."""
    first_file = find_first_file(paths)
    return paths[: paths.index(first_file) + 1] if first_file else paths


def find_package_directory(name: str) -> str:
    """Return the directory of the Python package `name` without importing it."""
    spec = find_spec(name)
    if not spec or not spec.origin:
        raise ShaderError(f"{name} is missing: {_REINSTALL_HINT}")
    return os.path.dirname(spec.origin)


def find_slangpy_library(name: str) -> str:
    """Return the path of a library in the slangpy wheel, whose import needs a window system."""
    directory = find_package_directory("slangpy")
    for file_name in sorted(os.listdir(directory)):
        if re.match(rf"(lib)?{name}.*\.(so|dylib|dll)\b", file_name):
            return os.path.join(directory, file_name)
    raise ShaderError(f"slangpy has no {name}: {_REINSTALL_HINT}")


@contextmanager
def capture_output() -> Iterator[list[str]]:
    """Redirect file descriptors 1 and 2. On exit, the list holds their output as one string."""
    capture_file = _open_capture_file()
    saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    start = os.lseek(capture_file, 0, os.SEEK_CUR)
    output: list[str] = []
    for descriptor in saved_descriptors:
        os.dup2(capture_file, descriptor)
    try:
        yield output
    finally:
        for descriptor, saved_descriptor in saved_descriptors.items():
            os.dup2(saved_descriptor, descriptor)
            os.close(saved_descriptor)
        size = os.lseek(capture_file, 0, os.SEEK_CUR) - start
        os.lseek(capture_file, start, os.SEEK_SET)
        output.append(os.read(capture_file, size).decode(errors="replace") if size else "")
        os.lseek(capture_file, start, os.SEEK_SET)


@cache
def _open_capture_file() -> int:
    if hasattr(os, "memfd_create"):  # needs no disk space and no import
        return os.memfd_create("captured-output")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
