"""The process that makes concurrent requests to the shared cache, and abandons a slow one."""

import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cache.remote_settings import RemoteSettings
from gpubuild.cache.remote_store import CONNECTION_COUNT, RemoteStore, load_driver
from gpubuild.errors import ConfigError
from gpubuild.executor.remote_cache.action_cache import ActionCache
from gpubuild.executor.remote_cache.messages import TransferReply, TransferRequest
from gpubuild.executor.remote_cache.settings import load_remote_settings
from gpubuild.pipeline.task import Result, Task
from gpubuild.system.child_process import ParentChannel
from gpubuild.system.log import SLOW_WAIT
from gpubuild.system.timeouts import POLL_INTERVAL, Stopwatch

_CREDIT_PER_RESPONSE = 0.01  # seconds: about the time to compile a shader instead

type _Channel = ParentChannel[TransferRequest, TransferReply]


class TimeoutBudget:
    """Tracks how far the cache has fallen behind 100 responses a second while requests are open."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._open_count = seconds, 0
        self._condition = threading.Condition()
        self.reset()

    def reset(self) -> None:
        with self._condition:
            # This process's CPU time is not the cache's latency.
            self._stopwatch = Stopwatch(lambda: time.monotonic() - time.process_time())
            self._credit = 0.0

    def begin_request(self) -> None:
        with self._condition:
            if not self._open_count:
                self.reset()
            self._open_count += 1

    def end_request(self) -> None:
        with self._condition:
            self._credit = min(self._credit + _CREDIT_PER_RESPONSE, self._stopwatch.get_elapsed())
            self._open_count -= 1
            if not self._open_count:
                self._condition.notify_all()

    def wait_for_requests(self, on_long_wait: Callable[[], None]) -> bool:
        """Wait until no request is open. Return False if the budget is exhausted first."""
        with self._condition:
            while self._open_count:
                delay = self._stopwatch.get_elapsed() - self._credit
                if delay >= self._seconds:
                    return False
                if delay >= SLOW_WAIT:
                    on_long_wait()
                self._condition.wait(POLL_INTERVAL)
            return True


class TransferService:
    """`send` must not block: a suspended parent would otherwise look like a slow cache."""

    def __init__(self, settings: RemoteSettings, send: Callable[[TransferReply], None]) -> None:
        self._settings, self._send = settings, send
        protocol = load_driver(settings)
        self._connect = cache(lambda: ActionCache(RemoteStore(settings.url, protocol)))
        self._connect_lock = threading.Lock()
        self._get_files = cache(FileStateCache)
        self._report_wait = cache(lambda: send(("waiting", "")))
        self._readers, self._writers = (ThreadPoolExecutor(CONNECTION_COUNT) for _ in range(2))
        self._read_budget, self._write_budget = (TimeoutBudget(settings.timeout) for _ in range(2))
        self._has_lookups, self._is_writable = threading.Event(), True
        threading.Thread(target=self._monitor_lookups, daemon=True).start()

    def handle_request(self, request: TransferRequest) -> None:
        if request[0] == "find":
            self._read_budget.begin_request()
            self._has_lookups.set()
            self._readers.submit(self._find, *request[1:])
        elif request[0] == "add":
            self._write_budget.begin_request()
            self._writers.submit(self._add, *request[1:])
        else:
            self._write_budget.reset()  # nothing has waited for the writes until now
            self._wait_for_requests(self._write_budget)
            self._send(("disabled", ""))

    def _get_action_cache(self) -> ActionCache:
        with self._connect_lock:
            return self._connect()

    def _find(self, request_id: int, root: str, task: Task) -> None:
        try:
            result = self._get_action_cache().find(task, self._get_files(root))
            self._send(("lookup", request_id, result))
        except Exception as error:
            self._disable(f"cannot be read ({self._settings.describe_error(error)})")
        self._read_budget.end_request()

    def _add(self, root: str, task: Task, result: Result) -> None:
        try:
            if self._is_writable:
                self._get_action_cache().add(task, result, self._get_files(root))
        except Exception as error:
            self._is_writable = False
            problem = f"cannot be written ({self._settings.describe_error(error)})"
            self._send(("warning", f"{problem}; set GPUBUILD_REMOTE_CACHE_READONLY=1 to only read"))
        self._write_budget.end_request()

    def _monitor_lookups(self) -> None:
        while self._has_lookups.wait():
            self._has_lookups.clear()
            self._wait_for_requests(self._read_budget)

    def _wait_for_requests(self, budget: TimeoutBudget) -> None:
        if not budget.wait_for_requests(self._report_wait):
            self._disable("is too slow or does not respond (see GPUBUILD_REMOTE_CACHE_TIMEOUT)")

    def _disable(self, problem: str) -> None:
        self._send(("disabled", f"{problem}; continuing without it"))


def main() -> None:
    channel: _Channel = ParentChannel()
    replies = queue.SimpleQueue[TransferReply]()
    sender = threading.Thread(target=_send_replies, args=(replies, channel), daemon=True)
    sender.start()
    try:
        service = TransferService(load_remote_settings(), replies.put)
    except ConfigError as error:
        replies.put(("config error", error.message))
        sender.join()
    for request in channel:
        service.handle_request(request)
    os._exit(0)


def _send_replies(replies: queue.SimpleQueue[TransferReply], channel: _Channel) -> None:
    while True:
        channel.send(reply := replies.get())
        if reply[0] in ("disabled", "config error"):
            os._exit(0)  # a request may never return
