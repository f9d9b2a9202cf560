"""Selects the files that are sent with a task, and validates the result against its inputs.

The front end's dependency scan is only an estimate. A result is accepted if each of its inputs,
present or missing, is the same on this machine.
"""

import os
from collections.abc import Iterable
from pathlib import PurePath

from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.executor.cluster.messages import WorkerSetup
from gpubuild.pipeline.input_recorder import InputRecorder, escapes_root
from gpubuild.pipeline.task import Result, Task
from gpubuild.registry.components import PluginError, PluginSet, Registry, attribute_errors
from gpubuild.registry.loader import PROJECT, find_project_files
from gpubuild.system.files import get_relative_path


class NotRemotableError(Exception):
    """A task must run locally. The message completes "because"."""


class InputBundler:
    def __init__(self, root: str, plugin_set: PluginSet) -> None:
        self._files = FileStateCache(root)
        self._sources = InputRecorder(self._files)  # so that all workers get one version of a file
        self._registry = Registry(plugin_set)
        self._scanned_names: dict[object, list[str]] = {}
        self._unscanned_names: dict[str, set[str]] = {}  # by source, the inputs that a scan missed
        self._sample_keys: set[object] = set()
        plugins = [plugin for plugin in plugin_set.plugins if plugin.origin == PROJECT]
        plugin_files = {
            get_relative_path(path, root): plugin_set.sources.get(path) or self._files.read(path)
            for plugin in plugins
            for path in find_project_files(plugin, self._files)
        }
        names = [plugin.name for plugin in plugins]
        self.setup = WorkerSetup(list(PurePath(root).parts[1:]), names, plugin_files, set(), [])

    def add_sample_jobs(self, task: Task) -> None:
        """Add to `setup` each job of `task` that may use tools that no previous job uses."""
        for job in task.jobs:
            # The plan shares each `BackendOptions` object among its jobs.
            key = job.front_end, job.request.args, id(job.backend_options)
            if key not in self._sample_keys:
                self._sample_keys.add(key)
                self.setup.sample_jobs.append(job)

    def add_setup_files(self, names: Iterable[str]) -> None:
        """Add project files that plugins need, such as a compiler or a lookup table."""
        for name in names:
            if (
                name not in self.setup.files
                and self._is_sendable(name)
                and self._files.digest(name)
            ):
                self.setup.files[name] = self._files.read(name)
                if os.access(self._files.path(name), os.X_OK):
                    self.setup.executables.add(name)

    def collect_files(self, task: Task) -> dict[str, bytes]:
        """Return the files that `task` probably reads."""
        request = task.request
        key = task.front_end.name, request.path, request.include, request.args
        if key not in self._scanned_names:  # permutations share one scan
            self._scanned_names[key] = self._scan_dependencies(task)
        names = [*self._scanned_names[key], *self._unscanned_names.get(request.path, ())]
        return {name: data for name in names if (data := self._read(name)) is not None}

    def validate_result(self, task: Task, sent_names: Iterable[str], result: Result) -> bool:
        """Return False if `task` must be sent again, with files that the scan missed."""
        # A worker's sandbox reports every file outside it as missing, so that proves nothing.
        mismatched = {
            name
            for name, digest in result.inputs.items()
            if self._files.digest(name) != digest or not (digest or self._is_sendable(name))
        }
        if omitted := {n for n in mismatched.difference(sent_names) if self._read(n) is not None}:
            self._unscanned_names.setdefault(task.request.path, set()).update(omitted)
            return False
        if mismatched:
            raise NotRemotableError(f"{min(mismatched)} differs on a worker")
        if not result.repeatable:
            diagnostics = (d for job_result in result.job_results for d in job_result.diagnostics)
            errors = (d.message for d in diagnostics if d.severity == "error" and d.message)
            detail = next((f": {message.splitlines()[0]}" for message in errors), "")
            raise NotRemotableError(f"the compiler may have read untracked files remotely{detail}")
        return True

    def _scan_dependencies(self, task: Task) -> list[str]:
        front_end = self._registry.front_ends[task.front_end.name]
        try:
            with attribute_errors(Phase("front end", front_end.name)):
                names = front_end.scan_dependencies(task.request, self._sources.read)
                return [task.request.path, *names]
        except (ShaderError, PluginError) as error:
            raise NotRemotableError(str(error)) from None

    def _read(self, name: str) -> bytes | None:
        if not self._is_sendable(name):
            raise NotRemotableError(f"{name} is not relative to the project root")
        try:
            return self._sources.read(name)
        except ShaderError as error:
            raise NotRemotableError(f"{name}: {error}") from None

    def _is_sendable(self, name: str) -> bool:
        return not escapes_root(name, len(self.setup.root_components))
