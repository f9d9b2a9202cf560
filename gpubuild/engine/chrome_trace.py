"""`build --trace`: the duration of each task and phase, in the Trace Event format."""

import json
import os
import time
from collections.abc import Iterator
from itertools import pairwise

from gpubuild.diagnostics import Phase
from gpubuild.engine.guarded_files import write_generated_file
from gpubuild.executor.failure import WorkerFailure
from gpubuild.pipeline.task import Result, Task

_PREFIX = b'{"traceEvents": [{"ph": "M", "name": "thread_name"'


def iter_phases(result: Result) -> Iterator[tuple[Phase, float, float]]:
    """Yield each phase of a task with its start time and its duration, in seconds."""
    for (phase, start), (_, end) in pairwise(result.phase_starts):
        yield phase, start, end - start


class ChromeTrace:
    def __init__(self, start_time: float) -> None:
        self._start_time = start_time
        self._events: list[dict[str, object]] = []
        self._track_names = {os.getpid(): "main"}

    def add_task(self, task: Task, result: Result | WorkerFailure) -> None:
        if isinstance(result, WorkerFailure) or not result.phase_starts:
            return
        start, end, job = result.phase_starts[0][1], result.phase_starts[-1][1], task.jobs[0]
        targets = ", ".join(dict.fromkeys(job.target for job in task.jobs))
        details = {"entry": job.request.entry, "permutation": job.permutation, "targets": targets}
        self._add_span(task.request.path, start, end - start, result.worker, args=details)
        for phase, phase_start, duration in iter_phases(result):
            self._add_span(str(phase), phase_start, duration, result.worker)
        self._track_names.setdefault(result.worker, f"worker {len(self._track_names)}")

    def _add_span(
        self, name: str, start: float, duration: float, track: int, **fields: object
    ) -> None:
        begin, end = (round((t - self._start_time) * 1e6) for t in (start, start + duration))
        fields |= {"ts": begin, "dur": end - begin, "pid": os.getpid(), "tid": track}
        self._events.append({"ph": "X", "name": name} | fields)

    def save(self, path: str) -> None:
        duration = time.perf_counter() - self._start_time
        self._add_span("gpubuild build", self._start_time, duration, os.getpid())
        common = {"ph": "M", "name": "thread_name", "pid": os.getpid()}
        tracks = [common | {"tid": t, "args": {"name": n}} for t, n in self._track_names.items()]
        data = json.dumps({"traceEvents": [*tracks, *self._events]}).encode()
        write_generated_file(path, data, is_generated=lambda content: content.startswith(_PREFIX))
