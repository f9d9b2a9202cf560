"""Compiles one request with Slang, and corrects the result."""

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from gpubuild.api import Compilation, Diagnostic, Reader, Request, ShaderError, SourceLocation
from gpubuild.ir.spirv import get_stage

from ...formats.spirv import SpirvTools
from ...toolchain.debug_lines import add_line_instructions
from ...toolchain.dot2add import widen_half_dot_products
from ...toolchain.entry_points import HLSL_STAGE_NAMES, get_code
from ...toolchain.includes import find_include, scan_imports, scan_includes
from ...toolchain.source_text import decode
from . import arguments, library
from .bindings import copy_bindings, copy_bindings_to_wgsl
from .byte_address import fix_vector3_accesses
from .entries import resolve_entry_point
from .fixups import fix_interpolation, fix_render_target_locations
from .log_parser import find_unshifted_register_kinds, parse_log
from .non_uniform import fix_non_uniform_indexing
from .precise import fix_precise_arithmetic

FIXUP_TRIGGER = r"(?i)dot2add|nonuniform|location|binding|precise|ByteAddress"
"""Matches the words that make a fix-up depend on the text that contains them."""
_WGSL_STAGES = (None, "vertex", "fragment", "compute", "library")
# Captures the name in `[[vk::binding(1)]] Texture2D maps[4] : register(t0);`.
_EXPLICIT_BINDING = r"vk\s*::\s*binding\s*\([^;{]*?(\w+)\s*(?:\[[^\]]*\]\s*)*(?:[;{]|:\s*register)"


def preprocess(request: Request, read: Reader) -> bytes:
    source_arguments = arguments.create_source_arguments(request, request.path)
    output, log, _ = library.preprocess([*source_arguments, *request.args], read)
    for error in (d for d in parse_log(log, request.path) if d.severity == "error"):
        raise ShaderError(f"{error.file}:{error.line}: {error.message}")
    # Slang prints all tokens on one line.
    return re.sub(rb'("(?:\\.|[^"\\])*+")|([;{}]) ', lambda m: m[1] or m[2] + b"\n", output or b"")


def compile_request(request: Request, read: Reader) -> Compilation:
    decode(read(request.path))
    if request.direct_format and arguments.get_shifted_register_kinds(request.args):
        return _compile_shifted_wgsl(request, read)
    invocation = _Invocation(request, read)
    if request.direct_format and invocation.stage not in _WGSL_STAGES:
        raise ShaderError(f"WGSL has no {invocation.stage} stage")
    result = invocation.run()
    diagnostics = tuple(map(invocation.add_include_chain, parse_log(result.log, request.path)))
    if result.output is None:
        if not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise ShaderError("slang produced no code: " + result.log.strip().partition("\n")[0])
        return Compilation(None, "", diagnostics)
    if request.direct_format:
        return Compilation(result.output, invocation.stage or "", diagnostics)
    module = _apply_fixups(result.output, result.reflection, invocation.get_all_code())
    if request.embed_source:
        module = add_line_instructions(module)
    # Slang can report success for an invalid module, on which the optimizer would crash.
    if reason := SpirvTools().validate(module):
        raise ShaderError(f"slang produced invalid SPIR-V: {reason}")
    stage = "library" if request.stage == "library" else get_stage(module)
    return Compilation(module, stage, diagnostics)


def _compile_shifted_wgsl(request: Request, read: Reader) -> Compilation:
    """Slang crashes on a register shift with this target, so take the bindings from SPIR-V."""
    unshifted_args = (*arguments.remove_shifts(request.args), "-Wno-39001")
    compilation = compile_request(replace(request, args=unshifted_args), read)
    if compilation.module is None:
        return compilation
    spirv_compilation = compile_request(replace(request, direct_format=""), read)
    if spirv_compilation.module is None:
        return spirv_compilation
    source = copy_bindings_to_wgsl(spirv_compilation.module, compilation.module)
    return replace(compilation, module=source)


def _apply_fixups(module: bytes, reflection: bytes, code: str) -> bytes:
    module = fix_interpolation(module)
    if reflection:
        module = fix_render_target_locations(module, reflection, code)
    if "dot2add" in code:
        module = widen_half_dot_products(module)
    for fix in fix_precise_arithmetic, fix_vector3_accesses:
        module = fix(module, code)
    return fix_non_uniform_indexing(module, code)


class _Invocation:
    def __init__(self, request: Request, read: Reader) -> None:
        self._request, self._read = request, read
        self._sources: dict[str, bytes] = {}  # by normalized path
        self._entry, self.stage = resolve_entry_point(request, read)

    def run(self) -> library.Result:
        args = self._request.args
        shifted_kinds = arguments.get_shifted_register_kinds(args)
        result = self._compile([*arguments.create_zero_shifts(shifted_kinds), *args])
        if not shifted_kinds or result.output is None:
            return result
        # Once any shift is given, Slang renumbers the registers of every kind that has none.
        if kinds := find_unshifted_register_kinds(result.log):
            result = self._compile([*arguments.create_zero_shifts(shifted_kinds | kinds), *args])
        return self._restore_explicit_bindings(result)

    def _restore_explicit_bindings(self, result: library.Result) -> library.Result:
        """Slang ignores `vk::binding` on a resource whose register kind has a shift."""
        code = self.get_all_code()
        if result.output is None or "binding" not in code:
            return result
        code += preprocess(self._request, self._read).decode(errors="replace")
        if names := set(re.findall(_EXPLICIT_BINDING, code)):
            unshifted_module = self._compile(arguments.remove_shifts(self._request.args)).output
            module = unshifted_module and copy_bindings(unshifted_module, result.output, names)
            return result._replace(output=module)
        return result

    def _compile(self, args: Sequence[str]) -> library.Result:
        request = self._request
        command_line = arguments.create_source_arguments(request, request.path)
        if self.stage != "library":
            command_line += "-entry", self._entry
            if self.stage:
                command_line += "-stage", HLSL_STAGE_NAMES.get(self.stage, self.stage)
        command_line += *arguments.create_target_arguments(request), *args
        reflect = self.stage in (None, "fragment", "library") and not request.direct_format
        return library.compile(command_line, self._read_source, reflect=reflect)

    def _read_source(self, path: str) -> bytes | None:
        data = self._read(path)
        if data is not None and not path.endswith(".slang-module"):
            self._sources[posixpath.normpath(path)] = data
        return data

    def get_all_code(self) -> str:
        """Return the text of every file that Slang loaded and of the defines, without comments."""
        texts = [get_code(data) or "" for data in self._sources.values()]
        return "\n".join([*texts, *(value for _, value in self._request.defines)])

    def add_include_chain(self, diagnostic: Diagnostic) -> Diagnostic:
        """Slang reports no include chain, so search the files that it loaded for the shortest."""
        request = self._request
        chains: dict[str, tuple[SourceLocation, ...]] = {request.path: ()}
        pending = [request.path]
        while pending and diagnostic.file not in chains:
            path = pending.pop(0)
            for line_number, included_path in self._find_includes(path):
                if included_path not in chains:
                    chains[included_path] = SourceLocation(path, line_number), *chains[path]
                    pending.append(included_path)
        return replace(diagnostic, include_chain=chains.get(diagnostic.file, ()))

    def _find_includes(self, path: str) -> Sequence[tuple[int, str]]:
        def read_loaded(candidate: str) -> bytes | None:
            return self._sources.get(posixpath.normpath(candidate))

        lines = (get_code(self._sources.get(path, b"")) or "").split("\n")
        return [
            (line_number, posixpath.normpath(header[0]))
            for line_number, line in enumerate(lines, 1)
            if "include" in line or "import" in line
            for name in scan_includes(line.encode()) + scan_imports(line.encode())
            if (header := find_include(name, path, self._request.include, read_loaded))
        ]
