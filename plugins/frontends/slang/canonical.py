"""Compiles Slang without comments, indentation and blank lines, to share equivalent results.

Slang's preprocessor loses line numbers, so its output cannot be compiled. It serves as the key
instead of the defines, and reveals which files are active.
"""

import hashlib
import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from gpubuild.api import CanonicalInput, Compilation, Diagnostic, Reader, Request, ShaderError
from gpubuild.ir.spirv import Op, assemble, decode_string, decode_words, instructions

from ...toolchain.glslang_allocator import load_mimalloc
from ...toolchain.includes import find_include, mask_comments, scan_imports
from ...toolchain.source_text import decode
from . import arguments, compiler, library

# Line numbers can reach the module, a raw string hides comments, and `#line` moves the lines.
_LAYOUT_SENSITIVE = r'_LINE|LINE_|R"|#[\s\0]*line'
_IMPORT_STATEMENT = rb"\b(?:import|__include)\b[^;]*;"


class _NotCanonicalError(Exception):
    """The layout of a file may affect the module, or the set of files is uncertain."""


class _CanonicalFile(NamedTuple):
    data: bytes
    origins: list[tuple[int, int]]  # the source line and the indentation of each line


def create_canonical_input(request: Request, read: Reader) -> CanonicalInput | None:
    load_mimalloc()  # for the optimizer; it has no effect once Slang has loaded the C++ runtime
    try:
        return _CanonicalSlang(request, read)
    except _NotCanonicalError:
        return None


class _CanonicalSlang(CanonicalInput):
    def __init__(self, request: Request, read: Reader) -> None:
        self._request, self._read = request, read
        self._files: dict[str, _CanonicalFile] = {}  # by normalized path
        self._is_supported = not re.search(_LAYOUT_SENSITIVE, repr((request.defines, request.args)))
        preprocessed_modules = self._preprocess_modules()
        if not self._is_supported:
            raise _NotCanonicalError
        # The fix-ups also search the values of the defines.
        defines = [item for item in request.defines if re.search(compiler.FIXUP_TRIGGER, item[1])]
        texts = {path: file.data for path, file in self._files.items()}
        parts = replace(request, defines=tuple(defines)), preprocessed_modules, texts
        self.key = hashlib.sha256(msgpack.encode(parts)).digest()

    def _preprocess_modules(self) -> list[library.Result]:
        request, results = self._request, []
        directories = [*request.include, *arguments.get_include_directories(request.args)]
        module_paths = [request.path]
        for path in module_paths:
            results.append(self._preprocess(path))
            for statement in re.findall(_IMPORT_STATEMENT, results[-1].output or b""):
                names = scan_imports(statement.replace(b" . ", b"."))
                matches = [find_include(name, path, directories, self._load_file) for name in names]
                paths = [posixpath.normpath(match[0]) for match in matches if match]
                self._is_supported &= bool(paths)
                module_paths += [path for path in paths if path not in module_paths]
        return results

    def _preprocess(self, path: str) -> library.Result:
        request, data = self._request, self._load_file(path) or b""
        has_macros = any(name.encode() in data for name, _ in request.defines)
        if not (has_macros or request.args or b"#" in data or b"\\" in data):
            return library.Result(data, "")  # saves a millisecond
        command_line = [*arguments.create_source_arguments(request, path), *request.args]
        return library.preprocess(command_line, self._load_file)

    def _load_file(self, path: str) -> bytes | None:
        """Never raises, because it is called from within Slang."""
        try:
            if (data := self._read(path)) is not None:
                return self._files.setdefault(posixpath.normpath(path), _remove_layout(data)).data
            if path.endswith(".slang") and self._read(path + "-module") is not None:
                self._is_supported = False
        except ShaderError, _NotCanonicalError:
            self._is_supported = False
        return None

    def compile(self) -> Compilation:
        unexpected_paths = []

        def read_canonical(path: str) -> bytes | None:
            data = self._read(path)
            if data is not None and posixpath.normpath(path) in self._files:
                return self._files[posixpath.normpath(path)].data
            unexpected_paths.extend([path] if data is not None else [])
            return data

        compilation = compiler.compile_request(self._request, read_canonical)
        return replace(compilation, repeatable=not unexpected_paths)

    def _restore_location(self, path: str, line: int, column: int = 0) -> tuple[int, int]:
        file = self._files.get(posixpath.normpath(path))
        if file is None or not file.origins or not line:
            return line, column
        source_line, indentation = file.origins[min(line, len(file.origins)) - 1]
        return source_line, column and column + indentation

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        def restore_line(path: str, line: int) -> int:
            return self._restore_location(path, line)[0]

        line, column = self._restore_location(diagnostic.file, diagnostic.line, diagnostic.column)
        chain, notes = diagnostic.include_chain, diagnostic.notes
        return replace(
            diagnostic,
            message=re.sub(
                r"; at (.+?):(\d+),",
                lambda match: f"; at {match[1]}:{restore_line(match[1], int(match[2]))},",
                diagnostic.message,
            ),
            line=line,
            column=column,
            include_chain=tuple(replace(at, line=restore_line(at.file, at.line)) for at in chain),
            notes=tuple(replace(note, line=restore_line(note.file, note.line)) for note in notes),
        )

    def restore_module(self, module: bytes) -> bytes:
        words = decode_words(module)
        paths: dict[int, str] = {}
        for opcode, start, end in instructions(words):
            if opcode == Op.String:
                paths[words[start + 1]] = decode_string(words[start + 2 : end])
            elif opcode == Op.Line:
                file_id, line, column = words[start + 1 : end]
                words[start + 2 : end] = self._restore_location(paths[file_id], line, column)
        return assemble(words)


@lru_cache(maxsize=256)
def _remove_layout(data: bytes) -> _CanonicalFile:
    text = decode(data)
    code = mask_comments(text)
    if re.search(_LAYOUT_SENSITIVE, code) or text.rfind("/*") > text.rfind("*/"):
        raise _NotCanonicalError
    lines, origins = [], []
    is_continued, start = False, 0
    for line_number, source_line in enumerate(text.split("\n"), 1):
        end = start + len(source_line)
        line = code[start:end].replace("\0", " ")
        content = line if is_continued else line.lstrip(" \t")
        if code[end : end + 1] == "\0" and (is_continued or content.startswith("#")):
            raise _NotCanonicalError  # a comment continues a directive on the next line
        if content or is_continued:
            is_continued = content.endswith("\\")
            has_final_backslash = content.rstrip(" \t").endswith("\\")
            lines.append(content if has_final_backslash else content.rstrip(" \t"))
            origins.append((line_number, len(line) - len(content)))
        start = end + 1
    return _CanonicalFile("\n".join(lines).encode(), origins)
