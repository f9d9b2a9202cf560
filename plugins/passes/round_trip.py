"""Tests the IR reader and writer on any shader."""

from dataclasses import dataclass

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Module


@dataclass(frozen=True)
class RoundTrip(Pass):
    """Read every module into the IR and write it back unchanged."""

    name = "round-trip"
    uses_line_numbers = False

    def run_on_module(self, module: Module, context: Context) -> None:
        module.touch()


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [RoundTrip]
