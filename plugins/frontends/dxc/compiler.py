"""Compiles one request with DXC: to DXIL, or to SPIR-V with or without the source text."""

from msgspec.structs import replace

from gpubuild.api import Compilation, Diagnostic, Memoizer, Reader, Request
from gpubuild.ir.spirv import embed_sources

from ...formats.spirv import SpirvTools
from ...toolchain.debug_lines import add_line_instructions
from ...toolchain.dxc_library import load_library
from ...toolchain.glslang_allocator import load_mimalloc
from .canonical import CanonicalHlsl
from .fixups import apply_fixups, remove_invalid_declarations
from .invocation import Invocation


def create_canonical_input(request: Request, read: Reader, memoize: Memoizer) -> CanonicalHlsl:
    load_mimalloc()  # before DXC, which spends most of its time in its copy of spirv-opt
    return CanonicalHlsl(request, read, memoize)


def compile_request(request: Request, read: Reader) -> Compilation:
    load_mimalloc()
    if not (request.direct_format or request.embed_source):
        return _compile_with_lines(request, read)
    invocation = Invocation(request, read)
    if request.embed_source and not request.direct_format:
        return _compile_with_source(invocation, read)
    result = invocation.run()
    return Compilation(result.output, invocation.stage, tuple(invocation.parse_diagnostics(result)))


def _compile_with_lines(request: Request, read: Reader) -> Compilation:
    canonical_input = CanonicalHlsl(request, read, lambda _, compute: compute())
    compilation = canonical_input.compile()
    module = compilation.module and canonical_input.restore_module(compilation.module)
    return replace(compilation, module=module)


def _compile_with_source(invocation: Invocation, read: Reader) -> Compilation:
    reason = "DXC 1.8 crashes when it describes a RayQuery"
    has_ray_query = b"RayQuery" in (invocation.preprocessed.output or b"")
    if not has_ray_query or load_library().get_version() > (1, 8):
        result = invocation.run("-fspv-debug=vulkan-with-source")
        diagnostics = invocation.parse_diagnostics(result)
        reason = next((d.message for d in diagnostics if d.severity == "error"), "")
        if result.output:
            module = apply_fixups(remove_invalid_declarations(result.output), invocation)
            module = add_line_instructions(module)
            if not (reason := SpirvTools().validate(module) or ""):
                located_diagnostics = invocation.locate_diagnostics(diagnostics)
                return Compilation(module, invocation.stage, located_diagnostics)
    # DXC cannot describe every type. If the error is in the shader, this reports it.
    compilation = _compile_with_lines(invocation.request, read)
    if compilation.module is None:
        return compilation
    remark = Diagnostic("remark", f"variables have no debug information: {reason.splitlines()[0]}")
    module = embed_sources(compilation.module, invocation.sources, ())
    return Compilation(module, compilation.stage, (*compilation.diagnostics, remark))
