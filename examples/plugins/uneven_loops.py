"""Reports without editing. A subgroup stays in a loop until its slowest lane exits."""

from dataclasses import dataclass

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Module, Scope
from gpubuild.ir.analysis import Loops, Uniformity

GPUBUILD_API = 1


@dataclass(frozen=True)
class UnevenLoops(Pass):
    """Warn about each loop whose trip count varies between lanes."""

    name = "uneven-loops"
    needs_ssa = True

    def run_on_module(self, module: Module, context: Context) -> None:
        uniformity = Uniformity(module, context.facts.subgroup_sizes)
        for entry in module.entry_points:
            for loop in Loops(entry.function):
                if uniformity.loop_scope(loop) < Scope.SUBGROUP:
                    context.warning(
                        loop.exits[0][0].terminator, "this loop's trip count varies between lanes"
                    )


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [UnevenLoops]
