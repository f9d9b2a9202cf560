"""The executor that sends tasks to a cluster."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gpubuild.config.environment import get_timeout
from gpubuild.errors import ConfigError
from gpubuild.executor.cluster.input_bundle import InputBundler
from gpubuild.executor.cluster.messages import DispatcherEvent, RemoteCompletion
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.forwarding import ForwardingExecutor
from gpubuild.executor.protocol import Completion, Executor
from gpubuild.pipeline.task import Result, Task
from gpubuild.system.log import log_warning

if TYPE_CHECKING:
    from gpubuild.executor.cluster.dispatcher import Dispatcher

_CLOSE_TIMEOUT = 3.0  # seconds


class ClusterExecutor(ForwardingExecutor):
    """Submits to `inner` only the tasks that cannot run remotely. It connects on first use."""

    def __init__(self, inner: Executor, address: str) -> None:
        if not find_spec("distributed"):
            raise ConfigError("", "--cluster needs Dask: pip install 'gpubuild[cluster]'")
        super().__init__(inner)
        self._address, self._timeout = address, get_timeout("GPUBUILD_CLUSTER_TIMEOUT", 15)
        self._unsent_tasks: list[Task] = []
        self._remote_tasks: dict[int, Task] = {}  # by `id`
        self._fallback_reasons: dict[int, str] = {}
        self._has_warned = False
        self._events = queue.SimpleQueue[DispatcherEvent]()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._dispatcher: Dispatcher | None = None

    def submit(self, tasks: Iterable[Task], *, is_urgent: bool = True) -> None:
        for task in tasks:
            self._remote_tasks[id(task)] = task
            self._unsent_tasks.append(task)

    def cancel(self, sources: Collection[str]) -> None:
        tasks = self._remote_tasks.items()
        self._remote_tasks = {key: task for key, task in tasks if task.request.path not in sources}
        super().cancel(sources)

    def poll(self, timeout: float) -> Completion | None:
        if self._unsent_tasks:
            dispatcher = self._dispatcher or self._start_dispatcher()
            self._loop.call_soon_threadsafe(dispatcher.submit, self._unsent_tasks)
            self._unsent_tasks = []
        while not self._events.empty():
            event = self._events.get()
            if isinstance(event, Exception):
                raise event
            if self._remote_tasks.pop(id(event.task), None):
                if isinstance(event, RemoteCompletion):
                    return event
                self._fallback_reasons[id(event.task)] = event.reason
                super().submit([event.task], is_urgent=False)
        if completion := super().poll(timeout):
            self._warn_of_fallback(*completion)
        return completion

    def close(self) -> None:
        super().close()
        if self._dispatcher:
            self._loop.call_soon_threadsafe(self._dispatcher_task.cancel)
            self._thread.join(_CLOSE_TIMEOUT)

    def _warn_of_fallback(self, task: Task, result: Result | WorkerFailure) -> None:
        """Warn once, and not for a shader that fails locally too."""
        reason = self._fallback_reasons.pop(id(task))
        if self._has_warned or isinstance(result, WorkerFailure):
            return
        if all(job_result.outputs for job_result in result.job_results):
            self._has_warned = True
            log_warning(f"{task.request.path}: compiled locally, because {reason}")

    def _start_dispatcher(self) -> Dispatcher:
        bundler = InputBundler(self.root, self.plugin_set)
        # Imported after planning, so that Dask's libraries do not hide a plugin's own imports.
        from gpubuild.executor.cluster.dispatcher import Dispatcher

        self._dispatcher = Dispatcher(self._address, self._timeout, bundler, self._post_event)
        self._dispatcher_task = self._loop.create_task(self._dispatcher.run())
        self._thread.start()
        return self._dispatcher

    def _run_loop(self) -> None:
        try:
            with contextlib.suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._dispatcher_task)
        except Exception as error:
            self._post_event(error)

    def _post_event(self, event: DispatcherEvent) -> None:
        self._events.put(event)
        self.wake()
