"""A project's jobs and include graph, as the editor's buffers define them."""

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress

from gpubuild.api import Reader
from gpubuild.cache.file_state import FileStateCache
from gpubuild.config.invocation import CONFIG_NAME, Invocation
from gpubuild.config.load import load
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.errors import FatalError
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job
from gpubuild.plan.job_factory import JobFactory, Variant
from gpubuild.plan.pipelines import PipelineInstance, find_instances
from gpubuild.plan.planner import Plan
from gpubuild.registry.components import attribute_errors
from gpubuild.registry.plugin_manager import PluginManager

type Buffers = Mapping[str, bytes]
"""The content of each open file, by its path relative to the project root."""


class _BufferedFiles(FileStateCache):
    def __init__(self, root: str, buffers: Buffers) -> None:
        super().__init__(root)
        self._buffers = buffers

    def read(self, name: str) -> bytes:
        if name not in self._buffers:
            return super().read(name)
        self.digest(name)  # records it as a part of the configuration
        return self._buffers[name]


class ProjectModel:
    """A directory without `gpubuild.toml` is never searched: only its open files have jobs."""

    def __init__(self, root: str, buffers: Buffers) -> None:
        config_path = os.path.join(root, CONFIG_NAME)
        self.setup_files, self._tree_files = _BufferedFiles(root, buffers), FileStateCache(root)
        self.config = load(Invocation(root, config_path, None, (), None, (), ""), self.setup_files)
        self.setup_files.out = self._tree_files.out = self.config.out
        self.plugin_manager = PluginManager(self.config, self.setup_files)
        self.plan = None
        if os.path.exists(config_path):
            self.plan = Plan(self.config, self.plugin_manager, self._tree_files)
        self._dependencies: dict[str, set[str]] = {}  # by source
        self.instances = self._find_instances()

    def _find_instances(self) -> dict[str, list[PipelineInstance]]:
        return find_instances(self.config.pipelines, self.plan.jobs) if self.plan else {}

    def create_reader(self, buffers: Buffers) -> Reader:
        return InputRecorder(FileStateCache(self._tree_files.root), buffers).read

    def refresh(self) -> None:
        """Apply the changes on disk to the plan, and discard the include graph."""
        if self.plan and (changed := self._tree_files.find_changed()):
            self.plan.update(self.plan.find_affected(changed))
            self.instances = self._find_instances()
        self._dependencies.clear()

    def get_jobs(self, source: str, buffers: Buffers) -> list[Job]:
        """A shader that is in no group, such as a new one, gets the top-level settings."""
        if self.plan and source in self.plan.jobs:
            return self.plan.jobs[source]
        if source.startswith("../"):
            return []
        read = InputRecorder(FileStateCache(self._tree_files.root), buffers).read_for_planning
        job_factory = JobFactory(self.config, self.plugin_manager, read)
        target = self.config.selected_targets[0]
        layers = self.config.get_layers(target)
        with suppress(ShaderError):
            if job_factory.is_shader(source, layers):
                return list(job_factory.jobs(source, Variant({}, target, layers)))
        return []

    def find_dependents(self, name: str, buffers: Buffers) -> list[str]:
        """Return the sources that may read the file `name`, open ones first."""
        sources = dict.fromkeys([*buffers, *(self.plan.jobs if self.plan else ())])
        return [s for s in sources if s != name and name in self.get_dependencies(s, buffers)]

    def get_dependencies(self, source: str, buffers: Buffers) -> set[str]:
        if source not in self._dependencies:
            read = self.create_reader(buffers)
            names = self._dependencies[source] = set()
            for job in {j.request.include: j for j in self.get_jobs(source, buffers)}.values():
                front_end = self.plugin_manager.front_ends[job.front_end.name]
                with (
                    suppress(ShaderError, FatalError),
                    attribute_errors(Phase("front end", front_end.name)),
                ):
                    names.update(
                        map(
                            posixpath.normpath,
                            front_end.scan_dependencies(job.request, read),
                        )
                    )
        return self._dependencies[source]

    def add_dependencies(self, source: str, inputs: Mapping[str, str | None]) -> None:
        """Add what a compilation read, which includes headers that a macro or an edit named."""
        if source in self._dependencies:
            self._dependencies[source].update(map(posixpath.normpath, inputs))
