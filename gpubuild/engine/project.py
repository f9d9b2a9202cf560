"""A loaded project: its configuration, its plugins and its plan."""

from collections.abc import Mapping

from gpubuild.cache.file_state import FileState, FileStateCache
from gpubuild.config.invocation import Invocation
from gpubuild.config.load import load
from gpubuild.config.validate import locate_errors
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.bundles import create_bundles
from gpubuild.executor.protocol import Executor
from gpubuild.pipeline.task import Job
from gpubuild.plan.narrowing import JobFilter
from gpubuild.plan.planner import Plan
from gpubuild.plan.task_order import TaskOrder
from gpubuild.registry.plugin_manager import PluginManager


class Project:
    """`setup_files` records the configuration and plugin files, `tree_files` what the plan read."""

    def __init__(
        self,
        invocation: Invocation,
        executor: Executor | None = None,
        setup_files: FileStateCache | None = None,
        tree_files: FileStateCache | None = None,
    ) -> None:
        self.invocation = invocation
        self.setup_files = setup_files or FileStateCache(invocation.root)
        self.tree_files = tree_files or FileStateCache(invocation.root)
        self.config = load(invocation, self.setup_files)
        self.setup_files.out = self.tree_files.out = self.config.out
        self.plugin_manager = PluginManager(self.config, self.setup_files)
        if executor:  # its workers load the plugins while this process plans
            executor.configure(invocation.root, self.plugin_manager.plugin_set)
        with locate_errors(self.setup_files):
            self.bundles = create_bundles(self.config, self.plugin_manager)
        self.plan = Plan(self.config, self.plugin_manager, self.tree_files)
        self.task_order = TaskOrder(invocation.root, self.plugin_manager.front_ends)
        self._has_job_filter = bool(invocation.files or invocation.permutation)
        self.is_narrowed = self._has_job_filter or bool(invocation.targets)
        self._job_filter = JobFilter(invocation)
        self._job_filter.validate(self.plan)

    @property
    def warnings(self) -> list[Diagnostic]:
        return self.plugin_manager.warnings + self.plan.warnings

    def get_jobs(self, source: str) -> list[Job]:
        """Return the jobs of `source` that the invocation selects."""
        jobs = self.plan.jobs.get(source, [])
        return self._job_filter.select_jobs(jobs) if self._has_job_filter else jobs

    def selects(self, source: str, target: str, permutation: Mapping[str, str]) -> bool:
        """Return False for a job or an output that a narrowed invocation must not change."""
        targets = self.invocation.targets
        return (not targets or target in targets) and self._job_filter.matches(source, permutation)

    def is_skipped(self, source: str) -> bool:
        """Return True if `source` has no jobs, although it exists (or may) in one of the groups."""
        plan = self.plan
        return source not in plan.jobs and (plan.is_unreachable(source) or plan.is_matched(source))

    def get_file_states(self) -> list[dict[str, FileState]]:
        """Return the states of all the files that the project was loaded from."""
        return [self.setup_files.seen, self.plugin_manager.environment.seen, self.tree_files.seen]
