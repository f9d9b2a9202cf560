"""Inserts instructions and structured control flow at one point of a function."""

from collections.abc import Mapping, Sequence

from gpubuild.ir import gpu
from gpubuild.ir.builder import checks
from gpubuild.ir.builder.arithmetic import ArithmeticBuilder
from gpubuild.ir.builder.checks import Number
from gpubuild.ir.dialect import ATOMIC_OPERATIONS, TextureRequest
from gpubuild.ir.function import Block, Instruction, Merge
from gpubuild.ir.types import BOOL, U32, VOID, PointerType, Type
from gpubuild.ir.values import Constant, Value, constant

_READ_ONLY_STORAGE = ("Input", "PushConstant", "UniformConstant")


class Builder(ArithmeticBuilder):
    """Inserts code before the instruction `anchor`. Create one with `before` or `after`.

    Each method checks its operands, and raises `TypeError` if their types do not fit. New
    instructions get the source `location`, and are `exact` if the builder is.
    """

    # Memory

    def variable(self, type: Type) -> Instruction:
        """Declare a local variable of `type`, and return a pointer to it."""
        variable = Instruction("alloca", PointerType(type, "Function"))
        entry = self.block.function.blocks[0]
        entry.insert(variable, before=entry.first)
        return variable

    def element(self, array: Value, *indices: Value | int) -> Instruction:
        """Return a pointer to the nested member at `indices`, given the pointer `array`.

        An index into a struct must be a constant.
        """
        member = checks.get_pointee(array)
        values = [index if isinstance(index, Value) else constant(U32, index) for index in indices]
        for index in values:
            if not index.type.is_int or index.type.scalar is not index.type or index.type is BOOL:
                raise TypeError(f"an index must be an integer scalar, not {index.type}")
            number = index.bits if isinstance(index, Constant) else None
            member = checks.get_member_type(member, number)
        assert isinstance(array.type, PointerType)
        pointer = PointerType(member, array.type.storage)
        return self.insert(
            Instruction("getelementptr", pointer, [array, constant(U32, 0), *values])
        )

    def load(self, pointer: Value, type: Type | None = None) -> Instruction:
        """Return the value at `pointer`. An opaque pointer from LLVM requires its `type`."""
        if type is None or _is_typed_pointer(pointer):
            pointee = checks.get_pointee(pointer)
            self._coerce_exactly(pointee, Value(type or pointee))
            type = type or pointee
        return self.insert(Instruction("load", type, [pointer]))

    def store(self, value: Number, pointer: Value) -> Instruction:
        """Store `value` at `pointer`, and return the store."""
        stored = self._coerce_stored(value, pointer)
        return self.insert(Instruction("store", VOID, [stored, pointer]))

    def atomic(self, operation: str, pointer: Value, value: Number) -> Value:
        """Atomically combine `value` with the scalar at `pointer`, and return the previous scalar.

        `operation` is add, sub, min, max, and, or, xor or exchange. The access is relaxed, and
        atomic among all invocations that share the memory.
        """
        if operation not in ATOMIC_OPERATIONS:
            raise ValueError(f"'{operation}' is not one of {', '.join(ATOMIC_OPERATIONS)}")
        operand = self._coerce_atomic(value, pointer)
        if operand.type.is_float and operation not in ("add", "min", "max", "exchange"):
            raise TypeError(f"an atomic {operation} requires an integer, not {operand.type}")
        return self._dialect.atomic(self, operation, pointer, operand)

    def compare_exchange(self, pointer: Value, expected: Number, value: Number) -> Value:
        """Atomically store `value` at `pointer` if it holds `expected`. Returns what it held."""
        operand = self._coerce_atomic(value, pointer)
        if operand.type.is_float:
            raise TypeError(f"compare_exchange requires an integer, not {operand.type}")
        comparator = self._coerce_exactly(operand.type, expected)
        return self._dialect.compare_exchange(self, pointer, comparator, operand)

    def _coerce_stored(self, value: Number, pointer: Value) -> Value:
        if isinstance(pointer.type, PointerType) and pointer.type.storage in _READ_ONLY_STORAGE:
            raise TypeError(f"cannot store through a {pointer.type}, which is read-only")
        if isinstance(value, Value) and not _is_typed_pointer(pointer):
            return value
        return self._coerce_exactly(checks.get_pointee(pointer), value)

    def _coerce_atomic(self, value: Number, pointer: Value) -> Value:
        operand = self._coerce_stored(value, pointer)
        if operand.type.width < 16 or operand.type.scalar is not operand.type:
            raise TypeError(f"an atomic operation requires a numeric scalar, not {operand.type}")
        return operand

    # Textures and fragments

    def sample(
        self,
        texture: Value,
        coordinate: Value,
        *,
        sampler: Value | None = None,
        lod: Number | None = None,
        bias: Number | None = None,
        reference: Number | None = None,
        offset: Sequence[int] | None = None,
    ) -> Instruction:
        """Sample `texture` at `coordinate`, and return a four-element vector. Vulkan only.

        `texture` is a combined image sampler, or an image if `sampler` is given; each may be a
        value or a pointer to one. `lod` is an explicit level of detail, which is required outside
        fragment shaders; `bias` shifts the implicit one. With a depth `reference` the result is the
        scalar result of the comparison. `offset` is a constant offset in texels.
        """
        request = TextureRequest(texture, coordinate, sampler, reference, offset, lod, bias)
        return self._dialect.read_texture(self, request)

    def gather(
        self,
        texture: Value,
        coordinate: Value,
        component: int = 0,
        *,
        sampler: Value | None = None,
        reference: Number | None = None,
        offset: Sequence[int] | None = None,
    ) -> Instruction:
        """Return channel `component` of the four texels of `texture` around `coordinate`.

        With a depth `reference` the result is four comparisons. `sampler` and `offset` are as for
        `sample`. Vulkan only.
        """
        request = TextureRequest(
            texture, coordinate, sampler, reference, offset, component=component
        )
        return self._dialect.read_texture(self, request)

    def discard(self, condition: Value | None = None) -> None:
        """Discard the fragment if `condition` is true, or unconditionally if it is None."""
        condition = constant(BOOL, True) if condition is None else condition
        self._dialect.discard(self, checks.check_condition(condition))

    # Invocations

    def work_item_id(self, kind: type[gpu.WorkItemId], dimension: int) -> Value:
        """Return `dimension` of the id `kind`, as a U32: `gpu.GlobalId`, `LocalId` or `GroupId`."""
        if kind not in gpu.WorkItemId.__subclasses__() or dimension not in range(3):
            raise ValueError(f"there is no id {kind.__name__} with the dimension {dimension}")
        return self._dialect.work_item_id(self, kind, dimension)

    def is_full_workgroup(self) -> Value:
        """Return a Boolean that is false in a partial workgroup at the end of an OpenCL range."""
        return self._dialect.is_full_workgroup(self)

    def shared_variable(self, type: Type) -> Value:
        """Declare a variable of `type` in workgroup memory, and return a pointer to it."""
        return self._dialect.shared_variable(self, type)

    def load_shared(self, pointer: Value) -> Instruction:
        """Return the value that any invocation stored at `pointer` before a barrier."""
        return self._dialect.load_shared(self, pointer)

    def store_shared(self, value: Value, pointer: Value, *, atomic: bool = True) -> None:
        """Store `value` at `pointer`, so that the workgroup sees it after a barrier.

        If `atomic`, `value` must be an integer, and other invocations may store there concurrently.
        """
        coerce = self._coerce_atomic if atomic else self._coerce_stored
        self._dialect.store_shared(self, coerce(value, pointer), pointer, atomic)

    def barrier(self, like: Sequence[Instruction] = ()) -> None:
        """Insert a workgroup barrier that orders shared and global memory.

        If the barriers and fences `like` are given, it orders shared memory and what they order.
        """
        self._dialect.barrier(self, like)

    def fence(self) -> None:
        """Order this invocation's accesses to shared and global memory within its workgroup."""
        self._dialect.fence(self)

    def block_start(self, pointer: Value, type: Type) -> Value:
        """Return the address for a block access, if each lane's `pointer` is to the next `type`."""
        return self._dialect.block_start(self, pointer, type)

    def block_load(self, pointer: Value, type: Type) -> Value:
        """Return each lane's 32-bit or 64-bit `type` from the block at `pointer`. LLVM only."""
        return self._dialect.block_load(self, pointer, type)

    def block_store(self, pointer: Value, value: Value) -> None:
        """Store each lane's `value` to the block at `pointer`. LLVM only."""
        self._dialect.block_store(self, pointer, value)

    # Control flow

    def branch(self, condition: Value) -> tuple[Builder, Builder]:
        """Insert an `if` on `condition`, and return builders for its true and false arms.

        This builder continues after the `if`.
        """
        checks.check_condition(condition)
        head, tail = self._split_block()
        otherwise, then = self._add_block(head, tail), self._add_block(head, tail)
        head.terminator.operands = (condition, then.block, otherwise.block)
        head.merge = Merge(tail)
        return then, otherwise

    def join(self, arms: Mapping[Builder, Number]) -> Instruction:
        """Return a phi of the value that `arms` has for each arm of the preceding `branch`."""
        if {arm.block for arm in arms} != set(self.block.predecessors):
            raise ValueError("join requires one value for each arm of the preceding branch")
        values = checks.unify(*arms.values(), ignore_sign=self._dialect.has_signless_integers)
        incoming = [v for arm, value in zip(arms, values, strict=True) for v in (value, arm.block)]
        return _add_phi(self.block, values[0].type, incoming)

    def loop(self) -> Loop:
        """Insert a loop whose body runs at least once, and return it. This builder follows it."""
        entry, tail = self._split_block()
        latch = self._add_block(entry, tail)
        body = self._add_block(entry, latch.block)
        header = self._add_block(entry, body.block).block
        header.merge = Merge(tail, latch.block)
        entry.terminator.operands = (header,)
        latch.block.terminator.operands = (constant(BOOL, False), header, tail)
        return Loop(entry, header, body, latch.block)

    def _split_block(self) -> tuple[Block, Block]:
        """Split the block here, into a header with no merge instruction and a merge block."""
        if self.block.merge and self.block.merge.continue_target:
            self.block.split(self._anchor)
        head = self.block
        return head, head.split(self._anchor)

    def _add_block(self, after: Block, successor: Block) -> Builder:
        block = after.function.add_block(after)
        block.insert(Instruction("br", VOID, [successor]))
        return Builder(block.terminator, self._location, self._exact)


class Loop:
    """An unfinished loop. Fill it through its `body` builder, then call `repeat_if` once."""

    def __init__(self, entry: Block, header: Block, body: Builder, latch: Block) -> None:
        self._entry, self._header, self._latch = entry, header, latch
        self.body = body

    def carry(self, initial: Value) -> Instruction:
        """Return a phi that is `initial` in the first iteration, and that `repeat_if` updates."""
        phi = _add_phi(self._header, initial.type, [initial, self._entry])
        phi.operands += (phi, self._latch)
        return phi

    def repeat_if(self, condition: Value, updates: Mapping[Instruction, Value]) -> None:
        """Repeat the loop while `condition` holds. `updates` maps each phi to its next value."""
        self._latch.terminator.set_operand(0, checks.check_condition(condition))
        for phi, value in updates.items():
            phi.set_operand(2, self.body._coerce_exactly(phi.type, value))


def _add_phi(block: Block, type: Type, incoming: list[Value]) -> Instruction:
    phi = Instruction("phi", type, incoming)
    block.insert(phi, before=block.first)
    return phi


def _is_typed_pointer(pointer: Value) -> bool:
    """Return False for LLVM's opaque pointers and SPIR-V's untyped ones. Rejects non-pointers."""
    if getattr(pointer.type, "spelling", "") == "TypeUntypedPointerKHR":
        return False
    if not isinstance(pointer.type, PointerType):
        raise TypeError(f"expected a pointer, not {pointer.type}")
    return not pointer.type.llvm and pointer.type.pointee is not VOID
