"""Replaces the query for a surface's type and format, which GPUs after Xe3 do not support.

A bindless texture handle is the address of its surface state, whose first word holds both values.
"""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import I32, VOID, Builder, Function, PointerType, gpu, int_type

TYPE_SHIFT, FORMAT_SHIFT, FORMAT_MASK = 29, 18, 0x1FF


@dataclass(frozen=True)
class SurfaceStateRead(FunctionPass):
    """Read a surface's type and format from its state in memory."""

    name = "surface-state-read"
    uses_line_numbers = False
    triggers = (gpu.SurfaceQuery,)
    after = ("multisample-offsets", "render-target-read")

    def run(self, function: Function, context: Context) -> None:
        for query in function.find(gpu.SurfaceQuery):
            builder = Builder.before(query)
            address = builder.cast("ptrtoint", query.texture, int_type(64, True))
            word = builder.load(
                builder.cast("inttoptr", address, PointerType(VOID, "UniformConstant")), I32
            )
            surface_type = builder.binary("lshr", word, TYPE_SHIFT)
            surface_format = builder.binary(
                "and", builder.binary("lshr", word, FORMAT_SHIFT), FORMAT_MASK
            )
            query.replace_with(builder.construct(query.type, [surface_type, surface_format]))
            context.remark(query, "reads the surface's type and format from its state")


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [SurfaceStateRead]
