"""The tasks that wait for a local worker."""

from collections import deque
from collections.abc import Collection, Iterable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.pipeline.task import Task

_MAX_INTERACTIVE_SIZE = 4  # tasks


class Batch:
    """Tasks that were submitted together. An interactive batch may use the reserved worker."""

    def __init__(self, tasks: deque[Task], serial: int, is_interactive: bool) -> None:
        self.tasks, self.serial, self.is_interactive = tasks, serial, is_interactive


class TaskQueue:
    """A stack of batches, so that the latest edit is built first.

    Cancellation is lazy, so that its cost does not depend on the length of the queue.
    """

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._serial = 0
        self._cancelled_through: dict[str, int] = {}  # by source, the last affected batch's serial

    def add(self, tasks: Iterable[Task], is_urgent: bool) -> None:
        if not (new_tasks := deque(tasks)):
            return
        self._serial += 1
        if is_urgent:
            is_interactive = len(new_tasks) <= _MAX_INTERACTIVE_SIZE
            self._batches.append(Batch(new_tasks, self._serial, is_interactive))
        elif self._batches and not (self._cancelled_through or self._batches[0].is_interactive):
            self._batches[0].tasks.extend(new_tasks)
        else:
            self._batches.insert(0, Batch(new_tasks, self._serial, is_interactive=False))

    def cancel(self, sources: Collection[str]) -> None:
        self._cancelled_through |= dict.fromkeys(sources, self._serial)

    def get_next_batch(self) -> Batch | None:
        """Return the most urgent batch. The caller may pop one task from either end of it."""
        while self._batches:
            batch = self._batches[-1]
            tasks, cancelled_through = batch.tasks, self._cancelled_through
            for end in 0, -1:
                while tasks and cancelled_through.get(tasks[end].request.path, 0) >= batch.serial:
                    del tasks[end]
            if tasks:
                return batch
            self._batches.pop()
        self._cancelled_through.clear()
        return None
