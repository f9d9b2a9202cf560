"""The result of measuring a shader, and comparisons of its figures with a budget or a baseline.

A fully cached `gpubuild stats` imports this module, so its imports are minimal.
"""

from collections.abc import Iterator, Mapping
from typing import Any

FIGURES = ("instructions", "registers", "spills", "occupancy", "code_bytes")

type Measurement = dict[str, Any]
"""A `stats` event, or an `unmeasured` event with a `reason`; see docs/statistics.md."""


def is_measured(measurement: Measurement) -> bool:
    return bool(measurement["event"] == "stats")


def get_key(measurement: Measurement) -> tuple[Any, ...]:
    """Return what identifies the job of `measurement` in any run."""
    fields = (measurement[name] for name in ("source", "target", "entry"))
    return *fields, tuple(sorted(measurement["permutation"].items())), measurement["stage"]


def describe_shader(measurement: Measurement) -> str:
    """Return the source of `measurement`, with its entry point and permutation."""
    labels = [measurement["entry"]] * (measurement["entry"] != "main")
    labels += map("=".join, measurement["permutation"].items())
    return " ".join([measurement["source"], *labels])


def compute_cost(figure: str, value: int) -> int:
    """Return a number that is higher if `value` of `figure` is worse."""
    return -value if figure == "occupancy" else value


def iter_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, int, int]]:
    """Yield each figure that `old` and `new` both have and that differs, with both values."""
    for figure in FIGURES:
        if figure in old and figure in new and old[figure] != new[figure]:
            yield figure, old[figure], new[figure]


def format_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changes = (f"{figure} {before} -> {after}" for figure, before, after in iter_changes(old, new))
    return ", ".join(changes) or "no figure changed"


def format_figures(figures: Mapping[str, Any]) -> str:
    return ", ".join(f"{figure} {figures[figure]}" for figure in FIGURES if figure in figures)


def format_update(measurement: Measurement) -> str:
    """Return one line with the changes since the baseline of `measurement`, or with its figures."""
    if not is_measured(measurement):
        text = f"no figures: {measurement['reason']}"
    elif "baseline" in measurement:
        text = format_changes(measurement["baseline"], measurement)
    else:
        text = format_figures(measurement)
    return f"{describe_shader(measurement)} on {measurement['target']}: {text}"


def iter_budget_violations(measurement: Measurement) -> Iterator[str]:
    for figure, limit in measurement.get("budget", {}).items():
        value = measurement.get(figure)
        if value is not None and compute_cost(figure, value) > compute_cost(figure, limit):
            relation = "below" if value < limit else "above"
            yield f"{figure} is {value}, {relation} the budget of {limit}"


def create_diagnostic(measurement: Measurement, severity: str, message: str) -> Any:
    """Return a diagnostic event about the job of `measurement`."""
    event = {"event": "diagnostic", "severity": severity, "message": message}
    event |= {"file": measurement["source"], "source": measurement["source"]}
    event |= {"target": measurement["target"], "permutation": measurement["permutation"]}
    return event | ({"entry": measurement["entry"]} if measurement["entry"] != "main" else {})
