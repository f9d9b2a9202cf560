"""Decodes SPIR-V to IR."""

from typing import Any

from gpubuild.ir import types
from gpubuild.ir.function import Block, DebugState, Function, Instruction, Merge
from gpubuild.ir.module import Directive, EntryPoint, Module, UnsupportedModuleError
from gpubuild.ir.spirv import binary, debug_info, grammar, opcodes
from gpubuild.ir.spirv.binary import decode_number, decode_string
from gpubuild.ir.spirv.dialect import Vulkan, classify_id_loads
from gpubuild.ir.spirv.grammar import Opcode
from gpubuild.ir.spirv.lift import lift
from gpubuild.ir.spirv.requirements import find_indexing_capabilities
from gpubuild.ir.types import VOID, Decoration, Node, Type
from gpubuild.ir.values import (
    Aggregate,
    Constant,
    Global,
    Literal,
    Location,
    SpecConstant,
    Text,
    TypeOperand,
    Undef,
    Value,
    Variable,
    Zero,
    ZeroNumber,
    constant,
)

type Statement = tuple[Opcode, list[int]]


def read(module: bytes) -> Module:
    """Return the IR of the valid `module`. Raises `UnsupportedModuleError` if the grammar lacks a
    feature.
    """
    words = binary.decode_words(module)
    statements = []
    for number, start, end in binary.instructions(words):
        if number not in grammar.OPCODES:
            raise UnsupportedModuleError(f"it uses the unknown opcode {number}")
        statements.append((grammar.OPCODES[number], words[start + 1 : end]))
    return _Reader((words[1] >> 16, words[1] >> 8 & 0xFF)).read(statements)


class _Nodes(dict[int, Any]):
    def __missing__(self, id: int) -> Node:
        raise UnsupportedModuleError(f"it uses %{id} before its definition")


class _Reader:
    def __init__(self, version: tuple[int, int]) -> None:
        self.dialect = Vulkan()
        self.module = Module(self.dialect, version)
        self.nodes = _Nodes()
        self.sets: dict[int, str] = {}
        self.location: Location | None = None
        self.debug_state = DebugState()
        # These may contain forward references, so they are resolved last.
        self.directives: list[Statement] = []
        self.phis: list[tuple[Instruction, list[int]]] = []

    def read(self, statements: list[Statement]) -> Module:
        names = [opcode.name for opcode, _ in statements]
        code = names.index("Function") if "Function" in names else len(names)
        for opcode, words in statements[:code]:
            self.read_declaration(opcode, words)
        self.dialect.writes_lines = not self.dialect.debug_set or "Line" in names
        self.create_functions(statements[code:])
        self.read_bodies(statements[code:])
        for phi, ids in self.phis:
            phi.operands = map(self.nodes.__getitem__, ids)
        for opcode, words in self.directives:
            self.read_directive(opcode, words)
        classify_id_loads(self.module)
        if "ShaderNonUniform" in self.module.capabilities:
            self.dialect.original_indexing = find_indexing_capabilities(self.module)
        self.module.record_globals()
        return self.module

    # Operands

    def get_value(self, id: int) -> Value:
        node: Value | Type = self.nodes[id]
        return TypeOperand(node) if isinstance(node, Type) else node

    def read_operands(self, layout: list[str], words: list[int]) -> list[Value]:
        return [
            self.get_value(words[start]) if kind == "id" else Literal(*words[start:end])
            for kind, start, end in grammar.split_operands(layout, words)
        ]

    def read_operation(self, opcode: Opcode, words: list[int]) -> tuple[str, list[Value]]:
        """Return an instruction's spelling and operands, given the `words` after its result id."""
        if opcode.name == "ExtInst":
            name = opcodes.get_extended_name(self.sets[words[0]], words[1])
            return name, list(map(self.get_value, words[2:]))
        if opcode.has_only_ids:
            return opcode.name, list(map(self.get_value, words))
        if opcode.name == "SpecConstantOp":
            inner = grammar.OPCODES[words[0]]
            return opcode.name, [Literal(words[0]), *self.read_operands(inner.layout, words[1:])]
        if opcode.name == "Switch":
            type = self.nodes[words[0]].type
            step = 2 + (type.width > 32)
            operands = [self.nodes[words[0]], self.nodes[words[1]]]
            for case in range(2, len(words), step):
                *number, target = words[case : case + step]
                operands += Constant(type, decode_number(number)), self.nodes[target]
            return opcode.name, operands
        return opcode.name, self.read_operands(opcode.layout, words)

    # Outside functions

    def read_declaration(self, opcode: Opcode, words: list[int]) -> None:
        match opcode.name:
            case "Capability":
                self.module.capabilities.append(grammar.get_name("Capability", words[0]))
            case "Extension":
                self.module.extensions.append(decode_string(words))
            case "ExtInstImport":
                self.sets[words[0]] = name = decode_string(words[1:])
                if name.startswith(debug_info.SET_PREFIX):
                    self.dialect.debug_set = name
            case "String":
                self.nodes[words[0]] = Text(decode_string(words[1:]))
            case "Line" | "NoLine":
                self.set_location(words)
            case "TypeForwardPointer":
                self.nodes[words[0]] = types.PointerType(VOID, "")
            case _ if opcode.has_type:
                value = self.read_global(opcode, self.nodes[words[0]], words[2:])
                value.location = self.location
                self.declare(words[1], value)
            case name if name.startswith("Type") and opcode.has_result:
                self.declare(words[0], self.read_type(opcode, words[0], words[1:]))
            case name if opcode.has_result or name.endswith("ContinuedINTEL"):
                raise UnsupportedModuleError(f"it uses Op{name}")
            case _:
                self.directives.append((opcode, words))

    def declare(self, id: int, node: Node) -> None:
        self.nodes[id] = node
        self.module.globals.append(node)

    def set_location(self, words: list[int]) -> None:
        self.location = Location(self.nodes[words[0]].text, *words[1:]) if words else None

    def read_type(self, opcode: Opcode, id: int, words: list[int]) -> Type:
        nodes = self.nodes
        match opcode.name, words:
            case "TypeVoid", _:
                return VOID
            case "TypeBool", _:
                return types.BOOL
            case "TypeInt", [bits, signed]:
                return types.int_type(bits, bool(signed))
            case "TypeFloat", [bits]:  # with an encoding it is not IEEE, and stays opaque
                return types.float_type(bits)
            case "TypeVector", [element, count]:
                create_vector = types.vector if nodes[element].width else types.VectorType
                return create_vector(nodes[element], count)
            case "TypeMatrix", [column, count]:
                return types.MatrixType(nodes[column], constant(types.U32, count))
            case "TypeArray", [element, length]:
                return types.ArrayType(nodes[element], nodes[length])
            case "TypeRuntimeArray", [element]:
                return types.ArrayType(nodes[element], None)
            case "TypeStruct", _:
                return types.StructType(tuple(nodes[member] for member in words))
            case "TypeFunction", [result, *parameters]:
                return types.FunctionType(nodes[result], tuple(nodes[p] for p in parameters))
            case "TypePointer", [storage, pointee]:
                pointer: types.PointerType = nodes.get(id) or types.PointerType(VOID, "")
                pointer.pointee = nodes[pointee]
                pointer.storage = grammar.get_name("StorageClass", storage)
                return pointer
        return types.OpaqueType(opcode.name, tuple(self.read_operands(opcode.layout, words)))

    def read_global(self, opcode: Opcode, type: Type, words: list[int]) -> Value:
        name, operands = self.read_operation(opcode, words)
        match name:
            case "Constant" if type.width:
                return Constant(type, decode_number(words))
            case "ConstantTrue" | "ConstantFalse":
                return Constant(type, name == "ConstantTrue")
            case "ConstantNull":
                return ZeroNumber(type, 0) if isinstance(type, types.NumberType) else Zero(type)
            case "ConstantComposite" if type.member(0) and not any(
                isinstance(element, Global) for element in operands
            ):
                return Aggregate(type, tuple(operands))
            case "Undef":
                return Undef(type)
            case "Variable":
                return Variable(type, *operands[1:])
        kind = SpecConstant if name.startswith("SpecConstant") else Global
        return kind(type, name, tuple(operands))

    def read_directive(self, opcode: Opcode, words: list[int]) -> None:
        name = opcode.name
        if name == "EntryPoint":
            model, function = grammar.get_name("ExecutionModel", words[0]), self.nodes[words[1]]
            entry = decode_string(words[2:])
            used = tuple(self.nodes[id] for id in words[2 + len(binary.encode_string(entry)) :])
            self.module.entry_points.append(EntryPoint(entry, model, function, used))
        elif name.endswith("Name") or "Decorate" in name:
            self.annotate(opcode, self.nodes[words[0]], words[1:])
        else:
            operands = tuple(self.read_operands(opcode.layout, words))
            self.module.directives.append(Directive(name, operands))

    def annotate(self, opcode: Opcode, node: Node, words: list[int]) -> None:
        if isinstance(node, Type) and (node.width or node is VOID):
            return  # shared by all modules, so immutable
        if opcode.name == "Name":
            node.name = decode_string(words)
        elif opcode.name == "MemberName" and isinstance(node, types.StructType):
            node.member_names += ((words[0], decode_string(words[1:])),)
        else:
            member = words.pop(0) if opcode.name.startswith("Member") else None
            name = grammar.get_name("Decoration", words[0])
            if name == "NoContraction" and isinstance(node, Instruction):
                node.exact = True
            else:
                operands = tuple(self.read_operands(["Decoration"], words)[1:])
                node.decorations += (Decoration(name, operands, member, opcode.name),)

    # Functions

    def create_functions(self, statements: list[Statement]) -> None:
        """Create the functions and their blocks first, because calls and branches refer forward."""
        for opcode, words in statements:
            if opcode.name == "Function":
                function = Function(self.module, self.nodes[words[3]], Literal(words[2]))
                arguments = iter(function.arguments)
                self.nodes[words[1]] = function
                self.module.functions.append(function)
            elif opcode.name == "FunctionParameter":
                self.nodes[words[1]] = next(arguments)
            elif opcode.name == "Label":
                self.nodes[words[0]] = Block(function)
                function.blocks.append(self.nodes[words[0]])

    def read_bodies(self, statements: list[Statement]) -> None:
        nodes = self.nodes
        block: Block | None = None
        for opcode, words in statements:
            match opcode.name:
                case "Line" | "NoLine":
                    self.set_location(words)
                case "Function":
                    nodes[words[1]].location = self.location
                case "FunctionParameter":
                    pass
                case "Label" | "FunctionEnd":
                    block, self.location = nodes[words[0]] if words else None, None
                    self.debug_state = DebugState()
                case "ExtInst" if self.is_debug_state(*words[2:4]):
                    operands = tuple(map(self.get_value, words[4:]))
                    self.debug_state = debug_info.update_state(self.debug_state, words[3], operands)
                    if not self.dialect.writes_lines:
                        self.location = debug_info.get_location(self.debug_state)
                case name if block is None:
                    raise UnsupportedModuleError(f"it has an Op{name} between functions")
                case "SelectionMerge":
                    block.merge = Merge(nodes[words[0]], None, (Literal(words[1]),))
                case "LoopMerge":
                    hints = tuple(self.read_operands(opcode.layout[2:], words[2:]))
                    block.merge = Merge(nodes[words[0]], nodes[words[1]], hints)
                case "Undef":
                    nodes[words[1]] = Undef(nodes[words[0]])
                case _:
                    block.insert(self.read_instruction(opcode, words))

    def is_debug_state(self, set_id: int, number: int) -> bool:
        return self.sets[set_id] == self.dialect.debug_set and number in debug_info.STATE_OPCODES

    def read_instruction(self, opcode: Opcode, words: list[int]) -> Instruction:
        type = self.nodes[words[0]] if opcode.has_type else VOID
        rest = words[opcode.has_type + opcode.has_result :]
        if opcode.name == "Phi":
            instruction = Instruction("phi", type)
            self.phis.append((instruction, rest))
        else:
            name, operands = self.read_operation(opcode, rest)
            instruction = lift(name, type, operands)
        instruction.location = self.location
        if self.dialect.debug_set:
            instruction.debug_state = self.debug_state
        if opcode.has_result:
            self.nodes[words[opcode.has_type]] = instruction
        return instruction
