"""`opt --stats`: what each pass gained or cost."""

import contextlib
from collections.abc import Iterator

import msgspec

from gpubuild.errors import FatalError
from gpubuild.pipeline.task import Job, Trace
from gpubuild.registry.plugin_manager import PluginManager
from gpubuild.stats.collector import create_request, find_driver
from gpubuild.stats.driver_pool import DriverPool
from gpubuild.stats.driver_process import Failure
from gpubuild.stats.figures import format_changes, format_figures


def iter_pass_effects(
    job: Job, trace: Trace, plugin_manager: PluginManager, device: str | None
) -> Iterator[str]:
    """Yield a line for each pass of `job`, and one for the result. `trace` must have modules."""
    options, error_prefix = job.backend_options, f"no statistics for the target '{job.target}'"
    driver = find_driver(plugin_manager, options.format.name, options.facts, device)
    if isinstance(driver, Failure):
        raise FatalError(job.request.path, f"{error_prefix}: {driver.reason}")
    modules = [trace.module, *(data for c in trace.changes for data in (c.before, c.after))]
    with contextlib.closing(DriverPool(plugin_manager.plugin_set, worker_count=1)) as pool:
        results = pool.measure([create_request(job, driver, module) for module in modules])
    if isinstance(results[0], Failure):
        raise FatalError(job.request.path, f"{error_prefix}: {results[0].reason}")
    effects = {}
    for change, before, after in zip(trace.changes, results[1::2], results[2::2], strict=True):
        if failures := [result for result in (before, after) if isinstance(result, Failure)]:
            effects[change.name] = f"not measured: {failures[0].reason}"
        else:
            effects[change.name] = format_changes(*msgspec.to_builtins((before, after)))
    for spec in options.passes:
        yield f"{spec.name}: {effects.get(spec.name, 'did not change the module')}"
    yield f"{job.target}, {results[0].driver}: {format_figures(msgspec.to_builtins(results[0]))}"
