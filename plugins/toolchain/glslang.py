"""Binding to glslang and SPIRV-Tools in the library that the slangpy wheel contains."""

import ctypes
import hashlib
import re
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from functools import cache, partial

from gpubuild.api import ShaderError

from .discovery import capture_output, find_slangpy_library
from .glslang_allocator import load_mimalloc
from .glslang_limits import set_limits
from .glslang_optimizer import optimize_safely
from .source_text import get_spirv_minor_version

_STAGES = [
    "", "vertex", "tesscontrol", "tesseval", "geometry", "fragment", "compute",
    "raygen", "intersect", "anyhit", "closest", "miss", "callable", "mesh", "task",
]  # fmt: skip
_ACTION_COMPILE, _ACTION_OPTIMIZE = 0, 2
_OPTIMIZATION_HIGH = 2  # the pass list of `glslc -O`
_DEBUG_LINES, _DEBUG_VARIABLES = 1, 2
_MAX_VALID_DIGESTS = 10_000
_Callback = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)


class _Request(ctypes.Structure):
    """`glslang_CompileRequest_1_2`."""

    _fields_ = (
        ("size", c_size_t),
        ("path", c_char_p),
        ("begin", c_void_p),
        ("end", c_void_p),
        ("on_log", _Callback),
        ("log_data", c_void_p),
        ("on_output", _Callback),
        ("output_data", c_void_p),
        ("stage", c_int),
        ("action", c_uint),
        ("optimization", c_uint),
        ("debug", c_uint),
        ("target_name", c_char_p),
        ("major", c_int),
        ("minor", c_int),
        ("patch", c_int),
        ("entry", c_char_p),
    )


def get_library_path() -> str:
    """Return the path of the library, without loading it."""
    return find_slangpy_library("slang-glslang")


class Library:
    """The loaded library. Use `load_library`, which keeps one instance for each process."""

    def __init__(self) -> None:
        load_mimalloc()
        self._library = ctypes.CDLL(get_library_path())
        self._output: list[bytes] = []
        self._log: list[bytes] = []
        self._valid_digests: set[bytes] = set()  # different sources often produce one module
        self._on_output = _create_collector(self._output)
        self._on_log = _create_collector(self._log)
        set_limits(self._library)
        self._library.glslang_validateSPIRV.restype = ctypes.c_bool

    def compile(
        self,
        text: str,
        name: str,
        stage: str,
        version: tuple[int, int],
        entry: str,
        *,
        debug_variables: bool = False,
    ) -> tuple[bytes | None, str]:
        """Return the module, or None, and the log. The log has warnings only after a failure.

        The module has `OpLine`, or with `debug_variables`, `NonSemantic.Shader.DebugInfo.100`.
        """
        if stage not in _STAGES:
            raise ShaderError(f"GLSL has no '{stage}' stage")
        request = _Request(action=_ACTION_COMPILE, stage=_STAGES.index(stage))
        request.debug = _DEBUG_VARIABLES if debug_variables else _DEBUG_LINES
        request.path, request.entry = name.encode(), entry.encode()
        request.major, request.minor = version
        return self._run(request, text.encode())

    def optimize(self, module: bytes) -> tuple[bytes | None, str]:
        """Return the optimized module, or None, and the log."""
        request = _Request(action=_ACTION_OPTIMIZE, optimization=_OPTIMIZATION_HIGH)
        return optimize_safely(module, partial(self._run, request))

    def validate(self, module: bytes, env: str = "vulkan1.4") -> str | None:
        """Return the first violation of the rules of `env`, or None if `module` is valid."""
        # The validator's environment is fixed at Vulkan 1.4. It checks instructions and
        # capabilities against the module's own version, which leaves only that version to check.
        newest_minor = get_spirv_minor_version(env)
        if len(module) >= 8 and (minor := module[5]) > newest_minor:
            return f"the module is SPIR-V 1.{minor}, but env '{env}' accepts up to 1.{newest_minor}"
        if (digest := hashlib.sha256(module).digest()) in self._valid_digests:
            return None
        if len(self._valid_digests) >= _MAX_VALID_DIGESTS:
            self._valid_digests.clear()
        with capture_output() as output:  # the validator reports only on standard error
            if self._library.glslang_validateSPIRV(module, len(module) // 4):
                self._valid_digests.add(digest)
                return None
        return re.sub(r"^error: line \d+: ", "", output[0]).strip() or "validation failed"

    def _run(self, request: _Request, data: bytes) -> tuple[bytes | None, str]:
        self._output.clear()
        self._log.clear()
        request.size = ctypes.sizeof(request)
        address = ctypes.cast(c_char_p(data), c_void_p).value or 0
        request.begin, request.end = address, address + len(data)
        request.on_output, request.on_log = self._on_output, self._on_log
        has_failed = self._library.glslang_compile_1_2(ctypes.byref(request))
        log = b"".join(self._log).decode(errors="replace")
        return None if has_failed else b"".join(self._output), log


load_library = cache(Library)


def _create_collector(chunks: list[bytes]) -> object:
    return _Callback(lambda data, size, _: chunks.append(ctypes.string_at(data, size)))
