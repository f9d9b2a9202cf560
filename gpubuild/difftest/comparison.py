"""Searches for an input on which a pass changed a result that the original module defines."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack, closing

from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.evidence import Evidence
from gpubuild.difftest.fuzzer import Fuzzer
from gpubuild.difftest.harnesses.protocol import Harness, Version
from gpubuild.difftest.input_case import InputCase, UndefinedInputError
from gpubuild.difftest.messages import Comparison, ComparisonResult, Outcome
from gpubuild.difftest.parameters import Inputs
from gpubuild.difftest.sampler import Sampler
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.queries import Number, decode_numbers, find_compared_constants
from gpubuild.difftest.spirv.value_profile import compute_score

_IDENTICAL_SEED_COUNT = 4  # for modules that differ only in their ids
_EXTRA_SEED_FACTOR = 3  # while a change has not been reached
_MIN_SPECIALIZATIONS = 3
_SLICE_LENGTH = 48  # consecutive inputs for one specialization
_OBSERVABILITY_SEED = 8
_MAX_ROOTS = 4  # whose constants are tried as inputs
_HAZARD_INTERVAL = 8  # in seeds; looking for races and uninitialized values is slow
_STALL_FACTOR = 3  # times `seed_count`: the neighbors without a higher score that end the search
_EARLY_DEADLINE_SHARE = 0.4  # of the time, once the inputs have exercised the change
_CHANGED_POINT_SCORE, _APPROACH_POINT_SCORE, _OUTPUT_BIT_SCORE = 8, 3, 3
_MAX_OUTPUT_BITS = 11  # of the number of outputs written; more would only make runs slower


class Explorer:
    """Compares one entry point. It stops generating inputs at `deadline`, a monotonic time."""

    def __init__(
        self,
        comparison: Comparison,
        changes: Changes,
        seed_count: int,
        deadline: float,
    ) -> None:
        self._comparison, self._changes, self._evidence = comparison, changes, Evidence(changes)
        self._seed_count, self._deadline = seed_count, deadline
        self._early_deadline = (now := time.monotonic()) + (deadline - now) * _EARLY_DEADLINE_SHARE
        points = enumerate(changes.fingerprints[Version.BEFORE].points)
        self._distinguishing_points = {index for index, point in points if point.alternative}

    def compare(self, harnesses: Iterator[Harness]) -> ComparisonResult:
        """`harnesses` starts with the default specialization."""
        batch_size = 1 if self._changes.is_empty else _MIN_SPECIALIZATIONS
        for number, batch in enumerate(itertools.batched(harnesses, batch_size, strict=False)):
            with ExitStack() as stack:
                searches = deque(
                    self._search(stack.enter_context(closing(harness)), number * batch_size + index)
                    for index, harness in enumerate(batch)
                )
                if difference := self._interleave(searches):
                    return ComparisonResult(Outcome.DIFFERENT, difference)
            if self._evidence.is_complete or self._is_overdue():
                break
        return self._evidence.summarize()

    def _interleave(self, searches: deque[Iterator[str | None]]) -> str | None:
        """Advance the searches round-robin, since the default specialization may be degenerate."""
        while searches:
            search, count = searches.popleft(), 0
            for difference in itertools.islice(search, _SLICE_LENGTH):
                if difference or self._is_overdue():
                    return difference
                count += 1
            searches += [search] * (count == _SLICE_LENGTH)
        return None

    def _is_overdue(self) -> bool:
        return time.monotonic() > (
            self._early_deadline if self._evidence.is_complete else self._deadline
        )

    def _collect_constants(self) -> list[Number]:
        """Return the compared constants: those of one version only, then those in changed code."""
        changed: list[Number] = []
        constants: list[list[Number]] = []
        for fingerprint, indices in zip(
            self._changes.fingerprints, self._changes.required_points, strict=True
        ):
            module, points = fingerprint.module, fingerprint.points
            changed += find_compared_constants(module, {points[index].label for index in indices})
            constants.append(find_compared_constants(module, {point.label for point in points}))
        module = self._changes.fingerprints[Version.BEFORE].module
        for root in self._changes.roots[
            :_MAX_ROOTS
        ]:  # such as a loop's step, which a bound must exceed
            operands = (module.definitions[root.operands[n]] for n in module.get_id_indices(root))
            changed[:0] = [n for value in operands for n in decode_numbers(module, value)]
        before, after = map(Counter, constants)
        return [*(after - before), *(before - after), *changed, *before]

    def _search(self, harness: Harness, index: int) -> Iterator[str | None]:
        """Test one input at a time, and yield its difference, if any. `index` 0 is the default."""
        is_default = index == 0
        sampler = Sampler(
            [*self._collect_constants(), *harness.constants],
            # A tolerance bounds rounding errors, which overflow and cancellation make unbounded.
            allows_extreme_floats=not self._comparison.tolerance,
            integer_limit=harness.integer_limit,
            stream=index,
        )
        fuzzer = Fuzzer(harness.parameters, sampler, self._comparison.is_conservative)
        count = self._seed_count if is_default else max(self._seed_count // 3, 1)
        try:
            for seed, inputs in enumerate(self._generate_inputs(fuzzer, count, is_default)):
                case = InputCase(harness, fuzzer, inputs, self._comparison.tolerance)
                difference = self._test(case, fuzzer, seed)
                yield difference and f"with seed {seed}{harness.description}, {difference}"
        except CannotRunError:
            if is_default:
                raise

    def _generate_inputs(self, fuzzer: Fuzzer, count: int, is_default: bool) -> Iterator[Inputs]:
        """Yield `count` or more independent inputs, then neighbors while their score rises."""
        required_count = min(count, _IDENTICAL_SEED_COUNT) if self._changes.is_empty else count
        seeds = itertools.count()
        for seed in itertools.islice(seeds, count * _EXTRA_SEED_FACTOR if is_default else count):
            if seed >= required_count and self._evidence.is_complete:
                break
            yield fuzzer.generate(seed)
            if seed >= required_count and fuzzer.can_optimize:
                break
        while fuzzer.can_optimize and fuzzer.stall_count < self._get_stall_limit():
            if self._changes.is_empty and self._evidence.is_complete:
                break
            yield fuzzer.generate_neighbor(next(seeds))

    def _get_stall_limit(self) -> int:
        """While no changed code has run, another specialization is the likelier way to reach it."""
        return self._seed_count * (_STALL_FACTOR if self._evidence.has_reached_change else 1)

    def _test(self, case: InputCase, fuzzer: Fuzzer, seed: int) -> str | None:
        """Return the difference that `case` reveals, or else record its coverage."""
        evidence = self._evidence
        try:
            if difference := case.find_difference():
                return difference
        except UndefinedInputError as error:
            evidence.add_undefined_case(case, str(error))
            return None
        finally:
            if case.mismatches:
                fuzzer.add_priority_input(case.inputs)
        evidence.add_defined_case(case)
        if self._changes.is_empty:
            return None
        is_new = False
        if case.harness.needs_guard or fuzzer.can_optimize or not evidence.is_complete:
            is_new |= evidence.add_coverage(case)
        if fuzzer.can_optimize:
            is_new |= self._guide_search(case, fuzzer)
        # This takes another pipeline, which an early difference would make unnecessary.
        if not evidence.is_observable and seed >= min(_OBSERVABILITY_SEED, self._seed_count - 1):
            is_new |= evidence.add_observability(case)
        if is_new:
            fuzzer.add_to_corpus(case.inputs)
        return self._find_hazard(case) if is_new or seed % _HAZARD_INTERVAL == 0 else None

    def _guide_search(self, case: InputCase, fuzzer: Fuzzer) -> bool:
        """Return True if `case` is the new best."""
        if not self._distinguishing_points.isdisjoint(case.observe(Version.BEFORE).points):
            fuzzer.add_priority_input(case.inputs)
        score = self._compute_score(case)
        is_better = score > fuzzer.best_score
        if is_better and case.harness.find_undefined_behavior(case.inputs):
            return False  # colliding addresses would hide any difference
        fuzzer.update_best(case.inputs, score)
        return is_better

    def _find_hazard(self, case: InputCase) -> str | None:
        """Look for a difference that the driver's schedule or its initial memory may hide."""
        changed = self._changes.required_points[Version.BEFORE]
        if changed and changed.isdisjoint(case.observe(Version.BEFORE).points):
            return None
        if race := case.harness.find_new_race(case.inputs):
            return f"it now has a data race: {race}"
        self._evidence.has_excluded_races |= case.harness.is_race_free
        return case.find_lost_initialization()

    def _compute_score(self, case: InputCase) -> int:
        """Estimate how likely an input like that of `case` is to reveal a wrong change."""
        observation = case.observe(Version.BEFORE)
        changed_count = len(observation.points & self._changes.required_points[Version.BEFORE])
        score = compute_score(observation.value_ranges)
        score += _APPROACH_POINT_SCORE * len(observation.points & self._changes.approach_points)
        score += _CHANGED_POINT_SCORE * changed_count
        score += _OUTPUT_BIT_SCORE * min(case.written_count.bit_length(), _MAX_OUTPUT_BITS)
        return score if observation.has_undefined_value else score + score // 4
