"""Instrumentation that injects a small error where a pass changed a value."""

from collections.abc import Iterator

from gpubuild.difftest.spirv.alternatives import emit_inequality
from gpubuild.difftest.spirv.builder import Builder, edit_instructions
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.difftest.spirv.poison import create_poison, is_number
from gpubuild.difftest.spirv.probe import Probe, Word
from gpubuild.ir.spirv import Op, grammar


def perturb_roots(probe: Probe, changes: Changes) -> None:
    """With `Word.IS_POISONED`, add the poison value to each root, or force a Boolean to its sign.

    A root with an alternative is perturbed only where the two differ, and a Boolean is negated.
    """
    module, ids = probe.module, {root.result for root in changes.roots}
    for instruction, after in _edit_values(module):
        if (result := instruction.result) not in ids:
            continue
        scalar, length = module.get_scalar_type(type := instruction.type)
        if not (scalar.opcode == Op.TypeBool or is_number(module, type)):
            continue
        value = instruction.result = module.create_id()
        module.definitions[value] = instruction
        is_active = probe.load_flag(after, Word.IS_POISONED)
        for alternative in (alternatives := changes.alternatives.get(result, []))[:1]:
            differs = emit_inequality(after, value, alternative)
            is_active = after.compute(Op.LogicalAnd, is_active, differs)
        if scalar.opcode != Op.TypeBool:
            addition = Op.IAdd if scalar.opcode == Op.TypeInt else Op.FAdd
            perturbed = after.compute(addition, value, create_poison(probe, after, type))
        elif alternatives:
            perturbed = after.compute(Op.LogicalNot, value)
        else:
            perturbed = after.splat(_load_sign(probe, after), length)
        operands = [after.splat(is_active, length), perturbed, value]
        after.instructions.append(Instruction(Op.Select, type, result, operands))


def _edit_values(module: Module) -> Iterator[tuple[Instruction, Builder]]:
    """Yield each instruction, including the phis, and a builder for after it."""
    for instruction, _, after in edit_instructions(module, grammar.OPCODES):
        yield instruction, after
    for block in module.blocks:
        builder = Builder(module)
        yield from ((instruction, builder) for instruction in block.head)
        block.body[:0] = builder.instructions


def _load_sign(probe: Probe, builder: Builder) -> int:
    poison = probe.load_setting(builder, Word.POISON_INTEGER)
    return builder.compare(Op.SGreaterThan, poison, builder.get_uint(0))
