"""Measures how many deliberately wrong edits `gpubuild check` detects in a project's shaders.

    python benchmarks/mutation.py PROJECT --mutants 400 --survivors DIRECTORY

For each mutant it draws a shader that `check` can run, then a kind of edit that applies to that
shader, then a site. Some mutants are equivalent to their original, so 100% is unattainable.
With `--equivalent` all are, so each detection is a false alarm.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mutations import EQUIVALENT_MUTATIONS, MUTATIONS, Mutation

from gpubuild.difftest.messages import Comparison, ComparisonResult, Options, Outcome
from gpubuild.difftest.runner import DifferentialRunner
from gpubuild.difftest.spirv.module import Module
from gpubuild.registry.components import PluginSet
from gpubuild_plugins.formats.spirv import SpirvTools

_MAX_ATTEMPTS = 50
_OUTPUT_LOCK = threading.Lock()  # the validator redirects the standard streams


class Mutant(NamedTuple):
    shader: Path
    kind: str
    location: str
    original: bytes
    module: bytes


def build_shaders(project: Path, output_directory: Path) -> list[Path]:
    """Build `project`, and return the modules of the shaders that compile."""
    command = [sys.executable, "-m", "gpubuild", "build", project, "--out", output_directory]
    environment = os.environ | {"GPUBUILD_SERVER": "0"}
    subprocess.run(command, env=environment, capture_output=True)  # type: ignore[arg-type]
    return sorted(output_directory.rglob("*.spv"))


def create_mutant(
    shader: Path, mutations: dict[str, Mutation], generator: random.Random
) -> Mutant | None:
    """Return a valid mutant of `shader`, or None if the attempts produce none."""
    for _ in range(_MAX_ATTEMPTS):
        module = Module(shader.read_bytes())
        original, kinds = module.encode(), generator.sample(list(mutations), len(mutations))
        for kind in kinds:
            sites = [
                (instruction.location, edit)
                for block in module.blocks
                for instruction in block.instructions
                for edit in mutations[kind](module, block, instruction)
            ]
            if sites:
                location, edit = generator.choice(sites)
                edit()
                binary = module.encode()
                # The header's id bound differs even if the edit had no effect.
                with _OUTPUT_LOCK:
                    if binary[20:] != original[20:] and not SpirvTools().validate(binary):
                        return Mutant(shader, kind, location, original, binary)
                break
    return None


def print_table(results: list[tuple[Mutant, ComparisonResult]]) -> None:
    counts: dict[str, Counter[Outcome]] = defaultdict(Counter)
    for mutant, result in sorted(results, key=lambda pair: pair[0].kind):
        counts[mutant.kind][result.outcome] += 1
    kind_count, total = len(counts), sum(counts.values(), Counter[Outcome]())
    outcomes = Outcome.DIFFERENT, Outcome.UNTESTED, Outcome.NOT_RUN, Outcome.SAME
    print(f"{'':24}", *(f"{outcome:>10}" for outcome in outcomes))
    for kind, row in (counts | {"total": total}).items():
        print(f"{kind:24}", *(f"{row[outcome]:10}" for outcome in outcomes))
    rate = total[Outcome.DIFFERENT] / max(len(results), 1)
    print(f"detected {rate:.1%} of {len(results)} mutants of {kind_count} kinds")


def save_survivors(results: list[tuple[Mutant, ComparisonResult]], directory: Path) -> None:
    """Write both modules of each undetected mutant, for `spirv-diff`, and an index of them.

    The index has source lines if the project sets `debug = "lines"`.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / "index.tsv", "w") as index:
        for number, (mutant, result) in enumerate(results):
            if result.outcome is not Outcome.DIFFERENT:
                (directory / f"{number}.before.spv").write_bytes(mutant.original)
                (directory / f"{number}.after.spv").write_bytes(mutant.module)
                fields = number, mutant.shader.name, mutant.location, mutant.kind, *result[:2]
                print(*fields, sep="\t", file=index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--mutants", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--equivalent", action="store_true", help="apply correct edits instead")
    parser.add_argument("--device", default="")
    parser.add_argument("--timeout", type=float, default=Options().timeout)
    parser.add_argument("--survivors", type=Path, metavar="DIRECTORY")
    parser.add_argument("-j", "--jobs", type=int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    mutations = EQUIVALENT_MUTATIONS if arguments.equivalent else MUTATIONS
    options = Options(arguments.device, timeout=arguments.timeout)
    runner = DifferentialRunner(PluginSet([], {}, {}), {}, options)
    with tempfile.TemporaryDirectory() as directory, closing(runner):
        if not (shaders := build_shaders(arguments.project, Path(directory))):
            sys.exit(f"{arguments.project} has no shader that builds")

        @cache
        def can_run(shader: Path) -> bool:
            module = shader.read_bytes()
            return runner.compare(Comparison("spirv", module, module)).outcome is Outcome.SAME

        def test_mutant(number: int) -> tuple[Mutant, ComparisonResult] | None:
            generator = random.Random(f"{arguments.seed} {number}")
            for shader in filter(can_run, generator.sample(shaders, len(shaders))):
                if mutant := create_mutant(shader, mutations, generator):
                    result = runner.compare(Comparison("spirv", mutant.original, mutant.module))
                    fields = number, shader.name, mutant.kind, *result[:2]
                    with _OUTPUT_LOCK:
                        print(*fields, sep="\t", file=sys.stderr)
                    return mutant, result
            return None

        with ThreadPoolExecutor(arguments.jobs) as threads:
            results = list(filter(None, threads.map(test_mutant, range(arguments.mutants))))
    print_table(results)
    if arguments.survivors:
        save_survivors(results, arguments.survivors)


if __name__ == "__main__":
    main()
