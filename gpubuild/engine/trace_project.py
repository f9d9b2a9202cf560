"""Runs every job of a project with tracing, and writes no output."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from gpubuild.engine.project import Project
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import Executor, wait_for_completion
from gpubuild.pipeline.task import BackendOptions, Result, Task, group_tasks


def trace_project(
    project: Project,
    executor: Executor,
    adjust_options: Callable[[BackendOptions], BackendOptions],
    report_progress: Callable[[int, int], None],
) -> Iterator[tuple[Task, Result]]:
    """Yield each task with its result, in completion order.

    `adjust_options` returns a job's backend options for this run. `report_progress` receives the
    completed and the total task count.
    """
    tasks = group_tasks(
        replace(job, backend_options=adjust_options(job.backend_options))
        for jobs in project.plan.jobs.values()
        for job in jobs
    )
    executor.submit(project.task_order.sort_tasks(tasks))
    for completed_count in range(1, len(tasks) + 1):
        task, result = wait_for_completion(executor)
        report_progress(completed_count, len(tasks))
        yield task, result.to_result(task, {}) if isinstance(result, WorkerFailure) else result
