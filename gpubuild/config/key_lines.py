"""Finds the line of a key in a valid TOML document, since TOML parsers do not report positions."""

import re
from collections import Counter
from collections.abc import Iterator

from gpubuild.config.validate import join_key

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_TOKEN = re.compile(rf"""#[^\n]*|{_STRING}|[^\s#"'\[\]{{}},=.]+|[\[\]{{}},=\n]""", re.S)


def find_key_line(text: str, key: str) -> int:
    """Return the line of `key`, such as `shaders[2].files`, or of its nearest parent, or 0."""
    offsets = dict(reversed(list(_iter_keys(text))))
    while key and key not in offsets:
        key = key[: max(key.rfind("."), key.rfind("["), 0)]
    return text.count("\n", 0, offsets[key]) + 1 if key else 0


def _iter_keys(text: str) -> Iterator[tuple[str, int]]:
    """Yield the full key and the offset of each key and array element."""
    lengths = Counter[str]()  # of each array, so far
    table = key = ""
    open_values: list[tuple[str, str]] = []  # the bracket and key of each enclosing value
    header_depth, expects_key = 0, True
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token[0] == "#":
            continue
        if token == "\n":
            if not open_values:
                key, header_depth, expects_key = table, 0, True
        elif token == "[" and expects_key:
            key, header_depth = "", header_depth + 1
        elif token == "]" and not open_values:
            if header_depth == 2:
                key = _append_element(key, lengths)
                yield key, match.start()
            table, header_depth = key, 0
        elif token in "]}":
            if open_values:
                open_values.pop()
            expects_key = False
        elif token in ",=":
            expects_key = token == "," and bool(open_values) and open_values[-1][0] == "{"
            key = open_values[-1][1] if expects_key else key
        elif expects_key:
            if header_depth and key in lengths:  # `[shaders.defines]` extends the last element
                key += f"[{lengths[key] - 1}]"
            key = join_key(key, token[1:-1] if token[0] in "\"'" else token)
            yield key, match.start()
        else:
            is_element = open_values and open_values[-1][0] == "["
            if is_element and text[match.start() - 1] != ".":  # not the fraction of a number
                key = _append_element(open_values[-1][1], lengths)
                yield key, match.start()
            if token in "[{":
                open_values.append((token, key))
                expects_key = token == "{"


def _append_element(array: str, lengths: Counter[str]) -> str:
    lengths[array] += 1
    return f"{array}[{lengths[array] - 1}]"
