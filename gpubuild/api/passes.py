"""Passes: analyses and transformations of the IR."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from gpubuild.api.component import Component
from gpubuild.api.facts import Facts
from gpubuild.diagnostics import Diagnostic, Note, Severity
from gpubuild.ir import Census, Function, Instruction, Module, Value

type _Notes = Iterable[tuple[Value, str]]


class Context:
    """The target's facts and the diagnostics of one run of the pass `pass_name`."""

    def __init__(self, pass_name: str, facts: Facts) -> None:
        self._pass_name, self._facts = pass_name, facts
        self.diagnostics: list[Diagnostic] = []

    @property
    def facts(self) -> Facts:
        """The facts of the target that is being built."""
        return self._facts

    def remark(self, where: Value, message: str, notes: _Notes = ()) -> None:
        """Report `message` at the source line of `where`. Remarks are hidden by default.

        `notes` has a value and a message for each related location.
        """
        self._report("remark", where, message, notes)

    def warning(self, where: Value, message: str, notes: _Notes = ()) -> None:
        """Report a warning, with the parameters of `remark`."""
        self._report("warning", where, message, notes)

    def error(self, where: Value, message: str, notes: _Notes = ()) -> None:
        """Report an error, with the parameters of `remark`. The job fails after the pass ends."""
        self._report("error", where, message, notes)

    def _report(self, severity: Severity, where: Value, message: str, notes: _Notes) -> None:
        file, line = _get_location(where)
        related = tuple(Note(text, *_get_location(value)) for value, text in notes)
        self.diagnostics.append(
            Diagnostic(severity, message, file, line, pass_name=self._pass_name, notes=related)
        )


def _get_location(value: Value) -> tuple[str, int]:
    location = value.place
    return (location.file, location.line) if location else ("", 0)


class Pass(Component, ABC):
    """Edits or analyzes a module. Define it as a frozen dataclass: its fields are its options."""

    formats: ClassVar[tuple[str, ...]] = ("spirv", "llvm")
    """The module formats that it supports. It is skipped for any other."""

    triggers: ClassVar[tuple[type[Instruction] | str, ...]] = ()
    """It runs only on modules that contain one of these, named as for `Function.find`.

    If empty, it runs on every module.
    """

    before: ClassVar[tuple[str, ...]] = ()
    """The names of the passes that it must precede, if they are enabled."""

    after: ClassVar[tuple[str, ...]] = ()
    """The names of the passes that it must follow, if they are enabled."""

    before_optimizer: ClassVar[bool] = False
    """Whether it runs on the front end's module, before the optimizer instead of after it."""

    needs_ssa: ClassVar[bool] = False
    """Whether it receives an optimized copy with calls inlined, which is kept only if edited."""

    tolerance: float = 0.0
    """For `gpubuild check`: the permitted change of a float, relative to its magnitude or to 1."""

    changes_results: bool = False
    """Whether it changes a shader's results on purpose, so that `gpubuild check` skips it."""

    def could_apply(self, census: Census) -> bool:
        """Return whether a module that has a trigger is worth decoding, judging by its `census`.

        A census is about 30 times cheaper than decoding.
        """
        return True

    @abstractmethod
    def run_on_module(self, module: Module, context: Context) -> None:
        """Edit `module` in place, and report diagnostics through `context`."""


class FunctionPass(Pass):
    """A pass that processes one function at a time."""

    def run_on_module(self, module: Module, context: Context) -> None:
        """Call `run` with `context` for each function of `module`."""
        for function in module.functions:
            self.run(function, context)

    @abstractmethod
    def run(self, function: Function, context: Context) -> None:
        """Edit `function` in place, and report diagnostics through `context`."""
