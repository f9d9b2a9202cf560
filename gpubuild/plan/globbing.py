"""Matches file names against the patterns of groups and overrides."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from gpubuild.config.schema import Pattern, Selection

_WILDCARD = re.compile(r"[*?]|\[.*\]")

type _Match = tuple[int, Pattern]  # the index of a selection, and its pattern
type _LiteralParts = tuple[str, str, str]  # a directory name, and a basename's prefix and suffix


class _PatternIndex:
    """Indexes globs by their literal parts, so that a lookup tests only those that can match."""

    def __init__(self, pattern_lists: Iterable[tuple[Pattern, ...]]) -> None:
        self._exact: dict[str, list[_Match]] = {}
        self._globs: dict[_LiteralParts, list[tuple[str, _Match]]] = {}
        for index, patterns in enumerate(pattern_lists):
            for pattern in patterns:
                # A file may have brackets or braces in its name.
                for glob in dict.fromkeys((pattern.glob, *pattern.alternatives)):
                    self._exact.setdefault(pattern.directory + glob, []).append((index, pattern))
                for glob in filter(_WILDCARD.search, pattern.alternatives):
                    parts = _get_literal_parts(pattern.directory, glob)
                    self._globs.setdefault(parts, []).append((glob, (index, pattern)))
        self._lengths = {(len(prefix), len(suffix)) for _, prefix, suffix in self._globs}

    def iter_matches(self, name: str) -> Iterator[_Match]:
        yield from self._exact.get(name, ())
        *directories, basename = name.split("/")
        for prefix_length, suffix_length in self._lengths:
            prefix, suffix = basename[:prefix_length], basename[len(basename) - suffix_length :]
            for directory in {"", *directories}:
                for glob, match in self._globs.get((directory, prefix, suffix), ()):
                    base = match[1].directory
                    if name.startswith(base) and _compile_glob(glob)(name[len(base) :]):
                        yield match


def _get_literal_parts(base: str, glob: str) -> _LiteralParts:
    *directories, basename = glob.split("/")
    literal = [*base.split("/")[:-1], *(d for d in directories if not _WILDCARD.search(d))]
    pieces = _WILDCARD.split(basename)
    return literal[-1] if literal else "", pieces[0], pieces[-1] if pieces[1:] else ""


@cache
def _compile_glob(glob: str) -> Callable[[str], object]:
    # These two forms are the most common, and need no import or regular expression.
    if glob == "**":
        return lambda name: not name.startswith(("../", "/"))
    if glob.startswith("**/") and not _WILDCARD.search(glob, 3):
        return lambda name: not name.startswith(("../", "/")) and f"/{name}".endswith(glob[2:])
    from wcmatch.glob import FORCEUNIX, GLOBSTAR, translate

    return re.compile("|".join(translate(glob, flags=GLOBSTAR | FORCEUNIX)[0])).fullmatch


class SelectionIndex[T: Selection]:
    """Finds the groups or overrides that a file belongs to."""

    def __init__(self, selections: Sequence[T]) -> None:
        self._selections = selections
        self._files = _PatternIndex(selection.files for selection in selections)
        self._exclude = _PatternIndex(selection.exclude for selection in selections)

    def find_matches(self, name: str) -> list[tuple[T, list[Pattern]]]:
        """Return the selections of `name` in their order, each with its matching patterns."""
        matches: dict[int, list[Pattern]] = {}
        for index, pattern in self._files.iter_matches(name):
            matches.setdefault(index, []).append(pattern)
        # An `exclude` pattern matches a file, or any directory above it.
        while name and any(self._selections[index].exclude for index in matches):
            for index, _ in self._exclude.iter_matches(name):
                matches.pop(index, None)
            name = name.rpartition("/")[0]
        return [(self._selections[index], matches[index]) for index in sorted(matches)]

    def find_selections(self, name: str) -> list[T]:
        return [selection for selection, _ in self.find_matches(name)]
