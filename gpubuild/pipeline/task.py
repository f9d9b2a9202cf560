"""The tasks that are sent to a worker, and their results.

A job holds everything that determines its outputs, except for the input files. Cache keys are
computed from its fields, a build skips a job that equals the previous one, and `explain` reports
the difference between the two.
"""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from gpubuild.api import Facts, Request
from gpubuild.diagnostics import Diagnostic, Phase, create_error

Inputs = dict[str, str | None]
"""The digest of each file or variable that was read, or None if it was missing."""


class Tool(Struct, frozen=True):
    """A reference to a component."""

    name: str
    code: str  # the digest of its plugin's code and of its tools


class PassSpec(Tool, frozen=True):
    options: dict[str, Any]


class EmitterSpec(Tool, frozen=True):
    options: dict[str, Any] = {}
    direct_format: str = ""  # if set, its input is compiled from source to this format
    compiler_args: tuple[str, ...] = ()  # appended to the request's for that compilation


class BackendOptions(Struct, frozen=True):
    """The settings of every step after the front end."""

    format: Tool
    env: str
    optimize: str
    passes: tuple[PassSpec, ...]
    facts: Facts
    debug: str
    emit: tuple[EmitterSpec, ...]
    warnings: str
    traces: tuple[Literal["modules", "texts", "graphs"], ...] = ()  # the parts of a `Trace` to fill
    checks: tuple[Tool, ...] = ()


class Job(Struct, frozen=True):
    """One permutation of one entry point, for one target. It has a path for each emitter."""

    front_end: Tool
    request: Request
    permutation: dict[str, str]
    target: str
    backend_options: BackendOptions
    paths: tuple[str, ...]
    timeout: float

    @property
    def id(self) -> str:
        return self.paths[0]


class Task(Struct, frozen=True):
    """One run of a front end, and the jobs that share it."""

    front_end: Tool
    request: Request
    jobs: tuple[Job, ...]
    overlay: dict[str, bytes] = {}  # content that replaces files on disk, by path from the root
    diagnostics_only: bool = False  # run no emitters: a successful job's `outputs` is empty
    is_uncached: bool = False  # neither read nor write the cache, to time every step
    failed_emitters: dict[str, str] = {}  # by name, how each ended a worker in an earlier attempt

    @property
    def timeout(self) -> float:
        return max(job.timeout for job in self.jobs)


def group_tasks(jobs: Iterable[Job]) -> list[Task]:
    """Return one task for each distinct request of `jobs`."""
    groups: dict[tuple[Tool, Request], list[Job]] = {}
    for job in jobs:
        groups.setdefault((job.front_end, job.request), []).append(job)
    return [Task(*key, tuple(group)) for key, group in groups.items()]


class Change(Struct, frozen=True):
    """The module before and after the pass `name`. A value has the same name in both texts."""

    name: str
    before: bytes
    after: bytes
    text_before: str
    text_after: str


class Node(Struct, frozen=True, array_like=True):
    """A block of a control-flow graph. Both scopes are `ir.Scope` values."""

    name: str
    size: int
    location: str
    scope: int
    branch_scope: int
    successors: list[int]
    has_barrier: bool


class Trace(Struct):
    """A record of the passes that changed a module."""

    text: str = ""  # before the passes
    changes: list[Change] = []
    module: bytes = b""  # after the passes
    graphs: dict[str, list[Node]] = {}  # by function name, after the passes


class JobResult(Struct, frozen=True):
    """`outputs` is None if the job failed. Otherwise an element is None if its emitter failed."""

    outputs: tuple[bytes | None, ...] | None
    diagnostics: tuple[Diagnostic, ...] = ()
    trace: Trace | None = None
    summaries: dict[str, bytes] = {}  # the encoded summary for each pipeline check, by its name


class Result(Struct):
    """The result of a task."""

    inputs: Inputs
    stage: str
    job_results: list[JobResult]
    compiled: bool = False  # whether the front end ran
    repeatable: bool = True  # false if another run with equal inputs might have another result
    worker: int = 0  # the process id
    # The `perf_counter` time at which each phase started. The "idle" phase ends the list.
    phase_starts: list[tuple[Phase, float]] = []

    @classmethod
    def from_error(
        cls, task: Task, message: str, inputs: Inputs, phase: Phase | None = None
    ) -> Result:
        """Return a result that fails every job of `task` with `message`, and is not cached."""
        job_result = JobResult(None, (create_error(message, task.request.path, phase),))
        return cls(inputs, "", [job_result] * len(task.jobs), repeatable=False)
