"""Formats types, constants, operands and global variables as LLVM text."""

import math
import re
import struct
from collections.abc import Iterable

from gpubuild.ir import types
from gpubuild.ir.function import Block, Function, Instruction
from gpubuild.ir.types import VOID, Node, Type
from gpubuild.ir.values import (
    Aggregate,
    Constant,
    Global,
    Literal,
    Text,
    TypeOperand,
    Undef,
    Value,
    Variable,
    Zero,
)

_FLOATS = {16: "half", 32: "float", 64: "double"}
# SPIR's numbers for private, global, constant and shared memory; the rest is generic.
_ADDRESS_SPACES = {
    "Function": 0, "Private": 0, "StorageBuffer": 1, "PhysicalStorageBuffer": 1,
    "Uniform": 2, "UniformConstant": 2, "PushConstant": 2, "Workgroup": 3,
}  # fmt: skip
_GENERIC = 4


def quote(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in raw)
    return '"' + "".join(plain) + '"'


class ValuePrinter:
    """Assigns names, and collects the definitions that the formatted values refer to."""

    def __init__(self) -> None:
        self.names: dict[object, str] = {}
        self.suffix_counts: dict[str, int] = {}
        self.defined: set[object] = set()  # the keys of `names` that the text has a definition of
        self.structs: list[str] = []
        self.declarations: list[str] = []
        self.locals: dict[Value, str] = {}  # of the function being printed, like `loads`
        self.loads: dict[Global, str] = {}

    def get_name(self, key: object, sigil: str, base_name: str) -> str:
        if key not in self.names:
            name = base_name
            while sigil + name in self.suffix_counts:
                self.suffix_counts[sigil + base_name] += 1
                name = f"{base_name}.{self.suffix_counts[sigil + base_name]}"
            self.suffix_counts[sigil + name] = 0
            self.names[key] = sigil + quote(name)
        return self.names[key]

    def needs_definition(self, key: object) -> bool:
        """Return True the first time that it is called for `key`."""
        is_new = key not in self.defined
        self.defined.add(key)
        return is_new

    def format_comment(self, node: Node) -> str:
        """Return a comment for the line that defines `node`."""
        return ""

    def format_type(self, type: Type) -> str:
        if type.llvm:
            return type.llvm
        match type:
            case types.IntType():
                return f"i{type.bits}"
            case types.FloatType():
                return _FLOATS[type.bits]
            case types.VectorType() if type.width or type.element.llvm:
                return f"<{type.count} x {self.format_type(type.element)}>"
            case types.VectorType():
                return f"[{type.count} x {self.format_type(type.element)}]"
            case types.ArrayType():
                count = type.length.bits if isinstance(type.length, Constant) else 0
                return f"[{count} x {self.format_type(type.element)}]"
            case types.PointerType():
                return f"ptr addrspace({_ADDRESS_SPACES.get(type.storage, _GENERIC)})"
            case types.StructType():
                if self.needs_definition(type):
                    name = self.get_name(type, "%", "struct." + (type.name or "anon"))
                    members = ", ".join(map(self.format_type, type.members))
                    self.structs.append(f"{name} = type {{ {members} }}{self.format_comment(type)}")
                return self.names[type]
            case types.OpaqueType(spelling="TypeUntypedPointerKHR"):
                return f"ptr addrspace({_GENERIC})"
            case types.OpaqueType() if type is not VOID:
                return f'target("spirv.{type.spelling.removeprefix("Type")}")'
        return "void"

    def is_sign_cast(self, value: Value) -> bool:
        """Return True for a change of signedness, which LLVM's SPIR-V backend rejects."""
        return (
            isinstance(value, Instruction)
            and (value.op, value.details) == ("bitcast", None)
            and self.format_type(value.type) == self.format_type(value.operands[0].type)
        )

    def format_value(self, value: Value) -> str:
        while isinstance(value, Instruction) and self.is_sign_cast(value):
            value = value.operands[0]
        if text := self.locals.get(value) or value.llvm:
            return text
        match value:
            case Constant():
                return self.format_number(value)
            case Aggregate():
                elements = self.format_operands(value.elements)
                if isinstance(value.type, types.StructType):
                    return f"{{ {elements} }}"
                return f"<{elements}>" if value.type.width else f"[{elements}]"
            case Zero():
                return "zeroinitializer"
            case Undef() | TypeOperand():
                return "undef"
            case Text():
                return self.declare_external(
                    value, "text", f"private constant {self.format_string(value.text)}"
                )
            case Global():
                # LLVM has no specialization constants, so each function loads it on entry.
                type = self.format_type(value.type)
                source = self.declare_external(value, value.spelling, f"external constant {type}")
                local = self.get_name(("load", value), "%", f"spec.{value.name}")
                self.loads[value] = f"  {local} = load {type}, ptr {source}"
                return local
            case Variable() if value not in self.defined:  # created by a pass
                self.declarations.append(self.format_variable(value))
            case Variable() | Function():
                return self.get_name(value, "@", value.name or "function")
            case _:
                raise ValueError(f"{value} is used, but is not in this function")
        return self.names[value]

    def format_number(self, number: Constant) -> str:
        width = number.type.width
        if number.type.is_int:
            return str(number.value)
        if width == 16:
            return f"0xH{number.bits:04X}"
        if math.isfinite(number.value):  # LLVM requires a decimal point and every digit
            return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number.value))
        return "0x" + struct.pack(">d", number.value).hex()

    def format_string(self, text: str) -> str:
        return f"[{len(text.encode(errors='surrogateescape')) + 1} x i8] c{quote(text + chr(0))}"

    def declare_external(self, node: Node, base_name: str, definition: str) -> str:
        if self.needs_definition(node):
            name = self.get_name(node, "@", node.name or base_name)
            self.declarations.append(f"{name} = {definition}{self.format_comment(node)}")
        return self.names[node]

    def list_arguments(self, values: Iterable[Value]) -> list[tuple[str, str]]:
        """Return each operand's type and text. A literal becomes one i32 for each of its words."""
        pairs: list[tuple[str, str]] = []
        for value in values:
            if isinstance(value, Literal):
                pairs += [("i32", str(word)) for word in value.words]
            elif isinstance(value, Block):
                pairs.append(("label", self.format_value(value)))
            elif isinstance(value, Text | Function):
                details = isinstance(value, Function) and value.details
                space = re.search(r" addrspace\(\d+\)", details.trailer) if details else None
                pairs.append(("ptr" + (space[0] if space else ""), self.format_value(value)))
            else:
                pairs.append((self.format_type(value.type), self.format_value(value)))
        return pairs

    def format_operands(self, values: Iterable[Value]) -> str:
        return ", ".join(map(" ".join, self.list_arguments(values)))

    def format_variable(self, variable: Variable) -> str:
        name = self.get_name(variable, "@", variable.name or "global")
        self.defined.add(variable)
        space = self.format_type(variable.type).removeprefix("ptr ")
        type = self.format_type(get_pointee(variable))
        if isinstance(variable.initializer, Constant | Aggregate | Zero | Undef):
            definition = f"internal {space} global {type} {self.format_value(variable.initializer)}"
        else:
            definition = f"external {space} global {type}"
        return f"{name} = {definition}{self.format_comment(variable)}"


def get_pointee(pointer: Value) -> Type:
    assert isinstance(pointer.type, types.PointerType)
    return pointer.type.pointee
