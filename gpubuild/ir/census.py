"""Queries on a module's encoded bytes, which are far cheaper than decoding it to IR."""

from collections import Counter
from functools import cache, cached_property
from typing import Any

from gpubuild.ir.function import Instruction


class Census:
    """A summary of an encoded module, for `Pass.could_apply`.

    `format` is the name of the module's format and `raw` is its bytes. A predicate that `count`
    cannot express scans `raw` itself, with the helpers in `gpubuild.ir.spirv`.
    """

    def __init__(self, format: str, raw: bytes) -> None:
        self.format, self.raw = format, raw

    def count(self, *kinds: type[Instruction] | str) -> int:
        """Return an upper bound on the length of `Module.find(*kinds)`.

        For a format other than "spirv" and "llvm" the bound is the module's size in bytes.
        """
        key: tuple[Any, ...] = kinds
        if self.format == "llvm":
            return sum(map(self.raw.count, _find_substrings(key)))
        if self.format == "spirv":
            counts = self._opcode_counts
            return sum(map(counts.__getitem__, _find_opcodes(key).intersection(counts)))
        return len(self.raw)

    @cached_property
    def _opcode_counts(self) -> Counter[int | tuple[str, int]]:
        from gpubuild.ir.spirv.binary import count_opcodes

        return count_opcodes(self.raw)


@cache
def _find_substrings(kinds: tuple[Any, ...]) -> list[bytes]:
    from gpubuild.ir.llvm.intrinsics import find_substrings

    return [text.encode() for text in find_substrings(kinds)]


@cache
def _find_opcodes(kinds: tuple[Any, ...]) -> frozenset[int | tuple[str, int]]:
    from gpubuild.ir.spirv import find_opcodes

    return find_opcodes(*kinds)
