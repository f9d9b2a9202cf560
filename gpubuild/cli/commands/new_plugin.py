"""`gpubuild new-plugin`."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from gpubuild.cli.commands.init import create_file
from gpubuild.cli.console import Console
from gpubuild.errors import ConfigError
from gpubuild.registry.loader import BUILT_IN, find_installed_plugins
from gpubuild.scaffold import parse_pass_name, render_plugin_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the pass and of its directory")


def run(arguments: Namespace, console: Console) -> int:
    directory = arguments.name
    name = parse_pass_name(os.path.basename(os.path.abspath(directory)))
    if name is None:
        raise ConfigError(
            directory, "expected a name of letters, digits and hyphens, such as my-pass"
        )
    if any(
        plugin.name == name and plugin.origin == BUILT_IN for plugin in find_installed_plugins()
    ):
        raise ConfigError(directory, f"'{name}' is the name of a built-in plugin")
    if os.path.lexists(directory) and (not os.path.isdir(directory) or os.listdir(directory)):
        raise ConfigError(directory, "the directory already exists")
    for path, text in render_plugin_files(name).items():
        create_file(os.path.join(directory, path), text, console)
    console.print_line(
        f"next: cd {shlex.quote(directory)} && pip install --editable '.[test]' && pytest"
    )
    return 0
