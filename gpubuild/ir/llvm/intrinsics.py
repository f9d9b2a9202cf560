"""The names of the GPU vocabulary as OpenCL built-ins, LLVM intrinsics and GenISA intrinsics."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from gpubuild.ir import gpu
from gpubuild.ir.builder.arithmetic import ArithmeticBuilder
from gpubuild.ir.function import Instruction
from gpubuild.ir.types import PointerType, Type, VectorType
from gpubuild.ir.values import Constant, Value

type Kind = type[Instruction]
GENISA = "llvm.genx.GenISA."
SYSTEM_VALUE = GENISA + "DCL.SystemValue"

# The builder emits the first name of each class.
_SAME_NAME = (
    gpu.Sin, gpu.Cos, gpu.Tan, gpu.Asin, gpu.Acos, gpu.Atan, gpu.Atan2, gpu.Exp, gpu.Exp2,
    gpu.Log, gpu.Log2, gpu.Sqrt, gpu.Floor, gpu.Ceil, gpu.Pow, gpu.Fma,
)  # fmt: skip
OPENCL: dict[Kind, list[str]] = {
    **{k: [p + k.__name__.lower() for p in ("", "native_", "half_")] for k in _SAME_NAME},
    gpu.Pow: ["pow", "powr", "native_powr", "half_powr"],
    gpu.InverseSqrt: ["rsqrt", "native_rsqrt", "half_rsqrt"],
    gpu.Abs: ["fabs"],
    gpu.RoundEven: ["rint"],
    gpu.Min: ["fmin", "min"],
    gpu.Max: ["fmax", "max"],
    gpu.Clamp: ["clamp"],
    gpu.Sample: ["read_imagef", "read_imageh", "read_imagei", "read_imageui"],
    gpu.GlobalId: ["get_global_id"],
    gpu.LocalId: ["get_local_id"],
    gpu.GroupId: ["get_group_id"],
    gpu.Barrier: ["barrier", "work_group_barrier"],
    gpu.Fence: ["mem_fence", "read_mem_fence", "write_mem_fence", "atomic_work_item_fence"],
    gpu.BlockLoad: ["intel_sub_group_block_read" + size for size in ("", "_ul", "_ui")],
    gpu.BlockStore: ["intel_sub_group_block_write" + size for size in ("", "_ul", "_ui")],
}

# For each GenISA texture read, the number of operands before its coordinates.
_SAMPLES = {"": 0, "L": 1, "B": 1, "C": 1, "LC": 2, "BC": 2}
_GATHERS = {"": 0, "I": 0, "C": 1, "IC": 1, "L": 1, "B": 1, "LC": 2}
_OFFSET_GATHERS = {"PO": 0, "IPO": 0, "POC": 1, "ICPO": 1, "LPO": 1, "BPO": 1, "LCPO": 2}
_LEADING_OPERAND_COUNTS = {f"{GENISA}sample{form}ptr": count for form, count in _SAMPLES.items()}
_LEADING_OPERAND_COUNTS |= {
    f"{GENISA}gather4{form}ptr": n for form, n in (_GATHERS | _OFFSET_GATHERS).items()
}
INTRINSICS: dict[Kind, list[str]] = {
    **{kind: ["llvm." + kind.__name__.lower()] for kind in (*_SAME_NAME, gpu.RoundEven)},
    gpu.Abs: ["llvm.fabs"],
    gpu.Min: ["llvm.minnum"],
    gpu.Max: ["llvm.maxnum"],
    gpu.InverseSqrt: [GENISA + "rsq"],
    gpu.Fract: [GENISA + "frc"],
    gpu.Quiet: ["llvm.canonicalize"],
    gpu.DerivativeX: [GENISA + "GradientXfine", GENISA + "GradientX"],
    gpu.DerivativeY: [GENISA + "GradientYfine", GENISA + "GradientY"],
    gpu.ControlWordLoad: [GENISA + "ldmcsptr"],
    gpu.MultisampleLoad: [GENISA + "ldmsptr"],
    gpu.SampleReadBack: [GENISA + "RenderTargetReadSampleFreq"],
    gpu.SurfaceQuery: [GENISA + "readsurfacetypeandformat"],
    gpu.Sample: [name for name in _LEADING_OPERAND_COUNTS if "sample" in name],
    gpu.Gather: [name for name in _LEADING_OPERAND_COUNTS if "gather" in name],
    gpu.Barrier: [GENISA + "threadgroupbarrier"],
    gpu.Fence: [GENISA + "memoryfence"],
    gpu.Discard: [GENISA + "discard"],
    gpu.BlockLoad: [GENISA + "simdBlockRead"],
    gpu.BlockStore: [GENISA + "simdBlockWrite"],
}
# The system value that is each id's X. Y and Z follow it.
SYSTEM_VALUES: dict[Kind, int] = {gpu.GlobalId: 11, gpu.GroupId: 14, gpu.LocalId: 17}
# A kernel that came from OpenCL has implicit arguments instead.
R0_ARGUMENT, LOCAL_ID_ARGUMENT, R0_GROUP_ID = 0, 8, (1, 6, 7)

_BY_NAME = {n: kind for table in (OPENCL, INTRINSICS) for kind in table for n in table[kind]}
_MANGLED = re.compile(r"_Z(\d+)(.*)")
_OVERLOAD = re.compile(r"(\.(v\d+)?(p\d+\w*|[if]\d+|bf16|i1))+.*")
_LETTERS = {"f16": "Dh", "f32": "f", "f64": "d", "i32": "i", "u32": "j", "i64": "l", "u64": "m"}


def demangle(name: str) -> tuple[str, str]:
    """Return the base name and encoded parameters of the mangled `name`, or two empty strings."""
    match = _MANGLED.fullmatch(name)
    return (match[2][: int(match[1])], match[2][int(match[1]) :]) if match else ("", "")


def mangle(name: str, parameters: str) -> str:
    """Return the Itanium mangled form of `name` with the encoded `parameters`."""
    return f"_Z{len(name)}{name}{parameters}"


def encode_parameters(type: Type, count: int = 1) -> str:
    """Return the Itanium encoding of `count` parameters of `type`."""
    letter = _LETTERS[repr(type.scalar)]
    if isinstance(type, VectorType):
        return f"Dv{type.count}_{letter}" + "S_" * (count - 1)
    return letter * count


def overload(name: str, *types: Type) -> str:
    """Return the intrinsic `name` with a suffix for each of its overloaded `types`."""
    for type in types:
        if isinstance(type, PointerType):
            name += f".p{type.llvm[len('ptr addrspace(') : -1] or 0}"
        else:
            lanes = f"v{type.count}" if isinstance(type, VectorType) else ""
            name += f".{lanes}{'f' if type.is_float else 'i'}{type.width}"
    return name


@cache
def base_name(callee: str) -> str:
    """Return `callee` without its mangling or overload suffixes. Other names are unchanged."""
    return demangle(callee)[0] or (_OVERLOAD.sub("", callee) if callee[:5] == "llvm." else callee)


def intrinsic(
    builder: ArithmeticBuilder, callee: str, result: Type, *operands: Value
) -> Instruction:
    """Insert at `builder` a call to the full name `callee` on `operands`, of type `result`.

    Returns the call, which has its `gpu` class if there is one.
    """
    return builder.insert(create_call(callee, result, operands))


def create_call(callee: str, type: Type, operands: Sequence[Value]) -> Instruction:
    """Return a call to `callee`, with its `gpu` class if there is one."""
    built_in, parameters = demangle(callee)
    name = base_name(callee) if built_in or callee.startswith("llvm.") else ""
    kind = _BY_NAME.get(name, Instruction)
    number = operands[0].bits if operands and isinstance(operands[0], Constant) else None
    if name == SYSTEM_VALUE:
        for candidate, first in SYSTEM_VALUES.items():
            if number is not None and first <= number < first + 3:
                kind, number = candidate, number - first
                break
    elif kind in (gpu.Min, gpu.Max, gpu.Clamp) and not type.is_float:
        kind = Instruction
    elif built_in and "ocl_image" in parameters and "ocl_sampler" not in parameters:
        kind = Instruction  # a texel fetch, not a sample
    call = kind("call", type, operands)
    call.callee = callee
    if isinstance(call, gpu.WorkItemId):
        call._dimension = number
    elif isinstance(call, gpu.TextureRead) and built_in:
        call.coordinate_indices = range(2, 3)
    elif isinstance(call, gpu.TextureRead):
        # The texture and its sampler come before three offsets, and a gather's channel.
        call.image_index = len(operands) - 5 - isinstance(call, gpu.Gather)
        axes = 2 if "PO" in name else 3
        call.coordinate_indices = range(
            _LEADING_OPERAND_COUNTS[name], _LEADING_OPERAND_COUNTS[name] + axes
        )
    return call


def find_substrings(triggers: Iterable[Kind | str]) -> list[str]:
    """Return strings of which a module contains one if `Function.find(*triggers)` matches."""
    substrings = []
    for trigger in triggers:
        if isinstance(trigger, str):
            substrings.append(trigger)
            continue
        substrings += [SYSTEM_VALUE] * any(issubclass(kind, trigger) for kind in SYSTEM_VALUES)
        for name, kind in _BY_NAME.items():
            if issubclass(kind, trigger):
                substrings.append(name if name.startswith("llvm.") else mangle(name, ""))
    return substrings
