"""Takes a compiled module through the optimizer and the passes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpubuild.api import CanonicalInput, Format
from gpubuild.cache.local_store import compute_key
from gpubuild.diagnostics import Diagnostic, Phase, ShaderError, create_error, has_error
from gpubuild.pipeline.pass_manager import CODEC_PHASE, PassManager
from gpubuild.pipeline.step_cache import StepCache, StepResult
from gpubuild.pipeline.task import BackendOptions, PassSpec, Trace
from gpubuild.registry.components import attribute_errors

_OPTIMIZER_PHASE, _VALIDATOR_PHASE = Phase("optimizer"), Phase("validator")
_COMPILER_PHASE = Phase("compiler")


class ProcessedModule(NamedTuple):
    """A module and its history. If `canonical` is set, `data` has its line numbers."""

    data: bytes
    canonical: CanonicalInput | None
    diagnostics: tuple[Diagnostic, ...] = ()
    changed_by: tuple[str, ...] = ()
    trace: Trace | None = None


class Backend:
    """Processes a module for each job of a task. Work that jobs have in common is done once."""

    def __init__(self, steps: StepCache) -> None:
        self._steps, self._registry = steps, steps.registry
        self._pass_managers: dict[tuple[bytes, bool], PassManager] = {}
        self._restored_modules: dict[bytes, bytes] = {}
        self._stripped_modules: dict[tuple[bytes, str, str], bytes] = {}
        self._valid_modules: set[bytes] = set()

    def get_format(self, options: BackendOptions) -> Format:
        return self._registry.formats[options.format.name]

    def process(self, module: ProcessedModule, options: BackendOptions) -> ProcessedModule:
        """Return `module` after the optimizer and the passes, or after a pass reported an error."""
        classes = self._registry.passes
        early_passes = [spec for spec in options.passes if classes[spec.name].before_optimizer]
        late_passes = [spec for spec in options.passes if not classes[spec.name].before_optimizer]
        is_optimized = options.optimize != "none"
        if early_passes:
            module = self._apply_passes(module, early_passes, options, is_optimized=False)
            if has_error(module.diagnostics):
                return module
        if is_optimized:
            module = module._replace(data=self._optimize(module.data, options))
        return self._apply_passes(module, late_passes, options, is_optimized)

    def restore_lines(self, module: ProcessedModule) -> ProcessedModule:
        """Return `module` with source line numbers."""
        if module.canonical is None:
            return module
        if module.data not in self._restored_modules:
            with attribute_errors(_COMPILER_PHASE):
                restored = module.canonical.restore_module(module.data)
            self._restored_modules[module.data] = restored
            if module.data in self._valid_modules:
                self._valid_modules.add(restored)
        return module._replace(data=self._restored_modules[module.data], canonical=None)

    def strip(self, data: bytes, options: BackendOptions) -> bytes:
        """Return `data` as it is emitted. Raise `ShaderError` if it is invalid for the `env`."""
        if (key := (data, options.debug, options.env)) not in self._stripped_modules:
            format = self.get_format(options)
            self._steps.mark(Phase("stripper"))
            with attribute_errors(_COMPILER_PHASE):
                stripped = format.strip(data, options.debug)
            if data not in self._valid_modules:
                self._require_valid(stripped, options)
            with attribute_errors(_VALIDATOR_PHASE):
                if reason := format.validate_env(stripped, options.env):
                    raise ShaderError(f'the module is invalid for env = "{options.env}": {reason}')
            self._stripped_modules[key] = stripped
        return self._stripped_modules[key]

    def _optimize(self, data: bytes, options: BackendOptions) -> bytes:
        format = self.get_format(options)

        def optimize() -> StepResult:
            self._steps.mark(_OPTIMIZER_PHASE)
            with attribute_errors(_OPTIMIZER_PHASE):
                return StepResult(format.optimize(data))

        key = compute_key("optimizer", options.format, data)
        return self._steps.run(key, [format], optimize).output or b""

    def _get_pass_manager(
        self, data: bytes, options: BackendOptions, is_optimized: bool
    ) -> PassManager:
        if (key := (data, is_optimized)) not in self._pass_managers:
            format, classes = self.get_format(options), self._registry.passes
            manager = PassManager(data, format, is_optimized, classes, self._steps.announce)
            self._pass_managers[key] = manager
        return self._pass_managers[key]

    def _apply_passes(
        self,
        module: ProcessedModule,
        specs: Sequence[PassSpec],
        options: BackendOptions,
        is_optimized: bool,
    ) -> ProcessedModule:
        classes = [self._registry.passes[spec.name] for spec in specs]
        if not (options.traces or self._is_triggered(module.data, specs, options, is_optimized)):
            return module
        if any(kind.uses_line_numbers for kind in classes):
            module = self.restore_lines(module)
        data = module.data
        settings = options.format, options.optimize, is_optimized, options.facts, options.traces
        step = self._steps.run(
            compute_key("passes", specs, settings, data),
            [self.get_format(options), *classes],
            lambda: self._trace_passes(data, specs, options, is_optimized),
        )
        return ProcessedModule(
            step.output or data,
            module.canonical,
            module.diagnostics + restore_diagnostics(step.diagnostics, module.canonical),
            module.changed_by + step.changed_by,
            _concatenate_traces(module.trace, step.trace),
        )

    def _is_triggered(
        self, data: bytes, specs: Sequence[PassSpec], options: BackendOptions, is_optimized: bool
    ) -> bool:
        """Return whether any of the passes `specs` could apply to the module `data`."""
        if not specs:
            return False
        classes = [self._registry.passes[spec.name] for spec in specs]

        def scan() -> StepResult:
            manager = self._get_pass_manager(data, options, is_optimized)
            return StepResult(b"" if any(map(manager.is_triggered, specs)) else None)

        key = compute_key("triggers", specs, options.format, data)
        return self._steps.run(key, classes, scan).output is not None

    def _trace_passes(
        self, data: bytes, specs: Sequence[PassSpec], options: BackendOptions, is_optimized: bool
    ) -> StepResult:
        """Run the passes, with a tracer if `options` asks for one."""
        manager, tracer = self._get_pass_manager(data, options, is_optimized), None
        if options.traces:
            from gpubuild.pipeline.tracing import Tracer

            tracer = Tracer(options, self.get_format(options), data, self._steps.mark)
        try:
            if is_optimized or options.optimize == "none":
                self._require_valid(data, options)
            else:  # a compiler's output may become valid only once its calls are inlined
                self._validate(data, options)
            is_valid = data in self._valid_modules
            self._steps.mark(CODEC_PHASE)
            with self._registry.isolate_globals():
                step = manager.run(specs, options.facts, tracer, is_valid)
            if is_valid and step.output:
                self._valid_modules.add(step.output)
        except ShaderError as error:
            if not tracer:
                raise
            step = StepResult(None, (create_error(str(error), phase=error.phase),))
        if tracer:  # a failure keeps its trace, which is needed to debug it
            return replace(step, trace=tracer.finish(is_valid=not has_error(step.diagnostics)))
        return step

    def _validate(self, data: bytes, options: BackendOptions) -> str | None:
        if data in self._valid_modules:
            return None
        self._steps.mark(_VALIDATOR_PHASE)
        with attribute_errors(_VALIDATOR_PHASE):
            reason = self.get_format(options).validate(data)
        if not reason:
            self._valid_modules.add(data)
        return reason

    def _require_valid(self, data: bytes, options: BackendOptions) -> None:
        if reason := self._validate(data, options):
            hint = "" if options.optimize == "none" else ' (try optimize = "none")'
            raise ShaderError(f"the compiler produced an invalid module{hint}: {reason}")


def restore_diagnostics(
    diagnostics: Iterable[Diagnostic], canonical: CanonicalInput | None
) -> tuple[Diagnostic, ...]:
    """Return `diagnostics`, which are about a module from `canonical`, with source locations."""
    if canonical is None:
        return tuple(diagnostics)

    def restore(diagnostic: Diagnostic) -> Diagnostic:
        notes = []
        for note in diagnostic.notes:
            location = restore(Diagnostic("remark", "", note.file, note.line))
            notes.append(replace(note, file=location.file, line=location.line))
        if diagnostic.line:
            diagnostic = canonical.restore_diagnostic(replace(diagnostic, notes=()))
        return replace(diagnostic, notes=tuple(notes))

    with attribute_errors(_COMPILER_PHASE):
        return tuple(map(restore, diagnostics))


def _concatenate_traces(first: Trace | None, second: Trace | None) -> Trace | None:
    if not (first and first.changes and second):
        return second
    return replace(second, text=first.text, changes=first.changes + second.changes)
