"""Compiles jobs for commands that inspect the current outputs without writing them."""

import contextlib
from collections.abc import Iterable

from gpubuild.cli.console import Console
from gpubuild.engine.project import Project
from gpubuild.executor.factory import create_executor
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import wait_for_completion
from gpubuild.pipeline.task import Job, group_tasks


def compile_in_memory(
    project: Project, jobs: Iterable[Job], worker_count: int | None, console: Console
) -> tuple[list[tuple[Job, str, bytes]], bool]:
    """Return the job, path and content of each output, and whether an error was reported."""
    outputs, errors = [], set()
    with contextlib.closing(create_executor(worker_count, eager=1)) as executor:
        executor.configure(project.invocation.root, project.plugin_manager.plugin_set)
        executor.submit(tasks := project.task_order.sort_tasks(group_tasks(jobs)))
        for done_count in range(1, len(tasks) + 1):
            task, result = wait_for_completion(executor)
            console.show_progress(done_count, len(tasks))
            result = result.to_result(task, {}) if isinstance(result, WorkerFailure) else result
            for job, job_result in zip(task.jobs, result.job_results, strict=True):
                errors |= {d for d in job_result.diagnostics if d.severity == "error"}
                contents = zip(job.paths, job_result.outputs or (), strict=False)
                outputs += [(job, path, data) for path, data in contents if data is not None]
        executor.shut_down()
    console.close()
    for error in sorted(errors, key=lambda error: (error.file, error.line, error.message)):
        console.report(error)
    return outputs, bool(errors)
