"""Converts between non-semantic debug scopes and lines, and attributes of IR instructions.

Like OpLine, these instructions set a state that applies to the following ones. Keeping them out of
blocks lets a pass see the same code, and split a block anywhere, with or without them.
"""

from collections.abc import Iterator

from gpubuild.ir.function import DebugState, Function, Instruction
from gpubuild.ir.values import Constant, Global, Location, Text, Value

type Statement = tuple[str, tuple[Value, ...]]  # spelling and operands

SET_PREFIX = "NonSemantic.Shader.DebugInfo."
_SCOPE, _NO_SCOPE, _FUNCTION_DEFINITION, _LINE, _NO_LINE = 23, 24, 101, 103, 104
STATE_OPCODES = (_SCOPE, _NO_SCOPE, _FUNCTION_DEFINITION, _LINE, _NO_LINE)


def update_state(state: DebugState, number: int, operands: tuple[Value, ...]) -> DebugState:
    """Return `state` after the instruction `number` of `STATE_OPCODES`, which has `operands`."""
    match operands:
        case [description, Function() as function] if number == _FUNCTION_DEFINITION:
            function.debug_description = description
            return state
    is_scope = number in (_SCOPE, _NO_SCOPE)
    return state._replace(scope=operands) if is_scope else state._replace(line=operands)


def get_location(state: DebugState) -> Location | None:
    """Return the source location of the DebugLine in `state`, if it has one."""
    match state.line:
        case [
            Global(operands=[Text(text=file), *_]),
            Constant(bits=line),
            _,
            Constant(bits=column),
            _,
        ]:
            return Location(file, line, column)
    return None


class StateWriter:
    """Computes the debug instructions of the set `set_name` that precede each instruction."""

    def __init__(self, set_name: str) -> None:
        self._set_name = set_name
        self._emitted = self._inherited = DebugState()
        self._function: Function | None = None

    def start_block(self) -> None:
        self._emitted = DebugState()

    def list_statements(self, instruction: Instruction) -> Iterator[Statement]:
        """Yield what to emit before `instruction`. One that a pass created inherits the state."""
        function = instruction.block.function
        if instruction.op in ("phi", "alloca"):  # which must come first in their block
            return
        is_first = function is not self._function
        if is_first:
            self._function, self._inherited = function, DebugState()
        state = self._inherited = instruction.debug_state or self._inherited
        if state.scope != self._emitted.scope:
            yield f"{self._set_name}.{_SCOPE if state.scope else _NO_SCOPE}", state.scope
        if state.line != self._emitted.line:
            yield f"{self._set_name}.{_LINE if state.line else _NO_LINE}", state.line
        self._emitted = state
        if is_first and function.debug_description:
            yield f"{self._set_name}.{_FUNCTION_DEFINITION}", (function.debug_description, function)
