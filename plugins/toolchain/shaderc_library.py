"""Binding to libshaderc, the library behind glslc."""

import ctypes
from collections.abc import Iterable
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

from gpubuild.api import Reader, Request, ShaderError

from .includes import Include, find_include
from .source_text import decode

type Option = tuple[Any, ...]
"""The suffix of a `shaderc_compile_options_` function, and its arguments."""

# The shader kind of each stage: if it is forced, and if a pragma may override it.
_SHADER_KINDS = {
    "vertex": (0, 7), "fragment": (1, 8), "compute": (2, 9), "geometry": (3, 10),
    "tesscontrol": (4, 11), "tesseval": (5, 12), "raygen": (14, 20), "anyhit": (15, 21),
    "closest": (16, 22), "miss": (17, 23), "intersect": (18, 24), "callable": (19, 25),
    "task": (26, 28), "mesh": (27, 29),
}  # fmt: skip
_INFER_FROM_SOURCE = 6
_INCLUDE_RELATIVE = 0
_MAX_INCLUDE_DEPTH = 200
_POINTER_FUNCTIONS = (
    "compiler_initialize", "compile_options_initialize", "compile_into_spv",
    "compile_into_preprocessed_text", "result_get_bytes",
)  # fmt: skip


class Library:
    """The loaded library. Use `load_library`, which keeps one instance for each path."""

    def __init__(self, path: str) -> None:
        try:
            self._library = library = ctypes.CDLL(path)
        except OSError as error:
            raise ShaderError(f"cannot load {path}: {error}") from None
        for name in _POINTER_FUNCTIONS:
            getattr(library, "shaderc_" + name).restype = c_void_p
        library.shaderc_result_get_error_message.restype = c_char_p
        library.shaderc_result_get_length.restype = c_size_t
        self._compiler = c_void_p(library.shaderc_compiler_initialize())

    def compile(
        self,
        request: Request,
        read: Reader,
        stage: str | None,
        options: Iterable[Option],
        output_kind: str = "spv",
    ) -> tuple[bytes | None, str]:
        """Return the output, or None, and the log. `output_kind` may be "preprocessed_text"."""
        library, text = self._library, decode(read(request.path)).encode()
        kinds = _SHADER_KINDS.get(stage or "")
        kind = kinds[request.stage is None] if kinds else _INFER_FROM_SOURCE
        includer = _Includer(request, read)
        handle = c_void_p(library.shaderc_compile_options_initialize())
        for name, *values in options:
            getattr(library, "shaderc_compile_options_" + name)(handle, *values)
        library.shaderc_compile_options_set_include_callbacks(handle, *includer.callbacks, None)
        source = text, c_size_t(len(text)), kind, request.path.encode(), request.entry.encode()
        compile_into = getattr(library, "shaderc_compile_into_" + output_kind)
        result = c_void_p(compile_into(self._compiler, *source, handle))
        log = library.shaderc_result_get_error_message(result).decode(errors="replace")
        output = None
        if not library.shaderc_result_get_compilation_status(result):
            size = library.shaderc_result_get_length(result)
            output = ctypes.string_at(library.shaderc_result_get_bytes(result), size)
        library.shaderc_result_release(result)
        library.shaderc_compile_options_release(handle)
        return output, log


load_library = cache(Library)


class _IncludeResult(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p), ("name_size", c_size_t), ("text", c_char_p), ("text_size", c_size_t),
        ("user_data", c_void_p),
    )  # fmt: skip


class _Includer:
    def __init__(self, request: Request, read: Reader) -> None:
        self._request, self._read = request, read
        self._results: list[_IncludeResult] = []  # they must outlive the compile
        resolver_type = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int, c_char_p, c_size_t)
        releaser_type = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
        self.callbacks = resolver_type(self._resolve), releaser_type(lambda *_: None)

    def _resolve(self, _: int, name: bytes, kind: int, including_path: bytes, depth: int) -> int:
        include = Include(
            name.decode(errors="replace").replace("\\", "/"), kind == _INCLUDE_RELATIVE
        )
        try:
            if depth > _MAX_INCLUDE_DEPTH:
                raise ShaderError(f"include cycle, or nesting past {_MAX_INCLUDE_DEPTH},")
            directories = self._request.include
            header = find_include(include, including_path.decode(), directories, self._read)
            if header is None:
                raise ShaderError("cannot find the include")
            path, text = header[0].encode(), decode(header[1]).encode()
        except ShaderError as error:
            path, text = b"", str(error).encode()  # without a name, the text is the error
        self._results.append(_IncludeResult(path, len(path), text, len(text)))
        return ctypes.addressof(self._results[-1])
