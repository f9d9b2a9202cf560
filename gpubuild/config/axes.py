"""Permutation axes in skip rules, and as `{AXIS}` fields in `files` and `defines`."""

import re
from collections.abc import Callable, Iterable, Mapping

from gpubuild.config.schema import SkipRule

_FIELD = re.compile(r"(?<!\$)\{(\w+)(?::(upper|lower))?\}")
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, ]*\))?", re.ASCII)
_UNTERMINATED = re.compile(r"[\r\n]|\\$|/\*(?!.*\*/)")


def find_axis_fields(texts: Iterable[str]) -> set[str]:
    """Return the names in the `{NAME}` fields of `texts`. Not every one need be an axis."""
    return {match[1] for text in texts if "{" in text for match in _FIELD.finditer(text)}


def substitute_axes(
    text: str, permutation: Mapping[str, str], escape: Callable[[str], str] = str
) -> str:
    """Replace each field that names an axis of `permutation`. Other braces are unchanged."""

    def get_value(match: re.Match[str]) -> str:
        if (value := permutation.get(match[1])) is None:
            return match[0]
        return escape({"upper": value.upper(), "lower": value.lower()}.get(match[2], value))

    return _FIELD.sub(get_value, text)


def is_skipped(permutation: Mapping[str, str], rules: Iterable[SkipRule]) -> bool:
    return any(
        all(permutation.get(axis) in values for axis, values in rule.items()) for rule in rules
    )


def check_define(name: str, value: str) -> None:
    """Raise `ValueError` unless `name` and `value` form exactly one `#define` line."""
    if not _MACRO.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid macro name")
    if _UNTERMINATED.search(value):
        raise ValueError(f"{value!r} does not end within one line")
