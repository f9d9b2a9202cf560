"""A copy of a directory, configured so that gpubuild and Ninja build the same shaders."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path

from languages import LANGUAGES, Record
from runners import Gpubuild, Ninja, time_commands


class Fixture:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch, self.tree = arguments, scratch, scratch / "tree"
        self.language = LANGUAGES[arguments.language](arguments.defines)
        shutil.copytree(
            arguments.directory, self.tree, ignore=shutil.ignore_patterns("gpubuild.toml")
        )
        self.gpubuild = Gpubuild(self.tree, scratch, arguments.jobs, arguments.target)
        self.records: list[Record] = []

    def select_shaders(self) -> Ninja:
        """Exclude the files that either tool cannot build."""
        for tool in filter(lambda tool: not shutil.which(tool), ("ninja", self.language.reference)):
            sys.exit(f"{tool} is not on the PATH")
        excluded_sources: set[str] = set()
        command = [self.gpubuild.program, "build", "--json", *self.gpubuild.options]
        while True:  # an error in a shared header names only its first source
            self._configure(excluded_sources)
            result = subprocess.run(
                command, cwd=self.tree, env=self.gpubuild.env, capture_output=True
            )
            events = list(map(json.loads, result.stdout.splitlines()))
            self.records += [event for event in events if event["event"] == "output"]
            failed = {e.get("source", "") for e in events if e.get("severity") == "error"}
            if failed <= excluded_sources:
                break
            excluded_sources |= failed
        excluded_sources |= {
            self.records[index]["source"] for index in self._create_ninja().find_failures()
        }
        self.records = [
            record for record in self.records if record["source"] not in excluded_sources
        ]
        if not self.records:
            sys.exit("no file builds with both tools")
        self._configure(excluded_sources)
        print(f"{len(self.records)} outputs, {self.arguments.jobs} jobs, {self.gpubuild.target}\n")
        return self._create_ninja()

    def _configure(self, excluded_sources: set[str]) -> None:
        lines = [self.language.settings, *(f'defines.{n} = ""' for n in self.arguments.defines)]
        excluded = json.dumps(sorted(map(escape, excluded_sources - {""})), ensure_ascii=False)
        lines += "[[shaders]]", f"exclude = {excluded}", f'files = ["{self.language.files}"]\n'
        (self.tree / "gpubuild.toml").write_text("\n".join(lines))

    def _get_commands(self) -> list[tuple[Path, list[str]]]:
        sources = ((self.tree / record["source"], record) for record in self.records)
        return [(source, self.language.get_command(source, record)) for source, record in sources]

    def _create_ninja(self) -> Ninja:
        ninja = Ninja(self._get_commands(), self.scratch / "ninja", self.arguments.jobs)
        ninja.reset()
        return ninja

    def time_compiler_alone(self) -> float:
        """Time one process per core, each with a share of the files. Return 0 if unsupported."""
        commands, jobs = [command for _, command in self._get_commands()], self.arguments.jobs
        shares = [
            self.language.get_batch_command(commands[n::jobs])
            for n in range(min(jobs, len(commands)))
        ]
        (directory := self.scratch / "alone").mkdir(exist_ok=True)
        return time_commands(*filter(None, shares), cwd=directory) if all(shares) else 0

    def find_editable_shaders(self) -> list[Path]:
        sources = sorted({self.tree / record["source"] for record in self.records})
        return [source for source in sources if self.language.body.search(source.read_bytes())]


@contextmanager
def create_fixture(parser: argparse.ArgumentParser) -> Iterator[Fixture]:
    """Parse the command line, and yield the fixture in a temporary directory."""
    parser.add_argument("directory", type=Path)
    parser.add_argument("--language", choices=LANGUAGES, default="glsl")
    parser.add_argument("-j", "--jobs", type=int, default=os.process_cpu_count())
    parser.add_argument("--target", default="xe2")
    parser.add_argument("-D", dest="defines", action="append", default=[], metavar="NAME")
    with tempfile.TemporaryDirectory() as scratch:
        fixture = Fixture(parser.parse_args(), Path(scratch))
        try:
            yield fixture
        finally:
            fixture.gpubuild.stop_server()
