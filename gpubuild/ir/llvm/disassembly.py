"""A module's text for reading and diffing: LLVM IR, with what that lacks in comments."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpubuild.ir import types
from gpubuild.ir.function import Block, Function, Instruction
from gpubuild.ir.llvm.printer import Printer, list_named_values
from gpubuild.ir.llvm.syntax import unquote
from gpubuild.ir.module import Module
from gpubuild.ir.types import Node, Type
from gpubuild.ir.values import Global, Literal, SpecConstant, TypeOperand, Value, Variable

_REDUNDANT_QUOTES = re.compile(r'([%@]|^)"([-a-zA-Z$._][-\w$.]*)"', re.M | re.A)
_DEFINITION = re.compile(r"^(?:define .*\{\n(?:.*\n)*?\}|[%@].* = .*|;; .*)$", re.M)
_METADATA = re.compile(r"^ +#dbg_.*\n|,? ![\w.]+ !\d+| #\d+(?= |,|$)", re.M)


class Disassembly:
    """Prints `module` repeatedly. Each value keeps its name between calls, so diffs are short."""

    def __init__(self, module: Module) -> None:
        self._module, self._printer = module, _CommentingPrinter()

    def text(self) -> str:
        """Return the module's current text."""
        return _REDUNDANT_QUOTES.sub(r"\1\2", self._printer.format_module(self._module))

    def name(self, value: Value) -> str:
        """Return the name of the block or instruction `value` in the latest text."""
        return unquote(self._printer.names[value][1:])


def get_function_text(text: str) -> str:
    """Return the definitions in `text`, without the metadata and attributes that are numbered."""
    definitions = (f"\n{item}" if "\n" in item else item for item in _DEFINITION.findall(text))
    return _METADATA.sub("", "\n".join(definitions)).lstrip("\n") + "\n"


class _CommentingPrinter(Printer):
    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()

    def get_local_names(self, function: Function) -> dict[Value, str]:
        values = list_named_values(function)
        for value in values:
            if value not in self.names:
                letter = "b" if isinstance(value, Block) else "v"
                self.get_name(value, "%", value.name or f"{letter}{next(self._numbers)}")
        return {value: self.names[value] for value in values}

    def format_module(self, module: Module) -> str:
        text = super().format_module(module)
        if module.llvm:
            return text
        declaration_count, struct_count = len(self.declarations), len(self.structs)
        lines = [f"capability {name}" for name in module.capabilities]
        lines += (f"extension {name}" for name in module.extensions)
        lines += (
            f"entry point {e.model} {self.format_value(e.function)}" for e in module.entry_points
        )
        lines += (
            self._describe_instruction(spelling, operands)
            for spelling, operands in module.directives
            if spelling.startswith(("ExecutionMode", "MemoryModel"))
        )
        for node in module.globals:  # those that no instruction refers to
            if isinstance(node, SpecConstant):
                self.format_value(node)
            elif (
                isinstance(node, Value)
                and node.decorations
                and not isinstance(node, Variable | Global)
            ):
                lines.append(f"{self.format_operands([node])}{self.format_comment(node)}")
        header = "".join(f";; {line}\n" for line in lines)
        additions = [*self.structs[struct_count:], *self.declarations[declaration_count:]]
        return header + text + "".join(line + "\n" for line in additions)

    def format_comment(self, node: Node) -> str:
        parts: list[str] = []
        match node:
            case Variable(type=types.PointerType(storage=storage, pointee=pointee)):
                parts = [storage, *self._describe_type(pointee)]
            case SpecConstant():
                parts = [self._describe_instruction(node.spelling, node.operands)]
            case Instruction(op="load" | "store") if not node.details:
                access = node.operands[1 + (node.op == "store") :]
                parts = [self._describe_operands(["MemoryAccess"], access)] if access else []
        members = defaultdict[int | None, list[str]](list, {None: parts})
        for name, operands, member, _ in node.decorations:
            layout = ["BuiltIn"] if name == "BuiltIn" else ["word*"]
            members[member].append(f"{name} {self._describe_operands(layout, operands)}".rstrip())
        for index, type in enumerate(node.members if isinstance(node, types.StructType) else ()):
            members[index] += self._describe_type(type)
        texts = [
            ("" if member is None else f"member {member}: ") + ", ".join(items)
            for member, items in members.items()
            if items
        ]
        return "".join(f" ; {text}" for text in texts)

    def _describe_type(self, type: Type) -> list[str]:
        """Return what the LLVM spelling of `type` omits."""
        parts = []
        while isinstance(type, types.ArrayType):
            if isinstance(type.length, Global):
                parts.append(f"length {self._describe_value(type.length)}")
            if stride := type.get_decoration("ArrayStride"):
                parts.append(f"ArrayStride {stride}")
            type = type.element
        if isinstance(type, types.OpaqueType) and type.operands:
            parts.append(self._describe_value(TypeOperand(type)))
        return parts

    def _describe_instruction(self, spelling: str, operands: Sequence[Value]) -> str:
        from gpubuild.ir.spirv import grammar  # an LLVM module does not need it

        match spelling, operands:
            case "SpecConstantOp", [Literal(word=opcode), *rest]:
                return f"{grammar.OPCODES[opcode].name} {self._describe_operands([], rest)}"
        layout = grammar.BY_NAME[spelling].layout
        return f"{spelling} {self._describe_operands(layout, operands)}".rstrip()

    def _describe_operands(self, layout: Iterable[str], operands: Sequence[Value]) -> str:
        from gpubuild.ir.spirv import grammar

        texts = []
        for kind, operand in zip(
            itertools.chain(layout, itertools.repeat("")), operands, strict=False
        ):
            if kind[:1].isupper() and isinstance(operand, Literal):  # an enumeration
                values = grammar.split_mask(kind, operand.word)
                texts.append("|".join(grammar.find_name(kind, n) or str(n) for n in values))
            else:
                texts.append(self._describe_value(operand))
        return " ".join(texts)

    def _describe_value(self, value: Value) -> str:
        match value:
            case Literal():
                return " ".join(map(str, value.words))
            case TypeOperand(type=types.OpaqueType() as type):
                return self._describe_instruction(type.spelling, type.operands).removeprefix("Type")
            case TypeOperand():
                return repr(value.type)
            case Global():
                self.format_value(value)
                return self.names[value]
        return self.format_value(value)
