"""`gpubuild cmake-dir`."""

import os
from argparse import ArgumentParser, Namespace

from gpubuild import integration
from gpubuild.cli.console import Console


def add_arguments(parser: ArgumentParser) -> None:
    """The command takes no arguments."""


def run(arguments: Namespace, console: Console) -> int:
    console.print_line(os.path.join(os.path.dirname(integration.__file__), "cmake"))
    return 0
