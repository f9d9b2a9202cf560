"""`gpubuild targets`."""

from argparse import ArgumentParser, Namespace

from gpubuild.api import Facts
from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import add_project_arguments, create_invocation
from gpubuild.cli.console import Console
from gpubuild.cli.tables import format_toml_value, print_table
from gpubuild.config.load import load
from gpubuild.config.settings import merge


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    config = load(invocation, FileStateCache(invocation.root))
    facts = list(dict.fromkeys(fact for target in config.targets.values() for fact in target.facts))
    order = {name: index for index, name in enumerate(Facts.__struct_fields__)}
    facts.sort(key=lambda fact: order.get(fact, len(order)))
    rows = [["  target", "description", *facts, "passes"]]
    for name, target in config.targets.items():
        passes = merge(config.get_layers(name)).passes
        enabled = ", ".join(name for name in passes if passes[name].get("enabled"))
        values = [
            format_toml_value(target.facts[fact]) if fact in target.facts else "" for fact in facts
        ]
        mark = "*" if name in config.selected_targets else " "
        rows.append([f"{mark} {name}", target.description, *values, enabled])
    print_table(console, rows)
    return 0
