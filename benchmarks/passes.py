"""Times each pass on generated modules of two sizes, to show that its cost is linear.

python benchmarks/passes.py
"""

import gc
import time
from collections.abc import Callable

from gpubuild import ir
from gpubuild.api import Context, Facts, Pass
from gpubuild_plugins.formats.llvm import canonicalize
from gpubuild_plugins.passes.block_memory_ops import BlockMemoryOps
from gpubuild_plugins.passes.divergent_barrier import DivergentBarrier
from gpubuild_plugins.passes.gate_similar_samples import GateSimilarSamples
from gpubuild_plugins.passes.gather_offsets import GatherOffsets
from gpubuild_plugins.passes.msaa_insert_discard import MsaaInsertDiscard
from gpubuild_plugins.passes.multisample_offsets import MultisampleOffsets
from gpubuild_plugins.passes.quiet_min_max import QuietMinMax
from gpubuild_plugins.passes.render_target_read import RenderTargetRead
from gpubuild_plugins.passes.surface_state_read import SurfaceStateRead
from gpubuild_plugins.passes.trig_range_reduction import TrigRangeReduction

SIZES = 12_500, 50_000
G, IMAGE, ZEROS = "@llvm.genx.GenISA.", "ptr addrspace(2) %t", "i32 0, i32 0, i32 0"
# In a repeated unit, # is replaced by its index. LLVM declares the intrinsics that it knows.
HEAD = f"""define spir_kernel void @k(ptr addrspace(1) %p, {IMAGE}, i32 %n)
!reqd_work_group_size !0 {{
%id = call i32 {G}DCL.SystemValue.i32(i32 17)
%own = getelementptr float, ptr addrspace(1) %p, i32 %id
%x = load float, ptr addrspace(1) %own, align 4
%u = sitofp i32 %id to float
"""
TAIL = f"""br label %end
end: ret void
}}
!0 = !{{i32 32, i32 1, i32 1}}
declare i32 {G}DCL.SystemValue.i32(i32)
declare void {G}threadgroupbarrier()
declare float {G}sampleLptr.f32(float, float, float, float, float, ptr addrspace(2), ptr addrspace(2), ptr addrspace(2), i32, i32, i32)
declare <4 x float> {G}gather4POptr.f32(float, float, i32, i32, float, ptr addrspace(2), ptr addrspace(2), ptr addrspace(2), i32, i32, i32, i32)
declare <2 x i32> {G}ldmcsptr.i32(i32, i32, i32, i32, ptr addrspace(2), i32, i32, i32)
declare float {G}ldmsptr.f32(i32, i32, i32, i32, i32, i32, i32, ptr addrspace(2), i32, i32, i32)
declare <4 x float> {G}RenderTargetReadSampleFreq(i32, i32)
declare <2 x i32> {G}readsurfacetypeandformat.p2(ptr addrspace(2))
"""  # noqa: E501
STORE, BARRIER = (
    "store float %v#, ptr addrspace(1) %own, align 4\n",
    f"call void {G}threadgroupbarrier()\n",
)
TEST, WORK = (
    "%m# = add i32 %n, #\n%c# = icmp ult i32 %id, %m#\n",
    "%v# = fadd float %x, #.0\n" + STORE,
)
GUARD = TEST + "br i1 %c#, label %a#, label %b#\na#:\n" + WORK + "{}br label %b#\nb#:\n"
RETURN = TEST + "br i1 %c#, label %a#, label %end\na#:\n" + WORK
TAP = f"""%o# = fmul float %x, #.0
%s# = fadd float %u, %o#
%v# = call float {G}sampleLptr.f32(float 0.0, float %s#, float %u, float 0.0, float 0.0, {IMAGE}, {IMAGE}, {IMAGE}, {ZEROS})
{STORE}"""  # noqa: E501
MULTISAMPLE = f"""%w# = call <2 x i32> {G}ldmcsptr.i32({ZEROS}, i32 0, {IMAGE}, {ZEROS})
%l# = extractelement <2 x i32> %w#, i32 0
%h# = extractelement <2 x i32> %w#, i32 1
%v# = call float {G}ldmsptr.f32(i32 0, i32 %l#, i32 %h#, {ZEROS}, i32 0, {IMAGE}, i32 1, i32 1, i32 0)
{STORE}"""  # noqa: E501
GATHER = (
    f"%g# = call <4 x float> {G}gather4POptr.f32(float %u, float %u, i32 %id, i32 #, float 0.0, "
)
GATHER += f"{IMAGE}, {IMAGE}, {IMAGE}, {ZEROS}, i32 0)\n"
CASES: list[tuple[str, Callable[[], Pass], str]] = [
    ("barriers under guards", DivergentBarrier, GUARD.format(BARRIER)),
    ("a ladder of early returns", DivergentBarrier, RETURN + BARRIER),
    ("guards", BlockMemoryOps, GUARD.format("")),
    ("a ladder of early returns", BlockMemoryOps, RETURN),
    ("one long block", BlockMemoryOps, WORK),
    ("one long block", GateSimilarSamples, TAP),
    ("many blocks", GateSimilarSamples, GUARD.format("").replace("%v#", "%w#") + TAP),
    ("", GatherOffsets, GATHER + WORK),
    ("", lambda: MsaaInsertDiscard(4), MULTISAMPLE),
    ("", MultisampleOffsets, MULTISAMPLE),
    (
        "",
        RenderTargetRead,
        f"%r# = call <4 x float> {G}RenderTargetReadSampleFreq(i32 0, i32 %id)\n",
    ),
    ("", SurfaceStateRead, f"%r# = call <2 x i32> {G}readsurfacetypeandformat.p2({IMAGE})\n"),
    ("", TrigRangeReduction, WORK + "%s# = call float @llvm.sin.f32(float %v#)\n"),
    (
        "",
        QuietMinMax,
        "%f# = fneg float %x\n%q# = call float @llvm.minnum.f32(float %f#, float %u)\n",
    ),
]


def measure_seconds(create_pass: Callable[[], Pass], unit: str, size: int) -> float:
    count = size // sum(not line.endswith(":") for line in unit.splitlines())
    text = HEAD + "".join(unit.replace("#", str(n)) for n in range(count)) + TAIL
    module = ir.codecs.read("llvm", canonicalize(text.encode()))
    context = Context(create_pass().name, Facts(subgroup_sizes=(16, 32), lsc=True))
    gc.collect()
    start = time.process_time()
    create_pass().run_on_module(module, context)
    elapsed = time.process_time() - start
    assert context.diagnostics, "the pass did nothing"
    canonicalize(ir.codecs.write("llvm", module))
    return elapsed


def main() -> None:
    gc.set_threshold(20_000)  # as in a worker
    for shape, create_pass, unit in CASES:
        small, large = (measure_seconds(create_pass, unit, size) for size in SIZES)
        name = ", ".join(filter(None, [create_pass().name, shape]))
        print(f"{name:50} {large:5.2f} s; {large / small:.1f}x the time of a quarter of the size")


if __name__ == "__main__":
    main()
