"""Merges settings layers: tables merge, `include` and `args` append, and other values replace."""

from collections.abc import Iterable

from gpubuild.config.schema import Settings, SettingsLayer, Table

_APPENDED = ("include", "args")


def merge(layers: Iterable[SettingsLayer]) -> Settings:
    merged: Table = {}
    for layer in layers:
        for name, value in layer.settings.items():
            if name in _APPENDED:
                merged[name] = merged.get(name, []) + value
            else:
                merged[name] = _merge_tables(merged.get(name), value, depth=2)
    return Settings(**merged)


def _merge_tables(old: object, new: object, depth: int) -> object:
    if not (depth and isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merge_tables(old.get(key), new[key], depth - 1) for key in new}


def flatten(settings: Table) -> Table:
    """Return each leaf value by its dotted key, such as `passes.round-trip.enabled`."""
    leaves: Table = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            leaves |= {f"{name}.{key}": leaf for key, leaf in flatten(value).items()}
        else:
            leaves[name] = value
    return leaves


def find_origins(layers: Iterable[SettingsLayer]) -> dict[str, list[SettingsLayer]]:
    """Return, for each dotted key that a layer sets, the layers that determine its value."""
    layers_by_key: dict[str, list[SettingsLayer]] = {}
    for layer in layers:
        for key in flatten(layer.settings):
            previous = layers_by_key.get(key, []) if key in _APPENDED else []
            layers_by_key[key] = [*previous, layer]
    return layers_by_key
