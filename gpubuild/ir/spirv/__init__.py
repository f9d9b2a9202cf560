"""The Vulkan SPIR-V codec. The names exported here operate on raw words and are public API."""

from functools import cache

from gpubuild.ir.function import Instruction
from gpubuild.ir.spirv import enums
from gpubuild.ir.spirv.binary import (
    HEADER_WORDS,
    assemble,
    declare,
    decode_string,
    decode_words,
    embed_sources,
    encode,
    encode_string,
    get_stage,
    instructions,
    strip,
    strip_source_text,
)
from gpubuild.ir.spirv.enums import Op

__all__ = [
    "HEADER_WORDS", "Op",
    "assemble", "barriers_may_diverge", "declare", "decode_string", "decode_words", "embed_sources",
    "encode", "encode_string", "enums", "find_opcodes", "get_stage", "instructions", "strip",
    "strip_source_text",
]  # fmt: skip


@cache
def find_opcodes(*kinds: type[Instruction] | str) -> frozenset[int | tuple[str, int]]:
    """Return every opcode that can decode to an instruction that `Module.find(*kinds)` matches.

    An extended instruction is the pair of its set's name and its number.
    """
    from gpubuild.ir.spirv import opcodes  # loads the grammar

    return frozenset(opcodes.find_opcodes(kinds))


def barriers_may_diverge(module: bytes) -> bool:
    """Return False if every invocation of a workgroup provably reaches each barrier in `module`.

    This is a conservative prefilter for `Uniformity`, at a twentieth of its cost.
    """
    from gpubuild.ir.spirv import barrier_prescan  # loads the grammar

    return barrier_prescan.barriers_may_diverge(module)
