"""Classifies Python files, and finds out whose code caused a file or environment access."""

import enum
import os
import sys
from collections.abc import Container
from functools import cache
from importlib.util import find_spec

CORE_PACKAGES = ("gpubuild", "gpubuild_plugins")


class CodeKind(enum.Enum):
    CORE = enum.auto()
    BUILT_IN_PLUGIN = enum.auto()
    IMPORT_SYSTEM = enum.auto()
    STANDARD_LIBRARY = enum.auto()
    INSTALLED_LIBRARY = enum.auto()
    PLUGIN = enum.auto()  # a third-party plugin, or any other file outside the above


def _get_directory_kinds() -> list[tuple[str, CodeKind]]:
    kinds = zip(CORE_PACKAGES, (CodeKind.CORE, CodeKind.BUILT_IN_PLUGIN), strict=True)
    return [
        (os.path.join(directory, ""), kind)
        for package, kind in kinds
        if (spec := find_spec(package))
        for directory in spec.submodule_search_locations or ()
    ]


_DIRECTORY_KINDS = _get_directory_kinds()
_STANDARD_DIRECTORIES = tuple(
    os.path.join(directory, "")
    for directory in (os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs"))
)


@cache
def classify_file(path: str) -> CodeKind:
    """Return the kind of the absolute `path`, or of a code object's file name."""
    if path.startswith(("<frozen importlib", "<frozen zipimport")):
        return CodeKind.IMPORT_SYSTEM
    for directory, kind in _DIRECTORY_KINDS:
        if path.startswith(directory):
            return kind
    if {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return CodeKind.INSTALLED_LIBRARY
    if path.startswith(("<", *_STANDARD_DIRECTORIES)):
        return CodeKind.STANDARD_LIBRARY
    return CodeKind.PLUGIN


def find_caller(plugin_files: Container[str], *, skip_imports: bool = False) -> CodeKind:
    """Return the kind of the innermost frame that is in neither a library nor the hook.

    `plugin_files` count as plugin code even where they are installed. Unless `skip_imports` is set,
    an access that a library makes during its own import is attributed to the import system.
    """
    skipped_kinds = {CodeKind.STANDARD_LIBRARY, CodeKind.INSTALLED_LIBRARY}
    if skip_imports:
        skipped_kinds.add(CodeKind.IMPORT_SYSTEM)
    frame = sys._getframe(1)
    hook_file = frame.f_code.co_filename
    while frame.f_back and frame.f_code.co_filename == hook_file:
        frame = frame.f_back
    while frame.f_back:
        path = frame.f_code.co_filename
        kind = CodeKind.PLUGIN if path in plugin_files else classify_file(path)
        if kind not in skipped_kinds:
            return kind
        frame = frame.f_back
    return CodeKind.CORE
