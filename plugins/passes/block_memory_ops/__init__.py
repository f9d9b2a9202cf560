"""Replaces contiguous loads and stores with subgroup block messages.

If the work-items of a subgroup access consecutive words, one block message replaces a scattered
one. It needs one address instead of one for each work-item.
"""

from dataclasses import dataclass

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Census, Module


@dataclass(frozen=True)
class BlockMemoryOps(Pass):
    """Replace a kernel's contiguous loads and stores with subgroup block reads and writes."""

    name = "block-memory-ops"
    uses_line_numbers = False
    after = ("divergent-barrier", "msaa-insert-discard")
    needs_ssa = True

    def could_apply(self, census: Census) -> bool:
        return b"_kernel " in census.raw or b"!igc.functions" in census.raw

    def run_on_module(self, module: Module, context: Context) -> None:
        from gpubuild.ir.analysis import Uniformity

        from .accesses import find_accesses
        from .lanes import LaneAnalysis
        from .rewrite import rewrite_accesses

        kernels = [entry.function for entry in module.entry_points if entry.model == "Kernel"]
        if not kernels:
            return
        uniformity = Uniformity(module, context.facts.subgroup_sizes, assume_no_wrap=False)
        called = {call.callee for call in module.find("call")}
        for kernel in (kernel for kernel in kernels if kernel not in called):
            lanes = LaneAnalysis(kernel, uniformity, context.facts)
            if accesses := find_accesses(lanes, context):
                rewrite_accesses(accesses, lanes, context)


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [BlockMemoryOps]
