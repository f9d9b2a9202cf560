"""Runs the steps of one task, and caches the result of each by the content of its input."""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpubuild.api import ApiBinding, Component, JobInfo
from gpubuild.cache.file_state import VARIABLE_PREFIX
from gpubuild.cache.include_index import are_inputs_current
from gpubuild.cache.local_store import LocalStore, compute_key
from gpubuild.diagnostics import Diagnostic, Phase
from gpubuild.pipeline.task import Inputs, Result, Trace
from gpubuild.registry.components import Registry

CACHE_PHASE = Phase("cache")
type _Components = Iterable[Component | type[Component]]


class StepResult(Struct, frozen=True, omit_defaults=True):
    """The result of a front end, the optimizer, a sequence of passes, a check or an emitter."""

    output: bytes | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    stage: str = ""
    changed_by: tuple[str, ...] = ()
    api_bindings: tuple[ApiBinding, ...] = ()
    trace: Trace | None = None
    repeatable: bool = True
    reads_sources: bool = False  # it searched the source text, which its key does not cover
    job_fields: tuple[str, ...] = ()  # the fields of the `JobInfo` that the step read
    plugin_inputs: Inputs = {}  # what third-party plugins had read, beyond their digests


class AccessRecorder:
    """A read-only proxy for a struct, which records the names of the fields that are read."""

    def __init__(self, target: Struct) -> None:
        self._target, self._field_names = target, set[str]()

    def __getattr__(self, name: str) -> Any:
        fields = self._target.__struct_fields__
        self._field_names.update([name] if name in fields else fields)  # a method may read any
        return getattr(self._target, name)

    def __repr__(self) -> str:
        self._field_names.update(self._target.__struct_fields__)
        return repr(self._target)

    def get_field_names(self) -> tuple[str, ...]:
        return tuple(sorted(self._field_names))

    def matches(self, other: Struct) -> bool:
        """Return whether `other` equals the target in every field that was read."""
        return all(getattr(other, n) == getattr(self._target, n) for n in self._field_names)


class NullStore:
    """A store that is always empty."""

    def get[Value](self, key: bytes, type: type[Value]) -> Value | None:
        return None

    def put(self, key: bytes, value: object) -> None:
        pass

    def lock_key(self, key: bytes, timeout: float) -> nullcontext[None]:
        return nullcontext()


class StepCache:
    """Adds the timings, plugin inputs and repeatability of each step to the task's `result`.

    `notify` reports a phase to the main process, which attributes a crash or a timeout to it.
    """

    def __init__(
        self,
        registry: Registry,
        store: LocalStore | NullStore,
        result: Result,
        notify: Callable[[Phase], None],
    ) -> None:
        self.registry, self.store, self.result, self._notify = registry, store, result, notify
        self.has_announced = False
        self._results: dict[bytes, StepResult] = {}

    def mark(self, phase: Phase) -> None:
        """Record the start time of `phase`."""
        self.result.phase_starts.append((phase, time.perf_counter()))

    def announce(self, phase: Phase) -> None:
        """Record the start time of `phase`, and report it to the main process."""
        self.has_announced = True
        self._notify(phase)
        self.mark(phase)

    def run(
        self,
        key: bytes,
        components: _Components,
        compute: Callable[[], StepResult],
        job: JobInfo | None = None,
    ) -> StepResult:
        """Return the result for `key`, from the cache or from `compute`, which runs `components`.

        If the step reads fields of `job`, their values extend the key, and the entry for `key`
        itself only lists their names.
        """
        step = self.find(key)
        if step and step.job_fields:
            step = self.find(_extend_key(key, step, job))
        if step is None:
            step = self.compute(components, compute)
            if step.job_fields:
                self._save(key, StepResult(job_fields=step.job_fields))
                key = _extend_key(key, step, job)
            self._save(key, step)
        return step

    def find(self, key: bytes) -> StepResult | None:
        """Return the cached result for `key`, if the plugins' inputs have not changed since."""
        if key not in self._results:
            step = self.store.get(key, StepResult)
            if step is None or not self.accept(step):
                return None
            self._results[key] = step
        return self._results[key]

    def accept(self, step: StepResult) -> bool:
        """Add the plugin inputs of the cached `step` to the task's; False if they are outdated."""
        if not are_inputs_current(step.plugin_inputs, self.registry.tracker.files.digest):
            return False
        self.result.inputs = step.plugin_inputs | self.result.inputs
        return True

    def compute(self, components: _Components, compute: Callable[[], StepResult]) -> StepResult:
        """Call `compute`, and add what the third-party `components` depend on to its result."""
        try:
            step = compute()
        finally:  # a failure depends on the inputs too
            inputs, access = self._record_plugin_inputs(components)
        self.mark(CACHE_PHASE)
        if access:
            remark = Diagnostic("remark", f"the result is not cached, because a plugin {access}")
            step = replace(step, diagnostics=(*step.diagnostics, remark), repeatable=False)
        self.result.repeatable &= step.repeatable
        return replace(step, plugin_inputs=inputs) if inputs else step

    def _record_plugin_inputs(self, components: _Components) -> tuple[Inputs, str]:
        """Add the inputs of `components` to the task's. Return them, and any untracked access."""
        third_party = list(filter(self.registry.is_third_party, components))
        if not third_party:
            return {}, ""
        tracker, inputs = self.registry.tracker, self.registry.get_unkeyed_inputs()
        access = tracker.untracked_access
        if tracker.has_started_process and not all(map(_declares_tools, third_party)):
            access = "started a process, and does not list its inputs in `tools`"
        if access:  # it may have copied the environment, part of which is specific to the worker
            inputs = {n: d for n, d in inputs.items() if not n.startswith(VARIABLE_PREFIX)}
        self.result.inputs |= inputs
        self.result.repeatable &= not access
        return inputs, access

    def _save(self, key: bytes, step: StepResult) -> None:
        self._results[key] = step
        if step.repeatable and not step.reads_sources:
            self.store.put(key, step)


def _extend_key(key: bytes, step: StepResult, job: JobInfo | None) -> bytes:
    # A table is converted to a list, because the encoder would sort its keys.
    values = ((name, getattr(job, name)) for name in step.job_fields)
    return compute_key(key, [(n, list(v.items()) if isinstance(v, dict) else v) for n, v in values])


def _declares_tools(component: Component | type[Component]) -> bool:
    kind = component if isinstance(component, type) else type(component)
    overrides = (base for base in kind.__mro__ if not base.__module__.startswith("gpubuild.api"))
    return any(vars(base).keys() & {"tools", "tools_for"} for base in overrides)
