"""Converts a ShaderMake configuration to `gpubuild.toml`."""

import os

from gpubuild.diagnostics import Diagnostic
from gpubuild.errors import ConfigError
from gpubuild.integration.shadermake.includes import infer_include_directories
from gpubuild.integration.shadermake.parser import parse_file
from gpubuild.integration.shadermake.writer import format_config
from gpubuild.system.files import get_relative_path

_COMMAND_LINE_WARNING = (
    "ShaderMake's command line is not in this file: copy its -D, -I, --sourceDir and register "
    "shifts to the top of gpubuild.toml, which has ShaderMake's defaults"
)


def convert_config(file: str, root: str) -> tuple[str, list[Diagnostic]]:
    """Return the text of `root`/gpubuild.toml, and warnings about unconverted parts of `file`."""
    script = parse_file(file)
    if not script.shaders:
        cause = next((f" (line {line}: {message})" for line, message in script.warnings), "")
        raise ConfigError(file, f"the file lists no shader that gpubuild can build{cause}")
    directory = os.path.realpath(os.path.dirname(file))
    first_lines = {
        s.options.source: s.line for s in reversed(script.shaders) if not s.options.conditions
    }
    for source, line in first_lines.items():
        if not os.path.isfile(os.path.join(directory, source)):
            script.add_warning(
                line, f"{source} does not exist; for a --sourceDir, set vars.sources"
            )
    includes = [
        get_relative_path(d, root) for d in infer_include_directories(directory, first_lines)
    ]
    messages = [*sorted(script.warnings), (0, _COMMAND_LINE_WARNING)]
    warnings = [Diagnostic("warning", message, file, line) for line, message in messages]
    return format_config(script, get_relative_path(directory, root), includes), warnings
