"""`gpubuild explain`. It reads the same build log as the scheduler, so the two agree."""

import os
import posixpath
from argparse import ArgumentParser, Namespace

import msgspec

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_out_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.cli.tables import format_toml_value, print_table
from gpubuild.config.schema import SettingsLayer
from gpubuild.config.settings import find_origins, flatten, merge
from gpubuild.engine.build_log import BuildLog, JobRecord
from gpubuild.engine.project import Project
from gpubuild.engine.staleness import get_rebuild_reason
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.pipeline.task import Job
from gpubuild.system.files import get_relative_path

_MAX_EXPLAINED_JOBS = 8


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a shader, a header or an output")
    add_project_arguments(parser)
    add_selection_arguments(parser)
    add_out_argument(parser)


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    project = Project(invocation)
    files = FileStateCache(invocation.root, project.config.out)
    records = BuildLog(files.root, files.out).load()
    jobs = _find_jobs(arguments.file, project, records, files)
    for job in jobs[:_MAX_EXPLAINED_JOBS]:
        _print_status(job, records.get(job.id), files, console)
        _print_settings(job, project.plan.get_layers(job), console)
    if (omitted_count := len(jobs) - _MAX_EXPLAINED_JOBS) > 0:
        console.print_line(f"... and {omitted_count} more; name an output to see only its job")
    return 0


def _find_jobs(
    file: str, project: Project, records: dict[str, JobRecord], files: FileStateCache
) -> list[Job]:
    """Return the jobs that read or write `file`, which may also be a path from the manifest."""
    directory, basename = os.path.split(file)
    real_path = os.path.join(os.path.realpath(directory), basename)
    names = {
        posixpath.normpath(file),
        get_relative_path(os.path.abspath(file), files.root),
        get_relative_path(real_path, files.root),
        get_relative_path(real_path, os.path.realpath(files.out)),
    }
    matches = []
    for source, jobs in project.plan.jobs.items():
        for job in jobs:
            inputs = records[job.id].inputs if job.id in records else {}
            if not names.isdisjoint([source, *map(posixpath.normpath, inputs), *job.paths]):
                matches.append(job)
    if not matches:
        message = describe_unknown("file", file, list(project.plan.jobs)[:1000])
        raise ConfigError("", f"no job reads or writes the {message}")
    return matches


def _print_status(
    job: Job, record: JobRecord | None, files: FileStateCache, console: Console
) -> None:
    reason = get_rebuild_reason(job, record, files.digest, files.out)
    status = "up to date" if record and record.digests and all(record.digests) else "failed"
    permutation = "".join(f", {axis}={value}" for axis, value in job.permutation.items())
    rows = [
        ["  source", f"{job.request.path}{permutation}, target {job.target}"],
        ["  now", f"out of date: {reason}" if reason else status],
    ]
    if record:
        rows.append(["  last rebuilt because", record.reason])
        for name, digest in record.inputs.items():
            rows.append(["  read" if digest else "  not found", posixpath.normpath(name)])
    passes = ", ".join(spec.name for spec in job.backend_options.passes)
    rows.append(["  pipeline", passes or "no passes"])
    console.print_line(", ".join(job.paths))
    print_table(console, rows)


def _print_settings(job: Job, layers: tuple[SettingsLayer, ...], console: Console) -> None:
    layers_by_key, request = find_origins(layers), job.request
    derived = {"entry": request.entry, "language": request.language, "compiler": job.front_end.name}
    rows = []
    for key, value in (flatten(msgspec.structs.asdict(merge(layers))) | derived).items():
        if value is not None and value != []:
            origin = " + ".join(map(str, layers_by_key.get(key, ()))) or "default"
            rows.append([f"    {key} = {format_toml_value(value)}", f"# {origin}"])
    console.print_line("  settings")
    print_table(console, rows)
    console.print_line()
