"""The IR for every language: a mutable SSA form with LLVM's instructions and semantics."""

from gpubuild.ir import codecs, gpu
from gpubuild.ir.builder import Builder, Loop
from gpubuild.ir.census import Census
from gpubuild.ir.function import Block, Function, Instruction, LlvmDetails, Merge
from gpubuild.ir.module import EntryPoint, Module, UnsupportedModuleError
from gpubuild.ir.semantics import Effect, Launch, Scope, origin
from gpubuild.ir.types import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    U32,
    VOID,
    ArrayType,
    Decoration,
    FloatType,
    IntType,
    MatrixType,
    OpaqueType,
    PointerType,
    StructType,
    Type,
    VectorType,
    int_type,
    vector,
)
from gpubuild.ir.values import (
    Aggregate,
    Argument,
    Constant,
    Global,
    Literal,
    Location,
    SpecConstant,
    Undef,
    Value,
    Variable,
    Zero,
    constant,
)

__all__ = [
    "BOOL", "F16", "F32", "F64", "I32", "U32", "VOID",
    "Aggregate", "Argument", "ArrayType", "Block", "Builder", "Census", "Constant", "Decoration",
    "Effect", "EntryPoint", "FloatType", "Function", "Global", "Instruction", "IntType", "Launch",
    "Literal", "LlvmDetails", "Location", "Loop", "MatrixType", "Merge", "Module", "OpaqueType",
    "PointerType", "Scope", "SpecConstant", "StructType", "Type", "Undef",
    "UnsupportedModuleError", "Value", "Variable", "VectorType", "Zero",
    "codecs", "constant", "edit", "gpu", "int_type", "interface", "origin", "vector",
]  # fmt: skip
