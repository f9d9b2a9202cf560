"""Creates a harness for each specialization of a Vulkan shader that the device can run."""

import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from gpubuild import ir
from gpubuild.difftest.devices.vulkan import VulkanDevice
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.harnesses.resources import Interface
from gpubuild.difftest.harnesses.shader import ShaderHarness
from gpubuild.difftest.harnesses.stages import STAGES
from gpubuild.difftest.spirv import queries
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.module import Module
from gpubuild.difftest.spirv.queries import Number
from gpubuild.ir import codecs
from gpubuild.ir.spirv.constants import ConstantEvaluator
from gpubuild.reflection import EntryPoint, Reflection, SpecConstant, reflect

_MAX_SPECIALIZATIONS, _MAX_ATTEMPTS = 8, 32
_MAX_ARRAY_LENGTH = 1 << 16
_MIN_TILE_SIZE = 4
_WORKGROUP_SIZES = 32, 16, 64
# A shader with such a constant is defined only if the application sets it to the device's size.
_SUBGROUP_SIZE_NAME = re.compile(r"(subgroup|warp|wave)_?size|warp", re.IGNORECASE)


def create_shader_harnesses(
    device: VulkanDevice, changes: Changes, timeout: float
) -> Iterator[ShaderHarness]:
    """Yield the harness with the default values first, then variations of them."""
    modules = [fingerprint.module for fingerprint in changes.fingerprints]
    interfaces, reflection = _specialize(device, modules, {})
    yield ShaderHarness(device, interfaces, changes, "", timeout)
    count = 1
    constants, entry = reflection.spec_constants, interfaces[0].entry
    for values in _vary_constants(constants, entry, modules[0], device.features.subgroup_size):
        names = {constant.id: constant.name for constant in reversed(constants)}
        assignments = (f"{names[id] or f'constant {id}'} = {value}" for id, value in values.items())
        with suppress(CannotRunError):
            specialized, _ = _specialize(device, modules, values)
            description = " and " + ", ".join(assignments)
            harness = ShaderHarness(device, specialized, changes, description, timeout)
            harness.constants = list(values.values())
            yield harness
            count += 1
        if count == _MAX_SPECIALIZATIONS:
            break


def _vary_constants(
    constants: Sequence[SpecConstant], entry: EntryPoint, module: Module, subgroup_size: int
) -> Iterator[dict[int, Number]]:
    """Yield distinct values by constant id: first for the sizes, then the counts, all, and some."""
    generator = random.Random(0)
    comparands = queries.find_specialization_comparands(module)
    comparands += queries.find_compared_constants(module, {block.label for block in module.blocks})
    small_integers = [int(n) for n in comparands if isinstance(n, int) and 0 <= n <= 64]
    switch_cases = queries.find_specialization_cases(module)
    # Several constants may share an id, such as a size and the workgroup size. The named one wins.
    defaults = {constant.id: constant for constant in reversed(constants)}
    size_ids = [id for id in entry.workgroup_size_ids or () if id in defaults]

    def choose_value(constant: SpecConstant, attempt: int) -> Number:
        default = constant.default or 0
        if _SUBGROUP_SIZE_NAME.fullmatch(constant.name):
            return subgroup_size
        if constant.id in size_ids:
            sizes = _WORKGROUP_SIZES if constant.id == size_ids[0] else (2, 1, 4)
            return generator.choice(sizes) if attempt > 1 else default if default > 1 else sizes[0]
        if cases := switch_cases.get(constant.id):
            return cases[attempt % len(cases)]
        if constant.scalar == "bool":
            return not default
        if constant.scalar.startswith("float"):
            return generator.choice([default + 0.5, default * 2 + 1, default / 2 - 0.25])
        is_power_of_two = default >= _MIN_TILE_SIZE and int(default).bit_count() == 1
        options = [default * 2, default // 2] if is_power_of_two else [default + 1]
        if attempt > 2 and not is_power_of_two:
            options += [abs(default - 1), 0, *generator.choices(small_integers or [2], k=3)]
        return generator.choice(options)

    def is_varied(constant: SpecConstant, attempt: int) -> bool:
        if constant.id in size_ids or _SUBGROUP_SIZE_NAME.fullmatch(constant.name):
            return True
        if attempt == 1:  # a count of 1 disables loops and remainders, and tile sizes must agree
            return "int" in constant.scalar and (constant.default or 0) < _MIN_TILE_SIZE
        return attempt == 2 or (attempt > 2 and generator.random() < 0.5)

    previous: list[dict[int, Number]] = [{}]
    for attempt in range(_MAX_ATTEMPTS * bool(defaults)):
        varied = (
            constant for _, constant in sorted(defaults.items()) if is_varied(constant, attempt)
        )
        values = {constant.id: choose_value(constant, attempt) for constant in varied}
        changed_ids = {c.id for c in constants if values.get(c.id, c.default) != c.default}
        if (values := {id: values[id] for id in sorted(changed_ids)}) not in previous:
            previous.append(values)
            yield values


def _specialize(
    device: VulkanDevice, modules: Sequence[Module], values: Mapping[int, Number]
) -> tuple[list[Interface], Reflection]:
    """Return the interface of each of `modules` with `values`, and the first one's reflection."""
    interfaces, reflections = [], []
    for module in map(Module.copy, modules):
        queries.specialize(module, values)
        queries.disable_unrolling(module)
        if not device.features.supports("StorageImageReadWithoutFormat", "compute"):
            queries.declare_image_formats(module)
        decoded = codecs.read("spirv", module.encode())
        evaluator = ConstantEvaluator()
        arrays = (
            node for node in decoded.globals if isinstance(node, ir.ArrayType) and node.length
        )
        lengths = (evaluator.evaluate_scalar(array.length) or 0 for array in arrays if array.length)
        if values and not all(0 < length <= _MAX_ARRAY_LENGTH for length in lengths):
            raise CannotRunError("the specialization makes an array length invalid")
        reflections.append(reflection := reflect(decoded))
        _require_support(device, decoded, reflection.entry_points[0])
        interfaces.append(Interface(module.copy(), reflection.entry_points[0], reflection.structs))
    return interfaces, reflections[0]


def _require_support(device: VulkanDevice, module: ir.Module, entry: EntryPoint) -> None:
    if entry.stage not in STAGES:
        raise CannotRunError(f"its stage is {entry.stage}")
    if module.version > device.features.spirv_version:
        raise CannotRunError("it needs SPIR-V {}.{}".format(*module.version))
    for capability in module.capabilities:
        if not device.features.supports(capability, entry.stage):
            raise CannotRunError(f"it needs the capability {capability}")
    sizes = [size or 1 for size in entry.workgroup_size or ()]
    device.require_limit("maxComputeWorkGroupInvocations", math.prod(sizes))
    for axis, size in enumerate(sizes):
        device.require_limit("maxComputeWorkGroupSize", size, axis)
    shared_size = module.semantics.get_default_shared_size(module.entry_points[0].function)
    device.require_limit("maxComputeSharedMemorySize", shared_size or 0)
