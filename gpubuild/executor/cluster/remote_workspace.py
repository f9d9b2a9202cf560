"""One build's state on a Dask worker: the files that it sent, and the processes that compile them.

No plugin or compiler runs in the Dask worker itself, so none can crash it.
"""

import contextlib
import os
import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Collection

from distributed import get_worker

from gpubuild import __version__
from gpubuild.config.environment import get_cache_limit
from gpubuild.executor.cluster.messages import Batch, BatchResult, SetupResult, WorkerSetup
from gpubuild.executor.cluster.toolchain_check import CheckReply, CheckRequest
from gpubuild.executor.concurrency import ConcurrencyLimit
from gpubuild.executor.local import LocalExecutor, create_local_executor
from gpubuild.executor.protocol import wait_for_completion
from gpubuild.pipeline.input_recorder import escapes_root
from gpubuild.pipeline.task import Result
from gpubuild.registry.components import PluginSet
from gpubuild.system.child_process import ChildExitedError, ChildProcess
from gpubuild.system.files import write_atomically

_CHECK_TIMEOUT = 120  # seconds
_IDLE_TIMEOUT = 60.0  # seconds without a call, after which the build is presumed killed

_workspaces: dict[str, RemoteWorkspace] = {}  # by build ID
_lock = threading.Lock()


class RemoteWorkspace:
    def __init__(self, root_components: list[str]) -> None:
        self._directory = tempfile.mkdtemp(prefix="gpubuild-", dir=get_worker().local_directory)
        self._sandbox = os.path.join(os.path.realpath(self._directory), "files")
        self._root = os.path.join(self._sandbox, *root_components)
        self._root_depth = len(root_components)
        self._plugin_set: PluginSet | None = None
        self._idle_executors: list[LocalExecutor] = []  # at most one for each Dask thread
        self._write_lock = threading.Lock()
        self.open_call_count, self.last_call_time, self.is_finished = 0, 0.0, False

    def set_up(self, setup: WorkerSetup) -> SetupResult:
        os.makedirs(self._root, exist_ok=True)
        self._write_files(setup.files, setup.executables)
        module = "gpubuild.executor.cluster.toolchain_check"
        check = ChildProcess[CheckRequest, CheckReply](module, directory=self._root)
        with contextlib.closing(check):
            check.send((self._sandbox, self._root, setup.project_plugins, setup.sample_jobs))
            try:
                result, plugin_set = check.receive(_CHECK_TIMEOUT)
            except (ChildExitedError, TimeoutError) as error:
                return SetupResult(f"loading the plugins failed: {error}", [])
        self._plugin_set = plugin_set or self._plugin_set
        return result

    def run_batch(self, batch: Batch) -> BatchResult | None:
        if not self._plugin_set:
            return None
        self._write_files(batch.files)
        try:
            executor = self._idle_executors.pop()
        except IndexError:
            executor = create_local_executor(
                ConcurrencyLimit(1), self._directory, get_cache_limit(), self._sandbox
            )
        try:
            executor.configure(self._root, self._plugin_set)
            executor.submit(batch.tasks)
            completions = (wait_for_completion(executor) for _ in batch.tasks)
            results = {id(task): r for task, r in completions if isinstance(r, Result)}
        except BaseException:
            executor.close()
            raise
        self._idle_executors.append(executor)
        return BatchResult([results.get(id(task)) for task in batch.tasks], time.perf_counter())

    def close(self) -> None:
        for executor in self._idle_executors:
            executor.close()
        shutil.rmtree(self._directory, ignore_errors=True)

    def _write_files(self, files: dict[str, bytes], executables: Collection[str] = ()) -> None:
        """Write each file only once, so that it never changes during a compilation."""
        with self._write_lock:
            for name, data in files.items():
                if escapes_root(name, self._root_depth):
                    raise ValueError(f"{name} is not relative to the project root")
                path = os.path.join(self._root, name)
                os.makedirs(os.path.dirname(path), exist_ok=True)  # each component of `a/../b`
                if not os.path.exists(path):
                    write_atomically(path, data)
                    if name in executables:
                        os.chmod(path, 0o700)


def serve(version: str, build_id: str, request: bytes) -> bytes:
    """The only function that Dask runs. The scheduler sees only bytes, and needs no gpubuild.

    `request` is a pickled `WorkerSetup`, a `Batch`, or None to end the build.
    """
    if version != __version__:
        raise ValueError(f"it has gpubuild {__version__}, not {version}")
    message = pickle.loads(request)
    with _lock:
        if isinstance(message, WorkerSetup) and build_id not in _workspaces:
            _workspaces[build_id] = RemoteWorkspace(message.root_components)
            threading.Thread(target=_delete_when_unused, args=(build_id,), daemon=True).start()
        if not (workspace := _workspaces.get(build_id)):
            return pickle.dumps(None)
        workspace.open_call_count += 1
    try:
        workspace.is_finished |= message is None
        handle = workspace.set_up if isinstance(message, WorkerSetup) else workspace.run_batch
        return pickle.dumps(message and handle(message))
    finally:
        with _lock:
            workspace.open_call_count -= 1
            workspace.last_call_time = time.monotonic()


def _delete_when_unused(build_id: str) -> None:
    workspace = _workspaces[build_id]
    while True:
        time.sleep(0.2)
        with _lock:
            is_abandoned = time.monotonic() - workspace.last_call_time > _IDLE_TIMEOUT
            if not workspace.open_call_count and (is_abandoned or workspace.is_finished):
                del _workspaces[build_id]
                break
    workspace.close()
