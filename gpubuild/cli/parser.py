"""Builds the argument parser from the command modules."""

import argparse
from collections.abc import Collection
from importlib import import_module

from gpubuild import __version__
from gpubuild.cli.commands import COMMANDS


class _HelpFormatter(argparse.HelpFormatter):
    """argparse creates formatters even if it prints no help. This one defers their slow imports."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, width=100)  # without a width, it imports `shutil`

    def _set_color(self, color: bool) -> None:
        self._has_color = color

    def __getattr__(self, name: str) -> object:
        super()._set_color(self._has_color)  # type: ignore[misc]
        return object.__getattribute__(self, name)


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """Parse `argv`. The result's `run` is the entry point of the selected command."""
    parser = create_parser([name for name in argv[:1] if name in COMMANDS])
    arguments = parser.parse_args(argv)
    if arguments.json and arguments.diagnostics == "sarif":
        parser.error("--json and --diagnostics sarif both need standard output")
    return arguments


def create_parser(commands: Collection[str]) -> argparse.ArgumentParser:
    """Import only `commands`. With none, list every command without its options."""
    parser = argparse.ArgumentParser(
        prog="gpubuild", description="Builds and watches shaders.", formatter_class=_HelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"gpubuild {__version__}")
    parser.set_defaults(json=False, remarks=False, diagnostics=None, config=None, out=None)
    parser.set_defaults(profile=None, directory=None, paths=[], permutation=[], target=[], var=[])
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog="gpubuild"
    )
    for name in commands or COMMANDS:
        summary = COMMANDS[name]
        subparser = subparsers.add_parser(name, help=summary, formatter_class=_HelpFormatter)
        subparser.description = summary[0].upper() + summary[1:] + "."
        if commands:
            module = import_module(f"gpubuild.cli.commands.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser
