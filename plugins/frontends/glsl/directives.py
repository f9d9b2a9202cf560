"""Splits one GLSL file into control directives and the blocks of text between them."""

import re
from functools import cached_property, lru_cache

from ...toolchain.canonical_text import (
    canonicalize_code,
    canonicalize_directive,
    find_tokens,
    merge_macros,
)
from ...toolchain.includes import mask_comments, substitute_comments
from ...toolchain.source_text import decode

CONDITIONAL_STARTS = frozenset({"if", "ifdef", "ifndef"})
CONDITIONALS = CONDITIONAL_STARTS | {"elif", "else", "endif"}
_DIRECTIVE = re.compile(r"\n(?<!\\\n)[ \t\f\v\0]*+(#(?:[^\\\n]++|\\\n?)*+)")
_DIRECTIVE_PARTS = re.compile(r"# *+\s*+(\w*+)\s*+((\w*+).*)", re.ASCII | re.DOTALL)
_GUARD_TEST = re.compile(r"ifndef (\w+)|if ! ?defined ?\(? ?(\w+) ?\)?")
_STAGE_PRAGMA = re.compile(r"shader_stage\b\W*(\w*)")
# Each block starts at a multiple of this canonical line number, so that a small edit in one block,
# which may be inactive, does not renumber the next.
_BLOCK_ALIGNMENT = 256
FIRST_CODE_LINE = 1 << 16  # lower canonical lines are `#version` and the request's defines


class Directive:
    """One preprocessor directive. `argument` has no comments or line continuations."""

    def __init__(self, raw_text: str, masked_text: str, line: int) -> None:
        self.raw_text, self.line = raw_text, line
        self.next_line = line + raw_text.count("\n") + 1
        code = masked_text.replace("\\\n", "").replace("\0", " ").rstrip(" \t\f\v")
        parts = _DIRECTIVE_PARTS.match(code)
        assert parts
        self.name, self.argument, self.macro = parts.groups()
        self.is_macro_definition = self.name in ("define", "undef")
        pragma = self.name == "pragma" and _STAGE_PRAGMA.match(self.argument)
        self.stage = pragma[1] if pragma else None

    @cached_property
    def text(self) -> str:
        """The canonical text."""
        return canonicalize_directive(self.raw_text)

    @cached_property
    def tokens(self) -> frozenset[str]:
        return find_tokens(self.argument)


class Code:
    """Consecutive lines without a directive, of which at least one has a token."""

    def __init__(self, raw_text: str, line: int, canonical_line: int) -> None:
        self.raw_text, self.line, self.canonical_line = raw_text, line, canonical_line
        lines = canonicalize_code(raw_text)
        self.source_lines = [number for number, text in enumerate(lines, line) if text]
        self.text = "\n".join(filter(None, lines))

    @cached_property
    def tokens(self) -> frozenset[str]:
        return find_tokens(self.text)

    @cached_property
    def _line_pairs(self) -> list[tuple[str, str]]:
        """Each canonical line, with its source line in which comments are blank."""
        code = substitute_comments(self.raw_text, lambda comment: re.sub(r".", " ", comment))
        lines = code.split("\n")
        source_lines = (lines[number - self.line] for number in self.source_lines)
        return list(zip(self.text.split("\n"), source_lines, strict=True))

    def restore_location(self, canonical_line: int, column: int) -> tuple[int, int]:
        """Return the source line and column. A later line maps to the last."""
        index = min(canonical_line - self.canonical_line, len(self.source_lines) - 1)
        if column:
            canonical_text, source_text = self._line_pairs[index]
            character_count = len("".join(canonical_text[:column].split()))
            columns = [0, *(match.end() for match in re.finditer(r"\S", source_text))]
            column = columns[min(character_count, len(columns) - 1)]
        return self.source_lines[index], column


class Block:
    """Text that the preprocessor keeps or skips as a whole."""

    def __init__(self, *parts: Directive | Code) -> None:
        self.parts = list(parts)

    @cached_property
    def definitions(self) -> list[Directive]:
        """The directives that affect later conditionals. `420pack` enables continuations."""
        return [
            part
            for part in self.parts
            if isinstance(part, Directive)
            and (part.is_macro_definition or (part.name == "extension" and "420pack" in part.macro))
        ]

    @cached_property
    def definitions_text(self) -> str:
        return "\n".join(directive.text for directive in self.definitions)

    @cached_property
    def definition_lines(self) -> list[int]:
        """The source line of each line of `definitions_text`."""
        return [d.line + n for d in self.definitions for n in range(d.text.count("\n") + 1)]

    @cached_property
    def macros(self) -> dict[str, frozenset[str]]:
        """The tokens of the definitions of each macro."""
        return merge_macros({d.macro: d.tokens} for d in self.definitions if d.is_macro_definition)

    @cached_property
    def tokens(self) -> frozenset[str]:
        """The tokens outside macro definitions."""
        parts = (p for p in self.parts if isinstance(p, Code) or not p.is_macro_definition)
        return frozenset[str]().union(*(part.tokens for part in parts))


class Source:
    """A parsed file. `items` has its blocks and control directives, in order."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.items: list[Directive | Block] = []
        self.code: list[Code] = []
        self._next_canonical_line = FIRST_CODE_LINE
        # The leading newline lets `_DIRECTIVE` start with a literal, which is much faster.
        padded_text = f"\n{text}\n"
        masked_text = mask_comments(padded_text)
        position, line = 1, 1
        for match in _DIRECTIVE.finditer(masked_text):
            start, end = match.span(1)
            code_end = max(match.start(), position)
            self._add_code(padded_text[position:code_end], masked_text[position:code_end], line)
            line += padded_text.count("\n", position, start)
            directive = Directive(padded_text[start:end], match[1], line)
            self._add_directive(directive)
            position, line = end + 1, directive.next_line
        self._add_code(padded_text[position:-1], masked_text[position:-1], line)
        last_comment = len(masked_text.rstrip("\0"))
        self.unterminated_comment_line = (
            padded_text.count("\n", 0, last_comment)
            if padded_text.startswith("/*", last_comment)
            else 0
        )
        depths = self._compute_depths()
        self.is_balanced = min(depths) == depths[-1] == 0 and not self.unterminated_comment_line
        """Whether it closes each comment and conditional that it opens."""
        self.guard = self._find_guard(depths) if self.is_balanced else None
        """The macro of an `#ifndef` that encloses the whole file."""

    @property
    def directives(self) -> list[Directive]:
        """The control directives: conditionals, `#include`, `#line`, `#version` and the stage."""
        return [item for item in self.items if isinstance(item, Directive)]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @property
    def version(self) -> Directive | None:
        """The `#version` directive, if it comes first as GLSL requires."""
        first = self.items[0] if self.items else None
        return first if isinstance(first, Directive) and first.name == "version" else None

    def _add_directive(self, directive: Directive) -> None:
        is_control = directive.name in CONDITIONALS or directive.stage is not None
        if is_control or directive.name in ("include", "line", "version"):
            self.items.append(directive)
            self._next_canonical_line += -self._next_canonical_line % _BLOCK_ALIGNMENT
        else:
            self._get_open_block().parts.append(directive)

    def _add_code(self, raw_text: str, masked_text: str, line: int) -> None:
        if masked_text.strip(" \t\n\0") or "\\\n" in raw_text:
            code = Code(raw_text, line, self._next_canonical_line)
            if code.text:
                self._next_canonical_line += len(code.source_lines)
                self.code.append(code)
                self._get_open_block().parts.append(code)

    def _get_open_block(self) -> Block:
        if self.items and isinstance(block := self.items[-1], Block):
            return block
        self.items.append(block := Block())
        return block

    def _compute_depths(self) -> list[int]:
        """Return the count of open conditionals at the start, and at each change."""
        depths = [0]
        for directive in self.directives:
            if directive.name in ("else", "elif"):
                depths += depths[-1] - 1, depths[-1]
            elif directive.name in CONDITIONALS:
                depths.append(depths[-1] + (-1 if directive.name == "endif" else 1))
        return depths

    def _find_guard(self, depths: list[int]) -> str | None:
        if len(depths) < 3 or 0 in depths[1:-1]:
            return None
        first, last = self.items[0], self.items[-1]
        if isinstance(first, Block) or isinstance(last, Block) or last.name != "endif":
            return None
        test = _GUARD_TEST.fullmatch(" ".join([first.name, *first.argument.split()]))
        return test and (test[1] or test[2])


@lru_cache(maxsize=512)
def parse(data: bytes) -> Source:
    """Decode and parse the content of a file."""
    return Source(decode(data))
