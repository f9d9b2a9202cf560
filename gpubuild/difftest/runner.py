"""Runs comparisons in child processes, since a shader may crash or hang its driver."""

import contextlib
import queue
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from importlib.util import find_spec

from gpubuild.api import Pass
from gpubuild.difftest.messages import Comparison, ComparisonResult, Options, Outcome
from gpubuild.errors import ConfigError
from gpubuild.pipeline.component_options import instantiate
from gpubuild.pipeline.task import BackendOptions, Change
from gpubuild.registry.components import PluginSet
from gpubuild.system.child_process import ChildExitedError, ChildProcess

type _Worker = ChildProcess[tuple[PluginSet, Options, Comparison], ComparisonResult]
_CRASH_CONFIRMATIONS = 3


class _Failure(Enum):
    CRASH = auto()
    TIMEOUT = auto()


def require_libraries() -> None:
    if not find_spec("numpy"):
        raise ConfigError("", "running shaders needs numpy: pip install 'gpubuild[check]'")


class DifferentialRunner:
    """Thread-safe: each concurrent call has its own worker. Call `close` to end them all."""

    def __init__(
        self, plugin_set: PluginSet, passes: Mapping[str, type[Pass]], options: Options
    ) -> None:
        self._plugin_set, self._passes, self._options = plugin_set, passes, options
        self._idle_workers = queue.SimpleQueue[_Worker]()
        self._workers = set[_Worker]()
        self._is_closed = False

    def compare_changes(
        self, backend_options: BackendOptions, changes: Sequence[Change]
    ) -> tuple[str, ComparisonResult]:
        """Compare each of one module's `changes`. Return the most severe result and its pass."""
        options = {step.name: step.options for step in backend_options.passes}
        results = {}
        for change in changes:
            instance = instantiate(self._passes[change.name], options[change.name])
            format = backend_options.format.name
            result = ComparisonResult(Outcome.ON_PURPOSE)
            if not instance.changes_results:
                result = self.compare(
                    Comparison(format, change.before, change.after, instance.tolerance)
                )
            results[change.name] = result
            if result.outcome is Outcome.DIFFERENT:
                break
        name = min(results, key=lambda name: results[name].rank)
        return name, results[name]._replace(device=max(r.device for r in results.values()))

    def compare(self, comparison: Comparison) -> ComparisonResult:
        """A crash or a timeout is a difference only if the pass reproducibly causes it."""
        failure = self._request(comparison)
        if isinstance(failure, ComparisonResult):
            return failure
        # The cause may be an unusual input, or memory that an earlier shader corrupted.
        conservative = comparison._replace(is_conservative=True)
        result = self._request(conservative, is_isolated=True)
        if not isinstance(result, ComparisonResult):
            return self._attribute_failure(conservative, result)
        if result.outcome is not Outcome.SAME:
            return result
        detail = f"it {self._describe(failure)} in some runs, so only ordinary inputs were compared"
        return result._replace(outcome=Outcome.UNTESTED, detail=detail)

    def _attribute_failure(self, comparison: Comparison, failure: _Failure) -> ComparisonResult:
        control, device = comparison._replace(after=comparison.before), ""
        for _ in range(_CRASH_CONFIRMATIONS if failure is _Failure.CRASH else 1):
            result = self._request(control, is_isolated=True)
            if isinstance(result, _Failure):
                detail = f"it {self._describe(result)}, even without the pass"
                return ComparisonResult(Outcome.NOT_RUN, detail)
            device = result.device
            transformed = comparison._replace(before=comparison.after)
            # A comparison compiles more pipelines than a control does, which may be the slow part.
            if failure is _Failure.TIMEOUT and self._request(transformed, True) != failure:
                detail = f"comparing its versions {self._describe(failure)}: raise --timeout"
                return ComparisonResult(Outcome.NOT_RUN, detail, device)
            if failure is _Failure.CRASH and self._request(comparison, is_isolated=True) != failure:
                return ComparisonResult(
                    Outcome.NOT_RUN, "it crashes in some runs, and not in others"
                )
        return ComparisonResult(Outcome.DIFFERENT, f"it now {self._describe(failure)}", device)

    def _describe(self, failure: _Failure) -> str:
        return "crashes" if failure is _Failure.CRASH else f"takes over {self._options.timeout:g} s"

    def _request(
        self, comparison: Comparison, is_isolated: bool = False
    ) -> ComparisonResult | _Failure:
        worker = None
        with contextlib.suppress(queue.Empty):
            worker = None if is_isolated else self._idle_workers.get_nowait()
        worker = worker or self._start_worker()
        worker.send((self._plugin_set, self._options, comparison))
        reply: ComparisonResult | _Failure
        try:
            reply = worker.receive(self._options.timeout)
        except TimeoutError:
            reply = _Failure.TIMEOUT
        except ChildExitedError:
            reply = _Failure.CRASH
        if is_isolated or isinstance(reply, _Failure):
            worker.close()
            self._workers.discard(worker)
        else:
            self._idle_workers.put(worker)
        return reply

    def _start_worker(self) -> _Worker:
        if self._is_closed:
            raise KeyboardInterrupt
        worker: _Worker = ChildProcess("gpubuild.difftest.device_worker", discard_stderr=True)
        self._workers.add(worker)
        return worker

    def close(self) -> None:
        self._is_closed = True
        for worker in list(self._workers):
            worker.close()
