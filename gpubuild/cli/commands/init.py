"""`gpubuild init`."""

import os
from argparse import ArgumentParser, Namespace

from gpubuild.cli.arguments import create_invocation
from gpubuild.cli.console import Console
from gpubuild.config.invocation import CONFIG_NAME, Invocation
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.project import Project
from gpubuild.errors import ConfigError
from gpubuild.integration.shadermake import convert_config

_CONFIG = """\
# Every key is optional. `gpubuild explain FILE` shows the settings that apply to a shader.
targets = ["generic"]  # `gpubuild targets` lists them
out = "build/shaders"
# include = ["shaders/include"]

[[shaders]]
files = ["**"]  # every shader below this directory
# defines = { MAX_LIGHTS = 8 }
# permutations = { SHADOWS = [0, 1] }

[profile.debug]  # gpubuild build --profile debug
optimize = "none"
debug = "source"
"""
_SHADER = """\
#version 450

layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;

void main() {
    color = vec4(uv, 0.5, 1.0);
}
"""


def add_arguments(parser: ArgumentParser) -> None:
    summary = "the project root (default: the current directory)"
    parser.add_argument("directory", metavar="DIR", nargs="?", default=".", help=summary)
    summary = "convert the ShaderMake configuration F"
    parser.add_argument("--from", dest="source", metavar="F", help=summary)


def run(arguments: Namespace, console: Console) -> int:
    directory = arguments.directory
    if os.path.lexists(config := os.path.join(directory, CONFIG_NAME)):
        raise ConfigError(os.path.relpath(config), "the file already exists")
    if arguments.source is None:
        _create_project(arguments, console)
    else:
        _convert_project(arguments, console)
    console.print_line("next: gpubuild build" + f" {directory}" * (directory != "."))
    return 0


def _create_project(arguments: Namespace, console: Console) -> None:
    invocation = _create_root(arguments)
    has_shaders = bool(Project(invocation).plan.jobs)
    create_file(invocation.config, _CONFIG, console)
    if not has_shaders:
        create_file(os.path.join(invocation.root, "shaders", "gradient.frag"), _SHADER, console)


def _convert_project(arguments: Namespace, console: Console) -> None:
    text, warnings = convert_config(arguments.source, os.path.realpath(arguments.directory))
    invocation = _create_root(arguments)
    create_file(invocation.config, text, console)
    try:
        job_count = sum(map(len, Project(invocation).plan.jobs.values()))
        console.print_line(f"permutations to build: {job_count}")
    except ConfigError as error:
        message = f"fix this before building: {error.message}"
        warnings.append(
            Diagnostic("warning", message, os.path.relpath(invocation.config), error.line)
        )
    for warning in warnings:
        console.report(warning)


def _create_root(arguments: Namespace) -> Invocation:
    os.makedirs(arguments.directory, exist_ok=True)
    return create_invocation(arguments)


def create_file(path: str, text: str, console: Console) -> None:
    """Create `path`, which must not exist, and report it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "x", encoding="utf-8", errors="replace") as file:
        file.write(text)
    console.print_line(f"created {os.path.relpath(path)}")
