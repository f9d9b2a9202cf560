"""Takes jobs through the compiler and a driver, and returns a measurement of each."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from gpubuild.api import Artifact, Facts, Statistics
from gpubuild.diagnostics import Phase
from gpubuild.engine.project import Project
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import Executor, wait_for_completion
from gpubuild.pipeline.task import EmitterSpec, Inputs, Job, JobResult, group_tasks
from gpubuild.registry.components import attribute_errors
from gpubuild.registry.plugin_manager import PluginManager
from gpubuild.stats.driver_pool import DriverPool, Request
from gpubuild.stats.driver_process import DriverSpec, Failure
from gpubuild.stats.figures import Measurement


class Subject(NamedTuple):
    """A `job` to measure. If it has a `driver`, its only output is its module."""

    job: Job
    driver: DriverSpec | Failure
    budget: dict[str, int]


class Outcome(NamedTuple):
    subject: Subject
    stage: str
    result: Statistics | Failure

    def to_measurement(self) -> Measurement:
        job, _, budget = self.subject
        fields = {"source": job.request.path, "target": job.target, "stage": self.stage}
        fields |= {"entry": job.request.entry}
        if isinstance(self.result, Failure):
            kind, details = "unmeasured", {"reason": self.result.reason}
        else:
            kind, details = "stats", {"raw": {}} | msgspec.to_builtins(self.result)
        measurement = {"event": kind, **fields, "permutation": job.permutation, **details}
        return measurement | ({"budget": budget} if budget else {})


def find_driver(
    plugin_manager: PluginManager, format: str, facts: Facts, device: str | None
) -> DriverSpec | Failure:
    """Return the driver that measures `format`. A third-party provider has precedence."""
    for name, provider in reversed([*plugin_manager.statistics_providers.items()]):
        with attribute_errors(Phase("plugin", name)):
            is_supported = format in provider.formats and provider.supports(facts, device)
        if is_supported:
            return DriverSpec(name, plugin_manager.compute_digest(provider), facts, device)
    if device is not None:
        return Failure(f"no provider measures '{format}' modules on a --device")
    return Failure(f"no provider measures '{format}' modules for this target without a GPU")


def create_subjects(project: Project, sources: Iterable[str], device: str | None) -> list[Subject]:
    """Return a subject for each selected job of `sources`."""
    plugins, subjects = project.plugin_manager, []
    has_budgets = any("budget" in layer.settings for layer in project.config.layers)

    @cache
    def find_tools(
        format: str, target: str
    ) -> tuple[DriverSpec | Failure, tuple[EmitterSpec, ...]]:
        for name, emitter in plugins.emitters.items():
            if format in emitter.passthrough_formats:
                spec = EmitterSpec(name, plugins.compute_emitter_digest(emitter, format))
                return find_driver(plugins, format, facts[target], device), (spec,)
        return Failure(f"no emitter passes a '{format}' module through"), ()

    facts: dict[str, Facts] = {}
    for source in sources:
        jobs = project.get_jobs(source)
        settings = project.plan.get_settings(source) if jobs and has_budgets else {}
        for job in jobs:
            options = job.backend_options
            facts[job.target] = options.facts
            driver, emit = find_tools(options.format.name, job.target)
            budget = {str(k): v for k, v in settings[job.id].budget.items()} if settings else {}
            job = replace(job, backend_options=replace(options, emit=emit), paths=(job.id,))
            subjects.append(Subject(job, driver, budget))
    return subjects


class Collector:
    """Compiles with `executor`, which is configured for the project, and measures with `drivers`.

    `inputs` records the files that were read. While `is_repeatable`, they determine the outcomes.
    """

    def __init__(
        self,
        executor: Executor,
        drivers: DriverPool,
        report_progress: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        self._executor, self._drivers, self._report_progress = executor, drivers, report_progress
        self.inputs: Inputs = {}
        self.is_repeatable = True

    def collect(self, subjects: Sequence[Subject], disassemble: bool = False) -> list[Outcome]:
        """Return the outcome of each of `subjects`, grouped by target."""
        for driver in (subject.driver for subject in subjects):
            if isinstance(driver, DriverSpec):
                self._drivers.start(driver)
        compiled = self._compile([s.job for s in subjects if isinstance(s.driver, DriverSpec)])
        outcomes, pending, requests = [], [], []
        for subject in sorted(subjects, key=lambda subject: subject.job.target):
            job, driver, _ = subject
            if isinstance(driver, Failure):
                outcomes.append(Outcome(subject, job.request.stage or "", driver))
                continue
            stage, result = compiled[job.id]
            if result.outputs and (module := result.outputs[0]) is not None:
                pending.append((subject, stage))
                requests.append(create_request(job, driver, module))
            else:
                message = next(d.message for d in result.diagnostics if d.severity == "error")
                reason = "the build fails: " + message.partition("\n")[0]
                outcomes.append(Outcome(subject, stage, Failure(reason)))
        results = self._drivers.measure(requests, disassemble, self._report_progress)
        self.is_repeatable &= all(isinstance(r, Statistics) or r.is_repeatable for r in results)
        return outcomes + [Outcome(*item, r) for item, r in zip(pending, results, strict=True)]

    def list_driver_errors(self, subjects: Iterable[Subject]) -> list[str]:
        """Return a message for each target of `subjects` whose driver is unavailable."""
        drivers = {
            (job.target, driver.provider): driver
            for job, driver, _ in subjects
            if isinstance(driver, DriverSpec)
        }
        return [
            f"no statistics for the target '{target}': {identity.reason}"
            for (target, _), driver in drivers.items()
            if isinstance(identity := self._drivers.identify(driver), Failure)
        ]

    def _compile(self, jobs: list[Job]) -> dict[str, tuple[str, JobResult]]:
        """Return the stage and the result of each of `jobs`, by its id."""
        compiled: dict[str, tuple[str, JobResult]] = {}
        self._executor.submit(tasks := group_tasks(jobs))
        for done_count in range(1, len(tasks) + 1):
            task, result = wait_for_completion(self._executor)
            self._report_progress(done_count, len(tasks))
            result = result.to_result(task, {}) if isinstance(result, WorkerFailure) else result
            self.is_repeatable &= result.repeatable
            for name, digest in result.inputs.items():
                self.is_repeatable &= self.inputs.setdefault(name, digest) == digest
            for job, job_result in zip(task.jobs, result.job_results, strict=True):
                compiled[job.id] = result.stage, job_result
        return compiled


def create_request(job: Job, driver: DriverSpec, module: bytes) -> Request:
    """The artifact has no `JobInfo`, so that jobs with equal modules share one result."""
    options = job.backend_options
    return Request(
        driver, Artifact(options.format.name, module, options.env, options.facts), job.timeout
    )
