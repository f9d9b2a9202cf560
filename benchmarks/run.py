"""Times gpubuild against Ninja with one compiler process per output, and the compiler alone.

    python benchmarks/run.py DIRECTORY [--language glsl|hlsl|slang|opencl]

Needs `ninja`, `cmake`, and `glslc`, `slangc` or `ocloc` on the PATH. It works on a copy, uses the
files that both sides build, and prints a Markdown table of medians.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from fixture import Fixture, create_fixture
from runners import time_commands, wait_for_event

from gpubuild.config.load import get_generations_directory

_SCRIPT = """import gpubuild, sys
gpubuild.build(out=sys.argv[1], targets=sys.argv[2], jobs=%d, check=True)
"""
_CMAKE = """cmake_minimum_required(VERSION 3.21)
project(benchmark NONE)
find_package(gpubuild REQUIRED)
gpubuild_add_shaders(shaders DIRECTORY "%s" TARGETS %s)
"""
_EDITS, _SAVES = 9, 40


class Results:
    """Each row has the durations of "gpubuild", "ninja" and "alone"."""

    def __init__(self, fixture: Fixture) -> None:
        self._fixture, self._gpubuild, self._ninja = (
            fixture,
            fixture.gpubuild,
            fixture.select_shaders(),
        )
        self._shaders = random.Random(0).choices(fixture.find_editable_shaders(), k=_SAVES)
        self._rows: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def time_cold_builds(self, repeats: int) -> None:
        gpubuild, cold, warm = (
            self._gpubuild,
            self._rows["Cold, `build`"],
            self._rows["Warm cache, `build`"],
        )
        for _ in range(repeats):
            self._ninja.reset()
            cold["ninja"].append(self._ninja.build())
            for _ in range(repeats):
                cold["alone"].append(self._fixture.time_compiler_alone())
                gpubuild.reset()
                cold["gpubuild"].append(gpubuild.build())
                gpubuild.reset(keep_cache=True)
                warm["gpubuild"].append(gpubuild.build())
        warm["ninja"] = cold["ninja"]

    def _time_cold_build(
        self, case: str, build: Callable[[], float], repeats: int, factor: int = 1
    ) -> None:
        """The reference durations are those of the plain cold build, multiplied by `factor`."""
        row, plain = self._rows[f"Cold, {case}"], self._rows["Cold, `build`"]
        for _ in range(repeats):
            self._gpubuild.reset()
            row["gpubuild"].append(build())
        row |= {tool: [factor * seconds for seconds in plain[tool]] for tool in ("ninja", "alone")}

    def _find_capable_targets(self) -> list[str]:
        """Return the built-in targets that have every feature that the shaders need."""
        gpubuild = self._gpubuild
        targets = {path.stem for path in Path(get_generations_directory()).glob("*.toml")}
        command = [gpubuild.program, "build", *gpubuild.options, "--json"]
        command.append(f"--target={','.join(targets)}")
        result = subprocess.run(command, cwd=gpubuild.tree, env=gpubuild.env, capture_output=True)
        events = map(json.loads, result.stdout.splitlines())
        return sorted(targets - {e.get("target") for e in events if e.get("severity") == "error"})

    def time_variants(self, repeats: int) -> None:
        gpubuild = self._gpubuild
        targets = self._find_capable_targets()
        option = f"--target={','.join(targets)}"
        self._time_cold_build(f"{len(targets)} targets", lambda: gpubuild.build(option), repeats)
        config = (gpubuild.tree / "gpubuild.toml").read_text()
        (ten := gpubuild.tree / "ten.toml").write_text(
            f"{config}permutations.X_ = {list(range(10))}"
        )
        case = "ten permutations with one module"
        self._time_cold_build(
            case, lambda: gpubuild.build("--config", str(ten)), repeats, factor=10
        )
        ten.unlink()

    def time_build(self) -> None:
        self._gpubuild.reset()
        self._gpubuild.build()
        self._time_noop_and_edit("`build`", self._gpubuild.build)
        self._time_header_edit("`build`", self._gpubuild.build)

    def time_python_api(self, repeats: int) -> None:
        gpubuild = self._gpubuild
        script = [sys.executable, "-c", _SCRIPT % self._fixture.arguments.jobs]

        def build() -> float:
            return time_commands(
                [*script, str(gpubuild.out), gpubuild.target], cwd=gpubuild.tree, env=gpubuild.env
            )

        self._time_cold_build("`gpubuild.build()`", build, repeats)
        self._time_noop_and_edit("`gpubuild.build()`", build)

    def time_cmake(self) -> None:
        gpubuild, (project, directory) = (
            self._gpubuild,
            (self._fixture.scratch / n for n in ("c", "c-build")),
        )
        project.mkdir()
        (project / "CMakeLists.txt").write_text(
            _CMAKE % (gpubuild.tree, gpubuild.target.replace(",", " "))
        )
        module = subprocess.check_output([gpubuild.program, "cmake-dir"], text=True).strip()
        time_commands(
            ["cmake", "-GNinja", "-B", str(directory), f"-Dgpubuild_DIR={module}"], cwd=project
        )

        def build() -> float:
            return time_commands(["ninja"], cwd=directory, env=gpubuild.env)

        self._time_cold_build("CMake", build, repeats=1)
        self._time_noop_and_edit("CMake", build)
        gpubuild.stop_server()

    def time_watch(self) -> None:
        self._gpubuild.stop_server()
        with self._gpubuild.start_watch() as (_, events):

            def time_until(kind: str) -> float:
                start = time.perf_counter()
                wait_for_event(events, kind)
                return time.perf_counter() - start

            time_until("idle")
            time.sleep(1)
            row = self._rows["Save to `output`, `watch`"]
            for shader in self._shaders:
                text, start = self._fixture.language.edit_shader(shader), time.perf_counter()
                shader.write_bytes(text)
                time_until("output")
                row["gpubuild"].append(time.perf_counter() - start)
                time_until("idle")
                row["ninja"].append(self._ninja.build())
            self._time_header_edit("`watch`", lambda: time_until("idle"))
            self._time_noop_and_edit("daemon", self._gpubuild.build)

    def _time_noop_and_edit(self, interface: str, build: Callable[[], float]) -> None:
        for _ in range(2 * _EDITS):
            self._time_pair(f"No-op, {interface}", build)
        for shader in self._shaders[:_EDITS]:
            shader.write_bytes(self._fixture.language.edit_shader(shader))
            self._time_pair(f"One edit, {interface}", build)

    def _time_header_edit(self, interface: str, build: Callable[[], float]) -> None:
        """Add a first line to the most included header, which moves all of its lines."""
        for header, users in self._ninja.count_header_users().most_common(1):
            for _ in range(3):
                header.write_bytes(b"// an edit\n" + header.read_bytes())
                self._time_pair(f"A header of {users}, {interface}", build)

    def _time_pair(self, case: str, build: Callable[[], float]) -> None:
        self._rows[case]["gpubuild"].append(build())
        self._rows[case]["ninja"].append(self._ninja.build())

    def print_rows(self) -> None:
        reference = f"Ninja + {self._fixture.language.reference}"
        print(
            f"| Case | gpubuild | {reference} | Speed-up | Compiler alone |\n|---|---|---|---|---|"
        )
        for case, row in self._rows.items():
            gpubuild, ninja, alone = (
                median(row[tool] or [0]) for tool in ("gpubuild", "ninja", "alone")
            )
            cells = [f"{t * 1000:,.1f} ms" if t else "" for t in (gpubuild, ninja, alone)]
            cells.insert(2, f"{ninja / gpubuild:.3g}x")
            print(f"| {case} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time each cold build only once")
    with create_fixture(parser) as fixture:
        table, repeats = Results(fixture), 1 if fixture.arguments.quick else 3
        table.time_cold_builds(repeats)
        if fixture.arguments.language == "glsl":
            table.time_variants(repeats)
        table.time_build()
        table.time_watch()
        table.time_python_api(repeats)
        table.time_cmake()
        table.print_rows()


if __name__ == "__main__":
    main()
