"""The two built-in module formats: "spirv" is Vulkan SPIR-V, and "llvm" is LLVM's canonical text.

Each codec is imported on first use.
"""

from gpubuild.ir.module import Module


def read(format: str, raw: bytes) -> Module:
    """Decode the valid module `raw` of `format`, and return its IR.

    Raises `UnsupportedModuleError` if it uses a feature that the codec does not support.
    """
    if format == "llvm":
        from gpubuild.ir.llvm.reader import read as read_llvm

        return read_llvm(raw.decode())
    from gpubuild.ir.spirv.reader import read as read_spirv

    return read_spirv(raw)


def write(format: str, module: Module) -> bytes:
    """Encode `module` in `format`, and return the bytes. The result is not validated."""
    if format == "llvm":
        from gpubuild.ir.llvm.printer import print_module
        from gpubuild.ir.llvm.unsupported_edits import check_edits

        check_edits(module)
        return print_module(module).encode()
    from gpubuild.ir.spirv.writer import write as write_spirv

    return write_spirv(module)
