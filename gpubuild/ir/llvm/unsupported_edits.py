"""Rejects edits that LLVM text cannot express, which the printer would otherwise drop."""

from gpubuild.ir.function import Function
from gpubuild.ir.llvm.syntax import get_value_name
from gpubuild.ir.module import Module
from gpubuild.ir.values import Value, Variable


def check_edits(module: Module) -> None:
    """Raise `ValueError` if `module` was read from LLVM text and has such an edit."""
    if not module.llvm:
        return
    if module.capabilities or module.extensions or module.directives:
        raise ValueError("an LLVM module has no capabilities, extensions or execution modes")
    for entry in module.entry_points:
        if entry.name != entry.function.name:
            raise ValueError(f"cannot rename the LLVM kernel '{entry.function.name}'")
    values: list[Value] = [node for node in module.globals if isinstance(node, Value)]
    for function in module.functions:
        values += function, *function.arguments
        for instruction in function.instructions:
            values += instruction, *instruction.operands
    for value in values:
        if value.decorations:
            raise ValueError(f"an LLVM module has no decorations, but {value} has one")
        if value.llvm.startswith("@") and isinstance(value, Variable | Function):
            has_initializer = isinstance(value, Variable) and value.initializer
            if has_initializer or value.name not in (get_value_name(value.llvm), value.llvm[1:]):
                raise ValueError(f"cannot edit the declaration of {value.llvm} in an LLVM module")
