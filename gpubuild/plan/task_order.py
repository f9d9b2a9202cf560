"""Orders tasks so that workers load few compilers, and finish at about the same time."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from gpubuild.api import FrontEnd
from gpubuild.cache.file_state import FileStateCache
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job, Task, group_tasks
from gpubuild.registry.components import attribute_errors

_MIN_TASKS_TO_ORDER = 17  # below this, reading each source costs more than it saves
_MAX_SOURCES_TO_SCAN = 128  # above this, no single task is a large share of the build
_MAX_WARM_UP_TASKS = 32


class TaskOrder:
    """Each source's dialect is read once, since an outdated one costs only time."""

    def __init__(self, root: str, front_ends: Mapping[str, FrontEnd]) -> None:
        self._files, self._front_ends = FileStateCache(root), front_ends
        self._dialects: dict[tuple[str, str], str] = {}

    def sort_tasks(
        self, tasks: list[Task], get_previous_inputs: Callable[[Task], Iterable[str]] = lambda _: ()
    ) -> list[Task]:
        """Group `tasks` by what a worker must load, with the largest group and longest task last.

        The size of its inputs estimates a task's length. A source's later permutations count as
        shorter, since they are often equivalent to an earlier one. That also separates them, so
        that workers rarely wait for each other.
        """
        if len(tasks) < _MIN_TASKS_TO_ORDER:
            return tasks
        first_tasks = {task.request.path: task for task in reversed(tasks)}
        sizes, get_size = dict.fromkeys(first_tasks, 1), cache(self._get_file_size)
        for source, task in first_tasks.items() if len(sizes) <= _MAX_SOURCES_TO_SCAN else ():
            names = get_previous_inputs(task) or self._scan_inputs(task)
            sizes[source] = sum(get_size(name) for name in names)
        groups: dict[tuple[str, str, str], list[tuple[float, Task]]] = {}
        counts = Counter[str]()
        for task in tasks:
            counts[source := task.request.path] += 1
            key = task.front_end.name, task.request.env, self._get_dialect(task)
            groups.setdefault(key, []).append((sizes[source] / counts[source], task))
        return [
            task
            for group in sorted(groups.values(), key=len)
            for _, task in sorted(group, key=lambda pair: pair[0])
        ]

    def select_warm_up_tasks(self, jobs_by_source: Iterable[list[Job]]) -> dict[object, Task]:
        """Return a task for each kind of shader with its own start-up cost, most common first."""
        kinds: dict[object, list[Job]] = {}
        for job in (job for jobs in jobs_by_source for job in jobs[:1]):
            extensions = tuple(job.request.path.rpartition("/")[2].split(".")[1:][-2:])
            dialect = self._get_dialect(job)
            kinds.setdefault((job.front_end, job.request.env, dialect, extensions), []).append(job)
        common = sorted(kinds, key=lambda kind: -len(kinds[kind]))[:_MAX_WARM_UP_TASKS]
        return {kind: group_tasks(kinds[kind][:1])[0] for kind in common}

    def _get_dialect(self, task: Task | Job) -> str:
        if (key := (task.front_end.name, task.request.path)) not in self._dialects:
            self._dialects[key] = ""
            with _ignore_shader_errors(task):
                read = InputRecorder(self._files).read
                self._dialects[key] = self._front_ends[key[0]].dialect(key[1], read)
        return self._dialects[key]

    def _scan_inputs(self, task: Task) -> Iterable[str]:
        with _ignore_shader_errors(task):
            front_end, read = self._front_ends[task.front_end.name], InputRecorder(self._files).read
            return {task.request.path, *front_end.scan_dependencies(task.request, read)}
        return ()

    def _get_file_size(self, name: str) -> int:
        with contextlib.suppress(OSError, ValueError):
            return os.stat(self._files.path(name)).st_size
        return 0


@contextlib.contextmanager
def _ignore_shader_errors(task: Task | Job) -> Iterator[None]:
    """The task itself reports them."""
    with (
        attribute_errors(Phase("front end", task.front_end.name)),
        contextlib.suppress(ShaderError),
    ):
        yield
