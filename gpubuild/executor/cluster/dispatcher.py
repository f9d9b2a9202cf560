"""Distributes tasks to the compatible workers, and requeues those of a worker that is lost.

Each batch is pinned to one worker, because Dask would also schedule it on a rejected one.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from gpubuild.api import Request
from gpubuild.errors import FatalError
from gpubuild.executor.cluster.input_bundle import InputBundler, NotRemotableError
from gpubuild.executor.cluster.messages import (
    Batch,
    BatchResult,
    DispatcherEvent,
    LocalFallback,
    RemoteCompletion,
    SetupResult,
)
from gpubuild.executor.cluster.scheduler_client import IncompatibleWorkerError, SchedulerClient
from gpubuild.pipeline.task import Task
from gpubuild.system.log import SLOW_WAIT, log_wait, log_warning
from gpubuild.system.timeouts import Stopwatch

_MEMBERSHIP_INTERVAL = 0.2  # seconds
_MAX_BATCH_SIZE = 32
_BATCHES_PER_THREAD = 2  # one runs while the other is in transit
_MAX_LOSS_COUNT = 3  # workers lost while they had one task

type _BundledTask = tuple[Task, dict[str, bytes]]


class _WorkspaceExpiredError(Exception):
    """The worker has deleted this build's workspace."""


class _WorkerSession:
    """The state of this build's workspace on the worker at `address`."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.sent_files: set[str] = set()
        self.verified_sample_count = 0
        self.setup_lock = asyncio.Lock()


class Dispatcher:
    """All of its methods run in one event loop."""

    def __init__(
        self,
        address: str,
        timeout: float,
        bundler: InputBundler,
        post_event: Callable[[DispatcherEvent], None],
    ) -> None:
        self._address, self._timeout = address, timeout
        self._bundler, self._post_event = bundler, post_event
        self._client = SchedulerClient(address, timeout)
        self._queue = asyncio.Queue[Task]()
        self._worker_tasks: dict[str, asyncio.Task[None]] = {}
        self._rejection_reasons: dict[str, str] = {}
        self._slot_count = 1
        self._loss_counts = Counter[Request]()

    def submit(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._bundler.add_sample_jobs(task)
            self._queue.put_nowait(task)

    async def run(self) -> None:
        """Run until cancelled. Raise FatalError if the cluster is unusable."""
        try:
            await self._client.connect()
            await self._monitor_workers()
        finally:
            for worker_task in self._worker_tasks.values():
                worker_task.cancel()
            await self._client.close(list(self._worker_tasks))

    async def _monitor_workers(self) -> None:
        starvation, has_reported_wait = Stopwatch(), False
        while True:
            workers = await self._client.get_available_workers()
            self._update_workers(workers)
            accepted = workers.keys() - self._rejection_reasons.keys()
            self._slot_count = _BATCHES_PER_THREAD * sum(workers[w] for w in accepted) or 1
            if accepted or self._queue.empty():
                starvation, has_reported_wait = Stopwatch(), False
            elif workers:
                reasons = "; ".join(sorted({self._rejection_reasons[w] for w in workers}))
                raise FatalError("", f"every worker at {self._address} was rejected: {reasons}")
            elif starvation.get_elapsed() > self._timeout:
                detail = f"available after {self._timeout:g} s (see GPUBUILD_CLUSTER_TIMEOUT)"
                raise FatalError("", f"the scheduler at {self._address} has no workers {detail}")
            elif starvation.get_elapsed() > SLOW_WAIT and not has_reported_wait:
                has_reported_wait = True
                log_wait(f"a worker at {self._address}")
            await asyncio.sleep(_MEMBERSHIP_INTERVAL)

    def _update_workers(self, thread_counts: dict[str, int]) -> None:
        cancelled = {worker for worker, task in self._worker_tasks.items() if task.cancelled()}
        for worker in self._worker_tasks.keys() - thread_counts.keys() | cancelled:
            self._worker_tasks.pop(worker).cancel()
        for worker in thread_counts.keys() - self._worker_tasks.keys():
            self._rejection_reasons.pop(worker, None)
            coroutine = self._use_worker(worker, thread_counts[worker])
            self._worker_tasks[worker] = asyncio.create_task(coroutine)

    async def _use_worker(self, worker: str, thread_count: int) -> None:
        while True:
            session, slot_count = _WorkerSession(worker), _BATCHES_PER_THREAD * thread_count
            slots = [asyncio.create_task(self._run_slot(session)) for _ in range(slot_count)]
            try:
                await asyncio.gather(*slots)
            except _WorkspaceExpiredError:
                continue
            except IncompatibleWorkerError as error:
                reason = str(error)
                break
            except Exception as error:
                return self._post_event(error)
            finally:
                for slot in slots:
                    slot.cancel()
        await asyncio.sleep(3 * _MEMBERSHIP_INTERVAL)  # if it was only lost, this is cancelled
        self._rejection_reasons[worker] = reason
        return log_warning(f"rejected the worker {worker}: {reason}")

    async def _run_slot(self, session: _WorkerSession) -> None:
        await self._set_up_worker(session)
        while True:
            tasks = [await self._queue.get()]
            # Batches shrink toward the end, so that all workers finish together.
            extra_count = min(_MAX_BATCH_SIZE - 1, self._queue.qsize() // (2 * self._slot_count))
            tasks += (self._queue.get_nowait() for _ in range(extra_count))
            if bundled_tasks := self._bundle_tasks(tasks):
                batch_result = await self._run_batch(session, bundled_tasks)
                self._report_results(bundled_tasks, batch_result)

    async def _set_up_worker(self, session: _WorkerSession) -> None:
        """Send the setup, unless the worker was already verified for every tool in use."""
        setup = self._bundler.setup
        async with session.setup_lock:
            while session.verified_sample_count < (sample_count := len(setup.sample_jobs)):
                file_count = len(setup.files)
                result: SetupResult = await self._client.call(session.address, setup)
                if not result.rejection_reason:
                    session.verified_sample_count = sample_count
                    continue
                self._bundler.add_setup_files(result.requested_files)
                if file_count == len(setup.files):
                    raise IncompatibleWorkerError(result.rejection_reason)

    def _bundle_tasks(self, tasks: list[Task]) -> list[_BundledTask]:
        bundled_tasks = []
        for task in tasks:
            try:
                if self._loss_counts[task.request] >= _MAX_LOSS_COUNT:
                    raise NotRemotableError(f"{_MAX_LOSS_COUNT} workers were lost while running it")
                bundled_tasks.append((task, self._bundler.collect_files(task)))
            except NotRemotableError as error:
                self._post_event(LocalFallback(task, str(error)))
        return bundled_tasks

    async def _run_batch(
        self, session: _WorkerSession, bundled_tasks: list[_BundledTask]
    ) -> BatchResult:
        tasks = [task for task, _ in bundled_tasks]
        try:
            await self._set_up_worker(session)
            files = {
                name: data
                for _, task_files in bundled_tasks
                for name, data in task_files.items()
                if name not in session.sent_files
            }
            result: BatchResult | None = await self._client.call(
                session.address, Batch(tasks, files)
            )
            if result is None:
                raise _WorkspaceExpiredError
        except BaseException:
            for task in tasks:
                self._loss_counts[task.request] += 1
                self._queue.put_nowait(task)
            raise
        session.sent_files.update(files)
        return result

    def _report_results(self, bundled_tasks: list[_BundledTask], batch: BatchResult) -> None:
        clock_offset = time.perf_counter() - batch.clock
        for (task, files), result in zip(bundled_tasks, batch.results, strict=True):
            try:
                if result is None:
                    raise NotRemotableError("its compiler crashed or timed out on a worker")
                if self._bundler.validate_result(task, files, result):
                    result.phase_starts = [(p, t + clock_offset) for p, t in result.phase_starts]
                    self._post_event(RemoteCompletion(task, result))
                else:
                    self._queue.put_nowait(task)
            except NotRemotableError as error:
                self._post_event(LocalFallback(task, str(error)))
