"""The inputs of a shader that the fuzzer chooses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_MAX_SETTING_SIZE = 64
_MAX_COUNT_SIZE = 4


@dataclass(frozen=True, eq=False)
class Parameter:
    """An array of numbers that the fuzzer chooses."""

    dtype: str
    shape: tuple[int, ...]
    is_matrix: bool = False  # in its last two axes


@dataclass(frozen=True, eq=False)
class Choice:
    """One of `options`: the first by default, and another with the probability `rate`."""

    options: Sequence[Any]
    rate: float


type Inputs = dict[Parameter | Choice, Any]


def is_data(parameter: Parameter | Choice) -> bool:
    """Return True for a large array, as opposed to a setting."""
    return isinstance(parameter, Parameter) and math.prod(parameter.shape) > _MAX_SETTING_SIZE


def is_count(parameter: Parameter | Choice) -> bool:
    """Return True for an integer scalar or vector, such as a size, a stride or an index."""
    if isinstance(parameter, Choice):
        return False
    return not parameter.dtype.startswith("float") and math.prod(parameter.shape) <= _MAX_COUNT_SIZE
