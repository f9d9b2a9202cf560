"""Finds the files and environment variables that a command line uses, without running it.

The scan starts at the arguments and follows every word that names a file or a program on the PATH.
It looks for more words in scripts and response files, and for libraries in small executables. It
over-approximates: an unrelated match costs only a cache miss.
"""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpubuild.api import Reader

from ...toolchain.discovery import find_first_file, get_program_search_paths, truncate_search_paths

_MAX_SCANNED_BYTES = 1 << 20  # a larger executable is a compiler, not a launcher
_WORD = r"""[^\s"';|&<>()`,\[\]]+"""
_QUOTED_WORD = r"""(["'])([^"'\n]* [^"'\n]*)\1"""
_VARIABLE = r"""\$\{?(?:env:)?(\w+)|%(\w+)%|["'](\w+)["']|\b([A-Z][A-Z0-9_]*)\b"""
# A file that the script writes, such as a log, is not an input.
_OUTPUT_FILE = r"""(?:>|\btee(?: -a)? |\btouch )[ >]*[^\s;|&]+|open\([^()]*, *["'][wa]b?["']"""
_IMPORT = r"(?m)^\s*(?:from|import)\s+([\w.]+)"
_BINARY_VARIABLE = rb"(?<=\0)[A-Z][A-Z0-9_]*(?=\0)"
_LIBRARY_NAME = rb"(?<=\0)[\w+-]+\.(?:so[.\d]*|dll|dylib)(?=\0)"
_INCLUDE_OPTION = r"(?:[-/]I|-isystem|-iquote|-idirafter)(.*)"
_SYSTEM_DIRECTORIES = ("/bin/", "/usr/bin/")
# These differ between shells and machines. The search paths are tracked by what they lead to.
_SESSION_VARIABLES = (
    r"PATH|(DY)?LD_LIBRARY_PATH|HOME|USER|LOGNAME|SHELL|SHLVL|(OLD)?PWD|TERM|COLUMNS|LINES|_"
    r"|TMP(DIR)?|TEMP|MAKEFLAGS|GPUBUILD_\w+|PYTHONUNBUFFERED|\d+"
)


@dataclass
class CommandScan:
    paths: list[str] = field(default_factory=list)
    """Each file that the command may use, and the paths where one was searched for."""
    variables: set[str] = field(default_factory=set)
    include_directories: list[str] = field(default_factory=list)
    """The values of `-I` and similar options in search order, with "{includes}" at its position."""


def scan_command(args: Sequence[str], read: Reader) -> CommandScan:
    scanner = _Scanner(read)
    scanner.add_words(args, directory="", is_command_line=True)
    for arg in args:
        if "$" in arg or " " in arg:  # a script for `sh -c` or the like
            scanner.add_text(arg, directory="")
    scanner.result.paths += scanner.paths
    return scanner.result


class _Scanner:
    def __init__(self, read: Reader) -> None:
        self._read, self.result = read, CommandScan()
        self.paths: dict[str, None] = {}

    def add_words(self, words: Sequence[str], directory: str, is_command_line: bool) -> None:
        for index, word in enumerate(words):
            if word == "{includes}":
                self.result.include_directories.append(word)
            elif option := re.fullmatch(_INCLUDE_OPTION, word):
                values = [option[1]] if option[1] else words[index + 1 : index + 2]
                self.result.include_directories += values
            path = word.rpartition("=")[2].removeprefix("@")
            if not path or path.endswith("/") or re.search(r"^-|[{\0\n]", path):
                continue
            if re.fullmatch(r"[\w.+-]+", path):
                search_paths = truncate_search_paths(get_program_search_paths(path))
                if (is_command_line and index == 0) or find_first_file(search_paths[-1:]):
                    for candidate in search_paths:
                        self._add_file(candidate)
            # A script may name a file relative to its own directory: "$(dirname "$0")/flags".
            relative_path = re.sub(r"^\$\w+|^%~dp0", "", path).lstrip("/\\")
            for candidate in path, posixpath.normpath(posixpath.join(directory, relative_path)):
                if is_command_line or re.search(r"[./]", candidate) or self._read(candidate):
                    self._add_file(candidate)

    def add_text(self, text: str, directory: str) -> None:
        code = re.sub(r"(?m)^\s*#(?!!).*", "", text).removeprefix("#!")
        self._add_variables(list(map("".join, re.findall(_VARIABLE, code))))
        code = re.sub(_OUTPUT_FILE, " ", code)
        words = re.findall(_WORD, code) + [text for _, text in re.findall(_QUOTED_WORD, code)]
        words += [name.replace(".", "/") + ".py" for name in re.findall(_IMPORT, code)]
        self.add_words(words, directory, is_command_line=False)

    def _add_file(self, path: str) -> None:
        if path in self.paths:
            return
        self.paths[path] = None
        data = None if path.startswith(_SYSTEM_DIRECTORIES) else self._read(path)
        if data is None or len(data) > _MAX_SCANNED_BYTES:
            return
        if b"\0" not in data:
            self.add_text(data.decode(errors="replace"), posixpath.dirname(path))
            return
        self._add_variables([name.decode() for name in re.findall(_BINARY_VARIABLE, data)])
        directory = os.path.dirname(os.path.realpath(path) if os.path.isabs(path) else path)
        directories = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
        directories += directory, os.path.join(os.path.dirname(directory), "lib")
        for name in re.findall(_LIBRARY_NAME, data):
            candidates = (os.path.join(each, name.decode()) for each in directories if each)
            self.paths |= dict.fromkeys(candidates)

    def _add_variables(self, names: list[str]) -> None:
        self.result.variables |= {n for n in names if not re.fullmatch(_SESSION_VARIABLES, n)}
