"""Generated kernels match the model on real runtimes. Set KERNELS for a longer run."""

import os

import numpy as np
import pytest

from gpubuild import ir
from gpubuild.ir.analysis import Uniformity
from gpubuild.ir.spirv import barriers_may_diverge

from support.jit import Program
from support.kernels import GROUPS, SIZE, Kernel
from support.shaders import compile_spirv, get_opcodes

KERNELS = int(os.environ.get("KERNELS", 0))
each_form = pytest.mark.parametrize("early_returns", [False, True], ids=["general", "early"])


def parametrize_seeds(default_count, divisor=1):
    """Ranges of seeds, each small enough for one build."""
    count = KERNELS // 2 // divisor or default_count
    return pytest.mark.parametrize(
        "seeds", [range(n, min(n + 50, count)) for n in range(0, count, 50)], ids=str
    )


def build(project, sources, extension, settings=""):
    project.write({f"{seed}.{extension}": text for seed, text in sources.items()})
    result = project.configure(f'targets = ["xe2", "generic"]\n{settings}').build("--target", "xe2")
    diagnostics = [d for d in result.diagnostics if "pass" in d]
    assert {d["severity"] for d in diagnostics} == {"remark"}
    assert len({d["file"] for d in diagnostics}) > len(sources) // 2


def assert_uniform(format, raw):
    module = ir.codecs.read(format, raw)
    uniformity = Uniformity(module)
    for barrier in module.entry_points[0].function.find(ir.gpu.Barrier):
        assert uniformity.scope(barrier.block) >= ir.Scope.WORKGROUP


@each_form
@parametrize_seeds(40)
def test_vulkan(project, device, seeds, early_returns):
    kernels = {seed: Kernel(seed, device.subgroup_size, early_returns) for seed in seeds}
    build(project, {seed: kernel.glsl() for seed, kernel in kernels.items()}, "comp")
    if early_returns:
        project.build("--target", "generic")
    for seed, kernel in kernels.items():
        module = project.read_output(f"{seed}.comp", "xe2")
        (actual,) = device.compute(module, np.uint32(kernel.inputs), groups=GROUPS)
        assert actual.tolist() == kernel.expected, seed
        assert_uniform("spirv", module)
        if early_returns:
            before, after = get_opcodes(project.read_output(f"{seed}.comp")), get_opcodes(module)
            assert after.count("ControlBarrier") == before.count("ControlBarrier"), seed
            assert "AtomicStore" not in after, seed


@each_form
@parametrize_seeds(6, divisor=4)
def test_opencl(project, opencl, seeds, early_returns):
    kernels = {seed: Kernel(seed, None, early_returns) for seed in seeds}
    sources = {seed: kernel.opencl() for seed, kernel in kernels.items()}
    build(project, sources, "cl", 'emit = ["spv", "ll"]')
    for seed, kernel in kernels.items():
        # This runtime's optimizer miscompiles about 1% of these kernels.
        program = opencl.load(project.read_output(f"{seed}.cl", "xe2"), "-cl-opt-disable")
        (actual,) = opencl.run(program, np.uint32(kernel.inputs), size=SIZE * GROUPS, group=SIZE)
        assert actual.tolist() == kernel.expected, seed
        assert_uniform("llvm", (project.out / f"xe2/{seed}.cl.ll").read_bytes())


@each_form
@parametrize_seeds(6, divisor=4)
def test_genisa(project, seeds, early_returns):
    kernels = {seed: Kernel(seed, None, early_returns) for seed in seeds}
    build(project, {seed: k.genisa() for seed, k in kernels.items()}, "cl", 'emit = ["ll"]')
    for seed, kernel in kernels.items():
        program = Program((project.out / f"xe2/{seed}.cl.ll").read_text())
        values = np.uint32(kernel.inputs)
        for group in range(GROUPS):
            program.run_group("k", SIZE, lambda id: [values], create_strict_models(group))  # noqa: B023
        assert values.tolist() == kernel.expected, seed


@each_form
@parametrize_seeds(10)
def test_prescan_reports_every_barrier_that_the_analysis_reports(seeds, early_returns):
    """Each barrier of a kernel is tried alone, so that some are uniform."""
    results = set()
    for seed in seeds:
        head, body = Kernel(seed, 8, early_returns).glsl().split("#define BARRIER barrier()")
        first, *pieces = body.split("BARRIER")
        for kept in range(len(pieces))[:6]:
            text = "0".join([head + first, *pieces[:kept]]) + "barrier()" + "0".join(pieces[kept:])
            plain, optimized = compile_spirv(text), compile_spirv(text, optimize=True)
            for raw in plain, optimized:
                results.add(may_diverge := barriers_may_diverge(raw))
                if not may_diverge:
                    assert_uniform("spirv", optimized)
    assert results == {False, True}


@pytest.mark.parametrize(
    ("functions", "body"),
    [
        ("void set(out uint x) { x = ID; }", "uint x; set(x); if (x > 1) barrier();"),
        ("uint g; void set() { g = 2; }", "g = 0; if (ID > 1) set(); if (g > 1) barrier();"),
        ("void sync() { barrier(); }", "sync(); if (ID > 1) sync();"),
        ("bool odd() { if (ID > 1) return true; return false; }", "if (odd()) barrier();"),
        ("", "uint a[2] = {0, 0}; a[ID & 1] = 1; if (a[0] > 0) barrier();"),
        ("", "float whole; modf(float(ID), whole); if (whole > 1) barrier();"),
        ("shared uint n;", "if (atomicAdd(n, 1) > 1) barrier();"),
        ("", "uint n = 0; do { n++; } while (n < ID); if (n > 1) barrier();"),
        ("", "for (;;) { if (ID > 1) barrier(); }"),
        ("", "switch (ID) { case 1: case 2: return; } barrier();"),
    ],
)
def test_prescan_follows_each_source_of_divergence(functions, body):
    head = "#version 450\n#define ID gl_LocalInvocationID.x\nlayout(local_size_x = 8) in;"
    text = f"{head}\n{functions}\nvoid main() {{ {body} }}"
    for optimize in False, True:
        assert barriers_may_diverge(compile_spirv(text, optimize=optimize))


def create_strict_models(group):
    def models(id, exchange):
        def barrier(site):
            assert set(exchange(site)) == {site}, "the work-items are at different barriers"

        return {
            "DCL_SystemValue": {14: group, 17: id}.__getitem__,
            "threadgroupbarrier": barrier,
            "memoryfence": lambda *flags: None,
        }

    return models
