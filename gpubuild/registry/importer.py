"""Imports plugin code from exactly the bytes that are in the cache key.

The main process reads each plugin's source once. It hashes those bytes, and it and every worker
run them, so a plugin that is saved during a build cannot corrupt the cache. Any other module that
a plugin imports is recorded as an input of the plugins.
"""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

from gpubuild.cache.file_state import FileStateCache
from gpubuild.registry.call_stack import CodeKind, classify_file, find_caller
from gpubuild.registry.input_tracker import InputTracker
from gpubuild.registry.loader import Plugin

# Installed libraries stay imported when plugins are reloaded, because many cannot be imported
# twice. This has the digest of each of their imported files, by top-level package.
_library_files: dict[str, dict[str, str | None]] = {}


class InMemoryImporter:
    """An import hook that serves `sources` by path, and bypasses the bytecode cache."""

    def __init__(self, sources: dict[str, bytes], tracker: InputTracker) -> None:
        self._sources, self._tracker = sources, tracker
        self._added_paths: list[str] = []
        self.module_names: list[str] = []  # of the plugins' own modules
        for finder in sys.meta_path:
            if isinstance(finder, InMemoryImporter):
                finder._unload(tracker.files)
                break
        sys.meta_path.insert(0, self)

    def _unload(self, files: FileStateCache) -> None:
        """Remove the plugins' modules and each modified library, so that they are imported anew."""
        sys.meta_path.remove(self)
        for path in self._added_paths:
            with contextlib.suppress(ValueError):
                sys.path.remove(path)
        modified_packages = {
            package
            for package, digests in _library_files.items()
            if any(files.digest(path) != digest for path, digest in digests.items())
        }
        for package in modified_packages:
            del _library_files[package]
        for name, module in list(sys.modules.items()):
            loader = getattr(module, "__dict__", {}).get("__loader__")
            if isinstance(loader, _Loader) or name.partition(".")[0] in modified_packages:
                del sys.modules[name]
        importlib.invalidate_caches()

    def load(self, plugin: Plugin) -> ModuleType:
        """Import and return the module of the third-party `plugin`."""
        for digests in _library_files.values():
            for path in digests:
                self._tracker.record_path(path)
        original_paths = list(sys.path)
        try:
            return self._run_file(plugin) if plugin.file else importlib.import_module(plugin.module)
        finally:
            self._added_paths += (path for path in sys.path if path not in original_paths)

    def _run_file(self, plugin: Plugin) -> ModuleType:
        # Like a script, it may import the modules in its directory.
        if (directory := os.path.dirname(plugin.file)) not in sys.path:
            sys.path.append(directory)
        loader = self._create_loader(plugin.module, plugin.file, self._sources[plugin.file])
        spec = spec_from_file_location(plugin.module, plugin.file, loader=loader)
        assert spec
        module = sys.modules[plugin.module] = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self._sources:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec and spec.origin in self._sources:
            spec.loader = self._create_loader(name, spec.origin, self._sources[spec.origin])
        elif (
            InputTracker.call_depth
            and find_caller(self._sources, skip_imports=True) is CodeKind.PLUGIN
        ):
            if spec is None:
                self._record_missing_module(name, sys.path if path is None else path)
            elif spec.has_location and spec.origin:
                self._record_module(spec, spec.origin)
        return spec

    def _create_loader(self, name: str, path: str, source: bytes) -> _Loader:
        self.module_names.append(name)
        return _Loader(name, path, source)

    def _record_module(self, spec: ModuleSpec, origin: str) -> None:
        kind, files = classify_file(origin), self._tracker.files
        if kind is CodeKind.PLUGIN and origin.endswith(".py") and os.path.isfile(origin):
            name = self._tracker.get_name(origin)
            spec.loader = self._create_loader(spec.name, origin, files.read(name))
            self._tracker.inputs[name] = files.seen[name][1]
        elif kind in (CodeKind.PLUGIN, CodeKind.INSTALLED_LIBRARY):
            origin = getattr(spec.loader, "archive", origin)  # a module in a zip file
            self._tracker.record_path(origin)
            package = spec.name.partition(".")[0]
            _library_files.setdefault(package, {})[origin] = files.digest(origin)

    def _record_missing_module(self, name: str, directories: Sequence[str]) -> None:
        """A plugin may fall back on `ImportError`, so the module's absence is an input."""
        for directory in directories:
            stem = os.path.abspath(os.path.join(directory, name.rpartition(".")[2]))
            self._tracker.record_path(stem + ".py")
            self._tracker.record_path(os.path.join(stem, "__init__.py"))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: bytes) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        if path == self.path:
            return self._source
        if InputTracker.current:  # `pkgutil.get_data`
            InputTracker.current.record_path(path)
        return super().get_data(path)

    def path_stats(self, path: str) -> dict[str, float]:
        # Python validates bytecode by size and whole seconds, which misses a quick edit.
        raise OSError
