"""A ctypes binding for the Slang compiler in the slangpy wheel. All files go through `read`."""

import ctypes
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any, NamedTuple

from gpubuild.api import Reader, ShaderError

from ...toolchain.com import ComObject, read_blob
from ...toolchain.discovery import find_slangpy_library
from ...toolchain.source_text import decode

_OK, _NO_INTERFACE, _NOT_FOUND, _NOT_IMPLEMENTED = 0, -0x7FFFBFFE, -0x7DFFFFFB, -0x7FFFBFFF
# The first word of the GUIDs of ISlangUnknown, ISlangCastable, ISlangFileSystem and its Ext.
_FILE_SYSTEM_INTERFACES = (0, 0x87EDE0E1, 0x003A09FC, 0x5FB632D2)
_PATH_TYPE_FILE, _CHANNEL_STANDARD_OUTPUT = 1, 1
_BINARY_MODULE_SUFFIX = "-module"
_OutPointer = POINTER(c_void_p)


class Result(NamedTuple):
    output: bytes | None  # None after an error
    log: str
    reflection: bytes = b""  # slangc's JSON, if it was requested


@cache
def _load_library() -> Any:
    library = ctypes.CDLL(find_slangpy_library("slang-compiler"))
    for name in "spCreateCompileRequest", "spGetReflection", "slang_createBlob":
        getattr(library, name).restype = c_void_p
    library.spGetDiagnosticOutput.restype = c_char_p
    return library


@cache
def _get_session(enable_glsl: bool) -> c_void_p:
    # Slang loads this library by base name, which on Windows does not search its own directory.
    ctypes.CDLL(find_slangpy_library("slang-glslang"))
    # A SlangGlobalSessionDesc: its size, the API version, the oldest language version, enableGLSL.
    description, session = (c_uint32 * 20)(80, 0, 2025, enable_glsl), c_void_p()
    if _load_library().slang_createGlobalSession2(description, byref(session)) < 0:
        raise ShaderError("slang did not start: install gpubuild again, with its dependencies")
    return session


@cache
def _get_preprocessor_session() -> c_void_p:
    """Return a session without the core module, which takes 250 ms to load."""
    session = c_void_p()
    _load_library().slang_createGlobalSessionWithoutCoreModule(0, byref(session))
    return session


def compile(arguments: Sequence[str], read: Reader, *, reflect: bool = False) -> Result:
    """Run slangc's command line."""
    result = _compile_in_session(arguments, read, reflect, _get_session(enable_glsl=False))
    if "enableGLSL" in result.log:  # GLSL's built-ins are slow to load, and few files need them
        return _compile_in_session(arguments, read, reflect, _get_session(enable_glsl=True))
    return result


def preprocess(arguments: Sequence[str], read: Reader) -> Result:
    """Run only the preprocessor. Its output is one line of tokens, and is valid after an error."""
    chunks: list[bytes] = []

    def write(_: int, address: int, size: int) -> int:
        chunks.append(ctypes.string_at(address, size))
        return _OK

    writer = ComObject(  # an ISlangWriter
        CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(lambda *_: _NO_INTERFACE),
        CFUNCTYPE(c_void_p, c_void_p, c_size_t)(lambda *_: None),
        CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(lambda *_: _NOT_IMPLEMENTED),
        CFUNCTYPE(c_int, c_void_p, c_void_p, c_size_t)(write),
        *[CFUNCTYPE(c_int, c_void_p)(lambda _: 0)] * 3,
    )
    with _create_request(_get_preprocessor_session(), read) as (request, _):
        _load_library().spSetWriter(request, _CHANNEL_STANDARD_OUTPUT, writer.pointer)
        _run_request(request, [*arguments, "-E"])
        return Result(b"".join(chunks), _get_log(request))


@contextmanager
def _create_request(session: c_void_p, read: Reader) -> Iterator[tuple[c_void_p, _FileSystem]]:
    library, file_system = _load_library(), _FileSystem(read)
    request = c_void_p(library.spCreateCompileRequest(session))
    library.spSetFileSystem(request, file_system.interface.pointer)
    try:
        yield request, file_system
    finally:
        library.spDestroyCompileRequest(request)


def _run_request(request: c_void_p, arguments: Sequence[str]) -> bool:
    library = _load_library()
    argv = (c_char_p * len(arguments))(*(argument.encode() for argument in arguments))
    is_parsed = library.spProcessCommandLineArguments(request, argv, len(argv)) >= 0
    return bool(is_parsed and library.spCompile(request) >= 0)


def _get_log(request: c_void_p) -> str:
    return str(_load_library().spGetDiagnosticOutput(request).decode(errors="replace"))


def _compile_in_session(
    arguments: Sequence[str], read: Reader, reflect: bool, session: c_void_p
) -> Result:
    library, code, reflection = _load_library(), c_void_p(), c_void_p()
    with _create_request(session, read) as (request, file_system):
        if _run_request(request, arguments):
            if "-entry" in arguments:
                library.spGetEntryPointCodeBlob(request, 0, 0, byref(code))
            else:
                library.spGetTargetCodeBlob(request, 0, byref(code))
        if not code.value:
            if file_system.read_error:
                raise ShaderError(file_system.read_error)
            return Result(None, _get_log(request))
        if reflect and (layout := library.spGetReflection(request)):
            library.spReflection_ToJson(c_void_p(layout), request, byref(reflection))
        reflection_json = read_blob(reflection).rstrip(b"\0") if reflection.value else b""
        return Result(read_blob(code), _get_log(request), reflection_json)


class _FileSystem:
    """An ISlangFileSystemExt for one request."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self.read_error = ""
        methods: list[tuple[Any, ...]] = [  # the function, its result type and its parameter types
            (self._query_interface, c_int, c_void_p, _OutPointer),
            (lambda this, guid: this if _is_file_system(guid) else None, c_void_p, c_void_p),
            (self._load_file, c_int, c_char_p, _OutPointer),
            (self._get_identity, c_int, c_char_p, _OutPointer),
            (self._combine_paths, c_int, c_int, c_char_p, c_char_p, _OutPointer),
            (self._get_path_type, c_int, c_char_p, POINTER(c_int)),
            (self._simplify_path, c_int, c_int, c_char_p, _OutPointer),
            (lambda _: None, None),  # clearCache
            (lambda *_: _NOT_IMPLEMENTED, c_int, c_char_p, c_void_p, c_void_p),  # enumeration
            (lambda _: 0, ctypes.c_uint8),  # getOSPathKind
        ]
        self.interface = ComObject(
            *(CFUNCTYPE(result, c_void_p, *types)(method) for method, result, *types in methods)
        )

    def _read_content(self, encoded_path: bytes) -> bytes | None:
        path = encoded_path.decode(errors="replace")
        try:
            if path.endswith(".slang" + _BINARY_MODULE_SUFFIX):
                # Slang prefers a precompiled module to its source, even if the source is newer.
                has_source = self._read(path.removesuffix(_BINARY_MODULE_SUFFIX)) is not None
                return None if has_source else self._read(path)
            data = self._read(path)
            return None if data is None else (decode(data) + "\n").encode()
        except ShaderError as error:
            self.read_error = f"{posixpath.normpath(path)}: {error}"
            return None

    def _query_interface(self, this: int, guid: int, out: Any) -> int:
        out[0] = this if _is_file_system(guid) else None
        return _OK if out[0] else _NO_INTERFACE

    def _load_file(self, _: int, path: bytes, out: Any) -> int:
        return _return_blob(self._read_content(path), out)

    def _get_identity(self, _: int, path: bytes, out: Any) -> int:
        return _return_blob(self._read_content(path) and posixpath.normpath(path), out)

    def _combine_paths(self, _: int, base_type: int, base: bytes, path: bytes, out: Any) -> int:
        directory = posixpath.dirname(base) if base_type == _PATH_TYPE_FILE else base
        return _return_blob(posixpath.join(directory, path.replace(b"\\", b"/")), out)

    def _get_path_type(self, _: int, path: bytes, out: Any) -> int:
        out[0] = _PATH_TYPE_FILE
        return _OK if self._read_content(path) else _NOT_FOUND

    def _simplify_path(self, _: int, kind: int, path: bytes, out: Any) -> int:
        return _return_blob(posixpath.normpath(path), out)


def _is_file_system(guid: int) -> bool:
    return c_uint32.from_address(guid).value in _FILE_SYSTEM_INTERFACES


def _return_blob(data: bytes | None, out: Any) -> int:
    if not data:
        return _NOT_FOUND
    out[0] = _load_library().slang_createBlob(data, c_size_t(len(data)))
    return _OK
