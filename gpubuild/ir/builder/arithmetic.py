"""The builder's insertion point, and its methods that compute values."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Final, Self

from gpubuild.ir import gpu
from gpubuild.ir.builder import checks
from gpubuild.ir.builder.checks import Number, get_common_type, unify
from gpubuild.ir.function import Block, Instruction
from gpubuild.ir.types import BOOL, U32, Type, VectorType
from gpubuild.ir.values import Literal, Location, Value, constant

if TYPE_CHECKING:
    from gpubuild.ir.dialect import Dialect

_ORDERINGS: Final = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class ArithmeticBuilder:
    """The part of `Builder` that needs neither memory nor control flow."""

    def __init__(self, anchor: Instruction, location: Location | None, exact: bool) -> None:
        # Phis and variables must stay at the start of their block.
        while anchor.op in ("phi", "alloca") and anchor.next:
            anchor = anchor.next
        self._anchor, self._location, self._exact = anchor, location, exact

    @classmethod
    def before(cls, instruction: Instruction, *, exact: bool = False) -> Self:
        """Return a builder that inserts before `instruction`, with its source location.

        With `exact`, the driver may neither fuse nor reorder the arithmetic that it builds.
        """
        return cls(instruction, instruction.location, exact)

    @classmethod
    def after(cls, instruction: Instruction, *, exact: bool = False) -> Self:
        """Return a builder that inserts after `instruction`. `exact` is as for `before`."""
        if instruction.next is None:
            raise ValueError(f"nothing can follow {instruction}, which ends its block")
        return cls(instruction.next, instruction.location, exact)

    @property
    def block(self) -> Block:
        """The block that receives the next instruction."""
        return self._anchor.block

    @property
    def _dialect(self) -> Dialect:
        return self.block.function.module.dialect

    def insert(self, instruction: Instruction) -> Instruction:
        """Insert `instruction` with this builder's location, without any check. Returns it."""
        instruction.location = self._location
        self.block.insert(instruction, before=self._anchor)
        return instruction

    def call(
        self, callee: str, result: Type, *operands: Value, kind: type[Instruction] = Instruction
    ) -> Instruction:
        """Return a call of class `kind` to `callee` on `operands`, whose type is `result`.

        `callee` is the format's own spelling, such as "spirv.Dot".
        """
        self._dialect.check_callee(callee)
        for operand in operands:
            if not isinstance(operand, Value):
                raise TypeError(f"an operand of {callee} must be a value, not {operand!r}")
        call = kind("call", result, operands)
        call.callee = callee
        return self.insert(call)

    # Arithmetic

    def binary(self, op: str, a: Number, b: Number) -> Instruction:
        """Return LLVM's binary operator `op`, such as "xor" or "shl", applied to `a` and `b`."""
        operands = unify(a, b)
        checks.check_binary(op, operands[0].type)
        result = self.insert(Instruction(op, operands[0].type, operands))
        result.exact = self._exact and result.type.is_float
        return result

    def add(self, a: Number, b: Number) -> Instruction:
        """Return the sum of `a` and `b`."""
        return self.binary("fadd" if get_common_type(a, b).is_float else "add", a, b)

    def sub(self, a: Number, b: Number) -> Instruction:
        """Return `a` minus `b`."""
        return self.binary("fsub" if get_common_type(a, b).is_float else "sub", a, b)

    def mul(self, a: Number, b: Number) -> Instruction:
        """Return the product of `a` and `b`."""
        return self.binary("fmul" if get_common_type(a, b).is_float else "mul", a, b)

    def div(self, a: Number, b: Number) -> Instruction:
        """Return `a` divided by `b`. Integer division follows the signedness of their type."""
        return self.binary(_get_type_prefix(get_common_type(a, b)) + "div", a, b)

    def min(self, a: Number, b: Number) -> Instruction:
        """Return the smaller of `a` and `b`."""
        if get_common_type(a, b).is_float:
            return self.math(gpu.Min, a, b)
        return self.select(self.compare(a, "<", b), a, b)

    def max(self, a: Number, b: Number) -> Instruction:
        """Return the larger of `a` and `b`."""
        if get_common_type(a, b).is_float:
            return self.math(gpu.Max, a, b)
        return self.select(self.compare(a, ">", b), a, b)

    def math(self, operation: type[Instruction], *arguments: Number) -> Instruction:
        """Return the `gpu` class `operation`, such as `gpu.Floor`, applied to float `arguments`."""
        name = f"gpu.{operation.__name__}"
        if not issubclass(operation, gpu.Math | gpu.Derivative) or operation.__subclasses__():
            raise TypeError(f"{name} is not a specific math function or derivative")
        members = (value for base in operation.__mro__ for value in vars(base).values())
        if len(arguments) != (count := sum(isinstance(value, gpu.Operand) for value in members)):
            raise TypeError(f"{name} takes {count} operands, not {len(arguments)}")
        if not (type := get_common_type(*arguments)).is_float:
            raise TypeError(f"{name} requires floats, not {type}")
        return self._dialect.math(self, operation, *unify(*arguments))

    # Conditions

    def all(self, *conditions: Value) -> Value:
        """Return a Boolean that is true if every element of each of `conditions` is."""
        return self._reduce("and", conditions, identity=1)

    def any(self, *conditions: Value) -> Value:
        """Return a Boolean that is true if an element of one of `conditions` is."""
        return self._reduce("or", conditions, identity=0)

    def negate(self, condition: Value) -> Instruction:
        """Return the logical negation of the Boolean scalar or vector `condition`."""
        return self.binary("xor", checks.coerce(condition.type.with_scalar(BOOL), condition), 1)

    def _reduce(self, op: str, conditions: Iterable[Value], identity: int) -> Value:
        elements = [e for c in conditions if c.number != identity for e in self.elements(c)]
        result, *others = map(checks.check_condition, elements or [constant(BOOL, identity)])
        for other in others:
            result = self.binary(op, result, other)
        return result

    def compare(
        self, a: Number, relation: str, b: Number, *, signed: bool | None = None
    ) -> Instruction:
        """Return whether `a` and `b` are in `relation`: one of == != < <= > >=.

        As in C, only != holds for a NaN. `signed` overrides the signedness of an integer type.
        """
        type = get_common_type(a, b)
        checks.check_number(type, "compare")
        if relation in ("==", "!="):
            equal, unequal = ("oeq", "une") if type.is_float else ("eq", "ne")
            predicate = equal if relation == "==" else unequal
        elif relation in _ORDERINGS:
            signed = type.is_signed if signed is None else signed
            predicate = ("o" if type.is_float else "us"[signed]) + _ORDERINGS[relation]
        else:
            raise ValueError(f"'{relation}' is not one of == != < <= > >=")
        op = "fcmp" if type.is_float else "icmp"
        result = Instruction(op, type.with_scalar(BOOL), unify(a, b))
        result.predicate = predicate
        return self.insert(result)

    def select(self, condition: Value, if_true: Number, if_false: Number) -> Instruction:
        """Return `if_true` where the scalar or vector `condition` holds, and else `if_false`."""
        choices = unify(if_true, if_false, ignore_sign=self._dialect.has_signless_integers)
        type = choices[0].type
        if isinstance(type, VectorType) and condition.type is BOOL:  # required before SPIR-V 1.4
            condition = self.construct(type.with_scalar(BOOL), [condition] * type.count)
        checks.coerce(type.with_scalar(BOOL), condition)
        return self.insert(Instruction("select", type, (condition, *choices)))

    # Conversions

    def convert(self, value: Value, scalar: Type) -> Value:
        """Return the scalar or vector `value`, numerically converted to element type `scalar`."""
        old, new = value.type, value.type.with_scalar(scalar)
        if old is new:
            return value
        checks.check_number(old, "convert")
        if scalar is BOOL:
            return self.compare(value, "!=", 0)
        if old.scalar is BOOL:
            return self.select(value, constant(new, 1), 0)
        if old.is_float != new.is_float:
            op = (
                f"fpto{_get_type_prefix(new)}i" if old.is_float else f"{_get_type_prefix(old)}itofp"
            )
        elif old.width == new.width:
            op = "bitcast"
        elif old.is_float:
            op = "fpext" if new.width > old.width else "fptrunc"
        else:
            op = "trunc" if new.width < old.width else "sext" if old.is_signed else "zext"
        return self.cast(op, value, new)

    def cast(self, op: str, value: Value, type: Type) -> Instruction:
        """Return `value` converted to `type` by LLVM's cast `op`, such as "ptrtoint"."""
        checks.check_cast(op, value.type, type)
        return self.insert(Instruction(op, type, [value]))

    def bitcast(self, value: Value, scalar: Type) -> Instruction:
        """Return the bits of each element of `value`, reinterpreted as type `scalar`."""
        return self.cast("bitcast", value, value.type.with_scalar(scalar))

    # Composites

    def extract(self, composite: Value, index: int) -> Instruction:
        """Return member `index` of the vector, matrix, array or struct `composite`."""
        member = checks.get_member_type(composite.type, index)
        if isinstance(composite.type, VectorType):
            operands = composite, constant(U32, index)
            return self.insert(Instruction("extractelement", member, operands))
        return self.insert(Instruction("extractvalue", member, [composite, Literal(index)]))

    def elements(self, value: Value) -> list[Value]:
        """Return each element of `value` if it is a vector, and otherwise `value` alone."""
        if not isinstance(value.type, VectorType):
            return [value]
        return [self.extract(value, index) for index in range(value.type.count)]

    def construct(self, type: Type, members: Iterable[Number]) -> Instruction:
        """Return a composite of `type` made of `members`. A vector may be made of vectors."""
        values: list[Value] = []
        count = 0
        for member in members:
            expected = checks.get_member_type(type, count)
            if isinstance(type, VectorType) and isinstance(member, Value):
                expected = member.type.with_scalar(expected)
            count += checks.get_element_count(expected) if isinstance(type, VectorType) else 1
            values.append(self._coerce_exactly(expected, member))
        if checks.get_member_count(type) not in (count, None):
            raise TypeError(f"{type} has {checks.get_member_count(type)} members, not {count}")
        return self._dialect.construct(self, type, values)

    def _coerce_exactly(self, type: Type, operand: Number) -> Value:
        return checks.coerce(type, operand, ignore_sign=self._dialect.has_signless_integers)


def _get_type_prefix(type: Type) -> str:
    return "f" if type.is_float else "s" if type.is_signed else "u"
