"""Compares the outputs of two runs, element by element."""

from typing import NamedTuple

import numpy as np

from gpubuild.difftest.devices.workload import Data


class Output(NamedTuple):
    values: Data
    step: float = 0.0  # between adjacent values of a normalized or a packed format


type Outputs = dict[str, Output]
"""By name, which has a `{}` for each axis."""
type Mismatches = dict[str, Data]
"""A Boolean mask for each output that has at least one mismatch."""


def escape_name(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")


def find_mismatches(expected: Outputs, actual: Outputs, tolerance: float) -> Mismatches:
    """Two values match if they are equal, both NaN, or floats within `tolerance`.

    The tolerance is relative to the expected value, or to 1 if that is larger. It also permits
    one step of the format, since the smallest change can cross a rounding boundary.
    """
    mismatches = {}
    for name, (old, step) in expected.items():
        new = actual[name].values
        differs = old != new
        if old.dtype.kind == "f" and differs.any():
            differs &= ~(np.isnan(old) & np.isnan(new))
            if tolerance:
                scale = np.maximum(np.abs(old.astype(float)), 1)
                limit = scale * (tolerance + max(step * 1.001, float(np.finfo(old.dtype).eps)))
                differs &= ~(np.abs(old.astype(float) - new) <= limit) & np.isfinite(old)
        if differs.any():
            mismatches[name] = np.asarray(differs)
    return mismatches


def remove_mismatches(mismatches: Mismatches, excluded: Mismatches) -> Mismatches:
    masks = {name: mask & ~excluded.get(name, np.False_) for name, mask in mismatches.items()}
    return {name: mask for name, mask in masks.items() if mask.any()}


def describe_output(mismatches: Mismatches) -> str:
    """Return the name of the first element in `mismatches`."""
    name, mask = next(iter(mismatches.items()))
    return name.format(*np.unravel_index(np.argmax(mask), mask.shape))


def describe_mismatch(mismatches: Mismatches, expected: Outputs, actual: Outputs) -> str:
    name, mask = next(iter(mismatches.items()))
    index = np.unravel_index(np.argmax(mask), mask.shape)
    old, new = expected[name].values[index], actual[name].values[index]
    counts = f"{mask.sum()} of its {mask.size} values differ"
    return f"{describe_output(mismatches)} was {old!s}, and is {new!s} ({counts})"


def count_written_numbers(initial: Outputs, final: Outputs, excluded: Mismatches) -> int:
    """Return how many outputs outside `excluded` changed, to anything but NaN."""
    masks = (
        (values != initial[name].values) & (values == values) & ~excluded.get(name, np.False_)
        for name, (values, _) in final.items()
    )
    return sum(int(np.count_nonzero(mask)) for mask in masks)
