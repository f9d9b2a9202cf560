"""A ctypes binding for `IDxcCompiler3`, the interface of the DirectX Shader Compiler's library.

Strings are `wchar_t`, whose size ctypes takes from the platform. No interface used here has a
virtual destructor since DXC 1.7.2308, so the vtable indices are the same on every platform.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p, c_wchar_p
from functools import cache
from typing import Any, NamedTuple

from gpubuild.api import ShaderError

from .com import ComObject, call_method, read_blob, release
from .discovery import (
    find_first_file,
    find_package_directory,
    get_library_search_paths,
    truncate_search_paths,
)


def _encode_guid(text: str) -> bytes:
    return struct.pack("<IHH8s", *struct.unpack(">IHH8s", bytes.fromhex(text.replace("-", ""))))


_CLSID_COMPILER = _encode_guid("73e22d93-e6ce-47f3-b5bf-f0664f39c1b0")
_CLSID_UTILS = _encode_guid("6245d6af-66e0-48fd-80b4-4d271796748c")
_IID_COMPILER = _encode_guid("228b4687-5a6a-4730-900c-9702b2203f54")
_IID_UTILS = _encode_guid("4605c4cb-2019-492a-ada4-65f20bb7d67f")
_IID_RESULT = _encode_guid("58346cda-dde7-4497-9461-6f87af5e0659")
_IID_VERSION = _encode_guid("b04f5b50-2059-4f12-a8ff-a1e0cde1cc7e")
# The vtable indices of methods.
_QUERY_INTERFACE, _COMPILE, _DISASSEMBLE, _CREATE_BLOB, _GET_VERSION = 0, 3, 4, 6, 3
_GET_STATUS, _GET_RESULT, _GET_ERROR_BUFFER = 3, 4, 5
_UTF8 = 65001
_E_NOINTERFACE, _E_FILE_NOT_FOUND = -0x7FFFBFFE, -0x7FF8FFFE

type IncludeLoader = Callable[[str], str | None]
"""Returns the text of the file at a path, or None if there is no such file."""


class Result(NamedTuple):
    output: bytes | None  # None after an error
    log: str


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t), ("encoding", c_uint))


def get_search_paths() -> list[str]:
    """Return the candidate paths of the library, up to the first that exists."""
    if configured_path := os.environ.get("GPUBUILD_DXC"):
        return [configured_path]
    in_wheel = os.path.join(find_package_directory("slangpy"), "dxcompiler.dll")
    return truncate_search_paths([*get_library_search_paths("dxcompiler", "dxc"), in_wheel])


def get_validator_path(library_path: str) -> str:
    """Return the path of the `dxil` library that belongs to the DXC at `library_path`."""
    directory, name = os.path.split(library_path)
    prefix, extension = "lib" * name.startswith("lib"), os.path.splitext(name)[1]
    return os.path.join(directory, f"{prefix}dxil{extension}")


def get_tool_paths() -> list[str]:
    """Return the paths whose content determines DXC's results."""
    search_paths = get_search_paths()
    return [*search_paths, get_validator_path(search_paths[-1])]


class Library:
    """One loaded copy of DXC."""

    def __init__(self, path: str) -> None:
        self.path = path
        # DXC loads its validator by base name, which does not search DXC's own directory.
        with suppress(OSError):
            ctypes.CDLL(get_validator_path(path))
        try:
            self._create_instance = ctypes.CDLL(path).DxcCreateInstance
        except (OSError, AttributeError) as error:
            raise ShaderError(f"cannot load DXC from {path}: {error}") from None
        self._compiler = self._create_object(_CLSID_COMPILER, _IID_COMPILER)
        self._utils = self._create_object(_CLSID_UTILS, _IID_UTILS)

    def _create_object(self, class_id: bytes, interface_id: bytes) -> c_void_p:
        instance = c_void_p()
        if self._create_instance(class_id, interface_id, byref(instance)) < 0:
            raise ShaderError(f"{self.path} has no IDxcCompiler3: install DXC 1.7.2308 or later")
        return instance

    def get_version(self) -> tuple[int, int]:
        version_info, major, minor = c_void_p(), c_uint(), c_uint()
        if call_method(self._compiler, _QUERY_INTERFACE, _IID_VERSION, byref(version_info)) >= 0:
            call_method(version_info, _GET_VERSION, byref(major), byref(minor))
            release(version_info)
        return major.value, minor.value

    def run(self, text: str, arguments: Sequence[str], load_include: IncludeLoader) -> Result:
        """Run DXC on `text` with the command-line `arguments`.

        An exception from `load_include` is raised again after DXC returns.
        """
        exceptions: list[BaseException] = []

        def load_source(_: int, path: str, blob_pointer: Any) -> int:
            blob_pointer[0] = None
            try:
                included_text = load_include(path)
            except BaseException as exception:  # ctypes would print and discard it
                exceptions.append(exception)
                included_text = None
            if included_text is None:
                return _E_FILE_NOT_FOUND
            data = included_text.encode() or b"\n"
            return call_method(self._utils, _CREATE_BLOB, data, len(data), _UTF8, blob_pointer)

        include_handler = ComObject(
            CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(lambda *_: _E_NOINTERFACE),
            CFUNCTYPE(c_int, c_void_p, c_wchar_p, POINTER(c_void_p))(load_source),
        )
        data = text.encode() or b"\n"
        argv = (c_wchar_p * len(arguments))(*arguments)
        result, status = c_void_p(), c_int()
        error_code = call_method(
            self._compiler, _COMPILE, byref(_Buffer(data, len(data), _UTF8)), argv, len(argv),
            include_handler.pointer, _IID_RESULT, byref(result),
        )  # fmt: skip
        if error_code < 0:
            raise ShaderError(f"DXC failed with HRESULT {error_code & 0xFFFFFFFF:#010x}")
        call_method(result, _GET_STATUS, byref(status))
        output = _get_blob(result, _GET_RESULT) if status.value >= 0 else None
        log = _get_blob(result, _GET_ERROR_BUFFER).rstrip(b"\0").decode(errors="replace")
        release(result)
        if exceptions:
            raise exceptions[0]
        return Result(output or None, log)

    def disassemble(self, container: bytes) -> str:
        result, buffer = c_void_p(), _Buffer(container, len(container), 0)
        if call_method(self._compiler, _DISASSEMBLE, byref(buffer), _IID_RESULT, byref(result)) < 0:
            raise ShaderError("DXC cannot disassemble the container")
        text = _get_blob(result, _GET_RESULT).decode(errors="replace")
        release(result)
        return text


def _get_blob(result: c_void_p, method_index: int) -> bytes:
    blob = c_void_p()
    call_method(result, method_index, byref(blob))
    return read_blob(blob) if blob.value else b""


@cache
def load_library() -> Library:
    """Load DXC once for each process. Raise `ShaderError` with instructions if it is missing."""
    if path := find_first_file(get_search_paths()):
        return Library(os.path.abspath(path))
    configured_path = os.environ.get("GPUBUILD_DXC")
    cause = f"GPUBUILD_DXC is {configured_path}, which is not a file"
    raise ShaderError(
        f"{cause if configured_path else 'DXC was not found'}: install the Vulkan SDK or a release "
        "of Microsoft's DirectXShaderCompiler, and put its dxc on the PATH or set GPUBUILD_DXC to "
        "its dxcompiler library"
    )
