"""Reflects OpenCL kernels, from clang's kernel metadata."""

import re
from functools import partial
from typing import Any

from gpubuild import ir
from gpubuild.diagnostics import ShaderError
from gpubuild.ir.llvm.metadata import Metadata
from gpubuild.reflection import model

_SPACES = {0: "private", 1: "global", 2: "constant", 3: "local", 4: "generic"}
_IMAGE_ACCESS: dict[str, model.Access] = {
    "read_only": "read", "write_only": "write", "read_write": "read_write",
}  # fmt: skip
_SCALARS = {
    "char": "int8", "short": "int16", "int": "int32", "long": "int64",
    "uchar": "uint8", "ushort": "uint16", "uint": "uint32", "ulong": "uint64",
    "half": "float16", "float": "float32", "double": "float64",
}  # fmt: skip
_NUMBERS = re.compile(r"([a-z]+)(?:(\d+)| __attribute__\(\(ext_vector_type\((\d+)\)\)\))?")


def reflect_kernels(module: ir.Module) -> model.Reflection:
    text = "\n".join(part for part in module.llvm if isinstance(part, str))
    metadata = Metadata(text)
    if module.functions and not module.entry_points and "!opencl." not in text:
        raise ShaderError("cannot reflect LLVM IR that has no OpenCL kernel")
    return model.Reflection(
        model.VERSION, tuple(_reflect_kernel(e, metadata) for e in module.entry_points)
    )


def _reflect_kernel(entry: ir.EntryPoint, metadata: Metadata) -> model.EntryPoint:
    assert entry.function.details
    node = partial(metadata.attached, entry.function.details.trailer)
    names = metadata.texts(node("kernel_arg_name")) or [a.name for a in entry.function.arguments]
    keys = "type", "base_type", "access_qual", "type_qual"
    columns: list[list[Any]] = [names, metadata.numbers(node("kernel_arg_addr_space"))]
    columns += (metadata.texts(node(f"kernel_arg_{key}")) for key in keys)
    if any(len(column) != len(names) for column in columns):
        raise ShaderError(f"cannot reflect '{entry.name}', which lacks clang's kernel_arg metadata")
    size = tuple(metadata.numbers(node("reqd_work_group_size")))
    return model.EntryPoint(
        name=entry.name,
        stage="compute",
        workgroup_size=size or None,
        workgroup_size_ids=(None,) * len(size) or None,
        arguments=tuple(map(_reflect_argument, *columns, strict=False)),
    )


def _reflect_argument(
    name: str, space: int, declared: str, base: str, image_access: str, qualifiers: str
) -> model.Argument:
    is_pointer = base.endswith("*")
    is_writable = is_pointer and "const" not in qualifiers.split()
    access = _IMAGE_ACCESS.get(image_access, "read_write" if is_writable else "read")
    type = model.Pointer(_parse_type(base[:-1])) if is_pointer else _parse_type(base)
    return model.Argument(name, declared, _SPACES.get(space, str(space)), access, type)


def _parse_type(text: str) -> model.Type:
    match = _NUMBERS.fullmatch(text)
    if not match or match[1] not in _SCALARS:
        return model.Opaque(text)
    scalar, count = _SCALARS[match[1]], match[2] or match[3]
    return model.Vector(scalar, int(count)) if count else model.Scalar(scalar)
