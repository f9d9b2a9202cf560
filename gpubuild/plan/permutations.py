"""Enumerates the permutations of a source, and orders the settings layers of each."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cache

from gpubuild.config.axes import check_define, find_axis_fields, is_skipped, substitute_axes
from gpubuild.config.schema import Config, Group, Selection, SettingsLayer
from gpubuild.config.tables import report_at
from gpubuild.config.validate import join_key
from gpubuild.plan.job_factory import Variant


class VariantFactory:
    """The only implementation of the settings precedence."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._fields = {
            layer: sorted(fields)
            for layer in config.layers
            if (defines := layer.settings.get("defines"))
            and (fields := find_axis_fields([*defines, *defines.values()]))
        }
        self._substitute = cache(_substitute_defines)  # equal layers must be one object

    def iter_variants(self, group: Group, overrides: Sequence[Selection]) -> Iterator[Variant]:
        """Yield each permutation and target of a source in `group` that `overrides` match."""
        config = self._config
        skip = [rule for selection in (group, *overrides) for rule in selection.skip]
        last = *(override.layer for override in overrides), *config.profile
        for values in itertools.product(*group.axes.values()):
            permutation = dict(zip(group.axes, values, strict=True))
            axis_layers = [group.axes[axis][value] for axis, value in permutation.items()]
            for target in config.selected_targets:
                if skip and is_skipped({"target": target} | permutation, skip):
                    continue
                layers = *config.get_layers(target), group.layer, *axis_layers, *last
                if self._fields:
                    layers = tuple(self._apply_axes(layer, permutation) for layer in layers)
                yield Variant(permutation, target, layers)

    def _apply_axes(self, layer: SettingsLayer, permutation: dict[str, str]) -> SettingsLayer:
        if layer not in self._fields:
            return layer
        values = tuple((a, permutation[a]) for a in self._fields[layer] if a in permutation)
        return self._substitute(layer, values)


def _substitute_defines(layer: SettingsLayer, values: tuple[tuple[str, str], ...]) -> SettingsLayer:
    permutation, defines = dict(values), {}
    for template in layer.settings["defines"].items():
        name, value = (substitute_axes(text, permutation) for text in template)
        with report_at(layer.file, join_key(layer.key, f"defines.{template[0]}")):
            for axis in sorted(find_axis_fields([name])):
                raise ValueError(f"it applies to a shader that has no axis '{axis}'")
            check_define(name, value)
        defines[name] = value
    return SettingsLayer(layer.file, layer.key, layer.settings | {"defines": defines})
