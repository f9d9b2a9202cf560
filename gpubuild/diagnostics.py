"""Errors, warnings and remarks, and the phases that they are attributed to."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "remark"]


class SourceLocation(Struct, frozen=True):
    """A `line` of a `file`, whose path is relative to the project root."""

    file: str
    line: int


class Note(Struct, frozen=True, omit_defaults=True):
    """A `message` about a location that is related to a diagnostic."""

    message: str
    file: str = ""
    line: int = 0


class Diagnostic(
    Struct, frozen=True, omit_defaults=True, rename={"pass_name": "pass", "is_internal": "fault"}
):
    """A `message` about `file`, relative to the project root. A `line` or `column` of 0 is unknown.

    An empty `file` stands for the source of the job.
    """

    severity: Severity
    message: str
    file: str = ""
    line: int = 0
    column: int = 0
    pass_name: str = ""
    """The pass or check that reported it."""
    is_internal: bool = False
    """True for a defect of a pass, as opposed to an error in the shader."""
    include_chain: tuple[SourceLocation, ...] = ()
    """The `#include` directives that lead to `file`, innermost first."""
    notes: tuple[Note, ...] = ()


class Phase(Struct, frozen=True, array_like=True):
    """One step of a task: its `kind`, and the `name` of its component, if it has one."""

    kind: Literal[
        "cache", "front end", "compiler", "optimizer", "codec", "pass", "validator", "stripper",
        "check", "emitter", "bundler", "plugin", "tracer", "idle",
    ]  # fmt: skip
    name: str = ""

    def __str__(self) -> str:
        return f"the {self.kind} '{self.name}'" if self.name else f"the {self.kind}"


class ShaderError(Exception):
    """Raised by a plugin to fail one shader with a message, and without a traceback."""

    phase: Phase | None = None


def create_error(message: str, file: str = "", phase: Phase | None = None) -> Diagnostic:
    """Return an error diagnostic. One from a pass `phase` is an internal error of that pass."""
    return Diagnostic(
        "error", message, file, is_internal=phase is not None and phase.kind == "pass"
    )


def has_error(diagnostics: Iterable[Diagnostic]) -> bool:
    """Return whether any of `diagnostics` is an error."""
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)
