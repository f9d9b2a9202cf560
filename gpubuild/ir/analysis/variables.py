"""Alias analysis for private variables."""

from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import origin
from gpubuild.ir.types import PointerType
from gpubuild.ir.values import Argument, Value, Variable

_NON_ESCAPING_CALLS = ("llvm.lifetime.", "spirv.NonSemantic.")


def get_storage_class(pointer: Value) -> str:
    type = origin(pointer).type
    return type.storage if isinstance(type, PointerType) else ""


def is_private(pointer: Value) -> bool:
    return get_storage_class(pointer) in ("Function", "Private")


class Variables:
    """Partitions private pointers into cells. Two pointers that may alias share a cell."""

    def __init__(self, module: Module, instructions: list[Instruction]) -> None:
        self._parents: dict[Value, Value] = {}
        entries = {entry.function for entry in module.entry_points}
        called = {instruction.callee for instruction in instructions} | entries
        unknown: list[Value] = [a for f in module.functions if f not in called for a in f.arguments]
        initialized: list[Value] = [a for function in entries for a in function.arguments]
        for instruction in instructions:
            for index, pointer in enumerate(instruction.operands):
                if not (isinstance(pointer.type, PointerType) and is_private(pointer)):
                    continue
                match origin(pointer):
                    case _ if self._escapes(instruction, index, pointer):
                        unknown.append(pointer)
                    case Instruction(op="alloca", operands=[]) | Argument():
                        pass
                    case Variable(initializer=None, llvm=""):
                        pass
                    case Instruction(op="alloca") | Variable():
                        initialized.append(pointer)
                    case _:
                        unknown.append(pointer)
        self.unknown = set(
            map(self.cell, unknown)
        )  # cells that may be written through an escaped pointer
        self.initialized = set(map(self.cell, initialized))

    def cell(self, pointer: Value) -> Value:
        root = first = origin(pointer)
        while root in self._parents:
            root = self._parents[root]
        if root is not first:
            self._parents[first] = root
        return root

    def _escapes(self, user: Instruction, index: int, pointer: Value) -> bool:
        if isinstance(user.callee, Function):
            parameter = user.callee.arguments[index : index + 1]
            if not (parameter and is_private(parameter[0]) and user.callee.blocks):
                return True
            a, b = self.cell(pointer), self.cell(parameter[0])
            if a is not b:
                self._parents[a] = b
            return False
        is_access = (user.op, index) in (("load", 0), ("store", 1)) or user.op == "icmp"
        is_non_escaping = user.callee.startswith(_NON_ESCAPING_CALLS)
        return not (is_access or is_non_escaping or origin(user) is origin(pointer))
