"""`gpubuild build`. It tries a running server, then the no-op cache, then a new session."""

import contextlib
import gc
import sys
import time
from argparse import ArgumentParser, Namespace

from gpubuild.cli.arguments import (
    add_event_arguments,
    add_jobs_argument,
    add_narrowing_arguments,
    add_out_argument,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.config.invocation import Invocation
from gpubuild.daemon import handover
from gpubuild.daemon.discovery import BUILD_SERVER, Address, is_server_enabled
from gpubuild.daemon.relay import save_shortcut
from gpubuild.errors import FatalError
from gpubuild.integration.parent_build import (
    ParentBuildFiles,
    get_make_flags,
    get_make_letters,
    is_make_dry_run,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.cache.file_state import FileState
    from gpubuild.engine.chrome_trace import ChromeTrace
    from gpubuild.events import BuildOptions, ExitMessage

type _Outcome = tuple[int, str, dict[str, FileState] | None]
"""The exit status, the output directory, and the states of the files of a completed build."""

_EAGER_WORKERS = 4


def add_arguments(parser: ArgumentParser) -> None:
    add_narrowing_arguments(parser)
    add_selection_arguments(parser)
    add_out_argument(parser)
    add_jobs_argument(parser)
    add = parser.add_argument
    add("--fail-fast", action="store_true", help="stop at the first failing job")
    add("-q", "--quiet", action="store_true", help="print only diagnostics")
    add("-n", "--dry-run", action="store_true", help="list what is out of date, and write nothing")
    add("--stamp", metavar="F", help="touch F if the build succeeds, and remove it otherwise")
    add("--depfile", metavar="F", help="write the stamp's dependencies, for Make and Ninja")
    add("--list-inputs", action="store_true", help="print the same files and directories")
    add("--trace", metavar="F", help="write the duration of each task, for Perfetto")
    add("--cluster", metavar="ADDRESS", help="run the jobs on a Dask scheduler's workers")
    add_event_arguments(parser, has_sarif=True)


def run(arguments: Namespace, console: Console) -> int:
    console.is_quiet = arguments.quiet
    if arguments.dry_run or is_make_dry_run():
        is_question = "q" in get_make_letters()
        console.is_quiet |= is_question
        has_work = _print_planned_actions(create_invocation(arguments), arguments, console)
        return int(has_work and is_question)
    options = create_build_options(arguments)
    try:
        invocation = create_invocation(arguments)
    except FatalError:
        ParentBuildFiles(options).discard()
        raise
    servers = [] if arguments.trace or arguments.cluster else handover.find_candidates(invocation)
    result = _hand_over(servers, invocation, arguments, console)
    result = result or _build_without_server(invocation, arguments, console)
    print_inputs(result, arguments, console)
    return result["status"]


def create_build_options(arguments: Namespace) -> BuildOptions:
    return {
        "depfile": arguments.depfile,
        "stamp": arguments.stamp,
        "list_inputs": arguments.list_inputs,
        "jobs": arguments.jobs,
        "fail_fast": arguments.fail_fast,
        "checks_interfaces": arguments.json,
    }


def print_inputs(result: ExitMessage, arguments: Namespace, console: Console) -> None:
    if not arguments.list_inputs or result["inputs"] is None:
        return
    if arguments.json:
        console.print_json({"event": "inputs", "out": result["out"], "paths": result["inputs"]})
    else:
        for path in result["inputs"]:
            console.print_line("input " + path.replace("\n", "\\n"))


def _hand_over(
    servers: list[Address], invocation: Invocation, arguments: Namespace, console: Console
) -> ExitMessage | None:
    options, listeners = create_build_options(arguments), (console.handle_event, console.print_log)
    for address in servers:
        if result := handover.request_build(address, invocation, options, *listeners):
            # The other diagnostic formats depend on the state of this process.
            if address["kind"] == BUILD_SERVER and arguments.diagnostics in (None, "short"):
                save_shortcut(sys.argv[1:], address)
            return result
    return None


def _build_without_server(
    invocation: Invocation, arguments: Namespace, console: Console
) -> ExitMessage:
    """Replay the no-op cache; or start a build server, unless this is the first build; or build."""
    trace = _start_trace(arguments)
    from gpubuild.engine.noop_cache import NoopCache

    parent_files = ParentBuildFiles(create_build_options(arguments))
    with contextlib.ExitStack() as on_error:
        on_error.callback(parent_files.discard)
        cache = NoopCache(invocation).load()
        change, hints = cache.find_first_change(), cache.file_states
        # Workers start as slowly as this process, so those that are surely needed start first.
        eager_count = _EAGER_WORKERS if not hints or change in cache.shared_inputs else 1
        if change and hints and is_server_enabled() and not (arguments.trace or arguments.cluster):
            from gpubuild.daemon.launcher import start_build_server

            server = start_build_server(invocation, arguments.jobs, eager_count)
            if server and (result := _hand_over([server], invocation, arguments, console)):
                on_error.pop_all()
                return result
        if change:
            eager_count *= not change.endswith("/")  # the new file may be no shader
            outcome = _build_in_process(invocation, arguments, console, hints, eager_count, trace)
        else:
            for event in cache.events:
                console.handle_event(event)
            outcome = int(not cache.events[-1].get("ok")), cache.out, hints
        (status, out, file_states), inputs = outcome, None
        if trace:
            trace.save(arguments.trace)
        if file_states:
            inputs = parent_files.write(invocation.root, out, file_states, is_ok=status == 0)
            on_error.pop_all()
    return {"event": "exit", "status": status, "out": out, "inputs": inputs}


def _start_trace(arguments: Namespace) -> ChromeTrace | None:
    if not arguments.trace:
        return None
    start_time = time.perf_counter()
    from gpubuild.engine.chrome_trace import ChromeTrace

    return ChromeTrace(start_time)


def _build_in_process(
    invocation: Invocation,
    arguments: Namespace,
    console: Console,
    hints: dict[str, FileState],
    eager_workers: int,
    trace: ChromeTrace | None,
) -> _Outcome:
    from gpubuild.executor.factory import create_executor

    gc.set_threshold(1_000_000)  # nearly every object from here on lives until the process exits
    executor = create_executor(
        arguments.jobs, eager_workers, make_flags=get_make_flags(), cluster=arguments.cluster
    )
    with contextlib.closing(executor):
        from gpubuild.config.environment import delete_expired_state
        from gpubuild.engine.session import BuildSession

        session = BuildSession(invocation, executor, [console.handle_event], hints=hints)
        session.fails_fast, session.scheduler.checks_interfaces = (
            arguments.fail_fast,
            arguments.json,
        )
        session.task_observer = trace.add_task if trace else None
        with contextlib.closing(session):
            status = session.build()
        executor.shut_down()
        file_states = None if session.get_errors() else session.save_noop_cache()
        delete_expired_state()
    return status, session.project.config.out, file_states


def _print_planned_actions(invocation: Invocation, arguments: Namespace, console: Console) -> bool:
    """Return True if a build would have work to do."""
    from gpubuild.engine.dry_run import iter_planned_actions
    from gpubuild.engine.project import Project

    events = list(iter_planned_actions(Project(invocation)))
    if arguments.json:
        for event in events:
            console.print_json(event)
    elif not console.is_quiet:
        for event in events:
            console.print_line(f"would {event['action']} {event['path']}: {event['reason']}")
        console.print_line(
            f"{len(events)} out of date; nothing written" if events else "up to date"
        )
    return bool(events)
