"""Intel's compiler requires a multisample load's offsets to be part of its coordinates."""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import Builder, Constant, Function, constant, gpu


@dataclass(frozen=True)
class MultisampleOffsets(FunctionPass):
    """Move a multisample load's immediate offsets into its coordinates."""

    name = "multisample-offsets"
    uses_line_numbers = False
    triggers = (gpu.MultisampleLoad,)
    after = ("msaa-insert-discard", "gather-offsets")

    def run(self, function: Function, context: Context) -> None:
        for load in function.find(gpu.MultisampleLoad):
            builder = Builder.before(load)
            for axis in "xyz":
                coordinate, offset = getattr(load, axis), getattr(load, f"{axis}_offset")
                if not (isinstance(offset, Constant) and offset.bits == 0):
                    setattr(
                        load,
                        axis,
                        builder.add(coordinate, builder.convert(offset, coordinate.type)),
                    )
                    setattr(load, f"{axis}_offset", constant(offset.type, 0))
                    context.remark(load, "moved this load's offsets into its coordinates")


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [MultisampleOffsets]
