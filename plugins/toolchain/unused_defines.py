"""A canonical input for any compiler with a C preprocessor: the request without unused defines."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from gpubuild.api import CanonicalInput, Compilation, Reader, Request, ShaderError

from .canonical_text import MacroReferences, find_tokens
from .includes import walk_includes
from .source_text import decode

type Compiler = Callable[[Request, Reader], Compilation]


def drop_unused_defines(request: Request, read: Reader, compile: Compiler) -> CanonicalInput | None:
    """Return the canonical input of `request`, or None if one of its files is not readable text.

    `compile` must read every file through its reader, and have no built-in header that tests a
    macro.
    """
    try:
        return _InputWithoutUnusedDefines(request, read, compile)
    except ShaderError:
        return None


class _InputWithoutUnusedDefines(CanonicalInput):
    def __init__(self, request: Request, read: Reader, compile: Compiler) -> None:
        self._read, self._compile = read, compile
        self._files = dict(walk_includes(request.path, request.include, read))
        scans = [_scan_file(data) for data in self._files.values()]
        tokens = find_tokens(" ".join(request.args)).union(*(scan[1] for scan in scans))
        macros = {name.partition("(")[0]: find_tokens(value) for name, value in request.defines}
        references = MacroReferences(tokens, {}).find(macros)
        defines = tuple(d for d in request.defines if d[0].partition("(")[0] in references)
        self._request = replace(request, defines=defines)
        self.key = repr((self._request, list(self._files), [scan[0] for scan in scans])).encode()

    def compile(self) -> Compilation:
        scanned_contents = {None, *self._files.values()}
        has_unscanned_input = False

        def read(path: str) -> bytes | None:
            nonlocal has_unscanned_input
            data = self._read(path)
            has_unscanned_input |= data not in scanned_contents
            return data

        compilation = self._compile(self._request, read)
        return replace(compilation, repeatable=False) if has_unscanned_input else compilation


@lru_cache(maxsize=256)
def _scan_file(data: bytes) -> tuple[bytes, frozenset[str]]:
    return hashlib.sha256(data).digest(), find_tokens(decode(data))
