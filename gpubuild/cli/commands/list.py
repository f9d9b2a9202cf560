"""`gpubuild list`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from gpubuild.cli.arguments import (
    add_jobs_argument,
    add_narrowing_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.cli.in_memory import compile_in_memory
from gpubuild.cli.tables import print_table
from gpubuild.engine.project import Project
from gpubuild.pipeline.task import Job
from gpubuild.plan.narrowing import JobFilter
from gpubuild.system.files import compute_digest


def add_arguments(parser: ArgumentParser) -> None:
    add_narrowing_arguments(parser)
    add_selection_arguments(parser)
    add_jobs_argument(parser)
    summary = "compile the jobs, and list each set of identical outputs of one target"
    parser.add_argument("--duplicates", action="store_true", help=summary)
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")


def run(arguments: Namespace, console: Console) -> int:
    project = Project(invocation := create_invocation(arguments))
    job_filter = JobFilter(invocation)
    job_filter.validate(project.plan)
    jobs = job_filter.select_jobs(job for jobs in project.plan.jobs.values() for job in jobs)
    if arguments.duplicates:
        return _print_duplicates(project, jobs, arguments, console)
    if arguments.json:
        for job in jobs:
            console.print_json(_create_job_event(job))
    else:
        print_table(console, [["outputs", "source", "defines"], *map(_format_row, jobs)])
    return 0


def _create_job_event(job: Job) -> dict[str, object]:
    request = job.request
    return {
        "event": "job",
        "source": request.path,
        "target": job.target,
        "entry": request.entry,
        "permutation": job.permutation,
        "defines": dict(request.defines),
        "outputs": job.paths,
    }


def _format_row(job: Job) -> Sequence[str]:
    return ", ".join(job.paths), job.request.path, " ".join(map("=".join, job.request.defines))


def _print_duplicates(
    project: Project, jobs: Sequence[Job], arguments: Namespace, console: Console
) -> int:
    paths_by_content: dict[tuple[str, str], list[str]] = {}
    outputs, has_failed = compile_in_memory(project, jobs, arguments.jobs, console)
    for job, path, data in outputs:
        paths_by_content.setdefault((job.target, compute_digest(data)), []).append(path)
    for paths in sorted(sorted(paths) for paths in paths_by_content.values() if paths[1:]):
        if arguments.json:
            console.print_json({"event": "duplicates", "outputs": paths})
        else:
            console.print_line("\n  ".join([f"{len(paths)} identical outputs:", *paths]))
    if not arguments.json:
        console.print_line(f"{len(outputs)} outputs, {len(paths_by_content)} distinct")
    return int(has_failed)
