"""`gpubuild completion`."""

from argparse import ArgumentParser, Namespace

import shtab

from gpubuild.cli.commands import COMMANDS
from gpubuild.cli.console import Console
from gpubuild.cli.parser import create_parser


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(arguments: Namespace, console: Console) -> int:
    parser = create_parser(COMMANDS)
    _mark_path_arguments(parser)
    console.print_line(shtab.complete(parser, arguments.shell))
    return 0


def _mark_path_arguments(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.metavar in ("F", "FILE", "OUT", "DIR | FILE", "DIR"):
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
        for subparser in action.choices.values() if isinstance(action.choices, dict) else ():
            _mark_path_arguments(subparser)
