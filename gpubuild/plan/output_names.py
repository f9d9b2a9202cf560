"""Expands the `output` template."""

import re
from collections import Counter
from functools import lru_cache

from gpubuild.errors import describe_unknown
from gpubuild.system.files import compute_digest

MANIFEST = "manifest.json"
_FIELD = re.compile(r"\{(\.?)([^{}]*)\}")
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:")
_SAFE = re.compile(r"([\w+-][\w.+-]*)?", re.ASCII)
_MAX_VALUE_LENGTH = 100
_MAX_PERMUTATION_LENGTH = 160  # leaves room for the source's name within a 255-byte file name


def get_extension(source: str) -> str:
    """Return the last extension of `source` in lower case, with its dot."""
    stem, dot, extension = source.rpartition("/")[2].lstrip(".").rpartition(".")
    return dot + extension.lower() if stem else ""


def get_template_fields(source: str, entry: str, permutation: dict[str, str]) -> dict[str, str]:
    """Return every field except `target`, `stage` and `ext`."""
    directory, _, name = source.rpartition("/")
    encoded = ".".join(map("-".join, permutation.items()))
    return {
        **dict(zip(permutation, map(_encode_value, permutation.values()), strict=True)),
        "dir": directory,
        "name": name,
        "stem": name.rpartition(".")[0] if get_extension(name) else name,
        "entry": _encode_value(entry),
        "permutation": _shorten_permutation(encoded, permutation),
        "hash": _compute_short_hash(f"{source}\0{entry}\0{encoded}"),
    }


def _shorten_permutation(encoded: str, permutation: dict[str, str]) -> str:
    """Return the first form that fits: full names, names without shared prefixes, values alone."""
    if not _SAFE.fullmatch(encoded):
        return _compute_short_hash(encoded)
    if len(encoded) <= _MAX_PERMUTATION_LENGTH:
        return encoded
    names, values = _strip_shared_prefixes(tuple(permutation)), permutation.values()
    forms = [
        ".".join(f"{name}-{value}" for name, value in zip(names, values, strict=True)),
        f"{'-'.join(values)}.{_compute_short_hash(encoded)}",
        _compute_short_hash(encoded),
    ]
    return next(form for form in forms if len(form) <= _MAX_PERMUTATION_LENGTH)


@lru_cache
def _strip_shared_prefixes(names: tuple[str, ...]) -> list[str]:
    """Remove from each name the leading words that it shares with another name."""
    prefixes = [[name[: match.end()] for match in re.finditer("_", name)] for name in names]
    counts = Counter(prefix for candidates in prefixes for prefix in candidates)
    return [
        name.removeprefix(max((p for p in candidates if counts[p] > 1), key=len, default=""))
        for name, candidates in zip(names, prefixes, strict=True)
    ]


def fill(template: str, fields: dict[str, str]) -> str:
    """Return the path relative to OUT. `{.x}` is a dot and the field, if that is not empty."""
    path = ""
    for literal, dot, name in _parse_template(template):
        if name is not None and name not in fields:
            raise ValueError(describe_unknown("field", name, fields))
        value = "" if name is None else fields[name]
        is_omitted = dot and (not value or (name, value) == ("entry", "main"))
        path += literal if is_omitted else literal + dot + value
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or _ABSOLUTE.match(template):
        raise ValueError(f"'{path}' is outside the output directory")
    if not parts or parts[0].casefold() == MANIFEST:
        raise ValueError(f"'{path}' is not a valid output path")
    return "/".join(parts)


@lru_cache
def _parse_template(template: str) -> list[tuple[str, str, str | None]]:
    """Return the preceding text, the dot and the name of each field. The last has only text."""
    pieces = [*_FIELD.split(template.replace("\\", "/")), "", None]
    return list(zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True))  # type: ignore[arg-type]


@lru_cache(1024)
def _encode_value(text: str) -> str:
    is_safe = len(text) <= _MAX_VALUE_LENGTH and _SAFE.fullmatch(text)
    return text if is_safe else _compute_short_hash(text)


def _compute_short_hash(text: str) -> str:
    return compute_digest(text.encode())[:12]
