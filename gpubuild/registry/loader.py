"""Finds the installed plugins, the project's plugins, and their source files."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from gpubuild.cache.file_state import FileStateCache

BUILT_IN = "gpubuild"
PROJECT = "project"


class Plugin(NamedTuple):
    name: str
    origin: str  # the name of a distribution, or PROJECT
    module: str
    file: str = ""  # set only if `origin` is PROJECT


def find_installed_plugins() -> list[Plugin]:
    """Return the plugins in the `gpubuild` entry-point group: built-in ones first, then by name."""
    distributions: dict[str, list[Plugin]] = {}
    for directory in sys.path:
        with contextlib.suppress(OSError):
            for name in os.listdir(directory or "."):
                if name.endswith((".dist-info", ".egg-info")):
                    distribution = re.split(r"-|\.\w+-info", name)[0].lower()
                    if distribution not in distributions:  # it shadows later `sys.path` entries
                        path = os.path.join(directory, name)
                        distributions[distribution] = _read_entry_points(path, distribution)
    plugins = (plugin for declared in distributions.values() for plugin in declared)
    return sorted(plugins, key=lambda p: (p.origin != BUILT_IN, p.origin, p.name))


def find_only_hook(plugin: Plugin) -> str | None:
    """Return the hook of a plugin that is known to provide only a component with its own name.

    That holds for a built-in pass or bundler that is named after its module. Most are optional, so
    a build need not import them.
    """
    for kind in ("passes", "bundlers") if plugin.origin == BUILT_IN else ():
        if plugin.module == f"gpubuild_plugins.{kind}.{plugin.name.replace('-', '_')}":
            return f"gpubuild_{kind}"
    return None


def _read_entry_points(metadata_directory: str, distribution: str) -> list[Plugin]:
    """Importing `importlib.metadata` takes 35 ms, so it is used only for third-party plugins."""
    try:
        with open(os.path.join(metadata_directory, "entry_points.txt"), encoding="utf-8") as file:
            section = file.read().partition("[gpubuild]")[2].partition("\n[")[0]
    except OSError, ValueError:
        return []
    if distribution == BUILT_IN or not section:
        entries = re.findall(r"(\S+) = (\S+)", section)
        return [Plugin(name, BUILT_IN, module) for name, module in entries]
    from importlib.metadata import Distribution

    package = Distribution.at(metadata_directory)
    points = package.entry_points.select(group="gpubuild")
    return [Plugin(point.name, package.name or distribution, point.module) for point in points]


def find_project_plugins(
    paths: Sequence[str], files: FileStateCache, config_file: str
) -> list[Plugin]:
    """Return the plugins in `paths`, the files and directories of the `plugins` key."""
    plugins = []
    for path in paths:
        if path.endswith(".py") and files.digest(path):
            names = [path]
        elif files.digest(f"{path}/__init__.py"):
            names = [f"{path}/__init__.py"]
        else:
            modules = (name for name in files.list_directory(path + "/") if name.endswith(".py"))
            names = [f"{path}/{name}" for name in modules if name != "conftest.py"]
            if not os.path.isdir(files.path(path)):
                from gpubuild.config.validate import create_key_error  # workers do not need it

                message = f"'{path}' is not a .py file or a directory"
                raise create_key_error(config_file, "plugins", message)
        for name in names:
            module = "gpubuild_project_" + re.sub(r"\W", "_", name)
            plugins.append(Plugin(name, PROJECT, module, os.path.normpath(files.path(name))))
    return list(dict.fromkeys(plugins))


def find_package_files(package: str, files: FileStateCache) -> list[str]:
    """Return the files of an installed top-level package or module, without importing it."""
    spec = find_spec(package)
    if spec and spec.submodule_search_locations:
        return [file for top in spec.submodule_search_locations for file in _walk(top, files)]
    return [spec.origin] if spec and spec.origin else []


def find_project_files(plugin: Plugin, files: FileStateCache) -> list[str]:
    """Return a project plugin's file, and the sibling modules that it imports, transitively."""
    directory = os.path.dirname(plugin.file)
    if os.path.basename(plugin.file) == "__init__.py":
        return list(_walk(directory, files))
    siblings = {
        name.removesuffix(".py").removesuffix("/"): os.path.join(directory, name)
        for name in files.list_directory(directory + "/")
        if name.endswith((".py", "/"))
    }
    paths = [plugin.file]
    for file in paths:
        imports = re.findall(rb"\bimport(?:_module)?\b.*|\bfrom +\w+", files.read(file))
        for identifier in re.findall(r"\w+", b" ".join(imports).decode(errors="replace")):
            if path := siblings.pop(identifier, None):
                tree = _walk(path[:-1], files) if path.endswith("/") else [path]
                paths += [name for name in tree if name.endswith(".py") and name not in paths]
    return paths


def _walk(directory: str, files: FileStateCache) -> Iterator[str]:
    for name in files.list_directory(directory + "/"):
        path = os.path.join(directory, name.rstrip("/"))
        if not name.endswith("/"):
            yield path
        elif not os.path.islink(path):
            yield from _walk(path, files)
