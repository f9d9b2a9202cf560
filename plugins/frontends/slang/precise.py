"""Implements the `precise` qualifier, which Slang accepts but omits from its SPIR-V."""

import re

from gpubuild.ir.spirv import Op, assemble, decode_words, encode, enums, instructions

_ARITHMETIC_OPCODES = {
    Op.FNegate, Op.FAdd, Op.FSub, Op.FMul, Op.FDiv, Op.FRem, Op.FMod, Op.Dot, Op.VectorTimesScalar,
    Op.MatrixTimesScalar, Op.VectorTimesMatrix, Op.MatrixTimesVector, Op.MatrixTimesMatrix,
}  # fmt: skip


def fix_precise_arithmetic(module: bytes, code: str) -> bytes:
    """If `code` uses `precise`, forbid reassociating any floating-point operation of `module`."""
    if not re.search(r"precise(?<!\wprecise)\s+\w", code):
        return module
    words = decode_words(module)
    spans = list(instructions(words))
    index = next((start for opcode, start, _ in spans if opcode == Op.Decorate), None)
    if index is None:  # it has no inputs or outputs
        return module
    words[index:index] = [
        word
        for opcode, start, _ in spans
        if opcode in _ARITHMETIC_OPCODES
        for word in encode(Op.Decorate, [words[start + 2], enums.Decoration.NoContraction])
    ]
    return assemble(words)
