"""Reduces C-like source text to the parts that can affect a compiler's output."""

import re
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache

from .includes import substitute_comments

_TOKEN = re.compile(r"[0-9][\w.]*+|\w++|##?", re.ASCII)
_BLANKS = re.compile(r"[ \t]{2,}|\t")
# A space is significant between two word characters, between two operators, and around a dot.
_OPTIONAL_SPACE = re.compile(
    r" (?:(?<=[\n(){}\[\],;] )|(?=[\n(){}\[\],;])|(?<=\w )(?=[-+*/%<>=!&|^?:~])"
    r"|(?<=[-+*/%<>=!&|^?:~] )(?=\w))",
    re.ASCII,
)


def canonicalize_code(text: str) -> list[str]:
    """Return the lines of `text`, which has no directives, without comments and optional spaces.

    The line count is unchanged. A line that matters only as the end of a continuation is " ".
    """
    code = substitute_comments(text, lambda comment: _strip_comment(comment, keep_lines=True))
    if '"' not in code and "\\" not in code:
        return _compact(code).split("\n")
    lines, is_continued = [], False
    for line in code.split("\n"):
        is_verbatim = is_continued or '"' in line or "\\" in line
        lines.append((line or " ") if is_verbatim else _compact(line))
        is_continued = line.endswith("\\")
    return lines


def canonicalize_directive(text: str) -> str:
    """Return the directive `text` without comments, and with each run of blanks as one space."""
    code = substitute_comments(text, lambda comment: _strip_comment(comment, keep_lines=False))
    if '"' in code:
        return code
    code = _BLANKS.sub(" ", code)
    return code if code.endswith("\\ ") else code.rstrip(" ")


def find_tokens(text: str) -> frozenset[str]:
    """Return the identifiers, numbers, `#` and `##` in `text`. The result may be a superset."""
    tokens = set(_TOKEN.findall(text.replace("\\\n", "")))
    # A lexer may end a number early, as in `1.0SCALE`, and read the rest as an identifier.
    for number in [token for token in tokens if token[0].isdigit() and not token.isdigit()]:
        for part in number.split("."):
            tokens.update(part[index:] for index in range(min(len(part), 64)))
    return frozenset(tokens)


def merge_macros(tables: Iterable[Mapping[str, frozenset[str]]]) -> dict[str, frozenset[str]]:
    """Return the union of `tables`, each of which maps macro names to tokens."""
    merged: dict[str, frozenset[str]] = {}
    for table in tables:
        redefined = {name: merged[name] | table[name] for name in merged.keys() & table.keys()}
        merged.update(table)
        merged.update(redefined)
    return merged


class MacroReferences:
    """The tokens that macro expansion may produce from `tokens`, including those tokens.

    `macros` maps each name to the tokens of its definitions. A name that is absent from the result
    is never expanded or tested, even through `##`.
    """

    def __init__(self, tokens: Set[str], macros: Mapping[str, frozenset[str]]) -> None:
        self._macros = macros
        self._tokens = _expand_references(tokens, macros)

    def find(
        self, defines: Mapping[str, frozenset[str]], roots: Set[str] = frozenset()
    ) -> set[str]:
        """Return the result with the additional macros `defines` and the tokens `roots`."""
        tokens = _expand_references(self._tokens.union(roots), defines)
        if all(token.isdigit() for token in tokens - self._tokens):
            return tokens
        return _expand_references(tokens, merge_macros([self._macros, defines]))


def _expand_references(tokens: Set[str], macros: Mapping[str, frozenset[str]]) -> set[str]:
    reachable = set(tokens)
    unreferenced = set(macros)
    added: Set[str] = reachable
    while names := (unreferenced & added) or _find_pasted_names(unreferenced, reachable):
        unreferenced -= names
        added = names.union(*(macros[name] for name in names))
        reachable |= added
    return reachable


def _find_pasted_names(names: Set[str], tokens: Set[str]) -> set[str]:
    """Return the `names` that start with one of `tokens` and end with another, or with a digit."""
    if "##" not in tokens:
        return set()
    return {
        name
        for name in names
        if not tokens.isdisjoint((affixes := _get_affixes(name))[0])
        and (name[-1].isdigit() or not tokens.isdisjoint(affixes[1]))
    }


@lru_cache(maxsize=4096)
def _get_affixes(name: str) -> tuple[set[str], set[str]]:
    splits = range(1, len(name))
    return {name[:index] for index in splits}, {name[index:] for index in splits}


def _strip_comment(comment: str, keep_lines: bool) -> str:
    if comment[1] == "/":
        # Whether a backslash continues the comment depends on the language version.
        return comment if "\n" in comment else " "
    return " " + "\n" * comment.count("\n") if keep_lines else " "


def _compact(code: str) -> str:
    return _OPTIONAL_SPACE.sub("", _BLANKS.sub(" ", code)).strip(" ")
