"""Functions, basic blocks and instructions."""

import builtins
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

from gpubuild.ir.types import VOID, FunctionType, Type
from gpubuild.ir.values import Argument, Global, Literal, Location, Value, Variable

if TYPE_CHECKING:
    from gpubuild.ir.module import Module

DEBUG_SETS = ("NonSemantic.Shader.DebugInfo.", "OpenCL.DebugInfo.")
_POSITION_FIELDS = {"_users", "block", "previous", "next"}


class LlvmDetails(NamedTuple):
    """The parts of an LLVM instruction or function header other than its operands, as text."""

    prefix: str = ""  # such as "tail "
    flags: str = ""  # such as "nuw nsw ", or a call's convention and attributes
    element: Type | None = None  # a getelementptr's element type, or a variadic call's signature
    attributes: tuple[str, ...] = ()  # of each argument
    trailer: str = ""  # alignment and metadata
    records: tuple[tuple[str | Value, ...], ...] = ()  # debug records, which are not uses


class DebugState(NamedTuple):
    """The operands of the SPIR-V DebugScope and DebugLine that apply to an instruction."""

    scope: tuple[Value, ...] = ()
    line: tuple[Value, ...] = ()


class Instruction(Value):
    """One operation with LLVM's name `op`, a result `type` and `operands` in LLVM's order.

    An operation that LLVM lacks is a "call" whose `callee` is its spelling in the module's format.
    """

    predicate = ""  # of an icmp or fcmp, in LLVM's syntax
    callee: Function | str = ""
    exact = False  # the driver may neither fuse nor reorder this arithmetic
    details: LlvmDetails | None = None
    debug_state: DebugState | None = None
    block: Block
    previous: Instruction | None = None
    next: Instruction | None = None

    def __init__(self, op: str, type: Type, operands: Iterable[Value] = ()) -> None:
        super().__init__(type)
        self.op = op
        self._operands = tuple(operands)
        for operand in self._operands:
            operand._users[self] = None

    @property
    def operands(self) -> tuple[Value, ...]:
        """The operands. Assigning to it updates the `users` of the old and the new ones."""
        return self._operands

    @operands.setter
    def operands(self, operands: Iterable[Value]) -> None:
        for operand in self._operands:
            operand._users.pop(self, None)
        self._operands = tuple(operands)
        for operand in self._operands:
            operand._users[self] = None

    def set_operand(self, index: int, value: Value) -> None:
        """Replace the operand at `index` with `value`."""
        operands = list(self._operands)
        operands[index] = value
        self.operands = operands

    @property
    def place(self) -> Location | None:
        # The optimizer drops the line of some instructions, but rarely of their neighbors too.
        nearby = [self, *(o for o in self._operands[:1] if isinstance(o, Instruction))]
        return _find_first_location(nearby) or self.block.place

    @property
    def is_debug_info(self) -> bool:
        """True for a SPIR-V instruction that only describes a variable to a debugger."""
        return str(self.callee).removeprefix("spirv.").startswith(DEBUG_SETS)

    @property
    def incoming(self) -> dict[Block, Value]:
        """For a phi, the value that each predecessor block supplies."""
        pairs = zip(self._operands[1::2], self._operands[::2], strict=True)
        return {source: value for source, value in pairs if isinstance(source, Block)}

    def copy(self) -> Self:
        """Return the same operation on the same operands, not yet inserted in a block."""
        clone = type(self)(self.op, self.type, self._operands)
        vars(clone).update({key: vars(self)[key] for key in vars(self).keys() - _POSITION_FIELDS})
        return clone

    def move_before(self, other: Instruction) -> None:
        """Move this instruction to just before `other`."""
        self.block.unlink(self)
        other.block.insert(self, before=other)

    def replace_with(self, other: Value) -> None:
        """Make every user use `other`, and erase this instruction."""
        self.replace_uses(other)
        self.erase()

    def erase(self) -> None:
        """Remove this instruction from its block. Raises `ValueError` if code still uses it."""
        for user in self._users:
            if not user.is_debug_info:
                raise ValueError(f"cannot erase {self}, which {user} still uses")
        for user in self.users:
            user.erase()
        self.operands = ()
        self.block.unlink(self)

    def __repr__(self) -> str:
        suffix = f" at {self.location.file}:{self.location.line}" if self.location else ""
        return f"<{(isinstance(self.callee, str) and self.callee) or self.op}{suffix}>"


def _find_first_location(values: Iterable[Value]) -> Location | None:
    return next(
        (value.location for value in values if value.location and value.location.line), None
    )


class Merge(NamedTuple):
    """The merge `block` of a structured selection or loop, and a loop's `continue_target`."""

    block: Block
    continue_target: Block | None = None  # only a loop has one
    hints: tuple[Value, ...] = ()


class Block(Value):
    """A basic block of `function`: a linked list of instructions that ends with a terminator."""

    merge: Merge | None = None
    first: Instruction | None = None
    last: Instruction | None = None

    def __init__(self, function: Function) -> None:
        super().__init__(VOID)
        self.function = function

    @property
    def instructions(self) -> list[Instruction]:
        """A snapshot of the instructions, so the block may be edited during iteration."""
        instructions = []
        instruction = self.first
        while instruction:
            instructions.append(instruction)
            instruction = instruction.next
        return instructions

    @property
    def place(self) -> Location | None:
        """The first location among the first 32 instructions; the limit keeps remarks linear."""
        start = [self.first] if self.first else []
        while start and len(start) < 32 and (following := start[-1].next):
            start.append(following)
        return _find_first_location(start) or self.function.location

    @property
    def phis(self) -> list[Instruction]:
        """The phi instructions at the start of the block."""
        instructions = []
        instruction = self.first
        while instruction and instruction.op == "phi":
            instructions.append(instruction)
            instruction = instruction.next
        return instructions

    @property
    def terminator(self) -> Instruction:
        """The last instruction."""
        assert self.last, "the block is empty"
        return self.last

    @property
    def successors(self) -> list[Block]:
        """The blocks that the terminator branches to, each once."""
        return list(dict.fromkeys(v for v in self.terminator.operands if isinstance(v, Block)))

    @property
    def predecessors(self) -> list[Block]:
        """The blocks that branch to this one, each once."""
        return [user.block for user in self._users if user.op != "phi"]

    def insert(self, instruction: Instruction, before: Instruction | None = None) -> None:
        """Insert `instruction` before the instruction `before`, or at the end if that is None."""
        instruction.block = self
        self._join(before.previous if before else self.last, instruction)
        self._join(instruction, before)

    def unlink(self, instruction: Instruction) -> None:
        """Take `instruction` out of the block, keeping its operands and users."""
        self._join(instruction.previous, instruction.next)

    def _join(self, left: Instruction | None, right: Instruction | None) -> None:
        if left:
            left.next = right
        else:
            self.first = right
        if right:
            right.previous = left
        else:
            self.last = left

    def split(self, at: Instruction) -> Block:
        """Move `at` and the instructions after it to a new successor block, and return it."""
        tail = self.function.add_block(after=self)
        tail.last = self.last
        self._join(at.previous, None)
        tail._join(None, at)
        moved: Instruction | None = at
        while moved:
            moved.block, moved = tail, moved.next
        self.replace_uses(tail, among=[user for user in self._users if user.op == "phi"])
        self.insert(Instruction("br", VOID, [tail]))
        # A selection merge moves with its branch; a loop merge stays with the back edge's target.
        if self.merge and not self.merge.continue_target:
            self.merge, tail.merge = None, self.merge
        elif self.merge and self.merge.continue_target is self:
            self.merge = self.merge._replace(continue_target=tail.split(tail.terminator))
        return tail


class Function(Value):
    """A function of `module` with the signature `type` and SPIR-V's function `control` mask."""

    type: FunctionType
    details: LlvmDetails | None = None
    debug_description: Value | None = None  # its SPIR-V DebugFunction
    _last_added = 0

    def __init__(self, module: Module, type: FunctionType, control: Literal | None = None) -> None:
        super().__init__(type)
        self.module = module
        self.control = control or Literal(0)
        self.arguments = tuple(Argument(parameter) for parameter in type.parameters)
        self.blocks: list[Block] = []

    def add_block(self, after: Block) -> Block:
        """Insert an empty block after the block `after`, and return it."""
        # Insertions are close together, and searching from index 0 would be quadratic.
        near = slice(max(self._last_added - 32, 0), self._last_added + 32)
        self._last_added = self.blocks.index(after, near.start * (after in self.blocks[near])) + 1
        block = Block(self)
        self.blocks.insert(self._last_added, block)
        return block

    def replace_uses(self, other: Value, among: list[Instruction] | None = None) -> None:
        """Like `Value.replace_uses`. If `other` is a function, calls are redirected to it too."""
        for call in self.module.find("call") if among is None else among:
            if call.callee is self and isinstance(other, Function):
                call.callee = other
        super().replace_uses(other, among)

    @property
    def instructions(self) -> list[Instruction]:
        """A snapshot of the instructions of all blocks, in block order."""
        return [instruction for block in self.blocks for instruction in block.instructions]

    def find_reachable(self) -> list[Value]:
        """Return this function, its direct and indirect callees, and the globals that they use."""
        reachable: dict[Value, None] = {self: None}
        pending = [self]
        while pending:
            for instruction in pending.pop().instructions:
                for value in instruction.callee, *instruction.operands:
                    if isinstance(value, Function | Variable | Global) and value not in reachable:
                        reachable[value] = None
                        pending += [value] if isinstance(value, Function) else []
        return list(reachable)

    @overload
    def find[T: Instruction](self, *kinds: builtins.type[T]) -> list[T]: ...
    @overload
    def find(self, *kinds: builtins.type[Instruction] | str) -> list[Instruction]: ...
    def find(self, *kinds: builtins.type[Instruction] | str) -> list[Any]:
        """Return the instructions that match any of `kinds`: `gpu` classes, ops or callees."""
        classes = tuple(kind for kind in kinds if isinstance(kind, type))
        return [
            instruction
            for instruction in self.instructions
            if isinstance(instruction, classes)
            or instruction.op in kinds
            or instruction.callee in kinds
        ]
