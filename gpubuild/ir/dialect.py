"""The format-specific half of the builder. `Builder` documents each operation and checks types."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from gpubuild.ir import gpu
from gpubuild.ir.function import Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import Semantics
from gpubuild.ir.types import Type
from gpubuild.ir.values import Value

if TYPE_CHECKING:
    from gpubuild.ir.builder import Builder
    from gpubuild.ir.builder.arithmetic import ArithmeticBuilder

ATOMIC_OPERATIONS = ("add", "sub", "min", "max", "and", "or", "xor", "exchange")


class TextureRequest(NamedTuple):
    """The arguments of `Builder.sample`, or of `Builder.gather` if `component` is set."""

    texture: Value
    coordinate: Value
    sampler: Value | None
    reference: Value | float | None
    offset: Sequence[int] | None
    lod: Value | float | None = None
    bias: Value | float | None = None
    component: int | None = None


class Dialect(ABC):
    """Builds the GPU vocabulary for one kind of module. Each module has its own instance."""

    name: ClassVar[str]
    has_signless_integers: ClassVar[bool]
    _semantics: Semantics | None = None

    def get_semantics(self, module: Module) -> Semantics:
        self._semantics = self._semantics or self._create_semantics(module)
        return self._semantics

    def create_unsupported_error(self, operations: str) -> TypeError:
        return TypeError(f"the builder cannot create {operations} in {self.name}")

    def read_texture(self, builder: Builder, request: TextureRequest) -> Instruction:
        raise self.create_unsupported_error("samples or gathers")

    def discard(self, builder: Builder, condition: Value) -> None:
        raise self.create_unsupported_error("discards")

    def block_start(self, builder: Builder, pointer: Value, type: Type) -> Value:
        raise self.create_unsupported_error("block loads or stores")

    def block_load(self, builder: Builder, pointer: Value, type: Type) -> Value:
        raise self.create_unsupported_error("block loads or stores")

    def block_store(self, builder: Builder, pointer: Value, value: Value) -> None:
        raise self.create_unsupported_error("block loads or stores")

    @abstractmethod
    def _create_semantics(self, module: Module) -> Semantics: ...
    @abstractmethod
    def check_callee(self, callee: str) -> None: ...
    @abstractmethod
    def math(
        self, builder: ArithmeticBuilder, kind: type[Instruction], *operands: Value
    ) -> Instruction: ...
    @abstractmethod
    def construct(
        self, builder: ArithmeticBuilder, type: Type, members: list[Value]
    ) -> Instruction: ...
    @abstractmethod
    def atomic(self, builder: Builder, operation: str, pointer: Value, value: Value) -> Value: ...
    @abstractmethod
    def compare_exchange(
        self, builder: Builder, pointer: Value, expected: Value, value: Value
    ) -> Value: ...
    @abstractmethod
    def work_item_id(
        self, builder: Builder, kind: type[gpu.WorkItemId], dimension: int
    ) -> Value: ...
    @abstractmethod
    def is_full_workgroup(self, builder: Builder) -> Value: ...
    @abstractmethod
    def shared_variable(self, builder: Builder, type: Type) -> Value: ...
    @abstractmethod
    def load_shared(self, builder: Builder, pointer: Value) -> Instruction: ...
    @abstractmethod
    def store_shared(
        self, builder: Builder, value: Value, pointer: Value, atomic: bool
    ) -> None: ...
    @abstractmethod
    def barrier(self, builder: Builder, like: Sequence[Instruction]) -> None: ...
    @abstractmethod
    def fence(self, builder: Builder) -> None: ...
