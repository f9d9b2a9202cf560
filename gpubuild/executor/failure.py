"""The outcome of a task whose worker crashed or timed out."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.diagnostics import Phase
    from gpubuild.pipeline.task import Inputs, Result, Task


class WorkerFailure:
    """`phase` is the last one that the worker announced, and `cause` describes the failure."""

    def __init__(self, phase: Phase | None, cause: str) -> None:
        self.phase, self.cause = phase, cause

    def to_result(self, task: Task, inputs: Inputs) -> Result:
        """Return a result that fails every job of `task`."""
        from gpubuild.pipeline.task import Result

        message = f"{self.phase or 'the compiler'} {self.cause}"
        return Result.from_error(task, message, inputs, self.phase)
