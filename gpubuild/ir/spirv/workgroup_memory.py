"""Adds a variable to workgroup memory, including where the shader uses an explicit layout."""

from gpubuild.ir.builder import Builder
from gpubuild.ir.function import Instruction
from gpubuild.ir.layout import MAX_ALIGNMENT, get_explicit_size, get_type_size
from gpubuild.ir.types import U32, ArrayType, PointerType, StructType, Type
from gpubuild.ir.values import Value, Variable, constant


def add_shared_variable(builder: Builder, type: Type) -> Value:
    """Declare workgroup memory for a value of `type`, and return a pointer to it."""
    module = builder.block.function.module
    blocks = {
        variable: variable.type.pointee
        for variable in module.find_variables("Workgroup")
        if isinstance(variable.type, PointerType)
        if variable.type.pointee.get_decoration("Block") is not None
    }
    if not blocks:
        module.globals.append(variable := Variable(PointerType(type, "Workgroup")))
        return variable
    # All blocks start at the same address, so the new block's member goes past the end of the rest.
    sizes = list(map(get_explicit_size, blocks.values()))
    if None in sizes:
        raise TypeError("a specialization constant sets the size of a shared block")
    end = max(filter(None, sizes))
    if isinstance(type, ArrayType):
        type = ArrayType(type.element, type.length)
        type.set_decoration("ArrayStride", get_type_size(type.element) or MAX_ALIGNMENT)
    block = StructType((type,))
    block.set_decoration("Block")
    block.set_decoration("Offset", end + -end % MAX_ALIGNMENT, member=0)
    module.globals.append(variable := Variable(PointerType(block, "Workgroup")))
    for alias in variable, *blocks:
        alias.set_decoration("Aliased")
    operands = [variable, constant(U32, 0), constant(U32, 0)]
    return builder.insert(Instruction("getelementptr", PointerType(type, "Workgroup"), operands))
