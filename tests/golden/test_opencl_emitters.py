"""The expected OpenCL SPIR-V, and the kernel interface in zebin."""

import subprocess

import pytest

from gpubuild_plugins.emitters.opencl_spirv import translate
from gpubuild_plugins.emitters.zebin import read_sections

from support.opencl_builtins import compile_opencl

KERNELS = {
    "arithmetic": "kernel void k(global float *x) { x[get_global_id(0)] = sqrt(x[1]) * 2; }",
    "synchronization": """kernel void k(global atomic_uint *count, global uint *expected) {
        atomic_fetch_max_explicit(count, 7, memory_order_release, memory_scope_work_group);
        work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device);
        atomic_compare_exchange_weak(count, expected, 0);
    }""",
    "wide-integers": """kernel void k(global ulong *x, ulong n) {
        ulong sum = 0;
        for (ulong i = 0; i < n; i++) sum += i;
        *x = sum;
    }""",
}


@pytest.mark.parametrize("name", KERNELS)
def test_spirv(assert_matches_file, name):
    module = translate(compile_opencl(KERNELS[name], "-cl-std=CL2.0"), "vulkan1.2")
    command = ["spirv-dis", "--no-header"]
    listing = subprocess.run(command, input=module, capture_output=True, check=True).stdout
    assert_matches_file(listing.decode(), f"{name}.spvasm")


def test_zebin_kernel_interface(assert_matches_file, project):
    project.write({"a.cl": KERNELS["arithmetic"]})
    project.configure('targets = ["xe-hpg"]\nemit = ["zebin"]').build()
    metadata = read_sections(project.read_outputs()["xe-hpg/a.cl.zebin"])[b".ze_info"]
    assert_matches_file(metadata.decode(), "arithmetic.ze_info.yaml")
