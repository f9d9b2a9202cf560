"""Instruments an OpenCL kernel, which receives its probe buffer as an additional argument."""

from collections.abc import Sequence

from gpubuild.difftest.spirv.builder import Builder
from gpubuild.difftest.spirv.fingerprint import CoveragePoint
from gpubuild.difftest.spirv.guards import emit_point_conditions, is_workgroup_barrier
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import Scope, StorageClass


def create_coverage_kernel(module: Module, points: Sequence[CoveragePoint]) -> bytes:
    """Return a kernel that sets the word of each point reached. The last word is scratch space."""
    module = module.copy()
    buffers = _add_buffer_parameters(module)
    for index, builder, condition in emit_point_conditions(module, points):
        word = builder.get_uint(index)
        if condition:
            word = builder.compute(Op.Select, condition, word, builder.get_uint(len(points)))
        pointer = _get_word_pointer(builder, buffers[points[index].label], word)
        builder.store(pointer, builder.get_uint(1))
    return module.encode()


def create_barrier_counting_kernel(module: Module) -> bytes:
    """Return a kernel in which each workgroup barrier increments its own word and does not wait."""
    module, site_count = module.copy(), 0
    buffers = _add_buffer_parameters(module)
    for block in module.blocks:
        instructions, block.body = block.body, []
        builder = Builder(module, block.body)
        for instruction in instructions:
            if not is_workgroup_barrier(module, instruction):
                block.body.append(instruction)
                continue
            pointer = _get_word_pointer(builder, buffers[block.label], builder.get_uint(site_count))
            builder.compute(Op.AtomicIAdd, pointer, *map(builder.get_uint, (Scope.Device, 0, 1)))
            site_count += 1
    return module.encode()


def _get_word_pointer(builder: Builder, buffer: Instruction, index: int) -> int:
    return builder.emit(Op.InBoundsPtrAccessChain, buffer.type, buffer.result, index)


def _add_buffer_parameters(module: Module) -> dict[int, Instruction]:
    """Pass the buffer to every function, and return the parameter in scope for each label."""
    builder = Builder(module)
    type = builder.get_pointer_type(StorageClass.CrossWorkgroup, builder.uint_type)
    functions = {f.definition.result: f for f in module.functions if f.blocks}
    buffers = {}
    for function in functions.values():
        buffer = Instruction(Op.FunctionParameter, type, module.create_id(), [])
        function.parameters.append(buffer)
        signature = module.definitions[function.definition.operands[1]].operands
        function.definition.operands[1] = module.declare(Op.TypeFunction, 0, *signature, type)
        for block in function.blocks:
            buffers[block.label] = buffer
            for instruction in block.body:
                if instruction.opcode == Op.FunctionCall and instruction.operands[0] in functions:
                    instruction.operands.append(buffer.result)
    return buffers
