"""The base class of everything that a plugin provides."""

from collections.abc import Iterable
from typing import ClassVar


class Component:
    """A named extension: a front end, format, pass, check, emitter, bundler or provider."""

    name: ClassVar[str]
    """The name by which settings and messages refer to the component."""

    environment_variables: ClassVar[tuple[str, ...]] = ()
    """Variables that change its results when a library or child process reads them.

    Their values join the cache key. A variable that only `tools` reads, to locate a tool, is
    recorded automatically and does not belong here.
    """

    uses_line_numbers: ClassVar[bool] = True
    """Whether a pass, check or emitter copies line numbers into its output or a message's text.

    Set it to False if lines appear only as the locations of diagnostics and notes. Its cached
    results then stay valid after an edit that only moves lines.
    """

    def tools(self) -> Iterable[str]:
        """Return the paths of the libraries, programs and data files that determine its results.

        Their content joins the cache key. Include each path that was searched without success,
        so that installing a tool there invalidates the results.
        """
        return ()

    def diagnose(self) -> str | None:
        """Return a description of the tool in use for `gpubuild doctor`, or None if it needs none.

        Raise `ShaderError` with installation instructions if the tool is missing.
        """
        return None
