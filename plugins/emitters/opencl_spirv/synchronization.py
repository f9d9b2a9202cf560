"""Lowers atomics, fences and barriers.

LLVM's back end drops or confuses the order and scope of most C11 atomics, takes a barrier's memory
scope for its execution scope, and leaves several of these built-ins as undefined functions.
"""

import operator
import re

from gpubuild.api import ShaderError
from gpubuild.ir import I32, VOID, Builder, Constant, Value, constant, int_type
from gpubuild.ir.spirv import Op, enums

from .calls import BuiltinCall, Lowering
from .placeholders import Operation

# The values of OpenCL C's memory_order and memory_scope.
_RELAXED, _ACQUIRE, _RELEASE, _ACQUIRE_RELEASE, _SEQUENTIAL = 0, 2, 3, 4, 5
_WORKGROUP, _DEVICE, _SUBGROUP = 1, 2, 4
_SCOPES = (
    enums.Scope.Invocation,
    enums.Scope.Workgroup,
    enums.Scope.Device,
    enums.Scope.CrossDevice,
    enums.Scope.Subgroup,
)
_PACKED_SCOPES = sum(scope << 4 * index for index, scope in enumerate(_SCOPES))
_FENCE_ORDERS = {
    "mem_fence": _ACQUIRE_RELEASE, "read_mem_fence": _ACQUIRE, "write_mem_fence": _RELEASE,
}  # fmt: skip
_INTEGER_OPCODES = {
    "load": Op.AtomicLoad, "store": Op.AtomicStore, "exchange": Op.AtomicExchange,
    "xchg": Op.AtomicExchange, "add": Op.AtomicIAdd, "sub": Op.AtomicISub, "or": Op.AtomicOr,
    "xor": Op.AtomicXor, "and": Op.AtomicAnd, "min": Op.AtomicSMin, "max": Op.AtomicSMax,
    "inc": Op.AtomicIIncrement, "dec": Op.AtomicIDecrement,
}  # fmt: skip
_UNSIGNED_OPCODES = {"min": Op.AtomicUMin, "max": Op.AtomicUMax}
_FLOAT_OPCODES = {"add": Op.AtomicFAddEXT, "min": Op.AtomicFMinEXT, "max": Op.AtomicFMaxEXT}
_OPERATORS = {"and": operator.and_, "or": operator.or_, "shl": operator.lshift}
_OPERATORS |= {"lshr": operator.rshift}


def _compute(builder: Builder, op: str, a: Value | int, b: Value | int) -> Value:
    """Build `a op b`, as a constant if possible: drivers expect constant scopes and semantics."""
    left, right = (constant(I32, x) if isinstance(x, int) else x for x in (a, b))
    if isinstance(left, Constant) and isinstance(right, Constant):
        return constant(
            I32, _OPERATORS[op](left.bits, right.bits % 32 if "sh" in op else right.bits)
        )
    return builder.binary(op, left, right)


def _convert_scope(builder: Builder, scope: Value | int) -> Value:
    shifted = _compute(builder, "lshr", _PACKED_SCOPES, _compute(builder, "shl", scope, 2))
    return _compute(builder, "and", shifted, 0xF)


def _convert_order(builder: Builder, order: Value | int) -> Value:
    """SPIR-V's bit for each order other than relaxed is `1 << order - 1`."""
    return _compute(builder, "lshr", _compute(builder, "shl", 1, order), 1)


def _convert_fence(builder: Builder, flags: Value, order: Value | int) -> Value:
    """Return the memory semantics for the CLK_*_MEM_FENCE `flags` and `order`."""
    local_and_global = _compute(builder, "shl", _compute(builder, "and", flags, 3), 8)
    image = _compute(builder, "shl", _compute(builder, "and", flags, 4), 9)
    storage = _compute(builder, "or", local_and_global, image)
    return _compute(builder, "or", storage, _convert_order(builder, order))


def _lower_barrier(call: BuiltinCall) -> Value | None:
    flags, *scope = call.operands
    is_subgroup = call.name == "sub_group_barrier"
    if not (is_subgroup or scope) and isinstance(flags, Constant):
        return None
    execution_scope = _SUBGROUP if is_subgroup else _WORKGROUP
    return call.emit(
        Operation(Op.ControlBarrier, has_result=False),
        VOID,
        _convert_scope(call.builder, execution_scope),
        _convert_scope(call.builder, scope[0] if scope else execution_scope),
        _convert_fence(call.builder, flags, _SEQUENTIAL),
    )


def _lower_fence(call: BuiltinCall) -> Value:
    flags, *explicit = call.operands
    order, scope = explicit or (_FENCE_ORDERS[call.name], _WORKGROUP)
    return call.emit(
        Operation(Op.MemoryBarrier, has_result=False),
        VOID,
        _convert_scope(call.builder, scope),
        _convert_fence(call.builder, flags, order),
    )


def _lower_get_fence(call: BuiltinCall) -> Value:
    semantics = call.emit(Operation(Op.GenericPtrMemSemantics), I32, *call.operands)
    return call.builder.binary("and", call.builder.binary("lshr", semantics, 8), 3)


def _create_atomic(opcode: int, value: Value, *capabilities: tuple[int, str]) -> Operation:
    if value.type.width == 64:
        capabilities += ((enums.Capability.Int64Atomics, ""),)
    if value.type.width == 16:
        raise ShaderError("OpenCL SPIR-V output does not support atomic_half")
    return Operation(opcode, opcode != Op.AtomicStore, True, capabilities)


def _lower_atomic(call: BuiltinCall) -> Value:
    """Lower a load, a store or a read-modify-write, of OpenCL C 1.2 or of C11."""
    builder, kind = call.builder, re.sub(r"^atom(ic)?_(fetch_)?|_explicit$", "", call.name)
    value_count = int(kind not in ("load", "inc", "dec"))
    pointer, *rest = call.operands
    values, explicit = rest[:value_count], rest[value_count:]
    # The defaults for OpenCL C 1.2 are those of the Khronos translator.
    defaults = (_SEQUENTIAL, _DEVICE) if "_Atomic" in call.parameters else (_RELAXED, _WORKGROUP)
    arguments: list[Value | int] = [*explicit, *defaults[len(explicit) :]]
    data = values[0] if values else call.instruction
    opcode, capabilities = _INTEGER_OPCODES[kind], []
    if data.type.is_float and kind in ("add", "sub", "min", "max"):
        if kind == "sub":
            kind, values = "add", [builder.cast("fneg", data, data.type)]
        family, extension = ("Add", "add") if kind == "add" else ("MinMax", "min_max")
        capability = getattr(enums.Capability, f"AtomicFloat{data.type.width}{family}EXT")
        capabilities.append((capability, f"SPV_EXT_shader_atomic_float_{extension}"))
        opcode = _FLOAT_OPCODES[kind]
    elif re.match(r"P(U3AS\d)?V?(U7_Atomic)?[jm]", call.parameters):
        opcode = _UNSIGNED_OPCODES.get(kind, opcode)
    order, scope = _convert_order(builder, arguments[0]), _convert_scope(builder, arguments[1])
    operation = _create_atomic(opcode, data, *capabilities)
    return call.emit(operation, call.type, pointer, scope, order, *values)


def _lower_compare_exchange(call: BuiltinCall) -> Value:
    """Lower the strong and the weak form, both as strong: SPIR-V 1.4 removed the weak one."""
    builder = call.builder
    pointer, expected_pointer, desired, *explicit = call.operands
    arguments: list[Value | int] = [
        *explicit,
        *(_SEQUENTIAL, _SEQUENTIAL, _DEVICE)[len(explicit) :],
    ]
    success, failure = (_convert_order(builder, order) for order in arguments[:2])
    if isinstance(success, Constant) and isinstance(failure, Constant):
        # SPIR-V requires the order on success to include the order on failure.
        bits = success.bits | failure.bits
        if bits == enums.MemorySemantics.Acquire | enums.MemorySemantics.Release:
            bits = enums.MemorySemantics.AcquireRelease
        success = constant(I32, 1 << bits.bit_length() >> 1)
    integer = int_type(desired.type.width, True)
    if desired.type.is_float:  # the instruction compares integers only
        desired = builder.bitcast(desired, integer)
    expected = builder.load(expected_pointer, integer)
    operands = pointer, _convert_scope(builder, arguments[2]), success, failure, desired, expected
    previous = call.emit(_create_atomic(Op.AtomicCompareExchange, desired), integer, *operands)
    is_equal = builder.compare(previous, "==", expected)
    # After a success, another work-item may already own the memory of `expected`.
    builder.branch(is_equal)[1].store(previous, expected_pointer)
    return is_equal


LOWERINGS: dict[str, Lowering] = {
    "(work_group_|sub_group_)?barrier": _lower_barrier,
    "(read_|write_)?mem_fence|atomic_work_item_fence": _lower_fence,
    "get_fence": _lower_get_fence,
    r"atomic_(load|store|exchange|fetch_[a-z]+)(_explicit)?": _lower_atomic,
    "atom(ic)?_(xchg|inc|dec|min|max)": _lower_atomic,
    r"atomic_compare_exchange_\w+": _lower_compare_exchange,
}
