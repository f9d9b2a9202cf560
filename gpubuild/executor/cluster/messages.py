"""The messages between a build and a Dask worker. File names are relative to the project root."""

from typing import NamedTuple

from gpubuild.pipeline.task import Job, Result, Task


class WorkerSetup(NamedTuple):
    """What a worker needs before its first task. The reply is a `SetupResult`."""

    root_components: list[str]  # recreated on the worker, so that `..` resolves identically
    project_plugins: list[str]
    files: dict[str, bytes]
    executables: set[str]  # a subset of `files`
    sample_jobs: list[Job]  # together, they use every tool of the build so far


class SetupResult(NamedTuple):
    rejection_reason: str  # empty if the worker would produce the same bytes as the client
    requested_files: list[str]  # the project files that plugins asked for, present or not


class Batch(NamedTuple):
    """The reply is a `BatchResult`, or None if the worker needs a `WorkerSetup` first."""

    tasks: list[Task]
    files: dict[str, bytes]


class BatchResult(NamedTuple):
    results: list[Result | None]  # None where the compiler crashed or timed out
    clock: float  # the worker's `perf_counter`, to translate each `phase_starts`


class RemoteCompletion(NamedTuple):
    task: Task
    result: Result


class LocalFallback(NamedTuple):
    task: Task
    reason: str


type DispatcherEvent = RemoteCompletion | LocalFallback | Exception
