"""Runs the front end of one task, unless an equal or equivalent input is in the cache."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from gpubuild.api import CanonicalInput, Compilation, FrontEnd, Request
from gpubuild.cache.include_index import IncludeIndex
from gpubuild.cache.local_store import compute_key
from gpubuild.diagnostics import Diagnostic, Phase, ShaderError, has_error
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.step_cache import CACHE_PHASE, StepCache, StepResult
from gpubuild.pipeline.task import EmitterSpec, Inputs, Task
from gpubuild.registry.components import attribute_errors

_LOCK_TIMEOUT_SHARE = 0.25  # of the task's timeout, which includes the wait
# With more inputs, maintaining the index after a header edit costs more than it saves.
_MAX_INDEXED_INPUTS = 8


class CompiledModule(NamedTuple):
    """`diagnostics` has source locations. If `canonical` is set, `data` has its line numbers."""

    data: bytes | None
    diagnostics: tuple[Diagnostic, ...]
    canonical: CanonicalInput | None = None


class _DeferredCanonicalInput(CanonicalInput):
    """Stands for the result of `canonicalize`, which it calls only if a line must be restored."""

    def __init__(self, key: bytes, canonicalize: Callable[[], CanonicalInput | None]) -> None:
        self.key, self._canonicalize = key, canonicalize

    @cached_property
    def _canonical(self) -> CanonicalInput:
        canonical = self._canonicalize()
        if canonical is None or canonical.key != self.key:
            raise ShaderError("the source changed during the build")  # so the task runs again
        return canonical

    def compile(self) -> Compilation:
        return self._canonical.compile()

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return self._canonical.restore_diagnostic(diagnostic)

    def restore_module(self, module: bytes) -> bytes:
        return self._canonical.restore_module(module)


class FrontEndRunner:
    """`locks` is closed at the end of the task."""

    def __init__(
        self, task: Task, recorder: InputRecorder, steps: StepCache, locks: ExitStack
    ) -> None:
        self._task, self._recorder, self._steps, self._locks = task, recorder, steps, locks
        self._front_end = steps.registry.front_ends[task.front_end.name]
        self.phase = Phase("front end", task.front_end.name)
        self._direct_results: dict[Request, CompiledModule] = {}

    def compile_module(self) -> CompiledModule:
        """Return the module of the task's request."""
        task = self._task
        needs_source_lines = task.request.embed_source or any(
            job.backend_options.traces for job in task.jobs
        )
        try:
            if not needs_source_lines and (canonical := self._find_canonical_input()):
                return self._compile_canonical(canonical)
        except ShaderError as error:
            return CompiledModule(None, (Diagnostic("error", str(error)),))
        return self._compile(task.request)

    def compile_direct(self, spec: EmitterSpec, debug: str, optimize: bool) -> CompiledModule:
        """Return the source compiled to the direct format of `spec`, with the given settings."""
        request = replace(
            self._task.request,
            args=self._task.request.args + spec.compiler_args,
            direct_format=spec.direct_format,
            debug=debug,
            optimize=optimize,
        )
        if request not in self._direct_results:
            self._direct_results[request] = self._compile(request)
        return self._direct_results[request]

    def _find_canonical_input(self) -> CanonicalInput | None:
        """Return the canonical input. For files that were seen before, only its key is loaded."""
        steps, recorder, request = self._steps, self._recorder, self._task.request
        if type(self._front_end).canonicalize is FrontEnd.canonicalize:
            return None
        index_key = self._get_index_key("canonical keys", request)
        step = self._find_in_index(index_key)
        if step and step.output and steps.find(self._get_canonical_key(step.output)):
            return _DeferredCanonicalInput(step.output, self._canonicalize)
        canonical = self._canonicalize()
        key = canonical.key if canonical else None
        step = steps.compute([self._front_end], lambda: StepResult(key))
        if canonical and len(recorder.inputs) <= _MAX_INDEXED_INPUTS:
            self._add_to_index(index_key, recorder.inputs, step)
        return canonical

    def _canonicalize(self) -> CanonicalInput | None:
        self._steps.mark(self.phase)
        with attribute_errors(self.phase):
            return self._front_end.canonicalize(
                self._task.request, self._recorder.read, self._memoize
            )

    def _get_canonical_key(self, key: bytes) -> bytes:
        return compute_key("canonical", self._task.front_end, key)

    def _get_index_key(self, kind: str, request: Request) -> bytes:
        source_digest = self._recorder.get_digest(request.path)
        return compute_key(kind, self._task.front_end, request, source_digest)

    def _find_in_index(self, key: bytes) -> StepResult | None:
        """Return the entry for `key` whose inputs are current, and add them to the task's."""
        steps = self._steps
        entry = IncludeIndex(steps.store, StepResult).find(key, self._recorder.get_digest)
        if not (entry and steps.accept(entry[1])):
            return None
        steps.result.inputs = entry[0] | steps.result.inputs
        return entry[1]

    def _add_to_index(self, key: bytes, inputs: Inputs, step: StepResult) -> None:
        # A compiler that opens files itself does not see the overlay.
        if step.repeatable and self._recorder.is_reliable and not self._task.overlay:
            index = IncludeIndex(self._steps.store, StepResult)
            index.add(key, dict(inputs), step, self._recorder.files.digest)

    def _memoize(self, key: bytes, compute: Callable[[], bytes]) -> bytes:
        key = compute_key("memoized", self._task.front_end, key)
        output = self._steps.run(key, [self._front_end], lambda: StepResult(compute())).output
        self._steps.mark(self.phase)
        return output or b""

    def _compile_canonical(self, canonical: CanonicalInput) -> CompiledModule:
        task, steps = self._task, self._steps
        steps.mark(CACHE_PHASE)
        key = self._get_canonical_key(canonical.key)
        # Another worker may be compiling an equivalent permutation. The lock is held until the task
        # ends, so that the results of the later steps are shared too.
        if task.jobs[0].permutation and not steps.find(key):
            timeout = task.timeout * _LOCK_TIMEOUT_SHARE
            self._locks.enter_context(steps.store.lock_key(key, timeout))
        step = steps.run(key, [self._front_end], lambda: self._call_front_end(canonical.compile))
        steps.result.stage = step.stage
        with attribute_errors(self.phase):
            diagnostics = tuple(map(canonical.restore_diagnostic, step.diagnostics))
        return CompiledModule(step.output, diagnostics, canonical)

    def _compile(self, request: Request) -> CompiledModule:
        steps, recorder = self._steps, self._recorder
        steps.mark(CACHE_PHASE)
        key = self._get_index_key("compilations", request)
        step = self._find_in_index(key)
        if step is None:
            source = {request.path: recorder.get_digest(request.path)}
            compile = partial(self._front_end.compile, request, recorder.read)
            step = steps.compute([self._front_end], partial(self._call_front_end, compile))
            self._add_to_index(key, source | recorder.inputs, step)
            steps.result.inputs = source | recorder.inputs | steps.result.inputs
        steps.result.stage = steps.result.stage or step.stage
        return CompiledModule(step.output, step.diagnostics)

    def _call_front_end(self, compile: Callable[[], Compilation]) -> StepResult:
        steps = self._steps
        # The main process assumes this phase at the start of a task.
        is_first_phase = not steps.has_announced
        (steps.mark if is_first_phase else steps.announce)(self.phase)
        steps.result.compiled = True
        try:
            with attribute_errors(self.phase):
                compilation = compile()
                if compilation.module is None and not has_error(compilation.diagnostics):
                    raise ShaderError(f"{self.phase} returned neither a module nor an error")
        except ShaderError as error:
            compilation = Compilation(None, "", (Diagnostic("error", str(error)),))
        return StepResult(
            compilation.module,
            tuple(compilation.diagnostics),
            compilation.stage,
            repeatable=compilation.repeatable and self._recorder.is_reliable,
        )
