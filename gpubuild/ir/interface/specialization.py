"""Reads, edits and freezes specialization constants."""

from dataclasses import dataclass

from gpubuild.ir.interface.variables import check_word
from gpubuild.ir.module import Module
from gpubuild.ir.spirv.constants import Bits, ConstantEvaluator
from gpubuild.ir.spirv.lower import encode_number
from gpubuild.ir.types import BOOL, NumberType, Type, VectorType
from gpubuild.ir.values import Aggregate, Constant, Global, Literal, SpecConstant, Value, constant


@dataclass(slots=True)
class SpecializationConstant:
    """The specialization constant `value` of `module`. Pass `value` to a builder as an operand."""

    module: Module
    value: SpecConstant

    @property
    def name(self) -> str:
        """The name in the source; empty for a workgroup size's id."""
        return self.value.name

    @property
    def type(self) -> Type:
        """The scalar type."""
        return self.value.type

    @property
    def id(self) -> int:
        """The constant id. It can be assigned."""
        return self.value.get_decoration("SpecId") or 0

    @id.setter
    def id(self, value: int) -> None:
        self.value.set_decoration("SpecId", check_word("id", value))

    @property
    def default(self) -> bool | int | float:
        """The value that applies unless the pipeline sets another. It can be assigned."""
        bits = ConstantEvaluator().evaluate_scalar(self.value) or 0
        return bool(bits) if self.type is BOOL else Constant(self.type, bits).value

    @default.setter
    def default(self, number: float) -> None:
        new = _create_scalar(self.type, number)
        if self.type is BOOL:
            self.value.spelling = "SpecConstantTrue" if new.bits else "SpecConstantFalse"
        else:
            self.value.operands = (Literal(*encode_number(new)),)

    def freeze(self, number: float | None = None) -> None:
        """Remove the constant, replacing it with `number`, or with its default if that is None.

        Expressions of constants that no longer depend on a specialization constant are folded.
        Raises `ValueError` if `number` does not fit the constant's type.
        """
        if number is not None:
            self.default = number
        evaluator = ConstantEvaluator()
        frozen: dict[Value, Value] = {}
        for node in self.module.globals:  # operands precede their users
            if isinstance(node, Global) and (node is self.value or _is_foldable(node, frozen)):
                replacement = _fold(node, frozen, evaluator.evaluate(node))
                if replacement:
                    replacement.name, replacement.decorations = node.name, node.decorations
                    replacement.remove_decoration("SpecId")
                    frozen[node] = replacement
        self.module.replace_globals(frozen)
        self.module.globals = [
            frozen.get(node, node) if isinstance(node, Value) else node
            for node in self.module.globals
        ]


def _create_scalar(type: Type, number: float) -> Constant:
    if not isinstance(type, NumberType):
        raise ValueError(f"cannot create a constant of type {type}")
    try:
        result = constant(type, number)
    except TypeError, OverflowError:
        result = None
    if not isinstance(result, Constant) or (type.is_int and result.value != number):
        raise ValueError(f"{number!r} is not a value of type {type}")
    return result


def _is_foldable(node: Global, frozen: dict[Value, Value]) -> bool:
    if node.spelling not in ("SpecConstantOp", "SpecConstantComposite", "ConstantComposite"):
        return False
    variable_operands = [operand for operand in node.operands if isinstance(operand, Global)]
    return bool(variable_operands) and all(operand in frozen for operand in variable_operands)


def _fold(node: Global, frozen: dict[Value, Value], bits: Bits) -> Value | None:
    """Return the constant that replaces `node`, or None if its `bits` are unknown."""
    type = node.type
    if node.spelling.endswith("Composite") and type.member(0):
        return Aggregate(type, tuple(frozen.get(operand, operand) for operand in node.operands))
    if isinstance(bits, int) and type.width:
        return Constant(type, bits)
    if isinstance(bits, int):  # a float that is not IEEE's
        return Global(type, "Constant", node.operands) if node.spelling == "SpecConstant" else None
    if isinstance(type, VectorType) and type.width and bits and None not in bits:
        elements = (Constant(type.element, item) for item in bits if isinstance(item, int))
        return Aggregate(type, tuple(elements))
    return None
