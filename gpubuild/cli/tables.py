"""Formats values and tables for the terminal."""

import json
from collections.abc import Sequence

from gpubuild.cli.console import Console


def format_toml_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def print_table(console: Console, rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        console.print_line("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
