"""Builds and recognizes the parts of the GPU vocabulary that are not one plain SPIR-V opcode."""

from collections.abc import Sequence

from gpubuild.ir import gpu
from gpubuild.ir.builder import Builder
from gpubuild.ir.builder.arithmetic import ArithmeticBuilder
from gpubuild.ir.dialect import Dialect, TextureRequest
from gpubuild.ir.function import Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import Semantics
from gpubuild.ir.spirv.enums import MemoryAccess, MemorySemantics, Scope
from gpubuild.ir.spirv.opcodes import ID_BUILT_INS, PREFIX, VOCABULARY, get_opcode
from gpubuild.ir.types import BOOL, U32, VOID, PointerType, Type, vector
from gpubuild.ir.values import Constant, Literal, Value, Variable, constant

_SCOPES_NARROWEST_FIRST = (
    Scope.Invocation, Scope.Subgroup, Scope.Workgroup, Scope.ShaderCallKHR, Scope.QueueFamily,
    Scope.Device, Scope.CrossDevice,
)  # fmt: skip
_SHARED = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
_SHARED_AND_GLOBAL = _SHARED | MemorySemantics.UniformMemory
_ORDERINGS = (
    MemorySemantics.Acquire | MemorySemantics.Release | MemorySemantics.AcquireRelease
    | MemorySemantics.SequentiallyConsistent
)  # fmt: skip
_ATOMIC_STORAGE = (
    "Workgroup", "StorageBuffer", "Uniform", "PhysicalStorageBuffer", "Image",
    "TaskPayloadWorkgroupEXT",
)  # fmt: skip


class Vulkan(Dialect):
    name = "Vulkan SPIR-V"
    has_signless_integers = False
    original_indexing: Sequence[str] = ()  # `find_indexing_capabilities` before any edit
    debug_set = ""  # the name of the imported set of debug instructions, if any
    writes_lines = True  # False if the locations come from DebugLine and not from OpLine

    def _create_semantics(self, module: Module) -> Semantics:
        from gpubuild.ir.spirv.semantics import VulkanSemantics

        return VulkanSemantics(module)

    def check_callee(self, callee: str) -> None:
        try:
            get_opcode(callee.removeprefix(PREFIX))
        except KeyError, ValueError:
            raise ValueError(f"'{callee}' is not a SPIR-V instruction") from None

    def math(
        self, builder: ArithmeticBuilder, kind: type[Instruction], *operands: Value
    ) -> Instruction:
        if kind is gpu.Quiet:
            product = builder.mul(operands[0], 1.0)
            product.exact = True
            return product
        return _build_call(builder, kind, operands[0].type, *operands)

    def construct(
        self, builder: ArithmeticBuilder, type: Type, members: list[Value]
    ) -> Instruction:
        return builder.call(PREFIX + "CompositeConstruct", type, *members)

    def atomic(self, builder: Builder, operation: str, pointer: Value, value: Value) -> Value:
        name = operation.title()
        if value.type.is_float and operation != "exchange":
            name = f"F{name}EXT"
        elif operation in ("add", "sub"):
            name = "I" + name
        elif operation in ("min", "max"):
            name = "US"[value.type.is_signed] + name
        constants = _create_constants(_get_atomic_scope(builder, pointer), MemorySemantics.Relaxed)
        return builder.call(f"{PREFIX}Atomic{name}", value.type, pointer, *constants, value)

    def compare_exchange(
        self, builder: Builder, pointer: Value, expected: Value, value: Value
    ) -> Value:
        scope, relaxed = _create_constants(
            _get_atomic_scope(builder, pointer), MemorySemantics.Relaxed
        )
        operands = pointer, scope, relaxed, relaxed, value, expected
        return builder.call(PREFIX + "AtomicCompareExchange", value.type, *operands)

    def read_texture(self, builder: Builder, request: TextureRequest) -> Instruction:
        from gpubuild.ir.spirv.textures import build_texture_read

        return build_texture_read(builder, request)

    def discard(self, builder: Builder, condition: Value) -> None:
        module = builder.block.function.module
        if all(entry.model != "Fragment" for entry in module.entry_points):
            raise TypeError("only a fragment shader can discard")
        then, _ = builder.branch(condition)
        opcode = "TerminateInvocation" if module.version >= (1, 6) else "Kill"
        then.call(PREFIX + opcode, VOID, kind=gpu.Discard)
        then.block.terminator.erase()

    def work_item_id(self, builder: Builder, kind: type[gpu.WorkItemId], dimension: int) -> Value:
        module = builder.block.function.module
        variable = _find_id_variables(module).get(kind)
        if variable is None:
            variable = Variable(PointerType(vector(U32, 3), "Input"))
            variable.set_decoration("BuiltIn", ID_BUILT_INS[kind])
            module.globals.append(variable)
        assert isinstance(variable.type, PointerType)
        ids = builder.insert(kind("load", variable.type.pointee, [variable]))
        return builder.convert(builder.extract(ids, dimension), U32)

    def is_full_workgroup(self, builder: Builder) -> Value:
        return constant(BOOL, True)

    def shared_variable(self, builder: Builder, type: Type) -> Value:
        from gpubuild.ir.spirv.workgroup_memory import add_shared_variable

        return add_shared_variable(builder, type)

    def load_shared(self, builder: Builder, pointer: Value) -> Instruction:
        load = builder.load(pointer)
        _make_coherent(load, MemoryAccess.MakePointerVisible)
        return load

    def store_shared(self, builder: Builder, value: Value, pointer: Value, atomic: bool) -> None:
        if atomic:
            constants = _create_constants(Scope.Workgroup, MemorySemantics.Relaxed)
            builder.call(PREFIX + "AtomicStore", VOID, pointer, *constants, value)
        else:
            _make_coherent(builder.store(value, pointer), MemoryAccess.MakePointerAvailable)

    def barrier(self, builder: Builder, like: Sequence[Instruction]) -> None:
        scope, semantics = Scope.Workgroup, _SHARED if like else _SHARED_AND_GLOBAL
        for other in like:
            match other.operands[-2:]:
                case [Constant(bits=other_scope), Constant(bits=other_semantics)]:
                    scope = max(scope, other_scope, key=_SCOPES_NARROWEST_FIRST.index)
                    semantics |= other_semantics & ~_ORDERINGS
                case _:  # specialization constants
                    semantics |= _SHARED_AND_GLOBAL
        _build_call(
            builder, gpu.Barrier, VOID, *_create_constants(Scope.Workgroup, scope, semantics)
        )

    def fence(self, builder: Builder) -> None:
        _build_call(
            builder, gpu.Fence, VOID, *_create_constants(Scope.Workgroup, _SHARED_AND_GLOBAL)
        )


def classify_id_loads(module: Module) -> None:
    """Set the `gpu` class of each load of an invocation id, which only a decoration identifies."""
    for kind, variable in _find_id_variables(module).items():
        for pointer in [variable, *(u for u in variable.users if u.op == "getelementptr")]:
            for load in (user for user in pointer.users if user.op == "load"):
                load.__class__ = kind
                match load, pointer:
                    case gpu.WorkItemId() as id, Instruction(operands=[_, _, Constant() as index]):
                        id._dimension = index.bits


def _find_id_variables(module: Module) -> dict[type[gpu.WorkItemId], Variable]:
    return {
        kind: variable
        for variable in module.find_variables("Input")
        for kind, built_in in ID_BUILT_INS.items()
        if variable.get_decoration("BuiltIn") == built_in
    }


def _get_atomic_scope(builder: Builder, pointer: Value) -> int:
    storage = pointer.type.storage if isinstance(pointer.type, PointerType) else "StorageBuffer"
    if storage not in _ATOMIC_STORAGE:
        raise TypeError(f"Vulkan has no atomic operations in the storage class {storage}")
    if "Workgroup" in storage:
        return Scope.Workgroup
    # Under the Vulkan memory model, Device scope is an optional feature.
    return (
        Scope.QueueFamily
        if _uses_vulkan_memory_model(builder.block.function.module)
        else Scope.Device
    )


def _uses_vulkan_memory_model(module: Module) -> bool:
    return "VulkanMemoryModel" in module.capabilities


def _make_coherent(access: Instruction, flag: int) -> None:
    if _uses_vulkan_memory_model(access.block.function.module):
        mask = Literal(flag | MemoryAccess.NonPrivatePointer)
        access.operands += (mask, *_create_constants(Scope.Workgroup))


def _build_call(
    builder: ArithmeticBuilder, kind: type[Instruction], result: Type, *operands: Value
) -> Instruction:
    return builder.call(PREFIX + VOCABULARY[kind][0], result, *operands, kind=kind)


def _create_constants(*numbers: int) -> list[Value]:
    return [constant(U32, number) for number in numbers]
