"""Makes calls of kernels valid. OpenCL C allows them, but llvmlite's LLVM rejects them."""

import re

from gpubuild.api import ShaderError

from ...formats.llvm import canonicalize, load_llvm

_KERNEL_CALL = re.compile(r'call spir_kernel void @("?)([^("]+)"?\(')


def read_bitcode(bitcode: bytes) -> bytes:
    """Return clang's `bitcode` as canonical text, with each called kernel split in two."""
    try:
        return canonicalize(bitcode)
    except ShaderError as error:
        if "does not permit calls" not in str(error):
            raise
    with load_llvm().create_context() as context:
        # Without this option, LLVM verifies the module while reading it, and aborts.
        load_llvm().set_option("gpubuild", "--disable-auto-upgrade-debug-info=1")
        with load_llvm().parse_bitcode(bitcode, context) as module:
            text = str(module)
    for quote, name in dict.fromkeys(_KERNEL_CALL.findall(text)):
        text = _split_kernel(text, f"@{quote}{name}{quote}", f'@"{name}.body"')
    return canonicalize(text.encode())


def _split_kernel(text: str, kernel: str, body: str) -> str:
    """Move the code of `kernel` into the function `body`, which every caller then calls."""
    definition = re.search(
        rf"(?m)^define [^@]*{re.escape(kernel)}\((.*?)\) (#\d+)( !dbg !\d+)?(.*) \{{$", text
    )
    if not definition:
        raise ShaderError(f"the kernel '{kernel[1:]}' is called, but not defined in this file")
    parameters, attributes, debug_info, _ = definition.groups("")
    wrapper = definition[0].replace(debug_info, "")
    wrapper += f"\ncall spir_func void {body}({parameters})\nret void\n}}\n"
    header = f"define internal spir_func void {body}({parameters}) {attributes}{debug_info} {{"
    text = text.replace(definition[0], wrapper + header)
    return text.replace(f"call spir_kernel void {kernel}(", f"call spir_func void {body}(")
