"""Buffers, with their members laid out as a shader declares them."""

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpubuild import reflection as types
from gpubuild.difftest.devices.workload import Data, Descriptor
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.outputs import Output, Outputs, escape_name
from gpubuild.difftest.parameters import Choice, Inputs, Parameter

_MAX_BYTES, _MAX_FIELDS = 64 << 20, 4096
_RUNTIME_ARRAY_BYTES, _RUNTIME_ARRAY_LENGTHS = 1 << 18, range(1024, 16385)
_SHORT_LENGTHS = 1, 7, 37, 64, 100, 1000
# NumPy has no type for these, so their bits are treated as integers.
_RAW_SCALARS = {
    "bool": "uint32",
    "bfloat16": "uint16",
    "float8_e4m3": "uint8",
    "float8_e5m2": "uint8",
}


class Field(NamedTuple):
    """All the numbers of one member, across the arrays that enclose it."""

    name: str  # with a `{}` for each axis
    parameter: Parameter
    offset: int
    strides: tuple[int, ...]

    @property
    def end(self) -> int:
        shape, size = self.parameter.shape, np.dtype(self.parameter.dtype).itemsize
        return (
            self.offset + size + sum((n - 1) * s for n, s in zip(shape, self.strides, strict=True))
        )

    def view(self, memory: Data) -> Data:
        return np.ndarray(
            self.parameter.shape, self.parameter.dtype, memory, self.offset, self.strides
        )


class BufferResource:
    """A block of `type`. A runtime array in it is shortened with the probability `resize_rate`.

    A `float` at one of `integer_offsets` holds the bits of an integer.
    """

    def __init__(
        self,
        name: str,
        type: types.Type,
        structs: Sequence[types.StructLayout],
        resize_rate: float = 0,
        integer_offsets: Container[int] = (),
    ) -> None:
        self._structs, self._integer_offsets = structs, integer_offsets
        self._runtime_array: tuple[int, int, int] | None = None  # offset, stride and length
        self._fields: list[Field] = []
        for field in self._find_fields(escape_name(name), type, 0, (), ()):
            self._fields.append(field)
            if len(self._fields) > _MAX_FIELDS:
                raise CannotRunError(f"'{name}' has over {_MAX_FIELDS} members")
        size = max([4, *(field.end for field in self._fields)])
        sizes = [size + -size % 16]
        if self._runtime_array:
            offset, stride, length = self._runtime_array
            sizes = [offset + stride * n for n in (length, *_SHORT_LENGTHS)]
        if sizes[0] > _MAX_BYTES:
            raise CannotRunError(f"'{name}' needs a buffer of over {_MAX_BYTES >> 20} MB")
        self._size = Choice(sizes, resize_rate)
        self.parameters: list[Parameter | Choice] = [field.parameter for field in self._fields]
        self.parameters += [self._size] * (len(sizes) > 1)

    def pack(self, inputs: Inputs) -> Data:
        memory = np.zeros(self._size.options[0], np.uint8)
        for field in self._fields:
            field.view(memory)[...] = inputs[field.parameter]
        return memory[: inputs.get(self._size)]

    def create_descriptor(self, inputs: Inputs) -> Descriptor:
        return Descriptor(self.pack(inputs))

    def decode(self, memory: Data, suffix: str) -> Outputs:
        if missing_count := self._size.options[0] - len(memory):
            memory = np.concatenate([memory, np.zeros(missing_count, np.uint8)])
        return {field.name + suffix: Output(field.view(memory)) for field in self._fields}

    def _find_fields(
        self,
        name: str,
        type: types.Type,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> Iterator[Field]:
        if isinstance(type, types.Scalar | types.Vector | types.Matrix):
            dtype = _RAW_SCALARS.get(type.scalar, type.scalar)
            size = np.dtype(dtype).itemsize
        match type:
            case types.Scalar(scalar="float32") if offset in self._integer_offsets:
                yield Field(name, Parameter("uint32", shape), offset, strides)
            case types.Scalar():
                yield Field(name, Parameter(dtype, shape), offset, strides)
            case types.Vector():
                parameter = Parameter(dtype, (*shape, type.count))
                yield Field(name + "[{}]", parameter, offset, (*strides, size))
            case types.Matrix():
                parameter = Parameter(dtype, (*shape, type.columns, type.rows), is_matrix=True)
                strides += (size, type.stride or 0) if type.row_major else (type.stride or 0, size)
                yield Field(name + "[{}][{}]", parameter, offset, strides)
            case types.Array():
                stride, length = type.stride or 0, type.count
                if length is None:
                    length = _RUNTIME_ARRAY_BYTES // max(stride, 1)
                    length = min(max(length, _RUNTIME_ARRAY_LENGTHS[0]), _RUNTIME_ARRAY_LENGTHS[-1])
                    self._runtime_array = offset, stride, length
                layout = offset, (*shape, length), (*strides, stride)
                yield from self._find_fields(name + "[{}]", type.element, *layout)
            case types.StructRef():
                for index, member in enumerate(self._structs[type.index].members):
                    path = f"{name}.{escape_name(member.name) or index}".removeprefix(".")
                    layout = offset + (member.offset or 0), shape, strides
                    yield from self._find_fields(path, member.type, *layout)
            case _:
                raise CannotRunError("it reads a pointer or a handle from a buffer")
