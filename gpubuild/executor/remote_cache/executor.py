"""The executor that answers tasks from the shared cache."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator

from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.forwarding import ForwardingExecutor
from gpubuild.executor.remote_cache.client import TransferClient

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.executor.protocol import Completion, Executor
    from gpubuild.pipeline.task import Task


class RemoteCacheExecutor(ForwardingExecutor):
    """Submits each miss to `inner`, and uploads its result.

    With a reserved worker, only the first build and builds under `limit` use lookups, because an
    edit must not wait for the network.
    """

    def __init__(self, inner: Executor) -> None:
        super().__init__(inner)
        self._client = TransferClient(inner.wake)
        self._is_interactive = self._has_waited = self._is_serving_client = False

    def reserve_worker(self) -> None:
        self._is_interactive = True
        super().reserve_worker()

    @contextlib.contextmanager
    def limit(self, jobs: int | None, make_flags: str) -> Iterator[None]:
        # Each client's build tries the cache again. Environment variables can be inputs.
        if self._client.is_disabled or self._client.environment != os.environ:
            self._client.close()
            super().submit(self._client.take_unanswered_tasks())
            self._client = TransferClient(self.inner.wake)
        self._is_serving_client = True
        try:
            with super().limit(jobs, make_flags):
                yield
        finally:
            self._is_serving_client = False

    def submit(self, tasks: Iterable[Task], *, is_urgent: bool = True) -> None:
        is_edit = self._is_interactive and self._has_waited and not self._is_serving_client
        if not (is_edit or self._client.is_disabled):
            tasks = list(tasks)
            self._client.look_up(self.root, filter(_is_cacheable, tasks))
            tasks = [task for task in tasks if not _is_cacheable(task)]
        super().submit(tasks, is_urgent=is_urgent)

    def cancel(self, sources: Collection[str]) -> None:
        self._client.cancel(sources)
        super().cancel(sources)

    def poll(self, timeout: float) -> Completion | None:
        self._has_waited |= timeout > 0  # the first build is submitted before any wait
        hit, misses = self._client.read_lookups()
        if misses:
            super().submit(misses, is_urgent=False)
        if hit:
            return hit
        if completion := super().poll(timeout):
            task, result = completion
            # Only successes are shared, because a failure may be specific to this machine.
            if (
                not isinstance(result, WorkerFailure)
                and result.repeatable
                and any(job_result.outputs for job_result in result.job_results)
                and _is_cacheable(task)
            ):
                self._client.upload(self.root, task, result)
        return completion

    def shut_down(self) -> None:
        super().shut_down()
        self._client.finish()

    def close(self) -> None:
        self._client.close()
        super().close()


def _is_cacheable(task: Task) -> bool:
    is_traced = any(job.backend_options.traces for job in task.jobs)
    return not (is_traced or task.overlay or task.diagnostics_only or task.is_uncached)
