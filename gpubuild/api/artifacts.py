"""The finished module, and its consumers: emitters, statistics providers and bundlers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from gpubuild.api.component import Component
from gpubuild.api.facts import Facts
from gpubuild.api.formats import Format
from gpubuild.diagnostics import Diagnostic, SourceLocation
from gpubuild.ir import Module, codecs

if TYPE_CHECKING:
    from gpubuild.reflection import Reflection


class ApiBinding(Struct, frozen=True, omit_defaults=True):
    """The slot that an emitter assigned to a resource in another graphics API."""

    set: int | None
    binding: int | None
    """With `set`, the Vulkan binding. None for push constants or a resource that SPIR-V lacks."""
    kind: str
    """The API's class of slots, such as "texture" in Metal or "t" in Direct3D."""
    index: int
    space: int | None = None
    name: str = ""


class JobInfo(Struct, frozen=True):
    """The job that an artifact belongs to. Only the fields that are read join the cache key."""

    source: str = ""
    """The path of the source, relative to the project root."""
    language: str = ""
    stage: str = ""
    entry: str = ""
    permutation: dict[str, str] = {}
    target: str = ""
    args: tuple[str, ...] = ()
    """The `args` setting, as the front end received it."""
    shader_model: str | None = None
    debug: str = "none"
    optimize: bool = False
    changed_by: tuple[str, ...] = ()
    """The names of the passes that changed the module. A direct format lacks their changes."""
    api_bindings: dict[str, tuple[ApiBinding, ...]] = {}
    """For an emitter that `runs_last`: the bindings that the job's other emitters reported."""


class Reporter(Struct, frozen=True, kw_only=True):
    """Collects the diagnostics that a plugin reports about one job."""

    diagnostics: list[Diagnostic] = []
    """The diagnostics that have been reported."""
    search_sources: Callable[[Sequence[str]], SourceLocation] | None = None
    """The implementation of `find_location`."""

    def find_location(self, *patterns: str) -> tuple[str, int]:
        """Return the file and the line on which the first of `patterns` that matches ends.

        Compilers record no line for most declarations, so these regular expressions search the
        job's source and headers, outside comments. With no match it returns `("", 0)`.
        """
        location = self.search_sources(patterns) if self.search_sources else SourceLocation("", 0)
        return location.file, location.line

    def remark(self, message: str, file: str = "", line: int = 0) -> None:
        """Report the remark `message` at `line` of `file`, which defaults to the source."""
        self.diagnostics.append(Diagnostic("remark", message, file, line))

    def warning(self, message: str, file: str = "", line: int = 0) -> None:
        """Report a warning, with the parameters of `remark`."""
        self.diagnostics.append(Diagnostic("warning", message, file, line))

    def error(self, message: str, file: str = "", line: int = 0) -> None:
        """Report an error, with the parameters of `remark`.

        An emitter's error fails only its own output. A module check's error fails the job.
        """
        self.diagnostics.append(Diagnostic("error", message, file, line))


class Artifact(Reporter, frozen=True):
    """A valid module after the passes, or the result of a compilation to a direct format."""

    format: str
    """The format of `module`: "spirv" is Vulkan SPIR-V, and "llvm" is LLVM's canonical text."""
    module: bytes
    """The module, with the debug information that the `debug` setting selects."""
    env: str
    facts: Facts
    unstripped: bytes | None = None
    """The module before the `debug` setting was applied."""
    job: JobInfo = JobInfo()
    codec: Format | None = None
    """The format that decodes `module`. None selects the built-in codec of `format`."""
    api_bindings: list[ApiBinding] = []
    """An emitter for another API appends each resource's binding here, for the `json` output."""

    def ir(self, *, stripped: bool = True) -> Module:
        """Return a new copy of the module's IR; with names and lines unless `stripped`."""
        module = self.module if stripped else self.unstripped or self.module
        return _decode(self.format, self.codec, module)

    def reflect(self) -> Reflection:
        """Return the module's interface, with names."""
        return _reflect(self.format, self.codec, self.unstripped or self.module)


def _decode(format: str, codec: Format | None, module: bytes) -> Module:
    return codec.decode(module) if codec else codecs.read(format, module)


@lru_cache(maxsize=4)
def _reflect(format: str, codec: Format | None, module: bytes) -> Reflection:
    """The result is immutable, so the checks and emitters of a job can share it."""
    from gpubuild.reflection import reflect

    return reflect(_decode(format, codec, module))


class Emitter(Component, ABC):
    """Produces one output file for each job whose `emit` setting lists its `name`.

    To accept options, define it as a frozen dataclass whose fields all have defaults. The
    `emitters.NAME` setting replaces them.
    """

    formats: ClassVar[tuple[str, ...]] = ("spirv", "llvm")
    """The formats that it accepts. It receives the first one that the front end can produce."""

    extension: ClassVar[str] = ""
    """The `{ext}` of its output path. It defaults to `name`."""

    passthrough_formats: ClassVar[tuple[str, ...]] = ()
    """The formats for which `emit` only returns the module, and so needs no crash supervision."""

    runs_last: ClassVar[bool] = False
    """Whether it runs after the job's other emitters, to read `artifact.job.api_bindings`."""

    uses_facts: ClassVar[bool] = False
    """Whether it reads `artifact.facts`. If not, they are empty, and targets share its result."""

    def tools_for(self, format: str) -> Iterable[str]:
        """Return the paths of additional tools that an artifact in `format` needs."""
        return ()

    def get_compiler_args(self) -> tuple[str, ...]:
        """Return the options to append to `Request.args` when compiling to a direct format."""
        return ()

    def figures(self, output: bytes) -> dict[str, int]:
        """Return the named measurements of `output` that `gpubuild report` shows."""
        return {}

    @abstractmethod
    def emit(self, artifact: Artifact) -> bytes:
        """Return the content of the file for `artifact`. `ShaderError` fails only this output."""


class Statistics(Struct, frozen=True, omit_defaults=True):
    """A driver's measurements of one shader. None means that the driver does not report it."""

    driver: str
    instructions: int | None = None
    registers: int | None = None
    spills: int | None = None
    occupancy: int | None = None
    code_bytes: int | None = None
    raw: dict[str, int | float | bool] = {}
    """Every statistic that the driver reports, under the driver's own name."""
    disassembly: str | None = None


class StatisticsProvider(Component, ABC):
    """Compiles modules with a GPU driver, and reports their cost for `gpubuild stats`."""

    formats: ClassVar[tuple[str, ...]] = ("spirv",)
    """The module formats that it can measure."""

    @abstractmethod
    def supports(self, facts: Facts, device: str | None) -> bool:
        """Return whether it serves the target with `facts`, or the `--device` named `device`."""

    def open_driver(self, facts: Facts, device: str | None) -> str:
        """Load the driver for `facts` or `device`, and return a text that identifies its build.

        It is called before `measure`, once, in a process that serves no other target. The text
        joins the cache key. Raise `ShaderError` with the reason if the driver is unavailable.
        """
        return ""

    @abstractmethod
    def measure(self, artifact: Artifact, device: str | None, disassemble: bool) -> Statistics:
        """Return the statistics of `artifact` on `device`, or on its target if `device` is None.

        Include the disassembly if `disassemble` is true. Raise `ShaderError` with the reason if
        the shader cannot be measured.
        """


class Output(Struct, frozen=True):
    """A file in the output directory, as listed in the manifest."""

    path: str
    source: str
    target: str
    stage: str
    entry: str
    permutation: dict[str, str]
    format: str
    """The name of the emitter."""
    sha256: str


class Bundler(Component, ABC):
    """Combines all outputs into files. Define it as a frozen dataclass: its fields are options."""

    required_emitters: ClassVar[tuple[str, ...]] = ()
    """The emitters whose outputs it reads. They are added to every job that they accept."""

    @abstractmethod
    def bundle(
        self, outputs: Sequence[Output], read: Callable[[Output], bytes]
    ) -> dict[str, bytes]:
        """Return the content of each file, by its path in the output directory.

        `outputs` is sorted by path, and `read` returns the content of one. It runs in the main
        process and in the project root, at the end of a build cycle that changed an output. The
        result may depend only on the options, `tools` and the arguments. Raise `ShaderError` to
        fail the build.
        """
