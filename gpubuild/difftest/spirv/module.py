"""A SPIR-V module as editable lists of instructions that keep their ids."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import count

from gpubuild.difftest.errors import CannotRunError
from gpubuild.ir import spirv
from gpubuild.ir.spirv import Op, grammar
from gpubuild.ir.spirv.enums import Decoration

_ANNOTATIONS = {
    Op.Decorate, Op.MemberDecorate, Op.DecorateId, Op.DecorateString, Op.MemberDecorateString,
    Op.DecorationGroup, Op.GroupDecorate, Op.GroupMemberDecorate,
}  # fmt: skip
_PREAMBLE_ORDER = (
    Op.Capability, Op.Extension, Op.ExtInstImport, Op.MemoryModel, Op.EntryPoint,
    Op.ExecutionMode, Op.ExecutionModeId, Op.String, Op.Name, Op.MemberName,
)  # fmt: skip
_DEBUG_INFORMATION = {
    Op.Source, Op.SourceContinued, Op.SourceExtension, Op.ModuleProcessed, Op.Line, Op.NoLine,
}  # fmt: skip
ACCESS_CHAINS = {Op.AccessChain, Op.InBoundsAccessChain}


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: int
    type: int  # 0 if it has none, like `result`
    result: int
    operands: list[int]
    location: str = ""  # FILE:LINE

    @property
    def name(self) -> str:
        return grammar.OPCODES[self.opcode].name

    def encode(self) -> list[int]:
        return spirv.encode(self.opcode, [*filter(None, (self.type, self.result)), *self.operands])


@dataclass(slots=True, eq=False)
class Block:
    label: int
    head: list[Instruction] = field(default_factory=list)  # phis or variables
    body: list[Instruction] = field(default_factory=list)
    tail: list[Instruction] = field(default_factory=list)  # any merge, then the terminator

    @property
    def instructions(self) -> list[Instruction]:
        return [*self.head, *self.body, *self.tail]


@dataclass(slots=True, eq=False)
class Function:
    definition: Instruction
    parameters: list[Instruction] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


class Module:
    """Decoding drops debug information, except for names and `Instruction.location`."""

    def __init__(self, binary: bytes) -> None:
        words = spirv.decode_words(binary)
        self._header, self._ids = words[: spirv.HEADER_WORDS], count(words[3])
        self.version = words[1] >> 16, words[1] >> 8 & 0xFF
        self.preamble: dict[int, list[Instruction]] = {opcode: [] for opcode in _PREAMBLE_ORDER}
        self.annotations: list[Instruction] = []
        self.globals: list[Instruction] = []
        self.functions: list[Function] = []
        self.definitions: dict[int, Instruction] = {}
        for instruction in self._decode(words):
            self._append(instruction)
        self.names = {
            name.operands[0]: spirv.decode_string(name.operands[1:])
            for name in self.preamble[Op.Name]
        }
        self.decorations: dict[int, list[Instruction]] = defaultdict(list)
        for annotation in filter(lambda a: a.operands, self.annotations):
            self.decorations[annotation.operands[0]].append(annotation)
        self._declarations = {(g.opcode, g.type, *g.operands): g.result for g in self.globals}

    def _decode(self, words: list[int]) -> Iterator[Instruction]:
        location, strings = "", dict[int, str]()
        for opcode, start, end in spirv.instructions(words):
            if not (layout := grammar.OPCODES.get(opcode)):
                raise CannotRunError(f"it uses the unknown opcode {opcode}")
            operands = words[start + 1 : end]
            type = operands.pop(0) if layout.has_type else 0
            result = operands.pop(0) if layout.has_result else 0
            if opcode in (Op.String, Op.ExtInstImport):
                strings[result] = spirv.decode_string(operands)
            elif opcode == Op.Line:
                location = f"{strings.get(operands[0], '')}:{operands[1]}"
            elif opcode == Op.ExtInst and strings[operands[0]].startswith("NonSemantic."):
                continue
            if opcode not in _DEBUG_INFORMATION:
                yield Instruction(opcode, type, result, operands, location)

    def _append(self, instruction: Instruction) -> None:
        opcode = instruction.opcode
        self.definitions[instruction.result] = instruction
        if opcode == Op.Function:
            self.functions.append(Function(instruction))
        elif not self.functions:
            default = self.annotations if opcode in _ANNOTATIONS else self.globals
            self.preamble.get(opcode, default).append(instruction)
        elif opcode == Op.FunctionParameter:
            self.functions[-1].parameters.append(instruction)
        elif blocks := self.functions[-1].blocks:
            block = blocks[-1]
            if opcode in (Op.Label, Op.FunctionEnd):
                block.tail.append(block.body.pop())
                blocks += [Block(instruction.result)] * (opcode == Op.Label)
            elif opcode in (Op.Phi, Op.Variable):
                block.head.append(instruction)
            else:
                is_merge = opcode in (Op.LoopMerge, Op.SelectionMerge)
                (block.tail if is_merge else block.body).append(instruction)
        elif opcode == Op.Label:
            blocks.append(Block(instruction.result))

    def encode(self) -> bytes:
        instructions = [i for section in self.preamble.values() for i in section]
        instructions += self.annotations + self.globals
        for function in self.functions:
            instructions += function.definition, *function.parameters
            for block in function.blocks:
                instructions += Instruction(Op.Label, 0, block.label, []), *block.instructions
            instructions.append(Instruction(Op.FunctionEnd, 0, 0, []))
        header = [*self._header[:3], self.create_id(), 0]
        return spirv.assemble([*header, *(word for i in instructions for word in i.encode())])

    def copy(self) -> Module:
        return Module(self.encode())

    @property
    def entry_point(self) -> Instruction:
        return self.preamble[Op.EntryPoint][0]

    def select_entry_point(self, name: str) -> None:
        """Remove every entry point but `name`, and the functions that only those call."""
        entries = self.preamble[Op.EntryPoint]
        entries[:] = [e for e in entries if spirv.decode_string(e.operands[2:]) == name][:1]
        if not entries:
            raise CannotRunError(f"the pass removed or renamed the entry point '{name}'")
        root = entries[0].operands[1]
        for opcode in (Op.ExecutionMode, Op.ExecutionModeId):
            self.preamble[opcode] = [m for m in self.preamble[opcode] if m.operands[0] == root]
        functions = {function.definition.result: function for function in self.functions}
        reachable = [functions.pop(root)]
        for function in reachable:
            calls = (i for b in function.blocks for i in b.body if i.opcode == Op.FunctionCall)
            reachable += filter(None, (functions.pop(i.operands[0], None) for i in calls))
        removed = {
            instruction.result
            for function in functions.values()
            for instruction in (
                function.definition,
                *function.parameters,
                *(self.definitions[block.label] for block in function.blocks),
                *(i for block in function.blocks for i in block.instructions),
            )
        }
        self.functions = [f for f in self.functions if f.definition.result not in removed]
        for section in (self.preamble[Op.Name], self.annotations):
            section[:] = [i for i in section if removed.isdisjoint(i.operands[:1])]

    @property
    def blocks(self) -> list[Block]:
        return [block for function in self.functions for block in function.blocks]

    def find(self, opcodes: Container[int]) -> list[Instruction]:
        """Return the instructions in functions that have one of `opcodes`."""
        return [i for block in self.blocks for i in block.instructions if i.opcode in opcodes]

    def get_variables(self, *storage_classes: int) -> list[Instruction]:
        variables = (g for g in self.globals if g.opcode == Op.Variable)
        return [variable for variable in variables if variable.operands[0] in storage_classes]

    def has_capability(self, capability: int) -> bool:
        return any(i.operands[0] == capability for i in self.preamble[Op.Capability])

    def find_decoration(self, id: int, decoration: int, member: int | None = None) -> int | None:
        """Return the first operand of `decoration` on `id`, 0 if it has none, or None."""
        opcode, key = (Op.Decorate, [id]) if member is None else (Op.MemberDecorate, [id, member])
        for annotation in self.decorations.get(id, ()):
            if annotation.opcode == opcode and annotation.operands[: len(key) + 1] == [
                *key,
                decoration,
            ]:
                return [*annotation.operands, 0][len(key) + 1]
        return None

    def find_builtin(self, builtin: int) -> Instruction | None:
        variables = (g for g in self.globals if g.opcode == Op.Variable)
        return next(
            (v for v in variables if self.find_decoration(v.result, Decoration.BuiltIn) == builtin),
            None,
        )

    def find_constant(self, id: int) -> int | None:
        """Return the low word of `id` if it is a scalar constant that cannot be specialized."""
        definition = self.definitions[id]
        return definition.operands[0] if definition.opcode == Op.Constant else None

    def find_glsl_opcode(self, instruction: Instruction) -> int | None:
        if instruction.opcode != Op.ExtInst:
            return None
        set_name = spirv.decode_string(self.definitions[instruction.operands[0]].operands)
        return instruction.operands[1] if set_name == grammar.GLSL_SET else None

    def get_type(self, value: int) -> Instruction:
        return self.definitions[self.definitions[value].type]

    def get_pointee(self, pointer: int) -> Instruction:
        return self.definitions[self.get_type(pointer).operands[1]]

    def get_scalar_type(self, type: int) -> tuple[Instruction, int]:
        """Return a vector's element type and length, or else `type` itself and 1."""
        definition = self.definitions[type]
        if definition.opcode == Op.TypeVector:
            return self.definitions[definition.operands[0]], definition.operands[1]
        return definition, 1

    def get_element_type(self, type: Instruction, index: int) -> Instruction:
        """Return the type that the access chain operand `index` selects from composite `type`."""
        member = self.find_constant(index) if type.opcode == Op.TypeStruct else 0
        return self.definitions[type.operands[member or 0]]

    def get_member_types(self, type: Instruction) -> list[int]:
        """Return the type of each element of `type`; none unless it is a fixed-size composite."""
        match type.opcode:
            case Op.TypeStruct:
                return type.operands
            case Op.TypeVector | Op.TypeMatrix:
                return type.operands[:1] * type.operands[1]
            case Op.TypeArray:
                return type.operands[:1] * (self.find_constant(type.operands[1]) or 0)
        return []

    def resolve_pointer(self, pointer: int) -> tuple[Instruction, list[int]]:
        """Return the base of `pointer`, usually a variable, and the indices applied to it."""
        base, indices = self.definitions[pointer], list[int]()
        while base.opcode in ACCESS_CHAINS or base.opcode == Op.CopyObject:
            base, indices = self.definitions[base.operands[0]], base.operands[1:] + indices
        return base, indices

    def create_id(self) -> int:
        return next(self._ids)

    def add_global(self, opcode: int, type: int, *operands: int) -> int:
        instruction = Instruction(opcode, type, self.create_id(), list(operands))
        self.globals.append(instruction)
        self.definitions[instruction.result] = instruction
        return instruction.result

    def declare(self, opcode: int, type: int, *operands: int) -> int:
        """Return the id of a type or constant, which is added unless it exists."""
        if (key := (opcode, type, *operands)) not in self._declarations:
            self._declarations[key] = self.add_global(*key)
        return self._declarations[key]

    def decorate(self, id: int, *operands: int, opcode: int = Op.Decorate) -> None:
        self.annotations.append(Instruction(opcode, 0, 0, [id, *operands]))
        self.decorations[id].append(self.annotations[-1])

    def get_id_indices(self, instruction: Instruction) -> list[int]:
        """Return the index of each operand of `instruction` that is an id."""
        operands, opcode = instruction.operands, grammar.OPCODES[instruction.opcode]
        if opcode.has_only_ids or opcode.number == Op.Phi:
            return list(range(len(operands)))
        if opcode.number == Op.Switch:
            step = 2 + (self.get_type(operands[0]).operands[0] > 32)
            return [0, *range(1, len(operands), step)]
        kinds = list(opcode.layout)
        if opcode.number == Op.SpecConstantOp:
            kinds += grammar.OPCODES[operands[0]].layout
        indices = []
        for index, operand in enumerate(operands):
            if not kinds or kinds[0] in ("text", "rest"):
                break
            kind = kinds[0][:-1] if kinds[0].endswith("*") else kinds.pop(0)
            if kind == "id":
                indices.append(index)
            elif kind[0].isupper():
                kinds[:0] = grammar.get_parameters(kind, operand)
        return indices

    def get_successors(self, block: Block) -> list[int]:
        terminator = block.tail[-1]
        ids = (terminator.operands[index] for index in self.get_id_indices(terminator))
        return [id for id in ids if self.definitions[id].opcode == Op.Label]
