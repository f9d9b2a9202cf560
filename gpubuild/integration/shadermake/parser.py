"""Parses a ShaderMake configuration: one line of options per shader, with `{a,b}` choices."""

import getopt
import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpubuild.errors import ConfigError, describe_unknown

MAX_PERMUTATIONS = 200_000
MAX_CHARACTERS = 32_000_000  # of the file, and of its lines after expanding their choices
MAX_WORDS = 400  # on a line

_STAGES = {
    "vs": "vertex", "ps": "fragment", "gs": "geometry", "hs": "tesscontrol", "ds": "tesseval",
    "cs": "compute", "ms": "mesh", "as": "task", "lib": "library",
}  # fmt: skip
_SHORT = {
    "T": "profile", "E": "entryPoint", "D": "define", "o": "output", "O": "optimization",
    "s": "outputSuffix", "m": "shaderModel",
}  # fmt: skip
_SHORT_OPTIONS = ":".join(_SHORT) + ":"
_LONG_OPTIONS = [f"{n}=" for n in (*_SHORT.values(), "compilerOptionsDXIL", "compilerOptionsSPIRV")]
_CODE = re.compile(r'(?:"[^"]*+"?|(?<=\S)/|/(?!/)|[^"/])*+')  # up to a word that starts with //
_WORD = re.compile(r'(?:"[^"]*+"|[^\s"])++')  # a backslash escapes nothing
_CHOICE = re.compile(r"\{([^{}]*+)\}")


class ShaderOptions(NamedTuple):
    """The options that the permutations of one shader share."""

    source: str
    stage: str
    directory: str | None  # for its outputs
    suffix: str
    is_optimized: bool
    shader_model: str | None
    args: tuple[str, ...]
    dxil_args: tuple[str, ...]
    macros: tuple[str, ...]
    conditions: tuple[
        str, ...
    ]  # macros on ShaderMake's command line, without which it is not built

    @property
    def is_slang(self) -> bool:
        return self.source.endswith(".slang")


class Shader(NamedTuple):
    line: int
    options: ShaderOptions
    entry: str
    values: tuple[str, ...]  # of `options.macros`


class Script:
    """A parsed configuration. `comments` has its comments and its omitted lines, by line."""

    def __init__(self) -> None:
        self.shaders: list[Shader] = []
        self.comments: dict[int, str] = {}
        self.warnings: dict[tuple[int, str], None] = {}

    def add_warning(self, line: int, message: str) -> None:
        self.warnings[line, message] = None


class _Branch(NamedTuple):
    """One branch of an #if. It is dead if no macro can enable it."""

    is_dead: bool
    conditions: tuple[str, ...]
    alternative: _Branch | None


class _UnsupportedLineError(Exception):
    """The line may be valid for another version of ShaderMake, so parsing continues."""


def parse_file(file: str) -> Script:
    parser = _Parser()
    for line_number, line in enumerate(_read_text(file).split("\n"), 1):
        try:
            parser.parse_line(line_number, line.strip())
        except ValueError as error:
            raise ConfigError(file, str(error), line_number) from None
    return parser.script


def _read_text(file: str) -> str:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise ConfigError(file, f"cannot read the file: {error.strerror}") from None
    if "\0" in text:
        raise ConfigError(file, "the file is binary or UTF-16; save it as UTF-8")
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(file, f"the file has over {MAX_CHARACTERS:,} characters")
    return text


class _Parser:
    def __init__(self) -> None:
        self.script = Script()
        self._branches = [_Branch(False, (), None)]
        self._permutation_count = self._character_count = 0

    def parse_line(self, line_number: int, line: str) -> None:
        code = line[: match.end()].rstrip() if (match := _CODE.match(line)) else line
        if comment := line[len(code) :].lstrip().removeprefix("//").strip():
            self.script.comments[line_number] = comment
        if code.startswith("#"):
            self._parse_directive(line_number, code)
        elif code and self._branches[-1].is_dead:
            self.script.comments[line_number] = line
        elif code:
            try:
                self.script.shaders += [
                    self._parse_shader(line_number, text) for text in self._expand_choices(code)
                ]
            except _UnsupportedLineError as error:
                self.script.comments[line_number] = f"Not converted: {line}"
                self.script.add_warning(line_number, f"the line is omitted: {error}")

    def _parse_directive(self, line_number: int, code: str) -> None:
        outer = self._branches[-1]
        live, dead = outer._replace(alternative=None), _Branch(True, (), None)
        match code[1:].split():
            case ["if", "1"]:
                self._branches.append(live._replace(alternative=dead))
            case ["if", "0"]:
                self._branches.append(dead._replace(alternative=live))
            case ["ifdef", macro] if len(outer.conditions) < MAX_WORDS:
                self._branches.append(_Branch(outer.is_dead, (*outer.conditions, macro), live))
                if not outer.is_dead:
                    message = f"{macro} is assumed to be undefined, so its groups are commented out"
                    self.script.add_warning(line_number, message)
            case ["ifdef", _]:
                raise ValueError(f"#ifdef is nested over {MAX_WORDS} deep")
            case ["else", *_] if outer.alternative:
                self._branches[-1] = outer.alternative
            case ["endif", *_] if len(self._branches) > 1:
                self._branches.pop()
            case ["else" | "endif" as name, *_]:
                raise ValueError(f"this #{name} has no #if")
            case _:
                raise ValueError(
                    f"unknown directive '{code}'; ShaderMake has #ifdef NAME, #if 0, #if 1, #else "
                    "and #endif, and its comments start with //"
                )

    def _expand_choices(self, code: str) -> Iterator[str]:
        """Yield the line with each combination of its choices."""
        pieces = _CHOICE.split(code)
        if any("{" in text for text in pieces[::2]):
            raise ValueError("a '{' has no '}', or has another '{' inside it")
        if "\ufffd" in code:
            raise ValueError("the line is not UTF-8")
        choices = [text.split(",") if index % 2 else [text] for index, text in enumerate(pieces)]
        count = 1
        for texts in choices:
            count = min(count * len(texts), MAX_PERMUTATIONS + 1)
        self._permutation_count += count
        self._character_count += count * math.ceil(sum(sum(map(len, c)) / len(c) for c in choices))
        if self._permutation_count > MAX_PERMUTATIONS:
            raise ValueError(f"the file has over {MAX_PERMUTATIONS:,} permutations; split it")
        if max(self._character_count, count * len(choices)) > MAX_CHARACTERS:
            raise ValueError(f"the file expands to over {MAX_CHARACTERS:,} characters; split it")
        return map("".join, itertools.product(*choices))

    def _parse_shader(self, line_number: int, text: str) -> Shader:
        source, options = _parse_options(text)
        if "profile" not in options:
            raise ValueError(f"{source} has no profile; add one, such as -T ps")
        last = {name: values[-1] for name, values in options.items()}
        if last["profile"] not in _STAGES:
            raise _UnsupportedLineError(describe_unknown("profile", last["profile"], _STAGES))
        level = last.get("optimization", "3")
        if not re.fullmatch(r"[0-9]{1,9}", level):
            raise ValueError(f"-O takes a number from 0 to 3, not '{level}'")
        for message in _iter_warnings(last):
            self.script.add_warning(line_number, message)
        pairs = (define.partition("=") for define in options.get("define", ()))
        defines = {name: value if equals else "1" for name, equals, value in pairs}
        shader_options = ShaderOptions(
            source=source.replace("\\", "/"),
            stage=_STAGES[last["profile"]],
            directory=last["output"].replace("\\", "/") if "output" in last else None,
            suffix=last.get("outputSuffix", ""),
            is_optimized=int(level) > 0,
            shader_model=last.get("shaderModel"),
            args=tuple(" ".join(options.get("compilerOptionsSPIRV", ())).split()),
            dxil_args=tuple(" ".join(options.get("compilerOptionsDXIL", ())).split()),
            macros=tuple(defines),
            conditions=self._branches[-1].conditions,
        )
        entry = "main" if shader_options.stage == "library" else last.get("entryPoint", "main")
        return Shader(line_number, shader_options, entry, tuple(defines.values()))


def _parse_options(text: str) -> tuple[str, dict[str, list[str]]]:
    """Return a line's source, and the values of each option by its long name."""
    if text.count('"') % 2:
        raise ValueError("a quotation mark is not closed")
    words = [bare for word in _WORD.findall(text) if (bare := word.replace('"', ""))]
    if len(words) > MAX_WORDS:
        raise ValueError(f"the line has over {MAX_WORDS} words")
    if not words or words[0].startswith("-"):
        raise ValueError("the line must start with a shader's path")
    try:
        parsed, rest = getopt.getopt(words[1:], _SHORT_OPTIONS, _LONG_OPTIONS)
    except getopt.GetoptError as error:
        is_known = error.opt in _SHORT or f"{error.opt}=" in _LONG_OPTIONS
        raise (ValueError if is_known else _UnsupportedLineError)(error.msg) from None
    if rest:
        raise ValueError(f"'{rest[0]}' is not an option; quote a value that contains spaces")
    options: dict[str, list[str]] = {}
    for option, value in parsed:
        name = option.lstrip("-")
        options.setdefault(_SHORT.get(name, name), []).append(value)
    return words[0], options


def _iter_warnings(options: dict[str, str]) -> Iterator[str]:
    if (level := options.get("optimization")) in ("1", "2"):
        yield f'-O{level} becomes optimize = "performance", the only level above "none"'
    if re.match(r"[/\\]|[A-Za-z]:|(.*[/\\])?\.\.([/\\]|$)", directory := options.get("output", "")):
        yield f"-o {directory} is placed below the output directory, which contains all outputs"
