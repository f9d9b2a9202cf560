"""The base class of the executors that wrap another one."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.executor.protocol import Completion, Executor
    from gpubuild.pipeline.task import Task
    from gpubuild.registry.components import PluginSet


class ForwardingExecutor:
    """Implements `Executor` by forwarding each call to `inner`."""

    def __init__(self, inner: Executor) -> None:
        self.inner = inner

    @property
    def max_workers(self) -> int:
        return self.inner.max_workers

    def configure(self, root: str, plugin_set: PluginSet) -> None:
        self.root, self.plugin_set = root, plugin_set
        self.inner.configure(root, plugin_set)

    def submit(self, tasks: Iterable[Task], *, is_urgent: bool = True) -> None:
        self.inner.submit(tasks, is_urgent=is_urgent)

    def cancel(self, sources: Collection[str]) -> None:
        self.inner.cancel(sources)

    def poll(self, timeout: float) -> Completion | None:
        return self.inner.poll(timeout)

    def wake(self) -> None:
        self.inner.wake()

    def warm_up(self, samples: Mapping[object, Task]) -> None:
        self.inner.warm_up(samples)

    def reserve_worker(self) -> None:
        self.inner.reserve_worker()

    def limit(self, jobs: int | None, make_flags: str) -> AbstractContextManager[None]:
        return self.inner.limit(jobs, make_flags)

    def restart(self) -> None:
        self.inner.restart()

    def shrink(self) -> None:
        self.inner.shrink()

    def shut_down(self) -> None:
        self.inner.shut_down()

    def close(self) -> None:
        self.inner.close()
