"""Excludes most SPIR-V modules from their raw words, before they are read into the IR."""

from gpubuild.ir import gpu
from gpubuild.ir.spirv import Op, decode_words, find_opcodes, instructions

_FORWARDS_IMAGE = {Op.Load, Op.AccessChain, Op.CopyObject, Op.SampledImage}


def may_repeat_sample(module: bytes) -> bool:
    """Return True if `module` may sample one image twice, or sample in a loop."""
    words, sample_opcodes = decode_words(module), find_opcodes(gpu.Sample)
    variables: dict[int, int] = {}  # the variable that each possible image was loaded from
    sampled, open_loops = set(), set()
    for opcode, start, _ in instructions(words):
        if opcode in _FORWARDS_IMAGE:
            variables[words[start + 2]] = variables.get(words[start + 3], words[start + 3])
        elif opcode == Op.Label:
            open_loops.discard(words[start + 1])
        elif opcode == Op.LoopMerge:
            open_loops.add(words[start + 1])
        elif opcode == Op.FunctionCall:
            return True
        elif opcode in sample_opcodes:
            if (variable := variables.get(words[start + 3])) in sampled or open_loops:
                return True
            sampled.add(variable)
    return False
