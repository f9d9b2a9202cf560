"""Reduces reflection data to what a pipeline layout and the adjacent stages depend on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from hashlib import sha256

from gpubuild.reflection import model

type Interface = dict[str, str]

_MAX_STRUCT_TEXT = 400  # characters; shared nested structs would otherwise expand exponentially


def get_interface(reflection: model.Reflection) -> Interface:
    """Return the bindings, push constants, locations and kernel arguments of `reflection`.

    Each key identifies one slot, such as "set 0 binding 1" or "input location 2", and its value
    describes the type and memory layout there. Two results compare equal regardless of names, ids
    and declaration order. In a module with several entry points each key starts with the stage and
    the entry point's name.
    """
    formatter = _TypeFormatter(reflection.structs)
    slots = defaultdict[str, set[str]](set)  # several variables may alias one binding
    for entry in reflection.entry_points:
        prefix = f"{entry.stage} {entry.name}: " if len(reflection.entry_points) > 1 else ""
        slots[prefix + "stage"].add(entry.stage)
        for key, qualifiers, type in _list_slots(entry):
            slots[prefix + key].add(" ".join([*qualifiers, formatter.format_with_pointees(type)]))
    return {key: " | ".join(sorted(texts)) for key, texts in sorted(slots.items())}


def _list_slots(entry: model.EntryPoint) -> Iterator[tuple[str, Sequence[str], model.Type]]:
    for binding in entry.bindings:
        qualifiers: list[str] = [binding.descriptor_type]
        if binding.input_attachment_index is not None:
            qualifiers.append(str(binding.input_attachment_index))
        yield f"set {binding.set} binding {binding.binding}", qualifiers, binding.type
    yield from (("push constants", (), block.type) for block in entry.push_constants)
    yield from (("shader record", (), block.type) for block in entry.shader_records)
    for direction, varyings in ("input", entry.inputs), ("output", entry.outputs):
        for varying in varyings:
            key = "block" if varying.location is None else f"location {varying.location}"
            key += f" component {varying.component}" if varying.component else ""
            key += f" index {varying.index}" if varying.index else ""
            yield f"{direction} {key}", varying.qualifiers, varying.type
    for index, argument in enumerate(entry.arguments):
        yield f"argument {index}", (argument.address_space,), argument.type


class _TypeFormatter:
    """Formats types by structure. It never recurses through a struct, so nesting is unlimited."""

    def __init__(self, structs: Sequence[model.StructLayout]) -> None:
        self._structs = structs
        self._texts: dict[int, str] = {}
        nested = {
            index: [inner for inner, is_pointee in self._find_structs(index) if not is_pointee]
            for index in range(len(structs))
        }
        for index in TopologicalSorter(nested).static_order():
            self._texts[index] = self._format_struct(structs[index].members)

    def format_with_pointees(self, type: model.Type) -> str:
        """Return the text of `type`, then that of each struct that its pointers can reach."""
        reached, pending = set(), list(_find_struct(type))
        while pending:
            if (reference := pending.pop()) not in reached:
                reached.add(reference)
                pending += self._find_structs(reference[0])
        pointees = {self._texts[index] for index, is_pointee in reached if is_pointee}
        return ", pointee ".join([self._format(type), *sorted(pointees)])

    def _find_structs(self, index: int) -> list[tuple[int, bool]]:
        return [
            item for member in self._structs[index].members for item in _find_struct(member.type)
        ]

    def _format_struct(self, members: Sequence[model.Member]) -> str:
        # Slang wraps arrays and matrices in a struct of one member, which has the same layout.
        if len(members) == 1 and not members[0].offset and members[0].location is None:
            return self._format(members[0].type)
        text = ", ".join(
            ("" if member.offset is None else f"{member.offset}: ")
            + ("" if member.location is None else f"location {member.location}: ")
            + self._format(member.type)
            for member in members
        )
        if len(text) > _MAX_STRUCT_TEXT:
            text = f"{len(members)} members, digest {sha256(text.encode()).hexdigest()[:16]}"
        return f"{{{text}}}"

    def _format(self, type: model.Type, is_pointee: bool = False) -> str:
        match type:
            case model.Scalar():
                return type.scalar
            case model.Vector():
                return f"{type.scalar}x{type.count}"
            case model.Matrix():
                order = " row_major" if type.row_major else ""
                return f"{type.scalar}x{type.columns}x{type.rows}{order}{_format_stride(type)}"
            case model.Array():
                element = self._format(type.element, is_pointee)
                return f"{element}[{type.count or ''}{_format_stride(type)}]"
            case model.Pointer():
                return f"pointer({self._format(type.pointee, True)}{_format_stride(type)})"
            case model.StructRef():
                return "struct" if is_pointee else self._texts[type.index]
            case model.Image():  # `depth` is a hint, on which compilers disagree
                flags = "arrayed" * type.arrayed, "multisampled" * type.multisampled, type.format
                return " ".join(filter(None, [type.dimension, type.scalar, *flags]))
            case model.Opaque():
                return type.name


def _format_stride(type: model.Matrix | model.Array | model.Pointer) -> str:
    return f" stride {type.stride}" if type.stride else ""


def _find_struct(type: model.Type) -> Iterator[tuple[int, bool]]:
    """Yield the index of the struct within `type`, if any, and whether it is behind a pointer."""
    is_pointee = False
    while isinstance(type, model.Array | model.Pointer):
        is_pointee |= isinstance(type, model.Pointer)
        type = type.element if isinstance(type, model.Array) else type.pointee
    if isinstance(type, model.StructRef):
        yield type.index, is_pointee
