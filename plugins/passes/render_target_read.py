"""On Gen9, the shader must set alpha to 1.0 when it reads an uncovered render-target sample."""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import I32, Builder, Function, Instruction, constant, gpu

INPUT_COVERAGE_SYSTEM_VALUE, ALPHA_INDEX = 8, 3


@dataclass(frozen=True)
class RenderTargetRead(FunctionPass):
    """Set alpha to 1.0 in a render-target read of a sample that is not covered."""

    name = "render-target-read"
    uses_line_numbers = False
    triggers = (gpu.SampleReadBack,)
    after = ("multisample-offsets",)
    changes_results = True

    def run(self, function: Function, context: Context) -> None:
        from gpubuild.ir.llvm import GENISA, intrinsic

        for read in function.find(gpu.SampleReadBack):
            builder, users = Builder.after(read), read.users
            name = GENISA + "DCL.SystemValue.i32"
            coverage = intrinsic(builder, name, I32, constant(I32, INPUT_COVERAGE_SYSTEM_VALUE))
            bit = builder.binary("and", builder.binary("lshr", coverage, read.sample), 1)
            alpha = builder.select(
                builder.compare(bit, "!=", 0), builder.extract(read, ALPHA_INDEX), 1.0
            )
            patched = Instruction(
                "insertelement", read.type, [read, alpha, constant(I32, ALPHA_INDEX)]
            )
            read.replace_uses(builder.insert(patched), among=users)
            context.remark(read, "set alpha to 1.0 for samples that are not covered")


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [RenderTargetRead]
