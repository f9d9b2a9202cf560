"""Binds the C API of SPIRV-Cross, which translates SPIR-V to Metal, GLSL and HLSL source."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from ctypes import POINTER, Structure, byref, c_char_p, c_size_t, c_uint, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

from gpubuild.api import ShaderError
from gpubuild.ir.spirv import enums

from .discovery import find_first_file, get_library_search_paths, truncate_search_paths

_TAKE_OWNERSHIP = 1
_UNASSIGNED = 0xFFFFFFFF


class Backend(IntEnum):
    GLSL = 1
    HLSL = 2
    MSL = 3


class Option(IntEnum):
    FIXUP_DEPTH_CONVENTION = 0x1000003
    FLIP_VERTEX_Y = 0x1000004
    GLSL_VERSION = 0x2000008
    GLSL_ES = 0x2000009
    HLSL_SHADER_MODEL = 0x400000D
    HLSL_POINT_SIZE_COMPAT = 0x400000E
    HLSL_ENABLE_16BIT_TYPES = 0x400003C
    MSL_VERSION = 0x8000011
    MSL_PLATFORM = 0x800001F


class ResourceKind(IntEnum):
    UNIFORM_BUFFER = 1
    STORAGE_BUFFER = 2
    SUBPASS_INPUT = 5
    STORAGE_IMAGE = 6
    SAMPLED_IMAGE = 7
    PUSH_CONSTANT = 9
    SEPARATE_IMAGE = 10
    SEPARATE_SAMPLER = 11
    ACCELERATION_STRUCTURE = 12


class Resource(NamedTuple):
    id: int
    kind: ResourceKind
    slot: tuple[int, int] | None  # the Vulkan set and binding; None for push constants
    length: int  # of descriptors; 1 for a run-time array


class _ReflectedResource(Structure):
    _fields_ = (("id", c_uint), ("base_type", c_uint), ("type", c_uint), ("name", c_char_p))


class _CombinedSampler(Structure):
    _fields_ = (("id", c_uint), ("image", c_uint), ("sampler", c_uint))


def get_search_paths() -> list[str]:
    if path := os.environ.get("GPUBUILD_SPIRV_CROSS"):
        return [os.path.abspath(path)]
    paths = get_library_search_paths("spirv-cross-c-shared", "spirv-cross", ".0")
    return truncate_search_paths(paths)


def find_library() -> str:
    if path := find_first_file(get_search_paths()):
        return path
    raise ShaderError(
        "SPIRV-Cross's library, spirv-cross-c-shared, was not found: install the Vulkan SDK or "
        "Debian's libspirv-cross-c-shared0, or set GPUBUILD_SPIRV_CROSS to its path"
    )


@cache
def _load_library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path := find_library())
    except OSError as error:
        raise ShaderError(f"cannot load SPIRV-Cross from {path}: {error}") from None
    library.spvc_context_get_last_error_string.restype = c_char_p
    library.spvc_compiler_get_type_handle.restype = c_void_p
    library.spvc_compiler_get_constant_handle.restype = c_void_p
    return library


class Compiler:
    """One translation. Its methods raise `ShaderError` with SPIRV-Cross's message."""

    def __init__(
        self, context: c_void_p, module: bytes, backend: Backend, options: Mapping[Option, int]
    ) -> None:
        self._library, self._context, self._handle = _load_library(), context, c_void_p()
        parsed, settings = c_void_p(), c_void_p()
        self._call(
            "context_parse_spirv", context, module, c_size_t(len(module) // 4), byref(parsed)
        )
        self._call(
            "context_create_compiler",
            context,
            backend,
            parsed,
            _TAKE_OWNERSHIP,
            byref(self._handle),
        )
        self._call("compiler_create_compiler_options", self._handle, byref(settings))
        for option, value in options.items():
            self._call("compiler_options_set_uint", settings, option, value)
        self._call("compiler_install_compiler_options", self._handle, settings)

    def _call(self, name: str, *arguments: Any) -> None:
        if getattr(self._library, f"spvc_{name}")(*arguments):
            message = self._library.spvc_context_get_last_error_string(self._context)
            raise ShaderError(f"SPIRV-Cross: {message.decode(errors='replace')}")

    def list_resources(self) -> Iterator[Resource]:
        resources, items, count = c_void_p(), POINTER(_ReflectedResource)(), c_size_t()
        self._call("compiler_create_shader_resources", self._handle, byref(resources))
        for kind in ResourceKind:
            self._call(
                "resources_get_resource_list_for_type", resources, kind, byref(items), byref(count)
            )
            for item in items[: count.value]:
                is_bound = kind != ResourceKind.PUSH_CONSTANT
                yield Resource(
                    item.id,
                    kind,
                    self._get_slot(item.id) if is_bound else None,
                    self._get_length(item.type),
                )

    def _get_slot(self, id: int) -> tuple[int, int]:
        get, decoration = self._library.spvc_compiler_get_decoration, enums.Decoration
        return get(self._handle, id, decoration.DescriptorSet), get(
            self._handle, id, decoration.Binding
        )

    def _get_length(self, type_id: int) -> int:
        library = self._library
        type = c_void_p(library.spvc_compiler_get_type_handle(self._handle, type_id))
        length = 1
        for dimension in range(library.spvc_type_get_num_array_dimensions(type)):
            size = library.spvc_type_get_array_dimension(type, dimension)
            if not library.spvc_type_array_dimension_is_literal(type, dimension) & 0xFF:
                constant = c_void_p(library.spvc_compiler_get_constant_handle(self._handle, size))
                size = library.spvc_constant_get_scalar_u32(constant, 0, 0) if constant else 1
            length *= size or 1
        return length

    def set_binding(self, id: int, index: int) -> None:
        self._library.spvc_compiler_set_decoration(
            self._handle, id, enums.Decoration.Binding, index
        )

    def combine_samplers(self) -> list[tuple[int, int, int]]:
        """Create OpenGL's combined samplers. Return the ids of each, its image and its sampler."""
        items, count = POINTER(_CombinedSampler)(), c_size_t()
        self._call(
            "compiler_build_dummy_sampler_for_combined_images", self._handle, byref(c_uint())
        )
        self._call("compiler_build_combined_image_samplers", self._handle)
        self._call("compiler_get_combined_image_samplers", self._handle, byref(items), byref(count))
        return [(item.id, item.image, item.sampler) for item in items[: count.value]]

    def set_name(self, id: int, name: str) -> None:
        self._library.spvc_compiler_set_name(self._handle, id, name.encode())

    def get_metal_index(self, id: int, is_secondary: bool = False) -> int | None:
        """After `compile`: return a resource's index, or that of a combined sampler's sampler."""
        name = "spvc_compiler_msl_get_automatic_resource_binding" + "_secondary" * is_secondary
        index: int = getattr(self._library, name)(self._handle, id) & _UNASSIGNED
        return None if index == _UNASSIGNED else index

    def compile(self) -> bytes:
        source = c_char_p()
        self._call("compiler_compile", self._handle, byref(source))
        return source.value or b""


@contextmanager
def open_compiler(
    module: bytes, backend: Backend, options: Mapping[Option, int]
) -> Iterator[Compiler]:
    library, context = _load_library(), c_void_p()
    if library.spvc_context_create(byref(context)):
        raise MemoryError
    try:
        yield Compiler(context, module, backend, options)
    finally:
        library.spvc_context_destroy(context)


def translate_to_hlsl(module: bytes, shader_model: int, has_16_bit_types: bool) -> bytes:
    """Return HLSL whose entry point is `main`. `shader_model` is a number such as 65.

    A resource's register is its Vulkan binding, and its space is its set.
    """
    options: dict[Option, int] = {
        Option.HLSL_SHADER_MODEL: shader_model,
        Option.HLSL_POINT_SIZE_COMPAT: True,
    }
    options[Option.HLSL_ENABLE_16BIT_TYPES] = has_16_bit_types
    with open_compiler(module, Backend.HLSL, options) as compiler:
        return compiler.compile()
