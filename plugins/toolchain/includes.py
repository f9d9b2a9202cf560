"""The include scanner and header search for all C-like shader languages.

The scan does not evaluate conditionals, so it returns a superset of the active includes. Use it to
prefetch or to track dependencies, never to select code.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gpubuild.api import Reader, ShaderError

from .source_text import decode

_COMMENT_OR_LITERAL = re.compile(
    r"""/(?:/(?:[^\\\n]++|\\\n?)*+|\*.*?(?:\*/|\Z))
    |\#[ \t]*+include[ \t]*+(?:<[^>\n]*+|"[^"\n]*+"?)
    |"(?:\\.|[^"\n])*+"?
    |'\\?"'""",
    re.DOTALL | re.VERBOSE,
)
_HEADER_NAME = r'"([^"\n]*+)"|<([^>\n]*+)>'
_INCLUDE_KEYWORD = r"(?:#[ \0\t]*+(?:include(?:_next)?|import|embed)|__has_include\w*+[ \t]*+\()"
_INCLUDE = rf"{_INCLUDE_KEYWORD}[ \0\t]*+(?:{_HEADER_NAME})"
_COMPUTED_INCLUDE = rf"{_INCLUDE_KEYWORD}[ \0\t]*+(?:\b[A-Za-z_])"
_IMPORT = r'\b(?:import|__include|implementing)[\s\0]++(?:"([^"\n]++)"|([\w.]++))[\s\0]*+;'


class Include(NamedTuple):
    """A header name, with forward slashes. `is_quoted` is False for the `<name>` form."""

    name: str
    is_quoted: bool = True


def substitute_comments(text: str, replace: Callable[[str], str]) -> str:
    """Return `text` with each comment replaced by `replace(comment)`."""
    return _COMMENT_OR_LITERAL.sub(
        lambda match: replace(match[0]) if match[0][0] == "/" else match[0], text
    )


def mask_comments(text: str) -> str:
    """Replace each character of each comment, newlines included, with NUL. Offsets are kept."""
    return substitute_comments(text, lambda comment: "\0" * len(comment))


def parse_header_name(argument: str) -> Include | None:
    """Parse `"name"` or `<name>`. Return None if `argument` is anything else."""
    match = re.fullmatch(_HEADER_NAME, argument)
    return _create_include(match) if match else None


def scan_includes(data: bytes) -> list[Include]:
    """Return the headers that `#include` and `__has_include` name in `data`, in source order."""
    return list(_find_includes(data))


def scan_imports(data: bytes) -> list[Include]:
    """Return the candidate files for each Slang `import`, `__include` and `implementing`."""
    names = []
    for file_name, module_name in re.findall(_IMPORT, _get_code(data)):
        stem = file_name.replace("\\", "/").removesuffix(".slang") or module_name.replace(".", "/")
        names += [file_name, f"{stem}.slang", f"{stem.replace('_', '-')}.slang"]
    return [Include(name) for name in dict.fromkeys(names) if name]


def has_computed_include(data: bytes) -> bool:
    """Return True if a macro supplies a header name in `data`, so that the scan is incomplete."""
    return re.search(_COMPUTED_INCLUDE, _get_code(data)) is not None


def get_search_directories(
    include: Include, including_path: str, include_directories: Sequence[str]
) -> list[str]:
    """Return the directories in which to search for `include`, in priority order."""
    return [posixpath.dirname(including_path)] * include.is_quoted + list(include_directories)


def find_include(
    include: Include, including_path: str, include_directories: Sequence[str], read: Reader
) -> tuple[str, bytes] | None:
    """Return the path and content of the header, or None. A `ShaderError` names the path.

    The path is not normalized, because `..` may follow a symbolic link.
    """
    for directory in get_search_directories(include, including_path, include_directories):
        path = posixpath.join("" if directory == "." else directory, include.name)
        try:
            if (data := read(path)) is not None:
                return path, data
        except ShaderError as error:
            raise ShaderError(f"cannot include {posixpath.normpath(path)}: {error}") from None
    return None


def walk_includes(
    path: str, include_directories: Sequence[str], read: Reader, *, imports: bool = False
) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of `path` and of each file that it may include, transitively.

    With `imports`, Slang modules are followed too. Each file is yielded once, but `read` receives
    every candidate path, so that a header that later shadows another invalidates the result.
    """
    data = read(path)
    pending = [] if data is None else [(path, data)]
    visited = {posixpath.normpath(path)}
    for file_path, content in pending:
        yield file_path, content
        for include in scan_includes(content) + (scan_imports(content) if imports else []):
            header = find_include(include, file_path, include_directories, read)
            if header and (normalized_path := posixpath.normpath(header[0])) not in visited:
                visited.add(normalized_path)
                pending.append(header)


def _create_include(match: re.Match[str]) -> Include:
    return Include((match[1] or match[2] or "").replace("\\", "/"), match[1] is not None)


@lru_cache(maxsize=256)
def _find_includes(data: bytes) -> tuple[Include, ...]:
    return tuple(map(_create_include, re.finditer(_INCLUDE, _get_code(data))))


@lru_cache(maxsize=256)
def _get_code(data: bytes) -> str:
    """Return the text with masked comments and spliced lines. A binary file has no includes."""
    try:
        return mask_comments(decode(data)).replace("\\\n", "")
    except ShaderError:
        return ""
