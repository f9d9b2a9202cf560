"""What `gpubuild.build(...)` returns.

The records are namespaces, because importing `dataclasses` takes longer than rebuilding a shader.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

type Fields = Mapping[str, Any]


class Output(SimpleNamespace):
    """A manifest entry. `path` is absolute. A bundle's `source` and `target` are empty."""

    path: Path
    source: str
    target: str
    stage: str
    entry: str
    permutation: dict[str, str]
    format: str
    sha256: str
    stale: bool = False


class Diagnostic(SimpleNamespace):
    """`file` and `source` are relative to the project root. An unknown field is empty or 0."""

    severity: str  # "error", "warning" or "remark"
    message: str
    file: str = ""
    line: int = 0
    column: int = 0
    source: str = ""
    entry: str = ""
    target: str = ""
    permutation: dict[str, str]
    pass_name: str = ""


class BuildResult:
    """Its truth value is `ok`. `events` has the events of the build, by kind."""

    def __init__(self, events: Mapping[str, list[Fields]]) -> None:
        (inputs,), idle = events["inputs"], events["idle"][-1]
        self.ok: bool = idle["ok"]
        self.out = Path(inputs["out"])
        self.written = tuple(map(self._create_output, events["output"]))
        """The outputs whose bytes this build changed."""
        self.removed: tuple[Path, ...] = tuple(self.out / e["path"] for e in events["removed"])
        self.diagnostics = tuple(map(_create_diagnostic, events["diagnostic"]))
        self.compiled: int = idle["compiled"]  # front-end runs
        self.failed: int = idle["failed"]  # jobs
        self._input_paths: list[str] = inputs["paths"]
        self._manifest = (self.out / "manifest.json").read_bytes()  # a later build may replace it

    @cached_property
    def outputs(self) -> tuple[Output, ...]:
        """Every entry of the manifest."""
        return tuple(map(self._create_output, json.loads(self._manifest)["outputs"]))

    @cached_property
    def inputs(self) -> tuple[Path, ...]:
        """Files and directories, as in a depfile."""
        return tuple(map(Path, self._input_paths))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        names = "ok", "out", "diagnostics", "compiled", "failed"
        return f"BuildResult({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def _create_output(self, entry: Fields) -> Output:
        values = {name: entry[name] for name in entry.keys() & Output.__annotations__.keys()}
        return Output(**values | {"path": self.out / entry["path"]})


def _create_diagnostic(event: Fields) -> Diagnostic:
    values = {name: event[name] for name in event.keys() & Diagnostic.__annotations__.keys()}
    return Diagnostic(**{"permutation": {}} | values, pass_name=event.get("pass", ""))
