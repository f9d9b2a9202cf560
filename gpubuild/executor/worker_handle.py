"""The main process's view of one worker."""

import os
from collections import deque
from collections.abc import Callable

from gpubuild.cache.warning import warn_unusable_cache
from gpubuild.system.child_process import ChildProcess
from gpubuild.system.timeouts import Stopwatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.diagnostics import Phase
    from gpubuild.executor.worker import WorkerReply, WorkerRequest
    from gpubuild.pipeline.task import Result, Task

type WorkerEvent = tuple[WorkerHandle, Result | None]
"""A worker with its next result, or with None once it has exited."""

# The compilers allocate heavily. With glibc, these make them about 10% faster.
_TUNABLES = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("tcache_count=60000", "mxfast=0", "top_pad=16777216", "hugetlb=1")
)
# Seconds for which a cancelled task may continue: about the time to start a replacement worker.
_GRACE_PERIOD, _FIRST_TASK_GRACE_PERIOD = 0.5, 5.0
_SHORT_TASK_DURATION = 0.02  # seconds


class Assignment:
    """A task that was sent to a worker. A warm-up has a `warm_up_key`, and reports no result."""

    def __init__(self, task: Task, warm_up_key: object = None) -> None:
        self.task, self.warm_up_key = task, warm_up_key
        self.is_reported = warm_up_key is None  # cleared by cancellation


class WorkerHandle:
    """Starts a worker process. A reader thread passes its events to `on_event`."""

    def __init__(self, arguments: list[str], on_event: Callable[[WorkerEvent], None]) -> None:
        self.assignments: deque[Assignment] = deque()  # the first one is running
        self.warm_up_keys: set[object] = set()
        self.phase: Phase | None = None
        self.result_count = 0
        self.has_short_tasks = False  # going by the last one
        self._task_stopwatch = Stopwatch()
        self._on_event = on_event
        self._phase_stopwatch = Stopwatch()  # each phase gets the whole timeout
        self.child: ChildProcess[WorkerRequest, WorkerReply] = ChildProcess(
            "gpubuild.executor.worker",
            *arguments,
            environment={"GLIBC_TUNABLES": _TUNABLES, **os.environ},
            on_reply=self._handle_reply,
        )

    def assign(self, assignment: Assignment) -> None:
        if not self.assignments:
            self._phase_stopwatch, self._task_stopwatch = Stopwatch(), Stopwatch()
        self.assignments.append(assignment)
        self.child.send(("run" if assignment.is_reported else "warm up", assignment.task))

    def pop_completed(self) -> Assignment:
        self.result_count += 1
        self.has_short_tasks = self._task_stopwatch.get_elapsed() < _SHORT_TASK_DURATION
        self._task_stopwatch = Stopwatch()
        return self.assignments.popleft()

    def get_pending_tasks(self) -> list[Task]:
        return [assignment.task for assignment in self.assignments if assignment.is_reported]

    def get_load(self) -> tuple[bool, int, int]:
        """Return a sort key. The worker with the lowest is likely to be free first."""
        is_warming_up = any(assignment.warm_up_key for assignment in self.assignments)
        return is_warming_up, len(self.get_pending_tasks()), len(self.assignments)

    def get_remaining_time(self) -> float:
        """Return the seconds until the running assignment times out."""
        running = self.assignments[0]
        timeout = running.task.timeout
        if not (running.is_reported or running.warm_up_key):
            timeout = _GRACE_PERIOD if self.result_count else _FIRST_TASK_GRACE_PERIOD
        return timeout - self._phase_stopwatch.get_elapsed()

    def read_pass_stack(self) -> str:
        """Return the plugin frames of a pass that crashed or hangs. This ends the worker."""
        if not self.phase or self.phase.kind != "pass":
            return ""
        core_directory = os.path.dirname(os.path.dirname(__file__)) + os.sep
        lines = reversed(self.child.read_stack_dump().splitlines())
        frames = (line for line in lines if line.startswith('  File "'))
        return "".join(
            f"\n{f}" for f in frames if core_directory not in f and '"<string>"' not in f
        )

    def request_exit(self) -> None:
        """Let an idle worker flush its cache and exit. Kill one that has nothing to flush."""
        if self.assignments or not self.result_count:
            self.child.process.kill()
        self.child.close_input()

    def _handle_reply(self, reply: WorkerReply | None) -> None:
        self._phase_stopwatch = Stopwatch()
        if reply is None:
            self._on_event((self, None))
        elif reply[0] == "phase":
            self.phase = reply[1]
        elif reply[0] == "result":
            self.phase = None
            self._on_event((self, reply[1]))
        else:
            warn_unusable_cache(reply[1])
