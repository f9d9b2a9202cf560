"""Parses glslang's log, and escapes the file names that appear in it."""

import re

from gpubuild.api import Diagnostic

from ...toolchain.includes import mask_comments

_MESSAGE = re.compile(
    r"^(ERROR|WARNING|INTERNAL ERROR|UNIMPLEMENTED|error|warning|Missing functionality): "
    r"(?:(.*?):(\d+): )?(.*(?:\n[ \t].*)*)",
    re.MULTILINE,
)
_NOISE = re.compile(r"compilation terminated|\d+ compilation errors")
_NEWER_EXTENSION_HINT = (
    "; if it is newer than the glslang in gpubuild, it needs another front end, such as "
    'compiler = "shaderc"'
)
_PUNCTUATION = {
    "LEFT_PAREN": "(", "RIGHT_PAREN": ")", "LEFT_BRACKET": "[", "RIGHT_BRACKET": "]",
    "LEFT_BRACE": "{", "RIGHT_BRACE": "}", "SEMICOLON": ";", "COMMA": ",", "COLON": ":",
    "DOT": ".", "EQUAL": "=",
}  # fmt: skip


def escape_name(name: str) -> str:
    """Return `name` in a form that can be quoted in a `#line` directive."""
    return re.sub(r'[%"\\\0-\x1f]', lambda character: f"%{ord(character[0]):02x}", name)


def unescape_name(escaped_name: str) -> str:
    return re.sub(r"%([0-7][0-9a-f])", lambda code: chr(int(code[1], 16)), escaped_name)


def parse_log(log: str, source_path: str) -> list[Diagnostic]:
    """Return the diagnostics up to the first error. Later ones result from aborting the parse."""
    diagnostics = []
    for kind, file, line, text in _MESSAGE.findall(log):
        message = " ".join(text.removeprefix("'' :").split())
        if _NOISE.match(message):
            continue
        if "extension not supported" in message:
            message += _NEWER_EXTENSION_HINT
        if message == "'\ufffd' : unexpected token":
            message = "a character outside ASCII, such as a no-break space, is not in a comment"
        elif "require version 140 or higher" in message:
            message += "; start the file with a line such as `#version 450`"
        is_warning = kind.lower() == "warning"
        name = source_path if not file or file.isdigit() else unescape_name(file)
        diagnostics.append(
            Diagnostic("warning" if is_warning else "error", message, name, int(line or 0))
        )
        if line and not is_warning:
            break
    return diagnostics


def find_column(message: str, source_line: str) -> int:
    """Return the column of the token that `message` names, or 0 unless it occurs exactly once.

    The library reports no columns.
    """
    match = re.match(r"'([^'#]+)' :|syntax error, unexpected (\w+)", message)
    if not match:
        return 0
    token = match[1] or _PUNCTUATION.get(match[2], match[2].lower())
    columns = [
        candidate.start() + 1
        for candidate in re.finditer(r"\w+|[-+*/%<>=!&|^]+|\S", mask_comments(source_line))
        if candidate[0] == token
    ]
    return columns[0] if len(columns) == 1 or (columns and "undeclared" in message) else 0
