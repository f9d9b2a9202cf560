"""Builds the skeleton of a shader: its preprocessor directives, with includes expanded.

The library has no include callback and no preprocessing mode, and gpubuild does not evaluate
conditionals itself. So glslang parses the skeleton, in which each branch starts with a marker that
causes a numbered warning. The log then lists the active branches.

The first copy of each header is expanded speculatively. Any other include is deferred. If it proves
to be active, the caller builds the skeleton again with that site in `expansion.sites`.
"""

import posixpath
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from gpubuild.api import Diagnostic, Reader, ShaderError, SourceLocation

from ...toolchain.canonical_text import merge_macros
from ...toolchain.includes import find_include, get_search_directories, parse_header_name
from .directives import CONDITIONAL_STARTS, CONDITIONALS, Block, Directive, Source, parse
from .log_parser import escape_name

MAX_DEPTH = 200
MAX_REENTRY = 16  # simultaneously open copies of one file
MAX_INCLUDES = 20_000
MAX_MEGABYTES = 32
MARKER = "gpubuild_marker_"
SKELETON_NAME = "gpubuild_skeleton"

type Site = tuple[int, ...]
"""Identifies a directive: its line in each file of its include chain."""

type Position = tuple[str, int]
"""The file operand of the `#line` that is in effect, and the offset that it adds to lines."""


class Expansion(NamedTuple):
    """The options of a skeleton."""

    sites: frozenset[Site] = frozenset()  # deferred includes to expand
    is_speculative: bool = True
    positions: tuple[tuple[Site, Position], ...] | None = None
    """The result of each active `#line`. If not None, `__LINE__` and `__FILE__` are correct."""


class File(NamedTuple):
    """One inclusion of a file."""

    path: str  # not normalized, because ".." may follow a symbolic link
    name: str
    source: Source
    include_chain: tuple[SourceLocation, ...]
    site: Site

    @property
    def initial_position(self) -> Position:
        return f'"{escape_name(self.name)}"', 0

    def create_error(self, message: str, line: int) -> Diagnostic:
        return Diagnostic("error", message, self.name, line, include_chain=self.include_chain)


class Node(NamedTuple):
    """A block, `#line`, `#version` or stage pragma. It is active if `marker` is reported."""

    marker: int  # 0 outside all conditionals
    file: File
    item: Block | Directive
    is_conditional: bool


class DeferredInclude(NamedTuple):
    """An include that was not expanded, or an `error` that counts only in an active branch."""

    marker: int
    site: Site
    is_safe: bool  # expanding it is harmless even if it is inactive
    error: Diagnostic | None = None


class _Conditional(NamedTuple):
    marker: int  # of its current branch
    file: File
    line: int
    endif_count: int


class Skeleton:
    """`text` excludes the `#version` line and the request's defines."""

    def __init__(
        self, path: str, include_directories: Sequence[str], read: Reader, expansion: Expansion
    ) -> None:
        self.nodes: list[Node] = []
        self.files: list[tuple[int, File]] = []  # each inclusion, with its marker
        self.deferred: list[DeferredInclude] = []
        self.marker_count = 0
        self.condition_tokens: set[str] = set()
        self.origins: list[tuple[File, int]] = []  # the file and line of each line of `text`
        self.has_source_lines = expansion.positions is not None
        self._include_directories, self._read = include_directories, read
        self._expansion, self._positions = expansion, dict(expansion.positions or ())
        self._macro_tables: list[dict[str, frozenset[str]]] = []
        self._lines: list[str] = []
        self._size = self._include_count = 0
        self._open_files: list[str] = []
        self._expanded_files: set[str] = set()
        self._conditionals: list[_Conditional] = []
        data = read(path)
        if data is None:
            raise ShaderError("the file does not exist")
        self.root = File(path, path, parse(data), (), ())
        self.version = self.root.source.version
        # Before GLSL 3.30, `#line` numbers its own line instead of the next.
        self.line_bias = int(self.version is not None and "110" <= self.version.argument < "200")
        if self.version:
            self._add_file(self.root)
        for _, file, line, _ in self._conditionals[-1:]:
            error = file.create_error("this conditional has no #endif", line)
            self.deferred.append(DeferredInclude(0, (), False, error))
        self.text = "\n".join(self._lines)
        self.macros = merge_macros(self._macro_tables)

    @property
    def _marker(self) -> int:
        return self._conditionals[-1].marker if self._conditionals else 0

    def _add_file(self, file: File) -> None:
        self._size += len(file.source.text)
        if self._size > MAX_MEGABYTES << 20:
            raise ShaderError(f"the source and its includes exceed the limit of {MAX_MEGABYTES} MB")
        self.files.append((self._marker, file))
        self._open_files.append(file.name)
        self._expanded_files.add(file.name)
        position = file.initial_position
        for item in file.source.items:
            if isinstance(item, Block):
                self._add_block(file, item, position)
            elif item.name in CONDITIONALS:
                self._add_conditional(file, item, position)
            elif item.name == "include":
                self._add_include(file, item)
            elif item.name == "line":
                self._add_line_directive(file, item, position)
                position = self._positions.get((*file.site, item.line), position)
            elif item is not self.version:
                self.nodes.append(Node(self._marker, file, item, bool(self._conditionals)))
        if line := file.source.unterminated_comment_line:
            self._defer_error(file, line, "this comment has no closing */")
        self._open_files.pop()

    def _add_block(self, file: File, block: Block, position: Position) -> None:
        self.nodes.append(Node(self._marker, file, block, bool(self._conditionals)))
        if not block.definitions:
            return
        self._macro_tables.append(block.macros)
        if not self.has_source_lines:
            self._lines.append(block.definitions_text)
            self.origins += zip(repeat(file), block.definition_lines)
        else:
            for directive in block.definitions:
                self._write_directive(file, directive, position)

    def _add_conditional(self, file: File, directive: Directive, position: Position) -> None:
        self.condition_tokens |= directive.tokens
        if directive.name in CONDITIONAL_STARTS:
            conditional = _Conditional(0, file, directive.line, 1)
        elif self._conditionals:
            conditional = self._conditionals.pop()
        else:
            self._defer_error(file, directive.line, f"#{directive.name} has no matching #if")
            return
        if directive.name == "elif" and self.has_source_lines:
            # A `#line` before the `#elif` would be in a skipped branch.
            self._write(file, directive.line, "#else")
            self._write_directive(file, directive, position, f"#if {directive.argument}")
            conditional = conditional._replace(endif_count=conditional.endif_count + 1)
        else:
            self._write_directive(file, directive, position)
        if directive.name == "endif":
            for _ in range(conditional.endif_count - 1):
                self._write(file, directive.line, "#endif")
        else:
            marker = self._create_marker(file, directive.line)
            self._conditionals.append(_Conditional(marker, *conditional[1:]))

    def _add_line_directive(self, file: File, directive: Directive, position: Position) -> None:
        """The location of the marker's warning is the result of `directive`."""
        self.condition_tokens |= directive.tokens
        self._write_directive(file, directive, position)
        self.nodes.append(Node(self._create_marker(file, directive.line), file, directive, False))
        next_line = len(self.origins) + 2 - self.line_bias
        self._write(file, directive.line, f'#line {next_line} "{SKELETON_NAME}"')

    def _write_directive(
        self, file: File, directive: Directive, position: Position, text: str = ""
    ) -> None:
        if self.has_source_lines:
            line = directive.line + position[1] - self.line_bias
            self._write(file, directive.line, f"#line {line} {position[0]}")
        self._write(file, directive.line, text or directive.text)

    def _write(self, file: File, line: int, text: str) -> None:
        self._lines.append(text)
        self.origins.append((file, line))
        if "\n" in text:
            self.origins += [(file, line + index + 1) for index in range(text.count("\n"))]

    def _create_marker(self, file: File, line: int) -> int:
        self.marker_count += 1
        self._write(file, line, f"#extension {MARKER}{self.marker_count}:warn")
        return self.marker_count

    def _defer_error(self, file: File, line: int, message: str) -> None:
        error = file.create_error(message, line)
        self.deferred.append(DeferredInclude(self._marker, (), False, error))

    def _add_include(self, parent: File, directive: Directive) -> None:
        self._include_count += 1
        if self._include_count > MAX_INCLUDES:
            raise ShaderError(
                f"the source exceeds the limit of {MAX_INCLUDES:,} includes; add include guards"
            )
        try:
            file = self._find_file(parent, directive)
        except ShaderError as error:
            self._defer_error(parent, directive.line, str(error))
            return
        is_safe = file.source.is_balanced and file.name not in self._open_files
        is_speculated = self._expansion.is_speculative and file.name not in self._expanded_files
        if self._open_files.count(file.name) >= MAX_REENTRY:
            start = len(self._open_files) - self._open_files[::-1].index(file.name) - 1
            cycle = " -> ".join([*self._open_files[start:], file.name])
            first_copy = parent._replace(include_chain=parent.include_chain[-1:])
            message = f"include cycle: {cycle}; guard a header with #ifndef"
            self._defer_error(first_copy, directive.line, message)
        elif len(self._open_files) > MAX_DEPTH:
            message = f"includes nest deeper than the limit of {MAX_DEPTH}"
            self._defer_error(parent, directive.line, message)
        elif file.site in self._expansion.sites or (is_safe and is_speculated):
            self._add_file(file)
        elif guard := file.source.guard:
            self.condition_tokens.add(guard)
            self._write(parent, directive.line, f"#ifndef {guard}")
            marker = self._create_marker(parent, directive.line)
            self._write(parent, directive.line, "#endif")
            self.deferred.append(DeferredInclude(marker, file.site, is_safe))
        else:
            self.deferred.append(DeferredInclude(self._marker, file.site, is_safe))

    def _find_file(self, parent: File, directive: Directive) -> File:
        include = parse_header_name(directive.argument)
        if include is None:
            raise ShaderError('#include takes one "name" or <name>, and nothing after it')
        header = find_include(include, parent.path, self._include_directories, self._read)
        if header is None:
            directories = get_search_directories(include, parent.path, self._include_directories)
            searched = ", ".join(map(posixpath.normpath, directories))
            detail = f" in {searched}" if searched else ": the `include` setting is empty"
            raise ShaderError(f"cannot find the include {directive.argument}{detail}")
        path, data = header
        name = posixpath.normpath(path)
        try:
            source = parse(data)
        except ShaderError as error:
            raise ShaderError(f"cannot include {name}: {error}") from None
        include_chain = SourceLocation(parent.name, directive.line), *parent.include_chain
        return File(path, name, source, include_chain, (*parent.site, directive.line))
