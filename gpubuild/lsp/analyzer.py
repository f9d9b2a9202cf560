"""Keeps one project's diagnostics current. All of its work runs on a thread of its own."""

import logging
import os
import posixpath
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gpubuild.diagnostics import Diagnostic, ShaderError
from gpubuild.errors import FatalError
from gpubuild.executor.factory import create_executor
from gpubuild.executor.failure import WorkerFailure
from gpubuild.ir import UnsupportedModuleError
from gpubuild.lsp.pipeline_analysis import PipelineAnalysis
from gpubuild.lsp.project_model import ProjectModel
from gpubuild.pipeline.task import Job, Result, Task, group_tasks
from gpubuild.reflection import Reflection, reflect

_LOAD_LOCK = threading.Lock()  # loading plugins changes the process's import state
# A publication for each permutation's result would queue up ahead of the next keystroke's.
_PUBLISH_INTERVAL = 0.15  # seconds
_PROJECT = ""  # the key of the diagnostics that belong to no source


class Finding(NamedTuple):
    """A diagnostic, the jobs of `source` that reported it, and all of that source's jobs."""

    diagnostic: Diagnostic
    source: str = _PROJECT
    reporting: tuple[Job, ...] = ()
    jobs: tuple[Job, ...] = ()


class Analyzer:
    """Other threads may call only `call_soon` and `stop`. `publish` receives every finding."""

    def __init__(self, root: str, publish: Callable[[list[Finding]], object]) -> None:
        self.root, self._publish = root, publish
        self.model: ProjectModel | None = None  # the last one that loaded
        self.buffers: dict[str, bytes] = {}
        self._is_model_current = False
        self._jobs: dict[str, tuple[Job, ...]] = {}  # by source
        self._diagnostics: dict[str, dict[str, tuple[Diagnostic, ...]]] = {}  # by source and job
        self._reflections: dict[str, Reflection] = {}  # the last good one, by source
        self._reflection_requests: dict[str, list[Future[Reflection | None]]] = {}
        self._pipelines = PipelineAnalysis()
        self._edited: dict[str, None] = {}
        self._calls = queue.SimpleQueue[Callable[[], object]]()
        self._is_running = True
        self._has_new_findings, self._next_publish_time = False, 0.0
        self._is_first_result = True  # since the last edit; it is published at once
        self._executor = create_executor(None, eager=1)
        self._executor.reserve_worker()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def call_soon(self, call: Callable[[], object]) -> None:
        self._calls.put(call)
        self._executor.wake()

    def stop(self) -> None:
        self._is_running = False
        self._executor.wake()
        self._thread.join(5)

    def set_buffer(self, name: str, content: bytes | None) -> None:
        """Replace the file `name` with `content`, or use the file on disk again if it is None."""
        if content is None:
            self.buffers.pop(name, None)
        else:
            self.buffers[name] = content
        self._edited[name] = None

    def refresh(self) -> None:
        """Apply the changes on disk, and analyze every open file again."""
        self._edited |= dict.fromkeys([*self.buffers, *self._jobs])
        try:
            if self.model and self._is_model_current and not self.model.setup_files.find_changed():
                self.model.refresh()
                return
        except FatalError:  # loading the project reports it
            pass
        self._is_model_current = False

    def request_reflection(self, name: str, future: Future[Reflection | None]) -> None:
        """Resolve `future` with the unoptimized interface of the first shader that reads `name`."""
        self._apply_edits()
        sources = self.find_sources(name)
        if not (self.model and sources):
            return future.set_result(None)
        self._reflection_requests.setdefault(sources[0], []).append(future)
        job = self.model.get_jobs(sources[0], self.buffers)[0]
        options = replace(
            job.backend_options, optimize="none", passes=(), checks=(), traces=("modules",)
        )
        job = replace(job, backend_options=options, request=replace(job.request, optimize=False))
        return self._executor.submit(self._create_tasks([job]))

    def request_dependency(self, name: str, reference: str, future: Future[str | None]) -> None:
        """Resolve `future` with the file that `name` includes or imports as `reference`."""
        self._apply_edits()
        sibling = posixpath.normpath(posixpath.join(posixpath.dirname(name), reference))
        suffix = "/" + posixpath.normpath(reference).replace("../", "")
        candidates = [
            path
            for source in self.find_sources(name)[:1]
            for path in sorted(
                self.model.get_dependencies(source, self.buffers) if self.model else ()
            )
            if any(f"/{p}".endswith(suffix) for p in (path, posixpath.splitext(path)[0]))
            and os.path.isfile(os.path.join(self.root, path))
        ]
        future.set_result(min(candidates, key=lambda p: not p.startswith(sibling), default=None))

    def find_sources(self, name: str) -> list[str]:
        """Return `name` if it is a shader, and otherwise the shaders that include it."""
        if not self.model:
            return []
        is_shader = bool(self.model.get_jobs(name, self.buffers))
        return [name] if is_shader else self.model.find_dependents(name, self.buffers)

    def _run(self) -> None:
        while self._is_running:
            try:
                self._run_step()
            except Exception:  # one file's defect must not stop the server
                logging.getLogger(__name__).exception("cannot analyze %s", self.root)
        self._executor.close()

    def _run_step(self) -> None:
        while not self._calls.empty():  # keystrokes that arrived together compile once
            self._calls.get()()
        self._apply_edits()
        delay = self._next_publish_time - time.monotonic() if self._has_new_findings else 60
        if completion := self._executor.poll(delay):
            task, result = completion
            result = result.to_result(task, {}) if isinstance(result, WorkerFailure) else result
            self._accept_result(task, result)
        if self._has_new_findings and time.monotonic() >= self._next_publish_time:
            self._publish_findings()

    def _apply_edits(self) -> None:
        edited, self._edited = self._edited, {}
        if not edited:
            return
        if (
            not (self.model and self._is_model_current)
            or self.model.setup_files.seen.keys() & edited
        ):
            self._load_model()
            edited |= dict.fromkeys([*self.buffers, *self._jobs])
        if not self.model:
            return
        sources = dict.fromkeys(
            s for name in edited if name in self.buffers for s in self.find_sources(name)
        )
        # A shader can also be another one's header, and a closed file no longer needs analysis.
        required = {s for name in self.buffers for s in self.find_sources(name)}
        instances = {i for s in required for i in self.model.instances.get(s, ())}
        has_withdrawn = self._pipelines.select_instances(instances)
        required.update(shader.source for instance in instances for shader in instance)
        sources |= {
            s: None
            for s in required
            if s in edited
            or s not in self._jobs
            or self.model.get_dependencies(s, self.buffers) & edited.keys()
        }
        obsolete = self._jobs.keys() - required
        self._executor.cancel([*sources, *obsolete])
        self._pipelines.discard_results([*sources, *obsolete])
        for source in [*sources, *obsolete]:
            self._resolve_reflection(source)
        for source in obsolete:
            del self._jobs[source], self._diagnostics[source]
            self._reflections.pop(source, None)
        self._submit_sources(sources, self.model)
        if obsolete or has_withdrawn:
            self._publish_findings()
        self._is_first_result = True

    def _load_model(self) -> None:
        try:
            with _LOAD_LOCK:
                model = ProjectModel(self.root, dict(self.buffers))
            self._executor.configure(self.root, model.plugin_manager.plugin_set)
            self.model, self._is_model_current = model, True
            diagnostics = model.plugin_manager.warnings + (
                model.plan.warnings if model.plan else []
            )
        except FatalError as error:
            self._is_model_current = False
            diagnostics = [Diagnostic("error", error.message, error.file, error.line)]
        self._diagnostics[_PROJECT] = {_PROJECT: tuple(diagnostics)}
        self._publish_findings()

    def _submit_sources(self, sources: Iterable[str], model: ProjectModel) -> None:
        jobs: list[Job] = []
        for source in sources:
            self._jobs[source] = tuple(model.get_jobs(source, self.buffers))
            previous = self._diagnostics.get(source, {})
            self._diagnostics[source] = {
                j.id: previous[j.id] for j in self._jobs[source] if j.id in previous
            }
            # The edit is most likely about a job that has diagnostics, so those run first.
            jobs += sorted(self._jobs[source], key=lambda job: not previous.get(job.id))
        self._executor.submit(self._create_tasks(jobs[:1]))
        self._executor.submit(self._create_tasks(jobs[1:]), is_urgent=False)

    def _create_tasks(self, jobs: list[Job]) -> list[Task]:
        overlay = dict(self.buffers)
        return [replace(task, overlay=overlay, diagnostics_only=True) for task in group_tasks(jobs)]

    def _accept_result(self, task: Task, result: Result) -> None:
        assert self.model
        source, options = task.request.path, task.jobs[0].backend_options
        self.model.add_dependencies(source, result.inputs)
        if options.traces:
            if (trace := result.job_results[0].trace) and trace.module:
                with suppress(UnsupportedModuleError, ShaderError):
                    format = self.model.plugin_manager.formats[options.format.name]
                    self._reflections[source] = reflect(format.decode(trace.module))
            return self._resolve_reflection(source)
        by_job = self._diagnostics[source]
        has_changed = self._pipelines.accept_result(task, result, self.model, self.buffers)
        for job, job_result in zip(task.jobs, result.job_results, strict=True):
            diagnostics = tuple(d for d in job_result.diagnostics if d.severity != "remark")
            has_changed |= by_job.get(job.id) != diagnostics and bool(
                diagnostics or by_job.get(job.id) or not by_job
            )
            by_job[job.id] = diagnostics
        self._has_new_findings |= has_changed
        if has_changed and self._is_first_result:
            self._is_first_result, self._next_publish_time = False, 0.0
        return None

    def _resolve_reflection(self, source: str) -> None:
        for future in self._reflection_requests.pop(source, ()):
            if future.set_running_or_notify_cancel():
                future.set_result(self._reflections.get(source))

    def _publish_findings(self) -> None:
        self._has_new_findings = False
        self._next_publish_time = time.monotonic() + _PUBLISH_INTERVAL
        findings = [Finding(d) for d in self._diagnostics.get(_PROJECT, {}).get(_PROJECT, ())]
        findings += map(Finding, self._pipelines.get_diagnostics())
        for source, jobs in self._jobs.items():
            reporters: dict[Diagnostic, list[Job]] = {}
            for job in jobs:
                for diagnostic in self._diagnostics[source].get(job.id, ()):
                    reporters.setdefault(diagnostic, []).append(job)
            findings += (Finding(d, source, tuple(reporters[d]), jobs) for d in reporters)
        self._publish(findings)
