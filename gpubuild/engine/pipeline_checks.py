"""Checks the pipelines whose shaders changed, at the end of a build cycle."""

import os
from functools import cache, partial

from gpubuild.cache.file_state import read_checksummed, write_checksummed
from gpubuild.cache.local_store import compute_key
from gpubuild.config.environment import get_state_directory
from gpubuild.engine.diagnostic_store import DiagnosticStore
from gpubuild.engine.job_table import JobTable
from gpubuild.engine.project import Project
from gpubuild.engine.staleness import GetDigest
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job
from gpubuild.plan.pipelines import PipelineInstance, find_instances
from gpubuild.plan.stage_matcher import BuiltStage, StageMatcher

_KEY_SIZE = 32  # of a result of `compute_key`


class PipelineChecks:
    """The keys of the instances that passed are saved, so that the next process skips them."""

    def __init__(self, jobs: JobTable, diagnostics: DiagnosticStore) -> None:
        self._jobs, self._diagnostics = jobs, diagnostics
        self._project: Project | None = None
        self._sources: set[str] = set()
        self._instances: dict[str, list[PipelineInstance]] = {}  # by source
        self._reported: set[PipelineInstance] = set()  # those that have diagnostics
        self._changed: dict[str, bool] = {}  # by source, whether to repeat its diagnostics

    def mark_changed(self, source: str, is_silent: bool) -> None:
        """Record that the jobs or results of `source` may have changed."""
        self._changed[source] = self._changed.get(source, False) or not is_silent

    def update(self, project: Project) -> bool:
        """Report the affected instances. Return True if the number of failures changed."""
        if not (project.config.pipelines or self._reported):
            self._changed.clear()
            return False
        is_first, failure_count = self._project is None, self._diagnostics.get_failure_count()
        affected = self._find_affected(project)
        name = compute_key(project.invocation.root, project.config.out).hex()[:32] + ".pipelines"
        path = os.path.join(get_state_directory(), name)
        data = bytes(read_checksummed(path) or b"") if is_first else b""
        cached_keys = {data[i : i + _KEY_SIZE] for i in range(0, len(data), _KEY_SIZE)}
        passed_keys = self._check_instances(project, affected, cached_keys)
        # A key does not cover the files that a plugin opened while it ran.
        is_cacheable = not (project.is_narrowed or project.plugin_manager.get_unkeyed_inputs())
        if is_first and is_cacheable and passed_keys != cached_keys:
            write_checksummed(path, b"".join(passed_keys))
        self._project = project
        self._changed.clear()
        return failure_count != self._diagnostics.get_failure_count()

    def _find_affected(self, project: Project) -> list[PipelineInstance]:
        """Return the instances to check, and withdraw the diagnostics of obsolete ones."""
        sources = set(self._changed)
        if project is not self._project or project.plan.jobs.keys() != self._sources:
            previous, self._sources = self._instances, set(project.plan.jobs)
            self._instances = find_instances(project.config.pipelines, project.plan.jobs)
            sources.update(s for s, new in self._instances.items() if new != previous.get(s))
            for instance in list(self._reported):
                if instance not in self._instances.get(instance[0].source, ()):
                    self._reported.remove(instance)
                    self._diagnostics.set_diagnostics(f"<pipeline {instance}>", ())
        if project.is_narrowed:  # an unselected shader may have changed without being scheduled
            sources.update(self._instances)
        selected = (source for source in sources if project.get_jobs(source))
        return sorted({i for source in selected for i in self._instances.get(source, ())})

    def _check_instances(
        self, project: Project, instances: list[PipelineInstance], cached_keys: set[bytes]
    ) -> set[bytes]:
        """Report the diagnostics of `instances`, and return the keys of those that have none."""
        jobs, plugins = project.plan.jobs, project.plugin_manager
        get_result = partial(self._get_result, cache(self._jobs.files.digest))
        read = InputRecorder(self._jobs.files).read
        matcher, passed_keys = StageMatcher(plugins, jobs.__getitem__, get_result, read), set()

        @cache
        def compute_source_key(source: str) -> bytes:
            return compute_key([get_result(job) or job for job in jobs[source]])

        for instance in instances:
            key = compute_key(instance, [compute_source_key(source) for source, _ in instance])
            diagnostics = [] if key in cached_keys else matcher.check_instance(instance)
            is_silent = not any(self._changed.get(source) for source, _ in instance)
            self._diagnostics.set_diagnostics(f"<pipeline {instance}>", diagnostics, is_silent)
            if diagnostics:
                self._reported.add(instance)
            else:
                self._reported.discard(instance)
                passed_keys.add(key)
        return passed_keys

    def _get_result(self, get_digest: GetDigest, job: Job) -> BuiltStage | None:
        """The record of an unselected or a cancelled job may be out of date."""
        record = self._jobs.records.get(job.id)
        if record is None or record.job != job:
            return None
        if any(get_digest(name) != digest for name, digest in record.inputs.items()):
            return None
        return BuiltStage(job, record.stage, record.summaries, record.inputs)
