"""Emits instructions into a `Module`."""

import struct
from collections.abc import Container, Iterator
from functools import cached_property

from gpubuild.difftest.spirv.module import Block, Function, Instruction, Module
from gpubuild.ir.spirv import Op, encode_string, grammar
from gpubuild.ir.spirv.enums import Decoration, StorageClass


class Builder:
    """Appends to `instructions`. Arguments and results are ids unless they are named otherwise."""

    def __init__(self, module: Module, instructions: list[Instruction] | None = None) -> None:
        self.module = module
        self.instructions = [] if instructions is None else instructions

    @cached_property
    def uint_type(self) -> int:
        return self.module.declare(Op.TypeInt, 0, 32, 0)

    @cached_property
    def bool_type(self) -> int:
        return self.module.declare(Op.TypeBool, 0)

    @cached_property
    def float_type(self) -> int:
        return self.module.declare(Op.TypeFloat, 0, 32)

    @cached_property
    def void_type(self) -> int:
        return self.module.declare(Op.TypeVoid, 0)

    def get_vector_type(self, scalar_type: int, length: int) -> int:
        if length == 1:
            return scalar_type
        return self.module.declare(Op.TypeVector, 0, scalar_type, length)

    def get_pointer_type(self, storage_class: int, pointee: int) -> int:
        return self.module.declare(Op.TypePointer, 0, storage_class, pointee)

    def get_uint(self, number: int) -> int:
        return self.module.declare(Op.Constant, self.uint_type, number)

    def get_null(self, type: int) -> int:
        return self.module.declare(Op.ConstantNull, type)

    def get_constant(self, type: int, number: float) -> int:
        """Return `number` as a scalar or vector of `type`."""
        scalar, length = self.module.get_scalar_type(type)
        constant = self.module.declare(Op.Constant, scalar.result, *encode_number(scalar, number))
        if length == 1:
            return constant
        return self.module.declare(Op.ConstantComposite, type, *[constant] * length)

    def add_variable(self, storage_class: int, type: int, *initializer: int) -> int:
        pointer_type = self.get_pointer_type(storage_class, type)
        variable = self.module.add_global(Op.Variable, pointer_type, storage_class, *initializer)
        is_varying = storage_class in (StorageClass.Input, StorageClass.Output)
        if is_varying or self.module.version >= (1, 4):
            self.module.entry_point.operands.append(variable)
        return variable

    def add_private_uint(self) -> int:
        return self.add_variable(StorageClass.Private, self.uint_type, self.get_uint(0))

    def add_buffer(self, binding_number: int, element_type: int, stride: int) -> int:
        """Add a storage buffer to set 0, with a runtime array of `element_type`."""
        module = self.module
        array = module.add_global(Op.TypeRuntimeArray, 0, element_type)
        block = module.add_global(Op.TypeStruct, 0, array)
        variable = self.add_variable(StorageClass.StorageBuffer, block)
        module.decorate(array, Decoration.ArrayStride, stride)
        module.decorate(block, Decoration.Block)
        module.decorate(block, 0, Decoration.Offset, 0, opcode=Op.MemberDecorate)
        module.decorate(variable, Decoration.DescriptorSet, 0)
        module.decorate(variable, Decoration.Binding, binding_number)
        if module.version < (1, 3):
            name = encode_string("SPV_KHR_storage_buffer_storage_class")
            module.preamble[Op.Extension].append(Instruction(Op.Extension, 0, 0, name))
        return variable

    def emit(self, opcode: int, type: int, *operands: int) -> int:
        result = self.module.create_id() if grammar.OPCODES[opcode].has_result else 0
        self.instructions.append(Instruction(opcode, type, result, list(operands)))
        self.module.definitions[result] = self.instructions[-1]
        return result

    def compute(self, opcode: int, *operands: int) -> int:
        """Emit an instruction whose result has the type of its last operand."""
        return self.emit(opcode, self.module.definitions[operands[-1]].type, *operands)

    def compare(self, opcode: int, *operands: int) -> int:
        """Emit an instruction with a Boolean result for each element of its operands."""
        _, length = self.module.get_scalar_type(self.module.definitions[operands[0]].type)
        return self.emit(opcode, self.get_vector_type(self.bool_type, length), *operands)

    def multiply_add(self, factor: int, other_factor: int, addend: int) -> int:
        return self.compute(Op.IAdd, self.compute(Op.IMul, factor, other_factor), addend)

    def reduce(self, opcode: int, condition: int) -> int:
        """Apply `Op.Any` or `Op.All` to `condition`, unless it is a scalar already."""
        is_vector = self.module.get_type(condition).opcode == Op.TypeVector
        return self.emit(opcode, self.bool_type, condition) if is_vector else condition

    def splat(self, scalar: int, length: int) -> int:
        if length == 1:
            return scalar
        type = self.get_vector_type(self.module.definitions[scalar].type, length)
        return self.emit(Op.CompositeConstruct, type, *[scalar] * length)

    def convert_to_uint(self, value: int) -> int:
        """Convert a scalar integer. A negative one becomes a large number."""
        type = self.module.get_type(value)
        if type.result == self.uint_type:
            return value
        width, is_signed = type.operands
        opcode = Op.Bitcast if width == 32 else Op.SConvert if is_signed else Op.UConvert
        return self.emit(opcode, self.uint_type, value)

    def load(self, pointer: int) -> int:
        return self.emit(Op.Load, self.module.get_pointee(pointer).result, pointer)

    def store(self, pointer: int, value: int) -> None:
        self.emit(Op.Store, 0, pointer, value)

    def get_element_pointer(self, base: int, *indices: int) -> int:
        type = self.module.get_pointee(base)
        for index in indices:
            type = self.module.get_element_type(type, index)
        pointer_type = self.get_pointer_type(self.module.get_type(base).operands[0], type.result)
        return self.emit(Op.AccessChain, pointer_type, base, *indices)

    def load_builtin(self, builtin: int, length: int = 1) -> int:
        """Load an integer input as unsigned, and declare it first if necessary."""
        type = self.get_vector_type(self.uint_type, length)
        if definition := self.module.find_builtin(builtin):
            variable = definition.result
            if variable not in self._get_interface():
                self.module.entry_point.operands.append(variable)
        else:
            variable = self.add_variable(StorageClass.Input, type)
            self.module.decorate(variable, Decoration.BuiltIn, builtin)
        value = self.load(variable)
        is_unsigned = self.module.definitions[value].type == type
        return value if is_unsigned else self.emit(Op.Bitcast, type, value)

    def _get_interface(self) -> list[int]:
        operands = self.module.entry_point.operands
        name_end = next(n for n in range(2, len(operands)) if not operands[n] >> 24)
        return operands[name_end + 1 :]


def get_struct_format(type: Instruction) -> str:
    """Return the `struct` format of a scalar `type`. Integers count as signed."""
    formats = "bhiq" if type.opcode == Op.TypeInt else "befd"
    return formats[max(type.operands[0].bit_length() - 4, 0)]


def encode_number(type: Instruction, number: float) -> list[int]:
    """Return the literal words of a constant of the scalar `type`."""
    width = type.operands[0]
    if type.opcode == Op.TypeInt:
        data = struct.pack("Q", int(number) % (1 << (64 if type.operands[1] else width)))
    else:
        data = struct.pack(get_struct_format(type), number).ljust(8, b"\0")
    return list(struct.unpack("2I", data))[: 1 + (width > 32)]


def edit_instructions(
    module: Module, opcodes: Container[int]
) -> Iterator[tuple[Instruction, Builder, Builder]]:
    """Yield each instruction with one of `opcodes`, and builders for before and after it."""
    for block in module.blocks:
        instructions, block.body = block.body, []
        for instruction in instructions:
            after = Builder(module)
            if instruction.opcode in opcodes:
                yield instruction, Builder(module, block.body), after
            block.body += instruction, *after.instructions


def add_void_function(module: Module, result: int) -> Builder:
    """Add a function with id `result` and no parameters, and return a builder for its body."""
    block = Block(module.create_id(), tail=[Instruction(Op.Return, 0, 0, [])])
    builder = Builder(module, block.body)
    type = module.declare(Op.TypeFunction, 0, builder.void_type)
    definition = Instruction(Op.Function, builder.void_type, result, [0, type])
    module.functions.append(Function(definition, [], [block]))
    return builder


def wrap_entry_point(module: Module, prologue: Builder, epilogue: Builder) -> None:
    """Run the builders' instructions before and after the entry point's function."""
    entry_id = module.entry_point.operands[1]
    (original,) = (f.definition for f in module.functions if f.definition.result == entry_id)
    original.result = module.create_id()
    wrapper = add_void_function(module, entry_id)
    wrapper.instructions += prologue.instructions
    wrapper.emit(Op.FunctionCall, wrapper.void_type, original.result)
    wrapper.instructions += epilogue.instructions
