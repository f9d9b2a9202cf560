"""Describes a name from a shader's reflection."""

from collections.abc import Iterator

from gpubuild.reflection import Reflection, StructRef


def describe_name(name: str, reflection: Reflection) -> str:
    """Return one line for each resource, variable or member that has this `name`."""
    return "\n".join(dict.fromkeys(_iter_descriptions(name, reflection)))


def _iter_descriptions(name: str, reflection: Reflection) -> Iterator[str]:
    for entry in reflection.entry_points:
        for binding in entry.bindings:
            element = binding.element
            block = reflection.structs[element.index].name if isinstance(element, StructRef) else ""
            if name in (binding.name, block.rpartition(".")[2]):
                kind = binding.descriptor_type.replace("_", " ")
                yield f"{name}: {kind}, set {binding.set}, binding {binding.binding}"
        for block_range in (block for block in entry.push_constants if block.name == name):
            yield f"{name}: push constants, offset {block_range.offset}, size {block_range.size}"
        for direction, varyings in ("input", entry.inputs), ("output", entry.outputs):
            for varying in (varying for varying in varyings if varying.name == name):
                yield f"{name}: {direction}, location {varying.location}"
        for index, argument in enumerate(entry.arguments):
            if argument.name == name:
                yield f"{name}: kernel argument {index}, {argument.declared}"
    for constant in (constant for constant in reflection.spec_constants if constant.name == name):
        yield f"{name}: specialization constant {constant.id}, default {constant.default}"
    for struct in reflection.structs:
        for member in struct.members:
            if member.name == name and member.offset is not None:
                yield f"{struct.name}.{name}: offset {member.offset}, size {member.size}"
