"""The self-contained HTML page that `gpubuild report` writes."""

import base64
import gzip
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from gpubuild.api import Emitter, Statistics
from gpubuild.diagnostics import Phase
from gpubuild.html_report.timings import Timings
from gpubuild.pipeline.task import Job, JobResult, Result, Task, Trace
from gpubuild.pipeline.tracing import format_diff
from gpubuild.registry.components import attribute_errors
from gpubuild.source_lines import read_source_lines

PAGE_MARKER = b"<title>gpubuild report</title>"
_MAX_LINES = 5000  # of one diff or source file
_STATISTICS = ("instructions", "registers", "spills", "occupancy", "code_bytes")


class Page:
    def __init__(
        self, root: str, targets: tuple[str, ...], emitters: Mapping[str, Emitter]
    ) -> None:
        self._root, self._targets, self._emitters = Path(root), targets, emitters
        self._cells: dict[str, tuple[Job, dict[str, Any]]] = {}  # by job id
        self._blobs: dict[bytes, int] = {}  # compressed, so that a large page opens quickly
        self._add_source = cache(self._store_source)
        self.timings = Timings()
        self.failed_count = 0

    def add_result(self, task: Task, result: Result) -> None:
        self.timings.record(task, result)
        for job, job_result in zip(task.jobs, result.job_results, strict=True):
            cell = self._create_cell(job, job_result, result)
            self._cells[job.id] = job, cell
            self.failed_count += cell["failed"]

    def add_statistics(self, job: Job, statistics: Statistics) -> None:
        """Show a driver's figures for `job`, whose result must already have been added."""
        figures = {name.replace("_", " "): getattr(statistics, name) for name in _STATISTICS}
        cell = self._cells[job.id][1]
        cell["figures"] |= {name: value for name, value in figures.items() if value is not None}
        cell["driver"] = statistics.driver

    def render_html(self) -> bytes:
        rows: dict[tuple[str, str], dict[str, object]] = {}
        for _, (job, cell) in sorted(self._cells.items()):
            labels = [f"{axis}={value}" for axis, value in job.permutation.items()]
            variant = " ".join([job.request.entry] * (job.request.entry != "main") + labels)
            if job.target in rows.get((job.request.path, variant), ()):  # a second group has it
                variant = f"{variant} {job.id}".strip()
            rows.setdefault((job.request.path, variant), {})[job.target] = cell
        index = {
            "title": self._root.name,
            "targets": self._targets,
            "rows": [(*key, rows[key]) for key in sorted(rows)],
            "phases": self.timings.get_phase_totals(),
            "slowest": self.timings.get_slowest_sources(),
        }
        html, style, *scripts = (
            files(__name__).joinpath(name).read_text(encoding="utf-8")
            for name in (
                "page.html",
                "page.css",
                "dom.js",
                "graph.js",
                "list.js",
                "detail.js",
                "page.js",
            )
        )
        blobs = "\n".join(base64.b64encode(blob).decode() for blob in self._blobs)
        parts = {"style": style, "script": "\n".join(scripts), "blobs": blobs}
        return Template(html).substitute(parts, index=_encode_json(index)).encode()

    def _create_cell(self, job: Job, job_result: JobResult, result: Result) -> dict[str, Any]:
        trace, outputs, figures = job_result.trace or Trace(), [], {}
        contents = job_result.outputs or ()
        for path, emitter, data in zip(job.paths, job.backend_options.emit, contents, strict=False):
            if data is not None:
                with attribute_errors(Phase("emitter", emitter.name)):
                    figures.update(self._emitters[emitter.name].figures(data))
                outputs.append({"path": path, "format": emitter.name, "size": len(data)})
        diagnostics = job_result.diagnostics
        paths = dict.fromkeys(
            [job.request.path, *(d.file for d in diagnostics if d.file in result.inputs)]
        )
        detail = {
            "diagnostics": diagnostics,
            "diffs": [
                (change.name, _truncate_lines(format_diff(change)[2:])) for change in trace.changes
            ],
            "graphs": trace.graphs,
            "sources": [(path, self._add_source(path)) for path in paths],
        }
        return {
            "outputs": outputs,
            "figures": figures,
            "failed": len(outputs) < len(job.paths),
            "warnings": sum(diagnostic.severity == "warning" for diagnostic in diagnostics),
            "passes": [change.name for change in trace.changes],
            "detail": self._store_blob(detail),
        }

    def _store_source(self, path: str) -> int:
        return self._store_blob(_truncate_lines(read_source_lines(str(self._root / path))))

    def _store_blob(self, value: object) -> int:
        blob = gzip.compress(_encode_json(value).encode(), compresslevel=4, mtime=0)
        return self._blobs.setdefault(blob, len(self._blobs))


def _truncate_lines(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - _MAX_LINES
    return lines[:_MAX_LINES] + [f"@@ {omitted_count} more lines"] * (omitted_count > 0)


def _encode_json(value: Any) -> str:
    """Return JSON that cannot close its script element."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).replace("<", "\\u003c")
