"""Measures the cost per job of the shared cache and of a cluster, on a copy of a shader tree.

The tree is built as it is and with more permutations. The difference is the cost of a job,
excluding start-up.
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]
from runners import Gpubuild

HOST = "127.0.0.1"
Measurement = dict[str, float]


def measure_build(gpubuild: Gpubuild, *options: str, remote: str = "") -> Measurement:
    """Build a fresh checkout with an empty local cache."""
    gpubuild.reset()
    command = [gpubuild.program, "build", "--json", *gpubuild.options, *options]
    env = gpubuild.env | {"GPUBUILD_REMOTE_CACHE": remote}
    initial_cpu_time, start = sum(os.times()[2:4]), time.perf_counter()
    result = subprocess.run(command, cwd=gpubuild.tree, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if warnings := [line for line in result.stderr.splitlines() if line.startswith("gpubuild:")]:
        print(*warnings, sep="\n", file=sys.stderr)
    idle = json.loads(result.stdout.splitlines()[-1])
    if not idle["written"]:
        sys.exit("nothing was built")
    cpu_time = sum(os.times()[2:4]) - initial_cpu_time
    return {"time": seconds, "cpu": cpu_time, "jobs": idle["written"] + idle["failed"]}


@contextmanager
def run_dask(directory: Path, workers: int) -> Iterator[tuple[str, list[psutil.Process]]]:
    """Yield the scheduler's address, and its process followed by the workers'."""
    with socket.create_server((HOST, 0)) as listener:
        address = f"tcp://{HOST}:{listener.getsockname()[1]}"
    worker = ["worker", address, "--host", HOST, "--nthreads=1", "--no-nanny"]
    no_dashboard = ["--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(directory)}
    with ExitStack() as stack:
        processes = []
        for role in [["scheduler", "--host", address], *[worker] * workers]:
            command = [sys.executable, "-m", "dask", *role, *no_dashboard]
            process = subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)
            processes.append(psutil.Process(process.pid))
        yield address, processes


def measure_cluster(
    gpubuild: Gpubuild, address: str, processes: list[psutil.Process]
) -> Measurement:
    def get_cpu_times() -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in processes]

    before = get_cpu_times()
    measurement = measure_build(gpubuild, "--cluster", address)
    scheduler, *workers = (end - start for end, start in zip(get_cpu_times(), before, strict=True))
    return measurement | {"scheduler": scheduler, "Dask workers": sum(workers)}


def measure_medians(
    cases: dict[str, Callable[[], Measurement]], runs: int
) -> dict[str, Measurement]:
    samples = [{name: case() for name, case in cases.items()} for _ in range(runs)]
    return {
        name: {key: statistics.median(r[name][key] for r in samples) for key in samples[0][name]}
        for name in cases
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--remote", help="the URL to create shared caches under (default: a directory)"
    )
    parser.add_argument("--permutations", type=int, default=8)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, run_dask(Path(name), arguments.jobs) as cluster:
        directory, caches = Path(name), []
        tree = shutil.copytree(arguments.directory, directory / "tree")
        gpubuild = Gpubuild(tree, directory, arguments.jobs, "xe2")

        def fill_cache() -> Measurement:
            caches.append(f"{arguments.remote or directory}/{uuid.uuid4().hex}")
            return measure_build(gpubuild, remote=caches[-1])

        cases: dict[str, Callable[[], Measurement]] = {
            "Local": lambda: measure_build(gpubuild),
            "Empty shared cache": fill_cache,
            "Warm shared cache": lambda: measure_build(gpubuild, remote=caches[-1]),
            "Cluster": lambda: measure_cluster(gpubuild, *cluster),
        }
        sizes = []
        for count in 1, arguments.permutations:
            group = f'[[shaders]]\nfiles = ["**/*"]\npermutations.COPY = {list(range(count))}\n'
            (tree / "gpubuild.toml").write_text(group)
            sizes.append(measure_medians(cases, arguments.runs))
    print_table(*sizes)


def print_table(small: dict[str, Measurement], large: dict[str, Measurement]) -> None:
    small_count, large_count = small["Local"]["jobs"], large["Local"]["jobs"]
    print(f"| Case | {small_count:.0f} jobs | {large_count:.0f} jobs | Per added job | CPU time |")
    print("|---" * 5 + "|")
    for case, measurement in small.items():
        per_job = {
            key: (large[case][key] - measurement[key]) / (large_count - small_count) * 1e3
            for key in measurement
        }
        others = "".join(f", {key} {per_job[key]:.2f} ms" for key in list(per_job)[3:])
        times = (
            f"{measurement['time']:.2f} s | {large[case]['time']:.2f} s | {per_job['time']:.2f} ms"
        )
        print(f"| {case} | {times} | {per_job['cpu']:.2f} ms{others} |")


if __name__ == "__main__":
    main()
