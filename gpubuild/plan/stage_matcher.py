"""Pairs the permutations of a pipeline's shaders, and runs the pipeline checks on their summaries.

Workers produce the summaries. This part runs in the main process, or in the language server.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from gpubuild.api import PipelineCheck, PipelineStage, Reader
from gpubuild.diagnostics import Diagnostic, Phase, ShaderError
from gpubuild.pipeline.diagnostic_filter import DiagnosticFilter
from gpubuild.pipeline.source_search import SourceSearch
from gpubuild.pipeline.task import Inputs, Job
from gpubuild.plan.pipelines import PipelineInstance, join_rows
from gpubuild.registry.components import Registry, attribute_errors

_VERTEX_STAGES, _MESH_STAGES = ("vertex", "tesscontrol", "tesseval", "geometry"), ("task", "mesh")
_STAGE_ORDER = *_VERTEX_STAGES, *_MESH_STAGES, "fragment"


class BuiltStage(NamedTuple):
    """The current result of `job`. It has no `summaries` if it failed."""

    job: Job
    stage: str
    summaries: Mapping[str, bytes]
    inputs: Inputs


type _Combination = tuple[BuiltStage, ...]


class StageMatcher:
    """`get_jobs` returns the jobs of a source. `get_result` returns None for an unbuilt job."""

    def __init__(
        self,
        registry: Registry,
        get_jobs: Callable[[str], Sequence[Job]],
        get_result: Callable[[Job], BuiltStage | None],
        read: Reader,
    ) -> None:
        self._registry, self._read = registry, read
        self._get_jobs, self._get_result = get_jobs, get_result

    def check_instance(self, instance: PipelineInstance) -> list[Diagnostic]:
        """Return the diagnostics of `instance`. Raise `PluginError` if a check has a defect."""
        for source, entry in instance:
            entries = {job.request.entry for job in self._get_jobs(source)}
            if entry and entries and entry not in entries:
                message = f"a pipeline names the entry point '{entry}', which is not built"
                return [Diagnostic("error", message, source)]
        combinations = list(self._iter_combinations(instance))
        results: dict[object, list[Diagnostic]] = {}
        reporters = defaultdict[Diagnostic, list[_Combination]](list)
        for combination in combinations:
            if (key := tuple(map(_get_identity, combination))) not in results:
                results[key] = self._run_checks(combination)
            for diagnostic in results[key]:
                reporters[diagnostic].append(combination)
        return [
            replace(diagnostic, message=diagnostic.message + _describe_jobs(subset, combinations))
            for diagnostic, subset in reporters.items()
        ]

    def _iter_combinations(self, instance: PipelineInstance) -> Iterator[_Combination]:
        results = defaultdict[str, dict[tuple[str, str], list[BuiltStage]]](dict)  # by target
        for source, entry in dict.fromkeys(instance):
            for job in self._get_jobs(source):
                if entry in ("", job.request.entry):
                    built = results[job.target].setdefault((source, job.request.entry), [])
                    if (result := self._get_result(job)) and result.summaries:
                        built.append(result)
        sources = {shader.source for shader in instance}
        for by_entry in results.values():
            # Without one stage, its neighbors would be compared with each other.
            if all(by_entry.values()) and {source for source, _ in by_entry} == sources:
                for stages in _split_stages([r for built in by_entry.values() for r in built]):
                    yield from _pair_permutations(stages)

    def _run_checks(self, combination: _Combination) -> list[Diagnostic]:
        filters = [
            DiagnosticFilter(SourceSearch(built.job.request.path, built.inputs, self._read))
            for built in combination
        ]
        diagnostics: list[Diagnostic] = []
        for name in combination[0].summaries:
            if all(name in built.summaries for built in combination):
                stages = self._run_check(name, combination, filters)
                for stage, built, filter in zip(stages, combination, filters, strict=True):
                    named = (replace(d, pass_name=name) for d in stage.diagnostics)
                    diagnostics += filter.apply(named, built.job.backend_options.warnings)
        return list(dict.fromkeys(diagnostics))

    def _run_check(
        self, name: str, combination: _Combination, filters: list[DiagnosticFilter]
    ) -> list[PipelineStage[Any]]:
        check = cast(PipelineCheck[Any], self._registry.checks[name])
        if (summary_type := check.summary_type) is None:
            from gpubuild.reflection import Reflection

            summary_type = Reflection
        with attribute_errors(Phase("check", name)):
            stages = [
                PipelineStage(
                    built.job.request.path,
                    built.stage,
                    built.job.request.entry,
                    built.job.request.env,
                    msgspec.msgpack.decode(built.summaries[name], type=summary_type),
                    search_sources=filter.sources.search,
                )
                for built, filter in zip(combination, filters, strict=True)
            ]
            try:
                check.check(stages)
            except ShaderError as error:
                stages[-1].error(str(error))
        return stages


def _get_identity(built: BuiltStage) -> object:
    """Return a value that is equal for jobs that a check cannot distinguish."""
    request, warnings = built.job.request, built.job.backend_options.warnings
    return (
        request.path,
        request.entry,
        request.env,
        warnings,
        built.stage,
        *built.summaries.values(),
    )


def _split_stages(results: list[BuiltStage]) -> list[list[BuiltStage]]:
    """Separate the entry points of a file that Vulkan cannot combine in one pipeline."""
    sources = {built.job.request.path for built in results if built.stage != "compute"}
    results = [r for r in results if r.stage != "compute" or r.job.request.path not in sources]
    if {"vertex", "mesh"} <= {built.stage for built in results}:
        return [
            [built for built in results if built.stage not in excluded]
            for excluded in (_MESH_STAGES, _VERTEX_STAGES)
        ]
    return [results]


def _pair_permutations(results: list[BuiltStage]) -> Iterator[_Combination]:
    """Yield the combinations of one job for each stage whose shared axes have equal values.

    Equivalent jobs are merged first, so that unshared axes do not multiply the count.
    """
    stage_axes = {(built.stage, axis) for built in results for axis in built.job.permutation}
    stage_counts = Counter(axis for _, axis in stage_axes)
    tables = defaultdict[str, dict[object, tuple[dict[str, str], BuiltStage]]](dict)
    for built in results:
        shared = {a: value for a, value in built.job.permutation.items() if stage_counts[a] > 1}
        tables[built.stage].setdefault((_get_identity(built), *shared.items()), (shared, built))
    order = [stage for stage in dict.fromkeys([*_STAGE_ORDER, *tables]) if stage in tables]
    return (row[1] for row in join_rows([*tables[stage].values()] for stage in order))


def _describe_jobs(reporting: list[_Combination], combinations: list[_Combination]) -> str:
    """Return a suffix that names the first of `reporting`, unless they are all `combinations`."""
    if len(reporting) == len(combinations):
        return ""
    first = [built.job for built in reporting[0]]
    labels = dict.fromkeys("=".join(item) for job in first for item in job.permutation.items())
    if {c[0].job.target for c in reporting} != {c[0].job.target for c in combinations}:
        labels[f"target {first[0].target}"] = None
    if not labels:
        labels = dict.fromkeys(job.request.entry for job in first)
    return f" (first with {', '.join(labels)})"
