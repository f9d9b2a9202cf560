"""The messages between `RemoteCacheExecutor` and the transfer process."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from gpubuild.pipeline.task import Result, Task

type TransferRequest = (
    tuple[Literal["find"], int, str, Task]  # a request ID, the project root, the task
    | tuple[Literal["add"], str, Task, Result]
    | tuple[Literal["finish"]]
)
type TransferReply = (
    tuple[Literal["lookup"], int, Result | None]
    # The process exits after "disabled" and "config error". Each text completes a sentence.
    | tuple[Literal["waiting", "warning", "disabled", "config error"], str]
)
