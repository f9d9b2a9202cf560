"""Runs both versions of a Vulkan shader, plain and instrumented."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from gpubuild.difftest.devices.vulkan import VulkanDevice
from gpubuild.difftest.devices.workload import Binding, Data, Descriptor, Results, Workload
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.harnesses.protocol import Harness, Observation, Version
from gpubuild.difftest.harnesses.resources import Interface, Resources
from gpubuild.difftest.harnesses.stages import STAGES
from gpubuild.difftest.outputs import Mismatches, Outputs, find_mismatches
from gpubuild.difftest.parameters import Inputs, is_count
from gpubuild.difftest.spirv import guards, poison, races, value_profile
from gpubuild.difftest.spirv.array_poison import poison_arrays
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.perturbation import perturb_roots
from gpubuild.difftest.spirv.probe import Probe, Violation, Word
from gpubuild.ir.spirv import Op

# For each invocation. The second is for a shader whose loops are long with any input; it is below
# 65,535, where lavapipe silently ends a loop.
_ITERATION_LIMITS = 2048, 60000
_MAX_LOG_SITES = 256  # beyond it, compiling the access log can take a driver minutes
_ITERATION_FACTOR = 16  # by which a pass may multiply the iterations


def _create_poison_settings(integer: int, number: float) -> dict[Word, int]:
    bits = int(np.float32(number).view(np.uint32))
    return {Word.IS_POISONED: 1, Word.POISON_INTEGER: integer % 2**32, Word.POISON_FLOAT: bits}


_POISON_SETTINGS = [
    _create_poison_settings(*values)
    for values in ((0, 0), (1, 0.625), (-1, -37.5), (0x12345, 1e4), (2, math.nan))
]
# Small, so that they propagate only where a subtle error would.
_PERTURBATION_SETTINGS = [_create_poison_settings(sign, sign / 16) for sign in (1, -1)]


def _find_set_bits(words: Data) -> frozenset[int]:
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    return frozenset(np.flatnonzero(bits).tolist())


class ShaderHarness(Harness):
    def __init__(
        self,
        device: VulkanDevice,
        interfaces: Sequence[Interface],
        changes: Changes,
        description: str,
        timeout: float,
    ) -> None:
        self._device, self._interfaces, self._changes = device, interfaces, changes
        before, after = interfaces
        self._resources = Resources(before, after)
        self._stage = STAGES[before.entry.stage](before, after, self._resources)
        if not device.features.supports(self._stage.required_feature, before.entry.stage):
            raise CannotRunError(f"it needs the feature {self._stage.required_feature}")
        self._is_compute = before.entry.stage == "compute"
        self._has_barrier = any(version.module.find({Op.ControlBarrier}) for version in interfaces)
        self._probe_key = 0, self._resources.free_binding_number
        self._iteration_limit, self._has_terminated = _ITERATION_LIMITS[0], False
        self._workload: tuple[Inputs, Workload] | None = None
        self._plain_modules = [self._stage.encode(version.module) for version in interfaces]
        self._get_access_log = cache(self._create_access_log)
        self.needs_guard = False
        self.is_race_free = not (self._has_barrier and changes.removes_barrier)
        self._guarded_modules = [self._create_guarded_module(version) for version in Version]
        self.parameters = [*self._resources.parameters, *self._stage.parameters]
        self.description = description
        self._session = device.open_session(before.entry.name, timeout)

    def close(self) -> None:
        self._session.close()

    def get_initial_outputs(self, inputs: Inputs) -> Outputs:
        results = self._resources.get_initial_results(self._get_workload(inputs).bindings)
        return self._decode(results | self._stage.get_initial_results())

    def run(self, version: Version, inputs: Inputs) -> Outputs:
        return self._decode(self._run(self._plain_modules[version], inputs)[0])

    def observe(self, version: Version, inputs: Inputs) -> Observation:
        _, words = self._run(
            self._guarded_modules[version], inputs, self._get_limit_setting(version)
        )
        violation = Violation(int(words[Word.VIOLATIONS]))
        if version is Version.BEFORE:
            if violation == Violation.ITERATION_LIMIT and not self._has_terminated:
                self._iteration_limit, self._has_terminated = _ITERATION_LIMITS[1], True
                observation = self.observe(version, inputs)
                if observation.violation:
                    self._iteration_limit = _ITERATION_LIMITS[0]
                return observation
            self._has_terminated = True
        if self._is_compute and self._has_barrier and not violation:
            size = math.prod(self._get_workgroup_size(version))
            hashes = words[Word.BARRIER_HASHES : Word.RECORDS]
            hashes = hashes[: len(hashes) // size * size].reshape(-1, size)
            if (hashes != hashes[:, :1]).any():
                violation = Violation.DIVERGENT_BARRIER
        word_count = len(self._changes.fingerprints[version].points) // 32 + 1
        return Observation(
            _find_set_bits(words[Word.COVERAGE :][:word_count]),
            violation,
            _find_set_bits(words[Word.VALUE_RANGES : Word.COVERAGE]),
            bool(words[Word.HAS_UNDEFINED_VALUE]),
        )

    def find_undefined_behavior(self, inputs: Inputs) -> str | None:
        # `find_racing_outputs` masks a race between two writes more precisely.
        for variable, kind in self._find_hazards(Version.BEFORE, inputs)[0]:
            if kind is not races.HazardKind.WRITE_WRITE:
                return f"accesses {variable} so that {kind.value}"
        return None

    def find_undefined_outputs(self, inputs: Inputs) -> Iterator[Mismatches]:
        return self._find_sensitive_outputs(self._poisoned_module, inputs, _POISON_SETTINGS)

    def find_uninitialized_outputs(self, inputs: Inputs) -> Iterator[Mismatches]:
        module, settings = self._uninitialized_module, _POISON_SETTINGS[1:3]
        return self._find_sensitive_outputs(module, inputs, settings, Version.AFTER)

    def find_racing_outputs(self, inputs: Inputs) -> Iterator[Mismatches]:
        if self._is_compute:
            yield from self._find_sensitive_outputs(
                self._poisoned_module, inputs, [{Word.IS_REVERSED: 1}]
            )

    def find_affected_outputs(self, inputs: Inputs) -> Iterator[Mismatches]:
        return self._find_sensitive_outputs(self._perturbed_module, inputs, _PERTURBATION_SETTINGS)

    def _find_sensitive_outputs(
        self,
        module: bytes,
        inputs: Inputs,
        variations: Sequence[dict[Word, int]],
        version: Version = Version.BEFORE,
    ) -> Iterator[Mismatches]:
        """Yield the outputs of `module` that change with each of the settings in `variations`."""
        limit = self._get_limit_setting(version)
        baseline = self._decode(self._run(module, inputs, limit)[0])
        for settings in variations:
            results, words = self._run(module, inputs, limit | settings)
            if words[Word.VIOLATIONS]:  # an index or a loop bound changed
                yield {name: np.ones(v.shape, bool) for name, (v, _) in baseline.items()}
            else:
                yield find_mismatches(baseline, self._decode(results), 0)

    def find_new_race(self, inputs: Inputs) -> str | None:
        if not (self._has_barrier and self._changes.may_add_race):
            return None
        hazards, is_complete = self._find_hazards(Version.AFTER, inputs)
        has_read_race = any(hazard.kind is races.HazardKind.READ_WRITE for hazard in hazards)
        self.is_race_free = is_complete and not has_read_race
        if not hazards:
            return None
        old_hazards, is_complete = self._find_hazards(Version.BEFORE, inputs)
        variables = self._get_access_log(Version.BEFORE)[0].variable_names
        variables -= {hazard.variable for hazard in old_hazards}
        descriptions = (f"in {name}, {kind.value}" for name, kind in hazards if name in variables)
        return min(descriptions, default=None) if is_complete else None

    def _find_hazards(self, version: Version, inputs: Inputs) -> tuple[set[races.Hazard], bool]:
        """Also return whether the log held every access."""
        if not self._is_compute:
            return set(), True
        log, module = self._get_access_log(version)
        if log.site_count > _MAX_LOG_SITES:
            return set(), False
        word_count = Word.RECORDS + (races.MAX_RECORDS + 1) * races.RECORD_WORDS
        _, words = self._run(module, inputs, word_count=word_count)
        return log.find_hazards(words), bool(words[Word.RECORD_COUNT] <= races.MAX_RECORDS)

    def _get_limit_setting(self, version: Version) -> dict[Word, int]:
        factor = _ITERATION_FACTOR if version is Version.AFTER else 1
        return {Word.ITERATION_LIMIT: self._iteration_limit * factor}

    def _get_workgroup_size(self, version: Version) -> tuple[int, ...]:
        return tuple(size or 1 for size in self._interfaces[version].entry.workgroup_size or ())

    def _create_probe(self, version: Version) -> Probe:
        module = self._interfaces[version].module
        return Probe(module, self._probe_key[1], self._get_workgroup_size(version))

    def _encode_bounded(self, probe: Probe, poisons_arrays: bool = False) -> bytes:
        """Limit the loops of `probe`, and return its module."""
        guards.add_iteration_limit(probe)
        if poisons_arrays:
            poison_arrays(probe)
        return self._stage.encode(probe.finish())

    def _create_guarded_module(self, version: Version) -> bytes:
        probe = self._create_probe(version)
        guards.add_bounds_checks(probe)
        if self._is_compute:
            guards.add_barrier_hashes(probe)
        has_loop = bool(probe.module.find({Op.LoopMerge}))
        self.needs_guard |= probe.has_bits(Word.VIOLATIONS) or has_loop or self._has_barrier
        if version is Version.BEFORE and not self._changes.is_empty:
            poison.report_undefined_integers(probe)
            if any(map(is_count, self._resources.parameters)):
                value_profile.add_value_profile(probe, self._changes.related_integers)
        guards.add_coverage(probe, self._changes.fingerprints[version].points)
        return self._encode_bounded(probe)

    @cached_property
    def _poisoned_module(self) -> bytes:
        probe = self._create_probe(Version.BEFORE)
        poison.poison_uninitialized_values(probe)
        poison.poison_undefined_results(probe)
        guards.add_bounds_checks(probe, poisons_reads=True)
        if self._is_compute:
            poison.add_reversed_schedule(probe)
        return self._encode_bounded(probe, poisons_arrays=True)

    @cached_property
    def _uninitialized_module(self) -> bytes:
        probe = self._create_probe(Version.AFTER)
        poison.poison_uninitialized_values(probe)
        guards.add_bounds_checks(probe)
        return self._encode_bounded(probe, poisons_arrays=True)

    @cached_property
    def _perturbed_module(self) -> bytes:
        probe = self._create_probe(Version.BEFORE)
        perturb_roots(probe, self._changes)
        guards.add_bounds_checks(probe)
        return self._encode_bounded(probe)

    def _create_access_log(self, version: Version) -> tuple[races.AccessLog, bytes]:
        probe = self._create_probe(version)
        log = races.AccessLog(probe, self._device.features.subgroup_size)
        return log, probe.finish().encode()

    def _get_workload(self, inputs: Inputs) -> Workload:
        if self._workload is None or self._workload[0] is not inputs:
            resources = self._resources
            workload = Workload(
                resources.create_bindings(inputs),
                push_constants=resources.pack_push_constants(inputs),
            )
            self._workload = inputs, self._stage.complete_workload(workload, inputs)
        return self._workload[1]

    def _run(
        self,
        module: bytes,
        inputs: Inputs,
        settings: Mapping[Word, int] = {},
        word_count: int = Word.RECORDS,
    ) -> tuple[Results, Data]:
        """Return the results and the probe buffer, which starts with `settings` and zeros."""
        words = np.zeros(word_count, np.uint32)
        words[list(settings)] = list(settings.values())
        workload, probe = self._get_workload(inputs), Binding("storage_buffer", [Descriptor(words)])
        workload = workload._replace(bindings={**workload.bindings, self._probe_key: probe})
        self._device.require_limits(workload)
        results = self._session.run(module, workload)
        return results, results[*self._probe_key, 0]

    def _decode(self, results: Results) -> Outputs:
        return self._resources.decode(results) | self._stage.decode(results)
