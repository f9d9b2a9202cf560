"""Recomputes the digests of a job's components, to compare two machines' toolchains."""

from collections.abc import Iterator

from gpubuild.pipeline.component_options import configure_emitter, instantiate
from gpubuild.pipeline.task import Job, Tool
from gpubuild.registry.plugin_manager import PluginManager


def recompute_digests(job: Job, plugins: PluginManager) -> Iterator[tuple[Tool, str]]:
    """Yield each component of `job` with its digest under `plugins`. May raise `KeyError`."""
    options, front_end = job.backend_options, plugins.front_ends[job.front_end.name]
    yield job.front_end, plugins.compute_front_end_digest(front_end, job.request.args)
    yield options.format, plugins.compute_digest(plugins.formats[options.format.name])
    for spec in options.passes:
        yield spec, plugins.compute_digest(instantiate(plugins.passes[spec.name], spec.options))
    for tool in options.checks:
        yield tool, plugins.compute_digest(plugins.checks[tool.name])
    for emit in options.emit:
        emitter = configure_emitter(plugins.emitters[emit.name], emit.options)
        yield (
            emit,
            plugins.compute_emitter_digest(emitter, emit.direct_format or options.format.name),
        )
