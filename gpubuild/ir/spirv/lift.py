"""Translates one SPIR-V instruction to one IR instruction. `lower` is the inverse."""

from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.spirv import opcodes
from gpubuild.ir.types import U32, ArrayType, PointerType, Type, VectorType
from gpubuild.ir.values import Constant, Literal, Value, constant

_SHIFTS = ("shl", "lshr", "ashr")


def lift(name: str, type: Type, operands: list[Value]) -> Instruction:
    """Return LLVM's instruction for the opcode `name` on these types, or else a call to `name`."""
    instruction = _lift_ordinary(name, type, operands)
    if instruction is None:
        instruction = opcodes.CLASSES.get(name, Instruction)("call", type, operands)
        instruction.callee = opcodes.PREFIX + name
    return instruction


def _lift_ordinary(name: str, type: Type, operands: list[Value]) -> Instruction | None:
    if op := opcodes.DIRECT.get(name):
        return Instruction(op, type, operands) if op != "select" or operands[0].type.width else None
    if operation := opcodes.ARITHMETIC.get(name) or opcodes.LOGICAL.get(name):
        op, predicate = operation
        if not (type.width and operands[0].type.width):
            return None
        if op in _SHIFTS and type.width != operands[1].type.width:
            return None
        instruction = Instruction(op, type, operands)
        if predicate:
            instruction.predicate = predicate
        return instruction
    if name in opcodes.RESIZES and type.width and operands[0].type.width:
        widen, narrow = opcodes.RESIZES[name]
        return Instruction(widen if type.width > operands[0].type.width else narrow, type, operands)
    return _lift_reshaped(name, type, operands) if name in opcodes.RESHAPED else None


def _lift_reshaped(name: str, type: Type, operands: list[Value]) -> Instruction | None:
    match name, operands:
        case "Store", [pointer, value, *access]:
            return Instruction("store", type, [value, pointer, *access])
        case "AccessChain", [base, *indices] if _is_addressable(base.type, indices):
            return Instruction("getelementptr", type, [base, Constant(U32, 0), *indices])
        case "CompositeExtract", [composite, Literal() as path]:
            return _lift_composite("extract", type, [composite], path)
        case "CompositeInsert", [element, composite, Literal() as path]:
            return _lift_composite("insert", type, [composite, element], path)
        case "VectorShuffle", [a, b, _] if type.width and a.type is b.type:
            return Instruction("shufflevector", type, operands)
        case "Variable", [_, *initializer]:
            return Instruction("alloca", type, initializer)
        case "Switch", _:
            return Instruction("switch", type, operands)
        case "FunctionCall", [Function() as function, *arguments]:
            call = Instruction("call", type, arguments)
            call.callee = function
            return call
        case "SNegate", [value] if type.width:
            return Instruction("sub", type, [constant(type, 0), value])
        case "Not" | "LogicalNot", [value] if type.width:
            return Instruction("xor", type, [value, constant(type, -1)])
    return None


def _is_addressable(pointer: Type, indices: list[Value]) -> bool:
    type = pointer.pointee if isinstance(pointer, PointerType) else None
    for index in indices:
        type = type and type.member(index.bits if isinstance(index, Constant) else 0)
    return type is not None


def _lift_composite(
    verb: str, result: Type, operands: list[Value], path: Literal
) -> Instruction | None:
    type: Type | None = operands[0].type
    if isinstance(type, VectorType) and type.width:
        return Instruction(verb + "element", result, [*operands, Constant(U32, path.words[0])])
    for index in path.words:
        unsized = isinstance(type, ArrayType) and not isinstance(type.length, Constant)
        if type is None or unsized or isinstance(type, VectorType):
            return None
        type = type.member(index)
    return Instruction(verb + "value", result, [*operands, path]) if type else None
