"""`gpubuild.build(...)`, for build scripts.

The build runs in a server or in a child process, so plugins, compilers and their crashes stay out
of the caller's process.
"""

import contextlib
import json
import os
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Mapping

from gpubuild.build_result import BuildResult, Fields
from gpubuild.cli.arguments import create_invocation
from gpubuild.cli.console import format_diagnostic
from gpubuild.daemon.handover import find_candidates, request_build
from gpubuild.errors import ConfigError, FatalError
from gpubuild.integration.parent_build import is_make_dry_run

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.events import BuildOptions, Event

type AnyPath = str | os.PathLike[str]
type _Run = tuple[int, list[Fields], str]
"""The exit status, the events and the standard error of a build."""


class BuildError(FatalError):
    """`result` is None if the build did not complete."""

    def __init__(self, file: str, message: str, line: int = 0) -> None:
        super().__init__(file, message, line)
        self.result: BuildResult | None = None


def build(
    directory: AnyPath | None = None,
    *,
    config: AnyPath | None = None,
    out: AnyPath | None = None,
    targets: str | Iterable[str] = (),
    profile: str | None = None,
    variables: Mapping[str, AnyPath | int] | None = None,
    jobs: int | None = None,
    depfile: AnyPath | None = None,
    stamp: AnyPath | None = None,
    check: bool = False,
    quiet: bool = False,
) -> BuildResult:
    """Run `gpubuild build` with the same options, and return its result. Any thread may call it.

    Diagnostics also go to `sys.stderr`, unless `quiet`. An invalid call or configuration raises
    `ConfigError`. A build that cannot continue raises `BuildError`, and with `check` so does one
    in which a shader fails.
    """
    paths = {
        "directory": directory,
        "config": config,
        "out": out,
        "depfile": depfile,
        "stamp": stamp,
    }
    arguments = Namespace(
        **{name: None if path is None else os.fspath(path) for name, path in paths.items()},
        target=[targets] if isinstance(targets, str) else list(targets),
        var=[(name, _convert_to_text(value)) for name, value in (variables or {}).items()],
        profile=profile,
        jobs=jobs,
        paths=[],
        permutation=[],
    )
    exit_status, events, stderr = _hand_over(arguments) or _run_command(arguments)
    if sys.stderr and not quiet:
        sys.stderr.write(stderr)
    events_by_kind = defaultdict[str, list[Fields]](list)
    for event in events:
        events_by_kind[event["event"]].append(event)
    result = BuildResult(events_by_kind) if events_by_kind["inputs"] else None
    if result is not None and (result.ok or not check):
        return result
    errors = [event for event in events_by_kind["diagnostic"] if event["severity"] == "error"]
    file, line = (errors[0].get("file", ""), errors[0].get("line", 0)) if errors else ("", 0)
    message = stderr.strip() if errors else stderr.strip().rpartition("\n")[2]  # skip the usage
    message = message or f"gpubuild ended with exit status {exit_status}"
    if exit_status == ConfigError.exit_status:
        raise ConfigError(file, message, line)
    error = BuildError(file, message, line)
    error.result = result
    raise error


def _hand_over(arguments: Namespace) -> _Run | None:
    """Call a running server directly, which saves starting a child process."""
    events: list[Fields] = []
    lines: list[str] = []

    def handle_event(event: Event) -> None:
        events.append(event)
        if event["event"] == "diagnostic" and event["severity"] != "remark":
            lines.append(format_diagnostic(event) + "\n")

    options: BuildOptions = {
        "depfile": arguments.depfile,
        "stamp": arguments.stamp,
        "list_inputs": True,
        "jobs": arguments.jobs,
        "fail_fast": False,
        "checks_interfaces": False,
    }
    is_valid = arguments.jobs is None or (isinstance(arguments.jobs, int) and arguments.jobs > 0)
    with contextlib.suppress(FatalError):  # the command reports an invalid call
        invocation = create_invocation(arguments)
        for address in find_candidates(invocation) if is_valid and not is_make_dry_run() else ():
            if result := request_build(address, invocation, options, handle_event, lines.append):
                if result["inputs"] is not None:
                    events.append(
                        {"event": "inputs", "out": result["out"], "paths": result["inputs"]}
                    )
                return result["status"], events, "".join(lines)
    return None


def _run_command(arguments: Namespace) -> _Run:
    import subprocess

    names = "config", "out", "profile", "jobs", "depfile", "stamp"
    options = [(name, getattr(arguments, name)) for name in names]
    options += [("target", name) for name in arguments.target]
    options += [("var", f"{name}={value}") for name, value in arguments.var]
    command = [sys.executable, "-P", "-m", "gpubuild", "build", "--json", "--list-inputs"]
    command += [f"--{name}={value}" for name, value in options if value is not None]
    if arguments.directory is not None:  # with the separator, it is never taken for a FILE
        command += ["--", os.path.join(arguments.directory, "")]
    # The descriptors of a parent's jobserver must be inherited. Python's own never are.
    process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, close_fds=False
    )
    events = [
        json.loads(line)
        for line in process.stdout.splitlines()
        if line.startswith(b'{"event"') and line.endswith(b"}")  # a plugin's child may print too
    ]
    return process.returncode, events, process.stderr.decode(errors="replace")


def _convert_to_text(value: object) -> str:
    return str(os.fspath(value) if isinstance(value, os.PathLike) else value)
