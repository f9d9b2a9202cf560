"""Reduces the argument of sin and cos to one period.

Hardware loses accuracy as the argument grows, and Vulkan bounds the error only within [-pi, pi].
The pass subtracts the nearest multiple of 2 pi in four steps whose products are nearly exact. The
result is accurate for arguments up to 1e6, and is wrong from 1e7.
"""

import math
from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import F32, Aggregate, Block, Builder, Constant, Function, Instruction, Value, gpu

INVERSE_TWO_PI = float.fromhex("0x1.45f306p-3")
TWO_PI_PARTS = tuple(map(float.fromhex, ["0x1.9p+2", "0x1.1p-5", "-0x1.28p-16", "-0x1.777a5cp-23"]))
MAX_UNREDUCED_ANGLE = math.pi * 1.001  # allows for rounded literals such as 3.1416


@dataclass(frozen=True)
class TrigRangeReduction(FunctionPass):
    """Bring the argument of sin and cos into about [-pi, pi]."""

    name = "trig-range-reduction"
    uses_line_numbers = False
    triggers = (gpu.Sin, gpu.Cos)
    changes_results = True
    after = ("gate-similar-samples", "multisample-offsets", "surface-state-read")

    def run(self, function: Function, context: Context) -> None:
        reduced: dict[tuple[Block, Value], Value] = {}  # shared by the sin and cos of an angle
        for call in function.find(gpu.Sin, gpu.Cos):
            name = type(call).__name__.lower()
            if not call.type.is_float:  # such as a bfloat
                continue
            if compute_magnitude_bound(call.x) <= MAX_UNREDUCED_ANGLE:
                context.remark(call, f"did not change {name}: its argument is within [-pi, pi]")
                continue
            angle = call.block, call.x
            if angle not in reduced:
                # A driver that reassociates or fuses the steps loses their precision.
                reduced[angle] = reduce_angle(Builder.before(call, exact=True), call.x)
            call.x = reduced[angle]
            context.remark(call, f"reduced the argument of {name}")


def reduce_angle(builder: Builder, angle: Value) -> Value:
    x = builder.convert(angle, F32)
    period_count = builder.math(gpu.RoundEven, builder.mul(x, INVERSE_TWO_PI))
    for part in TWO_PI_PARTS:
        x = builder.sub(x, builder.mul(period_count, part))
    return builder.convert(x, angle.type.scalar)


def compute_magnitude_bound(value: Value, depth: int = 4) -> float:
    """Return an upper bound on the absolute value of each element of `value`."""
    if isinstance(value, Constant):
        return math.inf if math.isnan(value.value) else abs(value.value)
    if isinstance(value, Aggregate):
        return max(map(compute_magnitude_bound, value.elements))
    if not isinstance(value, Instruction) or not depth:
        return math.inf
    bounds = (compute_magnitude_bound(operand, depth - 1) for operand in value.operands)
    match value:
        case gpu.Sin() | gpu.Cos() | gpu.Fract():
            return 1.0
        case gpu.Asin() | gpu.Atan():
            return math.pi / 2
        case gpu.Acos() | gpu.Atan2():
            return math.pi
        case gpu.Clamp():
            return max(list(bounds)[1:])
        case gpu.Abs() | gpu.Min() | gpu.Max() | Instruction(op="fneg"):
            return max(bounds)
        case Instruction(callee="spirv.CompositeConstruct"):
            return max(bounds)
        case Instruction(op="fadd" | "fsub"):
            return sum(bounds)
        case Instruction(op="fmul") | Instruction(callee="spirv.VectorTimesScalar"):
            product = math.prod(bounds)
            return math.inf if math.isnan(product) else product
    return math.inf


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [TrigRangeReduction]
