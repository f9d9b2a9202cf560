"""`gpubuild schema`: a JSON schema of `gpubuild.toml`, for editors."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

import msgspec

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_project_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.config import schema as config_schema
from gpubuild.config.load import load
from gpubuild.plan.pass_order import get_option_types
from gpubuild.registry.plugin_manager import PluginManager

Schema = dict[str, Any]


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    files = FileStateCache(invocation.root)
    config = load(invocation, files)
    plugin_manager = PluginManager(config, files)
    languages = {
        name for front_end in plugin_manager.front_ends.values() for name in front_end.languages
    }
    settings = _create_properties(config_schema.Settings.__annotations__) | {
        "language": {"enum": sorted(languages)},
        "compiler": {"enum": sorted(plugin_manager.front_ends)},
        "emit": _create_array_schema({"enum": sorted(plugin_manager.emitters)}),
        "emitters": _create_table_schema(
            {
                name: _create_options_schema(type(emitter))
                for name, emitter in plugin_manager.emitters.items()
            }
        ),
        "passes": _create_table_schema(
            {
                n: _create_options_schema(kind, enabled=bool)
                for n, kind in plugin_manager.passes.items()
            }
        ),
    }
    shared = {name: {"$ref": f"#/definitions/{name}"} for name in settings}

    def create_layer_schema(keys: Mapping[str, Any], **overrides: Schema) -> Schema:
        return _create_table_schema(shared | _create_properties(keys) | overrides)

    axis = {
        "anyOf": [
            _create_type_schema(list[config_schema.Scalar]),
            _create_map_schema(create_layer_schema({})),
        ]
    }
    top = create_layer_schema(
        config_schema.TOP_KEYS,
        # The project may add targets after this schema is written.
        targets=_create_array_schema(
            {"anyOf": [{"enum": list(config.targets)}, {"type": "string"}]}
        ),
        shaders=_create_array_schema(
            create_layer_schema(config_schema.GROUP_KEYS, permutations=_create_map_schema(axis))
        ),
        override=_create_array_schema(create_layer_schema(config_schema.OVERRIDE_KEYS)),
        target=_create_map_schema(
            create_layer_schema(
                config_schema.TARGET_KEYS,
                facts=_create_table_schema(_create_properties(plugin_manager.get_fact_types())),
            )
        ),
        pipelines=_create_array_schema(
            _create_table_schema(_create_properties(config_schema.PIPELINE_KEYS))
        ),
        profile=_create_map_schema(create_layer_schema({})),
        bundles=_create_table_schema(
            {name: _create_options_schema(kind) for name, kind in plugin_manager.bundlers.items()}
        ),
    )
    draft = "http://json-schema.org/draft-07/schema#"
    console.print_line(json.dumps({"$schema": draft, **top, "definitions": settings}, indent=2))
    return 0


def _create_type_schema(type: object) -> Schema:
    schema = msgspec.json.schema(type)
    return {} if "$defs" in schema else schema  # its references would dangle when nested


def _create_properties(keys: Mapping[str, object]) -> dict[str, Schema]:
    return {name: _create_type_schema(type) for name, type in keys.items()}


def _create_table_schema(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _create_map_schema(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _create_array_schema(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _create_options_schema(kind: type, **extra_types: type) -> Schema:
    return _create_table_schema(_create_properties(extra_types | get_option_types(kind))) | {
        "description": (kind.__doc__ or "").strip()
    }
