"""`watch --stats`: reports how each save changed the figures of its shaders."""

import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from gpubuild.engine.session import BuildSession
from gpubuild.errors import FatalError
from gpubuild.events import Event
from gpubuild.executor.factory import create_executor
from gpubuild.registry.components import PluginSet
from gpubuild.stats.collector import Collector, Subject, create_subjects
from gpubuild.stats.driver_pool import DriverPool
from gpubuild.stats.driver_process import DriverSpec
from gpubuild.stats.figures import FIGURES, Measurement, get_key, is_measured


class _Batch(NamedTuple):
    plugin_set: PluginSet
    subjects: list[Subject]
    is_silent: bool
    has_baseline: bool  # false if the silent batch may have read the text of this save


class SaveMonitor:
    """A listener of `session`, which measures in its own thread and processes after each cycle.

    `report` receives each measurement, with the previous figures as its `baseline`, and `warn`
    each problem with a driver. Both run in the session's thread. The first cycle is not reported.
    """

    def __init__(
        self,
        session: BuildSession,
        device: str | None,
        report: Callable[[Measurement], None],
        warn: Callable[[str], None],
    ) -> None:
        self._session, self._device, self._report, self._warn = session, device, report, warn
        self._written: dict[str, set[str]] = {}  # the current cycle's output paths, by source
        self._is_first_cycle, self._has_baseline = True, False
        self._batches = queue.SimpleQueue[_Batch]()
        self._figures: dict[tuple[Any, ...], dict[str, int]] = {}
        self._warnings: set[str] = set()
        self._resources, self._is_closed = contextlib.ExitStack(), False
        threading.Thread(target=self._run, daemon=True).start()

    def handle_event(self, event: Event) -> None:
        if event["event"] == "output":
            self._written.setdefault(event["source"], set()).add(event["path"])
        elif event["event"] == "idle" and (self._written or self._is_first_cycle):
            self._session.call_soon(partial(self._submit, self._written, self._is_first_cycle))
            self._written, self._is_first_cycle = {}, False

    def close(self) -> None:
        self._is_closed = True
        self._resources.close()

    def _submit(self, written: dict[str, set[str]], is_first_cycle: bool) -> None:
        project = self._session.project
        try:
            subjects = create_subjects(
                project, project.plan.jobs if is_first_cycle else written, self._device
            )
        except FatalError as error:
            return self._warn_once(error.message)
        subjects = [subject for subject in subjects if isinstance(subject.driver, DriverSpec)]
        if not is_first_cycle:
            jobs = (job for source in written for job in project.get_jobs(source))
            ids = {job.id for job in jobs if not written[job.request.path].isdisjoint(job.paths)}
            subjects = [subject for subject in subjects if subject.job.id in ids]
        elif not subjects and project.plan.jobs:
            self._warn_once("--stats: no provider serves these targets; see `gpubuild stats`")
        if subjects:
            plugin_set = project.plugin_manager.plugin_set
            self._batches.put(_Batch(plugin_set, subjects, is_first_cycle, self._has_baseline))
        return None

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            self._warn(message)

    def _run(self) -> None:
        plugin_set = None
        while batch := self._batches.get():
            try:
                if batch.plugin_set is not plugin_set:
                    collector, plugin_set = self._restart(batch.plugin_set), batch.plugin_set
                self._measure(collector, batch)
            except Exception as error:  # statistics must not end the watch
                if self._is_closed:
                    return
                plugin_set = None
                self._session.call_soon(partial(self._warn_once, f"--stats failed: {error}"))

    def _restart(self, plugin_set: PluginSet) -> Collector:
        self._resources.close()
        executor = create_executor(jobs=1, eager=1)
        self._resources.callback(executor.close)
        executor.configure(plugin_set.root, plugin_set)
        drivers = DriverPool(plugin_set, worker_count=1, is_background=True)
        self._resources.callback(drivers.close)
        return Collector(executor, drivers)

    def _measure(self, collector: Collector, batch: _Batch) -> None:
        outcomes = collector.collect(batch.subjects)
        errors = collector.list_driver_errors(batch.subjects)
        self._has_baseline = True
        for message in errors:
            self._session.call_soon(partial(self._warn_once, message))
        for measurement in (outcome.to_measurement() for outcome in outcomes):
            key = get_key(measurement)
            if batch.has_baseline and key in self._figures:
                measurement["baseline"] = self._figures[key]
            if is_measured(measurement):
                self._figures[key] = {n: measurement[n] for n in FIGURES if n in measurement}
            if not batch.is_silent and (is_measured(measurement) or "baseline" in measurement):
                self._session.call_soon(partial(self._report, measurement))
