"""Rewrites arithmetic. A GPU has a fast reciprocal square root, and a slow division."""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import Builder, Function, gpu

GPUBUILD_API = 1


@dataclass(frozen=True)
class DivideByRoot(FunctionPass):
    """Turn `a / sqrt(b)` into `a * inversesqrt(b)`."""

    name = "divide-by-root"
    triggers = (gpu.Sqrt,)
    tolerance = 1e-5

    def run(self, function: Function, context: Context) -> None:
        for division in function.find("fdiv"):
            dividend, root = division.operands
            if isinstance(root, gpu.Sqrt):
                builder = Builder.before(division)
                context.remark(division, "multiplies by the inverse root")
                division.replace_with(builder.mul(dividend, builder.math(gpu.InverseSqrt, root.x)))
                if not root.users:
                    root.erase()


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [DivideByRoot]
