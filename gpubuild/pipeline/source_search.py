"""Searches the text of a job's files, to locate a diagnostic that the module has no line for."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from gpubuild.api import Reader
from gpubuild.cache.file_state import VARIABLE_PREFIX
from gpubuild.diagnostics import ShaderError, SourceLocation

_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"


class SourceSearch:
    """The shader `source` and its other `inputs`, whose content `read` returns."""

    def __init__(self, source: str, inputs: Mapping[str, str | None], read: Reader) -> None:
        self.source, self._inputs, self._read = source, inputs, read
        self._code: dict[str, str] = {}

    def read_text(self, name: str) -> str:
        """Return the text of the file `name`, or "" if it is unreadable. Only ASCII is reliable."""
        try:
            data = self._read(name) or b""
        except ShaderError:
            return ""
        # Removing zero bytes makes the ASCII part of a UTF-16 file readable.
        return b"\n".join(data.replace(b"\0", b"").splitlines()).decode(errors="replace")

    def search(self, patterns: Sequence[str]) -> SourceLocation:
        """Return the first match of the first of `patterns` that matches, preferring the source."""
        inputs = (name for name, digest in self._inputs.items() if digest)
        names = [self.source, *sorted(n for n in inputs if not n.startswith(VARIABLE_PREFIX))]
        for pattern in patterns:
            for name in names:
                if match := re.search(pattern, code := self._get_code(name)):
                    line = code.count("\n", 0, match.end()) + 1
                    return SourceLocation(posixpath.normpath(name), line)
        return SourceLocation("", 0)

    def _get_code(self, name: str) -> str:
        if name not in self._code:
            text = self.read_text(name)
            self._code[name] = re.sub(_COMMENT, lambda m: " " + "\n" * m[0].count("\n"), text)
        return self._code[name]
