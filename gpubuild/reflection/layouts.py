"""Describes SPIR-V types and their memory layout."""

from collections.abc import Iterator
from functools import cache

from gpubuild import ir
from gpubuild.diagnostics import ShaderError
from gpubuild.ir.spirv import descriptors
from gpubuild.ir.spirv.constants import ConstantEvaluator
from gpubuild.ir.spirv.enums import FPEncoding
from gpubuild.ir.types import MatrixType
from gpubuild.reflection import model
from gpubuild.reflection.annotations import (
    Decorations,
    get_spec_id,
    get_word,
    index_decorations,
    sanitize_name,
)

MAX_NESTING = 64  # of arrays and pointers with no struct between them
_POINTER_SIZE = 8
FLOAT_ENCODINGS = {
    FPEncoding.BFloat16KHR: "bfloat16",
    FPEncoding.Float8E4M3EXT: "float8_e4m3",
    FPEncoding.Float8E5M2EXT: "float8_e5m2",
}
_OPAQUE_NAMES = {"TypeSampler": "sampler", "TypeAccelerationStructureKHR": "acceleration_structure"}


def describe_scalar(type: ir.Type) -> tuple[str, int]:
    """Return the name and the width of a scalar or of a vector's element, or ("", 0)."""
    match type.scalar:
        case ir.IntType(bits=bits, signed=signed):
            return "bool" if bits == 1 else f"{'int' if signed else 'uint'}{bits}", bits
        case ir.FloatType(bits=bits):
            return f"float{bits}", bits
        case ir.OpaqueType(spelling="TypeFloat", operands=[width, encoding]):
            unknown = f"float{get_word(width)}_{get_word(encoding)}"
            return FLOAT_ENCODINGS.get(get_word(encoding), unknown), get_word(width)
    return "", 0


def split_arrays(type: ir.Type) -> tuple[list[ir.ArrayType], ir.Type]:
    """Return the array dimensions of `type`, outermost first, and its element type."""
    arrays = []
    while isinstance(type, ir.ArrayType) and not isinstance(type, MatrixType):
        arrays.append(type)
        _check_nesting(len(arrays))
        type = type.element
    return arrays, type


def _check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise ShaderError(f"cannot reflect arrays or pointers nested over {MAX_NESTING} deep")


class Layouts:
    def __init__(self, constants: ConstantEvaluator) -> None:
        self._constants = constants
        self._indices: dict[ir.StructType, int] = {}
        self._structs: list[ir.StructType] = []
        self._sizes: dict[ir.Type, int | None] = {}
        self.members = cache(index_decorations)

    def describe(self, type: ir.Type, member: Decorations, depth: int = 0) -> model.Type:
        """Return the model of `type`. A matrix's layout is in the decorations of its `member`."""
        _check_nesting(depth)
        match type:
            case MatrixType(element=ir.VectorType(count=rows) as column):
                stride, row_major = member.get("MatrixStride"), "RowMajor" in member
                columns = self.get_count(type) or 0
                return model.Matrix(describe_scalar(column)[0], columns, rows, stride, row_major)
            case ir.ArrayType():
                element = self.describe(type.element, member, depth + 1)
                count_id = get_spec_id(type.length)
                return model.Array(element, self.get_count(type), count_id, _get_stride(type))
            case ir.PointerType():
                return model.Pointer(self.describe(type.pointee, {}, depth + 1), _get_stride(type))
            case ir.VectorType():
                return model.Vector(describe_scalar(type)[0], type.count)
            case ir.StructType():
                if type not in self._indices:
                    self._indices[type] = len(self._structs)
                    self._structs.append(type)
                return model.StructRef(self._indices[type])
            case ir.OpaqueType() if image := descriptors.get_image(type):
                return _describe_image(image)
            case ir.OpaqueType(spelling=spelling) if spelling != "TypeFloat":
                return model.Opaque(_OPAQUE_NAMES.get(spelling, spelling.removeprefix("Type")))
        return model.Scalar(describe_scalar(type)[0])

    def describe_structs(self) -> Iterator[model.StructLayout]:
        """Yield the structs that were described, and those that they contain, by index."""
        for struct in self._structs:  # the list grows during the iteration
            names = dict(struct.member_names)
            members = (
                self._describe_member(
                    sanitize_name(names.get(index, "")), type, self.members(struct)[index]
                )
                for index, type in enumerate(struct.members)
            )
            yield model.StructLayout(
                sanitize_name(struct.name), self._get_struct_size(struct), tuple(members)
            )

    def get_count(self, array: ir.ArrayType) -> int | None:
        return self._constants.evaluate_scalar(array.length) if array.length else None

    def get_size(self, type: ir.Type, member: Decorations) -> int | None:
        match type:
            case MatrixType(element=ir.VectorType(count=rows)):
                lines = rows if "RowMajor" in member else self.get_count(type)
                return _multiply(member.get("MatrixStride"), lines)
            case ir.ArrayType():
                return _multiply(_get_stride(type), self.get_count(type) if type.length else 0)
            case ir.PointerType():
                return _POINTER_SIZE
            case ir.StructType():
                return self._sizes[type] if type in self._sizes else self._get_struct_size(type)
        count = type.count if isinstance(type, ir.VectorType) else 1
        return count * (describe_scalar(type)[1] // 8) or None

    def _describe_member(self, name: str, type: ir.Type, decorations: Decorations) -> model.Member:
        offset = decorations.get("Offset")
        size = None if offset is None else self.get_size(type, decorations)
        return model.Member(
            name, self.describe(type, decorations), offset, size, decorations.get("Location")
        )

    def _get_struct_size(self, struct: ir.StructType) -> int | None:
        # Inner structs are computed first, so the depth of nesting is not limited by recursion.
        pending = [struct]
        while pending:
            elements = (split_arrays(member)[1] for member in pending[-1].members)
            missing = [t for t in elements if isinstance(t, ir.StructType) and t not in self._sizes]
            if pending[-1] in self._sizes:
                pending.pop()
            elif missing:
                pending += missing
            else:
                self._sizes[pending[-1]] = self._compute_struct_size(pending[-1])
        return self._sizes[struct]

    def _compute_struct_size(self, struct: ir.StructType) -> int | None:
        end = 0
        for index, type in enumerate(struct.members):
            decorations = self.members(struct)[index]
            size = self.get_size(type, decorations)
            if size is None or "Offset" not in decorations:
                return None
            end = max(end, decorations["Offset"] + size)
        return end


def _get_stride(type: ir.Type) -> int | None:
    return type.get_decoration("ArrayStride")


def _multiply(a: int | None, b: int | None) -> int | None:
    return None if a is None or b is None else a * b


def _describe_image(image: descriptors.Image) -> model.Image:
    return model.Image(
        dimension=descriptors.DIMENSIONS.get(image.dimension, str(image.dimension)),
        arrayed=bool(image.is_arrayed),
        multisampled=bool(image.is_multisampled),
        depth={0: False, 1: True}.get(image.depth),
        scalar=describe_scalar(image.scalar)[0],
        format=descriptors.IMAGE_FORMATS.get(image.format),
    )
