"""Decodes LLVM's canonical text to IR. Function bodies become objects; the rest is kept as text."""

import re

from gpubuild.ir import types
from gpubuild.ir.function import Block, Function, Instruction, LlvmDetails
from gpubuild.ir.llvm import intrinsics
from gpubuild.ir.llvm.dialects import GenIsa, OpenCl
from gpubuild.ir.llvm.metadata import Metadata
from gpubuild.ir.llvm.printer import CASTS, FUSABLE, UNDEFINED_LANE
from gpubuild.ir.llvm.syntax import IS_TYPE, IS_VALUE, NAME, Cursor, get_value_name, unquote
from gpubuild.ir.module import EntryPoint, Module, UnsupportedModuleError
from gpubuild.ir.types import BOOL, VOID, Type, VectorType
from gpubuild.ir.values import Aggregate, Constant, Literal, Location, Value, Variable, Zero

_DEFINITION = re.compile(r"^(define .*\{\n(?:.*\n)*?\})$", re.M)
_METADATA = re.compile(r"^(!\d+) = (?:distinct )?!DI(.*)", re.M)
_LABEL = re.compile(rf"({NAME}):")
_HEAD = re.compile(rf" +(?:%({NAME}) = )?((?:\w*tail )?)([a-z_]+) ?")
_LOCAL = re.compile(rf"(%{NAME})")
_ARGUMENT_NAME = re.compile("%")
_DEBUG = re.compile(r"!dbg (!\d+)")
_DIGIT = re.compile(r"\d")
_FIXED_CALLEE = re.compile(r'asm [a-z ]*"[^"]*", "[^"]*"|undef|poison|null')
_BINARY = {
    "add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor",
    "fadd", "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp",
}  # fmt: skip


def read(text: str) -> Module:
    if "blockaddress(" in text:
        raise UnsupportedModuleError("it takes the address of a block")
    is_genisa = intrinsics.GENISA in text or "!igc.functions" in text
    is_opencl = "!opencl." in text or "spir_kernel" in text
    return _Reader(text).read(Module(OpenCl() if is_opencl and not is_genisa else GenIsa()))


class _Reader(Cursor):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.source = source
        self.metadata: dict[str, str] = dict(_METADATA.findall(source))
        self.globals: dict[str, Value] = {}
        self.locals: dict[str, Value] = {}

    def read(self, module: Module) -> Module:
        self.read_structs(self.source)
        bodies = []
        for index, part in enumerate(_DEFINITION.split(self.source)):
            if index % 2:
                # A switch's cases are on separate lines.
                header, *lines = re.sub(r"\n    (?!#)|\n  (?=\])", " ", part).split("\n")
                bodies.append((*self.parse_header(module, header), lines[:-1]))
            module.llvm.append(bodies[-1][0] if index % 2 else part)
        for function, self.locals, lines in bodies:
            self.parse_body(function, lines)
        module.entry_points = [
            EntryPoint(f.name, "Kernel", f, ()) for f in self.find_kernels(module)
        ]
        for type in self.types.values():
            if type.llvm:
                type.freeze("it is written back as the LLVM text that it was read from")
        module.record_globals(self.globals.values())
        return module

    def find_kernels(self, module: Module) -> list[Function]:
        listed = Metadata(self.source).kernels() if "!igc.functions" in self.source else set()
        return [
            function
            for function in module.functions
            if function.llvm in listed or (function.details and "_kernel" in function.details.flags)
        ]

    def parse_header(self, module: Module, line: str) -> tuple[Function, dict[str, Value]]:
        self.start(line, len("define "))
        flags, result = self.parse_words_until(IS_TYPE), self.parse_type()
        self.accept(" ")
        name = self.parse_name()
        self.accept("(")
        parameters, attributes, names = [], [], []
        for _ in self.iterate_items(")"):
            if self.accept("..."):
                attributes.append("...")
                continue
            parameters.append(self.parse_type())
            self.accept(" ")
            attributes.append(self.parse_words_until(_ARGUMENT_NAME))
            names.append(self.parse_name())
        function = self.globals[name] = Function(module, types.FunctionType(result, (*parameters,)))
        function.name, function.llvm = unquote(name[1:]), name
        function.details = LlvmDetails("", flags, None, (*attributes,), self.get_remainder()[:-2])
        function.location = self.find_location(self.get_remainder())
        module.functions.append(function)
        for text, argument in zip(names, function.arguments, strict=True):
            argument.name = get_value_name(text)
        return function, dict(zip(names, function.arguments, strict=True))

    def parse_body(self, function: Function, lines: list[str]) -> None:
        labels = {
            n: f"%{match[1]}" for n, line in enumerate(lines) if (match := _LABEL.match(line))
        }
        # An entry block with no name has no label, and takes the number after the arguments'.
        first = labels.pop(0, f"%{sum(not argument.name for argument in function.arguments)}")
        for label in first, *labels.values():
            function.blocks.append(Block(function))
            self.define(label, function.blocks[-1])
        blocks = iter(function.blocks)
        block = next(blocks)
        records: list[str] = []
        annotated = []
        for number, line in enumerate(lines):
            if number in labels:
                block = next(blocks)
            elif line.startswith("    #"):
                records.append(line)
            elif line.startswith(" "):
                block.insert(self.parse_instruction(line))
                annotated += [(block.terminator, records)] if records else []
                records = []
        for instruction, texts in annotated:  # after every value that they refer to is defined
            assert instruction.details
            parts = [tuple(self.locals.get(p, p) for p in _LOCAL.split(text)) for text in texts]
            instruction.details = instruction.details._replace(records=tuple(parts))

    def define(self, text: str, value: Value) -> None:
        if placeholder := self.locals.get(text):
            placeholder.replace_uses(value)
        self.locals[text] = value
        value.name = get_value_name(text)

    def parse_value(self, type: Type) -> Value:
        sigil = self.text[self.position]
        if sigil not in "%@":
            return self.parse_constant(type)
        text = self.parse_name()
        table = self.locals if sigil == "%" else self.globals
        if text not in table:
            table[text] = Value(type) if sigil == "%" else Variable(type)
            table[text].name, table[text].llvm = get_value_name(text), text
        return table[text]

    def parse_operand(self) -> Value:
        type = self.parse_type()
        self.accept(" ")
        return self.parse_value(type)

    def parse_operands(self) -> list[Value]:
        """Parse a comma-separated list of typed operands, which may be empty."""
        operands = [self.parse_operand()] if self.peek(IS_TYPE) else []
        while self.peek(IS_TYPE, ", ") and self.accept(", "):
            operands.append(self.parse_operand())
        return operands

    def parse_instruction(self, line: str) -> Instruction:
        head = _HEAD.match(line)
        assert head
        name, prefix, op = head.groups()
        self.start(line, head.end())
        flags = "" if op in ("fence", "unreachable") else self.parse_words_until(IS_TYPE)
        predicate = ""
        if op in ("icmp", "fcmp"):
            *others, predicate = flags.split()
            flags = "".join(flag + " " for flag in others)
        element: Type | None = None
        attributes: list[str] = []
        if op == "call":
            instruction, element = self.parse_call(attributes)
        else:
            if op in ("getelementptr", "load", "alloca"):
                element = self.parse_type()
                self.accept(", " * self.peek(IS_TYPE, ", "))
            instruction = Instruction(op, *self.parse_result_and_operands(op, element))
        if "%" in (trailer := self.get_remainder()):
            raise UnsupportedModuleError(f"it has an operand bundle: {line.strip()}")
        if op in FUSABLE:
            instruction.exact = not {"contract", "fast"} & set(flags.split())
            flags = flags.replace("contract ", "")
        instruction.predicate = predicate
        instruction.details = LlvmDetails(prefix, flags, element, (*attributes,), trailer)
        instruction.location = self.find_location(trailer)
        if name:
            self.define("%" + name, instruction)
        return instruction

    def parse_result_and_operands(self, op: str, element: Type | None) -> tuple[Type, list[Value]]:
        if op == "phi":
            type, incoming = self.parse_type(), []
            while self.accept(" [ ") or self.accept(", [ "):
                incoming.append(self.parse_value(type))
                self.accept(", ")
                incoming.append(self.parse_value(VOID))
                self.accept(" ]")
            # LLVM has an entry for each edge, and the IR one for each block.
            pairs = dict(zip(incoming[1::2], incoming[::2], strict=True))
            return type, [operand for block in pairs for operand in (pairs[block], block)]
        if op == "ret" and self.accept("void"):
            return VOID, []
        if op in _BINARY:
            first = self.parse_operand()
            self.accept(", ")
            operands = [first, self.parse_value(first.type)]
            return first.type.with_scalar(BOOL) if op.endswith("cmp") else first.type, operands
        operands = self.parse_operands()
        if op in CASTS:
            self.accept(" to ")
            return self.parse_type(), operands
        if op == "switch":
            self.accept(" [ ")
            while not self.accept("]"):
                operands += self.parse_operands()
                self.accept(" ")
        elif op in ("extractvalue", "insertvalue"):
            indices = []
            while self.peek(_DIGIT, ", ") and self.accept(", "):
                indices.append(int(self.parse_name()))
            operands.append(Literal(*indices))
        elif op == "shufflevector":
            operands.append(_read_shuffle_mask(operands.pop()))
        return self.infer_result_type(op, element, operands), operands

    def infer_result_type(self, op: str, element: Type | None, operands: list[Value]) -> Type:
        match op, [operand.type for operand in operands]:
            case "load", _ if element:
                return element
            case "alloca", _ if element:
                space = re.search(r", (addrspace\(\d+\))", self.get_remainder())
                pointer = types.PointerType(element, "Function")
                pointer.llvm = f"ptr {space[1]}" if space else "ptr"
                return pointer
            case "getelementptr", [base, *indices]:
                counts = [index.count for index in indices if isinstance(index, VectorType)]
                if counts and not isinstance(base, VectorType):
                    return VectorType(base, counts[0])
                if isinstance(base, types.PointerType) and base.pointee is not VOID:
                    return self.parse_type_text(base.llvm)
                return base
            case "fneg" | "freeze" | "insertelement" | "insertvalue", [first, *_]:
                return first
            case "select" | "atomicrmw", [_, second, *_]:
                return second
            case "extractelement", [composite, _]:
                return composite.scalar
            case "extractvalue", [composite, _] if isinstance(operands[1], Literal):
                for index in operands[1].words:
                    composite = composite.member(index) or VOID
                return composite
            case "shufflevector", [composite, *_] if isinstance(operands[2], Literal):
                create_vector = types.vector if composite.width else VectorType
                return create_vector(composite.scalar, len(operands[2].words))
            case "cmpxchg", [_, compared, _]:
                return self.parse_type_text(f"{{ {compared.llvm or f'i{compared.width}'}, i1 }}")
            case "store" | "br" | "ret" | "switch" | "unreachable" | "fence", _:
                return VOID
        raise UnsupportedModuleError(f"it uses the instruction `{op}`")

    def parse_type_text(self, text: str) -> Type:
        statement, position = self.text, self.position
        self.start(text)
        type = self.parse_type()
        self.start(statement, position)
        return type

    def parse_call(self, attributes: list[str]) -> tuple[Instruction, Type | None]:
        """An indirect call has no `callee`, and the pointer as its last operand."""
        result, signature = self.parse_type(), None
        self.accept(" ")
        if self.text[self.position] == "(":
            signature = types.OpaqueType("signature")
            signature.llvm = self.parse_word()
            self.accept(" ")
        target = self.parse_fixed_callee() or self.parse_value(self.parse_type_text("ptr"))
        self.accept("(")
        operands = []
        for _ in self.iterate_items(")"):
            type = self.parse_type()
            self.accept(" ")
            if type.llvm == "metadata" and self.text[self.position] != "!":
                raise UnsupportedModuleError("it passes a value as metadata")
            attributes.append(self.parse_words_until(IS_VALUE))
            operands.append(self.parse_value(type))
        if isinstance(target, Variable) and target.name:
            return intrinsics.create_call(target.name, result, operands), signature
        call = Instruction(
            "call", result, operands if isinstance(target, Function) else [*operands, target]
        )
        call.callee = target if isinstance(target, Function) else ""
        return call, signature

    def parse_fixed_callee(self) -> Value | None:
        match = _FIXED_CALLEE.match(self.text, self.position)
        if not match:
            return None
        value = Value(VOID)
        value.llvm, self.position = match[0], match.end()
        return value

    def find_location(self, trailer: str) -> Location | None:
        attached = self.metadata and _DEBUG.search(trailer)
        node = self.metadata.get(attached[1], "") if attached else ""
        line = re.search(r"\bline: (\d+)", node)
        while link := re.search(r"\bfile: (!\d+)", node) or re.search(r"\bscope: (!\d+)", node):
            node = self.metadata.get(link[1], "")
        file = re.search(r'filename: ("[^"]*")', node)
        return (
            Location(unquote(file[1]).removeprefix("./"), int(line[1])) if line and file else None
        )


def _read_shuffle_mask(mask: Value) -> Literal:
    assert isinstance(mask.type, VectorType)
    if isinstance(mask, Aggregate):
        return Literal(
            *(e.bits if isinstance(e, Constant) else UNDEFINED_LANE for e in mask.elements)
        )
    return Literal(*[0 if isinstance(mask, Zero) else UNDEFINED_LANE] * mask.type.count)
