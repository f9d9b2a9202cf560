"""Expresses what replaced an operation in the original's ids, so that a run can compare the two."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from gpubuild.difftest.spirv.builder import Builder
from gpubuild.difftest.spirv.fingerprint import Fingerprint
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import GlslOp

type Alternative = tuple[int, ...]
"""An opcode and its operands."""

_PURE_OPERATIONS = {*range(Op.ConvertFToU, Op.BitCount + 1), Op.ExtInst}
_INTEGER_OPERATIONS = {Op.IAdd, Op.ISub, Op.IMul, Op.UDiv, Op.UMod, Op.BitwiseAnd, Op.BitwiseOr}
_CLAMPED_OPERAND_COUNTS: dict[int | None, int] = {
    **dict.fromkeys(range(GlslOp.FMin, GlslOp.SMax + 1), 2),
    **dict.fromkeys((GlslOp.FClamp, GlslOp.UClamp, GlslOp.SClamp, GlslOp.FAbs, GlslOp.SAbs), 1),
}
_INEQUALITIES = {
    Op.TypeBool: Op.LogicalNotEqual,
    Op.TypeInt: Op.INotEqual,
    Op.TypeFloat: Op.FOrdNotEqual,
}


def find_alternatives(
    roots: list[Instruction], old: Fingerprint, new: Fingerprint
) -> dict[int, list[Alternative]]:
    """Return the alternatives by the id of a root. It may add constants to the `old` module.

    It recognizes another opcode, another constant operand, a removed clamp and a skipped
    integer operation.
    """
    before, old_hashes, after, new_hashes = old.module, old.hashes, new.module, new.hashes
    added = Counter(new_hashes.values()) - Counter(old_hashes.values())
    replacements = {
        key: instruction
        for instruction in after.find(_PURE_OPERATIONS)
        if new_hashes[instruction.result] in added
        for key in _get_keys(after, new_hashes, instruction)
    }
    alternatives = {}
    for root in (root for root in roots if root.opcode in _PURE_OPERATIONS):
        candidates: list[Alternative] = []
        matches = filter(None, map(replacements.get, _get_keys(before, old_hashes, root)))
        if replacement := next(matches, None):
            candidates.append(_translate(replacement, after, root, before))
        elif count := _CLAMPED_OPERAND_COUNTS.get(before.find_glsl_opcode(root)):
            values = (before.definitions[id] for id in root.operands[2 : 2 + count])
            variables = (value for value in values if not value.name.startswith("Constant"))
            candidates += [(Op.CopyObject, variable.result) for variable in variables]
        elif root.opcode in _INTEGER_OPERATIONS:
            candidates += [(Op.CopyObject, id) for id in _find_substitutes(root, old, new)]
        if candidates and (root.opcode, *root.operands) not in candidates:
            alternatives[root.result] = candidates
    return alternatives


def emit_inequality(builder: Builder, value: int, alternative: Alternative) -> int:
    """Return whether any element of the id `value` differs from that of `alternative`."""
    type = builder.module.definitions[value].type
    comparison = _INEQUALITIES[builder.module.get_scalar_type(type)[0].opcode]
    other = builder.emit(alternative[0], type, *alternative[1:])
    return builder.reduce(Op.Any, builder.compare(comparison, value, other))


def _find_substitutes(root: Instruction, old: Fingerprint, new: Fingerprint) -> Iterator[int]:
    """Yield each operand of the binary `root` that one of its users now takes directly."""
    for operand, other in root.operands, root.operands[::-1]:
        may_be_identity = old.module.find_constant(other) in (0, 1)
        if may_be_identity or old.module.definitions[operand].type != root.type:
            continue
        users = (
            replace(user, operands=[operand if id == root.result else id for id in user.operands])
            for user in old.users[root.result]
        )
        if any(
            key in new.operations and key not in old.operations
            for key in map(old.compute_hash, users)
        ):
            yield operand


def _get_keys(
    module: Module, hashes: Mapping[int, int], instruction: Instruction
) -> tuple[Hashable, Hashable]:
    """The first key ignores the opcode, and the second the values of scalar constants."""
    is_extended = instruction.opcode == Op.ExtInst
    ids = instruction.type, *instruction.operands[2 * is_extended :]
    values = filter(None, map(module.definitions.get, ids))  # an extension may have literals
    shapes = (hashes.get(v.type if v.opcode == Op.Constant else v.result) for v in values)
    operation = instruction.opcode, module.find_glsl_opcode(instruction)
    return (is_extended, *map(hashes.get, ids)), (operation, *shapes)


def _translate(
    replacement: Instruction, after: Module, root: Instruction, before: Module
) -> Alternative:
    operands = list(root.operands)
    if is_extended := root.opcode == Op.ExtInst:
        operands[1] = replacement.operands[1]
    for index in before.get_id_indices(root)[is_extended:]:
        old, new = (
            before.definitions[operands[index]],
            after.definitions[replacement.operands[index]],
        )
        if new.opcode == Op.Constant and new.operands != old.operands:
            operands[index] = before.declare(Op.Constant, old.type, *new.operands)
    return replacement.opcode, *operands
