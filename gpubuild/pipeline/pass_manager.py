"""Runs sequences of passes over one module."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, cast

from gpubuild.api import Context, Facts, Format, Pass
from gpubuild.diagnostics import Diagnostic, Phase, ShaderError, has_error
from gpubuild.ir import Census, UnsupportedModuleError
from gpubuild.pipeline.component_options import instantiate
from gpubuild.pipeline.module_state import ModuleState
from gpubuild.pipeline.step_cache import AccessRecorder, StepResult
from gpubuild.pipeline.task import PassSpec
from gpubuild.registry.components import attribute_errors

if TYPE_CHECKING:
    from gpubuild.pipeline.tracing import Tracer

CODEC_PHASE = Phase("codec")
_get_census = lru_cache(maxsize=4)(Census)  # permutations often compile to the same module


class PassManager:
    """Runs passes over `data`, for each target of a task.

    A pass that did not change the module is not run again for a target that agrees in every fact
    that the pass read. `announce` is called with each phase, to attribute a crash or a timeout.
    """

    def __init__(
        self,
        data: bytes,
        format: Format,
        is_optimized: bool,
        pass_classes: Mapping[str, type[Pass]],
        announce: Callable[[Phase], None],
    ) -> None:
        self._data, self._format, self._is_optimized = data, format, is_optimized
        self._pass_classes, self._announce = pass_classes, announce
        self._triggered: dict[str, bool] = {}
        self._read_only_runs: dict[str, list[tuple[AccessRecorder, list[Diagnostic]]]] = {}
        self._unedited_state: ModuleState | None = None

    def is_triggered(self, spec: PassSpec) -> bool:
        """Return whether the pass `spec` could apply to the unedited module."""
        if (key := f"{spec.name}{spec.options}") not in self._triggered:
            kind, census = self._pass_classes[spec.name], _get_census(self._format.name, self._data)
            with attribute_errors(Phase("pass", spec.name)):
                has_trigger = not kind.triggers or census.count(*kind.triggers) > 0
                self._triggered[key] = has_trigger and (
                    instantiate(kind, spec.options).could_apply(census)
                )
        return self._triggered[key]

    def run(
        self,
        specs: Sequence[PassSpec],
        facts: Facts,
        tracer: Tracer | None = None,
        is_validated: bool = True,
    ) -> StepResult:
        """Run the passes `specs`. The output is None if none changed the module, or one failed it.

        If `is_validated`, the input is valid and so is the output, or else `ShaderError` is raised.
        """
        if not any(map(self.is_triggered, specs)):
            return StepResult()
        diagnostics: list[Diagnostic] = []
        changed_by = []
        try:
            for state in self._apply(specs, facts, is_validated, diagnostics, tracer):
                changed_by.append(state.editor)
        except UnsupportedModuleError as error:
            message = f"no pass ran on this module, since {error}"
            return StepResult(None, (Diagnostic("warning", message),))
        if not changed_by or has_error(diagnostics):
            return StepResult(None, tuple(diagnostics))
        try:
            return StepResult(state.encode(), tuple(diagnostics), changed_by=tuple(changed_by))
        except ShaderError:
            # Repeat with validation after each pass, to attribute the error to the right one.
            for state in self._apply(specs, facts, is_validated, [], None):
                state.encode()
            raise

    def _apply(
        self,
        specs: Sequence[PassSpec],
        facts: Facts,
        is_validated: bool,
        diagnostics: list[Diagnostic],
        tracer: Tracer | None,
    ) -> Iterator[ModuleState]:
        """Run the passes, append to `diagnostics`, and yield the module after each change."""
        current = self._unedited_state or ModuleState(self._data, self._format, is_validated)
        self._unedited_state = None
        for spec in specs:
            kind, previous_runs = self._pass_classes[spec.name], []
            if not (current.editor or self.is_triggered(spec)):
                continue
            if kind.triggers and not current.module.find(*kind.triggers):
                continue
            if not (current.editor or tracer):
                previous_runs = self._read_only_runs.setdefault(f"{spec.name}{spec.options}", [])
            if reusable := [run for recorder, run in previous_runs if recorder.matches(facts)]:
                diagnostics += reusable[0]
                continue
            state = current.get_ssa_form(self._is_optimized) if kind.needs_ssa else current
            recorder = AccessRecorder(facts)
            context = Context(spec.name, cast(Facts, recorder))
            if tracer:
                tracer.record_before_pass(state)
            has_changed = self._run_pass(spec, state, context)
            diagnostics += context.diagnostics
            if has_error(context.diagnostics):
                return
            if has_changed:
                current = state
                if tracer:
                    tracer.record_change(state)
                yield state
            else:
                previous_runs.append((recorder, context.diagnostics))
        self._unedited_state = None if current.editor else current

    def _run_pass(self, spec: PassSpec, state: ModuleState, context: Context) -> bool:
        """Run one pass, and return whether it changed the module."""
        phase = Phase("pass", spec.name)
        self._announce(phase)
        with attribute_errors(phase):
            instance = instantiate(self._pass_classes[spec.name], spec.options)
            try:
                instance.run_on_module(state.module, context)
            except ShaderError as error:
                context.diagnostics.append(Diagnostic("error", str(error), pass_name=spec.name))
            has_changed = state.detect_edits(spec.name)
        self._announce(CODEC_PHASE)
        return has_changed
