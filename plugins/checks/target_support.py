"""Refuses a module that needs a feature which its target lacks, or that exceeds its limits."""

import math
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from gpubuild.api import Artifact, Facts, ModuleCheck
from gpubuild.ir.spirv import Op, assemble, decode_words, instructions
from gpubuild.ir.spirv.enums import BuiltIn, Capability, Decoration, ExecutionMode, StorageClass

from .data_types import describe_type
from .declarations import Declarations, read_declarations

# Far above the `maxComputeSharedMemorySize` of any device, for a target that does not state it.
_MAX_SHARED_MEMORY_BYTES = 512 << 10
_MAX_PADDING = 31  # bytes before or after a struct's member
_LIMITED_VARIABLE = b"%s[\4\5]\0.{8}(?:%s|%s)" % (
    re.escape(assemble([Op.Variable])[:2]),
    re.escape(assemble([StorageClass.Workgroup])),
    re.escape(assemble([StorageClass.PushConstant])),
)
_WORKGROUP_SIZE_WORDS = (
    assemble([6 << 16 | Op.ExecutionMode]),
    assemble([6 << 16 | Op.ExecutionModeId]),
    assemble([Decoration.BuiltIn, BuiltIn.WorkgroupSize]),
)
_LLVM_NON_CODE = rb'"[^"]*"|;.*|^(?:declare|!).*|[%@][-\w.$]+'


class _Feature(NamedTuple):
    fact: str
    description: str
    capabilities: tuple[int, ...]
    llvm_type: bytes
    source_pattern: str


_FEATURES = (
    _Feature(
        "fp64", "64-bit floats", (Capability.Float64,), b"double",
        r"\b(?:double|float64_t|(?:d|f64)(?:vec|mat))[\dx]*\b",
    ),
    _Feature(
        "fp16", "16-bit float arithmetic", (Capability.Float16,), b"",
        r"\b(?:half|float16_t|f16vec|f16mat)[\dx]*\b",
    ),
    _Feature(
        "ray_tracing", "ray tracing",
        (Capability.RayTracingKHR, Capability.RayTracingNV, Capability.RayQueryKHR), b"",
        r"\b(?:[Rr]ayQuery|[Tt]raceRay|GL_\w+_ray_)",
    ),
    _Feature(
        "mesh_shaders", "mesh shaders", (Capability.MeshShadingEXT, Capability.MeshShadingNV), b"",
        r"_mesh_shader\b|\b(?:outputtopology|DispatchMesh)\b",
    ),
)  # fmt: skip


class TargetFeatures(ModuleCheck):
    """Refuse a module that needs a feature which the target lacks."""

    name = "target-features"
    formats = ("spirv", "llvm")
    uses_line_numbers = False

    def could_apply(self, module: bytes, facts: Facts) -> bool:
        return any(
            assemble([2 << 16 | Op.Capability, capability]) in module
            or (feature.llvm_type and feature.llvm_type in module)
            for feature in _FEATURES
            if facts.get(feature.fact) is False
            for capability in feature.capabilities
        )

    def check(self, artifact: Artifact) -> None:
        for feature in _FEATURES:
            if artifact.facts.get(feature.fact) is False and _uses_feature(artifact, feature):
                artifact.error(
                    f"it needs {feature.description}, which the target '{artifact.job.target}' "
                    f"lacks ({feature.fact} = false)",
                    *artifact.find_location(feature.source_pattern),
                )


def _uses_feature(artifact: Artifact, feature: _Feature) -> bool:
    if artifact.format == "llvm":
        code = re.sub(_LLVM_NON_CODE, b"", artifact.module, flags=re.MULTILINE)
        return bool(feature.llvm_type and re.search(rb"\b%s\b" % feature.llvm_type, code))
    words = decode_words(artifact.module)
    capabilities = takewhile(lambda span: span[0] == Op.Capability, instructions(words))
    return any(words[start + 1] in feature.capabilities for _, start, _ in capabilities)


class _Limit(NamedTuple):
    fact: str
    unit: str
    source_pattern: str


_PUSH_CONSTANTS = _Limit("max_push_constant_bytes", "bytes of push constants", r"push_constant\b")
_SHARED_MEMORY = _Limit(
    "max_shared_memory_bytes", "bytes of shared memory", r"\b(?:group)?shared\b"
)
_INVOCATIONS = _Limit(
    "max_workgroup_invocations", "invocations in a workgroup", r"(?i)\b(?:local_size_|numthreads)"
)


class TargetLimits(ModuleCheck):
    """Refuse a module that exceeds one of the target's `max_*` facts."""

    name = "target-limits"
    uses_line_numbers = False

    def could_apply(self, module: bytes, facts: Facts) -> bool:
        may_have_workgroup_size = any(words in module for words in _WORKGROUP_SIZE_WORDS)
        if not (may_have_workgroup_size or re.search(_LIMITED_VARIABLE, module, re.DOTALL)):
            return False
        declarations = read_declarations(module)
        has_limit = any(facts.get(limit.fact) is not None for limit in _LIMITS)
        if not has_limit:  # a size that is hard to evaluate is not worth reflecting for a warning
            return _MAX_SHARED_MEMORY_BYTES < _estimate_shared_memory(declarations) < math.inf
        return any(
            (maximum := _get_maximum(limit, facts)) is not None and estimate(declarations) > maximum
            for limit, estimate in _LIMITS.items()
        )

    def check(self, artifact: Artifact) -> None:
        for limit, amount, is_specialized in dict.fromkeys(_measure_usage(artifact)):
            maximum = _get_maximum(limit, artifact.facts)
            if maximum is None or amount <= maximum:
                continue
            message = f"it needs {amount} {limit.unit}"
            message += " with the default specialization constants" if is_specialized else ""
            if has_fact := artifact.facts.get(limit.fact) is not None:
                message += f", and the target '{artifact.job.target}' has {limit.fact} = {maximum}"
            else:
                message += ", which is more than any Vulkan device has"
            report = artifact.error if has_fact and not is_specialized else artifact.warning
            report(message, *artifact.find_location(limit.source_pattern))


def _get_maximum(limit: _Limit, facts: Facts) -> int | None:
    maximum: int | None = facts.get(limit.fact)
    return _MAX_SHARED_MEMORY_BYTES if maximum is None and limit is _SHARED_MEMORY else maximum


def _measure_usage(artifact: Artifact) -> Iterator[tuple[_Limit, int, bool]]:
    """Yield each limit, an entry point's use of it, and whether specialization can change that."""
    module = read_declarations(artifact.unstripped or artifact.module)
    is_specialized = _estimate_shared_memory(module, uses_defaults=False) == math.inf
    for entry in artifact.reflect().entry_points:
        for block in entry.push_constants:
            if block.used:
                yield _PUSH_CONSTANTS, block.offset + block.size, False
        yield _SHARED_MEMORY, entry.shared_memory_bytes or 0, is_specialized
        invocation_count = math.prod(size or 1 for size in entry.workgroup_size or ())
        has_ids = any(id is not None for id in entry.workgroup_size_ids or ())
        yield _INVOCATIONS, invocation_count, has_ids


# Upper bounds, which spare all but a suspect module from reflection


def _estimate_push_constants(module: Declarations) -> float:
    blocks = (v for v in module.variables if v.storage == StorageClass.PushConstant)
    return max((_estimate_extent(module, block.type) for block in blocks), default=0)


def _estimate_extent(module: Declarations, id: int) -> float:
    """Bound the size of the type `id`, which has an explicit layout."""
    match module.get_type(id):
        case [Op.TypeStruct, *members] if members:
            offset, last = max(
                (module.decorations[id, index].get(Decoration.Offset, 0), member)
                for index, member in enumerate(members)
            )
            return offset + _estimate_extent(module, last)
        case [Op.TypeArray, _, length]:
            stride = module.decorations[id].get(Decoration.ArrayStride, 1)
            return module.defaults.get(length, math.inf) * stride
    type = describe_type(module, id)
    return max(4, type.bits // 8) * 16 if type.columns > 1 else type.bits // 8 * type.count


def _estimate_shared_memory(module: Declarations, uses_defaults: bool = True) -> float:
    sizes: dict[int, float] = {}
    for id, (opcode, *operands) in module.types.items():
        if opcode == Op.TypeArray:
            length = module.defaults.get(operands[1]) if uses_defaults else module.get_length(id)
            stride = module.decorations[id].get(Decoration.ArrayStride)
            sizes[id] = (length or math.inf) * (stride or sizes.get(operands[0], math.inf))
        elif opcode == Op.TypeStruct:
            offsets = (
                module.decorations[id, i].get(Decoration.Offset, 0) for i in range(len(operands))
            )
            padded = (sizes.get(member, 8) + _MAX_PADDING for member in operands)
            sizes[id] = max(offsets, default=0) + sum(padded) + _MAX_PADDING
        else:
            type = describe_type(module, id)
            sizes[id] = (type.bits // 8 or 4) * (type.count + (type.count == 3)) * type.columns
    shared = (v for v in module.variables if v.storage == StorageClass.Workgroup)
    return sum(sizes.get(variable.type, math.inf) for variable in shared)


def _estimate_invocations(module: Declarations) -> float:
    sizes: list[list[float]] = []
    for mode, *operands in module.execution_modes:
        if mode == ExecutionMode.LocalSize:
            sizes.append(list(operands))
        elif mode == ExecutionMode.LocalSizeId:
            sizes.append([module.defaults.get(id, math.inf) for id in operands])
    for id, (_, *operands) in module.values.items():
        if module.decorations[id].get(Decoration.BuiltIn) == BuiltIn.WorkgroupSize:
            sizes.append([module.defaults.get(item, math.inf) for item in operands])
    return max(map(math.prod, sizes), default=0)


_LIMITS = {
    _PUSH_CONSTANTS: _estimate_push_constants,
    _SHARED_MEMORY: _estimate_shared_memory,
    _INVOCATIONS: _estimate_invocations,
}
