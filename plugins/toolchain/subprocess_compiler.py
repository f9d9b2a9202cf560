"""Runs a compiler that opens files itself, and records those files as the shader's inputs."""

import os
import posixpath
import re
import subprocess
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path

from gpubuild.api import Diagnostic, Reader, Request, ShaderError

from .compiler_log import normalize_path, parse_log
from .includes import walk_includes

_HIDDEN_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS")

type CommandFactory = Callable[[str, str], list[str]]
"""Returns the command line, given the paths of the output and of the depfile."""


class _InputSet:
    """The files that have been read ahead of the compiler, by normalized path."""

    def __init__(self, include_directories: Sequence[str], read: Reader) -> None:
        self._include_directories, self._read = include_directories, read
        self.paths: set[str] = set()

    def add_with_includes(self, path: str) -> None:
        for file_path, _ in walk_includes(path, self._include_directories, self._read):
            self.paths.add(posixpath.normpath(file_path))

    def add_unscanned(self, path: str) -> None:
        """Add a file whose `#include` was not seen, and each path that could shadow it."""
        self.add_with_includes(path)
        self.paths.add(path)
        directories = sorted({*map(posixpath.dirname, self.paths), *self._include_directories})
        for directory in directories:
            header_name = posixpath.relpath(path, directory or ".")
            for other_directory in () if header_name.startswith("../") else directories:
                self._read(posixpath.join(other_directory, header_name))


def run(
    create_command: CommandFactory,
    request: Request,
    read: Reader,
    untracked: Container[str] = (),
) -> tuple[bytes | None, list[Diagnostic]]:
    """Run the command, and return its output and diagnostics.

    Each input is read before the compiler opens it, so that a concurrent save is detected. The
    command therefore runs again if its depfile lists a file that the scan missed. The depfile
    entries in `untracked` are ignored, because the caller lists them as tools.
    """
    inputs = _InputSet(request.include, read)
    inputs.add_with_includes(request.path)
    with tempfile.TemporaryDirectory() as directory:
        output, depfile = Path(directory, "output"), Path(directory, "depfile")
        arguments = create_command(str(output), str(depfile))
        while True:
            process = _execute(arguments)
            rules = os.fsdecode(depfile.read_bytes()) if depfile.exists() else ""
            listed_paths = _join_split_paths(parse_depfile(rules))
            tracked_paths = {normalize_path(path) for path in listed_paths if path not in untracked}
            if not (missed_paths := tracked_paths - inputs.paths):
                break
            for path in sorted(missed_paths):
                inputs.add_unscanned(path)
            output.unlink(missing_ok=True)
        log = process.stdout.decode(errors="replace").replace(directory + os.sep, "")
        diagnostics = parse_log(log, request.path)
        if not process.returncode and output.exists():
            return output.read_bytes(), diagnostics
    if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
        outcome = f"exit status {process.returncode}" if process.returncode else "no output"
        message = f"{arguments[0]} ended with {outcome}\n{log.strip()}".strip()
        diagnostics.append(Diagnostic("error", message, request.path))
    return None, diagnostics


def _execute(arguments: list[str]) -> subprocess.CompletedProcess[bytes]:
    environment = {
        name: value for name, value in os.environ.items() if name not in _HIDDEN_VARIABLES
    }
    try:
        return subprocess.run(
            arguments,
            env=environment | {"SOURCE_DATE_EPOCH": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise ShaderError(f"cannot run {arguments[0]}: {error.strerror}") from None


def parse_depfile(text: str) -> list[str]:
    """Return the prerequisites of the Makefile rules in `text`."""
    paths = []
    for rule in re.sub(r"\\\r?\n", " ", text).splitlines():
        prerequisites = re.split(r":(?:\s|$)", rule, maxsplit=1)[1:]
        for word in re.findall(r"(?:\\[ #]|\S)+", "".join(prerequisites)):
            paths.append(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$"))
    return paths


def _join_split_paths(words: Iterable[str]) -> Iterator[str]:
    """Rejoin the paths that contain spaces, which glslc and DXC do not escape in a depfile."""
    fragments: list[str] = []
    for word in words:
        fragments.append(word)
        for start in range(len(fragments)):
            if os.path.isfile(path := " ".join(fragments[start:])):
                yield from (*fragments[:start], path)
                fragments.clear()
                break
    yield from fragments
