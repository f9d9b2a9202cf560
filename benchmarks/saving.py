"""Times each save strategy under `watch`, against Ninja + glslc after one edit. For Linux.

    python benchmarks/saving.py DIRECTORY

It also times an edit during a full rebuild, `build` through the running `watch`, Ctrl-C and the
idle CPU. Needs `ninja`, `glslc` and `git` on the PATH.
"""

import argparse
import math
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from fixture import create_fixture
from languages import Glsl, serial
from runners import Events, Gpubuild, time_commands, wait_for_event

IDLE_SECONDS = 10
edit_shader = Glsl([]).edit_shader
INCLUDER = """#version 450
#extension GL_GOOGLE_include_directive : require
#include "../outside/value.h"
layout(location = 0) out float color;
void main() { color = VALUE; }
"""
SaveStrategy = Callable[[Path], float]
"""Saves a new version of a shader, and returns the time just before the step that completes it."""


class SaveStrategies:
    def __init__(self, tree: Path, scratch: Path) -> None:
        self.tree, self.outside = tree, scratch / "far/outside"
        self.outside.mkdir(parents=True)

    def in_place(self, shader: Path) -> float:
        text, start = edit_shader(shader), time.time()
        shader.write_bytes(text)
        return start

    def truncate_then_a_slow_write(self, shader: Path) -> float:
        text = edit_shader(shader)
        with shader.open("wb", buffering=0) as file:
            for part in text[:20], text[20:]:
                time.sleep(0.02)
                file.write(part)
            return time.time()

    def rename_over(self, shader: Path) -> float:
        shader.with_suffix(".tmp").write_bytes(edit_shader(shader))
        start = time.time()
        shader.with_suffix(".tmp").replace(shader)
        return start

    def backup_moved_out_of_the_tree(self, shader: Path) -> float:
        text, start = edit_shader(shader), time.time()
        shader.replace(self.outside / "backup")
        shader.write_bytes(text)
        return start

    def new_directory(self, shader: Path) -> float:
        directory, start = self.tree / f"new{next(serial)}", time.time()
        directory.mkdir()
        (directory / "new.frag").write_text(INCLUDER)
        return start

    def renamed_directory(self, shader: Path) -> float:
        directory = next(self.tree.glob("new[0-9]*"))
        start = time.time()
        directory.rename(self.tree / f"renamed{next(serial)}")
        return start

    def checkout_of_another_branch(self, shader: Path) -> float:
        """Check out a version that was never built. Return the time of git's write."""
        self.git("add", shader)
        self.git("commit", "--allow-empty", "-m", "before")
        (self.outside / "other").write_bytes(edit_shader(shader))
        blob = self.git("hash-object", "-w", self.outside / "other")
        self.git("update-index", "--cacheinfo", "100644", blob, shader.relative_to(self.tree))
        other = self.git("commit-tree", "-m", "other", self.git("write-tree"))
        self.git("reset")
        self.git("checkout", other)
        return shader.stat().st_ctime

    def git(self, *arguments: str | Path) -> str:
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org"]
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=self.tree, text=True, stderr=subprocess.DEVNULL
        ).strip()

    def link_retargeted(self, shader: Path) -> float:
        target = self.outside / f"{next(serial)}.frag"
        target.write_text(INCLUDER.replace("VALUE", f"{next(serial)}.0"))
        (self.tree / "own/.link").symlink_to(target)
        start = time.time()
        (self.tree / "own/.link").replace(self.tree / "own/link.frag")
        return start

    def header_outside_the_project(self, shader: Path) -> float:
        start = time.time()
        (self.tree.parent / "library/value.h").write_text(f"#define VALUE {next(serial)}.0")
        return start

    def during_a_full_rebuild(self, shader: Path) -> float:
        """A new include directory changes no output, but runs every job again."""
        config = self.tree / "gpubuild.toml"
        rest = config.read_text().partition("\n")[2]
        config.write_text(f'include = ["unused{next(serial)}"]\n{rest}')
        time.sleep(random.uniform(0.05, 0.5))
        return self.in_place(shader)

    def root_replaced(self, shader: Path) -> float:
        copy = shutil.copytree(self.tree, self.outside / "copy", symlinks=True)
        (copy / shader.relative_to(self.tree)).write_bytes(edit_shader(shader))
        shutil.rmtree(self.tree)
        start = time.time()
        copy.rename(self.tree)
        return start


def add_test_files(tree: Path) -> None:
    files = {"outside/value.h": "#define VALUE 1.0", "../library/value.h": "#define VALUE 1.0"}
    files["own/user.frag"] = INCLUDER.replace("../outside", "../../library")
    config = tree / "gpubuild.toml"
    files[config.name] = "\n" + (config.read_text() if config.exists() else "")
    for name, text in files.items():
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_text(text)


def measure_latency(save: SaveStrategy, shader: Path, events: Events) -> float:
    start = save(shader)
    next(event for event in events if event["event"] == "output")
    seconds = time.time() - start
    wait_for_event(events, "idle")
    time.sleep(0.02)
    return seconds


def measure_cpu_share(pid: int) -> float:
    def get_cpu_seconds() -> float:
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        threads = (t for member in (pid, *workers) for t in Path(f"/proc/{member}/task").iterdir())
        return sum(int((t / "schedstat").read_text().split()[0]) for t in threads) / 1e9

    time.sleep(3)
    before = get_cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return (get_cpu_seconds() - before) / IDLE_SECONDS


def print_noop_times(gpubuild: Gpubuild) -> None:
    bare = [sys.executable, "-c", "pass"]
    pairs = [(gpubuild.build(), time_commands(bare, cwd=gpubuild.tree)) for _ in range(60)]
    build, python = (median(times) * 1000 for times in zip(*pairs, strict=True))
    print(f"\nNo-op, `build` with a daemon: {build:.1f} ms, ", end="")
    print(f"{build / python:.2f}x `python -c pass` ({python:.1f} ms)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saves", type=int, default=100, help="for each fast strategy")
    with create_fixture(parser) as fixture:
        tree, ninja, gpubuild = fixture.tree, fixture.select_shaders(), fixture.gpubuild
        sample_shaders = random.Random(0).choices(
            fixture.find_editable_shaders(), k=fixture.arguments.saves
        )
        ninja.build()
        reference_times = []
        for shader in sample_shaders[:40]:
            shader.write_bytes(edit_shader(shader))
            reference_times.append(ninja.build())
        reference = median(reference_times)
        print(f"Ninja + glslc after one edit, at the median: {reference * 1000:.1f} ms\n")
        add_test_files(tree)
        with gpubuild.start_watch() as (process, events):
            wait_for_event(events, "idle")
            print(f"Idle CPU: {measure_cpu_share(process.pid):.2%}")
            print_noop_times(gpubuild)
            print("\n| Save strategy | Median | Speed-up | 99th percentile | Speed-up |")
            print("|---|---|---|---|---|")
            strategies = SaveStrategies(tree, fixture.scratch)
            strategies.git("init")
            for name in (name for name in vars(SaveStrategies) if name[0] != "_" and name != "git"):
                is_slow = name in ("during_a_full_rebuild", "root_replaced")
                sample = (
                    sample_shaders[: math.ceil(len(sample_shaders) / 5)]
                    if is_slow
                    else sample_shaders
                )
                times = sorted(
                    measure_latency(getattr(strategies, name), shader, events) for shader in sample
                )
                figures = median(times), times[math.ceil(0.99 * len(times)) - 1]
                cells = " | ".join(f"{t * 1000:.1f} ms | {reference / t:.3g}x" for t in figures)
                print(f"| {name.replace('_', ' ').capitalize()} | {cells} |", flush=True)
            strategies.during_a_full_rebuild(sample_shaders[0])
            start = time.time()
            process.send_signal(signal.SIGINT)
            process.communicate()
            print(f"\nCtrl-C during a full rebuild: {(time.time() - start) * 1000:.0f} ms")
        with gpubuild.start_watch("--poll") as (process, events):
            wait_for_event(events, "idle")
            print(f"Idle CPU with --poll: {measure_cpu_share(process.pid):.2%}")


if __name__ == "__main__":
    main()
