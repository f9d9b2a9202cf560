"""Loads a project's plugins in the main process, and computes the digest of each component."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any, ClassVar

from gpubuild.api import Component, Emitter, Facts, FrontEnd
from gpubuild.cache.file_state import VARIABLE_PREFIX, FileState, FileStateCache
from gpubuild.config.schema import Config
from gpubuild.diagnostics import Diagnostic, Phase
from gpubuild.errors import FatalError
from gpubuild.registry import loader
from gpubuild.registry.call_stack import CORE_PACKAGES
from gpubuild.registry.components import PluginSet, Registry, attribute_errors
from gpubuild.registry.input_tracker import InputTracker, install_environment_hook
from gpubuild.registry.loader import BUILT_IN, PROJECT, Plugin
from gpubuild.system.files import compute_digest


class PluginManager(Registry):
    """A plugin's digest covers its files, its load-time inputs and the plugins loaded before it.

    `files` records the inputs of third-party plugins. `environment` records gpubuild's own code,
    the built-in plugins' tools and the variables that locate them: `watch` does not watch those,
    but a later build checks them.
    """

    _core_scan: ClassVar[tuple[str, dict[str, FileState]] | None] = None  # once for each process

    def __init__(self, config: Config, files: FileStateCache) -> None:
        super().__init__(PluginSet([], {}, {}, files.root, files.out, {}), files)
        install_environment_hook()
        self.warnings: list[Diagnostic] = []
        self._code_digests: dict[str, str] = {}  # by origin
        if PluginManager._core_scan is None:
            PluginManager._core_scan = _scan_core(files.hints)
        self.core, core_files = PluginManager._core_scan
        self.environment = FileStateCache(files.root, files.out, files.hints)
        self.environment.seen.update(core_files)
        for directory in sys.path:
            self.environment.list_directory(os.path.abspath(directory).rstrip("/") + "/")
        plugins = loader.find_installed_plugins()
        plugins += loader.find_project_plugins(config.plugins, files, config.file)
        digest = self.core
        for origin, group in groupby(plugins, lambda plugin: plugin.origin):
            if origin == BUILT_IN:
                for plugin in group:
                    self.add(plugin)
            else:
                digest = self._add_third_party_plugins(origin, list(group), digest)
            self._code_digests[origin] = digest
        self.plugin_set.keyed_inputs.update(self.tracker.inputs)

    def _add_third_party_plugins(self, origin: str, plugins: list[Plugin], base_digest: str) -> str:
        """Load `plugins`, and return the digest of their code and load-time inputs."""
        files = self._plugin_files
        paths = sorted({path for plugin in plugins for path in self._find_files(plugin)})
        sources = {path: files.read(path) for path in paths if path.endswith(".py")}
        self.plugin_set.sources.update(sources)
        for plugin in plugins:
            try:
                self.add(plugin)
            except FatalError as error:
                if origin == PROJECT:
                    raise
                # If the project needs it, the name that it would have provided is an error.
                self.warnings.append(Diagnostic("warning", f"{origin}: {error.message}"))
        source_digest = "".join(map(compute_digest, sources.values()))
        inputs = {path: files.digest(path) for path in paths if path not in sources}
        inputs |= sorted(self.tracker.inputs.items())
        return _combine_digests(base_digest + source_digest, inputs)

    def _find_files(self, plugin: Plugin) -> list[str]:
        if plugin.origin == PROJECT:
            return loader.find_project_files(plugin, self._plugin_files)
        return loader.find_package_files(plugin.module.partition(".")[0], self._plugin_files)

    def compute_digest(self, component: Component, extra_tools: Iterable[str] = ()) -> str:
        """Return a digest of the code, tools and declared variables of `component`."""
        provider = self.get_provider(component)
        origin = provider.origin if provider else BUILT_IN
        files = self.environment if origin == BUILT_IN else self._plugin_files
        with attribute_errors(Phase("plugin", component.name)):
            names = [*map(os.fspath, component.tools()), *map(os.fspath, extra_tools)]
            names += (VARIABLE_PREFIX + name for name in component.environment_variables)
        for name in InputTracker.tool_variables:
            self.environment.digest(name)
        inputs = {name: files.digest(name) for name in names}
        return _combine_digests(self._code_digests[origin], inputs)

    def compute_front_end_digest(self, front_end: FrontEnd, args: tuple[str, ...]) -> str:
        """Return the digest of `front_end` and of the tools that its options `args` name."""
        with attribute_errors(Phase("front end", front_end.name)):
            paths, variables = front_end.scan_tools(args, self._read_tool)
            names = [*paths, *(VARIABLE_PREFIX + name for name in variables)]
        return self.compute_digest(front_end, names)

    def compute_emitter_digest(self, emitter: Emitter, format: str) -> str:
        """Return the digest of `emitter` and of the tools that it needs for `format`."""
        with attribute_errors(Phase("emitter", emitter.name)):
            paths = list(emitter.tools_for(format))
        return self.compute_digest(emitter, paths)

    def _read_tool(self, name: str) -> bytes | None:
        with suppress(OSError, ValueError):
            if os.path.isfile(self.environment.path(name)):
                return self.environment.read(name)
        return None

    def get_fact_types(self) -> dict[str, Any]:
        """Return the type of each built-in and plugin-declared fact, by name."""
        types = {name: fact.type for name, fact in self.facts.items()} | Facts.__annotations__
        del types["plugin_facts"]
        return types


def _combine_digests(base_digest: str, inputs: Mapping[str, str | None]) -> str:
    """Directories are left out of the names, so that machines can share a cache."""
    lines = [f"{os.path.basename(name)} {digest}" for name, digest in inputs.items() if digest]
    return compute_digest(os.fsencode("\n".join([base_digest, *lines])))


def _scan_core(hints: dict[str, FileState]) -> tuple[str, dict[str, FileState]]:
    """Return the digest and the file states of gpubuild's code, as this process loaded it."""
    files = FileStateCache("", hints=hints)
    paths = (path for name in CORE_PACKAGES for path in loader.find_package_files(name, files))
    return _combine_digests("", {path: files.digest(path) for path in paths}), files.seen
