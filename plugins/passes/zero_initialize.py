"""Gives every uninitialized variable the value zero.

Reading one is undefined. It often yields zero on one GPU and leftovers of other work on another,
which shows as flicker, and can leak another process's data.
"""

import math
from dataclasses import dataclass

from gpubuild import ir
from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Builder, Module, Value, gpu


@dataclass(frozen=True)
class ZeroInitialize(Pass):
    """Zero local variables, global variables and workgroup memory."""

    name = "zero-initialize"
    formats = ("spirv",)
    before_optimizer = True  # which may assume any value for an uninitialized variable
    uses_line_numbers = False

    variables: bool = True  # local variables, and global ones that are private to an invocation
    workgroup: bool = True  # costs one barrier

    def run_on_module(self, module: Module, context: Context) -> None:
        for entry in module.entry_points:
            used = set(entry.function.find_reachable())
            shared = [
                v for v in module.find_variables("Workgroup") if v in used and not v.initializer
            ]
            if self.workgroup and shared:
                _zero_workgroup_memory(entry.function, shared)
                context.remark(shared[0], f"zeroed the workgroup memory of '{entry.name}'")
        for function in module.functions if self.variables else ():
            if count := _zero_local_variables(function):
                context.remark(function, f"zeroed {count} local value{'s' * (count > 1)}")
        for variable in module.find_variables("Private") if self.variables else ():
            if not variable.initializer and (zero := _create_zero(_get_pointee(variable))):
                variable.initializer = zero
                context.remark(variable, f"zeroed '{variable.name}'")


def _zero_local_variables(function: ir.Function) -> int:
    """Return the number of variables and undefined values that were replaced."""
    zeros: dict[Value, Value] = {}
    for instruction in function.instructions:
        if instruction.op == "alloca" and not instruction.operands:
            if zero := _create_zero(_get_pointee(instruction)):
                instruction.operands = [zeros.setdefault(instruction, zero)]
            continue
        # A compiler that builds SSA form itself has already turned the variable into this.
        for index, operand in enumerate(instruction.operands):
            if isinstance(operand, ir.Undef) and (zero := _create_zero(operand.type)):
                instruction.set_operand(index, zeros.setdefault(operand, zero))
    return len(zeros)


def _zero_workgroup_memory(function: ir.Function, variables: list[ir.Variable]) -> None:
    builder = Builder.before(function.blocks[0].instructions[0])
    launch = function.module.semantics.launch(function) or ir.Launch()
    # Invocations share the work along each dimension whose size is known; id 0 covers the others.
    sizes = [size or 1 for size in launch.size]
    ids = [builder.work_item_id(gpu.LocalId, dimension) for dimension in range(3)]
    unknown = [id for id, size in zip(ids, launch.size, strict=True) if not size]
    active, _ = builder.branch(builder.all(*(builder.compare(id, "==", 0) for id in unknown)))
    rank = active.add(
        ids[0], active.mul(active.add(ids[1], active.mul(ids[2], sizes[1])), sizes[0])
    )
    for variable in variables:
        _store_zero(active, variable, rank, math.prod(sizes))
    builder.barrier()


def _store_zero(builder: Builder, pointer: Value, rank: Value, count: int) -> None:
    """Zero the memory at `pointer`, as invocation `rank` of `count` that cooperate."""
    match type := _get_pointee(pointer):
        case ir.StructType():
            for index in range(len(type.members)):
                _store_zero(builder, builder.element(pointer, index), rank, count)
        case ir.ArrayType(length=Value() as length) if not isinstance(type, ir.MatrixType):
            length = builder.convert(length, ir.U32)
            inside, _ = builder.branch(builder.compare(rank, "<", length))
            loop = inside.loop()
            counter, body = loop.carry(rank), loop.body
            _store_zero(body, body.element(pointer, counter), ir.constant(ir.U32, 0), 1)
            successor = body.add(counter, count)
            loop.repeat_if(body.compare(successor, "<", length), {counter: successor})
        case _ if _has_zero(type):
            owner = builder if count == 1 else builder.branch(builder.compare(rank, "==", 0))[0]
            owner.store_shared(ir.Zero(type), pointer, atomic=False)


def _create_zero(type: ir.Type) -> Value | None:
    """Return a constant of `type` in which only handles and pointers are undefined, or None."""
    match type:
        case _ if _has_zero(type):
            return ir.Zero(type)
        case ir.StructType():
            return ir.Aggregate(type, tuple(_create_zero(m) or ir.Undef(m) for m in type.members))
        case ir.ArrayType(length=ir.Constant(bits=count)) if zero := _create_zero(type.element):
            return ir.Aggregate(type, (zero,) * count)
    return None


def _has_zero(type: ir.Type) -> bool:
    """Return False if `type` contains a handle, a ray query or a pointer: none has a null value."""
    if isinstance(type, ir.StructType):
        return all(map(_has_zero, dict.fromkeys(type.members)))
    if isinstance(type, ir.OpaqueType):
        return type.spelling.startswith("TypeCooperative")
    return _has_zero(type.element) if isinstance(type, ir.ArrayType) else bool(type.width)


def _get_pointee(pointer: Value) -> ir.Type:
    return pointer.type.pointee if isinstance(pointer.type, ir.PointerType) else ir.VOID


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [ZeroInitialize]
