"""Front ends: from source files to a module."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from msgspec import Struct

from gpubuild.api.component import Component
from gpubuild.diagnostics import Diagnostic, ShaderError

Reader = Callable[[str], bytes | None]
"""Returns the content of a file, given its path from the project root, or None if it is missing.

In both cases the path becomes an input of the shader. Raises `ShaderError` for a file that is too
large or unreadable.
"""

Memoizer = Callable[[bytes, Callable[[], bytes]], bytes]
"""Returns the cached value for a key, calling the given function to compute it on a miss.

The cache is persistent and shared between workers. Each front end has its own keys.
"""


class Request(Struct, frozen=True):
    """The arguments of one compilation. Paths are relative to the project root, with `/`."""

    path: str
    language: str
    stage: str | None
    """None if the source determines the stage."""
    entry: str
    env: str
    defines: tuple[tuple[str, str], ...]
    include: tuple[str, ...]
    args: tuple[str, ...]
    embed_source: bool
    """True if the `debug` setting is "source": embed the text and the variables' debug records."""
    optimize: bool = False
    """True only for a front end that `optimizes`, or with a `direct_format`."""
    shader_model: str | None = None
    """The `shader_model` setting, or None for the front end's default."""
    direct_format: str = ""
    """One of `FrontEnd.direct_formats` to produce, or "" for a module in `FrontEnd.format`."""
    debug: str = "lines"
    """The debug information to generate: "none", "names", "lines" or "source".

    For a module it is "lines" or "source", because diagnostics need lines and the module is
    stripped later. With a `direct_format` it is the `debug` setting.
    """


class Compilation(Struct, frozen=True):
    """The result of one compilation."""

    module: bytes | None
    """The module, with line information, or None if `diagnostics` has an error."""
    stage: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()
    repeatable: bool = True
    """False if the result may depend on a file that was not passed to `read`. It is not cached."""


class CanonicalInput(ABC):
    """A request and its files, reduced to the parts that can affect the module."""

    key: bytes
    """Equal for two inputs only if `compile` returns equal results for them.

    It must cover the relevant fields of the request. gpubuild adds the front end's code and tools.
    """

    @abstractmethod
    def compile(self) -> Compilation:
        """Compile the canonical text, on a cache miss. The result has canonical line numbers."""

    def restore_diagnostic(self, diagnostic: Diagnostic) -> Diagnostic:
        """Return `diagnostic` with its canonical location replaced by the source location.

        It receives the diagnostics of `compile`, and those of passes, checks and emitters, which
        have a file and a line as in the module's line information.
        """
        return diagnostic

    def restore_module(self, module: bytes) -> bytes:
        """Return `module` with source line numbers. It may have been optimized and edited."""
        return module


class FrontEnd(Component, ABC):
    """A compiler. `compile` runs in a long-lived worker, with the project root as its directory."""

    languages: ClassVar[dict[str, tuple[str, ...]]]
    """The file extensions of each language that it compiles. If empty, it accepts any file."""

    format: ClassVar[str] = "spirv"
    """The name of the `Format` of its modules."""

    direct_formats: ClassVar[tuple[str, ...]] = ()
    """Final formats, such as "dxil", that it can also compile to, bypassing the passes.

    If an emitter lists one in its `formats`, `compile` is called once more, with
    `request.direct_format` set, and the emitter receives that result.
    """

    defaults: ClassVar[dict[str, Any]] = {}
    """Settings for its sources, below every settings layer of the project."""

    optimizes: ClassVar[bool] = False
    """Whether it implements `request.optimize` itself, instead of the format's optimizer."""

    def is_shader(self, path: str, stage: str | None, read: Reader) -> bool:
        """Return whether a wildcard selects `path`, which has one of its extensions.

        `stage` is the `stage` setting, and `read` reads files. Raise `ShaderError` to skip the
        file with that message as a warning.
        """
        return True

    def entries(self, path: str, language: str, read: Reader) -> list[str]:
        """Return the entry points to build from `path`, in `language`, if `entry` is not set."""
        return ["main"]

    def stage(self, path: str, entry: str, read: Reader) -> str | None:
        """Return the stage of `entry` in `path`, or None if only compiling can determine it.

        It is called if the `output` template contains `{stage}`.
        """
        return None

    def find_entries(self, request: Request, read: Reader) -> list[str]:
        """Like `entries`, for a front end that needs the defines or options of `request`."""
        return self.entries(request.path, request.language, read)

    def find_stage(self, request: Request, read: Reader) -> str | None:
        """Like `stage`, for a front end that needs the language or options of `request`."""
        return self.stage(request.path, request.entry, read)

    def dialect(self, path: str, read: Reader) -> str:
        """Return a key for the start-up cost of `path`. Files with equal keys share a worker."""
        return ""

    def check_args(self, args: tuple[str, ...]) -> None:
        """Raise `ValueError` if it cannot honor one of the options in the `args` setting."""
        if args:
            raise ValueError(f"'{self.name}' takes no options")

    def tools_for(self, args: tuple[str, ...]) -> Iterable[str]:
        """Return the paths of additional tools that `args` names, as for `tools`."""
        return ()

    def scan_tools(
        self, args: tuple[str, ...], read: Reader
    ) -> tuple[Iterable[str], Iterable[str]]:
        """Return the tool paths and the environment variable names that `args` leads to.

        Both join the cache key. Read scripts and response files through `read`, which also
        accepts absolute paths, and include them in the result.
        """
        return self.tools_for(args), ()

    def scan_dependencies(self, request: Request, read: Reader) -> Iterable[str]:
        """Return the paths that compiling `request` may read.

        They are sent to a cluster worker, and their size decides which tasks start first. A
        superset is harmless, and an omission costs a retry. Raise `ShaderError` if the paths cannot
        be determined and the compiler opens files itself; the task then runs locally.
        """
        return [request.path]

    def preprocess(self, request: Request, read: Reader) -> bytes:
        """Return the preprocessed source of `request`. Raise `ShaderError` on failure."""
        raise ShaderError(f"the front end '{self.name}' has no preprocessor")

    def canonicalize(
        self, request: Request, read: Reader, memoize: Memoizer
    ) -> CanonicalInput | None:
        """Return the canonical form of `request`, so that equivalent inputs are compiled once.

        Read every input through `read` here; `memoize` caches intermediate results. Return None
        where that is unsound or costs more than it saves, and `compile` is called instead. It is
        not called with `embed_source` or `direct_format`.
        """
        return None

    @abstractmethod
    def compile(self, request: Request, read: Reader) -> Compilation:
        """Compile `request`, reading all files through `read`, and return the result.

        The result may depend only on `request`, the files, `tools` and `environment_variables`.
        """
