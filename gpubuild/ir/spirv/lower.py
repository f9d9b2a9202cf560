"""Translates one IR instruction to one SPIR-V instruction. `lift` is the inverse."""

from collections.abc import Sequence

from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.spirv import grammar, opcodes
from gpubuild.ir.types import BOOL, VectorType
from gpubuild.ir.values import Aggregate, Constant, Literal, Value

_ARITHMETIC = {operation: name for name, operation in opcodes.ARITHMETIC.items()}
_LOGICAL = {operation: name for name, operation in opcodes.LOGICAL.items()}
_LOGICAL["xor", ""] = "LogicalNotEqual"
_DIRECT = {op: name for name, op in opcodes.DIRECT.items()}
_RESIZES = {op: name for name, ops in opcodes.RESIZES.items() for op in ops}


def lower(instruction: Instruction) -> tuple[str, Sequence[Value]]:
    """Return the opcode name of `instruction`, and its operands in SPIR-V's order."""
    op, operands, callee = instruction.op, instruction.operands, instruction.callee
    match op, operands:
        case "call", _ if isinstance(callee, Function):
            return "FunctionCall", (callee, *operands)
        case "call", _:
            return str(callee).removeprefix(opcodes.PREFIX), operands
        case "store", [value, pointer, *access]:
            return "Store", (pointer, value, *access)
        case "getelementptr", [base, Constant(bits=0), *indices]:
            return "AccessChain", (base, *indices)
        case "extractelement", [composite, Constant() as index] if _is_in_range(composite, index):
            return "CompositeExtract", (composite, Literal(index.bits))
        case "insertelement", [composite, element, Constant() as index] if _is_in_range(
            composite, index
        ):
            return "CompositeInsert", (element, composite, Literal(index.bits))
        case "extractvalue", _:
            return "CompositeExtract", operands
        case "insertvalue", [composite, element, path]:
            return "CompositeInsert", (element, composite, path)
        case "shufflevector", _:
            return "VectorShuffle", operands
        case "alloca", _:
            return "Variable", (Literal(grammar.get_number("StorageClass", "Function")), *operands)
        case "br", [_]:
            return "Branch", operands
        case "ret", []:
            return "Return", operands
        case "switch", [selector, default, *cases]:
            return "Switch", [selector, default, *map(_lower_case, cases)]
        case "sub", [zero, value] if _is_splat(zero, 0):
            return "SNegate", (value,)
        case "xor", [value, ones] if _is_splat(ones, (1 << ones.type.width) - 1):
            return "LogicalNot" if value.type.scalar is BOOL else "Not", (value,)
        case "trunc", _ if (
            instruction.type.is_signed
        ):  # OpUConvert requires an unsigned result type
            return "SConvert", operands
    operation = op, instruction.predicate
    if operation in _LOGICAL and operands[0].type.scalar is BOOL:
        return _LOGICAL[operation], operands
    name = _ARITHMETIC.get(operation) or _DIRECT.get(op) or _RESIZES.get(op)
    if name is None:
        raise ValueError(f"Vulkan SPIR-V has no opcode for {instruction}")
    return name, operands


def encode_number(number: Constant) -> tuple[int, ...]:
    """Return the words of `number`: low word first, and sign-extended if it is narrow."""
    bits = int(number.value) if number.type.is_signed else number.bits
    return (bits & 0xFFFFFFFF, bits >> 32 & 0xFFFFFFFF)[: 1 + (number.type.width > 32)]


def _lower_case(operand: Value) -> Value:
    return Literal(*encode_number(operand)) if isinstance(operand, Constant) else operand


def _is_in_range(composite: Value, index: Constant) -> bool:
    return isinstance(composite.type, VectorType) and index.bits < composite.type.count


def _is_splat(value: Value, bits: int) -> bool:
    elements = value.elements if isinstance(value, Aggregate) else (value,)
    return all(isinstance(element, Constant) and element.bits == bits for element in elements)
