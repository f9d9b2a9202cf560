"""Runs gpubuild and Ninja for the benchmarks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Events = Iterator[dict[str, Any]]


def time_commands(*commands: list[str], cwd: Path, env: dict[str, str] | None = None) -> float:
    """Run `commands` concurrently, and return the seconds until all have succeeded."""
    start = time.perf_counter()
    running = [
        subprocess.Popen(c, cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for c in commands
    ]
    for process in running:
        errors = process.communicate()[1]
        if process.returncode:
            sys.exit(f"{process.args!r} failed:\n{errors.decode(errors='replace')}")
    return time.perf_counter() - start


def wait_for_event(events: Events, kind: str) -> dict[str, Any]:
    for event in events:
        if event["event"] == kind:
            return event
        if event["event"] == "idle":
            break
    sys.exit(f"watch emitted no `{kind}` event")


class Ninja:
    """One compiler process per output."""

    def __init__(self, commands: list[tuple[Path, list[str]]], directory: Path, jobs: int) -> None:
        """Each of `commands` has its source. OUT stands for the output, OUT.d for its depfile."""
        self.directory, self.jobs = directory, jobs
        self._sources = {source.resolve() for source, _ in commands}
        self.rules = ["rule run", "  command = $line", "  depfile = $out.d", "  deps = gcc"]
        for index, (source, command) in enumerate(commands):
            path = str(source).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")
            words = [re.sub(r"^OUT\b", f"{index}.bin", word) for word in command]
            line = shlex.join(words).replace("$", "$$")
            self.rules += f"build {index}.bin: run {path}", f"  line = {line}"

    def reset(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir()
        (self.directory / "build.ninja").write_text("\n".join(self.rules) + "\n")

    def build(self) -> float:
        return time_commands(["ninja", f"-j{self.jobs}"], cwd=self.directory)

    def count_header_users(self) -> Counter[Path]:
        """Return the number of outputs that include each header."""
        listed = subprocess.check_output(["ninja", "-t", "deps"], cwd=self.directory, text=True)
        counts = Counter(
            Path(self.directory, n).resolve() for n in re.findall(r"(?m)^ +(.+)", listed)
        )
        return Counter({path: n for path, n in counts.items() if path not in self._sources})

    def find_failures(self) -> list[int]:
        """Run every command, and return the indices of those that fail."""
        result = subprocess.run(
            ["ninja", f"-j{self.jobs}", "-k0"], cwd=self.directory, capture_output=True
        )
        return list(map(int, re.findall(rb"^FAILED: (?:\[.*\] )?(\d+)\.bin", result.stdout, re.M)))


class Gpubuild:
    def __init__(self, tree: Path, directory: Path, jobs: int, target: str) -> None:
        self.tree, self.out, self.cache = tree, directory / "out", directory / "cache"
        self.target = target
        self.env = os.environ | {"GPUBUILD_CACHE_DIR": str(self.cache), "GPUBUILD_SERVER": "1"}
        self.program = shutil.which("gpubuild", path=Path(sys.executable).parent) or "gpubuild"
        self.options = ["--out", str(self.out), "--target", target, f"-j{jobs}"]

    def stop_server(self) -> None:
        """Stop every build server that uses this cache, so that the next build starts cold."""
        for path in self.cache.glob("gpubuild-daemons*/*.json"):
            address = json.loads(path.read_bytes())
            command = [self.program, "daemon", "stop", address["root"], "--out", address["out"]]
            subprocess.run(command, env=self.env, capture_output=True)

    def reset(self, keep_cache: bool = False) -> None:
        self.stop_server()
        shutil.rmtree(self.out, ignore_errors=True)
        shutil.rmtree(self.cache / "gpubuild-state" if keep_cache else self.cache, True)

    def build(self, *arguments: str) -> float:
        return time_commands(
            [self.program, "build", *self.options, *arguments], cwd=self.tree, env=self.env
        )

    @contextmanager
    def start_watch(self, *arguments: str) -> Iterator[tuple[subprocess.Popen[bytes], Events]]:
        """Yield a running `watch`, and its events."""
        command = [self.program, "watch", "--json", *self.options, *arguments]
        with subprocess.Popen(
            command, cwd=self.tree, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            assert process.stdout
            try:
                yield process, map(json.loads, process.stdout)
            finally:
                process.terminate()
