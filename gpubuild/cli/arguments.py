"""The options that several commands share."""

import argparse
import os
from argparse import ArgumentParser

from gpubuild.config.invocation import Invocation, locate
from gpubuild.errors import ConfigError


def add_directory_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        metavar="DIR",
        nargs="?",
        help="the project (default: the nearest gpubuild.toml)",
    )


def add_config_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="F", help="use F instead of DIR/gpubuild.toml")
    add("--var", metavar="K=V", action="append", default=[], type=parse_assignment, help="set ${K}")


def add_project_arguments(parser: ArgumentParser) -> None:
    add_directory_argument(parser)
    add_config_arguments(parser)


def add_selection_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="T", action="append", default=[], help="only T; may be repeated")
    add("--profile", metavar="P", help="apply [profile.P]; with P?, only if it exists")


def add_out_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the output directory")


def add_jobs_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", metavar="N", type=parse_count, help="workers (default: one for each core)"
    )


def add_event_arguments(parser: ArgumentParser, has_sarif: bool = False) -> None:
    formats = ["pretty", "short", "github"] + ["sarif"] * has_sarif
    summary = "the format of diagnostics (default: pretty on a terminal, otherwise short)"
    parser.add_argument("--diagnostics", choices=formats, help=summary)
    parser.add_argument("--json", action="store_true", help="print events, one JSON object a line")
    parser.add_argument("--remarks", action="store_true", help="show what each pass did")


def add_narrowing_arguments(parser: ArgumentParser) -> None:
    """Add `[DIR | FILE...]` and `--permutation`. Use it instead of `add_project_arguments`."""
    summary = "the project, or only these shaders (default: the nearest gpubuild.toml)"
    parser.add_argument("paths", metavar="DIR | FILE", nargs="*", help=summary)
    add_config_arguments(parser)
    add_permutation_argument(parser, "only permutations with this value; may be repeated")


def add_permutation_argument(parser: ArgumentParser, summary: str) -> None:
    parser.add_argument(
        "--permutation",
        metavar="K=V",
        action="append",
        default=[],
        type=parse_assignment,
        help=summary,
    )


def create_invocation(arguments: argparse.Namespace) -> Invocation:
    directory, files = arguments.directory, arguments.paths
    if len(files) == 1 and (not os.path.isfile(files[0]) or files[0].endswith(".toml")):
        (directory,), files = files, []
    for file in files:
        if not os.path.exists(file):
            raise ConfigError(file, "no such file")
    root, config = locate(directory, arguments.config, files[0] if files else None)
    return Invocation(
        root,
        config,
        out=arguments.out and os.path.abspath(arguments.out),
        targets=tuple(name for names in arguments.target for name in names.split(",")),
        profile=arguments.profile,
        variables=tuple(arguments.var),
        cwd=os.getcwd() if arguments.var else "",
        files=tuple(_get_source_name(file, root) for file in files),
        permutation=tuple(arguments.permutation),
    )


def _get_source_name(file: str, root: str) -> str:
    """Return `file` relative to `root`. Links are resolved only if they lead into the project."""
    from gpubuild.system.files import get_relative_path

    name = get_relative_path(os.path.abspath(file), root)
    if name.startswith("../"):
        directory, basename = os.path.split(os.path.abspath(file))
        return get_relative_path(os.path.join(os.path.realpath(directory), basename), root)
    return name


def parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not '{text}'")
    return name, value


def parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of 1 or more, not '{text}'")
    return int(text)
