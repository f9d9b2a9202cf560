"""Assembles the single text that glslang compiles, and maps its line numbers back to the source.

The canonical text has only the active code, without comments, optional spaces, blank lines and
unreferenced macros, so equivalent inputs produce equal text. Code keeps its file name, and is
numbered by `Code.canonical_line`. If the output can depend on the original lines or spacing, the
text is verbatim instead, with source line numbers.
"""

import hashlib
from bisect import bisect_right
from functools import cached_property, lru_cache

from msgspec.structs import replace

from gpubuild.api import Diagnostic

from ...toolchain.canonical_text import MacroReferences, merge_macros
from .conditionals import (
    LOCATION_MACROS,
    ActiveSource,
    Defines,
    format_defines,
    get_macro_tokens,
    select_defines,
)
from .directives import FIRST_CODE_LINE, Block, Code, Directive
from .log_parser import find_column
from .skeleton import File, Node, Position

# A directive generates no code, so its canonical line is an index into `_directive_lines`.
_FIRST_DIRECTIVE_LINE = 1 << 30


class TranslationUnit:
    """`text` is what glslang compiles."""

    def __init__(
        self, source: ActiveSource, defines: Defines, macros: frozenset[str] | None
    ) -> None:
        """`macros` names the source's macros to keep. None selects the verbatim text."""
        self.source, self._macros = source, macros
        self.files, self.is_verbatim = source.files, macros is None
        self._line_bias = source.skeleton.line_bias
        self._directive_lines: list[tuple[File, int]] = []
        self._pieces: list[str] = []
        self._is_conditional = False
        self._next_location: tuple[str, int] | None = None  # where no `#line` is needed
        root, version = source.skeleton.root, source.skeleton.version
        if version is None:  # glslang reports the error
            self.text, self.is_verbatim = root.source.text, True
            self.warnings: list[Diagnostic] = []
            return
        self._file_operand = root.initial_position[0]
        self._pieces.append("\n" * (version.line - 1) * self.is_verbatim)
        self._pieces.append(f"{version.text}\n{format_defines(defines)}")
        for node, block, position in source.iterate_blocks():
            self._add_block(node, block, position)
        self.text = "".join(self._pieces) + "#endif\n" * self._is_conditional
        self._pieces.clear()
        self.warnings = [self._add_location(warning) for warning in source.diagnostics]
        """Those from evaluating the conditionals."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.text.encode()).digest()

    def _add_block(self, node: Node, block: Block, position: Position) -> None:
        for part in block.parts:
            if isinstance(part, Directive) and self._is_unreferenced(part):
                continue
            if node.is_conditional != self._is_conditional:
                # Inside a conditional, glslang accepts 16-bit and 64-bit literals in a macro
                # without their extension.
                self._pieces.append("#if 1\n" if node.is_conditional else "#endif\n")
                self._is_conditional, self._next_location = node.is_conditional, None
            if self.is_verbatim:
                self._write(part.raw_text, position[0], part.line + position[1], False)
            elif isinstance(part, Code):
                # Elsewhere a directive is significant: it ends the search for a macro's arguments.
                is_boundary = part.text.endswith((";", "{", "}"))
                self._write(part.text, position[0], part.canonical_line, is_boundary)
            else:
                line = _FIRST_DIRECTIVE_LINE + len(self._directive_lines)
                self._directive_lines += [(node.file, n) for n in range(part.line, part.next_line)]
                self._write(part.text, position[0], line, part.next_line == part.line + 1)

    def _is_unreferenced(self, directive: Directive) -> bool:
        return (
            self._macros is not None
            and directive.is_macro_definition
            and directive.macro not in self._macros
            and self.source.is_checked
        )

    def _write(self, text: str, file_operand: str, line: int, is_boundary: bool) -> None:
        if self._next_location != (file_operand, line):
            operand = file_operand * (file_operand != self._file_operand)
            self._pieces.append(f"#line {line - self._line_bias} {operand}\n")
            self._file_operand = file_operand
        self._pieces += text, "\n"
        self._next_location = (file_operand, line + text.count("\n") + 1) if is_boundary else None

    def restore_location(self, name: str, line: int, column: int = 0) -> tuple[int, int]:
        """Return the source line and column for a canonical location in the file `name`."""
        if self.is_verbatim or name not in self.files:
            return line, column
        all_code = self.files[name].source.code
        index = bisect_right(all_code, line, key=lambda code: code.canonical_line)
        return all_code[index - 1].restore_location(line, column) if index else (line, column)

    def _add_location(self, diagnostic: Diagnostic) -> Diagnostic:
        """Return `diagnostic`, which has a source line, with a canonical line instead."""
        if diagnostic.file not in self.files:
            return diagnostic
        location = self.files[diagnostic.file], diagnostic.line
        self._directive_lines.append(location)
        line = _FIRST_DIRECTIVE_LINE + len(self._directive_lines) - 1
        return replace(diagnostic, line=line, include_chain=())

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        """Return `diagnostic` with its source line, column and include chain."""
        index = diagnostic.line - _FIRST_DIRECTIVE_LINE
        if 0 <= index < len(self._directive_lines):
            file, line = self._directive_lines[index]
        elif 0 < diagnostic.line < FIRST_CODE_LINE and not self.is_verbatim:
            file = self.source.skeleton.root
            line = file.source.version.line if file.source.version else 0
        elif diagnostic.file in self.files:
            line = self.restore_location(diagnostic.file, diagnostic.line)[0]
            file = self._find_inclusion(diagnostic.file, line)
        else:
            return diagnostic
        column = diagnostic.column
        if line and not diagnostic.pass_name and not self.source.positions:
            column = find_column(diagnostic.message, "".join(file.source.lines[line - 1 : line]))
        return replace(diagnostic, line=line, column=column, include_chain=file.include_chain)

    def _find_inclusion(self, name: str, line: int) -> File:
        """Return the first inclusion of the file `name` in which `line` is active."""
        for node in self.source.nodes:
            if node.file.name == name and isinstance(node.item, Block):
                first, last = node.item.parts[0], node.item.parts[-1]
                if first.line <= line <= last.line + last.raw_text.count("\n"):
                    return node.file
        return self.files[name]


@lru_cache(maxsize=128)
def _find_references(source: ActiveSource) -> tuple[MacroReferences, frozenset[str]]:
    """Return the references of the active code, and the names of the active macros."""
    blocks = {node.item for node in source.nodes if isinstance(node.item, Block)}
    tokens = set[str]().union(*(block.tokens for block in blocks))
    macros = merge_macros(block.macros for block in blocks)
    if not source.is_checked:  # every definition is compiled, so that glslang checks it
        tokens.update(*macros.values())
    macros = dict.fromkeys(LOCATION_MACROS, frozenset[str]()) | macros
    return MacroReferences(tokens, macros), frozenset(macros)


_create_unit = lru_cache(maxsize=128)(TranslationUnit)


def create_translation_unit(
    source: ActiveSource, defines: Defines, entry: str, is_verbatim: bool
) -> TranslationUnit:
    """Return the canonical unit, unless `is_verbatim` is set or that would be unsound."""
    if not (
        defines
        or source.skeleton.macros
        or any("__" in f.source.text for f in source.files.values())
    ):
        return _create_unit(source, (), None if is_verbatim or source.positions else frozenset())
    references, macro_names = _find_references(source)
    tokens = references.find(get_macro_tokens(defines), {entry, "main"})
    # Stringification with `#` depends on spacing.
    is_verbatim |= bool(source.positions) or not tokens.isdisjoint({"#", *LOCATION_MACROS})
    macros = None if is_verbatim else macro_names & tokens
    return _create_unit(source, select_defines(defines, tokens), macros)
