"""Arithmetic on affine forms: a uniform value plus multiples of invocation ids."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from gpubuild.ir.function import Instruction
from gpubuild.ir.layout import get_type_size
from gpubuild.ir.semantics import Scope
from gpubuild.ir.types import ArrayType, StructType, Type
from gpubuild.ir.values import Aggregate, Constant, Value


class Id(NamedTuple):
    """An invocation id. If `counts_lanes`, it increases by 1 from each lane to the next."""

    name: str
    scope: Scope
    counts_lanes: bool


class WrapRisk(IntEnum):
    """The evidence in the code that a value may wrap around."""

    NONE = 0
    NEGATIVE = 1  # a value was subtracted
    ANY = 2


class Form(NamedTuple):
    """A value that is uniform in the scope `base`, plus the multiples of ids in `terms`."""

    base: Scope
    terms: tuple[tuple[Id, int], ...] = ()  # each id and its factor, sorted
    risk: WrapRisk = WrapRisk.NONE
    is_assumed: bool = False  # valid only if a narrower value did not wrap

    @property
    def scope(self) -> Scope:
        """The widest scope in which the whole value is uniform."""
        return min(self.base, *(id.scope for id, _ in self.terms)) if self.terms else self.base

    @property
    def factors(self) -> dict[str, int]:
        """The factor of each id, by the id's name in `Input`."""
        return {id.name: factor for id, factor in self.terms}

    @property
    def stride(self) -> int | None:
        """The increase from one lane to the next, or None if it is irregular."""
        if self.base < Scope.SUBGROUP:
            return None
        stepping = [(id, factor) for id, factor in self.terms if id.scope < Scope.SUBGROUP]
        is_regular = all(id.counts_lanes for id, _ in stepping)
        return sum(factor for _, factor in stepping) if is_regular else None

    def within(self, scope: Scope) -> Form:
        """Return this form with its `base` narrowed to at most `scope`."""
        if scope >= self.base:
            return self
        return self._replace(base=scope) if scope else VARYING

    def join(self, other: Form) -> Form:
        """Return the most precise form that describes both this one and `other`."""
        if self == other:
            return self
        shared = tuple(term for term in self.terms if term in other.terms)
        lost = [id.scope for id, _ in {*self.terms} ^ {*other.terms}]
        return _create_form(min(self.base, other.base, *lost), shared, self, other)


UNIFORM_FORMS = [Form(scope) for scope in Scope]
VARYING, CONSTANT = UNIFORM_FORMS[Scope.VARYING], UNIFORM_FORMS[Scope.DISPATCH]


def _create_form(base: Scope, terms: tuple[tuple[Id, int], ...], *sources: Form) -> Form:
    if not (base and terms):
        return UNIFORM_FORMS[base]
    return Form(base, terms, max(s.risk for s in sources), any(s.is_assumed for s in sources))


def combine_forms(forms: Sequence[Form]) -> Form:
    """Return the form of an arbitrary function of values with these `forms`."""
    return UNIFORM_FORMS[min([form.scope for form in forms], default=Scope.DISPATCH)]


class Widening(NamedTuple):
    """A result keeps the stride of `value` only if its low `bits`, `signed` or not, do not wrap."""

    value: Value
    bits: int
    signed: bool


def widening(instruction: Instruction) -> list[Widening]:
    """Return a `Widening` for each operand that `instruction` extends, masks or shifts right."""
    match instruction.op, instruction.operands:
        case "zext" | "sext" | "lshr" | "ashr" as op, [value, *_]:
            return [Widening(value, value.type.width, op in ("sext", "ashr"))]
        case "and", [value, Constant(bits=mask)] if mask >= 0xFFFF and not mask & mask + 1:
            return [Widening(value, mask.bit_length(), False)]
        case "getelementptr", [_, *indices]:
            return [Widening(i, i.type.width, True) for i in indices if i.type.width < 64]
    return []


class Arithmetic:
    def __init__(self, assume_no_wrap: bool) -> None:
        self._assume_no_wrap = assume_no_wrap

    def result(self, instruction: Instruction, forms: Sequence[Form], element: int) -> Form:
        """Return the form of `element` of an integer or address result, given its operands'
        `forms`.
        """
        op, width, first = instruction.op, instruction.type.width or 64, forms[0]
        numbers = [_get_number(operand, element) for operand in instruction.operands]
        if op == "or" and instruction.details and "disjoint" in instruction.details.flags:
            op = "add"
        match op, numbers:
            case "add" | "sub", _:
                a, b = forms
                total = self._add(a, _scale(b, -1, width) if op == "sub" else b, width)
                added = [n for n in numbers if n is not None]
                is_huge = any(abs(n) >> width - 2 for n in added)
                is_less = op == "sub" or any(n < 0 for n in added)
                return _raise_risk(total, WrapRisk.ANY if is_huge else WrapRisk(is_less))
            case "mul", [None, int(factor)] | [int(factor), None]:
                return _scale(forms[numbers.index(None)], factor, width)
            case "shl", [_, int(shift)] if 0 <= shift < width:
                return _scale(first, 1 << shift, width)
            case "trunc", _ if width > 1:
                return _raise_risk(
                    _scale(first, 1, width), WrapRisk.ANY if width < 32 else WrapRisk.NONE
                )
            case "bitcast" | "freeze" | "addrspacecast", _ if _keeps_bits(instruction):
                return first
            case "icmp", _:
                return self._compare(instruction.predicate, forms)
            case "getelementptr", _ if instruction.details and instruction.details.element:
                return self._compute_address(instruction, instruction.details.element, forms)
            case _ if op != "getelementptr" and (widened := widening(instruction)):
                dropped = numbers[1] if op.endswith("shr") else 0
                if dropped is not None and 0 <= dropped < width:
                    return _widen(first, widened[0], dropped)
        return combine_forms(forms)

    def _add(self, a: Form, b: Form, width: int) -> Form:
        factors = dict(a.terms)
        for id, factor in b.terms:
            factors[id] = _to_signed(factors.get(id, 0) + factor, width)
        base = min(a.base, b.base)
        if not self._is_reliable(a) or not self._is_reliable(b):
            base = min([base, *(id.scope for id in factors if not factors[id])])
        return _create_form(base, tuple(sorted(term for term in factors.items() if term[1])), a, b)

    def _is_reliable(self, form: Form) -> bool:
        return not form.is_assumed or (self._assume_no_wrap and form.risk < WrapRisk.ANY)

    def _compare(self, predicate: str, forms: Sequence[Form]) -> Form:
        tolerated = WrapRisk.NEGATIVE if predicate[0] == "s" else WrapRisk.NONE
        is_safe = self._assume_no_wrap and all(form.risk <= tolerated for form in forms)
        if is_safe or predicate in ("eq", "ne"):
            return combine_forms([self._add(forms[0], _scale(forms[1], -1, 128), 128)])
        return combine_forms(forms)

    def _compute_address(
        self, address: Instruction, type: Type | None, forms: Sequence[Form]
    ) -> Form:
        total = forms[0]
        for depth, (index, form) in enumerate(zip(address.operands[1:], forms[1:], strict=True)):
            if depth and isinstance(type, StructType):
                type = type.member(index.bits) if isinstance(index, Constant) else None
                continue
            if depth:
                type = type.element if isinstance(type, ArrayType) else type and type.scalar
            size = get_type_size(type) if type and form.terms else None
            if index.type.width < 64:
                form = _widen(form, Widening(index, index.type.width, True), 0)
            total = self._add(total, _scale(form, size, 64) if size else combine_forms([form]), 64)
        return total


def _keeps_bits(cast: Instruction) -> bool:
    old = cast.operands[0].type
    return (old.is_int, old.width) == (cast.type.is_int, cast.type.width)


def _get_number(value: Value, element: int) -> int | None:
    value = value.elements[element] if isinstance(value, Aggregate) else value
    return _to_signed(value.bits, value.type.width) if isinstance(value, Constant) else None


def _to_signed(number: int, width: int) -> int:
    half = 1 << width - 1
    return (number + half) % (2 * half) - half


def _scale(form: Form, by: int, width: int) -> Form:
    terms = tuple((id, f) for id, factor in form.terms if (f := _to_signed(factor * by, width)))
    is_huge = any(abs(factor) >> max(width - 12, 1) for _, factor in terms)
    return _raise_risk(
        _create_form(form.base, terms, form), WrapRisk.ANY if is_huge else WrapRisk(by < -1)
    )


def _raise_risk(form: Form, risk: WrapRisk) -> Form:
    is_falling = any(factor < 0 for _, factor in form.terms)
    return form._replace(risk=max(form.risk, risk, WrapRisk(is_falling))) if form.terms else form


def _widen(form: Form, widened: Widening, shift: int) -> Form:
    # A run-time check of the first and the last lane detects at most one wrap.
    if any(f % (1 << shift) or abs(f) >> max(widened.bits - 8, 1) for _, f in form.terms):
        return combine_forms([form])
    terms = tuple((id, factor >> shift) for id, factor in form.terms)
    wide = _create_form(form.base, terms, form._replace(is_assumed=True))
    return _raise_risk(wide, WrapRisk.ANY if form.risk and not widened.signed else WrapRisk.NONE)
