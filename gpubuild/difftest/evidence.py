"""Collects what the inputs have exercised, and decides whether equal results mean "the same"."""

from collections import Counter

from gpubuild.difftest.harnesses.protocol import Version
from gpubuild.difftest.input_case import InputCase
from gpubuild.difftest.messages import ComparisonResult, Outcome
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.probe import Violation


class Evidence:
    """About `changes`, from inputs that revealed no difference."""

    def __init__(self, changes: Changes) -> None:
        self._changes, self._required = changes, changes.required_points
        self._reached = set[int](), set[int]()
        self._undefined_reasons = Counter[str]()
        self._observed_errors = set[int]()
        self._has_compared = self._has_written = self._has_racing_mismatch = False
        self.is_observable = not changes.roots
        self.has_excluded_races = not changes.removes_barrier

    @property
    def is_complete(self) -> bool:
        is_covered = all(self._required[version] <= self._reached[version] for version in Version)
        return is_covered and self._has_written and self.is_observable and self.has_excluded_races

    @property
    def has_reached_change(self) -> bool:
        required = self._required[Version.BEFORE]
        return not required or not required.isdisjoint(self._reached[Version.BEFORE])

    def add_defined_case(self, case: InputCase) -> None:
        self._has_compared = True
        self._has_written |= case.written_count > 0
        self._has_racing_mismatch |= case.has_racing_mismatch

    def add_undefined_case(self, case: InputCase, reason: str) -> None:
        self._undefined_reasons[reason] += 1
        self._has_racing_mismatch |= case.has_racing_mismatch
        is_endless = case.harness.needs_guard and (
            Violation.ITERATION_LIMIT in case.observe(Version.BEFORE).violation
        )
        if not is_endless and not self._required[Version.AFTER] <= self._reached[Version.AFTER]:
            # Code that a pass adds to handle an undefined case has no defined input.
            self._reached[Version.AFTER].update(case.observe(Version.AFTER).points)

    def add_coverage(self, case: InputCase) -> bool:
        """Return True if `case` reached new code."""
        is_new = False
        for version, reached in zip(Version, self._reached, strict=True):
            is_new |= not case.observe(version).points <= reached
            reached |= case.observe(version).points
        return is_new

    def add_observability(self, case: InputCase) -> bool:
        """Return True if `case` is the first in which one of the injected errors is observable."""
        results, old_count = case.find_observable_errors(), len(self._observed_errors)
        self._observed_errors |= {index for index, result in enumerate(results) if result}
        self.is_observable = len(self._observed_errors) == len(results)
        return len(self._observed_errors) > old_count

    def summarize(self) -> ComparisonResult:
        if not self._has_compared:
            reason = "".join(reason for reason, _ in self._undefined_reasons.most_common(1))
            detail = f"the original is undefined for every input that was tried: it {reason}"
            return ComparisonResult(Outcome.NOT_RUN, detail)
        if not self._has_written:
            detail = "with the inputs that were tried, it writes nothing, or only NaN"
            return ComparisonResult(Outcome.NOT_RUN, detail)
        detail = self._describe_missing_evidence()
        return ComparisonResult(Outcome.UNTESTED if detail else Outcome.SAME, detail)

    def _describe_missing_evidence(self) -> str:
        changes = self._changes
        if self._has_racing_mismatch and not changes.is_empty:
            return "results differed, but only where invocations of the original race"
        if unreached := [
            changes.fingerprints[version].points[index]
            for version in Version
            for index in sorted(self._required[version] - self._reached[version])
        ]:
            location = next((f", first at {p.location}" for p in unreached if p.location), "")
            counts = f"{len(unreached)} of the {sum(map(len, self._required))}"
            return f"no input reached {counts} blocks and cases that the pass affected{location}"
        if not self.has_excluded_races:
            return "the pass removed a barrier, and each run raced already or had too many accesses"
        if change := changes.unobservable_change:
            return f"the pass {change}, whose effect depends on the device or on the pipeline"
        if not self.is_observable:
            location = next((f" at {root.location}" for root in changes.roots if root.location), "")
            return f"the value that the pass changed{location} affected no output, with any input"
        return ""
