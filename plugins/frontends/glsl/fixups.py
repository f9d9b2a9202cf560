"""Repairs the invalid modules that the pinned glslang generates from valid shaders."""

import re
from collections import defaultdict

from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    declare,
    decode_words,
    encode,
    enums,
    instructions,
)

_TYPES = range(Op.TypeVoid, Op.TypeFunction + 1)
_CONSTANTS = range(Op.ConstantTrue, Op.ConstantNull + 1)
_SPEC_CONSTANTS = range(Op.SpecConstantTrue, Op.SpecConstantOp + 1)
_SPEC_COMPOSITE_PREFILTER = re.compile(rb"\x33\0[^\0]\0")  # OpSpecConstantComposite's first word
_COMPOSITE_OPERAND_COUNTS = {Op.VectorShuffle: 2, Op.CompositeExtract: 1}


def declare_micromaps(module: bytes, text: str) -> bytes:
    """Add the capability that glslang omits if the micromap ray flag is used in a ray query."""
    if "gl_RayFlagsForceOpacityMicromap2" in text and b"GL_EXT_opacity_micromap\0" in module:
        capability = enums.Capability.RayTracingOpacityMicromapEXT
        return declare(module, capability, "SPV_EXT_opacity_micromap")
    return module


def hoist_spec_constants(module: bytes) -> bytes:
    """Move each extraction from a specialization constant out of its function.

    With line information, glslang evaluates `const uint size = gl_WorkGroupSize.x;` inside `main`.
    That is invalid if another constant, a type or another function uses the result.
    """
    if all(match.start() % 4 for match in _SPEC_COMPOSITE_PREFILTER.finditer(module)):
        return module
    words = decode_words(module)
    offsets: dict[int, int] = {}  # of the declaration of each type and constant
    spec_constants: set[int] = set()
    insertions: dict[int, list[int]] = defaultdict(list)
    removed_offsets: set[int] = set()
    for opcode, start, end in instructions(words):
        if opcode in _TYPES:
            offsets[words[start + 1]] = start
        elif opcode in _CONSTANTS or opcode in _SPEC_CONSTANTS:
            offsets[words[start + 2]] = start
            if opcode in _SPEC_CONSTANTS:
                spec_constants.add(words[start + 2])
        elif opcode in _COMPOSITE_OPERAND_COUNTS:
            type, result, *operands = words[start + 1 : end]
            composites = operands[: _COMPOSITE_OPERAND_COUNTS[opcode]]
            if spec_constants.issuperset(composites) and type in offsets:
                offset = offsets[result] = max(offsets[id] for id in (type, *composites))
                insertions[offset] += encode(Op.SpecConstantOp, [type, result, opcode, *operands])
                removed_offsets.add(start)
                spec_constants.add(result)
    if not removed_offsets:
        return module
    output = words[:HEADER_WORDS]
    for _, start, end in instructions(words):
        if start not in removed_offsets:
            output += words[start:end] + insertions[start]
    return assemble(output)
