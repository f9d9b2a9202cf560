"""`gpubuild plugins`."""

import dataclasses
from argparse import ArgumentParser, Namespace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_project_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.cli.tables import format_toml_value, print_table
from gpubuild.config.load import load
from gpubuild.plan.pass_order import get_option_fields
from gpubuild.registry.plugin_manager import PluginManager


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    files = FileStateCache(invocation.root)
    plugin_manager = PluginManager(load(invocation, files), files)
    for warning in plugin_manager.warnings:
        console.report(warning)
    rows = [["name", "kind", "from", "description"]]
    for kind, components in (
        ("front end", plugin_manager.front_ends),
        ("format", plugin_manager.formats),
        ("pass", plugin_manager.passes),
        ("check", plugin_manager.checks),
        ("emitter", plugin_manager.emitters),
        ("bundler", plugin_manager.bundlers),
    ):
        for name, component in components.items():
            provider = plugin_manager.get_provider(component)
            assert provider
            summary = (component.__doc__ or "").strip().partition("\n")[0]
            rows.append([name, kind, provider.name if provider.file else provider.origin, summary])
            options = _describe_options(
                component if isinstance(component, type) else type(component)
            )
            rows += [["", "", "", f"  {option}"] for option in options]
    print_table(console, rows)
    return 0


def _describe_options(kind: type) -> list[str]:
    options = []
    for field in get_option_fields(kind):
        default = field.default_factory() if callable(field.default_factory) else field.default
        is_required = default is dataclasses.MISSING
        options.append(
            field.name + (" (required)" if is_required else f" = {format_toml_value(default)}")
        )
    return options
