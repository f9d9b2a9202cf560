"""Applies `// gpubuild: allow(NAME)` comments and the `warnings` setting to diagnostics."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from gpubuild.diagnostics import Diagnostic
from gpubuild.pipeline.source_search import SourceSearch

_ALLOW_COMMENT = r"(?://|/\*|;)\s*gpubuild:\s*allow\(([^)]*)\)"


class DiagnosticFilter:
    """Filters the diagnostics of the shader whose files are `sources`."""

    def __init__(self, sources: SourceSearch) -> None:
        self.sources, self._source = sources, sources.source
        self._allowed: dict[str, set[tuple[int, str]]] = {}

    def apply(self, diagnostics: Iterable[Diagnostic], warnings: str) -> tuple[Diagnostic, ...]:
        """Return the diagnostics to report. One without a file is assigned to the source."""
        reported = []
        for diagnostic in diagnostics:
            diagnostic = replace(diagnostic, file=diagnostic.file or self._source)
            if diagnostic.severity != "warning":
                reported.append(diagnostic)
            elif warnings != "hide" and not self._is_allowed(diagnostic):
                reported.append(
                    replace(diagnostic, severity="error") if warnings == "error" else diagnostic
                )
        return tuple(reported)

    def _is_allowed(self, diagnostic: Diagnostic) -> bool:
        """A comment applies to the line of the diagnostic, and to the line of each note."""
        locations = [(diagnostic.file, diagnostic.line)]
        locations += ((note.file or self._source, note.line) for note in diagnostic.notes)
        return bool(diagnostic.pass_name) and any(
            (line, diagnostic.pass_name) in self._find_allowed(file) for file, line in locations
        )

    def _find_allowed(self, file: str) -> set[tuple[int, str]]:
        """Return each line number and pass name that the comments in `file` allow.

        Line 0 is that of a diagnostic without a line, which a comment anywhere in the file allows.
        """
        if file not in self._allowed:
            allowed = self._allowed[file] = set()
            text = self.sources.read_text(file)
            for number, line in enumerate(text.split("\n") if "allow(" in text else (), 1):
                for names in re.findall(_ALLOW_COMMENT, line):
                    for name in names.split(","):
                        allowed.update((n, name.strip()) for n in (0, number, number + 1))
        return self._allowed[file]
