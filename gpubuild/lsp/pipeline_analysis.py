"""Runs the pipeline checks on the results of compiling the editor's buffers."""

from collections.abc import Collection, Iterable

from gpubuild.diagnostics import Diagnostic, create_error
from gpubuild.errors import FatalError
from gpubuild.lsp.project_model import Buffers, ProjectModel
from gpubuild.pipeline.task import Job, Result, Task
from gpubuild.plan.pipelines import PipelineInstance
from gpubuild.plan.stage_matcher import BuiltStage, StageMatcher


class PipelineAnalysis:
    """An instance keeps its diagnostics until every job of its shaders has a current result."""

    def __init__(self) -> None:
        self._diagnostics: dict[PipelineInstance, list[Diagnostic]] = {}
        self._results: dict[str, dict[str, BuiltStage]] = {}  # by source and job

    def get_diagnostics(self) -> list[Diagnostic]:
        return list(dict.fromkeys(d for group in self._diagnostics.values() for d in group))

    def select_instances(self, instances: Collection[PipelineInstance]) -> bool:
        """Analyze only `instances`. Return whether that withdraws a diagnostic."""
        previous = self._diagnostics
        self._diagnostics = {instance: previous.pop(instance, []) for instance in instances}
        return any(previous.values())

    def discard_results(self, sources: Iterable[str]) -> None:
        for source in sources:
            self._results.pop(source, None)

    def accept_result(
        self, task: Task, result: Result, model: ProjectModel, buffers: Buffers
    ) -> bool:
        """Check the instances that `result` completes. Return whether a diagnostic changed."""
        source, has_changed = task.request.path, False
        instances = [i for i in model.instances.get(source, ()) if i in self._diagnostics]
        if source in model.instances:
            self._results.setdefault(source, {}).update(
                (job.id, BuiltStage(job, result.stage, job_result.summaries, result.inputs))
                for job, job_result in zip(task.jobs, result.job_results, strict=True)
            )

        def get_jobs(source: str) -> list[Job]:
            return model.get_jobs(source, buffers)

        for instance in instances:
            if all(len(self._results.get(s, ())) == len(get_jobs(s)) for s, _ in instance):
                read = model.create_reader(buffers)
                matcher = StageMatcher(model.plugin_manager, get_jobs, self._get_result, read)
                try:
                    diagnostics = matcher.check_instance(instance)
                except FatalError as error:
                    diagnostics = [create_error(error.message, source)]
                diagnostics = [d for d in diagnostics if d.severity != "remark"]
                has_changed |= diagnostics != self._diagnostics[instance]
                self._diagnostics[instance] = diagnostics
        return has_changed

    def _get_result(self, job: Job) -> BuiltStage | None:
        return self._results[job.request.path].get(job.id)
