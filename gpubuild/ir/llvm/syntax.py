"""Parses the types and constants of LLVM's canonical text, with a cursor on one statement."""

import re
import struct
from collections.abc import Iterator

from gpubuild.ir import types
from gpubuild.ir.module import UnsupportedModuleError
from gpubuild.ir.types import VOID, Type
from gpubuild.ir.values import Aggregate, Constant, Undef, Value, Zero, constant

NAME = r'(?:[-\w$.]+|"[^"]*")'
STORAGES = {0: "Function", 1: "CrossWorkgroup", 2: "UniformConstant", 3: "Workgroup", 4: "Generic"}
_FLOATS = {"half": types.F16, "float": types.F32, "double": types.F64}

_TYPE_START = (
    r"[%<\[{]|(?:i\d+|ptr|void|half|bfloat|float|double|label|metadata|token|target"
    r"|fp128|x86_\w+0|x86_amx|ppc_fp128)\b"
)
_VALUE_START = (
    r'[%@<\[{!\d-]|c"|(?:true|false|null|none|undef|poison|zeroinitializer|splat|asm|getelementptr'
    r"|bitcast|addrspacecast|inttoptr|ptrtoint|trunc|add|sub|xor|extractelement"
    r"|insertelement|shufflevector)\b"
)
IS_TYPE, IS_VALUE = re.compile(_TYPE_START), re.compile(_VALUE_START)
_WORD = re.compile(rf'(?:align |cc )\d+|[%@!#]?{NAME}(?:="[^"]*"|(?<=c)"[^"]*"|(?<=e)\+\d+)?')
_STRUCT = re.compile(rf"^(%{NAME}) = type (.*)", re.M)
_BRACKETS = re.compile(r'"[^"]*"|[(\[{<)\]}>]')
_COUNT = re.compile(r"(\d+) x ")
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")


def unquote(name: str) -> str:
    if not name.startswith('"'):
        return name
    raw = _ESCAPE.sub(lambda m: m[1] if m[1] == b"\\" else bytes([int(m[1], 16)]), name.encode())
    return raw[1:-1].decode(errors="surrogateescape")


def get_value_name(text: str) -> str:
    """Return the name in `text`, such as "%x", without its sigil; empty for a numbered value."""
    return "" if text[1:].isdigit() else unquote(text[1:])


class Cursor:
    def __init__(self) -> None:
        self.text, self.position = "", 0
        self.types: dict[str, Type] = {"void": VOID, **_FLOATS}  # by text

    def start(self, text: str, position: int = 0) -> None:
        self.text, self.position = text, position

    def accept(self, expected: str) -> bool:
        is_present = self.text.startswith(expected, self.position)
        self.position += len(expected) * is_present
        return is_present

    def peek(self, pattern: re.Pattern[str], prefix: str = "") -> bool:
        has_prefix = self.text.startswith(prefix, self.position)
        return has_prefix and bool(pattern.match(self.text, self.position + len(prefix)))

    def get_remainder(self) -> str:
        return self.text[self.position :]

    def parse_word(self) -> str:
        """Consume a name, number, keyword or bracketed group, with any parenthesized arguments."""
        start = self.position
        if match := _WORD.match(self.text, start):
            self.position = match.end()
        if self.text[self.position : self.position + 1] in (("(",) if match else "([{<"):
            self._skip_group()
        if self.position == start:
            raise UnsupportedModuleError(f"it has a statement that cannot be parsed: {self.text}")
        return self.text[start : self.position]

    def parse_name(self) -> str:
        match = _WORD.match(self.text, self.position)
        assert match
        self.position = match.end()
        return match[0]

    def _skip_group(self) -> None:
        depth = 0
        for bracket in _BRACKETS.finditer(self.text, self.position):
            depth += (bracket[0] in "([{<") - (bracket[0] in ")]}>")
            if not depth:
                self.position = bracket.end()
                return

    def parse_words_until(self, pattern: re.Pattern[str]) -> str:
        """Consume flags or attributes up to `pattern`, and return them with a trailing space."""
        start = self.position
        while self.position < len(self.text) and not self.peek(pattern):
            self.parse_word()
            if not self.accept(" "):
                break
        return self.text[start : self.position]

    def iterate_items(self, end: str) -> Iterator[None]:
        """Yield at each item of a list, consuming its commas and the delimiter `end`."""
        while not self.accept(end):
            yield None
            self.accept(", ")

    def parse_type(self) -> Type:
        start = self.position
        if self.parse_word() == "ptr" and self.text.startswith(" addrspace(", self.position):
            self.position += 1
            self.parse_word()
        text = self.text[start : self.position]
        if text not in self.types:
            statement, end = self.text, self.position
            type = self.types[text] = self._create_type(text)
            if not type.width:
                type.llvm = text
            self.start(statement, end)
        return self.types[text]

    def _create_type(self, text: str) -> Type:
        if text[0] == "i":
            return types.int_type(int(text[1:]), text != "i1")
        if text.startswith("ptr"):
            space = int(text[14:-1] or 0)
            return types.PointerType(VOID, STORAGES.get(space, f"AddressSpace{space}"))
        if counted := _COUNT.match(text, 1):
            self.start(text, counted.end())
            element, count = self.parse_type(), int(counted[1])
            if text[0] == "[":
                return types.ArrayType(element, constant(types.int_type(64, False), count))
            return (types.vector if element.width else types.VectorType)(element, count)
        if text.startswith(("%", "{", "<{")):
            struct = types.StructType(())
            if text[0] != "%":
                self._read_members(struct, text)
            return struct
        return types.OpaqueType(text)

    def read_structs(self, module: str) -> None:
        """Set the members of the named structs that `module` defines."""
        for name, body in _STRUCT.findall(module):
            self.start(name)
            named = self.parse_type()
            if isinstance(named, types.StructType) and body != "opaque":
                named.name = unquote(name[1:])
                self._read_members(named, body)

    def _read_members(self, struct: types.StructType, body: str) -> None:
        self.start(body.strip("<>")[1:-1].strip() + ";")
        struct.members = tuple(self.parse_type() for _ in self.iterate_items(";"))
        struct.is_packed = body.startswith("<")

    def parse_constant(self, type: Type) -> Value:
        """Parse a number or a vector of numbers. Any other constant is kept as text."""
        start = self.position
        if type.width and isinstance(type, types.VectorType) and self.text[start] in "<s":
            is_splat = self.accept("splat (") or not self.accept("<")
            elements = tuple(
                self._parse_typed_constant() for _ in self.iterate_items(")" if is_splat else ">")
            )
            value: Value = Aggregate(type, elements * type.count if is_splat else elements)
        else:
            word = self.parse_word()
            value = _parse_simple_constant(word, type) or self._parse_expression(type)
        value.llvm = self.text[start : self.position]
        return value

    def _parse_typed_constant(self) -> Value:
        type = self.parse_type()
        self.accept(" ")
        return self.parse_constant(type)

    def _parse_expression(self, type: Type) -> Value:
        """Consume the flags and the operands of a constant expression, if this is one."""
        while self.text[self.position - 1].isalpha() and self.accept(" "):
            self.parse_word()
            if self.text.startswith(" (", self.position):  # after inrange(...)
                self.position += 1
                self.parse_word()
        return Value(type)


def _parse_simple_constant(word: str, type: Type) -> Value | None:
    if word in ("undef", "poison"):
        return Undef(type)
    if word in ("zeroinitializer", "null"):
        return Zero(type)
    if word in ("true", "false"):
        return Constant(type, word == "true")
    if word[0] not in "-0123456789":
        return Value(type) if word == "none" else None
    if not type.is_float:
        return Constant(type, int(word)) if type.is_int else Value(type)
    if word.startswith("0xH"):
        return Constant(type, int(word[3:], 16))
    is_bits = word.startswith("0x")
    return constant(
        type, struct.unpack(">d", int(word, 16).to_bytes(8))[0] if is_bits else float(word)
    )
