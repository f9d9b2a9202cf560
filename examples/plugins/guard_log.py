"""Adds control flow. One NaN spreads through every blur and average that follows it."""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import Builder, Function, gpu

GPUBUILD_API = 1


@dataclass(frozen=True)
class GuardLog(FunctionPass):
    """Return `fallback` for the logarithm of a number that is not positive."""

    name = "guard-log"
    triggers = (gpu.Log, gpu.Log2)
    changes_results = True

    fallback: float = 0.0

    def run(self, function: Function, context: Context) -> None:
        for log in function.find(gpu.Log, gpu.Log2):
            builder = Builder.before(log)
            is_positive = builder.compare(log.x, ">", 0)
            positive, guarded = builder.branch(builder.all(is_positive))
            result = positive.math(type(log), log.x)
            # In a vector, the other elements keep their results.
            corrected = guarded.select(is_positive, guarded.math(type(log), log.x), self.fallback)
            context.remark(log, "guarded the logarithm")
            log.replace_with(builder.join({positive: result, guarded: corrected}))


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [GuardLog]
