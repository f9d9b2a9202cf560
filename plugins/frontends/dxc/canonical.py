"""Compiles preprocessed HLSL without its layout, so that equivalent inputs share one result.

Comments, white space, unused defines and inactive branches do not reach the canonical text. Its
lines are numbered consecutively, and a table maps them back to the source.
"""

import hashlib
import re
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from gpubuild.api import CanonicalInput, Compilation, Diagnostic, Memoizer, Reader, Request
from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    decode_string,
    decode_words,
    encode,
    encode_string,
    instructions,
    strip_source_text,
)

from ...toolchain.compiler_log import normalize_path
from ...toolchain.dxc_library import Result, load_library
from .fixups import apply_fixups
from .invocation import Invocation

_CANONICAL_PATH = "gpubuild-preprocessed.hlsl"
_LINE_DIRECTIVE = r'#line (\d+) "(.*)"'


class _Origin(NamedTuple):
    file: str  # as DXC spells it
    line: int
    indentation: int


class CanonicalHlsl(CanonicalInput):
    """Construction compiles the canonical text through `memoize`.

    The diagnostics are part of `key` rather than of that cached step, because they depend on the
    original text.
    """

    def __init__(self, request: Request, read: Reader, memoize: Memoizer) -> None:
        self._invocation = invocation = Invocation(request, read)
        module, diagnostics = None, invocation.parse_diagnostics(invocation.preprocessed)
        digest = b""
        if invocation.preprocessed.output is not None:
            text = _remove_layout(invocation.get_preprocessed_text())
            arguments = [_CANONICAL_PATH, *invocation.get_arguments(), "-fspv-debug=line"]
            digest = hashlib.sha256(msgpack.encode((text, arguments))).digest()
            encoded_result = memoize(digest, lambda: _compile_text(text, arguments))
            result = msgpack.decode(encoded_result, type=Result)
            module = result.output
            diagnostics = list(map(self.restore_diagnostic, invocation.parse_diagnostics(result)))
        self._module, self._diagnostics = module, invocation.locate_diagnostics(diagnostics)
        self.key = msgpack.encode((digest, invocation.stage, request.entry, self._diagnostics))

    @cached_property
    def _origins(self) -> list[_Origin]:
        """The source location of each canonical line. Most jobs never need it."""
        file, line_number, origins = "", 1, []
        for line in self._invocation.get_preprocessed_text().split("\n"):
            if line.startswith("#line ") and (directive := re.fullmatch(_LINE_DIRECTIVE, line)):
                line_number, file = int(directive[1]), directive[2]
                continue
            if code := line.lstrip():
                origins.append(_Origin(file, line_number, len(line) - len(code)))
            line_number += 1
        return origins

    def compile(self) -> Compilation:
        invocation = self._invocation
        module = self._module and apply_fixups(self._module, invocation)
        return Compilation(module, invocation.stage, self._diagnostics)

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        notes = tuple(
            replace(note, **self._restore_location(note.file, note.line))
            for note in diagnostic.notes
        )
        location = self._restore_location(diagnostic.file, diagnostic.line)
        return replace(diagnostic, notes=notes, **location)

    def _restore_location(self, file: str, line: int) -> dict[str, str | int]:
        if file != _CANONICAL_PATH:
            return {}
        origin = self._get_origin(line)
        return {"file": _parse_path(origin.file), "line": origin.line}

    def _get_origin(self, line: int) -> _Origin:
        if 0 < line <= len(self._origins):
            return self._origins[line - 1]
        return _Origin(self._invocation.request.path, 0, 0)

    def restore_module(self, module: bytes) -> bytes:
        words = decode_words(module)
        file_id, string_span = next(
            (
                (words[start + 1], slice(start, end))
                for opcode, start, end in instructions(words)
                if opcode == Op.String and decode_string(words[start + 2 : end]) == _CANONICAL_PATH
            ),
            (0, slice(HEADER_WORDS, HEADER_WORDS)),
        )
        if not file_id:
            return module
        ids_by_path = {self._invocation.request.path: file_id}
        for opcode, start, _ in instructions(words):
            if opcode == Op.Line and words[start + 1] == file_id:
                origin = self._get_origin(words[start + 2])
                path = _parse_path(origin.file)
                if path not in ids_by_path:
                    ids_by_path[path] = words[3]
                    words[3] += 1  # the id bound
                column = words[start + 3] + origin.indentation
                words[start + 1 : start + 4] = ids_by_path[path], origin.line, column
        words[string_span] = [
            word
            for path, string_id in ids_by_path.items()
            for word in encode(Op.String, [string_id, *encode_string(path)])
        ]
        return assemble(words)


def _remove_layout(preprocessed_text: str) -> str:
    lines = re.sub(rf"\n{_LINE_DIRECTIVE}(?=\n)", "", f"\n{preprocessed_text}\n").split("\n")
    return "\n".join(filter(None, map(str.strip, lines)))


def _compile_text(text: str, arguments: list[str]) -> bytes:
    module, log = load_library().run(text, arguments, lambda _: None)
    return msgpack.encode(Result(module and strip_source_text(module), log))


@cache
def _parse_path(literal: str) -> str:
    """Convert the content of a `#line` directive's string literal to a normalized path."""
    unescaped = literal.encode().decode("unicode_escape").encode("latin-1", "replace")
    return normalize_path(unescaped.decode(errors="replace").replace("\\", "/"))
