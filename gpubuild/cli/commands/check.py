"""`gpubuild check`: runs each shader before and after each pass, and compares the results."""

import contextlib
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import replace

from gpubuild.cli.arguments import (
    add_event_arguments,
    add_jobs_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
    parse_count,
)
from gpubuild.cli.console import Console
from gpubuild.diagnostics import Diagnostic, Severity
from gpubuild.difftest.messages import ComparisonResult, Options, Outcome
from gpubuild.difftest.runner import DifferentialRunner, require_libraries
from gpubuild.engine.build_log import JobRecord
from gpubuild.engine.diagnostic_store import DiagnosticStore
from gpubuild.engine.project import Project
from gpubuild.engine.trace_project import trace_project
from gpubuild.executor.factory import create_executor
from gpubuild.pipeline.task import BackendOptions, Job

type _PendingResult = Future[tuple[str, ComparisonResult]]
# Each worker opens the device, and they time-slice one GPU, so more of them cause false timeouts.
_MAX_DEFAULT_WORKERS = 8
_DIAGNOSTICS: dict[Outcome, tuple[Severity, str]] = {
    Outcome.DIFFERENT: ("error", "the pass changed a result: "),
    Outcome.NOT_RUN: ("warning", "not checked: "),
    Outcome.UNTESTED: ("warning", "untested: "),
    Outcome.ON_PURPOSE: ("warning", "not checked: the pass changes results on purpose"),
    Outcome.SAME: ("remark", "the results are the same"),
}
_SUMMARY_LABELS = {
    Outcome.SAME.value: "the same",
    Outcome.DIFFERENT.value: "different",
    Outcome.UNTESTED.value: "untested",
    Outcome.NOT_RUN.value: "not run",
    Outcome.ON_PURPOSE.value: "changed on purpose",
    "failed": "failed to build",
    "untouched": "that no pass changed",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)
    add_selection_arguments(parser)
    add_jobs_argument(parser)
    defaults = Options()
    parser.add_argument(
        "--device", metavar="NAME", default="", help="part of its name (default: a GPU)"
    )
    parser.add_argument(
        "--seeds",
        metavar="N",
        type=parse_count,
        default=defaults.seed_count,
        help="inputs for each shader; more while a change is unreached (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        metavar="S",
        type=parse_count,
        default=defaults.timeout,
        help="seconds for each shader and pass (default: %(default)g)",
    )
    add_event_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    require_libraries()
    invocation = create_invocation(arguments)
    options = Options(arguments.device, arguments.seeds, arguments.timeout)
    with contextlib.ExitStack() as stack:
        executor = stack.enter_context(contextlib.closing(create_executor(arguments.jobs, eager=1)))
        project = Project(invocation, executor)
        plugins = project.plugin_manager
        threads = ThreadPoolExecutor(
            arguments.jobs or min(executor.max_workers, _MAX_DEFAULT_WORKERS)
        )
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        runner = DifferentialRunner(plugins.plugin_set, plugins.passes, options)
        stack.callback(runner.close)
        comparisons: dict[Hashable, _PendingResult] = {}  # shared by jobs with equal changes
        results: dict[str, _PendingResult | tuple[Diagnostic, ...]] = {}  # by job id
        for task, result in trace_project(project, executor, _request_trace, console.show_progress):
            for job, job_result in zip(task.jobs, result.job_results, strict=True):
                if job_result.outputs is None:
                    results[job.id] = tuple(
                        d for d in job_result.diagnostics if d.severity == "error"
                    )
                elif changes := job_result.trace and job_result.trace.changes:
                    key = hash(tuple(changes)), repr(job.backend_options.passes)
                    if key not in comparisons:
                        comparisons[key] = threads.submit(
                            runner.compare_changes, job.backend_options, changes
                        )
                    results[job.id] = comparisons[key]
        counts, devices = _report_results(project, results, console)
    console.close()
    if arguments.json:
        totals = {key: counts[key] for key in _SUMMARY_LABELS}
        console.print_json({"event": "checked", **totals, "devices": devices})
    else:
        keys = (key for key in _SUMMARY_LABELS if counts[key] or key == Outcome.SAME)
        summary = ", ".join(f"{counts[key]} {_SUMMARY_LABELS[key]}" for key in keys)
        console.print_line(summary + f"; ran on {' and '.join(devices)}" * bool(devices))
    return int(bool(counts[Outcome.DIFFERENT] or counts["failed"] or not counts[Outcome.SAME]))


def _request_trace(backend_options: BackendOptions) -> BackendOptions:
    return replace(backend_options, emit=(), traces=("modules",))


def _report_results(
    project: Project, results: dict[str, _PendingResult | tuple[Diagnostic, ...]], console: Console
) -> tuple[Counter[str], list[str]]:
    """Print each source's diagnostics once it is done. Return the totals and the devices used."""
    counts, devices = Counter[str](), set[str]()
    store = DiagnosticStore(console.handle_event, project.invocation)

    def create_record(job: Job) -> JobRecord:
        if isinstance(result := results.get(job.id, ()), tuple):
            diagnostics = result
            counts["failed" if diagnostics else "untouched"] += 1
        else:
            name, (outcome, detail, device) = result.result()
            severity, prefix = _DIAGNOSTICS[outcome]
            diagnostics = (Diagnostic(severity, prefix + detail, job.request.path, pass_name=name),)
            counts[outcome] += 1
            devices.add(device)
        return JobRecord(job, {}, "", (), diagnostics, True, "")

    for done_count, (source, jobs) in enumerate(project.plan.jobs.items(), 1):
        store.update_source(source, list(map(create_record, jobs)), is_silent=False)
        console.show_progress(done_count, len(project.plan.jobs))
    return counts, sorted(filter(None, devices))
