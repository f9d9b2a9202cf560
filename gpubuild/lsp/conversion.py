"""Converts findings to the protocol's diagnostics."""

import os
import re
from collections.abc import Callable, Iterable

from lsprotocol import types
from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from gpubuild.config.invocation import CONFIG_NAME
from gpubuild.engine.diagnostic_store import describe_jobs
from gpubuild.lsp.analyzer import Finding

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def convert_findings(
    root: str,
    findings: Iterable[Finding],
    get_lines: Callable[[str], list[str]],
    codec: PositionCodec,
) -> dict[str, list[types.Diagnostic]]:
    """Return the diagnostics of each absolute path. A header's also appear at its `#include`."""

    def resolve_path(file: str) -> str:
        return os.path.normpath(os.path.join(root, file or CONFIG_NAME))

    def create_range(file: str, line: int, column: int = 0) -> types.Range:
        """Cover the token at `column`, or the whole line."""
        index = max(line - 1, 0)
        text = "".join(get_lines(resolve_path(file))[index : index + 1])
        match = re.compile(r"\w+|\S" if column else r"\S(.*\S)?").search(text, max(column - 1, 0))
        span = match.span() if match else (len(text), len(text))
        return types.Range(
            *(types.Position(index, codec.client_num_units(text[:end])) for end in span)
        )

    def create_related(file: str, line: int, message: str) -> types.DiagnosticRelatedInformation:
        location = types.Location(from_fs_path(resolve_path(file)) or "", create_range(file, line))
        return types.DiagnosticRelatedInformation(location, message)

    by_path: dict[str, dict[object, types.Diagnostic]] = {}
    for diagnostic, source, reporting, jobs in findings:
        file, line = diagnostic.file, diagnostic.line
        labels = [f"in {source}"] if source not in ("", file) else []
        labels += [describe_jobs(reporting, jobs)] if len(reporting) < len(jobs) else []
        message = diagnostic.message + f" ({', '.join(labels)})" * bool(labels)
        related = [create_related(n.file or file, n.line, n.message) for n in diagnostic.notes]
        sites = [(file, line, diagnostic.column, message)]
        for site in diagnostic.include_chain:
            related.append(create_related(site.file, site.line, "included from here"))
            sites.append((site.file, site.line, 0, f"{file}:{line}: {message}"))
        for site_file, site_line, column, text in sites:
            converted = types.Diagnostic(
                create_range(site_file, site_line, column),
                text,
                _SEVERITIES[diagnostic.severity],
                code=diagnostic.pass_name or None,
                source="gpubuild",
                related_information=related or None,
            )
            key = site_line, column, diagnostic.message  # once, however many shaders include it
            by_path.setdefault(resolve_path(site_file), {}).setdefault(key, converted)
    return {path: list(diagnostics.values()) for path, diagnostics in by_path.items()}
