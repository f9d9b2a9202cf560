"""Corrections to the stage inputs and outputs that Slang generates."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpubuild.ir.spirv import (
    Op,
    assemble,
    declare,
    decode_words,
    enums,
    instructions,
)

_Decoration, _Model, _Storage = enums.Decoration, enums.ExecutionModel, enums.StorageClass
_INTERPOLATION_DECORATIONS = (
    _Decoration.NoPerspective, _Decoration.Flat, _Decoration.Centroid, _Decoration.Sample,
)  # fmt: skip
_UNINTERPOLATED_STORAGE = {_Model.Vertex: _Storage.Input, _Model.Fragment: _Storage.Output}


class _Interface(NamedTuple):
    execution_model: int
    variable_ids: list[int]


class _Declarations:
    """The entry points, variables and decorations of a module."""

    def __init__(self, words: list[int]) -> None:
        self.interfaces: list[_Interface] = []
        self.storage_classes: dict[int, int] = {}
        self.decorations: list[slice] = []
        for opcode, start, end in instructions(words):
            if opcode == Op.EntryPoint:
                # The variables follow the name, whose last word is the first that ends in NUL.
                name_end = next(index for index in range(start + 3, end) if not words[index] >> 24)
                self.interfaces.append(_Interface(words[start + 1], words[name_end + 1 : end]))
            elif opcode == Op.Decorate:
                self.decorations.append(slice(start, end))
            elif opcode == Op.Variable:
                self.storage_classes[words[start + 2]] = words[start + 3]
            elif opcode == Op.Function:
                break

    def find_variables(self, interface: _Interface, storage_class: int | None) -> set[int]:
        variable_ids = self.storage_classes.keys() & interface.variable_ids
        return {id for id in variable_ids if self.storage_classes[id] == storage_class}


def fix_interpolation(module: bytes) -> bytes:
    """Remove interpolation decorations where Vulkan forbids them, and declare `sample`.

    One struct may be both the input and the output of a vertex shader. HLSL ignores `centroid` and
    the like where nothing is interpolated, but Slang keeps them.
    """
    words = decode_words(module)
    declarations = _Declarations(words)
    uninterpolated_ids: set[int] = set()
    for interface in declarations.interfaces:
        storage_class = _UNINTERPOLATED_STORAGE.get(interface.execution_model)
        uninterpolated_ids |= declarations.find_variables(interface, storage_class)
    uses_sample_rate = False
    for span in reversed(declarations.decorations):
        _, target_id, decoration, *_ = words[span]
        if decoration in _INTERPOLATION_DECORATIONS and target_id in uninterpolated_ids:
            del words[span]
        elif decoration == _Decoration.Sample:
            uses_sample_rate = True
    module = assemble(words)
    return declare(module, enums.Capability.SampleRateShading) if uses_sample_rate else module


class _RenderTarget(NamedTuple):
    name: str
    location: int  # as Slang assigned it
    semantic_index: int
    location_count: int


def fix_render_target_locations(module: bytes, reflection: bytes, code: str) -> bytes:
    """Move `SV_TargetN` to location N: Slang numbers fragment outputs in declaration order."""
    if b"SV_TARGET" not in reflection or b"semanticIndex" not in reflection:
        return module
    words = decode_words(module)
    declarations = _Declarations(words)
    interfaces = [i for i in declarations.interfaces if i.execution_model == _Model.Fragment]
    entry_points = [e for e in json.loads(reflection)["entryPoints"] if e["stage"] == "fragment"]
    for interface, entry_point in zip(interfaces, entry_points, strict=False):
        variables = [*entry_point.get("parameters", ()), entry_point.get("result", {})]
        targets = [target for variable in variables for target in _walk_targets(variable, 0)]
        output_ids = declarations.find_variables(interface, _Storage.Output)
        spans = [span for span in declarations.decorations if words[span.start + 1] in output_ids]
        is_dual_source = any(words[span.start + 2] == _Decoration.Index for span in spans)
        if not is_dual_source and _has_automatic_locations(targets, code):
            locations = {target.location: target.semantic_index for target in targets}
            for span in spans:
                if words[span.start + 2] == _Decoration.Location:
                    location = words[span.start + 3]
                    words[span.start + 3] = locations.get(location, location)
    return assemble(words)


def _walk_targets(variable: dict[str, Any], base_location: int) -> Iterator[_RenderTarget]:
    for binding in variable.get("bindings") or [variable.get("binding", {})]:
        if binding.get("kind") != "varyingOutput":
            continue
        location = base_location + binding["index"]
        if fields := variable["type"].get("fields"):
            for field in fields:
                yield from _walk_targets(field, location)
        else:
            is_target = variable.get("semanticName") == "SV_TARGET"
            index = variable.get("semanticIndex", 0) if is_target else location
            yield _RenderTarget(variable.get("name", ""), location, index, binding.get("count", 1))


def _has_automatic_locations(targets: list[_RenderTarget], code: str) -> bool:
    """Return False if `vk::location` may have assigned the locations, or the semantics overlap."""
    locations = [t.location + offset for t in targets for offset in range(t.location_count)]
    indices = {t.semantic_index + offset for t in targets for offset in range(t.location_count)}
    attribute = r"(?i)location\s*\([^;,{}]*:\s*SV_Target"
    is_sequential = locations == list(range(len(locations)))
    return is_sequential and len(indices) == len(locations) and not re.search(attribute, code)
