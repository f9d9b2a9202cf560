"""Front ends for IR input: `.spv`, `.ll` and `.bc`.

A wildcard selects none of these files, because outputs have the same extensions.
"""

import re
from collections.abc import Iterable
from typing import ClassVar

from gpubuild.api import Compilation, Diagnostic, FrontEnd, Reader, Request, ShaderError, hookimpl
from gpubuild.ir.spirv import decode_words

from ..formats import llvm
from ..formats.spirv import SpirvTools, is_opencl
from ..toolchain.source_text import create_compilation, decode


class SpirvInput(FrontEnd):
    """Precompiled Vulkan SPIR-V."""

    name = "spirv"
    languages: ClassVar = {"spirv": (".spv",)}

    def tools(self) -> Iterable[str]:
        return SpirvTools().tools()

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        return False

    def compile(self, request: Request, read: Reader) -> Compilation:
        module = read(request.path) or b""
        if is_opencl(decode_words(module)):
            raise ShaderError("the module is OpenCL SPIR-V; only Vulkan SPIR-V can be an input")
        if error := SpirvTools().validate(module):  # the optimizer crashes on invalid input
            raise ShaderError(f"invalid SPIR-V: {error}")
        compilation = create_compilation(module, request)
        if request.stage not in (None, "library", compilation.stage):
            raise ShaderError(
                f"`stage` is '{request.stage}', but the module's stage is '{compilation.stage}'"
            )
        return compilation


class LlvmInput(FrontEnd):
    """LLVM IR as text or bitcode, which may use Intel's GenISA intrinsics."""

    name = "llvm"
    languages: ClassVar = {"llvm": (".ll", ".bc")}
    format = "llvm"
    defaults: ClassVar = {"emit": ["ll"], "debug": "source"}

    def tools(self) -> Iterable[str]:
        return llvm.LlvmTools().tools()

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        return False

    def compile(self, request: Request, read: Reader) -> Compilation:
        data = read(request.path)
        try:
            is_bitcode = data is not None and data.startswith(llvm.BITCODE)
            module = llvm.canonicalize(data if data and is_bitcode else decode(data).encode())
        except ShaderError as error:
            match = re.search(r"<string>:(\d+):(\d+): error: (.*)", str(error))
            if not match:
                raise
            diagnostic = Diagnostic("error", match[3], request.path, int(match[1]), int(match[2]))
            return Compilation(None, "", (diagnostic,))
        has_kernel = b"spir_kernel" in module
        return Compilation(module, request.stage or ("compute" if has_kernel else "library"))


@hookimpl
def gpubuild_front_ends() -> list[FrontEnd]:
    return [SpirvInput(), LlvmInput()]
