"""Generates seeded inputs: ordinary values, boundary values, and mutations guided by feedback."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpubuild.difftest.devices.workload import Data
from gpubuild.difftest.parameters import Choice, Inputs, Parameter, is_count, is_data
from gpubuild.difftest.sampler import BASE_STYLES, CONSERVATIVE_STYLES, Sampler, Style

_SWEEP_CYCLES = 6
_MINIMAL_SEED = 5


class Fuzzer:
    """With `is_conservative`, it generates only small, ordinary inputs."""

    def __init__(
        self, parameters: Sequence[Parameter | Choice], sampler: Sampler, is_conservative: bool
    ) -> None:
        self._parameters, self._sampler = parameters, sampler
        self._is_conservative = is_conservative
        self._counts = [p for p in parameters if isinstance(p, Parameter) and is_count(p)]
        self._corpus: list[Inputs] = []
        self._priority_inputs: list[Inputs] = []
        self._mutated_counts: list[Parameter] = []  # in the latest neighbor
        self._effective_counts: list[Parameter] = []  # whose mutation has raised the score
        self._best_inputs: list[Inputs] = []  # the first and the latest with `best_score`
        self.best_score, self._sweep_count = -1, 0
        self.stall_count = 0  # neighbors since the score last rose

    @property
    def can_optimize(self) -> bool:
        """Whether there are counts, whose consistent values random inputs rarely hit."""
        return bool(self._counts) and not self._is_conservative

    def add_to_corpus(self, inputs: Inputs) -> None:
        """Make `inputs`, which reached new code, a starting point for mutations."""
        self._corpus.append(inputs)

    def add_priority_input(self, inputs: Inputs) -> None:
        """Record `inputs` with an undefined or internal difference; a neighbor may expose it."""
        self._priority_inputs.append(inputs)

    def update_best(self, inputs: Inputs, score: int) -> None:
        """A tie moves the search too, so that it crosses plateaus."""
        if score > self.best_score:
            self._best_inputs, self.best_score, self.stall_count = [inputs], score, 0
            self._effective_counts += self._mutated_counts
        elif score == self.best_score:
            self._best_inputs[1:] = [inputs]

    def generate(self, seed: int) -> Inputs:
        sampler, draw = self._sampler, self._sampler.draw
        sampler.set_seed(seed)
        if self._is_conservative or seed < len(CONSERVATIVE_STYLES):
            style = CONSERVATIVE_STYLES[seed % len(CONSERVATIVE_STYLES)]
            return {p: draw(p, style, is_default=True) for p in self._parameters}
        if seed == _MINIMAL_SEED:
            return {parameter: self._draw_minimal(parameter) for parameter in self._parameters}
        if seed % 16 == 6:
            return {
                p: draw(p, Style.BOUNDARIES if is_data(p) else Style.POSITIVE)
                for p in self._parameters
            }
        if seed % 4 == 3 and not sampler.integer_limit and self._counts:
            return self._generate_large_problem()
        if seed % 3 == 1 and self._sweep_count < _SWEEP_CYCLES * len(sampler.comparands):
            return self._sweep()
        if seed % 3 and self._corpus:
            recent_count = sampler.choose([2, len(self._corpus)])
            return self._mutate(sampler.choose(self._corpus[-recent_count:]))
        base_style = sampler.choose(BASE_STYLES)
        shared_style = sampler.choose([None, None, Style.BOUNDARIES, Style.BITS])
        deviating = self._select_parameters(sampler.choose([0.15, 0.4, 1.0]))
        # Extreme integer settings mostly make the run undefined, so they are rarer.
        keeps_counts = sampler.random.random() < 0.6
        inputs = {}
        for parameter in self._parameters:
            deviates = parameter in deviating and not (keeps_counts and is_count(parameter))
            style = (shared_style or sampler.choose(list(Style))) if deviates else base_style
            inputs[parameter] = draw(parameter, style)
        return inputs

    def generate_neighbor(self, seed: int) -> Inputs:
        """Return a mutation of the best input, of a priority input or of one from the corpus."""
        sampler, best = self._sampler, self._best_inputs or [self.generate(_MINIMAL_SEED)]
        sampler.set_seed(seed)
        self.stall_count, self._mutated_counts = self.stall_count + 1, []
        sources = [best, best, best[-1:], self._priority_inputs[-8:], self._corpus]
        inputs = dict(sampler.choose(sampler.choose([source for source in sources if source])))
        for _ in range(sampler.choose([1, 1, 2, 2, 3, 5])):
            if sampler.random.random() < 0.3:
                others = [p for p in self._parameters if not is_count(p)] or self._parameters
                parameter = sampler.choose(others)
                inputs[parameter] = sampler.draw(parameter, sampler.choose(list(Style)))
            else:
                counts = sampler.choose([self._counts, self._effective_counts or self._counts])
                self._mutated_counts.append(parameter := sampler.choose(counts))
                inputs[parameter] = self._mutate_count(inputs[parameter], inputs)
        return inputs

    def perturb(self, inputs: Inputs, relative_change: float) -> Inputs:
        """Return `inputs` with each float changed by `relative_change`, up or down."""
        perturbed = dict(inputs)
        for parameter, values in inputs.items():
            if isinstance(parameter, Parameter) and values.dtype.kind == "f":
                factors = 1 + relative_change * self._sampler.random.choice([-1, 1], values.shape)
                perturbed[parameter] = (values * factors).astype(values.dtype)
        return perturbed

    def _select_parameters(self, rate: float) -> list[Parameter | Choice]:
        """Return each parameter with the probability `rate`, and at least one if there is any."""
        selected = [p for p in self._parameters if self._sampler.random.random() < rate]
        return selected or [self._sampler.choose(self._parameters) for _ in self._parameters[:1]]

    def _draw_minimal(self, parameter: Parameter | Choice) -> Any:
        """Counts are 1 and other integers 0 or 1, which almost any shader defines."""
        values = self._sampler.draw(parameter, Style.POSITIVE, is_default=True)
        if isinstance(parameter, Choice) or parameter.dtype.startswith("float"):
            return values
        return np.ones_like(values) if is_count(parameter) else values % 2

    def _generate_large_problem(self) -> Inputs:
        """Make a few counts exceed a workgroup. The rest stay small, as they may be strides."""
        choose, random = self._sampler.choose, self._sampler.random
        style, rate = choose([Style.POSITIVE, Style.WIDE]), choose([0.1, 0.25, 0.5])
        inputs: Inputs = {}
        for parameter in self._parameters:
            if isinstance(parameter, Parameter) and is_count(parameter):
                is_large = random.random(parameter.shape) < rate
                large = random.integers(513, 2600, parameter.shape)
                small = random.integers(1, choose([2, 3, 6]), parameter.shape)
                inputs[parameter] = np.where(is_large, large, small).astype(parameter.dtype)
            else:
                inputs[parameter] = self._sampler.draw(parameter, style)
        return inputs

    def _mutate(self, original: Inputs) -> Inputs:
        """Change a few parameters of `original`."""
        sampler, inputs = self._sampler, dict(original)
        for parameter in self._select_parameters(sampler.choose([1, 2, 4]) / max(len(inputs), 1)):
            if is_count(parameter) and sampler.random.random() < 0.5:
                inputs[parameter] = self._mutate_count(inputs[parameter], inputs)
            else:
                inputs[parameter] = sampler.draw(parameter, sampler.choose(list(Style)))
        return inputs

    def _mutate_count(self, values: Data, inputs: Inputs) -> Data:
        """Change one element of `values`, to a number that is typical of a size or a stride."""
        choose, values = self._sampler.choose, np.array(values)
        index = choose(range(values.size))
        number = int(values.flat[index])
        others = [int(choose(np.ravel(inputs[choose(self._counts)]).tolist())) for _ in range(3)]
        shift = choose([0, 8, 8, 16, 16, 24])
        constant, step = choose(self._sampler.comparands or [(0, 0)])
        number = choose(
            [
                *[choose([0, 1, 1, 2, 3, 4, 5, 7])] * 3,
                choose([number + 1, abs(number - 1)]),
                choose([number * 2, number * 3, number // 2]),
                *[(1 << choose(range(3, 13))) + choose([0, 0, 1, 3])] * 2,
                choose(range(8, 300)),
                math.prod(others[: choose([1, 2, 2, 3])]),  # a stride is a product of sizes
                int(constant) + step,
                number & ~(0xFF << shift) | choose(range(13)) << shift,  # a field of a packed word
                choose([number, 12]) * 0x01010101 % 2**32,
            ]
        )
        limit = self._sampler.integer_limit
        values.flat[index] = np.uint64(number % (limit + 1 if limit else 2**64)).astype(
            values.dtype
        )
        return values

    def _sweep(self) -> Inputs:
        """Put the next comparand into many parameters at once, since its source is unknown."""
        sampler = self._sampler
        cycle, index = divmod(self._sweep_count, len(sampler.comparands))
        self._sweep_count += 1
        constant, step = sampler.comparands[index]
        inputs = dict(sampler.choose(self._corpus)) if self._corpus else self.generate(0)
        rate = 1 if cycle == 0 and len(inputs) <= 8 else sampler.choose([0.25, 0.5, 0.75])
        for parameter in self._select_parameters(rate):
            if isinstance(parameter, Choice):
                inputs[parameter] = sampler.draw(parameter, Style.POSITIVE)
            elif parameter.is_matrix:  # the identity lets the comparand through
                identity = np.eye(parameter.shape[-2], parameter.shape[-1], dtype=parameter.dtype)
                inputs[parameter] = np.broadcast_to(identity, parameter.shape)
            elif isinstance(constant, float) == parameter.dtype.startswith("float"):
                value = sampler.get_neighbor(parameter.dtype, constant, step)
                fraction = 0.3 if is_data(parameter) else max(rate, 0.5)
                inputs[parameter] = sampler.mix(inputs[parameter], np.array([value]), fraction)
        return inputs
