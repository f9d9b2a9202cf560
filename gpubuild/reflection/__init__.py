"""A module's interface to the host program. `emit = ["json"]` writes these objects."""

from gpubuild import ir
from gpubuild.reflection.interface import Interface, get_interface
from gpubuild.reflection.kernels import reflect_kernels
from gpubuild.reflection.model import (
    VERSION,
    Argument,
    Array,
    Binding,
    Block,
    EntryPoint,
    Image,
    Matrix,
    Member,
    Opaque,
    Pointer,
    Reflection,
    Scalar,
    SpecConstant,
    StructLayout,
    StructRef,
    Type,
    Varying,
    Vector,
)
from gpubuild.reflection.shaders import reflect_shaders

__all__ = [
    "VERSION",
    "Argument", "Array", "Binding", "Block", "EntryPoint", "Image", "Interface", "Matrix", "Member",
    "Opaque", "Pointer", "Reflection", "Scalar", "SpecConstant", "StructLayout", "StructRef",
    "Type", "Varying", "Vector",
    "get_interface", "reflect",
]  # fmt: skip


def reflect(module: ir.Module) -> Reflection:
    """Return the `Reflection` of the valid `module`. Raises `ShaderError` if it cannot be
    described.
    """
    return reflect_kernels(module) if module.llvm else reflect_shaders(module)
