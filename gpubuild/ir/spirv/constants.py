"""Evaluates constant expressions, with each specialization constant at its default."""

import operator
from collections.abc import Callable, Sequence

from gpubuild.ir.declarations import sort_declarations
from gpubuild.ir.spirv.binary import decode_number
from gpubuild.ir.spirv.grammar import OPCODES
from gpubuild.ir.types import VectorType, int_type
from gpubuild.ir.values import Aggregate, Constant, Global, Literal, Value, Zero

type Bits = int | tuple[Bits, ...] | None


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


_COMPARISONS: dict[str, Callable[..., int]] = {
    "LessThan": operator.lt, "LessThanEqual": operator.le,
    "GreaterThan": operator.gt, "GreaterThanEqual": operator.ge,
}  # fmt: skip
_UNSIGNED: dict[str, Callable[..., int]] = {
    "IAdd": operator.add, "ISub": operator.sub, "IMul": operator.mul, "UDiv": operator.floordiv,
    "UMod": operator.mod, "UConvert": int, "Not": operator.invert, "IEqual": operator.eq,
    "INotEqual": operator.ne, "BitwiseAnd": operator.and_, "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor, "LogicalAnd": operator.and_, "LogicalOr": operator.or_,
    "LogicalNot": operator.not_, "LogicalEqual": operator.eq, "LogicalNotEqual": operator.ne,
    "ShiftRightLogical": operator.rshift, "ShiftLeftLogical": lambda a, b: a << min(b, 64),
    "Select": lambda condition, a, b: a if condition else b,
    **{"U" + name: compare for name, compare in _COMPARISONS.items()},
}  # fmt: skip
_SIGNED: dict[str, Callable[..., int]] = {
    "SDiv": _divide, "SRem": lambda a, b: a - b * _divide(a, b), "SMod": operator.mod,
    "SConvert": int, "SNegate": operator.neg, "ShiftRightArithmetic": operator.rshift,
    **{"S" + name: compare for name, compare in _COMPARISONS.items()},
}  # fmt: skip


class ConstantEvaluator:
    """Evaluates constants. It caches results, so create a new one after an edit."""

    def __init__(self) -> None:
        self._bits: dict[Value, Bits] = {}

    def evaluate(self, value: Value) -> Bits:
        """Return the bits of `value`: an integer, a tuple for a composite, or None if unknown."""
        if value not in self._bits:
            for node in sort_declarations([value], exclude=self._bits.keys()):
                if isinstance(node, Value):
                    self._bits[node] = self._evaluate(node)
        return self._bits.get(value)

    def evaluate_scalar(self, value: Value) -> int | None:
        """Return the bits of the scalar `value`, or None if they are unknown."""
        bits = self.evaluate(value)
        return bits if isinstance(bits, int) else None

    def _evaluate(self, value: Value) -> Bits:
        match value:
            case Constant():
                return value.bits
            case Zero(type=VectorType(count=count)):
                return (0,) * count
            case Aggregate():
                return tuple(map(self._bits.get, value.elements))
            case Global(spelling="SpecConstantComposite" | "ConstantComposite"):
                return tuple(map(self._bits.get, value.operands))
            case Global(spelling="SpecConstantTrue" | "SpecConstantFalse"):
                return int(value.spelling == "SpecConstantTrue")
            case Global(spelling="SpecConstant", operands=[Literal(words=words)]):
                bits = decode_number(words)
                return bits & (1 << (value.type.width or 64)) - 1
            case Global(spelling="SpecConstantOp", operands=[Literal(word=opcode), *operands]):
                return self._evaluate_operation(OPCODES[opcode].name, value.type.width, operands)
        return None

    def _evaluate_operation(self, name: str, width: int, operands: list[Value]) -> Bits:
        values = [self._bits.get(operand) for operand in operands]
        match name, values, operands[-1]:
            case "CompositeExtract", [composite, _], Literal(words=path):
                for index in path:
                    composite = _get_element(composite, index)
                return composite
            case "VectorShuffle", [tuple(a), tuple(b), _], Literal(words=lanes):
                return tuple(_get_element(a + b, lane) for lane in lanes)
        return _evaluate_arithmetic(name, width, values, operands[0].type.width)


def _get_element(composite: Bits, index: int) -> Bits:
    return composite[index] if isinstance(composite, tuple) and index < len(composite) else None


def _evaluate_arithmetic(
    name: str, width: int, operands: Sequence[Bits], operand_width: int
) -> Bits:
    if not width:
        return None
    if vectors := [bits for bits in operands if isinstance(bits, tuple)]:
        columns = [
            bits if isinstance(bits, tuple) else [bits] * len(vectors[0]) for bits in operands
        ]
        lanes = zip(*columns, strict=False)
        return tuple(_evaluate_arithmetic(name, width, lane, operand_width) for lane in lanes)
    numbers = [bits for bits in operands if isinstance(bits, int)]
    operation = _UNSIGNED.get(name) or _SIGNED.get(name)
    if operation is None or len(numbers) < len(operands):
        return None
    if name in _SIGNED:
        signed = int_type(operand_width, True)
        numbers = [int(Constant(signed, bits).value) for bits in numbers]
    try:
        return int(operation(*numbers)) & (1 << width) - 1
    except ZeroDivisionError, ValueError:  # SPIR-V leaves the result undefined
        return None
