"""Takes one task through the front end, the optimizer, the passes, the checks and the emitters.

Each step is cached by the content of its input, so a step runs only if its input is new.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cache.local_store import LocalStore
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.errors import FatalError
from gpubuild.pipeline.backend import Backend
from gpubuild.pipeline.diagnostic_filter import DiagnosticFilter
from gpubuild.pipeline.front_end_runner import FrontEndRunner
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.job_runner import JobRunner
from gpubuild.pipeline.source_search import SourceSearch
from gpubuild.pipeline.step_cache import CACHE_PHASE, NullStore, StepCache
from gpubuild.pipeline.task import Result, Task
from gpubuild.registry.components import Registry, attribute_errors


class TaskRunner:
    """Runs tasks in this process. `announce` is called with each phase that could crash or hang."""

    def __init__(
        self,
        registry: Registry,
        files: FileStateCache,
        cache: LocalStore,
        announce: Callable[[Phase], None],
    ) -> None:
        self._registry, self._files, self._cache, self._announce = registry, files, cache, announce

    def run(self, task: Task) -> Result:
        """Return the result of `task`. A plugin's exception becomes a diagnostic."""
        recorder = InputRecorder(self._files, task.overlay)
        result = Result({}, "", [], worker=os.getpid())
        store = NullStore() if task.is_uncached else self._cache
        steps = StepCache(self._registry, store, result, self._announce)
        steps.mark(CACHE_PHASE)
        self._enter_root()
        with ExitStack() as locks:
            try:
                self._registry.reload_if_stale()
                front_end = FrontEndRunner(task, recorder, steps, locks)
                compiled = front_end.compile_module()
            except FatalError as error:
                return Result.from_error(task, error.message, recorder.inputs | result.inputs)
            sources = SourceSearch(task.request.path, recorder.inputs, recorder.read)
            shared = front_end, Backend(steps), steps, DiagnosticFilter(sources)
            result.job_results = [JobRunner(job, *shared).run(compiled, task) for job in task.jobs]
        result.inputs = recorder.inputs | result.inputs
        result.repeatable &= recorder.is_reliable
        steps.mark(Phase("idle"))
        return result

    def warm_up(self, task: Task) -> None:
        """Run the front end of `task` and discard the result, to initialize its compiler."""
        self._enter_root()
        front_end = self._registry.front_ends[task.front_end.name]
        with suppress(ShaderError), attribute_errors(Phase("front end", front_end.name)):
            read = InputRecorder(self._files).read
            if not task.request.embed_source and (
                canonical := front_end.canonicalize(task.request, read, lambda _, run: run())
            ):
                canonical.compile()
            else:
                front_end.compile(task.request, read)

    def _enter_root(self) -> None:
        """It is repeated for each task, because the directory may have been replaced."""
        with suppress(OSError):
            os.chdir(self._files.root)
