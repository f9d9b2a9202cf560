"""Composes the executor for a command: remote cache over cluster over local workers."""

import os

from gpubuild.config import environment
from gpubuild.executor.concurrency import ConcurrencyLimit
from gpubuild.executor.local import create_local_executor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.executor.protocol import Executor


def create_executor(
    jobs: int | None,
    eager: int,
    cache: str | None = None,
    make_flags: str = "",
    cluster: str | None = None,
) -> Executor:
    """Return an executor with at most `jobs` local workers, `eager` of which start now.

    `cache` overrides the cache directory, `make_flags` is the parent's MAKEFLAGS, and `cluster`
    is the address of a Dask scheduler.
    """
    local = create_local_executor(
        ConcurrencyLimit(jobs or os.process_cpu_count() or 1, make_flags),
        cache or environment.get_cache_directory(),
        environment.get_cache_limit(),
    )
    executor: Executor = local
    if cluster:
        from gpubuild.executor.cluster.executor import ClusterExecutor

        executor, eager = ClusterExecutor(executor, cluster), 0
    if os.environ.get("GPUBUILD_REMOTE_CACHE"):
        from gpubuild.executor.remote_cache.executor import RemoteCacheExecutor

        executor, eager = RemoteCacheExecutor(executor), min(eager, 1)  # all tasks may be hits
    local.start_workers(eager)
    return executor
