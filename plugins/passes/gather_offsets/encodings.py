"""The operands of a gather with run-time offsets, in SPIR-V and in GenISA."""

from abc import ABC, abstractmethod

from gpubuild.ir import (
    F32,
    I32,
    Aggregate,
    Builder,
    Literal,
    OpaqueType,
    Value,
    VectorType,
    Zero,
    constant,
    gpu,
    vector,
)
from gpubuild.ir.llvm import GENISA, base_name, intrinsic, overload
from gpubuild.ir.spirv import enums

# SPIR-V image operand bits, in operand order.
_BIAS, _LOD, _OFFSET = enums.ImageOperands.Bias, enums.ImageOperands.Lod, enums.ImageOperands.Offset
# For each GenISA form: whether it compares depths, and its `lod_mode`.
_FORMS = {
    "PO": (False, ""), "IPO": (False, "implicit"), "BPO": (False, "bias"), "LPO": (False, "lod"),
    "POC": (True, ""), "ICPO": (True, "implicit"), "LCPO": (True, "lod"),
}  # fmt: skip


class OffsetGather(ABC):
    compares_depth: bool
    lod_mode: str  # "" for level 0, "implicit", "bias" or "lod"
    lod_operand: Value  # the bias or the explicit level of detail

    def compute_level(self, builder: Builder) -> Value:
        """Return the mip level that the gather reads."""
        if not self.lod_mode:
            return constant(I32, 0)
        if self.lod_mode == "lod":
            lod = builder.convert(self.lod_operand, F32)
        else:
            lod = builder.extract(self._query_lods(builder), int(self.lod_mode == "bias"))
            lod = (
                builder.add(lod, builder.convert(self.lod_operand, F32))
                if self.lod_mode == "bias"
                else lod
            )
        nearest = builder.sub(builder.math(gpu.Ceil, builder.add(lod, 0.5)), 1)
        last = builder.convert(builder.sub(self._query_level_count(builder), 1), F32)
        return builder.convert(builder.max(builder.min(nearest, last), 0), I32)

    @abstractmethod
    def _query_lods(self, builder: Builder) -> Value:
        """Return the implicit level of detail as a vector: clamped, unclamped."""

    @abstractmethod
    def _query_level_count(self, builder: Builder) -> Value: ...

    @abstractmethod
    def query_size(self, builder: Builder, level: Value) -> Value: ...

    @abstractmethod
    def get_axes(self, builder: Builder) -> list[tuple[Value, Value]]:
        """Return the coordinate and the total offset for U and for V."""

    @abstractmethod
    def remove_offsets(self, builder: Builder, coordinates: list[Value], level: Value) -> None:
        """Rewrite the gather. `level` is explicit, since `coordinates` have new derivatives."""


class VulkanGather(OffsetGather):
    def __init__(self, call: gpu.Gather, mask: int) -> None:
        self._call, self._mask = call, mask
        self.compares_depth = "Dref" in str(call.callee)
        self.lod_mode = {_BIAS: "bias", _LOD: "lod"}.get(mask & (_BIAS | _LOD), "")
        self.lod_operand, self.offset = call.operands[4], call.operands[4 + bool(self.lod_mode)]

    def _query(
        self, builder: Builder, name: str, result: VectorType | None, *operands: Value
    ) -> Value:
        sampled = self._call.image
        assert isinstance(sampled.type, OpaqueType)
        image = builder.call("spirv.Image", sampled.type.operands[0].type, sampled)
        image.decorations = tuple(d for d in sampled.decorations if d.name == "NonUniform")
        return builder.call(f"spirv.ImageQuery{name}", result or I32, image, *operands)

    def _query_lods(self, builder: Builder) -> Value:
        uv = [builder.extract(self._call.operands[1], axis) for axis in (0, 1)]
        coordinates = builder.construct(vector(uv[0].type, 2), uv)
        return builder.call("spirv.ImageQueryLod", vector(F32, 2), self._call.image, coordinates)

    def _query_level_count(self, builder: Builder) -> Value:
        return self._query(builder, "Levels", None)

    def query_size(self, builder: Builder, level: Value) -> Value:
        sampled = self._call.image.type
        assert isinstance(sampled, OpaqueType)
        match sampled.operands[0].type:
            case OpaqueType(operands=[_, _, _, Literal(words=[1]), *_]):  # an arrayed image
                return self._query(builder, "SizeLod", vector(I32, 3), level)
        return self._query(builder, "SizeLod", vector(I32, 2), level)

    def get_axes(self, builder: Builder) -> list[tuple[Value, Value]]:
        offsets = (builder.extract(self.offset, axis) for axis in (0, 1))
        return [
            (builder.extract(self._call.operands[1], axis), builder.convert(offset, I32))
            for axis, offset in enumerate(offsets)
        ]

    def remove_offsets(self, builder: Builder, coordinates: list[Value], level: Value) -> None:
        image, old_coordinates, component_or_reference, _, *rest = self._call.operands
        assert isinstance(old_coordinates.type, VectorType)
        layers = [
            builder.convert(builder.extract(old_coordinates, n), F32)
            for n in range(2, old_coordinates.type.count)
        ]
        new_coordinates = builder.construct(
            vector(F32, old_coordinates.type.count), coordinates + layers
        )
        mask, rest = self._mask & ~(_BIAS | _LOD | _OFFSET), rest[1 + bool(self.lod_mode) :]
        if self.lod_mode:
            mask, rest = mask | _LOD, [builder.convert(level, F32), *rest]
        self._call.operands = (
            image,
            new_coordinates,
            component_or_reference,
            *([Literal(mask), *rest] if mask else []),
        )


class GenIsaGather(OffsetGather):
    def __init__(self, call: gpu.Gather, form: str) -> None:
        self._call = call
        self.compares_depth, self.lod_mode = _FORMS[form]
        *leading, u, v, offset_u, offset_v, self._layer = call.operands[:-7]
        self._reference, self.lod_operand = leading[: self.compares_depth], [u, *leading][-1]
        self._resources, self._channel = call.operands[-7:-4], call.operands[-1]
        self._axes = (u, offset_u, call.operands[-4]), (v, offset_v, call.operands[-3])

    def _query_lods(self, builder: Builder) -> Value:
        _, texture, sampler = self._resources
        position = [builder.convert(axis[0], F32) for axis in self._axes] + [constant(F32, 0)] * 2
        name = overload(GENISA + "lodptr", vector(F32, 4), F32, texture.type, sampler.type)
        return intrinsic(builder, name, vector(F32, 4), *position, texture, sampler)

    def _query_level_count(self, builder: Builder) -> Value:
        return builder.extract(self.query_size(builder, constant(I32, 0)), 3)

    def query_size(self, builder: Builder, level: Value) -> Value:
        texture = self._resources[1]
        name = overload(GENISA + "resinfoptr", texture.type)
        return intrinsic(builder, name, vector(I32, 4), texture, level)

    def get_axes(self, builder: Builder) -> list[tuple[Value, Value]]:
        # The hardware sign-extends the low 6 bits of an offset.
        return [
            (
                coordinate,
                builder.add(
                    builder.binary("ashr", builder.binary("shl", offset, 26), 26), immediate
                ),
            )
            for coordinate, offset, immediate in self._axes
        ]

    def remove_offsets(self, builder: Builder, coordinates: list[Value], level: Value) -> None:
        call, zero = self._call, constant(I32, 0)
        floats = [*self._reference, *[level] * bool(self.lod_mode), *coordinates, self._layer]
        operands = [*(builder.convert(value, F32) for value in floats), constant(F32, 0)]
        operands += *self._resources, zero, zero, call.operands[-2], self._channel
        form = "L" * bool(self.lod_mode) + "C" * self.compares_depth
        types = (resource.type for resource in self._resources)
        name = overload(f"{GENISA}gather4{form}ptr", call.type, F32, *types)
        call.replace_with(intrinsic(builder, name, call.type, *operands))


def match_offset_gather(call: gpu.Gather) -> OffsetGather | None:
    form = base_name(str(call.callee)).removeprefix(GENISA + "gather4").removesuffix("ptr")
    match call.operands:
        case _ if form in _FORMS:
            return GenIsaGather(call, form)
        case [_, _, _, Literal(words=[mask]), *_] if mask & _OFFSET:
            gather = VulkanGather(call, mask)
            return None if isinstance(gather.offset, Aggregate | Zero) else gather
    return None
