"""`gpubuild report`: writes one HTML page about a build."""

import contextlib
import tempfile
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from gpubuild.api import Statistics
from gpubuild.cli.arguments import (
    add_jobs_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.guarded_files import write_generated_file
from gpubuild.engine.project import Project
from gpubuild.engine.trace_project import trace_project
from gpubuild.executor.factory import create_executor
from gpubuild.html_report import PAGE_MARKER, Page
from gpubuild.pipeline.task import BackendOptions
from gpubuild.stats.project_statistics import measure_project


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)
    add_selection_arguments(parser)
    add_jobs_argument(parser)
    parser.add_argument("--device", metavar="NAME", help="show this installed GPU's statistics")
    parser.add_argument("-o", "--output", metavar="F", help="the page (default: report.html)")


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    # An empty cache, because cache hits would make the timings meaningless.
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as cache:
        with contextlib.closing(create_executor(arguments.jobs, eager=1, cache=cache)) as executor:
            project = Project(invocation, executor)
            targets, emitters = project.config.selected_targets, project.plugin_manager.emitters
            page = Page(invocation.root, targets, emitters)
            for task, result in trace_project(
                project, executor, _enable_traces, console.show_progress
            ):
                page.add_result(task, result)
            statistics = measure_project(project, executor, console.show_progress, arguments.device)
        with contextlib.closing(create_executor(jobs=1, eager=1, cache=cache)) as executor:
            executor.configure(invocation.root, project.plugin_manager.plugin_set)
            page.timings.remove_start_up(executor)
    console.close()
    for subject, _, figures in statistics.outcomes:
        if isinstance(figures, Statistics):
            page.add_statistics(subject.job, figures)
    for message in statistics.driver_errors:
        console.report(Diagnostic("warning", message))
    path = arguments.output or "report.html"
    write_generated_file(path, page.render_html(), lambda old: PAGE_MARKER in old[:1000])
    console.print_line(f"wrote {path}" + f"; {page.failed_count} failed" * bool(page.failed_count))
    return int(bool(page.failed_count))


def _enable_traces(backend_options: BackendOptions) -> BackendOptions:
    return replace(backend_options, traces=("texts", "graphs"))
