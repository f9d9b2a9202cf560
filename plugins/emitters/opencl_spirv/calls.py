"""The input of every built-in's lowering."""

from collections.abc import Callable
from typing import NamedTuple

from gpubuild.ir import Builder, Instruction, LlvmDetails, Type, Value

from .placeholders import Operation, Placeholders


class BuiltinCall(NamedTuple):
    """A call of the built-in `name`, whose parameter types have the mangled code `parameters`."""

    builder: Builder  # inserts before the call
    instruction: Instruction
    name: str
    parameters: str
    placeholders: Placeholders

    @property
    def type(self) -> Type:
        return self.instruction.type

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.instruction.operands

    def emit(self, operation: Operation, result: Type, *operands: Value) -> Value:
        """Insert a SPIR-V `operation` that bypasses LLVM's back end."""
        return self.placeholders.call(self.builder, operation, result, *operands)


type Lowering = Callable[[BuiltinCall], Value | None]
"""Returns the replacement for a call, or None to keep the call."""


def build_element_pointer(builder: Builder, pointer: Value, element: Type, index: Value) -> Value:
    """Return `&pointer[index]` for elements of type `element`."""
    address = Instruction("getelementptr", pointer.type, [pointer, index])
    address.details = LlvmDetails(element=element)
    return builder.insert(address)
