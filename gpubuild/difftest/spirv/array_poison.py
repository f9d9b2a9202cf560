"""Fills workgroup memory and long arrays with the poison value, which takes loops."""

import math

from gpubuild.difftest.spirv.builder import Builder, add_void_function
from gpubuild.difftest.spirv.module import Block, Instruction
from gpubuild.difftest.spirv.poison import create_poison
from gpubuild.difftest.spirv.probe import Probe
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import BuiltIn, LoopControl, MemorySemantics, Scope, StorageClass


def poison_arrays(probe: Probe) -> None:
    """Call this after `add_iteration_limit`, which must not count these loops."""
    module, builder = probe.module, probe.prologue
    for entry in [function.blocks[0] for function in module.functions]:
        calls = Builder(module)
        for variable in (variable for variable in entry.head if len(variable.operands) == 1):
            type = module.get_pointee(variable.result)
            if type.opcode == Op.TypeArray and not create_poison(
                probe, Builder(module), type.result
            ):
                calls.emit(
                    Op.FunctionCall,
                    calls.void_type,
                    _add_local_fill(probe, variable),
                    variable.result,
                )
        entry.body[:0] = calls.instructions
    variables = [v for v in module.get_variables(StorageClass.Workgroup) if len(v.operands) == 1]
    if variables:
        builder.emit(Op.FunctionCall, builder.void_type, _add_workgroup_fill(probe, variables))
        semantics = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
        operands = map(builder.get_uint, (Scope.Workgroup, Scope.Workgroup, semantics))
        builder.emit(Op.ControlBarrier, 0, *operands)


def _add_local_fill(probe: Probe, variable: Instruction) -> int:
    """Return a new function that takes a pointer like `variable`."""
    module = probe.module
    builder = add_void_function(module, function_id := module.create_id())
    function = module.functions[-1]
    type = module.declare(Op.TypeFunction, 0, builder.void_type, variable.type)
    function.definition.operands[1] = type
    parameter = Builder(module, function.parameters).emit(Op.FunctionParameter, variable.type)
    _fill(probe, function.blocks, parameter, builder.get_uint(0), 1)
    return function_id


def _add_workgroup_fill(probe: Probe, variables: list[Instruction]) -> int:
    builder = add_void_function(probe.module, function_id := probe.module.create_id())
    blocks = probe.module.functions[-1].blocks
    first_index = builder.load_builtin(BuiltIn.LocalInvocationIndex)
    for variable in variables:
        _fill(probe, blocks, variable.result, first_index, math.prod(probe.workgroup_size))
    return function_id


def _fill(probe: Probe, blocks: list[Block], pointer: int, first_index: int, step: int) -> None:
    """Append to the last of `blocks`. Invocations share the outermost array by `first_index`."""
    module = probe.module
    builder, type = Builder(module, blocks[-1].body), module.get_pointee(pointer)
    if type.opcode == Op.TypeStruct:
        members = map(builder.get_uint, range(len(type.operands)))
        for member in [builder.get_element_pointer(pointer, index) for index in members]:
            _fill(probe, blocks, member, first_index, step)
    elif type.opcode == Op.TypeArray:
        counter, length = probe.add_variable(), builder.convert_to_uint(type.operands[1])
        builder.store(counter, first_index)
        header, body, latch, merge = (Block(module.create_id()) for _ in range(4))
        merge.tail, blocks[-1].tail = blocks[-1].tail, [_create_branch(header)]
        body.tail, latch.tail = [_create_branch(latch)], [_create_branch(header)]
        builder = Builder(module, header.body)
        index = builder.load(counter)
        is_inside = builder.compare(Op.ULessThan, index, length)
        builder = Builder(module, header.tail)
        builder.emit(Op.LoopMerge, 0, merge.label, latch.label, LoopControl.DontUnroll)
        builder.emit(Op.BranchConditional, 0, is_inside, body.label, merge.label)
        builder = Builder(module, body.body)
        builder.store(counter, builder.compute(Op.IAdd, index, builder.get_uint(step)))
        blocks += header, body
        _fill(probe, blocks, builder.get_element_pointer(pointer, index), builder.get_uint(0), 1)
        blocks += latch, merge
    elif poison := create_poison(probe, builder, type.result):
        builder.store(pointer, poison)


def _create_branch(target: Block) -> Instruction:
    return Instruction(Op.Branch, 0, 0, [target.label])
