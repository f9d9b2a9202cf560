"""Produces the text of `opt --preprocess`.

The library has no preprocessing mode. glslang selects the active code, and this module expands the
macros in it. The result is only displayed; no output depends on it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gpubuild.api import Reader, Request, ShaderError

from ...toolchain.includes import substitute_comments
from ...toolchain.source_text import get_defines
from .conditionals import resolve_conditionals
from .directives import Code

_MAX_TOKENS = 4_000_000  # that macros may produce
_TOKEN = re.compile(
    r'\s+|"(?:\\.|[^"\n])*"|\.?\d(?:[eE][-+]\d|[\w.])*|\w+'
    r"|##|<<=|>>=|([-+<>&|^])\1|[-+*/%<>=!&|^]=|.",
    re.DOTALL,
)
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_STAGE_MACROS = {
    "vertex": "VERTEX", "geometry": "GEOMETRY", "fragment": "FRAGMENT", "compute": "COMPUTE",
    "tesscontrol": "TESSELLATION_CONTROL", "tesseval": "TESSELLATION_EVALUATION",
}  # fmt: skip


class _Token(NamedTuple):
    text: str
    line: int = 0
    hidden_macros: frozenset[str] = frozenset()  # those whose expansion produced it


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: list[str]


def preprocess(request: Request, read: Reader) -> str:
    """Return the active code of `request`, with includes and macros expanded and `#line` marks."""
    source, stage, errors = resolve_conditionals(request, read)
    for error in errors:
        if error.severity == "error":
            raise ShaderError(f"{error.file}:{error.line}: {error.message}")
    if (version := source.skeleton.version) is None:
        raise ShaderError("the file does not start with a line such as `#version 450`")
    expander = _Expander()
    predefined = {"__VERSION__": version.macro, "VULKAN": "100"}
    if stage in _STAGE_MACROS:
        predefined[f"GL_{_STAGE_MACROS[stage]}_SHADER"] = "1"
    for name, value in (predefined | get_defines(request)).items():
        expander.define(f"{name} {value}")
    lines = [version.text, "#extension GL_GOOGLE_cpp_style_line_directive : enable"]
    next_location = "", 0
    for _, block, (file_operand, line_offset) in source.iterate_blocks():
        for part in block.parts:
            line = part.line + line_offset
            if isinstance(part, Code):
                expander.define(f"__FILE__ {file_operand}")
                text = expander.expand_text(part.raw_text, line)
            elif part.name == "define":
                expander.define(part.argument)
                continue
            elif part.name == "undef":
                expander.macros.pop(part.macro, None)
                continue
            else:
                text = part.text
            for number, text_line in enumerate(text.split("\n"), line):
                if text_line.strip():
                    gap = number - next_location[1]
                    is_near = file_operand == next_location[0] and 0 <= gap <= 2
                    mark = f"#line {number - source.skeleton.line_bias} {file_operand}"
                    lines += [*([""] * gap if is_near else [mark]), text_line.rstrip()]
                    next_location = file_operand, number + 1
    return "\n".join(lines) + "\n"


def _split_tokens(text: str) -> list[str]:
    return [match[0] for match in _TOKEN.finditer(text)]


class _Expander:
    def __init__(self) -> None:
        self.macros: dict[str, _Macro] = {}
        self._token_count = 0

    def define(self, definition: str) -> None:
        if match := _DEFINITION.match(definition):
            parameters = None if match[2] is None else re.findall(r"\w+", match[2])
            body = _split_tokens(re.sub(r"\s*##\s*", "##", match[3].strip()))
            self.macros[match[1]] = _Macro(parameters, body)

    def expand_text(self, text: str, line: int) -> str:
        """Return `text`, which starts at `line`, without comments and with its macros expanded."""
        code = substitute_comments(text, lambda comment: " " + "\n" * comment.count("\n"))
        # Each spliced newline moves to the end of its logical line, to keep the numbering.
        code = re.sub(
            r"\\\n(?:\\\n|.)*", lambda m: m[0].replace("\\\n", "") + "\n" * m[0].count("\n"), code
        )
        tokens = []
        for token in _split_tokens(code):
            tokens.append(_Token(token, line))
            line += token.count("\n")
        return _join_tokens(token.text for token in self._expand(tokens))

    def _expand(self, tokens: list[_Token]) -> list[_Token]:
        pending, output = tokens[::-1], []
        while pending:
            token = pending.pop()
            macro = None if token.text in token.hidden_macros else self.macros.get(token.text)
            if token.text == "__LINE__":
                output.append(_Token(str(token.line)))
            elif macro is None or not (macro.parameters is None or _is_call(pending)):
                output.append(token)
            else:
                arguments, last = ([], token) if macro.parameters is None else _pop_call(pending)
                if last.line > token.line:
                    pending.append(_Token("\n" * (last.line - token.line)))
                hidden = token.hidden_macros & last.hidden_macros | {token.text}
                replacement = self._substitute(macro, arguments, last.line)
                self._token_count += len(replacement)
                if self._token_count > _MAX_TOKENS:
                    raise ShaderError(f"macros expand to more than {_MAX_TOKENS:,} tokens")
                pending += [
                    _Token(part.text, last.line, part.hidden_macros | hidden)
                    for part in reversed(replacement)
                ]
        return output

    def _substitute(self, macro: _Macro, arguments: list[list[_Token]], line: int) -> list[_Token]:
        values = dict(zip(macro.parameters or (), arguments, strict=False))
        result: list[_Token] = []
        body = ["", *macro.body, ""]
        for previous, text, following in zip(body, body[1:], body[2:], strict=False):
            if text == "##" or (text == "#" and following in values):
                continue
            tokens = values.get(text, [_Token(text, line)])
            if previous == "#" and text in values:
                tokens = [_Token('"' + "".join(token.text for token in tokens) + '"')]
            elif "##" in (previous, following):
                tokens = tokens or [_Token("")]
            elif text in values:
                tokens = self._expand(tokens)
            if previous == "##" and result:
                tokens = [_Token(result.pop().text + tokens[0].text, line), *tokens[1:]]
            result += tokens
        return [token for token in result if token.text]


def _is_call(pending: list[_Token]) -> bool:
    return next((t.text for t in reversed(pending) if not t.text.isspace()), "") == "("


def _pop_call(pending: list[_Token]) -> tuple[list[list[_Token]], _Token]:
    """Remove an argument list from the stack. Return the arguments and the closing parenthesis."""
    while pending.pop().text != "(":
        pass
    arguments: list[list[_Token]] = [[]]
    depth = 0
    while pending:
        token = pending.pop()
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0 or (token.text == "," and depth == 0):
            while arguments[-1] and arguments[-1][-1].text == " ":
                arguments[-1].pop()
            if depth < 0:
                return arguments, token
            arguments.append([])
        elif not token.text.isspace():
            arguments[-1].append(token)
        elif arguments[-1]:
            arguments[-1].append(_Token(" "))
    raise ShaderError("a macro's argument list has no closing parenthesis")


def _join_tokens(tokens: Iterable[str]) -> str:
    """Concatenate `tokens`, with a space between any two that would otherwise merge."""
    pieces = [" "]
    for token in tokens:
        pair = pieces[-1] + token
        merges = pair in ("//", "/*") or _split_tokens(pair)[0] != pieces[-1]
        pieces += [" ", token] if merges and not token.isspace() else [token]
    return "".join(pieces[1:])
