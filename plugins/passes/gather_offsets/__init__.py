"""Moves the run-time offsets of a gather into its coordinates.

From Xe-HPG on, the sampler has no gather that reads offsets from registers, and no generation has
one that also compares depths.

Adding `offset / size` selects the wrong texels at texel centers. The new coordinate is therefore
the corner that the four texels share, which is the point least sensitive to rounding.
"""

from dataclasses import dataclass

from gpubuild.api import Context, FunctionPass, Pass, hookimpl
from gpubuild.ir import F32, Builder, Function, Value, gpu


@dataclass(frozen=True)
class GatherOffsets(FunctionPass):
    """Replace a gather that has run-time offsets with one that has none."""

    name = "gather-offsets"
    uses_line_numbers = False
    triggers = (gpu.Gather,)
    after = ("gate-similar-samples",)
    vulkan: bool = False  # a Vulkan driver does this itself

    def run(self, function: Function, context: Context) -> None:
        from .encodings import VulkanGather, match_offset_gather

        for call in function.find(gpu.Gather):
            gather = match_offset_gather(call)
            if gather is None or (isinstance(gather, VulkanGather) and not self.vulkan):
                continue
            if context.facts.gather_runtime_offsets and not gather.compares_depth:
                context.remark(call, "did not change this gather: the target supports its offsets")
                continue
            builder = Builder.before(call, exact=True)
            level = gather.compute_level(builder)
            size = gather.query_size(builder, level)
            coordinates: list[Value] = []
            for axis, (coordinate, offset) in enumerate(gather.get_axes(builder)):
                extent = builder.convert(builder.extract(size, axis), F32)
                corner = builder.math(
                    gpu.Floor,
                    builder.sub(builder.mul(builder.convert(coordinate, F32), extent), 0.5),
                )
                coordinates.append(
                    builder.div(
                        builder.add(corner, builder.convert(builder.add(offset, 1), F32)), extent
                    )
                )
            context.remark(call, "moved this gather's offsets into its coordinates")
            gather.remove_offsets(builder, coordinates, level)


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [GatherOffsets]
