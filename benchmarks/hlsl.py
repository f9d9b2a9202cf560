"""Times gpubuild's HLSL build against DXC's library alone, and against Ninja with DXC processes.

    python benchmarks/hlsl.py PROJECT_DIRECTORY

The directory has a gpubuild.toml, or HLSL files that need none. The benchmark works on a copy, uses
the project's DXC jobs, and prints a Markdown table of medians. It needs `ninja` and `cc`. Not every
DXC distribution has the `dxc` program, so Ninja runs a minimal driver for the same library.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import median

from runners import Gpubuild, Ninja, time_commands, wait_for_event

from gpubuild.config.invocation import Invocation, locate
from gpubuild.engine.project import Project
from gpubuild_plugins.toolchain import dxc_arguments
from gpubuild_plugins.toolchain.dxc_library import load_library

_SAVE_COUNT = 30
_serial_numbers = count()


def list_commands(gpubuild: Gpubuild) -> list[list[str]]:
    """Return DXC's arguments for each job, starting with the source's path."""
    gpubuild.build()
    records = json.loads((gpubuild.out / "manifest.json").read_bytes())["outputs"]
    stages = {record["path"]: record["stage"] for record in records}
    root, config = locate(str(gpubuild.tree), None)
    invocation = Invocation(root, config, str(gpubuild.out), (gpubuild.target,), None, (), root)
    commands = []
    for jobs in Project(invocation).plan.jobs.values():
        for job in (job for job in jobs if job.front_end.name == "dxc"):
            arguments = dxc_arguments.create_arguments(job.request, stages[job.paths[0]])
            arguments.remove("-Vd")  # DXC alone validates its own output
            preprocessor_arguments = dxc_arguments.create_preprocessor_arguments(job.request)
            commands.append([job.request.path, *preprocessor_arguments, *arguments])
    return commands


def build_driver(directory: Path) -> list[str]:
    """Compile dxc_driver.c, and return the start of its command line."""
    source, program = Path(__file__).with_name("dxc_driver.c"), directory / "dxc_driver"
    subprocess.run(["cc", "-O2", "-o", program, source, "-ldl"], check=True)
    return [str(program), load_library().path]


def time_library(driver: list[str], commands: list[list[str]], tree: Path, jobs: int) -> float:
    """Return the duration of `commands` in `jobs` driver processes that share them equally."""
    shares = [
        [word for command in commands[index::jobs] for word in (os.devnull, *command, "--")]
        for index in range(min(jobs, len(commands)))
    ]
    return time_commands(*([*driver, *share] for share in shares), cwd=tree)


def edit_shader(path: Path) -> bytes:
    """Return the shader with a new declaration, so that no cache has its preprocessed text."""
    return path.read_bytes() + b"\nstatic const int edit_%d = 0;\n" % next(_serial_numbers)


def time_saves(
    gpubuild: Gpubuild, ninja: Ninja, commands: list[list[str]]
) -> Iterator[tuple[float, float, float]]:
    """Yield the time from a save to the end of its build for gpubuild, the library and Ninja."""
    paths = [command[0] for command in commands]
    single_job_commands = [command for command in commands if paths.count(command[0]) == 1]

    def load_include(path: str) -> str | None:
        file = gpubuild.tree / path.replace("\\", "/")
        return file.read_text("utf-8-sig", "replace") if file.is_file() else None

    with gpubuild.start_watch() as (_, events):
        wait_for_event(events, "idle")
        time.sleep(1)
        for command in random.Random(0).choices(single_job_commands, k=_SAVE_COUNT):
            path = gpubuild.tree / command[0]
            text, start = edit_shader(path), time.perf_counter()
            path.write_bytes(text)
            wait_for_event(events, "idle")
            library_start = time.perf_counter()
            assert load_library().run(load_include(command[0]) or "", command, load_include).output
            yield library_start - start, time.perf_counter() - library_start, ninja.build()


def print_row(case: str, samples: list[tuple[float, float, float]]) -> None:
    gpubuild, library, ninja = (1000 * median(column) for column in zip(*samples, strict=True))
    excess = median(1000 * (sample[0] - sample[1]) for sample in samples)
    comparison = f"{gpubuild / library:.2f}x, {excess:+,.1f} ms"
    print(f"| {case} | {gpubuild:,.1f} ms | {library:,.1f} ms | {comparison} | {ninja:,.1f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=os.process_cpu_count())
    parser.add_argument("--target", default="generic")
    parser.add_argument("--repeats", type=int, default=3, help="the number of cold builds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        scratch = Path(temporary_directory)
        tree = Path(shutil.copytree(arguments.directory, scratch / "tree"))
        gpubuild = Gpubuild(tree, scratch, arguments.jobs, arguments.target)
        gpubuild.env["GPUBUILD_SERVER"] = "0"
        commands = list_commands(gpubuild) or sys.exit("the project has no DXC job")
        driver = build_driver(scratch)
        rules = [
            (tree / command[0], [*driver, "OUT", *(make_absolute(w, tree) for w in command)])
            for command in commands
        ]
        ninja = Ninja(rules, scratch / "ninja", arguments.jobs)
        cold_samples = []
        for _ in range(arguments.repeats):
            gpubuild.reset()
            ninja.reset()
            library_seconds = time_library(driver, commands, tree, arguments.jobs)
            cold_samples.append((gpubuild.build(), library_seconds, ninja.build()))
        print(f"{len(commands)} jobs, {arguments.jobs} workers\n")
        print("| Case | gpubuild | DXC's library alone | Against the library | Ninja + DXC |")
        print("|---|---|---|---|---|")
        print_row("Cold", cold_samples)
        print_row("Save, `watch`", list(time_saves(gpubuild, ninja, commands)))


def make_absolute(argument: str, tree: Path) -> str:
    """Resolve a source path or an `-I` option, since Ninja runs in another directory."""
    if include_option := re.fullmatch(r"-I(.+)", argument):
        return f"-I{tree / include_option[1]}"
    return str(tree / argument) if (tree / argument).is_file() else argument


if __name__ == "__main__":
    main()
