"""The names, numbers, operand layouts and requirements of SPIR-V, from `grammar.json`.

A layout is a list of operand kinds: "id", "word", "text", "rest", a pair such as "id,word", or the
name of an enumeration, whose enumerants may take parameters. A trailing "*" repeats the kind.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from gpubuild.ir.module import UnsupportedModuleError

with open(os.path.join(os.path.dirname(__file__), "grammar.json"), "rb") as _file:
    _TABLE = msgspec.json.decode(_file.read())

GLSL_SET = "GLSL.std.450"
PLAIN_KINDS = frozenset(["id", "word", "text", "rest"])  # every other kind is an enumeration


class Opcode(NamedTuple):
    """One instruction of the grammar. `layout` omits the result type and the result id."""

    name: str
    number: int
    has_type: bool
    has_result: bool
    layout: list[str]
    has_only_ids: bool


class Requirement(NamedTuple):
    """What a module must declare in order to use an opcode or an enumerant."""

    capabilities: tuple[str, ...]  # alternatives; for a capability, those that it implies
    extensions: tuple[str, ...]  # alternatives


def _parse_opcode(number: str, name: str, layout: str) -> Opcode:
    kinds = layout.split()
    has_type, has_result = "type" in kinds, "result" in kinds
    operands = kinds[has_type + has_result :]
    has_only_ids = {"id", "id*"}.issuperset(operands)
    return Opcode(name, int(number), has_type, has_result, operands, has_only_ids)


OPCODES = {int(number): _parse_opcode(number, *row[:2]) for number, row in _TABLE["Op"].items()}
BY_NAME = {opcode.name: opcode for opcode in OPCODES.values()}
GLSL_NAMES: dict[int, str] = {int(number): row[0] for number, row in _TABLE[GLSL_SET].items()}
GLSL_NUMBERS = {name: number for number, name in GLSL_NAMES.items()}


def find_name(kind: str, value: int) -> str | None:
    """Return the name of enumerant `value` of enumeration `kind`, or None if it is unknown."""
    row = _TABLE[kind].get(str(value))
    return row[0] if row else None


def get_name(kind: str, value: int) -> str:
    """Like `find_name`, but raise `UnsupportedModuleError` for an unknown enumerant."""
    if (name := find_name(kind, value)) is None:
        raise UnsupportedModuleError(f"it uses the unknown {kind} {value}")
    return name


@cache
def _get_numbers(kind: str) -> dict[str, int]:
    return {row[0]: int(value) for value, row in _TABLE[kind].items()}


def get_number(kind: str, name: str) -> int:
    """Return the value of enumerant `name` of enumeration `kind`."""
    if (number := _get_numbers(kind).get(name)) is None:
        raise ValueError(f"SPIR-V has no {kind} named {name!r}")
    return number


def split_mask(kind: str, value: int) -> list[int]:
    """Return the enumerants in `value`: each set bit if `kind` is a mask, or else `value`."""
    if kind not in _TABLE["about"]["masks"]:
        return [value]
    return [1 << bit for bit in range(value.bit_length()) if value >> bit & 1]


@cache
def get_parameters(kind: str, value: int) -> tuple[str, ...]:
    """Return the layout of the operands that follow the enumerant or mask `value`."""
    if not any(row[1] for row in _TABLE[kind].values()):
        return ()  # so an unknown vendor built-in or image format is preserved
    layouts = []
    for enumerant in split_mask(kind, value):
        get_name(kind, enumerant)
        layouts += _TABLE[kind][str(enumerant)][1].split()
    return tuple(layouts)


def split_operands(layout: Sequence[str], words: Sequence[int]) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each operand in `words`, which follow `layout`."""
    pending = list(reversed(layout))
    start = 0
    while start < len(words):
        if not pending:
            raise UnsupportedModuleError("an instruction has more operands than the grammar allows")
        kind = pending.pop()
        end = start + 1
        if kind in ("word*", "rest"):
            kind, end = "rest", len(words)
        elif kind.endswith("*"):
            pending += [kind, *kind[:-1].split(",")[::-1]]
            continue
        elif kind == "text":
            while end < len(words) and words[end - 1] >> 24:  # the last word ends with a null
                end += 1
        elif kind not in PLAIN_KINDS:
            pending += get_parameters(kind, words[start])[::-1]
        yield kind, start, end
        start = end


@cache
def get_requirement(kind: str, value: int, version: tuple[int, int]) -> Requirement:
    """Return what a module of SPIR-V `version` must declare to use enumerant `value` of `kind`.

    `kind` is an enumeration, "Op" for an opcode, or `GLSL_SET`.
    """
    _, _, capabilities, *rest = _TABLE[kind].get(str(value), ("", "", ""))
    extensions, core_version = rest or ("", "")
    is_core = core_version and core_version <= "{}.{}".format(*version)
    return Requirement(tuple(capabilities.split()), () if is_core else tuple(extensions.split()))


@cache
def get_implied_capabilities(capability: str) -> frozenset[str]:
    """Return `capability` and every capability that declaring it declares implicitly."""
    parents = _TABLE["Capability"][str(get_number("Capability", capability))][2].split()
    return frozenset([capability]).union(*map(get_implied_capabilities, parents))
