"""Encodes IR as LLVM text. For a Vulkan module the text is a view that cannot be read back."""

import itertools
import re
from collections.abc import Iterable

from gpubuild.ir.function import Block, Function, Instruction, LlvmDetails
from gpubuild.ir.llvm.syntax import NAME, unquote
from gpubuild.ir.llvm.value_printer import ValuePrinter, get_pointee, quote
from gpubuild.ir.module import Module
from gpubuild.ir.types import VOID
from gpubuild.ir.values import (
    Literal,
    Value,
    Variable,
)

CASTS = {
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp",
    "ptrtoint", "inttoptr", "bitcast", "addrspacecast",
}  # fmt: skip
FUSABLE = {"fadd", "fsub", "fmul", "fdiv"}
UNDEFINED_LANE = 0xFFFFFFFF
_PLAIN = LlvmDetails()
_DECLARED = re.compile(rf"^(?:declare [^@\n]*)?@({NAME})", re.M)


def print_module(module: Module) -> str:
    """Return `module` as LLVM text."""
    return Printer().format_module(module)


class Printer(ValuePrinter):
    def __init__(self) -> None:
        super().__init__()
        self.declared: set[str] = set()  # by the text that the module was read from
        self.convention = ""

    def format_module(self, module: Module) -> str:
        self.defined, self.structs, self.declarations = set(), [], []
        if module.llvm:
            return self.format_llvm_module(module)
        entries = {entry.function: entry for entry in module.entry_points}
        for function in module.functions:
            base_name = entries[function].name if function in entries else function.name
            self.get_name(function, "@", base_name.partition("(")[0] or "function")
        variables = [
            self.format_variable(node) for node in module.globals if isinstance(node, Variable)
        ]
        functions = [self.format_function(f, f in entries) for f in module.functions]
        parts = [*self.structs, *variables, *functions, *self.declarations]
        return 'target triple = "spirv-unknown-vulkan"\n' + "\n".join(parts) + "\n"

    def format_llvm_module(self, module: Module) -> str:
        """Return the text that `module` was read from, with its current functions."""
        text = "".join(part for part in module.llvm if isinstance(part, str))
        self.declared = set(map(unquote, _DECLARED.findall(text)))
        self.convention = "spir_func " * ("!opencl." in text)
        self.suffix_counts = {"@" + name: 0 for name in self.declared} | self.suffix_counts
        printed = {function: self.format_function(function, True) for function in module.functions}
        for node in module.globals:
            if isinstance(node, Variable):
                self.format_value(node)
        parts = [p if isinstance(p, str) else printed.pop(p, "") for p in module.llvm]
        return "\n".join(["".join(parts), *self.structs, *printed.values(), *self.declarations])

    def get_local_names(self, function: Function) -> dict[Value, str]:
        return _assign_local_names(function)

    def format_function(self, function: Function, is_exported: bool) -> str:
        self.loads = {}
        self.locals = self.get_local_names(function)
        details = function.details or LlvmDetails(flags="" if is_exported else "internal ")
        arguments = self.format_arguments(function.arguments, details)
        arguments += ", " * bool(arguments) + "..." if "..." in details.attributes else ""
        result = self.format_type(function.type.result)
        signature = f"{result} {self.format_value(function)}({arguments}){details.trailer}"
        if not function.blocks:
            return "declare " + signature
        lines = []
        for block in function.blocks:
            lines.append(self.format_value(block)[1:] + ":" + self.format_comment(block))
            visible = (
                i for i in block.instructions if not (self.is_sign_cast(i) or i.is_debug_info)
            )
            lines += map(self.format_statement, visible)
            if block.terminator.op == "call":  # such as a discard
                lines.append("  unreachable")
        lines[1:1] = self.loads.values()
        return "\n".join([f"define {details.flags}{signature} {{", *lines, "}"])

    def format_arguments(self, values: Iterable[Value], details: LlvmDetails) -> str:
        attributes = itertools.chain(details.attributes, itertools.repeat(""))
        pairs = zip(self.list_arguments(values), attributes, strict=False)
        return ", ".join(f"{type} {attribute}{value}" for (type, value), attribute in pairs)

    def format_statement(self, instruction: Instruction) -> str:
        details = instruction.details or _PLAIN
        flags = details.flags
        if instruction.op in FUSABLE and not instruction.exact:
            flags += "contract "
        elif instruction.op == "call" and not instruction.details:
            flags = self.get_convention(instruction.callee)
        target = "" if instruction.type is VOID else f"{self.format_value(instruction)} = "
        expression = self.format_expression(instruction, details)
        text = f"{details.prefix}{instruction.op} {flags}{expression}"
        # A debug record may name a value that has since been erased.
        records = (
            "".join(p if isinstance(p, str) else self.locals.get(p, "poison") for p in record)
            + "\n"
            for record in details.records
        )
        return (
            f"{''.join(records)}  {target}{text}{details.trailer}{self.format_comment(instruction)}"
        )

    def get_convention(self, callee: Function | str) -> str:
        return self.convention * (isinstance(callee, str) and not callee.startswith("llvm."))

    def format_expression(self, instruction: Instruction, details: LlvmDetails) -> str:
        """Return the text after an instruction's name and flags."""
        op, operands, type = (
            instruction.op,
            instruction.operands,
            self.format_type(instruction.type),
        )
        match op, operands:
            case "call", _:
                return self.format_call(instruction, details)
            case "phi", _:
                # LLVM requires an entry for each edge, and a switch may have several to one block.
                incoming = [
                    f"[ {self.format_value(value)}, {self.format_value(source)} ]"
                    for value, source in zip(operands[::2], operands[1::2], strict=True)
                    if isinstance(source, Block)
                    for _ in range(source.terminator.operands.count(instruction.block))
                ]
                return f"{type} {', '.join(incoming)}"
            case "alloca", [extra]:  # LLVM's is a count, and SPIR-V's an initializer
                suffix = f", {self.format_operands([extra])}"
                if not instruction.details:
                    suffix = f"\n  store {self.format_operands([extra, instruction])}"
                return self.format_type(get_pointee(instruction)) + suffix
            case "alloca", _:
                return self.format_type(get_pointee(instruction))
            case "load", [pointer, *_]:
                return f"{type}, {self.format_operands([pointer])}"
            case "store", _:
                return self.format_operands(operands[:2])
            case "getelementptr", [base, *_]:
                element = self.format_type(details.element or get_pointee(base))
                return f"{element}, {self.format_operands(operands)}"
            case "br", _:
                return self.format_operands(operands[:3])
            case "switch", _:
                cases = (
                    self.format_operands(operands[i : i + 2]) for i in range(2, len(operands), 2)
                )
                return f"{self.format_operands(operands[:2])} [ {' '.join(cases)} ]"
            case "ret", []:
                return "void"
            case "extractvalue" | "insertvalue", [*values, Literal(words=path)]:
                return f"{self.format_operands(values)}, {', '.join(map(str, path))}"
            case "shufflevector", [a, b, Literal(words=lanes)]:
                mask = ", ".join(f"i32 {'poison' if n == UNDEFINED_LANE else n}" for n in lanes)
                return f"{self.format_operands([a, b])}, <{len(lanes)} x i32> <{mask}>"
            case _, [value] if op in CASTS:
                return f"{self.format_operands([value])} to {type}"
            case _, [a, b] if op not in ("extractelement", "atomicrmw"):
                text = f"{self.format_operands([a])}, {self.format_value(b)}"
                return f"{instruction.predicate} {text}".lstrip()
        return self.format_operands(operands)

    def format_call(self, call: Instruction, details: LlvmDetails) -> str:
        type, operands = self.format_type(call.type), call.operands
        if isinstance(call.callee, Function):
            callee = self.format_value(call.callee)
        elif not call.callee:
            callee, operands = self.format_value(operands[-1]), operands[:-1]
        elif call.callee in self.declared:
            callee = "@" + quote(call.callee)
        else:
            callee = self.declare(call.callee, type, operands)
        signature = f"{details.element.llvm} " if details.element else ""
        return f"{type} {signature}{callee}({self.format_arguments(operands, details)})"

    def declare(self, name: str, result: str, operands: Iterable[Value]) -> str:
        """Declare `name` once for each signature that it is called with, and return the callee."""
        parameters = ", ".join(type for type, _ in self.list_arguments(operands))
        key = name, result, parameters
        if self.needs_definition(key):
            callee = self.get_name(key, "@", name)
            self.declarations.append(
                f"declare {self.get_convention(name)}{result} {callee}({parameters})"
            )
        return self.names[key]


def list_named_values(function: Function) -> list[Value]:
    values: list[Value] = [*function.arguments]
    for block in function.blocks:
        values += block, *(i for i in block.instructions if i.type is not VOID)
    return values


def _assign_local_names(function: Function) -> dict[Value, str]:
    """Return the name of each local value. LLVM numbers unnamed values consecutively."""
    names, numbers, suffix_counts = {}, itertools.count(), set()
    for index, value in enumerate(list_named_values(function)):
        name = f"{value.name}.{index}" if value.name in suffix_counts else value.name
        names[value] = f"%{quote(name) if name else next(numbers)}"
        suffix_counts |= {name} - {""}
    return names
