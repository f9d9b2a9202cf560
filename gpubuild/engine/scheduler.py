"""Decides which jobs must run, and publishes their results.

A build cycle is one or more calls of `schedule`, an `accept` for each task, and `finalize`.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from gpubuild.api import Request
from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.axis_check import AxisCheck
from gpubuild.engine.bundles import update_bundles
from gpubuild.engine.changes import ChangeSource
from gpubuild.engine.diagnostic_store import DiagnosticStore
from gpubuild.engine.event_bus import EventBus
from gpubuild.engine.job_table import JobTable
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.engine.output_gc import OutputCollector
from gpubuild.engine.ownership import claim_output_directory
from gpubuild.engine.pipeline_checks import PipelineChecks
from gpubuild.engine.project import Project
from gpubuild.engine.publisher import publish_job, restore_entries
from gpubuild.engine.staleness import GetDigest, get_rebuild_reason
from gpubuild.engine.task_queue import PendingJobs, TaskQueue
from gpubuild.engine.unselected_outputs import mark_unselected_outputs
from gpubuild.errors import FatalError
from gpubuild.events import ProgressEvent
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import Executor
from gpubuild.pipeline.task import Inputs, Result, Task

MAX_ATTEMPTS = 5  # of a task whose inputs keep changing, or to repair outputs that keep changing
BUNDLES_KEY = "<bundles>"


class Scheduler:
    def __init__(
        self, project: Project, executor: Executor, bus: EventBus, changes: ChangeSource
    ) -> None:
        self._bus, self._changes = bus, changes
        root, out = project.invocation.root, project.config.out
        self.jobs = JobTable(FileStateCache(root, out))
        self.outputs = OutputDirectory(
            FileStateCache(root, out, project.setup_files.hints), bus.emit
        )
        self.outputs.reports_external_changes = changes.is_watching
        self.diagnostics = DiagnosticStore(bus.emit, project.invocation)
        self.queue = TaskQueue(
            executor, lambda tasks: self.project.task_order.sort_tasks(tasks, self.jobs.get_inputs)
        )
        self.checks_interfaces = True
        self.has_failed_job = False  # in this build cycle
        self.awaiting_save: set[str] = set()  # sources that have an input with a pending save
        self.unfinished: set[str] = set()  # sources that the next `schedule` must include
        self.unselected_inputs: Inputs = {}
        self._collector = OutputCollector(self.outputs)
        self._pipeline_checks = PipelineChecks(self.jobs, self.diagnostics)
        self._attempt_counts = Counter[Request | None]()  # None counts repairs of the outputs
        self.set_project(project)

    def set_project(self, project: Project) -> None:
        """Adopt a reloaded project with the same output directory. Unchanged jobs keep running."""
        self.project, self._axis_check = project, AxisCheck()
        files = self.jobs.files
        files.hints, files.before_stat = project.setup_files.hints, project.setup_files.before_stat
        self.jobs.clear_index()
        self._needs_full_pass = True

    def is_affected_by(self, names: Iterable[str]) -> bool:
        indexes = self.jobs.dependents, self.project.plan.jobs, self.jobs.planned
        return any(name in index for name in names for index in indexes)

    def are_outputs_current(self, paths: frozenset[str]) -> bool:
        entries = filter(None, map(self.outputs.entries.get, paths))
        return paths.isdisjoint(self.queue.urgent_paths) and not any(
            e.stale or e.source in self.awaiting_save or (e.bundle and self.outputs.is_locked)
            for e in entries
        )

    def find_outdated_sources(self) -> set[str]:
        """Stat every input and output, and return the sources that must be scheduled."""
        if self._needs_full_pass or (not self.outputs.is_locked and self.outputs.needs_load()):
            self._needs_full_pass = True
            return set()
        pending = self.queue.pending
        sources = self.jobs.find_outdated_sources(
            lambda job: job.id in pending.get(job.request.path, ())
        )
        damaged = self.outputs.find_damaged_entries()
        if self.project.is_narrowed or self.diagnostics.get_failure_count(BUNDLES_KEY):
            sources.add(BUNDLES_KEY)  # matches no source, but makes the cycle run `finalize`
        return sources | self.unfinished | {entry.source or BUNDLES_KEY for entry in damaged}

    def schedule(self, changed: Iterable[str] = (), reports_all: bool = False) -> None:
        """Start the jobs that the `changed` names affect, ahead of all other work.

        Without `reports_all`, it repeats no diagnostic, and begins no cycle if nothing changes.
        """
        project, planned, changed = self.project, self.jobs.planned, set(changed)
        saved = {name for name in changed if name in project.plan.jobs or name in planned}
        sources = saved | self.awaiting_save | self.jobs.find_dependents(changed)
        if not (sources or self._needs_full_pass or BUNDLES_KEY in changed):
            return
        self._acquire_outputs()
        self.queue.cancel(sources)
        unreported = self.awaiting_save | self.unfinished
        sources |= unreported
        self.awaiting_save, self.unfinished = set(), set()
        if self._needs_full_pass:
            sources |= project.plan.jobs.keys() | planned.keys() | self._collector.retained.keys()
            paths = list(self.outputs.entries)
        else:
            paths = [
                path for s in sorted(sources) for job in planned.get(s, ()) for path in job.paths
            ]
        if self._collector.collect(paths, sources, project, self._defer_source) or reports_all:
            self._bus.begin_cycle()
        if self._needs_full_pass:
            sources |= self._collector.retained.keys()
        self.diagnostics.set_diagnostics("<project>", project.warnings, only_new=not reports_all)
        get_digest = cache(self._get_digest)
        for source in sorted(sources - self.awaiting_save):
            is_silent = not reports_all and source not in unreported
            self._schedule_source(source, source in saved, get_digest, is_silent)
        if self._needs_full_pass:
            self.jobs.delete_unplanned_records(
                lambda job: project.selects(job.request.path, job.target, job.permutation)
            )
        self._needs_full_pass = False
        if self.queue.pending:
            self._bus.begin_cycle()
            self.queue.submit()
            self._report_progress()

    def _get_digest(self, name: str) -> str | None:
        is_output = name in self.outputs.manifest.digests
        return (self.outputs.files if is_output else self.jobs.files).digest(name)

    def _acquire_outputs(self) -> None:
        if self.outputs.acquire(self.jobs.records.values()):
            self._needs_full_pass = True
            try:
                claim_output_directory(
                    self.outputs, self.project.invocation, self.project.plan.jobs
                )
            except FatalError:
                self.outputs.invalidate()
                raise

    def _defer_source(self, source: str) -> bool:
        """A source that seems to be deleted, or to be no shader, may be in the middle of a save."""
        files = self.project.tree_files
        digest = files.seen[source][1] if source in files.seen else files.digest(source)
        if self._changes.is_save_pending(source, digest):
            self.awaiting_save.add(source)
        return source in self.awaiting_save

    def _schedule_source(
        self, source: str, is_saved: bool, get_digest: GetDigest, is_silent: bool
    ) -> None:
        if source not in self.project.plan.jobs:
            self.queue.cancel([source])
            return self._complete_unplanned_source(source, is_silent)
        self.jobs.planned[source] = self.project.get_jobs(source)
        pending: PendingJobs = {}
        for job in self.jobs.planned[source]:
            record = self.jobs.records.get(job.id)
            if reason := get_rebuild_reason(job, record, get_digest, self.outputs.path):
                pending[job.id] = job, reason
            elif record:
                self.jobs.index_record(record)
                restore_entries(self.outputs, record)
                self.has_failed_job |= record.has_failed
        if pending and pending == self.queue.pending.get(source):
            return None
        self.queue.cancel([source])
        if pending:
            return self.queue.add(source, pending, is_saved)
        return self._complete_source(source, is_silent)

    def accept(self, task: Task, result: Result | WorkerFailure) -> None:
        """Publish the result of `task`, provided that its inputs are still what was compiled."""
        source, files = task.request.path, self.jobs.files
        if isinstance(result, WorkerFailure):  # it cannot report its inputs, so assume the last
            names = [source, *self.jobs.get_inputs(task)]
            result = result.to_result(task, {name: files.digest(name) for name in names})
        self._bus.compiled_count += result.compiled
        inputs = result.inputs
        changed = [name for name, digest in inputs.items() if files.digest(name) != digest]
        if any(self._changes.is_save_pending(name, digest) for name, digest in inputs.items()):
            self.awaiting_save.add(source)
            self.queue.cancel([source])
            return self.queue.submit_remaining()
        if changed:
            self._attempt_counts[task.request] += 1
            if self._attempt_counts[task.request] < MAX_ATTEMPTS:
                return self.queue.retry(task)
            result = Result.from_error(task, f"{changed[0]} keeps changing", inputs)
        self._attempt_counts.pop(task.request, None)
        for job, job_result in zip(task.jobs, result.job_results, strict=True):
            reason = self.queue.complete(job)
            record, is_written = publish_job(
                self.outputs, job, job_result, result, reason, self.checks_interfaces
            )
            self.jobs.add_record(record)
            self.has_failed_job |= record.has_failed
            if not is_written:  # the disk may have space by the next save
                self.unfinished.add(source)
        if source not in self.queue.pending:
            self._complete_source(source)
        self._report_progress()
        return self.queue.submit_remaining()

    def _report_progress(self) -> None:
        done, pending = self.queue.done_count, self.queue.pending_count
        self._bus.notify(ProgressEvent(event="progress", done=done, total=done + pending))

    def _complete_source(self, source: str, is_silent: bool = False) -> None:
        records = [self.jobs.records[job.id] for job in self.jobs.planned[source]]
        self._collector.complete_source(source, any(record.has_failed for record in records))
        self._pipeline_checks.mark_changed(source, is_silent)
        self._axis_check.update_source(source, self.project.plan.get_groups(source), records)
        if self.diagnostics.update_source(source, records, is_silent):
            self._bus.begin_cycle()

    def _complete_unplanned_source(self, source: str, is_silent: bool) -> None:
        self.jobs.remove_source(source)
        self._axis_check.update_source(source, [], [])
        errors = []
        if paths := self._collector.complete_source(source, has_failed=True):
            self.jobs.planned[source] = []  # so that its next change schedules it
            errors.append(_describe_skipped_source(source, paths[0], self.project))
        if self.diagnostics.set_diagnostics(source, errors, only_new=is_silent):
            self._bus.begin_cycle()

    def cancel_pending_jobs(self) -> None:
        """Stop early, for `--fail-fast`. The outputs of the cancelled jobs become stale."""
        pending = dict(self.queue.pending)
        self.queue.cancel(pending)
        for source, jobs in pending.items():
            for path in (path for job, _ in jobs.values() for path in job.paths):
                self.outputs.mark_stale(path)
            completed = (job for job in self.jobs.planned[source] if job.id not in jobs)
            self.diagnostics.update_source(source, [self.jobs.records[job.id] for job in completed])
        self.unfinished.update(pending)

    def finalize(self, verifies_outputs: bool) -> bool:
        """With no job pending: repair, bundle and unlock. Return False if that started jobs."""
        if not self.awaiting_save:
            project, failures = self.project, self.diagnostics.get_failure_count
            if verifies_outputs and not self._repair_outputs():
                return False
            if project.is_narrowed:
                self.unselected_inputs = mark_unselected_outputs(project, self.jobs, self.outputs)
            else:
                warnings = self._axis_check.get_warnings()
                self.diagnostics.set_diagnostics("<axes>", warnings, only_new=True)
            if self._pipeline_checks.update(project):
                self._bus.begin_cycle()
            has_failures = failures() > failures(BUNDLES_KEY)
            errors = update_bundles(project.bundles, self.outputs, project.plan.paths, has_failures)
            if self.diagnostics.set_diagnostics(BUNDLES_KEY, errors):
                self._bus.begin_cycle()
        self.outputs.release()
        return True

    def _repair_outputs(self) -> bool:
        """Schedule the outputs that were deleted or altered. Return False if that started jobs."""
        entries = [
            entry
            for entry in self.outputs.find_damaged_entries()
            if not entry.bundle
            and self.project.selects(entry.source, entry.target, entry.permutation)
        ]
        if entries:
            self._attempt_counts[None] += 1
            if self._attempt_counts[None] > MAX_ATTEMPTS:
                path = self.outputs.get_absolute_path(entries[0].path)
                raise FatalError(path, "another process keeps deleting or altering this output")
            self.schedule(entry.source for entry in entries)
        return not self.queue.pending

    def end_cycle(self) -> None:
        self.queue.done_count, self.has_failed_job = 0, False
        self._attempt_counts.clear()
        self.diagnostics.end_cycle()

    def abort(self) -> None:
        """Cancel all work, and write nothing more. The next `schedule` includes every source."""
        self.queue.cancel(list(self.queue.pending))
        self.outputs.release(should_save=False)
        self.awaiting_save, self._needs_full_pass = set(), True


def _describe_skipped_source(source: str, path: str, project: Project) -> Diagnostic:
    if project.plan.is_unreachable(source):
        return Diagnostic("error", f"its directory cannot be read; {path} is kept as stale", source)
    message = f"no entry point or stage was found, so the last good output {path} is kept as stale"
    advice = "if the file is no longer a shader, delete that output, or exclude the file"
    return Diagnostic("error", f"{message}; {advice}", source)
