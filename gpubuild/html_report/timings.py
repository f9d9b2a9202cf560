"""The time that each phase and each source took in a report's build."""

from collections import Counter

from msgspec.structs import replace

from gpubuild.engine.chrome_trace import iter_phases
from gpubuild.executor.protocol import Executor, wait_for_completion
from gpubuild.pipeline.task import Result, Task
from gpubuild.pipeline.tracing import TRACER_PHASE

_SOURCE_COUNT = 10
_MAX_REMEASURED_TASKS = 60


class Timings:
    """All durations are in microseconds."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[Task, Counter[str]]] = {}  # by the id of the first job
        self._start_up = 0

    def record(self, task: Task, result: Result) -> None:
        self._tasks[task.jobs[0].id] = task, _measure_phases(result)

    def remove_start_up(self, executor: Executor) -> None:
        """Time the slowest tasks again, in the one worker of `executor`, after warming it up.

        A worker's first task of each kind also pays for loading a compiler and its tables.
        """
        remeasured: set[str] = set()
        while len(remeasured) < _MAX_REMEASURED_TASKS:
            slowest = {self._find_slowest_task(source) for source, _ in self.get_slowest_sources()}
            if slowest <= remeasured:
                return
            for id in slowest - remeasured:
                remeasured.add(id)
                task, phases = self._tasks[id]
                for _ in range(2 * bool(phases)):  # a task whose worker failed has no phases
                    executor.submit([replace(task, is_uncached=True)])
                    result = wait_for_completion(executor)[1]
                    if (
                        isinstance(result, Result)
                        and (warm := _measure_phases(result)).total() < phases.total()
                    ):
                        self._start_up += phases.total() - warm.total()
                        self._tasks[id] = task, (phases := warm)

    def get_phase_totals(self) -> list[tuple[str, int]]:
        totals = Counter({"loading compilers and plugins": self._start_up})
        for _, phases in self._tasks.values():
            totals.update(phases)
        return (+totals).most_common()

    def get_slowest_sources(self) -> list[tuple[str, int]]:
        totals = Counter[str]()
        for task, phases in self._tasks.values():
            totals[task.request.path] += phases.total()
        return totals.most_common(_SOURCE_COUNT)

    def _find_slowest_task(self, source: str) -> str:
        ids = (id for id, (task, _) in self._tasks.items() if task.request.path == source)
        return max(ids, key=lambda id: self._tasks[id][1].total())


def _measure_phases(result: Result) -> Counter[str]:
    phases = Counter[str]()
    for phase, _, seconds in iter_phases(result):
        if phase != TRACER_PHASE:
            phases[str(phase)] += round(seconds * 1e6)
    return phases
