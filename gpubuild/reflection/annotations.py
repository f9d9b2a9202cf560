"""Reads the names and decorations of a SPIR-V module's types and values."""

from collections import defaultdict

from gpubuild import ir

type Decorations = dict[str, int]  # each one's first operand, or 0 if that is not a literal


def index_decorations(node: ir.Type | ir.Value) -> dict[int | None, Decorations]:
    """Return the decorations of `node` by member index, with its own under None."""
    index: dict[int | None, Decorations] = defaultdict(dict)
    for name, operands, member, _ in node.decorations:
        index[member][name] = get_word(operands[0]) if operands else 0
    return index


def get_word(operand: ir.Value) -> int:
    return operand.word if isinstance(operand, ir.Literal) else 0


def get_spec_id(value: ir.Value | None) -> int | None:
    return value.get_decoration("SpecId") if value else None


def sanitize_name(name: str) -> str:
    """Replace the bytes in `name` that are not UTF-8, which the codec keeps but JSON cannot."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
