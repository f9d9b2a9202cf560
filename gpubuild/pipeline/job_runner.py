"""Runs the steps of each job that follow the front end: the backend, checks and emitters."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import cast

import msgspec
from msgspec.structs import replace

from gpubuild.api import ApiBinding, Artifact, Component, Facts, JobInfo, ModuleCheck
from gpubuild.cache.local_store import compute_key
from gpubuild.diagnostics import (
    Diagnostic,
    Phase,
    ShaderError,
    SourceLocation,
    create_error,
    has_error,
)
from gpubuild.pipeline.backend import Backend, ProcessedModule, restore_diagnostics
from gpubuild.pipeline.component_options import configure_emitter
from gpubuild.pipeline.diagnostic_filter import DiagnosticFilter
from gpubuild.pipeline.front_end_runner import CompiledModule, FrontEndRunner
from gpubuild.pipeline.step_cache import AccessRecorder, StepCache, StepResult
from gpubuild.pipeline.task import EmitterSpec, Job, JobResult, Task, Tool
from gpubuild.registry.components import PluginError, attribute_errors

_NO_FACTS = Facts()


class JobRunner:
    """Produces the result of `job`. The other parameters are shared by the jobs of a task."""

    def __init__(
        self,
        job: Job,
        front_end: FrontEndRunner,
        backend: Backend,
        steps: StepCache,
        diagnostic_filter: DiagnosticFilter,
    ) -> None:
        self._job, self._options = job, job.backend_options
        self._front_end, self._backend, self._steps = front_end, backend, steps
        self._filter = diagnostic_filter
        self._is_optimized = job.request.optimize or self._options.optimize != "none"
        self._diagnostics: list[Diagnostic] = []
        self._api_bindings: dict[str, tuple[ApiBinding, ...]] = {}
        self._summaries: dict[str, bytes] = {}

    def run(self, compiled: CompiledModule, task: Task) -> JobResult:
        module, failure = self._process(compiled)
        trace, all_specs = module and module.trace, self._options.emit
        if has_error(self._diagnostics):  # from a pass or a check, or a promoted warning
            self._report(*failure)
            return JobResult(None, self._get_diagnostics(), trace)
        specs = () if task.diagnostics_only else all_specs
        if failure and all_specs and all(spec.direct_format for spec in all_specs):
            # No output needs the module, so only the direct compilation's diagnostics count.
            reason = next(d.message for d in failure if d.severity == "error").partition("\n")[0]
            self._report(Diagnostic("remark", f"the passes and checks did not run: {reason}"))
            specs = all_specs
        else:
            self._report(*failure)
        outputs = self._emit_all(specs, module, task.failed_emitters)
        has_failed = has_error(self._diagnostics) and all(output is None for output in outputs)
        outputs = () if task.diagnostics_only else outputs
        diagnostics = self._get_diagnostics()
        return JobResult(None if has_failed else outputs, diagnostics, trace, self._summaries)

    def _report(self, *diagnostics: Diagnostic) -> bool:
        """Add `diagnostics` to the result. Return whether one is an error after filtering."""
        filtered = self._filter.apply(diagnostics, self._options.warnings) if diagnostics else ()
        self._diagnostics += filtered
        return has_error(filtered)

    def _get_diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(dict.fromkeys(self._diagnostics))

    def _convert_exception(self, error: ShaderError | PluginError) -> Diagnostic:
        self._steps.result.repeatable &= isinstance(error, ShaderError)
        return create_error(str(error), phase=error.phase)

    def _process(
        self, compiled: CompiledModule
    ) -> tuple[ProcessedModule | None, tuple[Diagnostic, ...]]:
        """Run the backend and the checks. Return the module, or the reasons why there is none."""
        if compiled.data is None or has_error(compiled.diagnostics):
            return None, compiled.diagnostics
        self._report(*compiled.diagnostics)
        module = ProcessedModule(compiled.data, compiled.canonical)
        try:
            module = self._backend.process(module, self._options)
            self._report(*module.diagnostics)
            if not has_error(module.diagnostics):
                if self._options.debug in ("lines", "source"):
                    module = self._backend.restore_lines(module)
                for tool in self._select_checks(module.data):
                    self._report(*self._check(tool, module))
        except (ShaderError, PluginError) as error:
            if error.phase and error.phase.kind in ("pass", "check"):
                self._report(self._convert_exception(error))
            else:
                return None, (self._convert_exception(error),)
        return module, ()

    def _check(self, tool: Tool, module: ProcessedModule) -> tuple[Diagnostic, ...]:
        """Run a module check, or record the summary for a pipeline check."""
        check, facts = self._steps.registry.checks[tool.name], self._options.facts
        phase = Phase("check", tool.name)
        is_supervised = self._steps.registry.is_third_party(check)

        def run_check(artifact: Artifact) -> bytes | None:
            (self._steps.announce if is_supervised else self._steps.mark)(phase)
            try:
                with attribute_errors(phase):
                    if not isinstance(check, ModuleCheck):
                        return msgspec.msgpack.encode(check.summarize(artifact))
                    check.check(artifact)
            except ShaderError as error:
                # A module that the codec cannot decode may still be valid.
                report = artifact.warning if error.phase else artifact.error
                report(str(error))
            return None

        step = self._consume(tool, check, module, facts, run_check)
        if step.output is not None:
            self._summaries[tool.name] = step.output
        return tuple(replace(diagnostic, pass_name=tool.name) for diagnostic in step.diagnostics)

    def _select_checks(self, data: bytes) -> list[Tool]:
        """Return the job's checks, except those whose `could_apply` rejects the module `data`."""
        registry, tools, facts = self._steps.registry, self._options.checks, self._options.facts
        if not tools:
            return []

        def could_apply(tool: Tool) -> bool:
            check, phase = registry.checks[tool.name], Phase("check", tool.name)
            if registry.is_third_party(check):
                self._steps.announce(phase)
            with attribute_errors(phase):
                return not isinstance(check, ModuleCheck) or bool(check.could_apply(data, facts))

        step = self._steps.run(
            compute_key("applicable checks", tools, facts, data),
            (registry.checks[tool.name] for tool in tools),  # a cache hit loads no plugin
            lambda: StepResult(bytes(map(could_apply, tools))),
        )
        return list(compress(tools, step.output or b""))

    def _emit_all(
        self, specs: Sequence[EmitterSpec], module: ProcessedModule | None, failures: dict[str, str]
    ) -> tuple[bytes | None, ...]:
        emitters = self._steps.registry.emitters
        ordered = sorted(specs, key=lambda spec: emitters[spec.name].runs_last)
        outputs = {}
        for spec in ordered:
            if spec.name in failures:
                self._steps.result.repeatable = False
                self._report(create_error(failures[spec.name]))
            else:
                outputs[spec.name] = self._emit(spec, module)
        return tuple(outputs.get(spec.name) for spec in specs)

    def _emit(self, spec: EmitterSpec, module: ProcessedModule | None) -> bytes | None:
        """Return the output of the emitter `spec`, or None if it failed."""
        emitter, phase = self._steps.registry.emitters[spec.name], Phase("emitter", spec.name)

        def emit(artifact: Artifact) -> bytes:
            is_supervised = artifact.format not in emitter.passthrough_formats
            (self._steps.announce if is_supervised else self._steps.mark)(phase)
            with attribute_errors(phase):
                return bytes(memoryview(configure_emitter(emitter, spec.options).emit(artifact)))

        try:
            if spec.direct_format:
                module = self._compile_direct(spec, module.changed_by if module else ())
            if module is None:
                return None
            facts = self._options.facts if emitter.uses_facts else _NO_FACTS
            step = self._consume(spec, emitter, module, facts, emit)
        except (ShaderError, PluginError) as error:
            step = StepResult(None, (self._convert_exception(error),))
        if self._report(*step.diagnostics):
            return None
        if step.api_bindings:
            self._api_bindings[spec.name] = step.api_bindings
        return step.output

    def _compile_direct(
        self, spec: EmitterSpec, changed_by: tuple[str, ...]
    ) -> ProcessedModule | None:
        data, diagnostics, _ = self._front_end.compile_direct(
            spec, self._options.debug, self._is_optimized
        )
        if changed_by:
            names = ", ".join(f"'{name}'" for name in changed_by)
            message = f"'{spec.name}' is compiled from source, so it lacks the changes of {names}"
            diagnostics += (Diagnostic("warning", message, pass_name=spec.name),)
        if self._report(*diagnostics) or data is None:
            return None
        return ProcessedModule(data, None, changed_by=changed_by)

    def _consume(
        self,
        tool: Tool,
        component: Component,
        module: ProcessedModule,
        facts: Facts,
        consume: Callable[[Artifact], bytes | None],
    ) -> StepResult:
        """Return the result of calling `consume` on the artifact of `module`, or the cached one."""
        if component.uses_line_numbers:
            module = self._backend.restore_lines(module)
        options, data = self._options, module.data
        job_info, format = self._create_job_info(module), self._backend.get_format(options)

        def restore(diagnostics: tuple[Diagnostic, ...]) -> tuple[Diagnostic, ...]:
            return restore_diagnostics(diagnostics, module.canonical)

        def compute() -> StepResult:
            recorder = AccessRecorder(job_info)
            job, locations = cast(JobInfo, recorder), list[SourceLocation]()

            def search_sources(patterns: Sequence[str]) -> SourceLocation:
                locations.append(self._filter.sources.search(patterns))
                return locations[-1]

            if isinstance(tool, EmitterSpec) and tool.direct_format:
                artifact = Artifact(tool.direct_format, data, options.env, facts, job=job)
            else:
                stripped = self._backend.strip(data, options)
                artifact = Artifact(format.name, stripped, options.env, facts, data, job, format)
            output = consume(replace(artifact, search_sources=search_sources))
            diagnostics = tuple(artifact.diagnostics)
            if locations:  # they are source lines already, and any other line is the module's
                diagnostics = tuple(
                    d if SourceLocation(d.file, d.line) in locations else restore((d,))[0]
                    for d in diagnostics
                )
            return StepResult(
                output,
                diagnostics,
                reads_sources=bool(locations),
                api_bindings=tuple(artifact.api_bindings),
                job_fields=recorder.get_field_names(),
            )

        key = compute_key("artifact", tool, options.format, options.env, options.debug, facts, data)
        step = self._steps.run(key, [format, component], compute, job_info)
        if not step.diagnostics or step.reads_sources:
            return step
        return replace(step, diagnostics=restore(step.diagnostics))

    def _create_job_info(self, module: ProcessedModule) -> JobInfo:
        job, request = self._job, self._job.request
        return JobInfo(
            source=request.path,
            language=request.language,
            stage=self._steps.result.stage,
            entry=request.entry,
            permutation=dict(job.permutation),
            target=job.target,
            args=request.args,
            shader_model=request.shader_model,
            debug=self._options.debug,
            optimize=self._is_optimized,
            changed_by=module.changed_by,
            api_bindings=dict(sorted(self._api_bindings.items())),
        )
