"""Modules and their declarations."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from gpubuild.ir import declarations
from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.types import Node, PointerType
from gpubuild.ir.values import Global, SpecConstant, Value, Variable

if TYPE_CHECKING:
    from gpubuild.ir.dialect import Dialect
    from gpubuild.ir.interface import ModuleInterface
    from gpubuild.ir.semantics import Semantics


class UnsupportedModuleError(Exception):
    """A module is malformed, or uses a feature that the codec does not support."""


class EntryPoint(Node):
    """An entry point `name` that runs `function` and lists the variables `interface`.

    `model` is SPIR-V's execution model, such as "Fragment" or "GLCompute". The writer adds to
    `interface` the variables that the code uses.
    """

    def __init__(
        self, name: str, model: str, function: Function, interface: tuple[Variable, ...]
    ) -> None:
        self.name, self.model, self.function, self.interface = name, model, function, interface


class Directive(NamedTuple):
    """A module-level instruction with no result: the memory model, an execution mode or source."""

    spelling: str
    operands: tuple[Value, ...]


class Module:
    """A shader module in `dialect`, of SPIR-V `version`.

    `globals` lists types, constants and variables in declaration order. The writer also declares
    whatever else the code uses, and the capabilities and extensions that it requires.
    """

    def __init__(self, dialect: Dialect, version: tuple[int, int] = (1, 0)) -> None:
        self.dialect, self.version = dialect, version
        self.llvm: list[str | Function] = []  # the LLVM text that it was read from, in order
        self.capabilities: list[str] = []
        self.extensions: list[str] = []
        self.directives: list[Directive] = []
        self.entry_points: list[EntryPoint] = []
        self.globals: list[Node] = []
        self.functions: list[Function] = []
        self._revision = 0
        self._previous_globals: set[Node] = set()
        self._undeclared: tuple[Node, ...] = ()

    @overload
    def find[T: Instruction](self, *kinds: type[T]) -> list[T]: ...
    @overload
    def find(self, *kinds: type[Instruction] | str) -> list[Instruction]: ...
    def find(self, *kinds: type[Instruction] | str) -> list[Any]:
        """Return the result of `Function.find(*kinds)` for every function, concatenated."""
        return [item for function in self.functions for item in function.find(*kinds)]

    def find_variables(self, *storage_classes: str) -> list[Variable]:
        """Return the variables in `globals` that are in one of `storage_classes`."""
        return [
            node
            for node in self.globals
            if isinstance(node, Variable) and isinstance(node.type, PointerType)
            if node.type.storage in storage_classes
        ]

    @property
    def semantics(self) -> Semantics:
        """What this module's operations mean to an analysis."""
        return self.dialect.get_semantics(self)

    @property
    def interface(self) -> ModuleInterface:
        """A typed, editable view of the resources, inputs, outputs and specialization constants."""
        from gpubuild.ir.interface import ModuleInterface  # few passes need it

        return ModuleInterface(self)

    def replace_globals(self, replacements: Mapping[Value, Value]) -> None:
        """Replace each key of `replacements` with its value, wherever the module refers to it.

        That covers instructions, other constants, array lengths, initializers, decorations and
        execution modes. The keys stay in `globals`.
        """
        for old, new in replacements.items():
            old.replace_uses(new, among=old.users)
        for node in self.globals:
            declarations.replace_references(node, replacements)
        self.directives = [declarations.substitute(d, replacements) for d in self.directives]

    def update_globals(self) -> None:
        """Append to `globals` the variables and specialization constants that only code refers to.

        The pass manager calls this after a pass that edits the module. Raises `ValueError` for one
        that was removed from `globals` but is still used.
        """
        declared = set(self.globals)
        removed = self._previous_globals - declared
        declarations.drop_debug_references(self, removed)
        roots: list[Node] = [*self.globals, *(function.type for function in self.functions)]
        roots += (operand for directive in self.directives for operand in directive.operands)
        roots += (v for entry in self.entry_points for v in entry.interface if v not in removed)
        for instruction in (item for function in self.functions for item in function.instructions):
            roots += instruction.type, *instruction.operands
        undeclared = [n for n in declarations.sort_declarations(roots) if n not in declared]
        for node in undeclared:
            if isinstance(node, Variable | SpecConstant) and not node.llvm:
                if node in removed:
                    raise ValueError(f"{node} was removed from module.globals, but is still used")
                self.globals.append(node)
        self.record_globals(undeclared)

    def record_globals(self, undeclared: Iterable[Node] = ()) -> None:
        """Take `globals` as the baseline of `update_globals`. A codec calls this after reading.

        `undeclared` are other types and values, whose edits `fingerprint` must also detect.
        """
        self._undeclared = tuple(undeclared)
        self._previous_globals = {n for n in self.globals if isinstance(n, Variable | Global)}
        for node in self._previous_globals:
            if isinstance(node, Global):
                node.module = self

    def touch(self) -> None:
        """Mark the module as edited, so that it is encoded again even if nothing changed."""
        self._revision += 1

    def fingerprint(self) -> list[object]:
        """Return a snapshot that compares unequal after any edit of the module's objects."""
        nodes: list[object] = [self, *self.entry_points, *self.globals, *self._undeclared]
        for function in self.functions:
            nodes += function, *function.arguments, *function.blocks, *function.instructions
        fields = [value for node in nodes for value in vars(node).values()]
        return [nodes, [value.copy() if type(value) is list else value for value in fields]]
