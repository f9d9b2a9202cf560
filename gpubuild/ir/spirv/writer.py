"""Encodes IR as SPIR-V, declaring the types, constants and capabilities that it uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpubuild.ir import types
from gpubuild.ir.function import Block, Function, Instruction
from gpubuild.ir.module import EntryPoint, Module
from gpubuild.ir.spirv import binary, debug_info, grammar, opcodes
from gpubuild.ir.spirv.binary import encode_string
from gpubuild.ir.spirv.dialect import Vulkan
from gpubuild.ir.spirv.enums import Op
from gpubuild.ir.spirv.lower import encode_number, lower
from gpubuild.ir.spirv.requirements import Requirements, find_indexing_capabilities
from gpubuild.ir.types import Decoration, Node
from gpubuild.ir.values import (
    Aggregate,
    Argument,
    Constant,
    Global,
    Literal,
    Location,
    Text,
    TypeOperand,
    Undef,
    Value,
    Variable,
    Zero,
)

_SECTIONS = (
    "Capability", "Extension", "ExtInstImport", "MemoryModel", "EntryPoint", "modes", "String",
    "sources", "names", "ModuleProcessed", "decorations", "globals", "code",
)  # fmt: skip


def write(module: Module) -> bytes:
    """Return `module` as a SPIR-V binary."""
    return _Writer(module).write()


class _Writer:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.sections: dict[str, list[int]] = {name: [] for name in _SECTIONS}
        self.bound = 1
        self.ids: dict[Node, int] = {}
        self.shared: dict[object, int] = {}  # ids by content, to merge equal declarations
        self.original = set(module.globals)
        self.forward_pointers: list[types.PointerType] = []
        self.variables: list[Variable] = []
        self.callees: dict[Function, set[Function]] = defaultdict(set)
        self.functions: dict[Instruction, Function] = {}  # of each instruction written
        self.dialect = module.dialect if isinstance(module.dialect, Vulkan) else Vulkan()
        self.debug_writer = debug_info.StateWriter(self.dialect.debug_set)
        self.requirements = Requirements(module)
        self.locations: dict[str, Location | None] = dict.fromkeys(_SECTIONS)

    def write(self) -> bytes:
        module = self.module
        for node in module.globals:
            self.get_id(node)
            self.finish_pointers(ready_only=True)
        for function in module.functions:
            self.write_function(function)
        for name, operands in module.directives:
            section = "sources" if name.startswith("Source") else "modes"
            self.emit(name if name in _SECTIONS else section, name, self.encode_operands(operands))
        self.finish_pointers(ready_only=False)
        for entry in module.entry_points:
            self.write_entry_point(entry)
        self.write_requirements()
        header = [binary.MAGIC, module.version[0] << 16 | module.version[1] << 8, 0, self.bound, 0]
        return b"".join(map(binary.assemble, [header, *self.sections.values()]))

    def emit(self, section: str, name: str, operands: Sequence[int]) -> None:
        opcode = grammar.BY_NAME[name]
        self.requirements.add_words(opcode, operands)
        self.sections[section] += binary.encode(opcode.number, operands)

    def emit_operation(self, section: str, name: str, head: list[int], operands: list[int]) -> None:
        """Emit the spelling `name`. `head` is the result type and id, where the opcode has them."""
        if "." in name:
            extended = opcodes.get_opcode(name)
            assert isinstance(extended, tuple)
            imported = self.declare_string("ExtInstImport", extended[0])
            self.requirements.add_instruction_set(extended[0])
            if extended[0] == grammar.GLSL_SET:
                self.requirements.add_enumerant(*extended)
            name, operands = "ExtInst", [imported, extended[1], *operands]
        self.emit(section, name, head + operands)

    # Ids

    def allocate_id(self, node: Node | None = None) -> int:
        """Return a new id, with the name and the decorations of `node`."""
        id = self.bound
        self.bound += 1
        if node:
            self.annotate(node, id)
        return id

    def get_id(self, node: Node) -> int:
        id = self.ids.get(node)
        if id is None:
            if isinstance(node, Instruction | Block | Argument | Function):
                id = self.allocate_id(node)
            elif isinstance(node, TypeOperand):
                id = self.get_id(node.type)
            elif isinstance(node, Text):
                id = self.declare_string("String", node.text)
            else:
                id = self.declare(node)
            self.ids[node] = id
        return id

    def encode_operands(self, operands: Iterable[Node]) -> list[int]:
        words: list[int] = []
        for operand in operands:
            if type(operand) is Literal:
                words += operand.words
            else:
                words.append(self.ids.get(operand) or self.get_id(operand))
        return words

    def declare_string(self, name: str, text: str) -> int:
        if (name, text) not in self.shared:
            id = self.shared[name, text] = self.allocate_id()
            self.emit(name, name, [id, *encode_string(text)])
        return self.shared[name, text]

    def annotate(self, node: Node, id: int) -> None:
        if node.name:
            self.emit("names", "Name", [id, *encode_string(node.name)])
        decorations = node.decorations
        if isinstance(node, Instruction) and node.exact:
            decorations += (Decoration("NoContraction"),)
        elif isinstance(node, types.StructType):
            for index, name in node.member_names:
                self.emit("names", "MemberName", [id, index, *encode_string(name)])
        for decoration in decorations:
            target = [id] if decoration.member is None else [id, decoration.member]
            number = grammar.get_number("Decoration", decoration.name)
            words = [*target, number, *self.encode_operands(decoration.operands)]
            self.emit("decorations", _select_decoration_opcode(decoration, number), words)

    def set_location(self, section: str, location: Location | None) -> None:
        if location == self.locations[section] or not self.dialect.writes_lines:
            return
        self.locations[section] = location
        if location:
            self.emit(
                section, "Line", [self.declare_string("String", location.file), *location[1:]]
            )
        else:
            self.emit(section, "NoLine", [])

    # Outside functions

    def declare(self, node: Node) -> int:
        if (
            isinstance(node, types.PointerType)
            and node.storage == "PhysicalStorageBuffer"
            and isinstance(node.pointee, types.StructType)
            and node.pointee not in self.ids
        ):
            # The struct may contain this pointer type.
            id = self.allocate_id(node)
            storage = grammar.get_number("StorageClass", node.storage)
            self.emit("globals", "TypeForwardPointer", [id, storage])
            self.forward_pointers.append(node)
            return id
        name, operands = _lower_declaration(node)
        head = [self.get_id(node.type)] if isinstance(node, Value) else []
        words = self.encode_operands(operands)
        distinct = node.decorations or isinstance(node, Variable | Global | types.StructType)
        content = (name, *head, *words)
        if node not in self.original and not distinct and content in self.shared:
            return self.shared[content]
        if node not in self.original or isinstance(node, Variable):
            self.requirements.add_declaration(node)
        id = self.allocate_id(node)
        if not distinct:
            self.shared.setdefault(content, id)
        if isinstance(node, Variable):
            self.variables.append(node)
        self.set_location("globals", node.location if isinstance(node, Value) else None)
        self.emit_operation("globals", name, [*head, id], words)
        return id

    def finish_pointers(self, ready_only: bool) -> None:
        for pointer in [
            p for p in self.forward_pointers if p.pointee in self.ids or not ready_only
        ]:
            self.forward_pointers.remove(pointer)
            name, operands = _lower_declaration(pointer)
            self.emit("globals", name, [self.ids[pointer], *self.encode_operands(operands)])

    def write_entry_point(self, entry: EntryPoint) -> None:
        reached, pending = set(), [entry.function]
        while pending:
            if (function := pending.pop()) not in reached:
                reached.add(function)
                pending += self.callees[function]
        used = [
            variable
            for variable in self.variables
            if isinstance(variable.type, types.PointerType)
            and (self.module.version >= (1, 4) or variable.type.storage in ("Input", "Output"))
            and any(self.functions.get(user) in reached for user in variable.users)
        ]
        interface = dict.fromkeys([*(v for v in entry.interface if v in self.ids), *used])
        model = grammar.get_number("ExecutionModel", entry.model)
        head = [model, self.get_id(entry.function), *encode_string(entry.name)]
        self.emit("EntryPoint", "EntryPoint", head + self.encode_operands(interface))

    def write_requirements(self) -> None:
        # A compiler may omit these, and an edit elsewhere must not add a device requirement.
        for capability in find_indexing_capabilities(self.module):
            if capability not in self.dialect.original_indexing:
                self.requirements.add_capability(capability)
        capabilities, extensions = self.requirements.resolve()
        for capability in capabilities:
            number = grammar.get_number("Capability", capability)
            self.sections["Capability"] += binary.encode(Op.Capability, [number])
        for extension in extensions:
            self.sections["Extension"] += binary.encode(Op.Extension, encode_string(extension))

    # Functions

    def write_function(self, function: Function) -> None:
        self.set_location("code", function.location)
        head = (function.type.result, function, function.control, function.type)
        self.emit("code", "Function", self.encode_operands(head))
        for argument in function.arguments:
            self.emit("code", "FunctionParameter", self.encode_operands((argument.type, argument)))
        for block in function.blocks:
            self.emit("code", "Label", [self.get_id(block)])
            self.debug_writer.start_block()
            for instruction in block.instructions:
                if self.dialect.debug_set:
                    self.write_debug_state(instruction)
                self.write_instruction(instruction, block)
            self.locations["code"] = None  # an OpLine applies only to the end of its block
        self.emit("code", "FunctionEnd", [])

    def write_debug_state(self, instruction: Instruction) -> None:
        for name, operands in self.debug_writer.list_statements(instruction):
            head = [self.get_id(types.VOID), self.allocate_id()]
            self.emit_operation("code", name, head, self.encode_operands(operands))

    def write_instruction(self, instruction: Instruction, block: Block, copy: bool = False) -> int:
        """Emit `instruction` in `block`, with a new id if it is a `copy`. Returns the id, or 0."""
        name, operands = lower(instruction)
        self.functions[instruction] = block.function
        if isinstance(instruction.callee, Function):
            self.callees[block.function].add(instruction.callee)
        self.set_location("code", instruction.location)
        # SPIR-V requires an OpSampledImage to be in the block that uses it.
        match operands:
            case [Instruction() as image, *rest] if image.block != block and _is_sampled_image(
                image
            ):
                operands = [Literal(self.write_instruction(image, block, copy=True)), *rest]
        words = self.encode_operands(operands)
        self.requirements.add_operation(name, instruction)
        if block.merge and instruction is block.last:
            merge, continue_target, hints = block.merge
            targets = [merge, continue_target] if continue_target else [merge]
            kind = "LoopMerge" if continue_target else "SelectionMerge"
            self.emit("code", kind, self.encode_operands([*targets, *(hints or [Literal(0)])]))
        opcode = grammar.BY_NAME["ExtInst" if "." in name else name]
        head = [self.get_id(instruction.type)] if opcode.has_type else []
        if opcode.has_result:
            head.append(self.allocate_id(instruction) if copy else self.get_id(instruction))
        elif instruction.decorations:
            raise ValueError(f"{instruction} has no result, so it cannot be decorated")
        self.emit_operation("code", name, head, words)
        return head[-1] if head else 0


def _select_decoration_opcode(decoration: Decoration, number: int) -> str:
    if decoration.spelling != "Decorate":
        return decoration.spelling
    parameters = grammar.get_parameters("Decoration", number)
    suffix = "Id" if "id" in parameters else ""
    return ("Decorate" if decoration.member is None else "MemberDecorate") + suffix


def _is_sampled_image(value: Value) -> bool:
    """Return True for an OpSampledImage, and for the copy of one that `nonuniformEXT` emits."""
    match value:
        case Instruction(callee="spirv.CopyObject", operands=[original]):
            return _is_sampled_image(original)
    return isinstance(value, Instruction) and value.callee == "spirv.SampledImage"


def _lower_declaration(node: Node) -> tuple[str, Sequence[Node]]:
    """Return the spelling and operands of the instruction that declares `node`."""
    match node:
        case Zero():
            return "ConstantNull", ()
        case Constant(type=types.BOOL):
            return "ConstantTrue" if node.bits else "ConstantFalse", ()
        case Constant():
            return "Constant", [Literal(*encode_number(node))]
        case Aggregate():
            return "ConstantComposite", node.elements
        case Undef():
            return "Undef", ()
        case Variable(type=types.PointerType(storage=storage), initializer=initializer):
            return "Variable", [_encode_storage(storage), *filter(None, [initializer])]
        case Global() | types.OpaqueType():
            return node.spelling, node.operands
        case types.BOOL:
            return "TypeBool", ()
        case types.IntType():
            return "TypeInt", [Literal(node.bits, node.signed)]
        case types.FloatType():
            return "TypeFloat", [Literal(node.bits)]
        case types.VectorType():
            return "TypeVector", [node.element, Literal(node.count)]
        case types.MatrixType(length=Constant(bits=columns)):
            return "TypeMatrix", [node.element, Literal(columns)]
        case types.ArrayType(length=Value() as length):
            return "TypeArray", [node.element, length]
        case types.ArrayType():
            return "TypeRuntimeArray", [node.element]
        case types.StructType():
            return "TypeStruct", node.members
        case types.PointerType():
            return "TypePointer", [_encode_storage(node.storage), node.pointee]
        case types.FunctionType():
            return "TypeFunction", [node.result, *node.parameters]
    raise ValueError(f"Vulkan SPIR-V cannot declare {node}")


def _encode_storage(name: str) -> Literal:
    return Literal(grammar.get_number("StorageClass", name))
