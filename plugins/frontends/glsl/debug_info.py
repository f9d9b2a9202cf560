"""Rewrites the debug information in glslang's modules."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    decode_string,
    decode_words,
    embed_sources,
    encode,
    encode_string,
    enums,
    instructions,
)

from ...toolchain.debug_lines import add_line_instructions
from .log_parser import escape_name

_DEBUG_INFO = "NonSemantic.Shader.DebugInfo.100"
_FORWARD_REFERENCES = "SPV_KHR_relaxed_extended_instruction"
_DEBUG_INFO_NONE, _DEBUG_TYPE_POINTER, _DEBUG_TYPE_MEMBER = 0, 3, 11
_DEBUG_SOURCE, _DEBUG_CONTINUED = 35, 102
_BOUND = 3  # the index of the id bound in the header
_MAX_CHARACTERS = 65_000  # in one OpString; a character takes at most one word


def renumber_lines(module: bytes, restore: Callable[[str, int, int], tuple[int, int]]) -> bytes:
    """Return `module` with each `OpLine` changed to `restore(file, line, column)`."""
    words = decode_words(module)
    names: dict[int, str] = {}
    restore = cache(restore)
    for opcode, start, end in instructions(words):
        if opcode == Op.Line:
            file, line, column = words[start + 1 : end]
            words[start + 2 : end] = restore(names.get(file, ""), line, column)
        elif opcode == Op.String:
            names[words[start + 1]] = decode_string(words[start + 2 : end])
    return assemble(words)


def unescape_file_names(module: bytes, names: Iterable[str]) -> bytes:
    """Return `module` with the escaped form of each of `names` replaced by that name."""
    originals = {escape_name(name): name for name in names if escape_name(name) != name}
    if not originals:
        return module
    words = decode_words(module)
    output = words[:HEADER_WORDS]
    for opcode, start, end in instructions(words):
        if opcode == Op.String and (name := originals.get(decode_string(words[start + 2 : end]))):
            output += encode(Op.String, [words[start + 1], *encode_string(name)])
        else:
            output += words[start:end]
    return assemble(output)


def add_source_debug_info(
    module: bytes, files: Mapping[str, str], defines: Iterable[tuple[str, str]]
) -> bytes:
    """Embed `files`, which maps names to text with the main file first, and `defines`.

    `module` has either `OpLine` or `NonSemantic.Shader.DebugInfo.100`. The result always has
    `OpLine` and `OpSource`, which passes and older debuggers read.
    """
    if _DEBUG_INFO.encode() in module:
        module = add_line_instructions(_DebugInfoRewriter(module, files).rewrite())
    return embed_sources(module, files, [f"define-macro {name}={value}" for name, value in defines])


class _DebugInfoRewriter:
    """Adds the text to each `DebugSource`, and adds an `OpSource`."""

    def __init__(self, module: bytes, files: Mapping[str, str]) -> None:
        self._words, self._files = decode_words(module), files
        self._main_name, self._main_text = next(iter(files.items()))
        self._output = self._words[:HEADER_WORDS]
        self._strings: dict[int, str] = {}
        self._string_ids: dict[str, int] = {}
        self._new_strings: list[int] = []
        self._constants: dict[int, int] = {}
        self._line_counts: dict[int, int] = {}  # by DebugSource

    def rewrite(self) -> bytes:
        debug_set = strings_end = 0
        for opcode, start, end in instructions(self._words):
            operands = self._words[start + 1 : end]
            if opcode == Op.ExtInst and operands[2] == debug_set:
                self._rewrite_debug_instruction(operands[:4], operands[4:])
                continue
            if opcode == Op.ExtInstWithForwardRefsKHR and operands[3] == _DEBUG_TYPE_POINTER:
                self._add_opaque_pointer(operands[:4], operands[4:])
                continue
            if opcode == Op.Extension and decode_string(operands) == _FORWARD_REFERENCES:
                continue
            self._output += self._words[start:end]
            if opcode == Op.Constant:
                self._constants[operands[1]] = operands[2]
            elif opcode == Op.String:
                text = self._strings[operands[0]] = decode_string(operands[1:])
                self._string_ids[text], strings_end = operands[0], len(self._output)
            elif opcode == Op.ExtInstImport and decode_string(operands[1:]) == _DEBUG_INFO:
                debug_set = operands[0]
        version = re.search(r"#\s*version\s+(\d+)(\s+es\b)?", self._main_text)
        language = (
            enums.SourceLanguage.ESSL if version and version[2] else enums.SourceLanguage.GLSL
        )
        source = encode(Op.Source, [language, int(version[1]) if version else 0])
        self._output[strings_end:strings_end] = self._new_strings + source
        return assemble(self._output)

    def _rewrite_debug_instruction(self, prefix: list[int], operands: list[int]) -> None:
        void_type, result, debug_set, debug_opcode = prefix
        trailer: list[int] = []
        if debug_opcode == _DEBUG_SOURCE:
            name = self._strings[operands[0]] or self._main_name  # the compilation unit has none
            text = self._files.get(name, "")
            offsets = range(0, len(text), _MAX_CHARACTERS)
            chunks = [self._get_string_id(text[i : i + _MAX_CHARACTERS]) for i in offsets]
            operands = [self._get_string_id(name), *chunks[:1]]
            self._line_counts[result] = text.count("\n")
            for chunk in chunks[1:]:
                continuation = [void_type, self._allocate_id(), debug_set, _DEBUG_CONTINUED, chunk]
                trailer += encode(Op.ExtInst, continuation)
        elif debug_opcode == _DEBUG_TYPE_MEMBER:
            # glslang pairs the member's line and column with the file of the type's first use.
            _, _, source, line, _, zero, *_ = operands
            is_in_file = self._constants[line] <= self._line_counts[source]
            operands[3:5] = line if is_in_file else zero, zero
        self._output += encode(Op.ExtInst, prefix + operands) + trailer

    def _add_opaque_pointer(self, prefix: list[int], operands: list[int]) -> None:
        """Drop the pointee of a buffer reference. A forward reference needs a device extension."""
        void_type, _, debug_set, _ = prefix
        unknown_type = self._allocate_id()
        self._output += encode(Op.ExtInst, [void_type, unknown_type, debug_set, _DEBUG_INFO_NONE])
        self._output += encode(Op.ExtInst, [*prefix, unknown_type, *operands[1:]])

    def _get_string_id(self, text: str) -> int:
        if text not in self._string_ids:
            self._string_ids[text] = self._allocate_id()
            self._new_strings += encode(Op.String, [self._string_ids[text], *encode_string(text)])
        return self._string_ids[text]

    def _allocate_id(self) -> int:
        self._output[_BOUND] += 1
        return self._output[_BOUND] - 1
