"""Times cold builds of `metal`, `glsl` and `essl` against Ninja with glslc and spirv-cross.

    python benchmarks/formats.py DIRECTORY

Each format uses the GLSL shaders that both tools convert, and lists those that only one does.
"""

import argparse
import json
import shlex
import subprocess
from pathlib import Path

from fixture import Fixture, create_fixture
from runners import Ninja

ARGUMENTS = {
    "metal": "--msl --msl-version 20300",
    "glsl": "--version 450",
    "essl": "--es --version 310",
}


def configure_project(fixture: Fixture, format: str, files: list[str]) -> None:
    text = f'emit = ["{format}"]\n[[shaders]]\nfiles = {json.dumps(files, ensure_ascii=False)}'
    (fixture.tree / "gpubuild.toml").write_text(text)
    fixture.gpubuild.reset()


def create_ninja(fixture: Fixture, format: str, sources: list[str]) -> Ninja:
    script = 'glslc -O --target-env=vulkan1.2 -MD -MT "$1" -MF "$1.d" -o "$1.spv" "$0" && '
    script += f'spirv-cross "$1.spv" {ARGUMENTS[format]} --output "$1"'
    paths = [fixture.tree / source for source in sources]
    commands = [(path, ["sh", "-c", script, str(path), "OUT"]) for path in paths]
    ninja = Ninja(commands, fixture.scratch / "ninja", fixture.arguments.jobs)
    ninja.reset()
    return ninja


def measure_format(fixture: Fixture, format: str) -> str:
    gpubuild = fixture.gpubuild
    configure_project(fixture, format, [fixture.language.files])
    listing = subprocess.check_output([gpubuild.program, "list", "--json"], cwd=fixture.tree)
    sources = sorted({json.loads(line)["source"] for line in listing.splitlines()})
    command = [gpubuild.program, "build", *gpubuild.options]
    subprocess.run(command, cwd=fixture.tree, env=gpubuild.env, capture_output=True)
    manifest = json.loads(Path(gpubuild.out, "manifest.json").read_bytes())
    emitted = {record["source"] for record in manifest["outputs"]}
    failures = {sources[index] for index in create_ninja(fixture, format, sources).find_failures()}
    if missing := sorted(set(sources) - failures - emitted):
        print(f"{format}: only spirv-cross converts {shlex.join(missing)}")
    common = sorted(emitted - failures)
    configure_project(fixture, format, common)
    seconds, reference = gpubuild.build(), create_ninja(fixture, format, common).build()
    counts = f"{len(emitted)} | {len(sources) - len(failures)}"
    times = f"{seconds:.2f} s | {reference:.1f} s | {reference / seconds:.3g}x"
    return f"| {format} | {counts} | {times} |"


def main() -> None:
    with create_fixture(argparse.ArgumentParser(description=__doc__)) as fixture:
        rows = [measure_format(fixture, format) for format in ARGUMENTS]
    print("| Format | gpubuild converts | spirv-cross converts | gpubuild | Ninja | Speed-up |")
    print("|---|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
