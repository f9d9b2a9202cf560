"""Tracks each vector element separately, so that a varying X does not make Y varying."""

from collections.abc import Sequence
from functools import reduce

from gpubuild.ir.analysis.affine import CONSTANT, Arithmetic, Form, combine_forms
from gpubuild.ir.function import Instruction
from gpubuild.ir.types import Type, VectorType
from gpubuild.ir.values import Constant, Literal

type Forms = tuple[Form, ...]
"""One form for each element, or a single form for all of them."""


def merge_elements(forms: Forms) -> Form:
    return forms[0] if len(forms) == 1 else reduce(Form.join, forms)


def join_all(choices: Sequence[Forms]) -> Forms:
    count = max(map(len, choices))
    if any(len(forms) not in (1, count) for forms in choices):
        return (combine_forms([merge_elements(forms) for forms in choices]),)
    return _compress(
        [merge_elements(tuple(forms[n % len(forms)] for forms in choices)) for n in range(count)]
    )


def _get_element_count(type: Type) -> int:
    return type.count if isinstance(type, VectorType) else 1


def _compress(forms: list[Form]) -> Forms:
    return (forms[0],) if forms.count(forms[0]) == len(forms) else tuple(forms)


class Elements:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic

    def result(self, instruction: Instruction, operands: list[Forms]) -> Forms:
        """Return the forms of `instruction`, which has no side effects, given its `operands`."""
        if all(len(forms) == 1 and not forms[0].terms for forms in operands) and (
            len(operands) < 2 or not isinstance(instruction.type, VectorType)
        ):
            return (combine_forms([forms[0] for forms in operands]),)
        count = _get_element_count(instruction.type)
        per_operand = [
            list(
                forms
                if len(forms) == _get_element_count(value.type)
                else [merge_elements(forms)] * _get_element_count(value.type)
            )
            for value, forms in zip(instruction.operands, operands, strict=True)
        ]
        flat = [form for forms in per_operand for form in forms]
        match instruction.callee or instruction.op, instruction.operands:
            case "extractelement", [_, Constant(bits=index)] if index < len(per_operand[0]):
                return (per_operand[0][index],)
            case "insertelement", [_, _, Constant(bits=index)] if index < count:
                per_operand[0][index] = per_operand[1][0]
                return _compress(per_operand[0])
            case "shufflevector" | "spirv.VectorShuffle", [_, _, Literal(words=indices)]:
                return _compress([flat[n] if n < len(flat) - 1 else CONSTANT for n in indices])
            case "spirv.CompositeConstruct", _ if len(flat) == count > 1:
                return _compress(flat)
            case "spirv.CopyObject", _:
                return operands[0]
        mixes_elements = instruction.callee or instruction.op.endswith(("element", "value"))
        if mixes_elements or any(len(forms) != count for forms in per_operand):
            return (combine_forms(flat),)
        return _compress(
            [
                self._compute_element(instruction, [f[n] for f in per_operand], n)
                for n in range(count)
            ]
        )

    def _compute_element(self, instruction: Instruction, forms: list[Form], index: int) -> Form:
        if instruction.op == "select":
            return forms[1].join(forms[2]).within(forms[0].scope)
        if instruction.type.is_float or not any(form.terms for form in forms):
            return combine_forms(forms)
        return self._arithmetic.result(instruction, forms, index)
