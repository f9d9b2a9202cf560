"""Compares measurements with the saved `--json` output of a previous run."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from gpubuild.errors import ConfigError
from gpubuild.stats.figures import (
    FIGURES,
    Measurement,
    compute_cost,
    describe_shader,
    get_key,
    is_measured,
    iter_budget_violations,
    iter_changes,
)

type Baseline = dict[tuple[Any, ...], Measurement]

_MAX_ROWS = 100  # in each table or list; GitHub limits a comment to 65,536 characters


class _SavedEvent(msgspec.Struct, omit_defaults=True):
    source: str
    target: str
    stage: str
    entry: str
    permutation: dict[str, str]
    driver: str | None = None
    instructions: int | None = None
    registers: int | None = None
    spills: int | None = None
    occupancy: int | None = None
    code_bytes: int | None = None


def read_baseline(path: str) -> Baseline:
    """Return the `stats` events in the file `path`, by key."""
    baseline = {}
    try:
        with open(path, "rb") as file:
            data = file.read()
        for line in data.decode(json.detect_encoding(data)).split("\n"):  # PowerShell writes UTF-16
            event = msgspec.json.decode(line, type=dict[str, Any]) if line.strip() else {}
            if event.get("event") == "stats":
                measurement = msgspec.to_builtins(msgspec.convert(event, _SavedEvent))
                baseline[get_key(measurement)] = measurement
    except OSError as error:
        raise ConfigError(path, f"cannot read the baseline: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(path, f"not the output of `gpubuild stats --json`: {error}") from None
    if not baseline:
        raise ConfigError(path, "the baseline has no `stats` event; save `gpubuild stats --json`")
    return baseline


def attach_baseline(measurements: Sequence[Measurement], baseline: Baseline) -> None:
    """Add the previous figures and driver to each of `measurements` that `baseline` has."""
    # A job that did not compile may have no stage.
    without_stage = {(*key[:-1], ""): previous for key, previous in baseline.items()} | baseline
    for measurement in measurements:
        if previous := without_stage.get(get_key(measurement)):
            measurement["baseline"] = {
                n: previous[n] for n in (*FIGURES, "driver") if n in previous
            }


def compute_regression(figure: str, old: int, new: int) -> float:
    """Return the percentage by which `new` is worse than `old`; negative if it is better."""
    difference = compute_cost(figure, new) - compute_cost(figure, old)
    return 100 * difference / old if old else math.inf * difference if difference else 0


def iter_regressions(measurement: Measurement, max_percent: float) -> Iterator[str]:
    if "baseline" in measurement and not is_measured(measurement):
        yield f"the baseline has figures, but now {measurement['reason']}"
    for figure, old, new in iter_changes(measurement.get("baseline", {}), measurement):
        if compute_regression(figure, old, new) > max_percent:
            yield f"{figure} regressed from {old} to {new}, by more than {max_percent:g}%"


def format_markdown(
    measurements: Sequence[Measurement], removed: Sequence[Measurement]
) -> list[str]:
    """Return the lines of a summary for a pull request. `removed` are only in the baseline."""
    measured = list(filter(is_measured, measurements))
    compared = [item for item in measured if "baseline" in item]
    changed = [item for item in compared if any(iter_changes(item["baseline"], item))]
    changed.sort(key=_get_worst_regression, reverse=True)
    worse_count = sum(_get_worst_regression(item) > 0 for item in changed)
    counts = f"{worse_count} worse, {len(changed) - worse_count} better"
    lines = ["## Shader statistics", "", f"{counts}, {len(compared) - len(changed)} unchanged."]
    for old, new in sorted({(m["baseline"].get("driver", ""), m["driver"]) for m in compared}):
        if old != new:
            lines += ["", f"The driver changed from {_quote(old)} to {_quote(new)}."]
    if changed:
        rows = [[_quote(describe_shader(m)), _quote(m["target"]), *_format_row(m)] for m in changed]
        lines += _format_table(["shader", "target", *FIGURES], rows)
        lines += _format_totals(compared)
    sections = {
        "Over budget": [(m, text) for m in measured for text in iter_budget_violations(m)],
        "No longer measured": [
            (m, _quote(m["reason"])) for m in measurements if "baseline" in m and "reason" in m
        ],
        "New": [(m, "") for m in measured if "baseline" not in m],
        "Removed": [(m, "") for m in removed],
    }
    for title, items in sections.items():
        entries = [
            f"- {_quote(describe_shader(m))} on {_quote(m['target'])}" + f": {text}" * bool(text)
            for m, text in items
        ]
        lines += ["", f"### {title}", "", *_truncate(entries)] if entries else []
    return lines


def _get_worst_regression(measurement: Measurement) -> float:
    return max(compute_regression(*c) for c in iter_changes(measurement["baseline"], measurement))


def _format_row(measurement: Measurement) -> list[str]:
    cells = {figure: str(measurement.get(figure, "")) for figure in FIGURES}
    for figure, old, new in iter_changes(measurement["baseline"], measurement):
        text = f"{old} -> {new}" + (f" ({(new - old) / old:+.1%})" if old else "")
        cells[figure] = f"**{text}**" if compute_regression(figure, old, new) > 0 else text
    return list(cells.values())


def _format_totals(compared: Sequence[Measurement]) -> list[str]:
    rows = []
    for target in sorted({item["target"] for item in compared}):
        total: Measurement = {"baseline": {}}
        for figure in FIGURES:
            items = [m for m in compared if m["target"] == target and figure in m]
            if items := [item for item in items if figure in item["baseline"]]:
                total[figure] = sum(item[figure] for item in items)
                total["baseline"][figure] = sum(item["baseline"][figure] for item in items)
        rows.append([_quote(target), *_format_row(total)])
    return _format_table(["total", *FIGURES], rows)


def _format_table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Columns are padded, so that the table is also readable in a terminal."""
    rows = [header, *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*rows[: _MAX_ROWS + 1], strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]
    return ["", *lines[:2], *_truncate(lines[2:])]


def _truncate(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - _MAX_ROWS
    return lines[:_MAX_ROWS] + ["", f"... and {omitted_count} more"] * (omitted_count > 0)


def _quote(text: str) -> str:
    """Return `text` as a code span, in which Markdown and HTML have no effect."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text)
    return fence + padding + " ".join(text.splitlines()) + padding + fence
