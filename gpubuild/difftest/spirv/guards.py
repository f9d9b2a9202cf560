"""Instrumentation that makes any input safe to run, and reports violations and coverage."""

from collections.abc import Iterator, Sequence

from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.spirv.alternatives import emit_inequality
from gpubuild.difftest.spirv.builder import Builder, edit_instructions
from gpubuild.difftest.spirv.fingerprint import CoveragePoint
from gpubuild.difftest.spirv.module import ACCESS_CHAINS, Block, Instruction, Module
from gpubuild.difftest.spirv.poison import poison_result
from gpubuild.difftest.spirv.probe import Probe, Violation, Word
from gpubuild.ir.spirv import Op, grammar
from gpubuild.ir.spirv.enums import Scope, StorageClass

RUNTIME_DESCRIPTOR_COUNT = 8  # in an array of descriptors with no declared length
ATOMICS = {o.number for o in grammar.OPCODES.values() if o.name.startswith("Atomic")}
BUFFER_CLASSES = StorageClass.Uniform, StorageClass.StorageBuffer
_READS = {Op.Load, Op.AtomicLoad, Op.ImageTexelPointer}


def add_bounds_checks(probe: Probe, poisons_reads: bool = False) -> None:
    """Report each access through an index that is out of bounds, and clamp the index.

    Robust buffer access makes a read from a buffer harmless, so only its result is undefined.
    """
    module = probe.module
    is_outside: dict[int, int] = {}  # a condition for each pointer
    lengths: dict[int, int] = {}  # for each pointer to a runtime array
    opcodes = {*ACCESS_CHAINS, *ATOMICS, *_READS, Op.Store, Op.CopyObject}
    for instruction, before, after in edit_instructions(module, opcodes):
        pointer = instruction.operands[0]
        conditions = [is_outside[pointer]] if pointer in is_outside else []
        if instruction.opcode in ACCESS_CHAINS or instruction.opcode == Op.CopyObject:
            conditions += _check_indices(probe, before, instruction, lengths)
            while len(conditions) > 1:
                conditions.append(before.compute(Op.LogicalOr, conditions.pop(), conditions.pop()))
            if conditions:
                is_outside[instruction.result] = conditions[0]
        elif conditions and instruction.opcode not in _READS:
            probe.set_bits(before, Word.VIOLATIONS, Violation.OUT_OF_BOUNDS_WRITE, *conditions)
        elif conditions and module.get_type(pointer).operands[0] not in BUFFER_CLASSES:
            probe.set_bits(before, Word.VIOLATIONS, Violation.OUT_OF_BOUNDS_READ, *conditions)
        elif conditions and poisons_reads:
            poison_result(probe, after, instruction, *conditions)
        elif conditions:
            probe.set_bits(before, Word.HAS_UNDEFINED_VALUE, 1, *conditions)


def _check_indices(
    probe: Probe, builder: Builder, chain: Instruction, lengths: dict[int, int]
) -> Iterator[int]:
    """Yield a condition for each index of `chain` that may be out of bounds."""
    module, (base, *indices) = probe.module, chain.operands
    if not indices:
        lengths |= {chain.result: lengths[base]} if base in lengths else {}
        return
    type, runtime_length = module.get_pointee(base), lengths.get(base)
    is_buffer = module.get_type(base).operands[0] in BUFFER_CLASSES
    is_variable = module.definitions[base].opcode == Op.Variable
    for position, index in enumerate(indices, 1):
        element, number = module.get_element_type(type, index), module.find_constant(index)
        length = None
        match type.opcode:
            case Op.TypeStruct if element.opcode == Op.TypeRuntimeArray:
                prefix = chain.operands[:position]
                block = builder.get_element_pointer(*prefix) if position > 1 else base
                runtime_length = builder.emit(Op.ArrayLength, builder.uint_type, block, number or 0)
                lengths[chain.result] = runtime_length
            case Op.TypeRuntimeArray if position == 1 and is_variable:
                length = builder.get_uint(RUNTIME_DESCRIPTOR_COUNT)
            case Op.TypeRuntimeArray:
                length = runtime_length
            case Op.TypeArray:
                length = type.operands[1]
            case Op.TypeVector | Op.TypeMatrix:
                length = builder.get_uint(type.operands[1])
        type = element
        if not length or (number is not None and number < (module.find_constant(length) or 0)):
            continue
        operands = builder.convert_to_uint(index), builder.convert_to_uint(length)
        condition = builder.compare(Op.UGreaterThanEqual, *operands)
        is_descriptor = is_buffer and is_variable and position == 1
        if is_descriptor or not is_buffer:
            zero = builder.get_null(module.definitions[index].type)
            chain.operands[position] = builder.compute(Op.Select, condition, zero, index)
        if is_descriptor:
            probe.set_bits(builder, Word.VIOLATIONS, Violation.OUT_OF_BOUNDS_READ, condition)
        yield condition


def add_iteration_limit(probe: Probe) -> None:
    """Return from each loop once the invocation has run `Word.ITERATION_LIMIT` iterations."""
    module, counter = probe.module, 0
    for function in module.functions:
        blocks, function.blocks = function.blocks, []
        moved_labels = {}
        for header in blocks:
            function.blocks.append(header)
            if header.tail[0].opcode != Op.LoopMerge:
                continue
            counter = counter or probe.add_variable()
            test, exit, remainder = (Block(module.create_id()) for _ in range(3))
            function.blocks += test, exit, remainder
            merge, terminator = header.tail
            remainder.body, remainder.tail = header.body, [terminator]
            header.body, header.tail = [], [merge, Instruction(Op.Branch, 0, 0, [test.label])]
            moved_labels[header.label] = remainder.label
            if merge.operands[1] == header.label:
                merge.operands[1] = remainder.label  # the continue target

            builder = Builder(module, test.body)
            count = builder.compute(Op.IAdd, builder.load(counter), builder.get_uint(1))
            builder.store(counter, count)
            limit = probe.load_setting(builder, Word.ITERATION_LIMIT)
            is_exceeded = builder.compare(Op.UGreaterThan, count, limit)
            probe.set_bits(builder, Word.VIOLATIONS, Violation.ITERATION_LIMIT, is_exceeded)
            builder = Builder(module, test.tail)
            builder.emit(Op.SelectionMerge, 0, remainder.label, 0)
            builder.emit(Op.BranchConditional, 0, is_exceeded, exit.label, remainder.label)
            builder = Builder(module, exit.tail)
            if (result_type := function.definition.type) == builder.void_type:
                builder.emit(Op.Return, 0)
            else:
                builder.emit(Op.ReturnValue, 0, builder.get_null(result_type))
        for phi in (i for block in blocks for i in block.head if i.opcode == Op.Phi):
            phi.operands[1::2] = [moved_labels.get(label, label) for label in phi.operands[1::2]]


def is_workgroup_barrier(module: Module, instruction: Instruction) -> bool:
    is_barrier = instruction.opcode == Op.ControlBarrier
    return is_barrier and module.find_constant(instruction.operands[0]) == Scope.Workgroup


def add_barrier_hashes(probe: Probe) -> None:
    """Record a hash of each invocation's sequence of workgroup barriers.

    It is stored before each barrier, since an invocation may never leave a divergent one.
    """
    barriers = edit_instructions(probe.module, {Op.ControlBarrier})
    for site, (barrier, builder, _) in enumerate(barriers, 1):
        if is_workgroup_barrier(probe.module, barrier):
            offset = builder.get_uint(Word.BARRIER_HASHES)
            index = builder.compute(Op.IAdd, offset, builder.load(probe.invocation_index))
            pointer = probe.get_word_pointer(builder, index)
            operands = builder.load(pointer), builder.get_uint(1_000_003), builder.get_uint(site)
            builder.store(pointer, builder.multiply_add(*operands))


def emit_point_conditions(
    module: Module, points: Sequence[CoveragePoint]
) -> Iterator[tuple[int, Builder, int]]:
    """Yield each point's index, a builder in its block, and its condition (0 if it has none)."""
    blocks = {block.label: block for block in module.blocks}
    for index, point in enumerate(points):
        block, condition = blocks[point.label], point.condition
        builder = Builder(module, block.body if condition else None)
        if point.alternative:
            condition = emit_inequality(builder, condition, point.alternative)
        elif not point.outcome:
            condition = builder.compute(Op.LogicalNot, condition)
        yield index, builder, condition and builder.reduce(Op.Any, condition)
        if not condition:
            block.body[:0] = builder.instructions


def add_coverage(probe: Probe, points: Sequence[CoveragePoint]) -> None:
    if len(points) > (limit := 32 * (Word.BARRIER_HASHES - Word.COVERAGE)):
        raise CannotRunError(f"it has over {limit} blocks and decisions")
    for index, builder, condition in emit_point_conditions(probe.module, points):
        probe.set_bits(builder, Word.COVERAGE + index // 32, 1 << index % 32, condition)
