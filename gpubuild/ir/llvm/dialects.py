"""Builds the GPU vocabulary with OpenCL's built-ins and with GenISA's intrinsics."""

from collections.abc import Sequence

from gpubuild.ir import gpu
from gpubuild.ir.builder import Builder
from gpubuild.ir.builder.arithmetic import ArithmeticBuilder
from gpubuild.ir.dialect import Dialect
from gpubuild.ir.function import Instruction, LlvmDetails
from gpubuild.ir.llvm import intrinsics
from gpubuild.ir.llvm.intrinsics import (
    INTRINSICS,
    OPENCL,
    Kind,
    encode_parameters,
    intrinsic,
    mangle,
    overload,
)
from gpubuild.ir.llvm.semantics import LlvmSemantics
from gpubuild.ir.module import Module
from gpubuild.ir.types import BOOL, U32, VOID, PointerType, StructType, Type, VectorType, int_type
from gpubuild.ir.values import Constant, Literal, Undef, Value, Variable, constant

_SHARED, _SHARED_AND_GLOBAL = 1, 3  # CLK_LOCAL_MEM_FENCE, and with CLK_GLOBAL_MEM_FENCE
_SCOPES = (0, 4, 1, 2, 3)  # OpenCL's memory scopes, narrowest first
_WORK_GROUP, _DEVICE = 1, 2
_SIZE_T = int_type(64, True)


class _Llvm(Dialect):
    has_signless_integers = True

    def check_callee(self, callee: str) -> None:
        if callee.startswith("spirv."):
            raise ValueError(f"'{callee}' does not exist in {self.name}")

    def atomic(self, builder: Builder, operation: str, pointer: Value, value: Value) -> Value:
        if operation == "exchange":
            operation = "xchg"
        elif value.type.is_float:
            operation = "f" + operation
        elif operation in ("min", "max") and not value.type.is_signed:
            operation = "u" + operation
        atomic = Instruction("atomicrmw", value.type, [pointer, value])
        atomic.details = LlvmDetails(flags=operation + " ", trailer=" monotonic")
        return builder.insert(atomic)

    def compare_exchange(
        self, builder: Builder, pointer: Value, expected: Value, value: Value
    ) -> Value:
        pair = StructType((value.type, BOOL))
        pair.llvm = f"{{ i{value.type.width}, i1 }}"
        atomic = Instruction("cmpxchg", pair, [pointer, expected, value])
        atomic.details = LlvmDetails(trailer=" monotonic monotonic")
        return builder.extract(builder.insert(atomic), 0)

    def _create_semantics(self, module: Module) -> LlvmSemantics:
        return LlvmSemantics(module)

    def math(self, builder: ArithmeticBuilder, kind: Kind, *operands: Value) -> Instruction:
        x = operands[0]
        if kind is gpu.Fract:
            return builder.sub(x, builder.math(gpu.Floor, x))
        if kind is gpu.Clamp:
            return builder.min(builder.max(x, operands[1]), operands[2])
        if kind is gpu.Fwidth:
            dx, dy = (
                builder.math(gpu.Abs, builder.math(k, x))
                for k in (gpu.DerivativeX, gpu.DerivativeY)
            )
            return builder.add(dx, dy)
        return intrinsic(
            builder, self._get_math_name(kind, x.type, len(operands)), x.type, *operands
        )

    def _get_math_name(self, kind: Kind, type: Type, count: int) -> str:
        return overload(INTRINSICS[kind][0], type)

    def construct(
        self, builder: ArithmeticBuilder, type: Type, members: list[Value]
    ) -> Instruction:
        is_vector = isinstance(type, VectorType)
        composite: Value = Undef(type)
        if is_vector:
            members = [element for member in members for element in builder.elements(member)]
        for index, member in enumerate(members):
            position = constant(U32, index) if is_vector else Literal(index)
            op = "insertelement" if is_vector else "insertvalue"
            composite = last = builder.insert(Instruction(op, type, [composite, member, position]))
        return last

    def is_full_workgroup(self, builder: Builder) -> Value:
        function = builder.block.function
        launch = function.module.semantics.launch(function)
        if not (launch and launch.may_be_partial and launch.size[0]):
            return constant(BOOL, True)
        width = intrinsic(builder, mangle("get_local_size", "j"), _SIZE_T, constant(U32, 0))
        return builder.compare(width, "==", launch.size[0])

    def shared_variable(self, builder: Builder, type: Type) -> Value:
        variable = Variable(PointerType(type, "Workgroup"), Undef(type))
        variable.name = "shared"
        return variable

    def load_shared(self, builder: Builder, pointer: Value) -> Instruction:
        return builder.load(pointer)

    def store_shared(self, builder: Builder, value: Value, pointer: Value, atomic: bool) -> None:
        builder.store(value, pointer)


class OpenCl(_Llvm):
    name = "OpenCL"

    def _get_math_name(self, kind: Kind, type: Type, count: int) -> str:
        if issubclass(kind, gpu.Derivative):
            raise self.create_unsupported_error("derivatives")
        if kind not in OPENCL:
            return super()._get_math_name(kind, type, count)
        return mangle(OPENCL[kind][0], encode_parameters(type, count))

    def work_item_id(self, builder: Builder, kind: type[gpu.WorkItemId], dimension: int) -> Value:
        name = mangle(OPENCL[kind][0], "j")
        return builder.convert(intrinsic(builder, name, _SIZE_T, constant(U32, dimension)), U32)

    def store_shared(self, builder: Builder, value: Value, pointer: Value, atomic: bool) -> None:
        if atomic:
            intrinsic(builder, mangle("atomic_xchg", "PU3AS3Vjj"), value.type, pointer, value)
        else:
            builder.store(value, pointer)

    def barrier(self, builder: Builder, like: Sequence[Instruction]) -> None:
        flags, scope = _SHARED if like else _SHARED_AND_GLOBAL, _WORK_GROUP
        for other in like:
            other_flags, *rest = other.operands
            flags |= other_flags.bits if isinstance(other_flags, Constant) else _SHARED_AND_GLOBAL
            for operand in rest[-1:]:
                other_scope = operand.bits if isinstance(operand, Constant) else _DEVICE
                scope = max(scope, other_scope, key=_SCOPES.index)
        if scope == _WORK_GROUP:
            intrinsic(builder, mangle("barrier", "j"), VOID, constant(U32, flags))
        else:
            name = mangle("work_group_barrier", "j12memory_scope")
            intrinsic(builder, name, VOID, constant(U32, flags), constant(U32, scope))

    def fence(self, builder: Builder) -> None:
        intrinsic(builder, mangle("mem_fence", "j"), VOID, constant(U32, _SHARED_AND_GLOBAL))

    def block_start(self, builder: Builder, pointer: Value, type: Type) -> Value:
        lane = intrinsic(builder, mangle("get_sub_group_local_id", "v"), U32)
        distance = builder.sub(0, builder.convert(lane, _SIZE_T))
        start = builder.insert(Instruction("getelementptr", pointer.type, [pointer, distance]))
        start.details = LlvmDetails(element=type)
        return start

    def block_load(self, builder: Builder, pointer: Value, type: Type) -> Value:
        word = _get_word_type(type)
        name = mangle(OPENCL[gpu.BlockLoad][word.width == 64], f"PU3AS1K{encode_parameters(word)}")
        return _retype(builder, intrinsic(builder, name, word, pointer), type)

    def block_store(self, builder: Builder, pointer: Value, value: Value) -> None:
        word = _get_word_type(value.type)
        name = mangle(
            OPENCL[gpu.BlockStore][word.width == 64], "PU3AS1" + encode_parameters(word, 2)
        )
        intrinsic(builder, name, VOID, pointer, _retype(builder, value, word))


class GenIsa(_Llvm):
    name = "GenISA"

    def discard(self, builder: Builder, condition: Value) -> None:
        intrinsic(builder, INTRINSICS[gpu.Discard][0], VOID, condition)

    def work_item_id(self, builder: Builder, kind: type[gpu.WorkItemId], dimension: int) -> Value:
        function = builder.block.function
        semantics = function.module.semantics
        assert isinstance(semantics, LlvmSemantics)
        for argument, id in semantics.implicit_arguments(function).items():
            if kind is gpu.LocalId and id == intrinsics.LOCAL_ID_ARGUMENT + dimension:
                return builder.cast("zext", argument, U32) if argument.type.width < 32 else argument
            if kind is gpu.GroupId and id == intrinsics.R0_ARGUMENT:
                return builder.convert(
                    builder.extract(argument, intrinsics.R0_GROUP_ID[dimension]), U32
                )
        number = constant(U32, intrinsics.SYSTEM_VALUES[kind] + dimension)
        return intrinsic(builder, overload(intrinsics.SYSTEM_VALUE, U32), U32, number)

    def barrier(self, builder: Builder, like: Sequence[Instruction]) -> None:
        fences = [
            [_get_flag_value(flag) for flag in i.operands] for i in like if isinstance(i, gpu.Fence)
        ]
        # Shared and global memory have a fence each.
        for is_global in 0, 1:
            matching = [fence for fence in fences if len(fence) == 9 and fence[5] == is_global]
            if matching or not (like and is_global):
                self._fence(builder, is_global, *matching)
        intrinsic(builder, INTRINSICS[gpu.Barrier][0], VOID)

    def fence(self, builder: Builder) -> None:
        for is_global in 0, 1:
            self._fence(builder, is_global)

    def _fence(self, builder: Builder, is_global: int, *others: list[int]) -> None:
        # Commit, four flushes, global, L1 invalidate and L1 evict; then the scope.
        minimum = [1, 0, 0, 0, 0, is_global, 0, 0, 0]
        *flags, scope = (max(column) for column in zip(minimum, *others, strict=True))
        operands = [*(constant(BOOL, flag) for flag in flags), constant(U32, scope)]
        intrinsic(builder, INTRINSICS[gpu.Fence][0], VOID, *operands)

    def block_start(self, builder: Builder, pointer: Value, type: Type) -> Value:
        return pointer  # the hardware uses the first lane's address

    def block_load(self, builder: Builder, pointer: Value, type: Type) -> Value:
        word = _get_word_type(type) if isinstance(type, VectorType) else type
        name = overload(INTRINSICS[gpu.BlockLoad][0], word) + ".p1"
        return _retype(builder, _set_alignment(intrinsic(builder, name, word, pointer), word), type)

    def block_store(self, builder: Builder, pointer: Value, value: Value) -> None:
        word = _get_word_type(value.type) if isinstance(value.type, VectorType) else value.type
        name = overload(INTRINSICS[gpu.BlockStore][0] + ".p1", word)
        _set_alignment(intrinsic(builder, name, VOID, pointer, _retype(builder, value, word)), word)


def _get_word_type(type: Type) -> Type:
    return int_type(type.width * (type.count if isinstance(type, VectorType) else 1), False)


def _retype(builder: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else builder.cast("bitcast", value, type)


def _set_alignment(call: Instruction, word: Type) -> Instruction:
    call.details = LlvmDetails(trailer=f' "alignmentrequirements"="{word.width // 8}"')
    return call


def _get_flag_value(flag: Value) -> int:
    return flag.bits if isinstance(flag, Constant) else 1
