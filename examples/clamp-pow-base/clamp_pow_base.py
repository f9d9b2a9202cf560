from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import Builder, Function, gpu


@dataclass(frozen=True)
class ClampPowBase(FunctionPass):
    """Keep pow() from returning NaN for a slightly negative base."""

    name = "clamp-pow-base"
    triggers = (gpu.Pow,)
    floor: float = 0.0

    def run(self, function: Function, context: Context) -> None:
        for power in function.find(gpu.Pow):
            power.base = Builder.before(power).max(power.base, self.floor)
            context.remark(power, "clamped the base")


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [ClampPowBase]
