"""`gpubuild stats`: shows what each shader costs, and enforces budgets."""

import contextlib
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import defaultdict
from typing import Any, cast

from gpubuild.cli.arguments import (
    add_jobs_argument,
    add_narrowing_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.cli.tables import print_table
from gpubuild.config.invocation import Invocation
from gpubuild.engine.noop_cache import NoopCache
from gpubuild.errors import ConfigError
from gpubuild.stats.figures import (
    FIGURES,
    Measurement,
    compute_cost,
    create_diagnostic,
    describe_shader,
    get_key,
    is_measured,
    iter_budget_violations,
)

_MAX_LISTED_SHADERS = 50  # for each reason


def add_arguments(parser: ArgumentParser) -> None:
    add_narrowing_arguments(parser)
    add_selection_arguments(parser)
    add_jobs_argument(parser)
    add = parser.add_argument
    add("--device", metavar="NAME", help="measure on the installed GPU whose name contains NAME")
    summary = f"list the worst first: {', '.join(FIGURES)}; or source (default: instructions)"
    add("--sort", metavar="KEY", choices=[*FIGURES, "source"], default=FIGURES[0], help=summary)
    add("--isa", action="store_true", help="print each shader's disassembly")
    add(
        "--baseline", metavar="F", help="print Markdown that compares with F, a saved --json output"
    )
    summary = "fail if a figure is over PERCENT worse than the baseline's"
    add("--max-regression", metavar="PERCENT", type=_parse_percentage, help=summary)
    add("--json", action="store_true", help="print events, one JSON object a line")


def _parse_percentage(text: str) -> float:
    with contextlib.suppress(ValueError):
        if (percentage := float(text.removesuffix("%"))) >= 0:
            return percentage
    raise ArgumentTypeError(f"expected a percentage of 0 or more, not '{text}'")


def run(arguments: Namespace, console: Console) -> int:
    if arguments.max_regression is not None and not arguments.baseline:
        raise ConfigError("", "--max-regression needs --baseline")
    if arguments.baseline:
        from gpubuild.stats import baseline

        previous = baseline.read_baseline(arguments.baseline)
    invocation = create_invocation(arguments)
    events = _load_events(invocation, arguments, console)
    diagnostics = [event for event in events if event["event"] == "diagnostic"]
    measurements = [event for event in events if event["event"] != "diagnostic"]
    measurements.sort(key=lambda item: (-_get_cost(item, arguments.sort), get_key(item)))
    violations = [(item, text) for item in measurements for text in iter_budget_violations(item)]
    removed = []
    if arguments.baseline:
        baseline.attach_baseline(measurements, previous)
        removed = _find_removed(list(previous.values()), measurements, invocation)
        for item in measurements if arguments.max_regression is not None else ():
            violations += [
                (item, t) for t in baseline.iter_regressions(item, arguments.max_regression)
            ]
    if arguments.json:
        for event in *measurements, *(item | {"event": "stats_removed"} for item in removed):
            console.print_json(event)
    elif arguments.baseline:
        _print_disassembly(measurements, console)
        console.print_line("\n".join(baseline.format_markdown(measurements, removed)))
    else:
        _print_disassembly(measurements, console)
        _print_measurements(measurements, console)
    diagnostics += _find_unenforced_budgets(measurements)
    diagnostics += [create_diagnostic(item, "error", text) for item, text in violations]
    if not any(map(is_measured, measurements)):
        hint = "; try --target rdna2, or --device NAME" * (not diagnostics and not arguments.device)
        diagnostics.append(_create_event("error", f"no shader could be measured{hint}"))
    for diagnostic in diagnostics:
        console.handle_event(cast(Any, diagnostic))
    return int(any(diagnostic["severity"] == "error" for diagnostic in diagnostics))


def _load_events(
    invocation: Invocation, arguments: Namespace, console: Console
) -> list[Measurement]:
    """Return the measurements and diagnostics: the previous run's, if no input changed."""
    cache = NoopCache(invocation._replace(out="<stats>"))  # a key that no build has
    is_cacheable = arguments.device is None and not arguments.isa
    if is_cacheable and cache.load().find_first_change() is None:
        return cast(list[Measurement], cache.events)
    from gpubuild.executor.factory import create_executor

    with contextlib.closing(create_executor(arguments.jobs, eager=1)) as executor:
        from gpubuild.engine.project import Project
        from gpubuild.events import create_diagnostic_event
        from gpubuild.stats.project_statistics import measure_project

        project = Project(invocation, executor)
        outcomes, driver_errors, file_states = measure_project(
            project, executor, console.show_progress, arguments.device, arguments.isa
        )
        executor.shut_down()
    console.close()
    events: list[Any] = [outcome.to_measurement() for outcome in outcomes]
    events += map(create_diagnostic_event, project.warnings)
    # The other targets' figures are still useful, but a budget must not pass unchecked.
    is_fatal = any("budget" in event for event in events) or not any(map(is_measured, events))
    events += [_create_event("error" if is_fatal else "warning", text) for text in driver_errors]
    if is_cacheable and file_states:
        cache.save(project.config.out, file_states, events)
    return events


def _create_event(severity: str, message: str) -> Measurement:
    return {"event": "diagnostic", "severity": severity, "message": message}


def _get_cost(measurement: Measurement, key: str) -> float:
    return (
        compute_cost(key, measurement[key]) if key in FIGURES and key in measurement else -math.inf
    )


def _find_removed(
    previous: list[Measurement], measurements: list[Measurement], invocation: Invocation
) -> list[Measurement]:
    """Return those of `previous` that have no job now, although `invocation` selects them."""
    from gpubuild.plan.narrowing import JobFilter

    keys, job_filter = {get_key(item)[:-1] for item in measurements}, JobFilter(invocation)
    return [
        item
        for item in previous
        if get_key(item)[:-1] not in keys
        and job_filter.matches(item["source"], item["permutation"])
        if item["target"] in invocation.targets or not invocation.targets
    ]


def _find_unenforced_budgets(measurements: list[Measurement]) -> list[Measurement]:
    figures = {
        (item["driver"], figure)
        for item in filter(is_measured, measurements)
        for figure in item.get("budget", {}).keys() - item.keys()
    }
    messages = [
        f"budget.{figure} is not enforced: {driver} does not report it"
        for driver, figure in sorted(figures)
    ]
    if count := sum("budget" in item and not is_measured(item) for item in measurements):
        messages.append(f"budgets are not enforced for shaders with no figures: {count}")
    return [_create_event("warning", message) for message in messages]


def _print_disassembly(measurements: list[Measurement], console: Console) -> None:
    for item in measurements:
        if "disassembly" in item:
            console.print_line(f"; {describe_shader(item)}, on {item['target']}")
            console.print_line(item["disassembly"].rstrip() + "\n")


def _print_measurements(measurements: list[Measurement], console: Console) -> None:
    measured = list(filter(is_measured, measurements))
    rows = [[*FIGURES, "target", "stage", "shader"]]
    for item in measured:
        cells = [str(item.get(figure, "-")).rjust(len(figure)) for figure in FIGURES]
        rows.append([*cells, item["target"], item["stage"], describe_shader(item)])
    print_table(console, rows if measured else [])
    unmeasured = defaultdict[tuple[str, str], list[str]](list)
    for item in measurements:
        if not is_measured(item):
            unmeasured[item["target"], item["reason"]].append(describe_shader(item))
    for (target, reason), shaders in sorted(unmeasured.items()):
        console.print_line(f"\nno figures on {target}: {reason}")
        for shader in shaders[:_MAX_LISTED_SHADERS]:
            console.print_line(f"  {shader}")
        if (omitted_count := len(shaders) - _MAX_LISTED_SHADERS) > 0:
            console.print_line(f"  ... and {omitted_count} more, which --json lists")
    if drivers := ", ".join(sorted({item["driver"] for item in measured})):
        console.print_line(f"\n{len(measured)} of {len(measurements)} measured, by {drivers}")
