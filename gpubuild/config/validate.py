"""Parses TOML and converts its tables to types, with errors that name the file and the key."""

import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal, get_args, get_origin

import msgspec
import tomli

from gpubuild.cache.file_state import FileStateCache
from gpubuild.config import schema
from gpubuild.config.schema import SettingsLayer, Table
from gpubuild.errors import ConfigError, describe_unknown

_LEGAL_TABLES: dict[str, Container[str]] = {
    "at the top level of gpubuild.toml, before the first table header": schema.TOP_KEYS,
    "in [[shaders]]": schema.GROUP_KEYS,
    "in [[override]]": schema.OVERRIDE_KEYS,
    "in [[pipelines]]": schema.PIPELINE_KEYS,
    "in [target.NAME]": schema.TARGET_KEYS,
    "at the top level, or in [[shaders]], [[override]], [target.NAME] or [profile.NAME]": (
        schema.Settings.__struct_fields__
    ),
}


def parse(file: str, data: bytes) -> Table:
    if b"\0" in data:
        raise ConfigError(file, "the file is binary or UTF-16; save it as UTF-8")
    try:
        return tomli.loads(_decode_text(data))
    except tomli.TOMLDecodeError as error:
        raise ConfigError(file, f"invalid TOML: {error.msg}", error.lineno) from None
    except (RecursionError, ValueError) as error:
        raise ConfigError(file, f"invalid TOML: {error}") from None


def _decode_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


@contextmanager
def locate_errors(files: FileStateCache) -> Iterator[None]:
    """Add the line number to a `ConfigError` that has a key."""
    try:
        yield
    except ConfigError as error:
        if error.key and not error.line:
            from gpubuild.config.key_lines import find_key_line

            with suppress(OSError):
                error.line = find_key_line(_decode_text(files.read(error.file)), error.key)
        raise


def join_key(key: str, name: str) -> str:
    return ".".join(filter(None, (key, name)))


def create_key_error(file: str, key: str, message: str) -> ConfigError:
    error = ConfigError(file, f"{key}: {message}" if key else message)
    error.key = key
    return error


def create_layer_error(layer: SettingsLayer, name: str, message: str) -> ConfigError:
    return create_key_error(layer.file, join_key(layer.key, name), message)


def convert_value(file: str, key: str, value: object, type: Any) -> Any:
    try:
        return msgspec.convert(value, type)
    except msgspec.ValidationError as error:
        raise create_key_error(file, key, _describe_mismatch(error, key, value, type)) from None


def _describe_mismatch(error: msgspec.ValidationError, key: str, value: object, type: Any) -> str:
    literals = [option for option in (type, *get_args(type)) if get_origin(option) is Literal]
    choices = [str(choice) for literal in literals for choice in get_args(literal)]
    if choices and get_origin(type) is not dict:
        return describe_unknown("value", str(value), choices)
    if choices and isinstance(value, dict) and (names := value.keys() - choices):
        return describe_unknown("key", min(names), choices)
    message = str(error).replace("`object`", "a table").replace("`$", f"`{key}")
    return re.sub(r" \| null", "", message[0].lower() + message[1:])


def convert_table(
    file: str, key: str, table: Table, types: Mapping[str, Any], kind: str = "key"
) -> Table:
    """Convert each value of `table` to its entry in `types`. `kind` names the keys in errors."""
    for name in sorted(table.keys() - types.keys()):
        message = describe_unknown(kind, name, types)
        if legal := [where for where, keys in _LEGAL_TABLES.items() if name in keys]:
            message = f"unknown {kind} '{name}' in this table; it is legal {' or '.join(legal)}"
        raise create_key_error(file, join_key(key, name), message)
    return {
        name: convert_value(file, join_key(key, name), value, types[name])
        for name, value in table.items()
    }
