"""The components that the loaded plugins provide, and the guard around each call into them."""

import importlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple

import pluggy

from gpubuild import api, hookspecs
from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.errors import FatalError
from gpubuild.ir import UnsupportedModuleError
from gpubuild.registry.global_state import StateSnapshot
from gpubuild.registry.importer import InMemoryImporter
from gpubuild.registry.input_tracker import (
    InputTracker,
    install_environment_hook,
    install_file_hooks,
)
from gpubuild.registry.loader import BUILT_IN, Plugin, find_only_hook

# Each result depends on every input that was recorded since the plugins were loaded. Reloading at
# this count keeps the cost linear for a plugin that opens a different file for each shader.
_MAX_RUN_TIME_INPUTS = 64


class PluginError(FatalError):
    """An unexpected exception in a plugin.

    In a worker it fails one shader and is not cached. In the main process it ends the command.
    """

    def __init__(self, phase: Phase, message: str) -> None:
        super().__init__("", f"{phase} {message}")
        self.phase = phase


class PluginSet(NamedTuple):
    """Everything that a worker needs to load the same plugins as the main process."""

    plugins: list[Plugin]
    sources: dict[str, bytes]
    providers: dict[tuple[str, str], Plugin]  # by hook and component name
    root: str = ""
    output_directory: str = ""
    keyed_inputs: dict[str, str | None] = {}  # noqa: RUF012 (read at load time; in the digests)


class ComponentTable[Item](Mapping[str, Item]):
    """The results of one hook, by name. Only access to a value loads its plugin."""

    def __init__(self, hook: str, bases: tuple[type, ...], registry: Registry) -> None:
        self.hook, self.bases, self._registry = hook, bases, registry
        self.loaded: dict[str, Item] = {}

    def __getitem__(self, name: str) -> Item:
        if name not in self.loaded:
            self._registry.load_provider(self.hook, name)
        return self.loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self.loaded or (self.hook, name) in self._registry.plugin_set.providers

    def __iter__(self) -> Iterator[str]:
        providers = self._registry.plugin_set.providers
        return iter([name for hook, name in providers if hook == self.hook])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def validate(self, item: Any) -> Any:
        """Return the table's value for the hook result `item`, or raise `TypeError`."""
        expected = " or ".join(base.__name__ for base in self.bases)
        is_subclass = isinstance(item, type) and issubclass(item, self.bases)
        if self.bases[0] in (api.Pass, api.Bundler):  # their options may have no defaults
            if not is_subclass:
                raise TypeError(f"{item!r} is not a subclass of {expected}")
        elif is_subclass and self.bases[0] is api.Emitter:
            return item()
        elif not isinstance(item, self.bases):
            raise TypeError(f"{item!r} is not an instance of {expected}")
        return item


class _HookManager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Skip pluggy's slow inspection of each attribute that is not a hook implementation."""
        if not hasattr(getattr(plugin, name, None), "gpubuild_impl"):
            return None
        return super().parse_hookimpl_opts(plugin, name)


class Registry:
    """Loads the plugins of `plugin_set`; a built-in one only when its component is requested."""

    def __init__(self, plugin_set: PluginSet, files: FileStateCache | None = None) -> None:
        self.plugin_set = plugin_set
        self._plugin_files = files or FileStateCache(plugin_set.root, plugin_set.output_directory)
        self._tables: list[ComponentTable[Any]] = []
        add_table = self._add_table
        self.facts: Mapping[str, api.Fact] = add_table("facts", api.Fact)
        self.front_ends: Mapping[str, api.FrontEnd] = add_table("front_ends", api.FrontEnd)
        self.formats: Mapping[str, api.Format] = add_table("formats", api.Format)
        self.passes: ComponentTable[type[api.Pass]] = add_table("passes", api.Pass)
        self.checks: Mapping[str, api.ModuleCheck | api.PipelineCheck[Any]] = add_table(
            "checks", api.ModuleCheck, api.PipelineCheck
        )
        self.emitters: Mapping[str, api.Emitter] = add_table("emitters", api.Emitter)
        self.statistics_providers: Mapping[str, api.StatisticsProvider] = add_table(
            "statistics_providers", api.StatisticsProvider
        )
        self.bundlers: Mapping[str, type[api.Bundler]] = add_table("bundlers", api.Bundler)
        self._deferred = {plugin for plugin in plugin_set.plugins if plugin.origin == BUILT_IN}
        self._load_third_party_plugins()

    def _add_table(self, hook: str, *bases: type) -> ComponentTable[Any]:
        self._tables.append(ComponentTable(f"gpubuild_{hook}", bases, self))
        return self._tables[-1]

    def _load_third_party_plugins(self) -> None:
        self.tracker = InputTracker(self._plugin_files, self.plugin_set.sources)
        self._importer = InMemoryImporter(self.plugin_set.sources, self.tracker)
        self._manager = _HookManager("gpubuild")
        self._manager.add_hookspecs(hookspecs)
        for plugin in self.plugin_set.plugins:
            if plugin.origin != BUILT_IN:
                self._load(plugin)
        self._load_time_input_count = len(self.get_unkeyed_inputs())
        self._has_modified_globals = False

    @contextmanager
    def isolate_globals(self) -> Iterator[None]:
        """Reload the plugins before the next task if the body changes their global variables."""
        snapshot = self._create_snapshot()
        try:
            yield
        finally:
            self._has_modified_globals |= snapshot != self._create_snapshot()

    def _create_snapshot(self) -> StateSnapshot:
        return StateSnapshot(filter(None, map(sys.modules.get, self._importer.module_names)))

    def reload_if_stale(self) -> None:
        """Load the third-party plugins again if they may hold outdated data in memory."""
        inputs, files = self.get_unkeyed_inputs(), self._plugin_files
        if (
            self._has_modified_globals
            or len(inputs) > self._load_time_input_count + _MAX_RUN_TIME_INPUTS
            or any(files.digest(name) != digest for name, digest in inputs.items())
        ):
            self._load_third_party_plugins()

    def get_unkeyed_inputs(self) -> dict[str, str | None]:
        """Return the inputs of third-party plugins that the components' digests do not cover."""
        keyed_inputs = self.plugin_set.keyed_inputs.items()
        return dict(item for item in self.tracker.inputs.items() if item not in keyed_inputs)

    def get_provider(self, component: Any) -> Plugin | None:
        """Return the plugin that provides `component`, which is an instance or a class."""
        kind = component if isinstance(component, type) else type(component)
        hook = next(table.hook for table in self._tables if issubclass(kind, table.bases))
        return self.plugin_set.providers.get((hook, component.name))

    def is_third_party(self, component: Any) -> bool:
        if not self.plugin_set.sources:  # only built-in plugins are loaded
            return False
        provider = self.get_provider(component)
        return provider is not None and provider.origin != BUILT_IN

    def add(self, plugin: Plugin) -> None:
        if hook := find_only_hook(plugin):
            self.plugin_set.providers[hook, plugin.name] = plugin
            self._deferred.add(plugin)
        else:
            self._load(plugin)
        self.plugin_set.plugins.append(plugin)

    def load_provider(self, hook: str, name: str) -> None:
        if (plugin := self.plugin_set.providers.get((hook, name))) in self._deferred:
            self._deferred.remove(plugin)
            self._load(plugin)

    def _load(self, plugin: Plugin) -> None:
        other_modules = self._manager.get_plugins()
        InputTracker.call_depth += 1
        try:
            items = self._call_hooks(plugin)
        except FatalError:
            raise
        except (Exception, SystemExit) as error:
            for module in self._manager.get_plugins() - other_modules:
                self._manager.unregister(module)
            message = f"cannot load the plugin: {format_plugin_exception(error)}"
            raise FatalError(plugin.name, message) from None
        finally:
            InputTracker.call_depth -= 1
        providers = self.plugin_set.providers
        for table, name, item in items:
            # A third-party component replaces a built-in one, so that a release can add names.
            provider = providers.get((table.hook, name), plugin)
            if provider == plugin or provider.origin == BUILT_IN != plugin.origin:
                table.loaded[name], providers[table.hook, name] = item, plugin
            elif (provider.origin == BUILT_IN) == (plugin.origin == BUILT_IN):
                raise FatalError(plugin.name, f"the plugin '{provider.name}' provides '{name}' too")

    def _call_hooks(self, plugin: Plugin) -> list[tuple[ComponentTable[Any], str, Any]]:
        """Import `plugin`, and return the table, name and value of each item that it provides."""
        manager = self._manager
        other_modules = manager.get_plugins()
        if plugin.origin == BUILT_IN:
            module = importlib.import_module(plugin.module)
        else:
            install_environment_hook()
            install_file_hooks()
            self._check_api_version(plugin)
            module = self._importer.load(plugin)
        manager.register(module, f"{plugin.origin}:{plugin.name}")
        manager.check_pending()
        implemented_hooks = {caller.name for caller in manager.get_hookcallers(module) or ()}
        return [
            (table, str(item.name), item)
            for table in self._tables
            if table.hook in implemented_hooks
            for results in manager.subset_hook_caller(table.hook, other_modules)()
            for item in map(table.validate, results)
        ]

    def _check_api_version(self, plugin: Plugin) -> None:
        """The source text is searched, because a plugin for another version may not import."""
        spec = None if plugin.file else find_spec(plugin.module)
        source = self.plugin_set.sources.get((spec and spec.origin) or plugin.file, b"")
        declaration = re.search(rb"^GPUBUILD_API\b[^=\n]*= *(\d+)", source, re.M)
        if declaration and (version := int(declaration[1])) != api.API_VERSION:
            outdated = "gpubuild" if version > api.API_VERSION else "the plugin"
            raise FatalError(
                plugin.name,
                f"the plugin '{plugin.name}' was written for version {version} of the plugin API, "
                f"and this gpubuild has version {api.API_VERSION}: upgrade {outdated}",
            )


def format_plugin_exception(error: BaseException) -> str:
    """Return the message of `error`, with only the traceback frames that are in plugins."""
    import traceback  # it takes 6 ms

    core_directory = os.path.dirname(hookspecs.__file__) + os.sep
    hidden_prefixes = core_directory, "<frozen", os.path.dirname(pluggy.__file__)
    frames = traceback.extract_tb(error.__traceback__)
    plugin_frames = [frame for frame in frames if not frame.filename.startswith(hidden_prefixes)]
    *detail, summary = traceback.format_exception_only(error)
    return "".join([summary, *traceback.format_list(plugin_frames), *detail]).rstrip()


class attribute_errors:
    """The context of each call into a plugin.

    It converts an unexpected exception to a `PluginError` that names `phase`, and it enables the
    tracking of the plugin's inputs.
    """

    def __init__(self, phase: Phase) -> None:
        self._phase = phase

    def __enter__(self) -> None:
        InputTracker.call_depth += 1

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        InputTracker.call_depth -= 1
        if isinstance(error, UnsupportedModuleError):
            unsupported = ShaderError(f"{self._phase} does not support this module: {error}")
            unsupported.phase = self._phase
            raise unsupported from None
        if isinstance(error, (Exception, SystemExit)) and not isinstance(error, ShaderError):
            raise PluginError(self._phase, f"raised {format_plugin_exception(error)}") from error
