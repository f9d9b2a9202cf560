"""Times generated trees of several sizes, to show how each cost grows.

    python benchmarks/scale.py [--sizes 200,20000,100000]

Each output is a shader of its own, which includes one header that all share and one of a hundred
others. Needs `ninja`, whose rule only stands in for a compiler: only its no-op is timed.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from runners import Gpubuild, Ninja, wait_for_event

SHADER = """#version 450
#extension GL_GOOGLE_include_directive : require
#include "../common.h"
#include "group.h"
layout(location = 0) in vec3 normal;
layout(location = 0) out vec4 color;
void main() { color = vec4(lit(normal) * GROUP + %d.0, 1.0); }
"""
COMMON = "vec3 lit(vec3 n) { return vec3(max(dot(normalize(n), vec3(0.6, 0.8, 0.0)), 0.0)); }\n"
DIRECTORY_SIZE, MAX_NINJA_OUTPUTS, EDITS = 100, 20_000, 40


def generate_tree(tree: Path, count: int) -> list[Path]:
    shaders = [tree / f"{n // DIRECTORY_SIZE}/{n}.frag" for n in range(count)]
    for index, shader in enumerate(shaders):
        if not index % DIRECTORY_SIZE:
            shader.parent.mkdir(parents=True)
            (shader.parent / "group.h").write_text("#define GROUP 2.0\n")
        shader.write_text(SHADER % index)
    (tree / "common.h").write_text(COMMON)
    return shaders


def time_cold_build(gpubuild: Gpubuild) -> tuple[float, float]:
    """Return the seconds, and the peak memory of the main process in MB."""
    start = time.perf_counter()
    command = [gpubuild.program, "build", *gpubuild.options]
    process = subprocess.Popen(
        command, cwd=gpubuild.tree, env=gpubuild.env, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, "the build failed"
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def create_built_ninja(shaders: list[Path], directory: Path, jobs: int) -> Ninja:
    script = 'echo "$1: $0 $2 $3" > "$1.d"; : > "$1"'
    headers = ((s, s.parent / "group.h", s.parents[1] / "common.h") for s in shaders)
    commands = [(s, ["sh", "-c", script, str(s), "OUT", str(a), str(b)]) for s, a, b in headers]
    ninja = Ninja(commands, directory, jobs)
    ninja.reset()
    ninja.build()
    return ninja


def measure_size(scratch: Path, count: int, jobs: int) -> list[str]:
    shaders = generate_tree(scratch / "tree", count)
    gpubuild = Gpubuild(scratch / "tree", scratch, jobs, "xe2")
    seconds, megabytes = time_cold_build(gpubuild)
    time.sleep(1)  # a file that has only just been written is read again
    ninja = (
        create_built_ninja(shaders, scratch / "ninja", jobs) if count <= MAX_NINJA_OUTPUTS else None
    )
    pairs = [(gpubuild.build(), ninja.build() if ninja else 0) for _ in range(11)]
    idle, ninja_noop = map(median, zip(*pairs, strict=True))
    edits = []
    for index in range(5):  # the first ones start the build server
        shaders[0].write_text(SHADER % -(index + 100))
        edits.append(gpubuild.build())
        time.sleep(1 + count / 5000 * (index == 0))
    one_edit = median(edits)
    gpubuild.stop_server()
    saves, headers = [], []
    with gpubuild.start_watch() as (_, events):
        wait_for_event(events, "idle")
        time.sleep(2)
        for index, shader in enumerate(shaders[:: len(shaders) // EDITS]):
            start = time.perf_counter()
            shader.write_text(SHADER % -(index + 2))
            wait_for_event(events, "output")
            saves.append(time.perf_counter() - start)
            wait_for_event(events, "idle")
            time.sleep(0.1)
        for index in range(3, 8):
            start = time.perf_counter()
            (shaders[0].parent / "group.h").write_text(f"#define GROUP {index}.0\n")
            wait_for_event(events, "idle")
            headers.append(time.perf_counter() - start)
    times = [idle, ninja_noop, one_edit, median(saves), median(headers)]
    cells = [f"{seconds * 1000:,.1f} ms" if seconds else "" for seconds in times]
    return [f"{count:,}", f"{seconds:.1f} s", f"{megabytes:.0f} MB", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="200,10000,20000,100000")
    parser.add_argument("-j", "--jobs", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    titles = ["Outputs", "Cold", "Largest process", "No-op", "Ninja, no-op"]
    titles += ["One edit, `build`", "Save to `output`", "A header of 100, `watch`"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for count in map(int, arguments.sizes.split(",")):
        with tempfile.TemporaryDirectory() as directory:
            print(
                f"| {' | '.join(measure_size(Path(directory), count, arguments.jobs))} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
