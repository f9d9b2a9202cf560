"""Induction variables and trip counts."""

from typing import NamedTuple

from gpubuild.ir.analysis.loops import NaturalLoop
from gpubuild.ir.function import Instruction
from gpubuild.ir.values import Constant, Value

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


class InductionVariable(NamedTuple):
    """`phi` starts as `start`; in each iteration `update` adds or subtracts a fixed `step`."""

    phi: Instruction
    start: Value
    step: Value
    update: Instruction


def induction_variables(loop: NaturalLoop) -> list[InductionVariable]:
    """Return the induction variables of `loop`."""
    variables = []
    for phi in loop.header.phis:
        starts = [value for source, value in phi.incoming.items() if source not in loop]
        updates = {value for source, value in phi.incoming.items() if source in loop}
        if len(set(starts)) != 1 or len(updates) != 1:
            continue
        match update := updates.pop():
            case Instruction(op="add" | "fadd" | "sub" | "fsub", operands=[a, step]) if a is phi:
                pass
            case Instruction(op="add" | "fadd", operands=[step, b]) if b is phi:
                pass
            case _:
                continue
        if not (isinstance(step, Instruction) and step.block in loop):
            variables.append(InductionVariable(phi, starts[0], step, update))
    return variables


def trip_count(loop: NaturalLoop) -> int | None:
    """Return how often `loop` takes its back edge, or None if that is not a known constant.

    The loop must have one exit, which compares an integer induction variable with a constant.
    """
    exits = loop.exits
    tested = exits[0][0] if len(exits) == 1 else None
    if tested is None or not (
        tested is loop.header or _is_on_every_iteration(loop, tested.terminator)
    ):
        return None
    match tested.terminator.operands:
        case [Instruction(op="icmp", operands=[a, b]) as test, if_true, *_]:
            relation = test.predicate[-2:]
        case _:
            return None
    if if_true is exits[0][1]:
        relation = _NEGATED[relation]
    if isinstance(a, Constant):
        a, b, relation = b, a, _MIRRORED[relation]
    for phi, start, step, update in induction_variables(loop):
        match start, step, b:
            case Constant(), Constant(), Constant() if a in (phi, update):
                stride = _get_number(step, True) * (-1 if update.op == "sub" else 1)
                signed = test.predicate[0] == "s"
                first = _get_number(Constant(phi.type, start.bits + stride * (a is update)), signed)
                return _count_iterations(first, stride, relation, b, signed)
    return None


def _is_on_every_iteration(loop: NaturalLoop, branch: Instruction) -> bool:
    """Return True if `branch` ends the only latch, or straight-line code leads to it."""
    block = branch.block
    while block is not loop.header and len(block.predecessors) == 1:
        block = block.predecessors[0]
        if len(block.successors) > 1:
            break
    return loop.latches == [branch.block] or (block is loop.header and len(block.successors) == 1)


def _get_number(constant: Constant, signed: bool) -> int:
    width = constant.type.width
    return constant.bits - ((signed and constant.bits >> width - 1) << width)


def _count_iterations(
    first: int, stride: int, relation: str, bound: Constant, signed: bool
) -> int | None:
    """Return how many of first, first + stride, ... satisfy `relation`; None if they wrap."""
    size, limit = 1 << bound.type.width, _get_number(bound, signed)
    if relation == "eq":
        return int(first == limit) if stride else None
    if relation == "ne":
        distance = (limit - first) * (1 if stride > 0 else -1) % size
        return distance // abs(stride) if stride and distance % stride == 0 else None
    direction = 1 if relation[0] == "l" else -1
    distance = (limit - first) * direction + (relation[1] == "e")
    if distance <= 0:
        return 0
    if stride * direction <= 0:
        return None
    iteration_count = -(-distance // abs(stride))
    lowest = -size // 2 * signed
    return iteration_count if lowest <= first + iteration_count * stride < lowest + size else None
