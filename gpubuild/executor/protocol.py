"""The interface between the build engine and whatever runs its tasks."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from gpubuild.executor.failure import WorkerFailure
    from gpubuild.pipeline.task import Result, Task
    from gpubuild.registry.components import PluginSet

type Completion = tuple[Task, Result | WorkerFailure]


class Executor(Protocol):
    """Runs tasks asynchronously. Only `wake` may be called from a second thread."""

    @property
    def max_workers(self) -> int:
        """The limit on local worker processes, not counting a reserved worker."""

    def configure(self, root: str, plugin_set: PluginSet) -> None:
        """Set the project root and the plugins for the tasks that are submitted afterward."""

    def submit(self, tasks: Iterable[Task], *, is_urgent: bool = True) -> None:
        """Queue `tasks`: ahead of every queued task if `is_urgent`, and behind them otherwise."""

    def cancel(self, sources: Collection[str]) -> None:
        """Discard every submitted task whose source path is in `sources`."""

    def poll(self, timeout: float) -> Completion | None:
        """Return the next completion, or None after `timeout` seconds, a `wake`, or spuriously."""

    def wake(self) -> None:
        """Make the current or the next `poll` return."""

    def warm_up(self, samples: Mapping[object, Task]) -> None:
        """Load the compiler of each sample task, once per key, in the worker for the next edit."""

    def reserve_worker(self) -> None:
        """Keep one extra worker out of large batches, so that an edit starts without delay."""

    def limit(self, jobs: int | None, make_flags: str) -> AbstractContextManager[None]:
        """Scope one client's build: at most `jobs` busy workers, and its MAKEFLAGS' jobserver.

        On exit, all tokens are released and the workers stay alive.
        """

    def restart(self) -> None:
        """Replace all workers, so that compilers are loaded again. No task is lost."""

    def shrink(self) -> None:
        """Stop surplus idle workers to release their memory."""

    def shut_down(self) -> None:
        """After the last completion: let workers flush their caches, and wait for uploads."""

    def close(self) -> None:
        """Terminate every child process. Unfinished tasks and uploads are discarded."""


def wait_for_completion(executor: Executor) -> Completion:
    """Block until `executor` completes a task."""
    while not (completion := executor.poll(60)):
        pass
    return completion
