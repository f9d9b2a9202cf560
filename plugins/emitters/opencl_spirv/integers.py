"""Rewrites integer operations on widths that SPIR-V lacks.

LLVM's optimizer creates them: i2 for a switch, or i65 for the closed form of a sum. Its back end
aborts on widths above 64, and widens the others without masking them.
"""

from gpubuild.api import ShaderError
from gpubuild.ir import (
    Builder,
    Constant,
    Function,
    Instruction,
    Type,
    Undef,
    Value,
    VectorType,
    constant,
    int_type,
)
from gpubuild.ir.analysis import Dominators
from gpubuild.ir.llvm import mangle

from .calls import build_element_pointer

_LEGAL_WIDTHS = (1, 8, 16, 32, 64)
_I8, _I64 = int_type(8, True), int_type(64, True)
_SIGNED_OPS = ("ashr", "sdiv", "srem", "sext", "sitofp")
_OVERFLOWING_OPS = ("add", "sub", "mul", "shl", "trunc", "load", "fptosi", *_SIGNED_OPS)
_EXACT_OPS = (
    "and", "or", "xor", "lshr", "udiv", "urem", "zext", "uitofp", "fptoui", "icmp", "select",
    "phi", "switch", "freeze",
)  # fmt: skip
type _Pair = tuple[Value, Value]  # low and high 64 bits


def _is_illegal(type: Type) -> bool:
    return type.is_int and type.width not in _LEGAL_WIDTHS


def _get_container(type: Type) -> Type:
    return int_type(next(n for n in _LEGAL_WIDTHS if n >= type.width), True)


def legalize_integers(function: Function) -> None:
    """Hold each narrow integer zero-extended in the next legal type, and split each wide one."""
    instructions = [i for block in Dominators(function).order for i in block.instructions]
    affected = {
        instruction: [value.type for value in instruction.operands]
        for instruction in instructions
        if any(_is_illegal(value.type) for value in (instruction, *instruction.operands))
    }
    pairs: dict[Value, _Pair] = {}
    split = []
    for instruction, operand_types in affected.items():
        types = [type for type in (instruction.type, *operand_types) if _is_illegal(type)]
        if any(isinstance(type, VectorType) or type.width > 128 for type in types):
            raise _create_error(instruction, types[0])
        if any(type.width > 64 for type in types):
            _split(instruction, operand_types, pairs)
            split.append(instruction)
        else:
            _promote(instruction, operand_types)
    for instruction in reversed(split):
        instruction.erase()


def _create_error(instruction: Instruction, type: Type) -> ShaderError:
    operation = instruction.callee or instruction.op
    return ShaderError(f"OpenCL SPIR-V has no {type.width}-bit integers, which '{operation}' uses")


def _resize(builder: Builder, value: Value, type: Type, extension: str = "zext") -> Value:
    if value.type.width == type.width:
        return value
    return builder.cast("trunc" if type.width < value.type.width else extension, value, type)


def _extend_sign(builder: Builder, value: Value, width: int) -> Value:
    unused_bits = value.type.width - width
    return builder.binary("ashr", builder.binary("shl", value, unused_bits), unused_bits)


def _promote(instruction: Instruction, operand_types: list[Type]) -> None:
    builder, op, type = Builder.before(instruction), instruction.op, instruction.type
    operands = list(instruction.operands)
    for index, (operand, operand_type) in enumerate(zip(operands, operand_types, strict=True)):
        if not _is_illegal(operand_type):
            continue
        if isinstance(operand, Constant | Undef):
            operands[index] = constant(_get_container(operand_type), getattr(operand, "bits", 0))
        if op in _SIGNED_OPS or instruction.predicate.startswith("s"):
            operands[index] = _extend_sign(builder, operands[index], operand_type.width)
    container = _get_container(type) if _is_illegal(type) else type
    result: Value = instruction
    if op in ("trunc", "zext", "sext"):
        result = _resize(builder, operands[0], container, op)
    elif op == "load" or (op == "bitcast" and isinstance(operands[0].type, VectorType)):
        if op == "load":
            parts = [builder.load(p, _I8) for p in _address_bytes(builder, operands[0], type)]
            result = _concatenate(builder, [*parts], container)
        else:
            result = _concatenate(builder, builder.elements(operands[0]), container)
    elif op == "store":
        for index, pointer in enumerate(_address_bytes(builder, operands[1], operand_types[0])):
            byte = _resize(builder, builder.binary("lshr", operands[0], 8 * index), _I8)
            result = builder.store(byte, pointer)
    elif op in _EXACT_OPS or op in _OVERFLOWING_OPS:
        instruction.type, instruction.operands = container, operands
        if instruction.details:  # nsw and the like described the original width
            instruction.details = instruction.details._replace(flags="")
    else:
        raise _create_error(instruction, next(filter(_is_illegal, (type, *operand_types))))
    users = instruction.users
    is_replaced = result is not instruction
    if _is_illegal(type) and op in _OVERFLOWING_OPS:
        result = Builder.after(instruction).binary("and", result, (1 << type.width) - 1)
    instruction.replace_uses(result, among=users)
    if is_replaced:
        instruction.erase()


def _address_bytes(builder: Builder, pointer: Value, type: Type) -> list[Value]:
    indices = (constant(_I64, index) for index in range((type.width + 7) // 8))
    return [build_element_pointer(builder, pointer, _I8, index) for index in indices]


def _concatenate(builder: Builder, parts: list[Value], type: Type) -> Value:
    """Return an integer of `type` with the bits of `parts`, least significant first."""
    result = constant(type, 0)
    for index, part in enumerate(parts):
        if part.type.is_float:
            part = builder.bitcast(part, int_type(part.type.width, True))
        shifted = builder.binary("shl", _resize(builder, part, type), index * part.type.width)
        result = builder.binary("or", result, shifted)
    return result


def _split(instruction: Instruction, operand_types: list[Type], pairs: dict[Value, _Pair]) -> None:
    """Compute `instruction` on pairs. The bits of a high half above the width are undefined."""
    builder, zero = Builder.before(instruction), constant(_I64, 0)
    for operand in instruction.operands:
        if isinstance(operand, Constant) and operand.type.width > 64:
            pairs[operand] = constant(_I64, operand.bits), constant(_I64, operand.bits >> 64)
    low: Value
    high: Value
    match instruction.op, [pairs.get(operand, operand) for operand in instruction.operands]:
        case "zext" | "sext" as op, [Value() as narrow] if not _is_illegal(operand_types[0]):
            low = _resize(builder, narrow, _I64, op)
            high = builder.binary("ashr", low, 63) if op == "sext" else zero
        case "trunc", [(low, high)] if not _is_illegal(instruction.type):
            instruction.replace_uses(_resize(builder, low, instruction.type))
        case "trunc", [(low, high)] if instruction.type.width > 64:
            pass
        case "add", [(a_low, a_high), (b_low, b_high)]:
            low = builder.add(a_low, b_low)
            carry = builder.convert(builder.compare(low, "<", a_low, signed=False), _I64)
            high = builder.add(builder.add(a_high, b_high), carry)
        case "mul", [(a_low, a_high), (b_low, b_high)]:
            low = builder.mul(a_low, b_low)
            cross = builder.add(builder.mul(a_low, b_high), builder.mul(a_high, b_low))
            high = builder.add(builder.call(mangle("mul_hi", "mm"), _I64, a_low, b_low), cross)
        case "lshr", [(low, high), (Constant(bits=count), _)] if count:
            high = builder.binary("and", high, (1 << instruction.type.width - 64) - 1)
            if count >= 64:
                low, high = builder.binary("lshr", high, count - 64), zero
            else:
                carried = builder.binary("shl", high, 64 - count)
                low = builder.binary("or", builder.binary("lshr", low, count), carried)
                high = builder.binary("lshr", high, count)
        case _:
            raise _create_error(
                instruction, next(filter(_is_illegal, (instruction.type, *operand_types)))
            )
    pairs[instruction] = low, high
