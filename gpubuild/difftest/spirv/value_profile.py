"""Reports the ranges of the integers around a change, which guides the search for inputs.

A wrong index shows only if its factors are neither 0 nor 1, and all of them at once.
"""

from collections import defaultdict
from collections.abc import Iterable

from gpubuild.difftest.spirv.builder import edit_instructions
from gpubuild.difftest.spirv.module import Module
from gpubuild.difftest.spirv.probe import Probe, Word
from gpubuild.ir.spirv import Op, grammar

_RANGE_STARTS = 1, 2, 4  # after the range of 0
_BITS_PER_VALUE = len(_RANGE_STARTS) + 1
_VALUES_PER_WORD = 32 // _BITS_PER_VALUE
_MAX_VALUES = 64


def find_related_integers(module: Module, ids: Iterable[int]) -> list[int]:
    """Return the 32-bit integers that are nearest to the values `ids` in the data flow graph."""
    instructions = [i for block in module.blocks for i in block.instructions]
    local_ids = {instruction.result for instruction in instructions} - {0}
    neighbors: dict[int, list[int]] = defaultdict(list)
    for instruction in instructions:
        operands = (instruction.operands[n] for n in module.get_id_indices(instruction))
        first, *others = [id for id in (instruction.result, *operands) if id in local_ids] or [0]
        neighbors[first] += others
        for other in others:
            neighbors[other].append(first)
    related = [id for id in dict.fromkeys(ids) if id in local_ids]
    visited = set(related)
    for id in related:  # grows in breadth-first order
        related += dict.fromkeys(other for other in neighbors[id] if other not in visited)
        visited.update(neighbors[id])

    def is_integer(id: int) -> bool:
        value = module.definitions[id]
        type = module.definitions[value.type]
        return value.opcode != Op.Phi and (type.opcode, *type.operands[:1]) == (Op.TypeInt, 32)

    return list(filter(is_integer, related))[:_MAX_VALUES]


def add_value_profile(probe: Probe, ids: list[int]) -> None:
    """Set a bit after `Word.VALUE_RANGES` for each range that each of the values `ids` is in."""
    indices = {id: index for index, id in enumerate(ids)}
    for instruction, _, after in edit_instructions(probe.module, grammar.OPCODES):
        if (index := indices.get(instruction.result)) is None:
            continue
        word, position = divmod(index, _VALUES_PER_WORD)
        value, mask = after.convert_to_uint(instruction.result), 1 << position * _BITS_PER_VALUE
        bits = after.get_uint(mask)
        for shift, start in enumerate(_RANGE_STARTS, 1):
            is_above = after.compare(Op.UGreaterThanEqual, value, after.get_uint(start))
            bits = after.compute(Op.Select, is_above, after.get_uint(mask << shift), bits)
        probe.merge_bits(after, Word.VALUE_RANGES + word, bits)


def compute_score(value_ranges: Iterable[int]) -> int:
    """Return a score for the bits that `add_value_profile` set. Ranges above 1 count more."""
    return sum((1, 2, 4, 3)[bit % _BITS_PER_VALUE] for bit in value_ranges)
