"""Draws the numbers of one parameter from seeded distributions."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from gpubuild.difftest.devices.workload import Data
from gpubuild.difftest.parameters import Choice, Parameter, is_data
from gpubuild.difftest.spirv.queries import Number


class Style(Enum):
    """A distribution of numbers. Integers are mostly counts and indices, so most are small."""

    POSITIVE = auto()
    WIDE = auto()
    SPARSE = auto()  # many zeros
    TIES = auto()  # few distinct values, of both signs
    LARGE = auto()
    REPEATED = auto()  # one value throughout
    COMPARANDS = auto()  # mixed with the neighbors of the shader's constants
    BOUNDARIES = auto()  # mixed with zeros, extremes, infinities and NaN
    PACKED = auto()  # small numbers in both halves of an integer
    BITS = auto()  # the full range of the type


CONSERVATIVE_STYLES = Style.POSITIVE, Style.WIDE, Style.SPARSE
BASE_STYLES = *CONSERVATIVE_STYLES, Style.POSITIVE, Style.TIES, Style.LARGE, Style.WIDE
_EXTREME_STYLES = Style.BOUNDARIES, Style.BITS


class Sampler:
    """`constants` are what the shader compares against, the most relevant first.

    Without `allows_extreme_floats`, floats are finite and moderate. Without `integer_limit`,
    integers span their type. Samplers with different `stream` numbers draw different values.
    """

    def __init__(
        self,
        constants: Iterable[Number],
        *,
        allows_extreme_floats: bool,
        integer_limit: int | None,
        stream: int,
    ) -> None:
        self._allows_extreme_floats, self.integer_limit = allows_extreme_floats, integer_limit
        unique = dict.fromkeys((type(c), c) for c in constants if math.isfinite(c))
        self.comparands = [(c, step) for _, c in unique for step in (0, 1, -1)]
        self._stream = stream
        self.set_seed(0)

    def set_seed(self, seed: int) -> None:
        self.random = np.random.default_rng([seed, self._stream])

    def choose[T](self, options: Sequence[T]) -> T:
        return options[int(self.random.integers(len(options)))]

    def get_neighbor(self, dtype: str, constant: Number, step: int) -> Any:
        if not dtype.startswith("float"):
            number = int(constant) + step
            if self.integer_limit and not 0 <= number <= self.integer_limit:
                number = 1
            return np.array(number % 2**64, np.uint64).astype(dtype)
        value = np.array(constant).astype(dtype)
        # A denormal may be flushed, and a neighbor at one ULP may not survive interpolation.
        distance = max(np.spacing(abs(value)) * self.choose([1, 1, 1024]), np.finfo(dtype).tiny)
        return (value + step * distance).astype(dtype)

    def mix(self, values: Data, replacements: Data, fraction: float) -> Data:
        indices = self.random.integers(len(replacements), size=values.shape)
        return np.where(self.random.random(values.shape) < fraction, replacements[indices], values)

    def draw(self, parameter: Parameter | Choice, style: Style, is_default: bool = False) -> Any:
        if isinstance(parameter, Choice):
            varies = not is_default and self.random.random() < parameter.rate
            return self.choose(parameter.options) if varies else parameter.options[0]
        dtype, shape = parameter.dtype, parameter.shape
        is_float, is_array = dtype.startswith("float"), is_data(parameter)
        allows_extremes = self._allows_extreme_floats if is_float else not self.integer_limit
        if style in _EXTREME_STYLES and not allows_extremes:
            style = Style.WIDE
        elif is_array and allows_extremes and not (is_float or is_default):
            style = self.choose(
                [style, style, style, Style.PACKED, Style.BITS]
            )  # such data is often packed bits
        if style is Style.REPEATED:
            value = self.draw(Parameter(dtype, ()), self.choose(BASE_STYLES))
            return np.full(shape, value)
        if style in (Style.COMPARANDS, Style.BOUNDARIES):
            specials = _get_boundaries(dtype) if style is Style.BOUNDARIES else None
            if specials is None:
                comparands = [self.choose(self.comparands or [(0, 0)]) for _ in range(8)]
                specials = np.array([self.get_neighbor(dtype, *pair) for pair in comparands])
            values = self.draw(parameter, self.choose(BASE_STYLES))
            fraction = self.choose([0.02, 0.3]) if is_array else 0.3 if shape else 1
            return self.mix(values, specials, fraction)
        if not is_float:
            return np.asarray(self._draw_integers(style, shape)).astype(dtype)
        values = self._draw_floats(style, shape, dtype)
        if parameter.is_matrix and style in CONSERVATIVE_STYLES:
            values = values / 4 + np.eye(shape[-2], shape[-1])  # keeps what it transforms in range
        return np.asarray(values).astype(dtype)

    def _draw_integers(self, style: Style, shape: tuple[int, ...]) -> Any:
        integers = self.random.integers
        match style:
            case Style.POSITIVE:
                return integers(1, 5, shape)
            case Style.PACKED if not self.integer_limit:
                return integers(0, 4, shape) << 16 | integers(0, 4, shape)
            case Style.WIDE | Style.PACKED:
                return integers(8, 41, shape)
            case Style.SPARSE:
                return integers(0, 3, shape)
            case Style.TIES:
                return integers(0 if self.integer_limit else -4, 9, shape)
            case Style.LARGE if self.random.random() < 0.4:
                return integers(41, self.integer_limit or 300, shape)
            case Style.LARGE:  # sizes are usually multiples of a power of two
                shifts = integers(2, 4 if self.integer_limit else 9, shape)
                return integers(1, 5, shape) << shifts
        return integers(0, 2**64, shape, np.uint64)

    def _draw_floats(self, style: Style, shape: tuple[int, ...], dtype: str) -> Any:
        uniform = self.random.uniform
        match style:
            case Style.POSITIVE:
                return uniform(0.1, 1, shape)
            case Style.WIDE | Style.PACKED:
                return uniform(-2, 2, shape)
            case Style.SPARSE:
                return uniform(0, 0.5, shape) * (uniform(0, 1, shape) < 0.6)
            case Style.TIES:
                return self.random.integers(-4, 7, shape) / 2
            case Style.LARGE:
                return uniform(-0.5, 1, shape) * 10 ** uniform(0, 3, shape)
        exponent_limit = self.choose([12, np.finfo(dtype).maxexp - 2])
        magnitudes = 2 ** uniform(-exponent_limit, exponent_limit, shape)
        return magnitudes * self.random.choice([-1, 1], shape)


def _get_boundaries(dtype: str) -> Data:
    if dtype.startswith("float"):
        maximum, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
        numbers = [0, -0.0, 1, -1, maximum, -maximum, tiny, np.inf, -np.inf, np.nan, np.nan]
        return np.array(numbers, dtype)
    sign_bit = 1 << 8 * np.dtype(dtype).itemsize - 1
    numbers = [0, 1, 2**64 - 1, 2**64 - 2, sign_bit, sign_bit - 1, sign_bit + 1, 255, 65536]
    return np.array(numbers, np.uint64).astype(dtype)
