"""Converts single TOML tables to settings layers, groups, overrides and pipelines."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gpubuild.config import schema
from gpubuild.config.axes import check_define, find_axis_fields, is_skipped, substitute_axes
from gpubuild.config.schema import (
    Group,
    Pattern,
    Pipeline,
    Scalar,
    Selection,
    Settings,
    SettingsLayer,
    SkipRule,
    Table,
    as_text,
)
from gpubuild.config.validate import convert_table, convert_value, create_key_error, join_key
from gpubuild.config.variables import Variables
from gpubuild.errors import describe_unknown

MAX_PERMUTATIONS = 200_000  # of one group, before `skip`
_SETTING_TYPES = Settings.__annotations__

type Axes = dict[str, dict[str, SettingsLayer]]


@contextmanager
def report_at(file: str, key: str) -> Iterator[None]:
    """Convert a `ValueError` to a `ConfigError` at `key`."""
    try:
        yield
    except ValueError as error:
        raise create_key_error(file, key, str(error)) from None


class TableReader:
    """Each method takes the `file` and `key` of a table. `layers` collects every layer."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.target_names: Collection[str] = ()  # `skip` can name a target, like an axis
        self.layers: list[SettingsLayer] = []

    def read_layer(
        self, file: str, key: str, table: Table, extra_keys: Mapping[str, Any] = {}
    ) -> tuple[SettingsLayer, Table]:
        """Return the settings of `table`, and the values of its `extra_keys`."""
        settings = convert_table(file, key, table, {**_SETTING_TYPES, **extra_keys})
        extra = {name: settings.pop(name) for name in extra_keys if name in settings}
        if "include" in settings:
            settings["include"] = self.read_paths(
                file, join_key(key, "include"), settings["include"]
            )
        if "args" in settings:
            with report_at(file, join_key(key, "args")):
                settings["args"] = list(map(self._variables.expand_text, settings["args"]))
        if "output" in settings:
            with report_at(file, join_key(key, "output")):
                settings["output"] = self._variables.expand_text(settings["output"])
        if "defines" in settings:
            settings["defines"] = {
                name: self._read_define(file, join_key(key, f"defines.{name}"), name, value)
                for name, value in settings["defines"].items()
            }
        self.layers.append(SettingsLayer(file, key, settings))
        return self.layers[-1], extra

    def read_paths(self, file: str, key: str, paths: list[str]) -> list[str]:
        with report_at(file, key):
            return list(dict.fromkeys(self._variables.expand_path(file, path) for path in paths))

    def read_groups(self, file: str, key: str, table: Table) -> Iterator[Group]:
        """Yield one group for each combination of the axes that `files` and `exclude` name."""
        layer, extra = self.read_layer(file, key, table, schema.GROUP_KEYS)
        axes = {
            name: self._read_axis(file, f"{key}.permutations.{name}", name, values)
            for name, values in sorted(extra.get("permutations", {}).items())
        }
        if (count := math.prod(map(len, axes.values()))) > MAX_PERMUTATIONS:
            message = f"{count:,} permutations exceed the limit of {MAX_PERMUTATIONS:,}"
            raise create_key_error(file, f"{key}.permutations", message)
        skip = self._read_skip(file, key, extra, axes)
        fields = find_axis_fields([*extra.get("files", ()), *extra.get("exclude", ())])
        path_axes = [name for name in axes if name in fields]
        for values in itertools.product(*(axes[name] for name in path_axes)):
            fixed = dict(zip(path_axes, values, strict=True))
            if not is_skipped(fixed, skip):
                narrowed = {name: {value: axes[name][value]} for name, value in fixed.items()}
                yield Group(
                    layer, *self._read_patterns(file, key, extra, fixed), skip, axes | narrowed
                )

    def read_override(self, file: str, key: str, table: Table, all_axes: Axes) -> Selection:
        """`all_axes` has every value of every axis in the project, for validating `skip`."""
        layer, extra = self.read_layer(file, key, table, schema.OVERRIDE_KEYS)
        skip = self._read_skip(file, key, extra, all_axes)
        return Selection(layer, *self._read_patterns(file, key, extra, {}), skip)

    def read_pipeline(self, file: str, key: str, table: Table) -> Pipeline:
        stages = convert_table(file, key, {"stages": []} | table, schema.PIPELINE_KEYS)["stages"]
        return Pipeline(file, key, tuple(self.read_paths(file, f"{key}.stages", stages)))

    def _read_define(self, file: str, key: str, name: str, value: Scalar) -> str:
        with report_at(file, key):
            text = self._variables.expand_text(as_text(value))
            if not find_axis_fields([name]):  # otherwise it is checked after substitution
                check_define(name, text)
        return text

    def _read_patterns(
        self, file: str, key: str, extra: Table, permutation: dict[str, str]
    ) -> tuple[tuple[Pattern, ...], tuple[Pattern, ...]]:
        def read_list(name: str, default: list[str]) -> tuple[Pattern, ...]:
            globs = (substitute_axes(g, permutation, escape_glob) for g in extra.get(name, default))
            with report_at(file, f"{key}.{name}"):
                return tuple(self._variables.expand_pattern(file, glob) for glob in globs)

        return read_list("files", ["**"]), read_list("exclude", [])

    def _read_axis(self, file: str, key: str, name: str, raw: object) -> dict[str, SettingsLayer]:
        values = convert_value(file, key, raw, list[Scalar] | dict[str, Table])
        if not values:
            raise create_key_error(file, key, "an axis needs at least one value")
        if isinstance(values, dict):
            return {v: self.read_layer(file, f"{key}.{v}", values[v])[0] for v in values}
        texts = [self._read_define(file, key, name, value) for value in values]
        return {text: SettingsLayer(file, key, {"defines": {name: text}}) for text in texts}

    def _read_skip(self, file: str, key: str, extra: Table, axes: Axes) -> tuple[SkipRule, ...]:
        rules = []
        for index, table in enumerate(extra.get("skip", ())):
            with report_at(file, f"{key}.skip[{index}]"):
                if not table:
                    raise ValueError("an empty rule would skip every permutation")
                rules.append({a: self._read_skip_values(a, v, axes) for a, v in table.items()})
        return tuple(rules)

    def _read_skip_values(
        self, axis: str, raw: Scalar | list[Scalar], axes: Axes
    ) -> frozenset[str]:
        valid = axes.get(axis, self.target_names if axis == "target" else None)
        if valid is None:
            raise ValueError(describe_unknown("axis", axis, [*axes, "target"]))
        scalars = raw if isinstance(raw, list) else [raw]
        values = frozenset(self._variables.expand_text(as_text(value)) for value in scalars)
        for value in sorted(values.difference(valid)):
            raise ValueError(describe_unknown(f"{axis} value", value, valid))
        return values


def escape_glob(path: str) -> str:
    return re.sub(r"[*?[]", r"[\g<0>]", path)
