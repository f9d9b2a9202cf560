"""Reads source files for display, with the line numbering of the compilers."""

import os
import re

_MAX_BYTES = 16 << 20


def read_source_lines(path: str) -> list[str]:
    """Return the lines of the text file `path`, or none if it is binary or unreadable."""
    if not os.path.isfile(path):
        return []
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES)
    except OSError:
        return []
    text = data.decode(
        "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace"
    )
    return [] if "\0" in text else split_lines(text)


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, a form feed or a Unicode separator does not end a line."""
    return re.split(r"\r\n?|\n", text)
