"""The main process's connection to the transfer process. No method but `finish` blocks."""

import itertools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable

from gpubuild.errors import ConfigError
from gpubuild.executor.remote_cache.messages import TransferReply, TransferRequest
from gpubuild.executor.remote_cache.settings import load_remote_settings
from gpubuild.system.child_process import ChildProcess
from gpubuild.system.log import log_wait, log_warning

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.pipeline.task import Result, Task

_MAX_OPEN_LOOKUPS = 256  # bounds memory, because each unread reply may hold outputs


class TransferClient:
    """A separate process makes the requests, so that one that hangs can be abandoned.

    `wake` is called in another thread whenever a reply arrives.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self._settings, self._wake = load_remote_settings(), wake
        self.environment = dict(os.environ)
        self.is_disabled = self._has_warned = self._has_uploads = False
        self._queued_lookups: deque[tuple[str, Task]] = deque()
        self._open_lookups: dict[int, Task] = {}
        self._request_ids = itertools.count()
        self._requests = queue.SimpleQueue[TransferRequest | None]()
        self._replies = queue.SimpleQueue[TransferReply]()
        self._child: ChildProcess[TransferRequest, TransferReply] = ChildProcess(
            "gpubuild.executor.remote_cache.transfer_process",
            discard_stderr=True,  # a library might log the URL
            on_reply=self._queue_reply,
        )
        threading.Thread(target=self._send_requests, daemon=True).start()

    def look_up(self, root: str, tasks: Iterable[Task]) -> None:
        """Start a lookup for each of `tasks`. `read_lookups` returns the results."""
        self._queued_lookups.extend((root, task) for task in tasks)
        self._send_lookups()

    def read_lookups(self) -> tuple[tuple[Task, Result] | None, list[Task]]:
        """Return the next hit, if one has arrived, and the tasks that missed before it."""
        hit, misses = None, []
        while not (hit or self._replies.empty()):
            reply = self._replies.get()
            if reply[0] != "lookup":
                self._handle_status(*reply)
            elif task := self._open_lookups.pop(reply[1], None):
                if reply[2] is None:
                    misses.append(task)
                else:
                    hit = task, reply[2]
        if self.is_disabled:
            misses += self.take_unanswered_tasks()
        self._send_lookups()
        return hit, misses

    def take_unanswered_tasks(self) -> list[Task]:
        tasks = [*self._open_lookups.values(), *(task for _, task in self._queued_lookups)]
        self._open_lookups, self._queued_lookups = {}, deque()
        return tasks

    def cancel(self, sources: Collection[str]) -> None:
        open_lookups, queued = self._open_lookups.items(), self._queued_lookups
        self._open_lookups = {i: t for i, t in open_lookups if t.request.path not in sources}
        self._queued_lookups = deque(item for item in queued if item[1].request.path not in sources)

    def upload(self, root: str, task: Task, result: Result) -> None:
        if not (self.is_disabled or self._settings.is_read_only):
            self._requests.put(("add", root, task, result))
            self._has_uploads = True

    def finish(self) -> None:
        """Wait for the uploads. The transfer process abandons them if they are too slow."""
        self._requests.put(("finish",))
        while self._has_uploads and not self.is_disabled:
            if (reply := self._replies.get())[0] != "lookup":
                self._handle_status(*reply)

    def close(self) -> None:
        self._requests.put(None)
        self._child.close()

    def _send_lookups(self) -> None:
        while self._queued_lookups and len(self._open_lookups) < _MAX_OPEN_LOOKUPS:
            root, task = self._queued_lookups.popleft()
            self._open_lookups[request_id := next(self._request_ids)] = task
            self._requests.put(("find", request_id, root, task))

    def _handle_status(self, kind: str, message: str) -> None:
        subject = f"the shared cache at {self._settings.redacted_url}"
        if self.is_disabled:
            return
        self.is_disabled = kind in ("disabled", "config error")
        if kind == "config error":
            raise ConfigError("", f"GPUBUILD_REMOTE_CACHE: {message}")
        if kind == "waiting":
            log_wait(subject)
        elif message and not self._has_warned:
            self._has_warned = True
            log_warning(f"{subject} {message}")

    def _send_requests(self) -> None:
        while request := self._requests.get():
            self._child.send(request)

    def _queue_reply(self, reply: TransferReply | None) -> None:
        self._replies.put(reply or ("disabled", "is unavailable: the transfer process exited"))
        self._wake()
