"""Quiets the operands of min, max and clamp.

Before Gen9, preserving denormals puts these instructions in IEEE mode, where a signaling NaN
operand makes the result NaN. The shading languages require the other operand as the result.
"""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import (
    Aggregate,
    Block,
    Builder,
    Census,
    Constant,
    Function,
    Instruction,
    Undef,
    Value,
    Zero,
    gpu,
)

_ARITHMETIC = {
    "fadd", "fsub", "fmul", "fdiv", "frem", "sitofp", "uitofp", "fpext", "fptrunc",
    "spirv.Dot", "spirv.VectorTimesScalar", "spirv.MatrixTimesVector", "spirv.VectorTimesMatrix",
}  # fmt: skip
_DATA_MOVEMENT = {
    "select", "phi", "extractelement", "insertelement", "shufflevector",
    "spirv.CompositeConstruct", "spirv.VectorShuffle",
}  # fmt: skip
_MANTISSA_BITS = {16: 10, 32: 23, 64: 52}


@dataclass(frozen=True)
class QuietMinMax(FunctionPass):
    """Make min and max ignore a signaling NaN operand."""

    name = "quiet-min-max"
    uses_line_numbers = False
    triggers = (gpu.Min, gpu.Max, gpu.Clamp)
    after = (
        "divergent-barrier", "msaa-insert-discard", "block-memory-ops", "gate-similar-samples",
        "gather-offsets", "multisample-offsets", "render-target-read", "surface-state-read",
        "trig-range-reduction",
    )  # fmt: skip

    def could_apply(self, census: Census) -> bool:
        from gpubuild.ir.spirv import Op, assemble, encode, enums

        declaration = assemble(encode(Op.Capability, [enums.Capability.DenormPreserve]))
        return census.format != "spirv" or declaration in census.raw

    def run(self, function: Function, context: Context) -> None:
        semantics = function.module.semantics
        quieted: dict[tuple[Block, Value], Value] = {}
        for call in function.find(gpu.Min, gpu.Max, gpu.Clamp):
            if not (semantics.keeps_denormals(call) and semantics.may_meet_nan(call)):
                continue
            unsafe_operands = [operand for operand in call.operands if not is_quiet(operand)]
            for operand in unsafe_operands:
                if (call.block, operand) not in quieted:
                    quieted[call.block, operand] = Builder.before(call).math(gpu.Quiet, operand)
            call.operands = [quieted.get((call.block, value), value) for value in call.operands]
            if unsafe_operands:
                context.remark(call, f"made the operands of {type(call).__name__.lower()} quiet")


def is_quiet(value: Value, depth: int = 4) -> bool:
    """Return True if `value` cannot be a signaling NaN, following at most `depth` operands."""
    match value:
        case _ if isinstance(value, Zero | Undef) or not value.type.is_float:
            return True
        case Constant():
            is_nan = value.value != value.value
            return not is_nan or bool(value.bits >> _MANTISSA_BITS[value.type.width] - 1 & 1)
        case Aggregate():
            return all(map(is_quiet, value.elements))
        case gpu.Abs():  # like a negation, it changes only the sign bit
            return False
        case Instruction() if (value.callee or value.op) in _DATA_MOVEMENT:
            return depth > 0 and all(is_quiet(operand, depth - 1) for operand in value.operands)
        case Instruction():
            name = str(value.callee or value.op)
            return isinstance(value, gpu.Math) or name in _ARITHMETIC or "llvm.fmuladd" in name
    return False


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [QuietMinMax]
