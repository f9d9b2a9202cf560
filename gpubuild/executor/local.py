"""The executor that runs tasks in worker processes on this machine."""

import contextlib
import queue
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from gpubuild.executor.concurrency import ConcurrencyLimit
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.task_queue import TaskQueue
from gpubuild.executor.worker_handle import Assignment, WorkerEvent, WorkerHandle
from gpubuild.system.child_process import EXIT_TIMEOUT
from gpubuild.system.timeouts import POLL_INTERVAL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.executor.protocol import Completion
    from gpubuild.pipeline.task import Result, Task
    from gpubuild.registry.components import PluginSet

type WorkerFactory = Callable[[Callable[[WorkerEvent], None]], WorkerHandle]

_MAX_PREFETCH_COUNT = 2  # tasks that wait in a worker's pipe, so that it never idles between two
_IDLE_WORKER_COUNT = 2  # that `shrink` keeps
_MAX_RESULT_COUNT = 1000  # after which `shrink` replaces a worker, because compilers leak


class LocalExecutor:
    """Implements `Executor`. Workers start on demand; a failing worker fails only one task."""

    def __init__(self, create_worker: WorkerFactory, concurrency: ConcurrencyLimit) -> None:
        self._create_worker, self._concurrency = create_worker, concurrency
        self._workers: list[WorkerHandle] = []
        self._reserved_count = 0
        self._queue = TaskQueue()
        self._events = queue.SimpleQueue[WorkerEvent | None]()
        self._configuration: tuple[str, PluginSet] | None = None
        self._failed_warm_up_keys: set[object] = set()
        self._retried_requests: set[object] = set()

    @property
    def max_workers(self) -> int:
        return self._concurrency.max_count

    def start_workers(self, count: int) -> None:
        """Start up to `count` workers ahead of the first task."""
        self._grow_to(self._concurrency.acquire(count))

    def configure(self, root: str, plugin_set: PluginSet) -> None:
        if self._configuration != (root, plugin_set):
            self._configuration = root, plugin_set
            for worker in self._workers:
                worker.child.send(("configure", self._configuration))

    def submit(self, tasks: Iterable[Task], *, is_urgent: bool = True) -> None:
        self._queue.add(tasks, is_urgent)
        for worker in [w for w in self._workers if not w.assignments]:
            if worker.child.process.poll() is not None:
                self._remove_worker(worker)
        self._dispatch()

    def cancel(self, sources: Collection[str]) -> None:
        self._queue.cancel(sources)
        for worker in self._workers:
            for assignment in worker.assignments:
                assignment.is_reported &= assignment.task.request.path not in sources

    def poll(self, timeout: float) -> Completion | None:
        deadline = time.monotonic() + timeout
        while True:
            self._dispatch()
            busy_workers = [worker for worker in self._workers if worker.assignments]
            intervals = (min(w.get_remaining_time(), POLL_INTERVAL) for w in busy_workers)
            interval = min([deadline - time.monotonic(), *intervals])
            try:
                event = self._events.get(timeout=max(0, interval))
            except queue.Empty:
                for worker in busy_workers:
                    if worker.get_remaining_time() <= 0:
                        seconds = worker.assignments[0].task.timeout
                        return self._handle_failure(
                            worker, f"took over {seconds:g} s (see `timeout`)"
                        )
                if time.monotonic() >= deadline:
                    return None
            else:
                return self._handle_event(*event) if event else None

    def wake(self) -> None:
        self._events.put(None)

    def warm_up(self, samples: Mapping[object, Task]) -> None:
        self._grow_to(1)
        worker = self._workers[0]
        for key, task in samples.items():
            if key not in worker.warm_up_keys and key not in self._failed_warm_up_keys:
                worker.warm_up_keys.add(key)
                worker.assign(Assignment(task, key))

    def reserve_worker(self) -> None:
        self._reserved_count = 1

    @contextlib.contextmanager
    def limit(self, jobs: int | None, make_flags: str) -> Iterator[None]:
        default = self._concurrency
        self._concurrency = ConcurrencyLimit(jobs or default.max_count, make_flags)
        try:
            yield
        finally:
            self._concurrency.close()
            self._concurrency = default

    def restart(self) -> None:
        for worker in list(self._workers):
            self._remove_worker(worker)

    def shrink(self) -> None:
        for index, worker in enumerate(list(self._workers)):
            is_surplus = index >= _IDLE_WORKER_COUNT or worker.result_count > _MAX_RESULT_COUNT
            if is_surplus and not worker.assignments:
                self._workers.remove(worker)
                _close_workers([worker])

    def shut_down(self) -> None:
        for worker in self._workers:
            worker.request_exit()

    def close(self) -> None:
        with contextlib.closing(self._concurrency):
            _close_workers(self._workers)

    def _grow_to(self, count: int) -> None:
        while len(self._workers) < count:
            self._workers.append(self._create_worker(self._events.put))
            if self._configuration:
                self._workers[-1].child.send(("configure", self._configuration))

    def _dispatch(self) -> None:
        """Assign queued tasks. One worker takes from the front and the others from the back.

        In the order of `TaskOrder`, a rare compiler is then loaded once, and long tasks run first.
        """
        while batch := self._queue.get_next_batch():
            workers = self._acquire_workers(0 if batch.is_interactive else self._reserved_count)
            worker = min(workers, key=lambda worker: worker.get_load())
            # With long tasks, or near the end of a batch, prefetching would leave workers idle.
            prefetch_count = min(_MAX_PREFETCH_COUNT, len(batch.tasks) // (2 * self.max_workers))
            if len(worker.get_pending_tasks()) > prefetch_count * worker.has_short_tasks:
                return
            task = batch.tasks.popleft() if worker is workers[0] else batch.tasks.pop()
            worker.assign(Assignment(task))

    def _acquire_workers(self, first_index: int) -> list[WorkerHandle]:
        """Return the usable workers from `first_index` on, adding one if none of them is free."""
        workers = self._workers[first_index:]
        free_indexes = (i for i, worker in enumerate(workers) if not worker.assignments)
        count = next(free_indexes, None)
        if count is None:  # a warm-up or a cancelled task ends sooner than a new worker starts
            count = len(workers) - any(not worker.get_pending_tasks() for worker in workers)
        count = self._concurrency.acquire(count + 1)
        self._grow_to(first_index + count)
        return self._workers[first_index : first_index + count]

    def _handle_event(self, worker: WorkerHandle, result: Result | None) -> Completion | None:
        if worker not in self._workers:
            return None
        if result is None:
            return self._handle_failure(worker, f"crashed ({worker.child.process.describe_exit()})")
        assignment = worker.pop_completed()
        self._retried_requests.discard(assignment.task.request)
        self._dispatch()
        return (assignment.task, result) if assignment.is_reported else None

    def _handle_failure(self, worker: WorkerHandle, cause: str) -> Completion | None:
        """Replace a worker that exited or timed out, and fail its running task."""
        running = worker.assignments[0] if worker.assignments else None
        completion = None
        if running and running.is_reported:
            task, request, phase = running.task, running.task.request, worker.phase
            if worker.child.process.was_interrupted() and request not in self._retried_requests:
                self._retried_requests.add(request)
            elif phase and phase.kind == "emitter" and phase.name not in task.failed_emitters:
                task.failed_emitters[phase.name] = f"{phase} {cause}"  # it runs again without it
            else:
                worker.assignments.popleft()
                cause += worker.read_pass_stack()
                completion = running.task, WorkerFailure(worker.phase, cause)
        elif running and running.warm_up_key and not worker.child.process.was_interrupted():
            self._failed_warm_up_keys.add(running.warm_up_key)
        self._remove_worker(worker)
        return completion

    def _remove_worker(self, worker: WorkerHandle) -> None:
        """Kill `worker`, and queue its tasks again."""
        self._workers.remove(worker)
        worker.child.close()
        self._queue.add(worker.get_pending_tasks(), is_urgent=True)


def create_local_executor(
    concurrency: ConcurrencyLimit,
    cache_directory: str,
    cache_limit: int,
    sandbox_directory: str = "",
) -> LocalExecutor:
    """With a `sandbox_directory`, as on a cluster, front ends can read only the files in it."""
    arguments = [cache_directory, str(cache_limit), sandbox_directory]
    return LocalExecutor(lambda on_event: WorkerHandle(arguments, on_event), concurrency)


def _close_workers(workers: list[WorkerHandle]) -> None:
    for worker in workers:
        worker.request_exit()
    deadline = time.monotonic() + EXIT_TIMEOUT
    for worker in workers:
        worker.child.close(deadline - time.monotonic())
