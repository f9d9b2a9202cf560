"""Measures modules in parallel driver processes, and caches the results by module and driver."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from msgspec import Struct

from gpubuild.api import Artifact, Statistics
from gpubuild.cache.local_store import LocalStore, compute_key
from gpubuild.config.environment import get_cache_directory, get_cache_limit
from gpubuild.registry.components import PluginSet
from gpubuild.stats.driver_process import DriverProcess, DriverSpec, Failure


class Request(NamedTuple):
    driver: DriverSpec
    artifact: Artifact
    timeout: float


class _CacheEntry(Struct):
    statistics: Statistics | None = None
    reason: str = ""


class DriverPool:
    """Runs at most `worker_count` drivers at a time. Only `close` may be called concurrently."""

    def __init__(
        self, plugin_set: PluginSet, worker_count: int, is_background: bool = False
    ) -> None:
        self._plugin_set, self._is_background = plugin_set, is_background
        self._threads = ThreadPoolExecutor(worker_count)
        self._lock, self._is_closed = threading.Lock(), False
        self._processes: set[DriverProcess] = set()
        self._idle: dict[bytes, list[DriverProcess]] = defaultdict(list)  # by the spec's key
        self._identities: dict[bytes, str | Failure] = {}

    def start(self, spec: DriverSpec) -> None:
        """Begin to load the driver `spec`, if no process has it."""
        if not self._idle[compute_key(spec)]:
            self._release(spec, self._acquire(spec))

    def identify(self, spec: DriverSpec) -> str | Failure:
        """Return the identity of the driver `spec`, or the reason why it is unavailable."""
        if (key := compute_key(spec)) not in self._identities:
            process = self._acquire(spec)
            self._identities[key] = process.get_identity()
            self._release(spec, process)
        return self._identities[key]

    def measure(
        self,
        requests: Sequence[Request],
        disassemble: bool = False,
        report_progress: Callable[[int, int], None] = lambda *_: None,
    ) -> list[Statistics | Failure]:
        """Return the result of each of `requests`. Equal modules are measured once."""
        results: dict[bytes, Statistics | Failure] = {}
        futures: dict[bytes, Future[Statistics | Failure]] = {}
        identities = [self.identify(request.driver) for request in requests]
        keys = [
            compute_key("statistics", spec, identity, artifact.module, artifact.env, disassemble)
            for (spec, artifact, _), identity in zip(requests, identities, strict=True)
        ]
        with contextlib.closing(LocalStore(get_cache_directory(), get_cache_limit())) as store:
            for key, request, identity in zip(keys, requests, identities, strict=True):
                if isinstance(identity, Failure):
                    results[key] = identity
                elif entry := store.get(key, _CacheEntry):
                    results[key] = entry.statistics or Failure(entry.reason)
                elif key not in futures:
                    futures[key] = self._threads.submit(self._run, request, disassemble)
            for done_count, (key, future) in enumerate(futures.items(), 1):
                results[key] = result = future.result()
                report_progress(done_count, len(futures))
                if isinstance(result, Statistics):
                    store.put(key, _CacheEntry(result))
                elif result.is_repeatable:
                    store.put(key, _CacheEntry(reason=result.reason))
        return [results[key] for key in keys]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._is_closed = True
            for process in self._processes:
                process.close()

    def _run(self, request: Request, disassemble: bool) -> Statistics | Failure:
        process = self._acquire(request.driver)
        result = process.measure(request.artifact, disassemble, request.timeout)
        self._release(request.driver, process)
        return result

    def _acquire(self, spec: DriverSpec) -> DriverProcess:
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the driver pool is closed")
            if idle := self._idle[compute_key(spec)]:
                return idle.pop()
            # Otherwise there would be `worker_count` processes for every driver.
            if surplus := next((idle.pop() for idle in self._idle.values() if idle[1:]), None):
                self._processes.remove(surplus)
                surplus.close()
            self._processes.add(
                process := DriverProcess(self._plugin_set, spec, self._is_background)
            )
            return process

    def _release(self, spec: DriverSpec, process: DriverProcess) -> None:
        with self._lock:
            if process.is_running:
                self._idle[compute_key(spec)].append(process)
            else:
                self._processes.discard(process)
