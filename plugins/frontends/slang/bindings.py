"""Copies resource bindings by name between two compilations of one shader."""

import re
from collections import Counter
from collections.abc import Container

from gpubuild.ir.spirv import Op, assemble, decode_string, decode_words, enums, instructions

_BINDING_DECORATIONS = (enums.Decoration.Binding, enums.Decoration.DescriptorSet)
_WGSL_RESOURCE = r"(?m)^@binding\(\d+\) @group\(\d+\)( var(?:<.*?>)? (\w+?)_\d+ :)"


def copy_bindings(source_module: bytes, module: bytes, names: Container[str]) -> bytes:
    """Give the resources `names` of `module` the set and binding that `source_module` has."""
    source_words, words = decode_words(source_module), decode_words(module)
    source_indices = _index_binding_operands(source_words)
    for key, index in _index_binding_operands(words).items():
        if key[0] in names and key in source_indices:
            words[index] = source_words[source_indices[key]]
    return assemble(words)


def copy_bindings_to_wgsl(source_module: bytes, wgsl: bytes) -> bytes:
    """Give each resource in `wgsl` the set and binding that `source_module` has."""
    words = decode_words(source_module)
    # WGSL spells the members of a parameter block with underscores.
    operands = {
        (name.replace(".", "_"), decoration): words[index]
        for (name, decoration, _), index in _index_binding_operands(words).items()
    }

    def rebind(match: re.Match[str]) -> str:
        binding, group = (operands.get((match[2], each)) for each in _BINDING_DECORATIONS)
        return match[0] if binding is None else f"@binding({binding}) @group({group}){match[1]}"

    return re.sub(_WGSL_RESOURCE, rebind, wgsl.decode()).encode()


def _index_binding_operands(words: list[int]) -> dict[tuple[str, int, int], int]:
    """Map a resource's name, a decoration and its occurrence number to the operand's index."""
    names: dict[int, str] = {}
    indices: dict[tuple[str, int, int], int] = {}
    occurrences = Counter[tuple[str, int]]()  # a byte-address buffer has one alias for each type
    for opcode, start, end in instructions(words):
        if opcode == Op.Name:
            names[words[start + 1]] = decode_string(words[start + 2 : end])
        elif opcode == Op.Decorate and words[start + 2] in _BINDING_DECORATIONS:
            key = names.get(words[start + 1], ""), words[start + 2]
            indices[*key, occurrences[key]] = start + 3
            occurrences[key] += 1
    return indices
