"""The connection to a Dask scheduler: its list of workers, and calls to one of them."""

import asyncio
import logging
import operator
import pickle
import pkgutil
import uuid
import warnings
from collections.abc import Callable, Coroutine
from typing import Any

import distributed

from gpubuild import __version__
from gpubuild.errors import FatalError
from gpubuild.system.log import SLOW_WAIT, log_wait, log_warning
from gpubuild.system.timeouts import Stopwatch, Timeout

# Resolved by name, so that only a worker imports it.
_HANDLER = pkgutil.resolve_name, "gpubuild.executor.cluster.remote_workspace:serve"
_CLOSE_TIMEOUT = 1.0  # seconds
_HEARTBEAT_TIMEOUT = 15.0  # Dask itself waits five minutes for a silent worker


class IncompatibleWorkerError(Exception):
    """A worker cannot take part in this build. The message is the reason."""


class SchedulerClient:
    def __init__(self, address: str, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._build_id = uuid.uuid4().hex
        self._client: Any = None
        self._heartbeats: dict[str, tuple[float, Stopwatch]] = {}  # the last, and its age
        self._reported_workers: set[str] = set()
        # Dask would repeat gpubuild's own messages, and report harmless version differences.
        warnings.filterwarnings("ignore", module=r"distributed\b|dask\b")
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in ("distributed", "asyncio", "tornado"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)

    async def connect(self) -> None:
        async def create_client() -> Any:
            # Dask's own timeout would count a suspension, so it is set never to expire first.
            options = {"asynchronous": True, "set_as_default": False, "timeout": "1 day"}
            return await distributed.Client(self._address, **options)  # type: ignore[no-untyped-call]

        self._client = await self._call_scheduler(create_client, "cannot reach")

    async def get_available_workers(self) -> dict[str, int]:
        """Return the thread count by address, for the workers that are not paused or silent."""

        async def get_identity() -> Any:
            return await self._client.scheduler.identity(n_workers=-1)

        thread_counts = {}
        for worker, info in (await self._call_scheduler(get_identity, "lost"))["workers"].items():
            heartbeat = self._heartbeats.get(worker)
            if not heartbeat or heartbeat[0] != info["last_seen"]:
                heartbeat = self._heartbeats[worker] = info["last_seen"], Stopwatch()
            is_silent = heartbeat[1].get_elapsed() > _HEARTBEAT_TIMEOUT
            status = "not responding" if is_silent else info["status"]
            if status == "running":
                thread_counts[worker] = info["nthreads"]
            elif (is_silent or status == "paused") and worker not in self._reported_workers:
                self._reported_workers.add(worker)
                log_warning(f"the worker {worker} is {status}; other workers take its tasks")
        return thread_counts

    async def call(self, worker: str, message: object) -> Any:
        """Return the reply to `message`. If `worker` is lost or paused, this must be cancelled."""
        key = f"gpubuild-{uuid.uuid4().hex}"
        graph = {key: (operator.call, _HANDLER, __version__, self._build_id, pickle.dumps(message))}
        future = self._client.get(graph, key, workers=[worker], sync=False)
        try:
            return pickle.loads(await future)
        except Exception as error:
            if self._client.status != "running":
                raise FatalError("", f"lost the scheduler at {self._address}") from None
            raise IncompatibleWorkerError(_summarize_error(error)) from None
        finally:
            future.release()

    async def close(self, workers: list[str]) -> None:
        """Tell `workers` to delete their workspaces. Any that misses this does so in a minute."""
        if self._client:
            if calls := [asyncio.create_task(self.call(worker, None)) for worker in workers]:
                await asyncio.wait(calls, timeout=_CLOSE_TIMEOUT)
            closing = asyncio.ensure_future(self._client.close())
            await asyncio.wait([closing], timeout=_CLOSE_TIMEOUT)

    async def _call_scheduler(
        self, request: Callable[[], Coroutine[Any, Any, Any]], verb: str
    ) -> Any:
        task = asyncio.create_task(request())
        timeout, has_reported_wait = Timeout(self._timeout), False
        try:
            while not task.done() and (interval := timeout.get_wait_interval()):
                if timeout.get_elapsed() > SLOW_WAIT and not has_reported_wait:
                    has_reported_wait = True
                    log_wait(f"the scheduler at {self._address}")
                await asyncio.wait([task], timeout=interval)
            if task.done():
                return task.result()
            cause = f"no response in {self._timeout:g} s (see GPUBUILD_CLUSTER_TIMEOUT)"
        except Exception as error:
            cause = _summarize_error(error)
        finally:
            task.cancel()
        raise FatalError("", f"{verb} the scheduler at {self._address}: {cause}")


def _summarize_error(error: BaseException) -> str:
    return str(error).partition("\n")[0] or type(error).__name__
