"""Periodic work that a long-running session does between build cycles."""

from collections.abc import Callable

from gpubuild.engine.project import Project
from gpubuild.engine.project_reloader import ProjectReloader
from gpubuild.engine.scheduler import Scheduler
from gpubuild.executor.protocol import Executor
from gpubuild.pipeline.task import Task

IDLE_INTERVAL = 1.0  # seconds between runs, and after a build cycle before the first
_SHRINK_DELAY = 60.0
_MIN_SCAN_INTERVAL = 2.0
_SCAN_CPU_SHARE = 0.001


class IdleTasks:
    """`callbacks` run along with the built-in tasks."""

    def __init__(
        self, reloader: ProjectReloader, executor: Executor, clock: Callable[[], float]
    ) -> None:
        self._reloader, self._executor, self._clock = reloader, executor, clock
        self.callbacks: list[Callable[[], None]] = []
        self._warm_up_tasks: tuple[Project, dict[object, Task]] | None = None
        self._activity_time = self._run_time = self._scan_time = clock()
        self._scan_interval = _MIN_SCAN_INTERVAL

    def postpone(self) -> None:
        """Restart the idle time, after a build cycle or a request."""
        self._activity_time = self._clock()

    def get_idle_time(self) -> float:
        return self._clock() - self._activity_time

    def warm_up(self) -> None:
        """Load the compilers in the worker that will take the next edit."""
        project = self._reloader.project
        if not self._warm_up_tasks or self._warm_up_tasks[0] is not project:
            tasks = project.task_order.select_warm_up_tasks(project.plan.jobs.values())
            self._warm_up_tasks = project, tasks
        self._executor.warm_up(self._warm_up_tasks[1])

    def run(self, scheduler: Scheduler, is_root_present: bool) -> bool:
        """Run the tasks if they are due. Return True if they ran, and the project is usable."""
        if self._clock() - max(self._activity_time, self._run_time) < IDLE_INTERVAL:
            return False
        self._run_time = self._clock()
        scheduler.jobs.save()
        if self.get_idle_time() > _SHRINK_DELAY:
            self._executor.shrink()
        for callback in self.callbacks:
            callback()
        if is_root_present:
            self._reloader.check_tools()
            self.warm_up()
        return is_root_present

    def find_missed_changes(self, scheduler: Scheduler) -> set[str]:
        """Now and then, stat every input: a write through a new hard link raises no file event."""
        start_time = self._clock()
        if start_time - max(self._activity_time, self._scan_time) < self._scan_interval:
            return set()
        names = self._reloader.find_changed().union(scheduler.jobs.find_changed_inputs())
        self._scan_time = self._clock()
        duration = self._scan_time - start_time
        self._scan_interval = max(_MIN_SCAN_INTERVAL, duration / _SCAN_CPU_SHARE)
        return names
