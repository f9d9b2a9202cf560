"""What a module's operations mean to an analysis, independently of the module's format."""

from abc import ABC, abstractmethod
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from gpubuild.ir.function import Function, Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.types import PointerType
from gpubuild.ir.values import Value

_IMPURE_OPS = {
    "call", "load", "store", "alloca", "phi", "br", "switch", "ret", "unreachable", "fence",
    "atomicrmw", "cmpxchg",
}  # fmt: skip
_POINTER_DERIVATIONS = {
    "getelementptr", "bitcast", "addrspacecast", "spirv.CopyObject", "spirv.AccessChain",
    "spirv.InBoundsAccessChain", "spirv.PtrAccessChain",
}  # fmt: skip


class Scope(IntEnum):
    """The set of invocations over which something is uniform. A wider scope compares as greater."""

    VARYING = 0
    SUBGROUP = 1
    WORKGROUP = 2
    DISPATCH = 3


class Effect(Enum):
    """What an instruction's result depends on, and which side effects it has."""

    NONE = auto()  # depends only on its operands; may be moved, repeated or removed
    CONSTANT = auto()  # reads immutable state: an id, an input or a push constant
    READ = auto()  # reads memory or an image
    VOTE = auto()  # has one result for the subgroup, like a ballot or a reduction
    SHUFFLE = auto()  # returns the value of the lane that its last operands select
    COLLECTIVE = auto()  # has one result for the workgroup
    OTHER = auto()


class Input(NamedTuple):
    """A built-in input value: a value that is uniform in `scope`, plus the invocation id `id`."""

    scope: Scope
    id: str = ""  # "x", "y" or "z" of the local id, its linear "index", or the "lane"


class Launch(NamedTuple):
    """What the module declares about how an entry point is dispatched."""

    size: tuple[int | None, ...] = (None, None, None)  # of a workgroup
    subgroup_size: int | None = None
    is_linear: bool = True  # invocations are assigned to subgroups in order, X first
    may_be_partial: bool = False  # the last workgroup may be smaller


class SharedMemory(NamedTuple):
    """An entry point's use of workgroup memory."""

    size: int | None  # in bytes; None if a specialization constant sets it
    is_explicit: bool  # the shader assigns the addresses itself


LOCAL_ID = tuple(Input(Scope.DISPATCH, axis) for axis in "xyz")
GLOBAL_ID = tuple(Input(Scope.WORKGROUP, axis) for axis in "xyz")
LOCAL_INDEX = (Input(Scope.DISPATCH, "index"),)
LANE = (Input(Scope.DISPATCH, "lane"),)
PER_SUBGROUP, PER_WORKGROUP, PER_DISPATCH = ((Input(scope),) for scope in list(Scope)[1:])


def origin(pointer: Value) -> Value:
    """Return the variable, argument or other pointer from which `pointer` is derived."""
    while (
        isinstance(pointer, Instruction)
        and (pointer.callee or pointer.op) in _POINTER_DERIVATIONS
        and isinstance(pointer.operands[0].type, PointerType)
    ):
        pointer = pointer.operands[0]
    return pointer


class Semantics(ABC):
    """Answers queries about the operations of `module`. Get it from `module.semantics`."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def effect(self, instruction: Instruction) -> Effect:
        """Return the `Effect` of `instruction`."""
        if instruction.op == "load":
            return self._load_effect(instruction)
        if isinstance(instruction.callee, str) and instruction.callee:
            return self._call_effect(instruction, instruction.callee)
        return Effect.OTHER if instruction.op in _IMPURE_OPS else Effect.NONE

    def is_repeatable(self, instruction: Instruction) -> bool:
        """Return True if `instruction` may be recomputed wherever its operands are available."""
        return self.effect(instruction) in (Effect.NONE, Effect.CONSTANT)

    @abstractmethod
    def _load_effect(self, load: Instruction) -> Effect: ...

    @abstractmethod
    def _call_effect(self, call: Instruction, callee: str) -> Effect: ...

    @abstractmethod
    def launch(self, function: Function) -> Launch | None:
        """Return the `Launch` of `function`, or None if it is not an entry point."""

    @abstractmethod
    def inputs(self, value: Value) -> tuple[Input, ...] | None:
        """Return an `Input` for each element of `value`, or one for all; None if it is no input."""

    @abstractmethod
    def waits_for_group(self, barrier: Instruction) -> bool:
        """Return True if `barrier` waits for the workgroup, and False if only for the subgroup."""

    @abstractmethod
    def needs_derivatives(self, read: Instruction) -> bool:
        """Return True if the sample or gather `read` computes its level of detail implicitly."""

    @abstractmethod
    def keeps_denormals(self, operation: Instruction) -> bool:
        """Return True if `operation` preserves denormals. In LLVM that is the default."""

    @abstractmethod
    def may_meet_nan(self, operation: Instruction) -> bool:
        """Return False if the module guarantees that no operand of `operation` is a NaN."""

    @abstractmethod
    def alignment(self, access: Instruction) -> int:
        """Return the guaranteed alignment of a load or store `access` in bytes; 0 if it is volatile
        or atomic.
        """

    @abstractmethod
    def shared_memory(self, function: Function) -> SharedMemory:
        """Return the workgroup memory that the entry point `function` uses."""

    def get_default_shared_size(self, function: Function) -> int | None:
        """Return `shared_memory(function).size` with specialization constants at their defaults."""
        return self.shared_memory(function).size
