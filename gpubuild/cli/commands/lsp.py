"""`gpubuild lsp`."""

from argparse import ArgumentParser, Namespace

from gpubuild.cli.console import Console
from gpubuild.system.process import open_parent_channels


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="ignored; some editors pass it")


def run(arguments: Namespace, console: Console) -> int:
    channels = open_parent_channels()  # out of reach of what a plugin or a library prints
    from gpubuild.lsp.server import create_server

    server = create_server()
    server.start_io(*channels)
    for analyzer in server.analyzers.values():
        analyzer.stop()
    return 0
