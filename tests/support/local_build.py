"""Plans a project and runs its tasks in the test's own process, with no engine or worker."""

import contextlib
import textwrap

from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cache.local_store import LocalStore
from gpubuild.config.invocation import CONFIG_NAME, Invocation
from gpubuild.config.load import load
from gpubuild.diagnostics import has_error
from gpubuild.pipeline.compile_task import TaskRunner
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import group_tasks
from gpubuild.plan.pipelines import find_instances
from gpubuild.plan.planner import Plan
from gpubuild.plan.stage_matcher import BuiltStage, StageMatcher
from gpubuild.registry.components import Registry
from gpubuild.registry.plugin_manager import PluginManager

_PLUGIN_PRELUDE = """\
import os
from dataclasses import dataclass
from gpubuild import ir
from gpubuild.api import *
"""
_PLUGIN_HOOKS = """
def get_classes(*bases):
    classes = [value for value in globals().values() if isinstance(value, type)]
    return [c for c in classes if issubclass(c, bases) and c.__module__ == __name__]

@hookimpl
def gpubuild_front_ends(): return [c() for c in get_classes(FrontEnd)]
@hookimpl
def gpubuild_formats(): return [c() for c in get_classes(Format)]
@hookimpl
def gpubuild_checks(): return [c() for c in get_classes(ModuleCheck, PipelineCheck)]
@hookimpl
def gpubuild_passes(): return get_classes(Pass)
@hookimpl
def gpubuild_emitters(): return get_classes(Emitter)
"""


class BuildOutcome:
    """The results of all tasks of a project."""

    def __init__(self, tasks, results):
        self.results = results
        pairs = [
            pair
            for task, result in zip(tasks, results, strict=True)
            for pair in zip(task.jobs, result.job_results, strict=True)
        ]
        self.outputs = {
            path: output
            for job, job_result in pairs
            for path, output in zip(job.paths, job_result.outputs or (), strict=False)
            if output is not None
        }
        self.diagnostics = [d for _, job_result in pairs for d in job_result.diagnostics]
        self.messages = [(d.severity, d.message) for d in self.diagnostics]
        self.compile_count = sum(result.compiled for result in results)

    def count_runs(self, kind, name=""):
        """Return how often a phase ran, as opposed to being served from the cache."""
        phases = (phase for result in self.results for phase, _ in result.phase_starts)
        return sum((phase.kind, phase.name) == (kind, name) for phase in phases)


class LocalBuild:
    """Outputs are named `TARGET/NAME[.PERMUTATION].EXT`. The cache lasts between runs."""

    def __init__(self, root):
        self.root = root
        self.store = LocalStore(str(root / ".cache"), 64 << 20)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else content.encode()
            (self.root / name).write_bytes(data)
        return self

    def add_plugin(self, source):
        """Write a plugin that provides every component class that `source` defines."""
        return self.write({"plugin.py": _PLUGIN_PRELUDE + textwrap.dedent(source) + _PLUGIN_HOOKS})

    def plan(self, settings=""):
        """Load the project with the TOML text `settings`, and start a new worker's state."""
        root = str(self.root)
        plugins = 'plugins = ["plugin.py"]\n' if (self.root / "plugin.py").exists() else ""
        self.write({CONFIG_NAME: plugins + textwrap.dedent(settings)})
        files = FileStateCache(root)
        config = load(Invocation(root, f"{root}/{CONFIG_NAME}", None, (), None, (), root), files)
        plugin_manager = PluginManager(config, files)
        self._plan = Plan(config, plugin_manager, files)
        jobs = self._plan.jobs.values()
        self.tasks = group_tasks(job for source_jobs in jobs for job in source_jobs)
        self._registry = Registry(plugin_manager.plugin_set)
        return self

    def run(self, settings=None, **task_fields):
        """Run every task. Without `settings`, the previous plan and loaded plugins are reused."""
        if settings is not None:
            self.plan(settings)
        files = FileStateCache(str(self.root))
        runner = TaskRunner(self._registry, files, self.store, lambda _: None)
        with contextlib.chdir(self.root):
            results = [runner.run(replace(task, **task_fields)) for task in self.tasks]
        return BuildOutcome(self.tasks, results)

    def check_pipelines(self, settings):
        """Build every shader, which must succeed, and return the pipeline checks' diagnostics."""
        outcome, plan = self.run(settings), self._plan
        assert not has_error(outcome.diagnostics), outcome.messages
        built = {
            job.id: BuiltStage(job, result.stage, job_result.summaries, result.inputs)
            for task, result in zip(self.tasks, outcome.results, strict=True)
            for job, job_result in zip(task.jobs, result.job_results, strict=True)
        }
        read = InputRecorder(FileStateCache(str(self.root))).read
        matcher = StageMatcher(self._registry, plan.jobs.get, lambda job: built[job.id], read)
        by_source = find_instances(plan.config.pipelines, plan.jobs)
        instances = sorted({instance for group in by_source.values() for instance in group})
        assert instances
        return [d for instance in instances for d in matcher.check_instance(instance)]
