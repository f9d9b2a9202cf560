"""Translates LLVM IR to OpenCL SPIR-V with LLVM's back end, working around its defects."""

import multiprocessing
import re
from functools import lru_cache
from multiprocessing.connection import Connection

from gpubuild.api import Artifact, ShaderError

from ...formats.llvm import LlvmTools, get_target_machine, inline, parse_module, run_passes
from ...formats.spirv import validate_with_system
from ...toolchain.discovery import capture_output
from ...toolchain.opencl_options import CORRECTLY_ROUNDED, read_build_options
from .fixups import apply_fixups
from .lowering import check_imports, lower_module
from .placeholders import Placeholders

_DEFAULT_MINOR_VERSION = 4  # older versions of ocloc reject 1.5 without a message
# The back end loses an image's type in a call or a variable, and a struct's alignment in a call.
_NEEDS_INLINING = re.compile(rb"ocl_image|ocl_sampler|byval\(|sret\(")


def emit_spirv(artifact: Artifact) -> bytes:
    """Return the content of the `spv` output for `artifact`, which is an LLVM module."""
    if CORRECTLY_ROUNDED in read_build_options(artifact.module):
        artifact.warning(f"SPIR-V cannot express {CORRECTLY_ROUNDED}: pass it to clBuildProgram")
    return translate(artifact.module, artifact.env)


@lru_cache(maxsize=2)  # shared by `spv` and each target's `zebin`
def translate(module: bytes, env: str) -> bytes:
    """Return the LLVM text `module` as OpenCL SPIR-V, in the version that `env` selects."""
    module = LlvmTools().strip(module, "none")
    if not re.search(rb'^target triple = "spirv?64', module, re.M):
        raise ShaderError("OpenCL SPIR-V needs a module whose target triple is spir64")
    if any(int(size) > 128 for size in re.findall(rb"= alloca .*align (\d+)", module)):
        raise ShaderError("LLVM cannot align a private variable to more than 128 bytes in SPIR-V")
    if _NEEDS_INLINING.search(module):
        module = inline(module, drop_helpers=b"spir_kernel" in module)
    placeholders = Placeholders()
    module = lower_module(module, placeholders)
    minor = int(env[-1]) if env.startswith("spirv") else _DEFAULT_MINOR_VERSION
    translated = placeholders.expand(apply_fixups(_translate_in_child(module, minor)))
    check_imports(translated)
    if problem := validate_with_system(translated):
        raise ShaderError(f"LLVM made invalid SPIR-V: {problem}")
    return translated


def _translate_in_child(module: bytes, minor: int) -> bytes:
    """The back end keeps state that corrupts a second module, and aborts on errors."""
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    context = (
        multiprocessing.get_context("fork") if can_fork else multiprocessing.get_context("spawn")
    )
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_emit, args=(module, minor, writer))
    with capture_output() as log, reader:
        process.start()
        writer.close()
        try:
            translated = reader.recv_bytes()
        except EOFError:
            translated = b""
        process.join()
    if not translated:
        cause = log[0].strip().removeprefix("LLVM ERROR: ") or "it crashed"
        raise ShaderError(f"LLVM cannot make SPIR-V of this: {cause}")
    return translated


def _emit(module: bytes, minor: int, writer: Connection) -> None:
    with parse_module(module) as loaded, get_target_machine(minor) as target:
        run_passes(loaded, "strip_dead_prototype")
        loaded.triple = target.triple
        writer.send_bytes(target.emit_object(loaded))
