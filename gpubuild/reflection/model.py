"""The result of reflection, which is also the shape of its JSON. Sizes and offsets are bytes."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from gpubuild.ir.spirv.descriptors import DescriptorType

VERSION = 1  # incremented when a key is removed or changes its meaning, not when one is added

Access = Literal["read", "write", "read_write", "none"]


class _Type(Struct, frozen=True, tag_field="kind", tag=str.lower):
    pass


class Scalar(_Type, frozen=True):
    """A scalar whose type has the name `scalar`."""

    scalar: str  # "bool", "int32", "uint8", "float16" and so on


class Vector(_Type, frozen=True):
    """A vector of `count` elements of the type `scalar`."""

    scalar: str
    count: int


class Matrix(_Type, frozen=True):
    """A matrix of `columns` by `rows` elements of the type `scalar`, and its memory layout."""

    scalar: str
    columns: int
    rows: int
    stride: int | None  # between columns, or between rows if it is `row_major`
    row_major: bool


class Array(_Type, frozen=True):
    """An array of `count` values of the type `element`, `stride` bytes apart."""

    element: Type
    count: int | None  # None if it is set at run time
    count_id: int | None  # the specialization constant that `count` is the default of
    stride: int | None


class StructRef(_Type, frozen=True, tag="struct"):
    """The struct at `index`. Each is described once, so shared and recursive types stay small."""

    index: int  # in `Reflection.structs`


class Pointer(_Type, frozen=True):
    """A buffer reference or a kernel's pointer to `pointee`, whose array stride is `stride`."""

    pointee: Type
    stride: int | None = None


class Image(_Type, frozen=True):
    """The type of a texture, a storage image, a texel buffer or an input attachment."""

    dimension: str  # "1d", "2d", "3d", "cube", "rect", "buffer", "subpass" or "tile"
    arrayed: bool
    multisampled: bool
    depth: bool | None  # None if the shader does not specify it
    scalar: str  # the type of a texel's components
    format: str | None  # GLSL's name


class Opaque(_Type, frozen=True):
    """A sampler, an acceleration structure, or another type `name` that has no known layout."""

    name: str


Type = Scalar | Vector | Matrix | Array | StructRef | Pointer | Image | Opaque


class Member(Struct, frozen=True):
    """A struct member, with its `offset` and `size` if the struct has an explicit layout."""

    name: str
    type: Type
    offset: int | None
    size: int | None  # 0 for an array that is sized at run time
    location: int | None  # in a block of inputs or outputs


class StructLayout(Struct, frozen=True):
    """A struct type with its `name`, `size` and `members`."""

    name: str
    size: int | None  # up to the end of its last member; None if it has no explicit layout
    members: tuple[Member, ...]


class Binding(Struct, frozen=True):
    """A resource that is bound at `set` and `binding`."""

    name: str
    set: int
    binding: int
    descriptor_type: DescriptorType
    count: int | None  # of descriptors; None if it is set at run time
    access: Access  # what the declaration allows
    used: bool  # by the entry point, or by a function that it calls
    input_attachment_index: int | None
    type: Type  # as declared, so an `Array` for an array of descriptors

    @property
    def element(self) -> Type:
        """The type of one descriptor."""
        type = self.type
        while isinstance(type, Array):
            type = type.element
        return type


class Block(Struct, frozen=True):
    """Push constants or a shader record. `offset` and `size` span its members.

    For push constants they are rounded outward to multiples of 4, as a VkPushConstantRange
    requires.
    """

    name: str
    offset: int
    size: int
    used: bool
    type: Type


class Varying(Struct, frozen=True):
    """A stage input or output at `location`."""

    name: str
    location: int | None  # None for a block whose members have their own
    component: int
    index: int  # for dual-source blending
    qualifiers: tuple[str, ...]
    type: Type


class SpecConstant(Struct, frozen=True):
    """A specialization constant with its `id`, its `scalar` type and its `default`."""

    name: str
    id: int
    scalar: str
    default: bool | int | float | None  # None if it is a float that JSON or Python cannot hold


class Argument(Struct, frozen=True):
    """An argument of an OpenCL kernel."""

    name: str
    declared: str  # its type as written in the source
    address_space: str  # "private", "global", "constant", "local" or "generic"
    access: Access
    type: Type


class EntryPoint(Struct, frozen=True):
    """An entry point `name` of `stage`, and everything that the host or another stage supplies."""

    name: str
    stage: str
    workgroup_size: tuple[int | None, ...] | None = None
    workgroup_size_ids: tuple[int | None, ...] | None = None  # as `Array.count_id`
    bindings: tuple[Binding, ...] = ()
    push_constants: tuple[Block, ...] = ()
    shader_records: tuple[Block, ...] = ()
    inputs: tuple[Varying, ...] = ()
    outputs: tuple[Varying, ...] = ()
    builtin_inputs: tuple[str, ...] = ()
    builtin_outputs: tuple[str, ...] = ()
    arguments: tuple[Argument, ...] = ()
    shared_memory_bytes: int | UnsetType = UNSET  # at the specialization constants' defaults


class Reflection(Struct, frozen=True):
    """A module's `entry_points`, `spec_constants` and `structs`, in the format `version`."""

    version: int
    entry_points: tuple[EntryPoint, ...]
    spec_constants: tuple[SpecConstant, ...] = ()
    structs: tuple[StructLayout, ...] = ()
