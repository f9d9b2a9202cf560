"""Lists the entry points of a Slang module, including those of the files that implement it.

A file's own text suffices unless the preprocessor can affect its entry points. Then Slang's
preprocessor runs, which takes about a millisecond. A full compilation is avoided, because planning
runs in the main process, which must survive a compiler crash.
"""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from gpubuild.api import Reader, Request

from ...toolchain.entry_points import ENTRY_MARKER, get_code, scan_entry_points
from ...toolchain.includes import (
    Include,
    find_include,
    has_computed_include,
    scan_imports,
    scan_includes,
)
from ..stages import resolve_stage
from .arguments import create_source_arguments

_IMPLEMENTING = r"(?m)^\s*implementing\s+[\w.\"]"
_MODULE_INCLUDE = r"__include\b[^;]*;"
_DECLARATION = rf"{ENTRY_MARKER}|main\s*\(|__include"
_TEXT_AND_DIRECTIVE = r"([^#]*+)(#(?:[^\\\n]++|\\\n?)*+|\Z)"
_INCLUDE_NOT_FOUND = "E15300"
_SCOPE_TOKEN = r'"(?:\\.|[^"\\])*+"|\bnamespace\s+([\w.:\s]+?)\s*\{|[{}]'


def is_implementation_file(data: bytes) -> bool:
    """Return True for a file that is compiled only as part of the module that it names."""
    return re.search(_IMPLEMENTING, get_code(data) or "") is not None


def find_entry_points(request: Request, read: Reader) -> dict[str, str | None]:
    """Return the declared stage of each entry point, by its namespace-qualified name."""
    stages: dict[str, str | None] = {}
    pending, visited = [request.path], {request.path}
    for path in pending:
        data = _preprocess_if_needed(replace(request, path=path), read)
        stages |= _scan_namespaces(data)
        code = get_code(data) or ""
        for statement in re.findall(_MODULE_INCLUDE, code) if "__include" in code else ():
            names = scan_imports(statement.replace(" . ", ".").encode())
            candidates = (find_include(name, path, request.include, read) for name in names)
            part = next(filter(None, candidates), None)
            if part and (part_path := posixpath.normpath(part[0])) not in visited:
                visited.add(part_path)
                pending.append(part_path)
    return stages


def resolve_entry_point(request: Request, read: Reader) -> tuple[str, str | None]:
    """Return the qualified name and the stage of `request.entry`."""
    stages = find_entry_points(request, read)
    qualified_names = (name for name in stages if name.endswith("." + request.entry))
    name = request.entry if request.entry in stages else next(qualified_names, request.entry)
    code = get_code(read(request.path) or b"") or ""
    stage = request.stage or resolve_stage(request.path, request.language, stages.get(name), code)
    return name, stage


def shorten_names(qualified_names: list[str]) -> list[str]:
    """Drop each namespace that is not needed, since the SPIR-V entry point has the bare name."""
    names = [name.rpartition(".")[2] for name in qualified_names]
    pairs = zip(names, qualified_names, strict=True)
    return [name if names.count(name) == 1 else qualified for name, qualified in pairs]


def _preprocess_if_needed(request: Request, read: Reader) -> bytes:
    data = read(request.path) or b""
    if get_code(data) is None or _is_scan_exact(request, data, read):
        return data
    from . import library

    arguments = [*create_source_arguments(request, request.path), *request.args]
    output, log, _ = library.preprocess(arguments, read)
    # After an error, a guess keeps the outputs in the plan, and compiling them reports the error.
    if re.search(r"\t[\w ]*error\t", log) and not scan_entry_points(output or b""):
        is_incomplete = _INCLUDE_NOT_FOUND in log and not scan_entry_points(data)
        return b"void main();" if is_incomplete else data
    return output or b""


def _is_scan_exact(request: Request, data: bytes, read: Reader) -> bool:
    """Return True if no header, conditional or macro can affect the entry points in `data`."""
    names = scan_entry_points(data).keys()
    options = " ".join([*request.args, *(f"{name} {value}" for name, value in request.defines)])
    if re.search(_DECLARATION, options) or any(name in options for name in names):
        return False
    pending, visited = [(request.path, _summarize(data))], {request.path}
    for path, summary in pending:
        if summary.has_conditional_declarations or not summary.macro_names.isdisjoint(names):
            return False
        for include in summary.includes:
            header = find_include(include, path, request.include, read)
            if header is None or _summarize(header[1]).has_declarations:
                return False
            if (header_path := posixpath.normpath(header[0])) not in visited:
                visited.add(header_path)
                pending.append((header_path, _summarize(header[1])))
    return True


class _FileSummary(NamedTuple):
    includes: list[Include]
    macro_names: set[str]
    has_declarations: bool  # of an entry point or of a part of the module
    has_conditional_declarations: bool  # in a conditional, a macro or a computed include


@lru_cache(maxsize=256)
def _summarize(data: bytes) -> _FileSummary:
    code = get_code(data) or ""
    if "#" not in code:
        return _FileSummary([], set(), bool(re.search(_DECLARATION, code)), False)
    variable_parts, depth = [], 0
    for text, directive in re.findall(_TEXT_AND_DIRECTIVE, code):
        variable_parts += [directive, text] if depth else [directive]
        depth += bool(re.match(r"#\s*if", directive)) - bool(re.match(r"#\s*endif", directive))
    is_variable = re.search(_DECLARATION, "\n".join(variable_parts)) or has_computed_include(data)
    macro_names = set(re.findall(r"#\s*define\s+(\w+)", code))
    has_declarations = bool(re.search(_DECLARATION, code))
    return _FileSummary(scan_includes(data), macro_names, has_declarations, bool(is_variable))


@lru_cache(maxsize=256)
def _scan_namespaces(data: bytes) -> dict[str, str | None]:
    code = get_code(data)
    if code is None or "namespace" not in code:
        return scan_entry_points(data)
    scopes: list[str] = []  # a namespace's name with a trailing dot, or "" for any other block
    texts_by_prefix: dict[str, list[str]] = {}
    position = 0
    for token in re.finditer(_SCOPE_TOKEN, code + "}"):
        texts_by_prefix.setdefault("".join(scopes), []).append(code[position : token.end()])
        position = token.end()
        if token[0].endswith("{"):
            scopes.append("".join(f"{name}." for name in re.findall(r"\w+", token[1] or "")))
        elif token[0] == "}":
            del scopes[-1:]
    return {
        prefix + name: stage
        for prefix, texts in texts_by_prefix.items()
        for name, stage in scan_entry_points("".join(texts).encode()).items()
    }
