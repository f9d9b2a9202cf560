"""Traverses and rewrites the references between types, constants and global variables."""

from collections.abc import Container, Iterable, Mapping, Set
from typing import TYPE_CHECKING

from gpubuild.ir import types
from gpubuild.ir.function import DEBUG_SETS, Block, Function, Instruction
from gpubuild.ir.types import Decoration, Node
from gpubuild.ir.values import Aggregate, Argument, Global, Value, Variable

if TYPE_CHECKING:
    from gpubuild.ir.module import Directive, Module

_CODE = (Instruction, Block, Argument, Function)
_DEBUG_INFO_NONE = 0


def list_references(node: Node) -> list[Node]:
    """Return the types and values that the declaration of `node` refers to."""
    references: list[Node] = [node.type] if isinstance(node, Value) else []
    match node:
        case Global() | types.OpaqueType():
            references += node.operands
        case Aggregate():
            references += node.elements
        case Variable(initializer=Value() as initializer):
            references.append(initializer)
        case types.PointerType():
            references.append(node.pointee)
        case types.ArrayType():
            references += filter(None, [node.element, node.length])
        case types.VectorType():
            references.append(node.element)
        case types.StructType():
            references += node.members
        case types.FunctionType():
            references += node.result, *node.parameters
    for decoration in node.decorations:
        references += decoration.operands
    return references


def sort_declarations(roots: Iterable[Node], exclude: Container[Node] = ()) -> list[Node]:
    """Return the declarations reachable from `roots`, each after those that it refers to.

    Code and the nodes in `exclude` are omitted. A cycle, which must pass through a pointer, is cut
    at an arbitrary edge.
    """
    order: list[Node] = []
    visited: set[Node] = set()
    stack = [
        (node, False) for node in reversed(dict.fromkeys(roots)) if not isinstance(node, _CODE)
    ]
    while stack:
        node, is_finished = stack.pop()
        if is_finished:
            order.append(node)
        elif not (node in visited or node in exclude or isinstance(node, _CODE)):
            visited.add(node)
            stack.append((node, True))
            stack += [(item, False) for item in list_references(node) if item not in visited]
    return order


def substitute[T: (Decoration, Directive)](owner: T, replacements: Mapping[Value, Value]) -> T:
    """Return `owner` with `replacements` applied to its operands."""
    return owner._replace(operands=tuple(replacements.get(x, x) for x in owner.operands))


def replace_references(node: Node, replacements: Mapping[Value, Value]) -> None:
    """Apply `replacements` to the values that the declaration of `node` refers to."""
    if replacements.keys().isdisjoint(list_references(node)):
        return
    node.decorations = tuple(substitute(item, replacements) for item in node.decorations)
    match node:
        case Global() | types.OpaqueType():
            node.operands = tuple(replacements.get(value, value) for value in node.operands)
        case Aggregate():
            node._elements = tuple(replacements.get(value, value) for value in node.elements)
        case Variable(initializer=Value() as initializer):
            node.initializer = replacements.get(initializer, initializer)
        case types.ArrayType(length=Value() as length):
            node.length = replacements.get(length, length)


def drop_debug_references(module: Module, removed: Set[Node]) -> None:
    """Make the debug information that describes the `removed` globals describe nothing."""
    placeholder = None
    for node in module.globals:
        if isinstance(node, Global) and node.spelling.startswith(DEBUG_SETS):
            spelling = f"{node.spelling.rpartition('.')[0]}.{_DEBUG_INFO_NONE}"
            placeholder = placeholder or Global(types.VOID, spelling, ())
            replace_references(node, {x: placeholder for x in node.operands if x in removed})
    for value in removed:
        for user in value.users if isinstance(value, Value) else ():
            if user.is_debug_info:
                user.erase()
