"""Runs DXC on the source of one request, with every file going through the reader."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from gpubuild.api import Diagnostic, Reader, Request, ShaderError

from ...toolchain import dxc_arguments
from ...toolchain.compiler_log import normalize_path, parse_log
from ...toolchain.dxc_library import Result, load_library
from ...toolchain.entry_points import find_declared_stage
from ...toolchain.source_text import decode, get_stage_from_name, quote_path_argument
from ..stages import get_stage_from_suffix, resolve_stage

_MISSING_ENTRY_POINT = "missing entry point definition"


class Invocation:
    """Construction preprocesses the source, which reads every input and determines `stage`."""

    def __init__(self, request: Request, read: Reader) -> None:
        self.request, self._read, self._library = request, read, load_library()
        self._text = _decode_source(read(request.path))
        self.sources = {request.path: self._text}
        """The text of each file that DXC has loaded, by its normalized path."""
        # Macros describe the stage, so a guess is needed before the attributes can be read.
        named_stage = get_stage_from_name(request.path) or get_stage_from_suffix(request.path)
        self.stage = request.stage or named_stage or "compute"
        self.preprocessed = self.run("-P")
        if request.stage is None and self.preprocessed.output is not None:
            self._infer_stage()

    def _infer_stage(self) -> None:
        path, entry, text = self.request.path, self.request.entry, self.get_preprocessed_text()
        stage = resolve_stage(path, "hlsl", find_declared_stage(text, entry), text)
        if stage is None and entry in text:
            raise ShaderError(
                f"cannot determine the stage of '{entry}': set `stage`, or use a file name such "
                "as BlurPS.hlsl or blur.frag.hlsl"
            )
        if stage not in (None, self.stage):
            self.stage = stage or self.stage
            self.preprocessed = self.run("-P")

    def get_preprocessed_text(self) -> str:
        """Return the preprocessor's output, or raise `ShaderError` with its errors."""
        if self.preprocessed.output is None:
            raise ShaderError(self.preprocessed.log.strip())
        return self.preprocessed.output.rstrip(b"\0").decode(errors="replace")

    def get_arguments(self) -> list[str]:
        """Return the arguments that apply to preprocessed text."""
        return dxc_arguments.create_arguments(self.request, self.stage)

    def run(self, *extra_arguments: str) -> Result:
        """Run DXC on the original source."""
        arguments = [
            quote_path_argument(self.request.path),
            *dxc_arguments.create_preprocessor_arguments(self.request),
            *self.get_arguments(),
            *extra_arguments,
        ]
        return self._library.run(self._text, arguments, self._load_include)

    def _load_include(self, requested_path: str) -> str | None:
        path = requested_path.replace("\\", "/").removeprefix("./")
        try:
            data = self._read(path)
            text = None if data is None else _decode_source(data)
        except ShaderError as error:
            raise ShaderError(f"cannot include {posixpath.normpath(path)}: {error}") from None
        if text is not None:
            self.sources[normalize_path(path)] = text
        return text

    def parse_diagnostics(self, result: Result) -> list[Diagnostic]:
        """Return the diagnostics of `result`, with at least one error if it failed."""
        diagnostics = [
            self._explain(diagnostic)
            for diagnostic in parse_log(result.log, self.request.path)
            if not dxc_arguments.is_toolchain_notice(diagnostic.message)
        ]
        if result.output is None and not _has_error(diagnostics):
            diagnostics.append(Diagnostic("error", f"DXC: {result.log.strip() or 'no output'}"))
        return diagnostics

    def locate_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
        """Replace the `diagnostics` of preprocessed text with those of the original source.

        Only the latter have true columns, include chains and macro expansions, and DXC suppresses
        some warnings inside macros. Parsing again costs about a seventh of a compilation.
        """
        if not (diagnostics or self.preprocessed.log):
            return ()
        located = self.parse_diagnostics(self.run("-fcgl"))
        if not _has_error(located):  # later phases may still have failed
            located += [d for d in diagnostics if d.severity == "error" or not d.line]
        return tuple(dict.fromkeys(located))

    def _explain(self, diagnostic: Diagnostic) -> Diagnostic:
        if diagnostic.message != _MISSING_ENTRY_POINT:
            return diagnostic
        message = f"there is no function '{self.request.entry}': define it, or set `entry`"
        return replace(diagnostic, message=f"{_MISSING_ENTRY_POINT}: {message}")


def _decode_source(data: bytes | None) -> str:
    """Decode a file. Slang's name for the pixel stage is accepted too; columns do not move."""
    return decode(data).replace('[shader("fragment")]', '[shader("pixel")]   ')


def _has_error(diagnostics: Sequence[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)
