"""Skips texture samples whose coordinates equal those of a previous sample.

Motion blur and similar filters sample one texture at `uv + motion * k` for several k, and most
pixels have no motion. The pass branches around a sample whose coordinates have the same bits as the
first one's, and reuses that result. The image is bit-identical.
"""

from dataclasses import dataclass

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Census, Module, gpu


@dataclass(frozen=True)
class GateSimilarSamples(Pass):
    """Skip the samples of a texture that would repeat a previous one."""

    name = "gate-similar-samples"
    uses_line_numbers = False
    triggers = (gpu.Sample,)
    after = ("divergent-barrier", "msaa-insert-discard", "block-memory-ops")
    needs_ssa = True

    def could_apply(self, census: Census) -> bool:
        from .prescan import may_repeat_sample

        return census.format != "spirv" or may_repeat_sample(census.raw)

    def run_on_module(self, module: Module, context: Context) -> None:
        from .gates import insert_gates
        from .taps import TapFinder

        finder = TapFinder(module, context)
        for function, groups in [(f, finder.find_groups(f)) for f in module.functions]:
            insert_gates(function, groups, context)


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [GateSimilarSamples]
