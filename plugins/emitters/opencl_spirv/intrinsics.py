"""Lowers the LLVM intrinsics that the optimizer creates and the SPIR-V back end mishandles."""

import math

from gpubuild.ir import Value, int_type
from gpubuild.ir.llvm import mangle

from .calls import BuiltinCall, Lowering

_INTEGER_CODES = {8: "hc", 16: "ts", 32: "ji", 64: "ml"}  # mangled: unsigned, signed


def _lower_canonicalize(call: BuiltinCall) -> Value:
    """SPIR-V has no such operation, and a driver would fold a multiplication by 1."""
    (x,) = call.operands
    return call.builder.select(call.builder.compare(x, "!=", x), math.nan, x)


def _lower_bit_reverse(call: BuiltinCall) -> Value:
    """OpBitReverse needs an extension, so swap ever larger groups of bits."""
    builder, (value,), width = call.builder, call.operands, call.type.width
    for size in (1 << n for n in range(width.bit_length() - 1)):
        mask = ((1 << width) - 1) // ((1 << size) + 1)  # the lower group of each pair
        lower = builder.binary("shl", builder.binary("and", value, mask), size)
        upper = builder.binary("and", builder.binary("lshr", value, size), mask)
        value = builder.binary("or", lower, upper)
    return value


def _lower_overflow(call: BuiltinCall) -> Value:
    """The back end omits the signed forms, and mistypes the result of the unsigned ones."""
    builder, is_signed = call.builder, call.name.startswith("llvm.s")
    a, b = (builder.convert(x, int_type(x.type.width, is_signed)) for x in call.operands)
    if "mul" in call.name:
        code = _INTEGER_CODES[a.type.width][is_signed]
        high = builder.call(mangle("mul_hi", code * 2), a.type, a, b)
        result = builder.mul(a, b)
        sign = builder.binary("ashr", result, a.type.width - 1) if is_signed else 0
        return builder.construct(call.type, [result, builder.compare(high, "!=", sign)])
    is_addition = "add" in call.name
    result = builder.add(a, b) if is_addition else builder.sub(a, b)
    overflow = builder.compare(result, "<" if is_addition else ">", a)
    if is_signed:  # a negative `b` moves the result the other way
        overflow = builder.compare(overflow, "!=", builder.compare(b, "<", 0))
    return builder.construct(call.type, [result, overflow])


LOWERINGS: dict[str, Lowering] = {
    r"llvm\.canonicalize\..*": _lower_canonicalize,
    r"llvm\.bitreverse\..*": _lower_bit_reverse,
    r"llvm\.[su](add|sub|mul)\.with\.overflow\.i(8|16|32|64)": _lower_overflow,
}
