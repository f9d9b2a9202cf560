"""Times `gpubuild stats` on a project, or with --passes measures what each pass does to it.

python benchmarks/statistics_cost.py DIR [--target T] [--passes]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gpubuild.stats.figures import (
    Measurement,
    describe_shader,
    format_changes,
    get_key,
    is_measured,
    iter_changes,
)

# The passes that some target enables by default and that can change a Vulkan shader.
PASSES = {
    "divergent-barrier": ', action = "fix"',
    "gate-similar-samples": "",
    "gather-offsets": "",
    "quiet-min-max": "",
}
RUN_COUNT = 5


class Runner:
    def __init__(self, tree: Path, target: str) -> None:
        self.tree, self.target, self.cache = tree, target, tree.with_name("cache")

    def run(self, *arguments: str) -> tuple[float, list[Measurement]]:
        """Return the duration and the measurements of one command."""
        command = [str(Path(sys.executable).with_name("gpubuild")), *arguments, str(self.tree)]
        variables = {"GPUBUILD_CACHE_DIR": str(self.cache), "GPUBUILD_SERVER": "0"}
        start_time = time.perf_counter()
        result = subprocess.run(
            [*command, "--json", "--target", self.target],
            env=os.environ | variables,
            capture_output=True,
        )
        duration, events = time.perf_counter() - start_time, result.stdout.splitlines()
        measurements = [e for e in map(json.loads, events) if e["event"] in ("stats", "unmeasured")]
        if arguments[0] == "stats" and not any(map(is_measured, measurements)):
            sys.exit(result.stderr.decode(errors="replace"))
        return duration, measurements


def time_statistics(runner: Runner) -> None:
    durations: dict[str, list[float]] = {"after a build": [], "cached": [], "after one edit": []}
    for _ in range(RUN_COUNT):
        shutil.rmtree(runner.cache, ignore_errors=True)
        runner.run("build")
        duration, measurements = runner.run("stats")
        durations["after a build"].append(duration)
        durations["cached"].append(runner.run("stats")[0])
        with open(runner.tree / measurements[0]["source"], "a") as source:
            source.write("\n// edited\n")
        durations["after one edit"].append(runner.run("stats")[0])
    count, total = sum(map(is_measured, measurements)), len(measurements)
    print(f"{runner.target}: {count} of {total} shaders have figures ({count / total:.1%})")
    for name, values in durations.items():
        print(f"{name:15} {median(values):.2f} s")


def measure_passes(runner: Runner) -> None:
    with open(runner.tree / "gpubuild.toml", "a") as config:
        for profile in "none", *PASSES:
            config.write(f"\n[profile.only-{profile}.passes]\n")
            for name, options in PASSES.items():
                config.write(f"{name} = {{ enabled = {json.dumps(name == profile)}{options} }}\n")
    measurements = filter(is_measured, runner.run("stats", "--profile", "only-none")[1])
    baseline = {get_key(measurement): measurement for measurement in measurements}
    for name in PASSES:
        results = runner.run("stats", "--profile", f"only-{name}")[1]
        pairs = [(baseline[get_key(new)], new) for new in results if get_key(new) in baseline]
        changed = [(old, new) for old, new in pairs if any(iter_changes(old, new))]
        print(f"{name}: changes the figures of {len(changed)} of {len(pairs)} shaders")
        for old, new in changed:
            print(f"  {describe_shader(new)}: {format_changes(old, new)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--target", default="rdna2")
    parser.add_argument("--passes", action="store_true", help="measure each default Vulkan pass")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tree = shutil.copytree(arguments.directory, Path(scratch, "tree"))
        (measure_passes if arguments.passes else time_statistics)(Runner(tree, arguments.target))


if __name__ == "__main__":
    main()
