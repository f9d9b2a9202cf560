"""Larger edits: copying code, reordering blocks, and passing values through variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeGuard

from gpubuild.ir.analysis.dominance import reverse_postorder
from gpubuild.ir.analysis.loops import Loops
from gpubuild.ir.builder import Builder
from gpubuild.ir.function import Block, Function, Instruction, Merge
from gpubuild.ir.types import ArrayType, OpaqueType, PointerType, StructType, Type
from gpubuild.ir.values import Constant, Value


def copy_instructions(
    originals: Iterable[Instruction], builder: Builder
) -> dict[Value, Instruction]:
    """Insert copies of the straight-line code `originals` at `builder`. Returns each one's copy."""
    copies: dict[Value, Instruction] = {}
    for original in originals:
        clone = copies[original] = builder.insert(original.copy())
        clone.operands = [copies.get(operand, operand) for operand in original.operands]
        clone.location = original.location
    return copies


def copy_blocks(blocks: Sequence[Block], into: Function) -> list[Block]:
    """Append copies of `blocks` to the function `into`, and return them.

    The copies refer to each other as the originals do. Branch to one of them, then call
    `normalize_blocks`.
    """
    clones = {block: Block(into) for block in blocks}
    copies: dict[Value, Value] = dict(clones.items())
    for block, clone in clones.items():
        for original in block.instructions:
            clone.insert(original.copy())
            copies[original] = clone.terminator
        clone.merge = block.merge and retarget(block.merge, clones)
        into.blocks.append(clone)
    for clone in clones.values():
        for instruction in clone.instructions:
            instruction.operands = [copies.get(value, value) for value in instruction.operands]
    return list(clones.values())


def retarget(merge: Merge, blocks: Mapping[Block, Block]) -> Merge:
    """Return `merge` with its merge block and continue target mapped through `blocks`."""
    merge_block, continue_target, hints = merge
    return Merge(
        blocks.get(merge_block, merge_block),
        continue_target and blocks.get(continue_target, continue_target),
        hints,
    )


def find_dependencies(
    values: Iterable[Value], is_available: Callable[[Instruction], bool]
) -> list[Instruction] | None:
    """Return the instructions that compute `values`, operands first.

    The search stops at instructions for which `is_available` is true. The result is None if one of
    the instructions cannot be recomputed elsewhere.
    """
    ordered: dict[Instruction, None] = {}

    def is_missing(value: Value) -> TypeGuard[Instruction]:
        return isinstance(value, Instruction) and value not in ordered and not is_available(value)

    pending = list(filter(is_missing, values))
    while pending:
        top = pending[-1]
        if not top.block.function.module.semantics.is_repeatable(top):
            return None
        missing = list(filter(is_missing, top.operands))
        pending += missing
        if not missing:
            ordered[pending.pop()] = None
    return list(ordered)


def structural_successors(block: Block) -> list[Block]:
    """Return the merge block and continue target of `block`, if any, and then its successors."""
    merge_block, continue_target, _ = block.merge or (None, None, None)
    return [*filter(None, [merge_block, continue_target]), *block.successors]


def normalize_blocks(function: Function) -> None:
    """Delete the unreachable blocks of `function`, and sort the others into a valid order.

    The blocks of each loop and of each structured construct become contiguous.
    """
    order = reverse_postorder(function.blocks[0], structural_successors)
    reachable = set(order)
    for block in function.blocks:
        if block not in reachable:
            for instruction in block.instructions:
                instruction.operands = ()
    for block in order:
        for phi in block.phis:
            pairs = phi.incoming.items()
            phi.operands = [
                x for source, value in pairs if source in reachable for x in (value, source)
            ]
    function.blocks = order if any(block.merge for block in order) else Loops(function).order


def join_blocks(function: Function) -> None:
    """Merge each block of `function` into its only predecessor, if it is its only successor."""
    merge_targets = {
        target for block in function.blocks if block.merge for target in block.merge[:2]
    }
    deleted = set()
    for block in (block for block in function.blocks if block not in deleted):
        while block.terminator.op == "br" and len(block.terminator.operands) == 1:
            (successor,) = block.successors
            if block.merge or successor in merge_targets or successor.predecessors != [block]:
                break
            block.terminator.erase()
            for phi in successor.phis:
                phi.replace_with(phi.operands[0])
            for instruction in successor.instructions:
                successor.unlink(instruction)
                block.insert(instruction)
            successor.replace_uses(block)
            block.merge = successor.merge
            deleted.add(successor)
    function.blocks = [block for block in function.blocks if block not in deleted]


class Slot:
    """A local variable, created at `builder`, for values of the same type as `like`."""

    def __init__(self, builder: Builder, like: Value) -> None:
        self._like = like
        self._variables = _Variables(builder, like.type)

    def store(self, builder: Builder, value: Value) -> None:
        """Store `value` in the slot at `builder`."""
        self._variables.store(builder, value)

    def load(self, builder: Builder) -> Instruction:
        """Load the slot at `builder`, and return the value."""
        loaded = self._variables.load(builder)
        loaded.decorations = tuple(d for d in self._like.decorations if d.name == "NonUniform")
        return loaded


class _Variables:
    """Vulkan forbids explicit layouts in local variables, so such a value is split into members."""

    def __init__(self, builder: Builder, type: Type) -> None:
        self._type = type
        self._parts = [
            _Variables(builder, member) for member in _list_explicit_layout_members(type)
        ]
        self._variable = None if self._parts else builder.variable(type)

    def store(self, builder: Builder, value: Value) -> None:
        if self._variable:
            builder.store(value, self._variable)
        for index, part in enumerate(self._parts):
            part.store(builder, builder.extract(value, index))

    def load(self, builder: Builder) -> Instruction:
        if self._variable:
            return builder.load(self._variable)
        return builder.construct(self._type, [part.load(builder) for part in self._parts])


def _list_explicit_layout_members(type: Type) -> Sequence[Type]:
    match type:
        case StructType(decorations=[_, *_]):
            return type.members
        case ArrayType(decorations=[_, *_], length=Constant(bits=count)):
            return [type.element] * count
    return ()


def demote_phi(phi: Instruction) -> None:
    """Replace `phi` with a local variable, so that the edges into its block may be changed."""
    builder = Builder.before(phi)
    slot = Slot(builder, phi)
    for source, value in phi.incoming.items():
        slot.store(Builder.before(source.terminator), value)
    phi.replace_with(slot.load(builder))


def spill(blocks: Iterable[Block], regions: Mapping[Block, object]) -> None:
    """Make the values defined in `blocks` reach other regions through variables or recomputation.

    `regions` maps each block to an object that identifies its region.
    """
    # In reverse, because recomputing a value adds uses of its operands in another region.
    for value in reversed([i for block in blocks for i in block.instructions]):
        region = regions.get(value.block)
        slot = None
        for user in value.users if not _is_variable(value) else ():
            predecessors = user.operands[1::2] if user.op == "phi" else ()
            operands = list(user.operands)
            for index in [n for n, operand in enumerate(operands) if operand is value]:
                source = predecessors[index // 2] if predecessors else None
                anchor = source.terminator if isinstance(source, Block) else user
                if regions.get(anchor.block) is region:
                    continue
                builder = Builder.before(anchor)
                if _must_be_recomputed(value):
                    operands[index] = copy_instructions([value], builder)[value]
                    continue
                if slot is None:
                    slot = Slot(builder, value)
                    slot.store(Builder.after(value), value)
                operands[index] = slot.load(builder)
            user.operands = operands


def _is_variable(value: Instruction) -> bool:
    return value.op == "alloca" and value.block is value.block.function.blocks[0]


def _must_be_recomputed(value: Instruction) -> bool:
    """Return True if no variable can hold `value`: an image, a sampler or a logical pointer."""
    type = value.type
    while isinstance(type, ArrayType):
        type = type.element
    if isinstance(type, OpaqueType):
        is_handle = "Cooperative" not in type.spelling
    else:
        is_handle = isinstance(type, PointerType) and type.storage != "PhysicalStorageBuffer"
    return is_handle and value.block.function.module.semantics.is_repeatable(value)
