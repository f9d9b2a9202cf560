"""Describes scalars, vectors, matrices and their arrays, and the members of blocks."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import Decoration

from .declarations import WHOLE_VARIABLE, Declarations, Decorations, Variable

MAX_MEMBER_COUNT = 4096  # shared nested structs would otherwise expand exponentially
_SCALAR_NAMES = {"float32": "float", "float64": "double", "int32": "int", "uint32": "uint"}
_GLSL_PREFIXES = {"float32": "", "float64": "d", "int32": "i", "uint32": "u", "bool": "b"}


class DataType(Struct, frozen=True, array_like=True):
    """`columns` vectors of `count` scalars, in arrays of `lengths`. A length of 0 is variable."""

    scalar: str
    bits: int
    count: int = 1
    columns: int = 1
    lengths: tuple[int, ...] = ()

    def format(self, is_hlsl: bool) -> str:
        """Return the name that the type has in HLSL and Slang, or in GLSL."""
        name = _SCALAR_NAMES.get(self.scalar, f"{self.scalar}_t" if self.bits else self.scalar)
        shape = f"{self.columns}x{self.count}" if self.columns > 1 else str(self.count)
        if self.count > 1 and is_hlsl:
            name += shape
        elif self.count > 1:
            name = _GLSL_PREFIXES.get(self.scalar, f"{self.scalar[0]}{self.bits}")
            name += "mat" if self.columns > 1 else "vec"
            name += str(self.count) if self.columns == self.count else shape
        return name + "".join(f"[{length or ''}]" for length in self.lengths)


def are_lengths_equal(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """A length that is set at run time or by specialization equals any other."""
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(a == b or not (a and b) for a, b in pairs)


def describe_type(module: Declarations, id: int, lengths: tuple[int, ...] = ()) -> DataType:
    """Return the description of the type `id`, which is no array or struct, with `lengths`."""
    type, count, columns = module.get_type(id), 1, 1
    if type[0] == Op.TypeMatrix:
        type, columns = module.get_type(type[1]), type[2]
    if type[0] == Op.TypeVector:
        type, count = module.get_type(type[1]), type[2]
    match type:
        case [Op.TypeFloat, bits, *_]:
            scalar = f"float{bits}"
        case [Op.TypeInt, bits, is_signed]:
            scalar = f"int{bits}" if is_signed else f"uint{bits}"
        case [Op.TypePointer, *_]:
            scalar, bits = "uint64", 64
        case _:
            scalar, bits = "bool" if type[0] == Op.TypeBool else "opaque", 0
    return DataType(scalar, bits, count, columns, lengths)


class Member(Struct, frozen=True, array_like=True):
    """A member of a block that is no struct. An array of structs stands for its first element."""

    name: str
    offset: int
    size: int
    type: DataType  # with the lengths of the enclosing arrays too
    strides: tuple[int, ...]  # of each array, and then of a matrix
    is_transposed: bool  # the matrix has the RowMajor decoration
    is_accessed: bool

    def get_vectors(self) -> tuple[int, tuple[int, ...]]:
        """Return the length of the vectors in memory, and the lengths of the arrays around them."""
        type = self.type
        if type.columns == 1:
            return type.count, type.lengths
        if self.is_transposed:
            return type.columns, (*type.lengths, type.count)
        return type.count, (*type.lengths, type.columns)


def list_members(module: Declarations, variable: Variable) -> tuple[Member, ...]:
    """Return the members of the block `variable`. Without an explicit layout, offsets are 0."""
    arrays, block = module.split_arrays(variable.type)
    accessed = {WHOLE_VARIABLE} if arrays else module.accesses.get(variable.id, set())

    def iter_members(
        id: int, path: str, offset: int, outer: list[int], decorations: Decorations, is_used: bool
    ) -> Iterator[Member]:
        own, element = module.split_arrays(id)
        opcode, *member_types = module.get_type(element)
        if opcode != Op.TypeStruct:
            yield _create_member(module, element, path, offset, outer, own, decorations, is_used)
            return
        # Slang stores some arrays and matrices as the only member of a generated struct.
        is_wrapper = module.get_name(element).startswith(("_Array_", "_MatrixStorage_"))
        for index, type in enumerate(member_types):
            name = "" if is_wrapper else module.get_name((element, index))
            decorations = module.decorations[element, index]
            yield from iter_members(
                type,
                ".".join(filter(None, (path, name))),
                offset + decorations.get(Decoration.Offset, 0),
                outer + own,
                decorations,
                is_used or (element == block and index in accessed),
            )

    members = iter_members(block, "", 0, [], {}, WHOLE_VARIABLE in accessed)
    return tuple(islice(members, MAX_MEMBER_COUNT))


def _create_member(
    module: Declarations,
    element: int,
    name: str,
    offset: int,
    outer_arrays: list[int],
    arrays: list[int],
    decorations: Decorations,
    is_accessed: bool,
) -> Member:
    all_arrays = outer_arrays + arrays
    type = describe_type(module, element, tuple(map(module.get_length, all_arrays)))
    strides = [module.decorations[array].get(Decoration.ArrayStride, 0) for array in all_arrays]
    is_transposed = type.columns > 1 and Decoration.RowMajor in decorations
    size = type.bits // 8 * type.count
    if type.columns > 1:
        strides.append(decorations.get(Decoration.MatrixStride, 0))
        size = strides[-1] * (type.count if is_transposed else type.columns)
    if arrays and type.lengths[len(outer_arrays)]:
        size = type.lengths[len(outer_arrays)] * strides[len(outer_arrays)]
    return Member(name, offset, size, type, tuple(strides), is_transposed, is_accessed)
