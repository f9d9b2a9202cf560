"""Lowers the OpenCL built-ins that LLVM's SPIR-V back end translates incorrectly."""

import re

from gpubuild import ir
from gpubuild.api import ShaderError
from gpubuild.ir import Value
from gpubuild.ir.llvm import mangle
from gpubuild.ir.spirv import Op, enums

from .calls import BuiltinCall, Lowering, build_element_pointer
from .placeholders import Operation

# The first CLK_ constant of each query. SPIR-V counts from 0, and the back end omits the addition.
FIRST_CHANNEL_ORDER = 0x10B0
_CHANNEL_QUERIES = {
    "get_image_channel_data_type": 0x10D0,
    "get_image_channel_order": FIRST_CHANNEL_ORDER,
}
_WIDTHS = {"c": 8, "h": 8, "s": 16, "t": 16, "Dh": 16, "i": 32, "j": 32, "f": 32}  # otherwise 64
_LOCAL_AND_GLOBAL_FENCE = 3


def _lower_all_or_any(call: BuiltinCall) -> Value:
    """They test the top bit of each element, but the back end passes the integers to OpAll."""
    builder = call.builder
    total, *others = builder.elements(call.operands[0])
    for element in others:
        total = builder.binary("and" if call.name == "all" else "or", total, element)
    return builder.convert(builder.compare(total, "<", 0), call.type)


def _lower_integer_dot(call: BuiltinCall) -> Value | None:
    """The back end translates these as the floating-point `dot`."""
    if not call.type.is_int:
        return None
    builder, packed = call.builder, re.search(r"packed_(\w\w)_", call.name)
    codes = re.findall(r"Dv4_([ch])", call.parameters)
    signs = packed[1] if packed else ["s" if code == "c" else "u" for code in (codes * 2)[:2]]
    factors = []
    for operand, sign in zip(call.operands[:2], signs, strict=True):
        if packed:
            operand = builder.cast("bitcast", operand, ir.vector(ir.int_type(8, True), 4))
        extension = "sext" if sign == "s" else "zext"
        factors.append(builder.cast(extension, operand, ir.vector(ir.I32, 4)))
    total, *others = builder.elements(builder.mul(*factors))
    for element in others:
        total = builder.add(total, element)
    if "acc_sat" in call.name:
        saturating_add = mangle("add_sat", "ii" if "s" in signs else "jj")
        return builder.call(saturating_add, call.type, total, call.operands[2])
    return total


def _lower_conversion(call: BuiltinCall) -> Value | None:
    """The back end lacks conversions to half and double, and mistranslates integer ones."""
    builder, (value,), is_signed = call.builder, call.operands, call.parameters[-1] in "casil"
    if value.type.is_float and value.type is call.type:  # OpFConvert needs different types
        return value
    if call.name.startswith(("convert_half", "convert_double")):
        opcode = Op.ConvertSToF if is_signed else Op.ConvertUToF
        mode = getattr(enums.FPRoundingMode, call.name[-3:].upper(), None)
        operation = Operation(Op.FConvert if value.type.is_float else opcode, rounding_mode=mode)
        return call.emit(operation, call.type, value)
    if call.type.is_float or value.type.is_float:
        return None
    source = ir.int_type(value.type.width, is_signed)
    target = ir.int_type(call.type.width, not call.name.startswith("convert_u"))
    value = builder.convert(value, source)
    if "_sat" in call.name:
        (minimum, maximum), (source_minimum, source_maximum) = map(_get_range, (target, source))
        value = builder.max(value, minimum) if minimum > source_minimum else value
        value = builder.min(value, maximum) if maximum < source_maximum else value
    # One element at a time, because the back end aborts on two consecutive vector resizes.
    elements = [
        builder.convert(builder.convert(element, target), call.type.scalar)
        for element in builder.elements(value)
    ]
    return builder.construct(call.type, elements) if len(elements) > 1 else elements[0]


def _get_range(type: ir.IntType) -> tuple[int, int]:
    minimum = -(1 << type.bits - 1) * type.signed
    return minimum, minimum + (1 << type.bits) - 1


def _lower_channel_query(call: BuiltinCall) -> Value:
    """The back end has no query for the order, so `apply_fixups` converts this one."""
    query = mangle("get_image_channel_data_type", call.parameters)
    result = call.builder.call(query, call.type, *call.operands)
    return call.builder.add(result, _CHANNEL_QUERIES[call.name])


def _lower_image_size(call: BuiltinCall) -> Value | None:
    """The fourth element for a 3D image must be 0, and the back end leaves it undefined."""
    if "image3d" not in call.parameters:
        return None
    size = call.builder.call(mangle(call.name, call.parameters), call.type, *call.operands)
    operands = size, ir.constant(ir.I32, 0), ir.constant(ir.I32, 3)
    return call.builder.insert(ir.Instruction("insertelement", call.type, operands))


def _lower_vector_access(call: BuiltinCall) -> None:
    """The back end mistypes a pointer to a global array, and strides an aligned half3 by 3."""
    offset, pointer = call.operands[-2:]
    is_padded = "a_half3" in call.name
    if is_padded or not isinstance(pointer, ir.Instruction | ir.Argument):
        data = call.instruction if call.name.startswith("vload") else call.operands[0]
        zero = ir.constant(offset.type, 0)
        element = ir.F16 if "half" in call.name else data.type.scalar
        index = call.builder.mul(offset, 4) if is_padded else zero
        first = build_element_pointer(call.builder, pointer, element, index)
        call.instruction.operands = (*call.operands[:-2], zero if is_padded else offset, first)


def _lower_ldexp(call: BuiltinCall) -> Value | None:
    """The back end does not broadcast a scalar exponent."""
    x, exponent = call.operands
    if not isinstance(x.type, ir.VectorType) or isinstance(exponent.type, ir.VectorType):
        return None
    exponents = call.builder.construct(x.type.with_scalar(ir.I32), [exponent] * x.type.count)
    callee = mangle("ldexp", f"{call.parameters[:-1]}Dv{x.type.count}_i")
    return call.builder.call(callee, call.type, x, exponents)


def _lower_half_image(call: BuiltinCall) -> Value:
    """The back end has only the `float` forms."""
    builder = call.builder
    if call.name == "read_imageh":
        callee, result = mangle("read_imagef", call.parameters), call.type.with_scalar(ir.F32)
        return builder.convert(builder.call(callee, result, *call.operands), ir.F16)
    *destination, color = call.operands
    callee = mangle("write_imagef", call.parameters.replace("Dh", "f"))
    return builder.call(callee, ir.VOID, *destination, builder.convert(color, ir.F32))


def _lower_async_copy(call: BuiltinCall) -> Value:
    """The back end mistypes the stride and the event, so the workgroup copies synchronously."""
    builder, (target, source, count, *stride, event) = call.builder, call.operands
    pointer_code = re.match(r"PU3AS(\d)(?:Dv(\d+)_)?(Dh|\w)", call.parameters)
    assert pointer_code
    address_space, length, scalar = pointer_code.groups()
    element: ir.Type = ir.int_type(_WIDTHS.get(scalar, 64), True)
    element = ir.vector(element, int(length.replace("3", "4"))) if length else element
    first, step = ir.constant(count.type, 0), ir.constant(count.type, 1)
    for dimension in (ir.constant(ir.U32, n) for n in range(3)):
        id, size = (
            builder.call(mangle(query, "j"), count.type, dimension)
            for query in ("get_local_id", "get_local_size")
        )
        first, step = builder.add(first, builder.mul(id, step)), builder.mul(step, size)
    loop = builder.branch(builder.compare(first, "<", count))[0].loop()
    body, index = loop.body, loop.carry(first)
    global_index = body.mul(index, stride[0]) if stride else index
    is_to_local = address_space == "3"
    source_index, target_index = (global_index, index) if is_to_local else (index, global_index)
    value = body.load(build_element_pointer(body, source, element, source_index), element)
    body.store(value, build_element_pointer(body, target, element, target_index))
    next_index = body.add(index, step)
    loop.repeat_if(body.compare(next_index, "<", count), {index: next_index})
    return event


def _lower_wait(call: BuiltinCall) -> Value:
    flags = ir.constant(ir.U32, _LOCAL_AND_GLOBAL_FENCE)
    return call.builder.call(mangle("barrier", "j"), ir.VOID, flags)


def _lower_printf(call: BuiltinCall) -> Value:
    """The back end aborts on most modules that have two calls."""
    format, *values = call.operands
    if getattr(format.type, "storage", None) != "UniformConstant":
        raise ShaderError("printf's format must be in the constant address space")
    character, zero = ir.int_type(8, True), ir.constant(ir.U32, 0)
    start = build_element_pointer(call.builder, format, character, zero)
    operation = Operation(Op.ExtInst, library_opcode=enums.OpenclOp.printf)
    return call.emit(operation, call.type, start, *values)


def _lower_intel_collective(call: BuiltinCall) -> Value:
    """These are the standard subgroup functions on 16-bit types, under another name."""
    callee = mangle(call.name.removeprefix("intel_"), call.parameters)
    return call.builder.call(callee, call.type, *call.operands)


LOWERINGS: dict[str, Lowering] = {
    "all|any": _lower_all_or_any,
    r"dot(_acc_sat)?(_4x8packed_\w+)?": _lower_integer_dot,
    r"convert_\w+": _lower_conversion,
    "|".join(_CHANNEL_QUERIES): _lower_channel_query,
    "get_image_dim": _lower_image_size,
    "(read|write)_imageh": _lower_half_image,
    r"v(load|store)\w*": _lower_vector_access,
    "ldexp": _lower_ldexp,
    "async_work_group(_strided)?_copy": _lower_async_copy,
    "wait_group_events": _lower_wait,
    "printf": _lower_printf,
    r"intel_sub_group_(broadcast|reduce_\w+|scan_\w+)": _lower_intel_collective,
}
