"""Time a GLSL project's cold build and a header edit, beside Ninja with `glslc -O`.

    python benchmarks/heavy.py PROJECT_DIRECTORY [--target xe2] [--repeats 3]

PROJECT_DIRECTORY has a `gpubuild.toml` and all of its headers, and is not modified. Ninja runs one
glslc for each job, with that job's defines. The edit adds a comment at the top of the header that
most jobs include. Needs `ninja` and `glslc` on the PATH, and prints a Markdown table of medians.
"""

import argparse
import codecs
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from runners import Gpubuild, Ninja

from gpubuild.config.invocation import CONFIG_NAME, Invocation
from gpubuild.engine.project import Project
from gpubuild.pipeline.task import Job
from gpubuild_plugins.toolchain.source_text import STAGES, get_stage_from_name

_STAGE_EXTENSIONS = {stage: extension[1:] for extension, stage in STAGES.items()}
_COLD, _EDIT, _SERVER_EDIT = "Cold", "Header edit, no server", "Header edit, build server"
_SERVER_WARM_UP_COUNT = 2  # the first build starts the server, and the next starts its workers


def load_jobs(tree: Path, target: str) -> list[Job]:
    config = str(tree / CONFIG_NAME)
    project = Project(Invocation(str(tree), config, None, (target,), None, (), str(tree)))
    jobs = [job for jobs in project.plan.jobs.values() for job in jobs if job.target == target]
    for job in jobs:
        if job.request.language != "glsl":
            sys.exit(f"{job.request.path} is not GLSL")
    return jobs


def create_glslc_command(tree: Path, job: Job) -> tuple[Path, list[str]]:
    request, source = job.request, tree / job.request.path
    command = ["glslc", *["-O"] * (job.backend_options.optimize != "none"), *request.args]
    if request.env.startswith("vulkan"):
        command.append(f"--target-env={request.env}")
    else:
        command += "--target-env=vulkan1.3", f"--target-spv=spv{request.env.removeprefix('spirv')}"
    # glslc finds no stage in a name such as x.comp.glsl.
    if stage := request.stage or get_stage_from_name(request.path):
        command.append(f"-fshader-stage={_STAGE_EXTENSIONS[stage]}")
    command += (f"-D{name}={value}" for name, value in request.defines)
    command += (f"-I{tree / directory}" for directory in request.include)
    return source, [*command, "-MD", "-MF", "OUT.d", "-o", "OUT", str(source)]


def prepend_comment(header: Path) -> None:
    data = header.read_bytes()
    mark = codecs.BOM_UTF8 * data.startswith(codecs.BOM_UTF8)
    header.write_bytes(mark + b"// a new comment\n" + data.removeprefix(mark))


class Results:
    """The wall-clock and CPU seconds of each sample, by case and tool."""

    def __init__(self) -> None:
        self._samples: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)

    def measure(self, case: str, tool: str, build: Callable[[], float]) -> None:
        start = sum(os.times()[2:4])
        seconds = build()
        self._samples[case, tool].append((seconds, sum(os.times()[2:4]) - start))

    def print_rows(self) -> None:
        print("| Case | Ninja + glslc | gpubuild | Speed-up | CPU seconds |\n|---|---|---|---|---|")
        for case in _COLD, _EDIT, _SERVER_EDIT:
            if (case, "gpubuild") in self._samples:
                ninja, ninja_cpu = self._get_medians(_COLD if case == _COLD else _EDIT, "ninja")
                seconds, cpu = self._get_medians(case, "gpubuild")
                # The server is not a child process, so its CPU time is unknown.
                cpu_column = "" if case == _SERVER_EDIT else f"{ninja_cpu:.2f} and {cpu:.2f}"
                print(
                    f"| {case} | {ninja:.2f} s | {seconds:.3f} s | {ninja / seconds:.1f}x "
                    f"| {cpu_column} |"
                )

    def _get_medians(self, case: str, tool: str) -> list[float]:
        return [median(column) for column in zip(*self._samples[case, tool], strict=True)]


def time_project(ninja: Ninja, gpubuild: Gpubuild, arguments: argparse.Namespace) -> Results:
    results = Results()
    gpubuild.env["GPUBUILD_SERVER"] = "0"
    for index in range(arguments.repeats):
        if index < arguments.ninja_repeats:
            ninja.reset()
            results.measure(_COLD, "ninja", ninja.build)
        gpubuild.reset()
        results.measure(_COLD, "gpubuild", gpubuild.build)
    for header, user_count in ninja.count_header_users().most_common(1):
        print(f"The edit is in {header.name}, which {user_count} jobs include.\n")
        for index in range(arguments.repeats):
            prepend_comment(header)
            if index < arguments.ninja_repeats:
                results.measure(_EDIT, "ninja", ninja.build)
            results.measure(_EDIT, "gpubuild", gpubuild.build)
        gpubuild.env["GPUBUILD_SERVER"] = "1"
        for index in range(_SERVER_WARM_UP_COUNT + arguments.repeats):
            prepend_comment(header)
            case = _SERVER_EDIT if index >= _SERVER_WARM_UP_COUNT else "warm-up"
            results.measure(case, "gpubuild", gpubuild.build)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--target", default="xe2")
    parser.add_argument("--jobs", "-j", type=int, default=os.process_cpu_count())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ninja-repeats", type=int, default=1, help="at most --repeats")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory).resolve()
        tree = Path(shutil.copytree(arguments.directory, scratch / "tree"))
        os.environ["GPUBUILD_CACHE_DIR"] = str(scratch / "planning-cache")
        commands = [create_glslc_command(tree, job) for job in load_jobs(tree, arguments.target)]
        print(f"{len(commands)} jobs, {arguments.jobs} workers, target {arguments.target}\n")
        gpubuild = Gpubuild(tree, scratch, arguments.jobs, arguments.target)
        try:
            ninja = Ninja(commands, scratch / "ninja", arguments.jobs)
            time_project(ninja, gpubuild, arguments).print_rows()
        finally:
            gpubuild.stop_server()


if __name__ == "__main__":
    main()
