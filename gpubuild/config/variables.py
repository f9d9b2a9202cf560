"""Expands `${name}` in paths and other strings."""

import os
import re

from gpubuild.config.invocation import Invocation
from gpubuild.config.schema import Pattern
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.system.files import get_relative_path

MAX_BRACE_ALTERNATIVES = 100_000
_REFERENCE = re.compile(r"\$\{([^}]*)\}")


class Variables:
    """A path that starts with a variable is relative to the directory where it was defined.

    The `expand` methods raise `ValueError` for invalid text.
    """

    def __init__(self, declared: dict[str, str], invocation: Invocation) -> None:
        self._root = invocation.root
        self._values = {name: (value, invocation.root) for name, value in declared.items()}
        self._values |= {name: (value, invocation.cwd) for name, value in invocation.variables}
        self._referenced = set(declared)

    def expand_text(self, text: str) -> str:
        if "\0" in text:
            raise ValueError(f"{text!r} contains a NUL character")
        return _REFERENCE.sub(lambda reference: self._get_value(reference[1])[0], text)

    def expand_path(self, file: str, text: str) -> str:
        """Return the path `text` of the configuration `file`, relative to the project root."""
        base = os.path.dirname(os.path.join(self._root, file))
        if reference := _REFERENCE.match(text):
            base = self._get_value(reference[1])[1]
        path = os.path.join(base, self.expand_text(text).replace("\\", "/"))
        return get_relative_path(path, self._root)

    def expand_pattern(self, file: str, text: str) -> Pattern:
        *directories, basename = text.replace("\\", "/").split("/")
        literal = ""
        while directories and not re.search(r"[*?[{]", _REFERENCE.sub("", directories[0])):
            literal += directories.pop(0) + "/"
        glob = self.expand_text("/".join([*directories, basename]))
        if not literal and _REFERENCE.fullmatch(text):  # the variable holds the whole path
            directory, _, glob = self.expand_path(file, text).rpartition("/")
        else:
            directory = self.expand_path(file, literal)
        glob = glob or "**"
        return Pattern(
            "" if directory in ("", ".") else directory + "/", glob, _expand_braces(glob)
        )

    def check_all_referenced(self, file: str) -> None:
        for name in sorted(self._values.keys() - self._referenced):
            message = describe_unknown("variable", name, self._referenced)
            raise ConfigError(file, f"--var: {message}")

    def _get_value(self, name: str) -> tuple[str, str]:
        if name not in self._values:
            raise ValueError(describe_unknown("variable", name, self._values))
        self._referenced.add(name)
        return self._values[name]


def _expand_braces(glob: str) -> tuple[str, ...]:
    if "{" not in glob:
        return (glob,)
    import bracex

    try:
        return tuple(bracex.expand(glob, keep_escapes=True, limit=MAX_BRACE_ALTERNATIVES))
    except bracex.ExpansionLimitException, RecursionError:
        message = (
            f"the braces expand to over {MAX_BRACE_ALTERNATIVES:,} patterns, or nest too deeply"
        )
        raise ValueError(message) from None
