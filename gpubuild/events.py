"""The events that a build emits, and the requests that a server accepts.

Each is a typed dictionary in its JSON form, so the console, the no-op cache and the socket pass it
on without conversion. Modules on the no-op and handover paths import these types for type checking
only, because importing `typing` costs several milliseconds.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NotRequired, Required, TypedDict, cast

from gpubuild.errors import FatalError

if TYPE_CHECKING:
    from gpubuild.diagnostics import Diagnostic


class OutputEvent(TypedDict):
    """A file with new content is in the output directory. The fields are its manifest entry."""

    event: Literal["output"]
    path: str
    source: str
    target: str
    stage: str
    entry: str
    permutation: dict[str, str]
    format: str
    sha256: str
    stale: NotRequired[bool]
    bundle: NotRequired[str]
    interface_changed: NotRequired[bool]


class RemovedEvent(TypedDict):
    event: Literal["removed"]
    path: str


DiagnosticEvent = TypedDict(  # `pass` is a keyword, so the class syntax cannot declare it
    "DiagnosticEvent",
    {
        "event": Required[Literal["diagnostic"]],
        "severity": Required[Literal["error", "warning", "remark"]],
        "message": Required[str],
        "file": str,
        "line": int,
        "column": int,
        "pass": str,
        "fault": bool,
        "include_chain": list[dict[str, Any]],
        "notes": list[dict[str, Any]],
        "source": str,
        "entry": str,
        "target": str,
        "permutation": dict[str, str],
        "jobs": str,  # such as "3 of 6 permutations; first: FOG=0"
    },
    total=False,
)


class ProgressEvent(TypedDict):
    """Job counts of the current build cycle. `--json` and hot-reload clients do not receive it."""

    event: Literal["progress"]
    done: int
    total: int


class IdleEvent(TypedDict):
    """A build cycle has ended, and the manifest is current."""

    event: Literal["idle"]
    ok: bool
    compiled: int
    written: int
    failed: int


class PlannedEvent(TypedDict):
    """What `build --dry-run` would do to one output: the `action` is "build" or "remove"."""

    event: Literal["planned"]
    action: str
    path: str
    reason: str


type Event = OutputEvent | RemovedEvent | DiagnosticEvent | ProgressEvent | IdleEvent
type Listener = Callable[[Event], None]


# Messages that a server addresses to one client


class HelloMessage(TypedDict):
    event: Literal["hello"]
    version: str
    id: str
    out: str


class SignalMessage(TypedDict):
    """`ready`: the client's prioritized outputs are current. `heartbeat`: the server is running."""

    event: Literal["ready", "heartbeat"]


class StatusMessage(TypedDict):
    event: Literal["status"]
    busy: bool
    failed: int
    outputs: int
    clients: int


class RefusedMessage(TypedDict):
    event: Literal["refused"]
    reason: str


class LogMessage(TypedDict):
    """Text for the client's standard error."""

    event: Literal["log"]
    text: str


class ExitMessage(TypedDict):
    """Ends the reply to a build request. `inputs` is None unless they were requested and known."""

    event: Literal["exit"]
    status: int
    out: str
    inputs: list[str] | None


type Message = (
    Event | HelloMessage | SignalMessage | StatusMessage | RefusedMessage | LogMessage | ExitMessage
)


# Requests


class BuildOptions(TypedDict):
    """The options of `gpubuild build` that do not affect the content of any output."""

    depfile: str | None
    stamp: str | None
    list_inputs: bool
    jobs: int | None
    fail_fast: bool
    checks_interfaces: bool


class BuildCall(BuildOptions):
    """One call of `gpubuild build`, and the state of the calling process."""

    identity: list[str]
    invocation: list[Any]
    environment: dict[str, int]  # the checksum of each variable's value
    directory: str
    make_flags: str


class Request(TypedDict):
    """One line from a client: `events`, `prioritize`, `build`, `status` or `stop`."""

    request: str
    token: NotRequired[str]  # required in the first line of a connection
    paths: NotRequired[list[str]]  # for `prioritize`
    call: NotRequired[dict[str, Any]]  # for `build`: a BuildCall, validated after the token


def create_idle_event(
    compiled: int = 0, written: int = 0, failed: int = 0, has_error: bool = False
) -> IdleEvent:
    """`has_error` reports an error that belongs to no job, such as an invalid configuration."""
    is_ok = not (failed or has_error)
    return IdleEvent(event="idle", ok=is_ok, compiled=compiled, written=written, failed=failed)


def create_error_event(error: FatalError | OSError) -> DiagnosticEvent:
    if isinstance(error, OSError):
        error = FatalError(str(error.filename or ""), error.strerror or str(error))
    event = DiagnosticEvent(event="diagnostic", severity="error", message=error.message)
    if error.file:
        event["file"] = error.file
    if error.line:
        event["line"] = error.line
    return event


def create_diagnostic_event(diagnostic: Diagnostic) -> DiagnosticEvent:
    import msgspec

    return cast(DiagnosticEvent, {"event": "diagnostic", **msgspec.to_builtins(diagnostic)})
