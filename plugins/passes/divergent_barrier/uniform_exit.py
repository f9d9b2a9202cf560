"""Detects that a whole workgroup takes an early return, so that it can really return.

An inactive workgroup could hang: after `if (id >= n) return;`, a loop may assume n > 0.
"""

from collections.abc import Iterator

from gpubuild.ir import Block, Builder, Constant, Instruction, Scope, Value, edit, gpu
from gpubuild.ir.analysis import Form, Uniformity

from .control_slice import ControlSlice
from .predication import may_divide_by_zero

_MAX_LOCAL_ID = 1 << 16
# Maps (predicate, required result) to the index of the smaller operand and the relation.
_BOUNDS = {
    ("lt", True): (0, "<"), ("le", True): (0, "<="), ("gt", True): (1, "<"),
    ("ge", True): (1, "<="), ("ge", False): (0, "<"), ("gt", False): (0, "<="),
    ("le", False): (1, "<"), ("lt", False): (1, "<="),
}  # fmt: skip


def build_uniform_exit_condition(
    source: Block, control_slice: ControlSlice, uniformity: Uniformity
) -> Value | None:
    """Return a uniform value that is true only if every work-item exits at `source`."""
    branch = source.terminator
    if branch.op != "br":
        return None
    builder, proofs = Builder.before(branch), []
    continues_if_true = branch.operands[1] is control_slice.exits[source].continuation
    dominates = control_slice.loops.dominators.dominates
    for condition, required in _split_condition(branch.operands[0], continues_if_true):
        skipped = edit.find_dependencies([condition], lambda i: dominates(i.block, source))
        if skipped is None or any(map(may_divide_by_zero, skipped)):
            continue
        test = edit.copy_instructions(skipped, builder).get(condition, condition)
        if not control_slice.try_include(test, source):
            continue
        if uniformity.scope(condition, source) >= Scope.WORKGROUP:
            proofs.append(builder.negate(test) if required else test)
        elif isinstance(test, Instruction) and isinstance(condition, Instruction):
            forms = [uniformity.form(operand, source) for operand in condition.operands]
            proofs += (
                _build_range_failure(builder, test, required, forms) if test.op == "icmp" else ()
            )
    proof = builder.any(*proofs)
    return proof if proofs and control_slice.try_include(proof) else None


def _split_condition(condition: Value, required: bool) -> Iterator[tuple[Value, bool]]:
    """Yield simpler (condition, result) pairs that `condition == required` implies."""
    pending, visited = [(condition, required)], set()
    while pending:
        if (entry := pending.pop()) in visited:
            continue
        visited.add(entry)
        match entry:
            case Instruction(op="xor", operands=[inner, Constant(bits=1)]), required:
                pending.append((inner, not required))
            case (
                (Instruction(op="and", operands=[a, b]), True)
                | (Instruction(op="or", operands=[a, b]), False)
                | (Instruction(op="select", operands=[a, b, Constant(bits=0)]), True)
                | (Instruction(op="select", operands=[a, Constant(bits=1), b]), False)
            ):
                pending += (a, entry[1]), (b, entry[1])
            case Instruction(op="phi", operands=[_, _, _, _]) as phi, required:
                pending += _split_short_circuit(phi, required)
            case _:
                yield entry


def _split_short_circuit(phi: Instruction, required: bool) -> list[tuple[Value, bool]]:
    """Split the phi of `a || b` or `a && b`, whose value is `a` where `b` was not evaluated."""
    for source, first in phi.incoming.items():
        test, *targets = source.terminator.operands
        match test:
            case Instruction(op="xor", operands=[inner, Constant(bits=1)]):
                test, targets = inner, targets[::-1]
        (other,) = phi.incoming.keys() - {source}
        if test is first and targets == ([other, phi.block] if required else [phi.block, other]):
            return [(first, required), (phi.incoming[other], required)]
    return []


def _build_range_failure(
    builder: Builder, test: Instruction, required: bool, forms: list[Form]
) -> Iterator[Value]:
    """Yield a test that `base + id < n` fails for id 0 without wrapping, and so for every id."""
    side, relation = _BOUNDS.get((test.predicate[1:], required), (0, ""))
    minimum, bound = test.operands[side], test.operands[1 - side]
    form, signed = forms[side], test.predicate[0] == "s"
    factors, scope = form.factors, min(form.base, forms[1 - side].scope)
    if not (relation and factors) or scope < Scope.WORKGROUP or form.is_assumed:
        return
    is_linear = all(id in ("x", "y", "z") and 0 < n <= 1024 for id, n in factors.items())
    if not is_linear or not minimum.type.is_int or minimum.type.width < 32:
        return
    for id, factor in factors.items():
        local = builder.convert(builder.work_item_id(gpu.LocalId, "xyz".index(id)), minimum.type)
        minimum = builder.sub(minimum, local if factor == 1 else builder.mul(local, factor))
    wrap_limit = (1 << minimum.type.width - signed) - _MAX_LOCAL_ID * sum(factors.values())
    fails = builder.negate(builder.compare(minimum, relation, bound, signed=signed))
    yield builder.all(fails, builder.compare(minimum, "<", wrap_limit, signed=signed))
