"""Runs both versions on one input, and decides whether the original defines a difference."""

from collections.abc import Iterator
from functools import cache, reduce
from itertools import chain

from gpubuild.difftest.fuzzer import Fuzzer
from gpubuild.difftest.harnesses.protocol import Harness, Version
from gpubuild.difftest.outputs import (
    Mismatches,
    Outputs,
    count_written_numbers,
    describe_mismatch,
    describe_output,
    find_mismatches,
    remove_mismatches,
)
from gpubuild.difftest.parameters import Inputs
from gpubuild.difftest.spirv.probe import Violation

_RERUN_COUNT = 6
_UNDEFINED_OUTPUTS = "has results that depend on undefined values or on a race"


class UndefinedInputError(Exception):
    """The original module has no defined result for an input. The message is the reason."""


class InputCase:
    """Call `find_difference` first: it sets the attributes."""

    def __init__(self, harness: Harness, fuzzer: Fuzzer, inputs: Inputs, tolerance: float) -> None:
        self.harness, self.inputs = harness, inputs
        self._fuzzer, self._tolerance = fuzzer, tolerance
        self.observe = cache(lambda version: harness.observe(version, inputs))
        self.mismatches: Mismatches = {}  # including the undefined ones
        self.has_racing_mismatch = False
        self.written_count = 0  # of defined outputs

    def find_difference(self) -> str | None:
        """Describe a defined difference. Raise `UndefinedInputError` if nothing is defined."""
        harness, inputs = self.harness, self.inputs
        if harness.needs_guard:
            if violation := self.observe(Version.BEFORE).violation:
                raise UndefinedInputError(violation.describe())
            if violation := self.observe(Version.AFTER).violation:
                self._require_defined()
                if any(harness.find_undefined_outputs(inputs)) or any(
                    harness.find_racing_outputs(inputs)
                ):
                    raise UndefinedInputError(_UNDEFINED_OUTPUTS)
                return f"it now {violation.describe()}"
        expected, actual = (harness.run(version, inputs) for version in Version)
        self.mismatches = find_mismatches(expected, actual, self._tolerance)
        if self.mismatches and (confirmed := self._confirm_mismatches(expected)):
            self._require_defined()
            return describe_mismatch(confirmed, expected, actual)
        initial = harness.get_initial_outputs(inputs)
        self.written_count = count_written_numbers(initial, expected, self.mismatches)
        if self.mismatches and not self.written_count:
            raise UndefinedInputError(_UNDEFINED_OUTPUTS)
        return None

    def find_lost_initialization(self) -> str | None:
        """A driver often supplies the very value that is no longer stored, such as 0."""
        harness, inputs = self.harness, self.inputs
        masks = list(harness.find_uninitialized_outputs(inputs))
        for index, mask in enumerate(masks):
            if mask and not harness.find_undefined_behavior(inputs):
                unreliable_masks = chain(
                    harness.find_undefined_outputs(inputs), harness.find_racing_outputs(inputs)
                )
                mask = reduce(remove_mismatches, unreliable_masks, mask)
                for _ in range(_RERUN_COUNT * bool(mask)):  # only a race changes the mask
                    repeated = list(harness.find_uninitialized_outputs(inputs))[index]
                    mask = remove_mismatches(mask, remove_mismatches(mask, repeated))
                if mask:
                    return f"{describe_output(mask)} now depends on an uninitialized value"
        return None

    def find_observable_errors(self) -> list[bool]:
        """Return whether each small error in the changed values alters a defined output."""
        masks = self.harness.find_affected_outputs(self.inputs)
        defined = [remove_mismatches(mask, self.mismatches) for mask in masks]
        if any(defined):
            for undefined in self.harness.find_undefined_outputs(self.inputs):
                defined = [remove_mismatches(mask, undefined) for mask in defined]
        return list(map(bool, defined))

    def _confirm_mismatches(self, expected: Outputs) -> Mismatches:
        """Return the mismatches that are reproducible, and that the original defines."""
        harness, inputs, tolerance = self.harness, self.inputs, self._tolerance
        remaining = self.mismatches

        def find_unreliable_outputs() -> Iterator[Mismatches]:
            yield from harness.find_undefined_outputs(inputs)
            for _ in range(_RERUN_COUNT):
                yield find_mismatches(expected, harness.run(Version.BEFORE, inputs), tolerance)
                actual = harness.run(Version.AFTER, inputs)
                yield remove_mismatches(remaining, find_mismatches(expected, actual, tolerance))
            # What remains is reproducible, so the pass may be its cause even where there is a race.
            for mask in harness.find_racing_outputs(inputs):
                self.has_racing_mismatch |= not remove_mismatches(remaining, mask)
                yield mask
            # Where the original amplifies a small error, it amplifies a permitted one too.
            for _ in range(_RERUN_COUNT * bool(tolerance)):
                perturbed = self._fuzzer.perturb(inputs, min(tolerance / 8, 1e-3) + 2e-7)
                if (
                    not harness.needs_guard
                    or not harness.observe(Version.BEFORE, perturbed).violation
                ):
                    yield find_mismatches(
                        expected, harness.run(Version.BEFORE, perturbed), tolerance
                    )

        for mask in find_unreliable_outputs():
            if not (remaining := remove_mismatches(remaining, mask)):
                break
        return remaining

    def _require_defined(self) -> None:
        if reason := self.harness.find_undefined_behavior(self.inputs):
            is_race = reason != Violation.DIVERGENT_BARRIER.describe()
            self.has_racing_mismatch = is_race and bool(self.mismatches)
            raise UndefinedInputError(reason)
