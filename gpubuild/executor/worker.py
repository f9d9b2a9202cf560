"""A worker process. It keeps the compilers loaded, and runs one task at a time."""

import contextlib
import gc
import os
import sys
import time
from typing import TYPE_CHECKING, Literal

from gpubuild.system.child_process import ParentChannel

if TYPE_CHECKING:
    from gpubuild.diagnostics import Phase
    from gpubuild.pipeline.task import Result, Task
    from gpubuild.registry.components import PluginSet

type WorkerRequest = (
    tuple[Literal["configure"], tuple[str, PluginSet]] | tuple[Literal["run", "warm up"], Task]
)
type WorkerReply = (
    tuple[Literal["phase"], Phase]
    | tuple[Literal["result"], Result]
    | tuple[Literal["cache error"], str]
)

_FLUSH_INTERVAL = 0.05  # seconds


def main() -> None:
    """The arguments are the cache directory, its size limit, and the sandbox directory or ""."""
    cache_directory, cache_limit, sandbox_directory = sys.argv[1:]
    channel: ParentChannel[WorkerRequest, WorkerReply] = ParentChannel()

    def announce_phase(phase: Phase) -> None:
        channel.send(("phase", phase))
        channel.dump_stack_on_failure(phase.kind == "pass")

    gc.disable()  # imports produce no garbage
    from gpubuild.cache.file_state import FileStateCache
    from gpubuild.cache.local_store import LocalStore
    from gpubuild.pipeline.compile_task import TaskRunner
    from gpubuild.pipeline.input_recorder import SandboxedFiles
    from gpubuild.pipeline.task import Result
    from gpubuild.registry.components import PluginError, Registry

    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    store = LocalStore(
        cache_directory, int(cache_limit), lambda reason: channel.send(("cache error", reason))
    )
    last_flush_time = 0.0
    for request in channel:
        if request[0] == "configure":
            root, plugin_set = request[1]
            files = (
                SandboxedFiles(root, sandbox_directory)
                if sandbox_directory
                else FileStateCache(root)
            )
            registry = Registry(plugin_set)
            for table in registry.formats, registry.checks:  # load them while the parent plans
                list(map(table.get, table))
            runner = TaskRunner(registry, files, store, announce_phase)
            continue
        if request[0] == "run":
            result = runner.run(request[1])
        else:
            with contextlib.suppress(PluginError):
                runner.warm_up(request[1])
            result = Result({}, "", [])
        channel.dump_stack_on_failure(False)
        channel.send(("result", result))
        if time.monotonic() - last_flush_time > _FLUSH_INTERVAL:
            store.flush()
            last_flush_time = time.monotonic()
    store.close()
    os._exit(0)  # unloading the compilers would only take time
