"""Compiles one GLSL shader from its translation unit."""

import re
from functools import lru_cache, partial

from gpubuild.api import CanonicalInput, Compilation, Diagnostic, Reader, Request

from ...toolchain import glslang
from ...toolchain.source_text import get_defines, get_spirv_minor_version
from .conditionals import Resolution, resolve_conditionals
from .debug_info import add_source_debug_info, renumber_lines, unescape_file_names
from .fixups import declare_micromaps, hoist_spec_constants
from .log_parser import escape_name, parse_log
from .translation_unit import TranslationUnit, create_translation_unit
from .warnings import may_warn

_RENAMED_MAIN = "gpubuild_main"
_END = "gpubuild_end"


def compile_request(request: Request, read: Reader) -> Compilation:
    """Compile `request` without a cache. The result has source line numbers."""
    canonical_input = create_input(request, resolve_conditionals(request, read))
    compilation = canonical_input.compile()
    module = compilation.module and canonical_input.restore_module(compilation.module)
    diagnostics = dict.fromkeys(map(canonical_input.restore_diagnostic, compilation.diagnostics))
    return Compilation(module, compilation.stage, tuple(diagnostics))


def create_input(request: Request, resolution: Resolution) -> CanonicalInput:
    source, stage, errors = resolution
    if errors:
        return _InvalidInput(stage, errors)
    defines = get_defines(request)
    if request.entry != "main":
        defines["main"] = _RENAMED_MAIN
    unit = create_translation_unit(
        source, tuple(defines.items()), request.entry, request.embed_source
    )
    return _ValidInput(request, stage, unit)


class _InvalidInput(CanonicalInput):
    """An input whose includes or conditionals have `errors`, with source line numbers."""

    def __init__(self, stage: str, errors: list[Diagnostic]) -> None:
        self._compilation = Compilation(None, stage, tuple(errors))
        self.key = repr(self._compilation).encode()

    def compile(self) -> Compilation:
        return self._compilation


class _ValidInput(CanonicalInput):
    def __init__(self, request: Request, stage: str, unit: TranslationUnit) -> None:
        self._request, self._stage, self._unit = request, stage, unit
        self._has_variables = request.embed_source
        options = request.path, stage, request.entry, request.env, unit.warnings
        self.key = unit.digest + repr(options).encode()

    def compile(self) -> Compilation:
        request, text = self._request, self._unit.text
        module, diagnostics = self._generate_module()
        if module and self._has_variables and (error := glslang.load_library().validate(module)):
            # glslang cannot describe some types, such as cooperative matrices.
            self._has_variables = False
            module, diagnostics = self._generate_module()
            message = f"variables have no debug information: {error.splitlines()[0]}"
            diagnostics.append(Diagnostic("remark", message, request.path))
        is_supported = partial(_is_extension_supported, request.env, "#version 460" in text)
        if module and may_warn(text, module, is_supported):
            diagnostics += self._parse(text)[:-1]
        return Compilation(module, self._stage, (*self._unit.warnings, *diagnostics))

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        return self._unit.restore_diagnostic(diagnostic)

    def restore_module(self, module: bytes) -> bytes:
        return (
            module
            if self._unit.is_verbatim
            else renumber_lines(module, self._unit.restore_location)
        )

    def _generate_module(self) -> tuple[bytes | None, list[Diagnostic]]:
        module, diagnostics = self._compile_entry_point(self._unit.text)
        if module:
            module = declare_micromaps(hoist_spec_constants(module), self._unit.text)
            module = unescape_file_names(module, self._unit.files)
            if self._request.embed_source:
                files = {name: f.source.text for name, f in self._unit.files.items()}
                module = add_source_debug_info(module, files, self._request.defines)
        return module, diagnostics

    def _compile_entry_point(self, text: str) -> tuple[bytes | None, list[Diagnostic]]:
        """glslang always starts at `main`, which here calls `void ENTRY()` or else the source's."""
        entry = self._request.entry
        if entry == "main":
            return self._run(text)
        wrapper = "#undef main\nvoid {0}(); void main() {{ {0}(); }}\n".format
        module, diagnostics = self._run(text + wrapper(entry))
        if module or not self._lacks_function(text, entry, diagnostics[-1]):
            return module, diagnostics
        module, diagnostics = self._run(text + wrapper(_RENAMED_MAIN))
        if not module and _RENAMED_MAIN in diagnostics[-1].message:
            message = f"the source defines neither `void {entry}()` nor `void main()`"
            diagnostics[-1] = Diagnostic("error", message, self._request.path)
        return module, diagnostics

    def _lacks_function(self, text: str, name: str, error: Diagnostic) -> bool:
        """Return whether `error` means that `text` does not define `void name()`."""
        if not error.line:
            return bool(re.search(rf"No function definition.* {re.escape(name)}\(", error.message))
        return _END in self._parse(text)[-1].message  # only the wrapper fails to parse

    def _parse(self, text: str) -> list[Diagnostic]:
        """Return the warnings and the first error. The library drops the log of a valid shader."""
        return self._run(f"{text}\n#error {_END}\n")[1]

    def _run(self, text: str) -> tuple[bytes | None, list[Diagnostic]]:
        request = self._request
        module, log = glslang.load_library().compile(
            text,
            escape_name(request.path),
            self._stage,
            (1, get_spirv_minor_version(request.env)),
            request.entry,
            debug_variables=self._has_variables,
        )
        diagnostics = parse_log(log, request.path)
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            return None, diagnostics
        if module is None:
            diagnostics.append(Diagnostic("error", f"glslang failed: {log.strip()}", request.path))
        return module, diagnostics


@lru_cache(1024)
def _is_extension_supported(env: str, is_460: bool, extension: str) -> bool:
    """Test `extension` in the shader's own version, whose built-in tables are already loaded."""
    text = f"#version {460 if is_460 else 450}\n#extension {extension} : require\nvoid main() {{}}"
    version = 1, get_spirv_minor_version(env)
    return bool(glslang.load_library().compile(text, "test", "vertex", version, "main")[0])
