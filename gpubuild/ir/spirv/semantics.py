"""What Vulkan SPIR-V's operations mean to an analysis."""

import re
from collections.abc import Iterator
from functools import cache

from gpubuild.ir import semantics
from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.layout import (
    LengthEvaluator,
    get_constant_length,
    get_explicit_size,
    get_type_size,
)
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import Effect, Input, Launch, Scope, Semantics, SharedMemory, origin
from gpubuild.ir.spirv import enums
from gpubuild.ir.spirv.constants import ConstantEvaluator
from gpubuild.ir.spirv.enums import BuiltIn, ExecutionMode
from gpubuild.ir.spirv.opcodes import PREFIX
from gpubuild.ir.types import U32, ArrayType, PointerType
from gpubuild.ir.values import Aggregate, Constant, Global, Literal, Value, Variable, constant

_BOOL_SIZE = 4
BUILT_INS = {
    BuiltIn.NumWorkgroups: semantics.PER_DISPATCH,
    BuiltIn.WorkgroupId: semantics.PER_WORKGROUP,
    BuiltIn.LocalInvocationId: semantics.LOCAL_ID,
    BuiltIn.GlobalInvocationId: semantics.GLOBAL_ID,
    BuiltIn.LocalInvocationIndex: semantics.LOCAL_INDEX,
    BuiltIn.SubgroupSize: semantics.PER_DISPATCH,
    BuiltIn.NumSubgroups: semantics.PER_DISPATCH,
    BuiltIn.SubgroupId: semantics.PER_SUBGROUP,
    BuiltIn.SubgroupLocalInvocationId: semantics.LANE,
    BuiltIn.DrawIndex: semantics.PER_WORKGROUP,
    BuiltIn.DeviceIndex: semantics.PER_WORKGROUP,
}
_EFFECTS = {
    Effect.OTHER: r"GLSL.std.450.(Modf|Frexp|Interpolate.*)",
    Effect.NONE: r"GLSL.*|.*AccessChain.*|(Composite|Vector|Matrix|Bit|Is(?!Helper)|Convert[FSU]).*"
    r"|Copy(Object|Logical)|Transpose|(Sampled)?Image|ImageTexelPointer|QuantizeToF16|[SF]Mod"
    r"|OuterProduct|[SU]*Dot(AccSat)?|IAddCarry|ISubBorrow|.MulExtended|Any|All|Select|Shift.*"
    r"|.Convert|FmaKHR|ImageSparseTexelsResident",
    Effect.CONSTANT: r"ArrayLength|ImageQuery(Size|SizeLod|Levels|Samples)",
    Effect.READ: r"Image(Sparse)?(Sample.*|Fetch|Read|(Dref)?Gather)|ImageQueryLod"
    r"|GroupNonUniformBallot(Find.SB|BitExtract)",
    Effect.VOTE: r"(GroupNonUniform|Subgroup)(All|Any|AllEqual|Ballot|BroadcastFirst"
    r"|FirstInvocation)(KHR)?",
    Effect.SHUFFLE: r"GroupNonUniform(Broadcast|Shuffle)|SubgroupReadInvocationKHR",
}
_REDUCTION = re.compile(r"GroupNonUniform(.(Add|Mul|Min|Max)|Bitwise.*|Logical.*|BallotBitCount)")


@cache
def get_effect(name: str) -> Effect:
    matching = (effect for effect, pattern in _EFFECTS.items() if re.fullmatch(pattern, name))
    return next(matching, Effect.OTHER)


def get_execution_modes(
    module: Module, function: Function | None, *modes: int
) -> Iterator[list[Value]]:
    """Yield the operands of each of `modes` on the entry point `function`, or on any if None."""
    for spelling, operands in module.directives:
        if spelling.startswith("ExecutionMode"):
            entry, mode, *parameters = operands
            if _get_number(mode) in modes and function in (entry, None):
                yield parameters


def get_workgroup_size(module: Module, function: Function) -> tuple[Value, ...]:
    """Return the three constants that set the workgroup size of `function`, or else ()."""
    models = [entry.model for entry in module.entry_points if entry.function is function]
    if any(model.startswith(("GLCompute", "Task", "Mesh")) for model in models):
        # A constant decorated as WorkgroupSize overrides the execution mode.
        for node in module.globals:
            if node.decorations and node.get_decoration("BuiltIn") == BuiltIn.WorkgroupSize:
                match node:
                    case Aggregate(elements=size) | Global(operands=size):
                        return size
    modes = ExecutionMode.LocalSize, ExecutionMode.LocalSizeId
    for operands in get_execution_modes(module, function, *modes):
        return tuple(constant(U32, x.word) if isinstance(x, Literal) else x for x in operands)
    return ()


def _get_number(value: Value) -> int | None:
    if isinstance(value, Literal):
        return value.word
    return value.bits if isinstance(value, Constant) else None


class VulkanSemantics(Semantics):
    def _load_effect(self, load: Instruction) -> Effect:
        variable = origin(load.operands[0])
        if not (isinstance(variable, Variable) and isinstance(variable.type, PointerType)):
            return Effect.READ
        block = variable.type.pointee
        while isinstance(block, ArrayType):
            block = block.element
        is_read_only = variable.type.storage in (
            "Input",
            "Uniform",
            "UniformConstant",
            "PushConstant",
        )
        mutability = block.get_decoration("BufferBlock"), variable.get_decoration("Volatile")
        return Effect.CONSTANT if is_read_only and mutability == (None, None) else Effect.READ

    def _call_effect(self, call: Instruction, callee: str) -> Effect:
        name = callee.removeprefix(PREFIX)
        if _REDUCTION.fullmatch(name):  # unless it is a scan, or clustered
            effect = Effect.READ if name.endswith("BitCount") else Effect.VOTE
            return effect if _get_number(call.operands[1]) == 0 else Effect.OTHER
        return get_effect(name)

    def launch(self, function: Function) -> Launch | None:
        if all(entry.function is not function for entry in self.module.entry_points):
            return None
        size = get_workgroup_size(self.module, function)
        return Launch(tuple(map(_get_number, size))) if size else Launch()

    def inputs(self, value: Value) -> tuple[Input, ...] | None:
        if not (isinstance(value, Instruction) and value.op == "load"):
            return None
        pointer = value.operands[0]
        if not (isinstance(pointer.type, PointerType) and pointer.type.storage == "Input"):
            return None
        elements = BUILT_INS.get(origin(pointer).get_decoration("BuiltIn") or 0)
        match pointer:
            case _ if elements and (len(elements) == 1 or isinstance(pointer, Variable)):
                return elements
            case Instruction(operands=[_, _, Constant(bits=index)]) if elements and index < 3:
                return (elements[index],)
        return (Input(Scope.VARYING),)

    def waits_for_group(self, barrier: Instruction) -> bool:
        return _get_number(barrier.operands[0]) in (enums.Scope.Workgroup, None)

    def needs_derivatives(self, read: Instruction) -> bool:
        return str(read.callee).endswith("ImplicitLod")

    def keeps_denormals(self, operation: Instruction) -> bool:
        modes = get_execution_modes(self.module, None, ExecutionMode.DenormPreserve)
        return any(_get_number(width) == operation.type.width for (width,) in modes)

    def may_meet_nan(self, operation: Instruction) -> bool:
        return not (operation.get_decoration("FPFastMathMode") or 0) & enums.FPFastMathMode.NotNaN

    def alignment(self, access: Instruction) -> int:
        is_store = access.op == "store"
        match access.operands[1 + is_store :]:
            case [Literal(words=[mask]), *_] if mask & enums.MemoryAccess.Volatile:
                return 0
        return (access.operands[0] if is_store else access).type.width // 8 or 1

    def shared_memory(self, function: Function) -> SharedMemory:
        return _measure_shared_memory(function, get_constant_length)

    def get_default_shared_size(self, function: Function) -> int | None:
        return _measure_shared_memory(function, ConstantEvaluator().evaluate_scalar).size


def _measure_shared_memory(function: Function, get_length: LengthEvaluator) -> SharedMemory:
    types = [
        value.type.pointee
        for value in function.find_reachable()
        if isinstance(value.type, PointerType) and value.type.storage == "Workgroup"
    ]
    if is_explicit := any(type.get_decoration("Block") is not None for type in types):
        sizes = [get_explicit_size(type, get_length) for type in types]
    else:
        sizes = [get_type_size(type, _BOOL_SIZE, get_length) for type in types]
    combine = max if is_explicit else sum  # blocks alias each other
    return SharedMemory(None if None in sizes else combine([0, *filter(None, sizes)]), is_explicit)
