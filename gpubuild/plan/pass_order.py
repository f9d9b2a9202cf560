"""Validates the options of passes and emitters, and orders the enabled passes."""

import dataclasses
import graphlib
from collections.abc import Mapping
from functools import cache
from typing import Any, get_type_hints

import msgspec

from gpubuild.api import Component, Pass
from gpubuild.config.schema import Config, Table
from gpubuild.config.validate import convert_table, create_key_error, join_key
from gpubuild.diagnostics import Diagnostic, Phase
from gpubuild.errors import describe_unknown
from gpubuild.pipeline.component_options import instantiate
from gpubuild.pipeline.task import PassSpec
from gpubuild.registry.components import attribute_errors
from gpubuild.registry.plugin_manager import PluginManager


def get_option_fields(kind: type[Component]) -> tuple[dataclasses.Field[Any], ...]:
    """Return the dataclass field of each option of the component class `kind`."""
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


def get_option_types(kind: type[Component]) -> dict[str, Any]:
    """Return the type of each option of the component class `kind`, by name."""
    if not (fields := get_option_fields(kind)):
        return {}
    with attribute_errors(Phase("pass" if issubclass(kind, Pass) else "plugin", kind.name)):
        hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields}


def check_passes(config: Config, passes: Mapping[str, type[Pass]]) -> list[Diagnostic]:
    """Validate every `passes` table. Return a warning for each configured but disabled pass."""
    get_types = cache(lambda name: {"enabled": bool, **get_option_types(passes[name])})
    enabled, configuring_files = set(), {}
    for layer in config.layers:
        for name, options in layer.settings.get("passes", {}).items():
            key = join_key(layer.key, "passes")
            if name not in passes:
                raise create_key_error(layer.file, key, describe_unknown("pass", name, passes))
            # A generation's file lists every pass, and those that it disables need no import.
            types = {"enabled": bool} if options.keys() == {"enabled"} else get_types(name)
            convert_table(layer.file, f"{key}.{name}", options, types, "option")
            if "enabled" not in options:
                configuring_files[name] = layer.file
            elif options["enabled"]:
                enabled.add(name)
    return [
        Diagnostic("warning", f"the pass '{name}' is off: set `enabled = true` to run it", file)
        for name, file in configuring_files.items()
        if name not in enabled
    ]


def create_pass_specs(
    settings: dict[str, Table], format: str, plugin_manager: PluginManager, file: str
) -> tuple[PassSpec, ...]:
    """Return the passes that `settings` enables for `format`, in execution order."""
    classes = {
        name: plugin_manager.passes[name]
        for name in sorted(settings)
        if settings[name].get("enabled") and format in plugin_manager.passes[name].formats
    }
    specs = []
    for name in _sort_passes(classes, file):
        options = {key: value for key, value in settings[name].items() if key != "enabled"}
        with attribute_errors(Phase("pass", name)):
            try:
                instance: Pass | str = instantiate(classes[name], options)
            except msgspec.ValidationError as error:
                instance = str(error).replace("Object missing", "missing")
        if isinstance(instance, str):
            raise create_key_error(file, f"passes.{name}", instance)
        specs.append(PassSpec(name, plugin_manager.compute_digest(instance), options))
    return tuple(specs)


def _sort_passes(classes: dict[str, type[Pass]], file: str) -> list[str]:
    """Return the names in an order that meets every constraint, and otherwise alphabetically."""
    sorter = graphlib.TopologicalSorter[str](dict.fromkeys(classes, ()))
    for name, kind in classes.items():
        predecessors = [other for other in classes if other in kind.after]
        predecessors += (other for other in classes if name in classes[other].before)
        sorter.add(name, *predecessors)
        for other in predecessors:
            if kind.before_optimizer and not classes[other].before_optimizer:
                message = f"'{name}' runs before the optimizer, so it cannot follow '{other}'"
                raise create_key_error(file, "passes", message)
    try:
        return sorted(sorter.static_order(), key=lambda name: not classes[name].before_optimizer)
    except graphlib.CycleError as error:
        message = f"`before` and `after` form a cycle: {' -> '.join(error.args[1])}"
        raise create_key_error(file, "passes", message) from None
