"""The IR that each pass of docs/engine-passes.md produces."""

import pytest

from gpubuild_plugins.passes.detect_nan import DetectNan
from gpubuild_plugins.passes.freeze_specialization import FreezeSpecialization
from gpubuild_plugins.passes.remap_bindings import RemapBindings
from gpubuild_plugins.passes.zero_initialize import ZeroInitialize

SHADER = """#version 450
layout(local_size_x = 4) in;
layout(constant_id = 0) const uint N = 2;
layout(set = 1, binding = 2) buffer Data { float data[]; };
shared float tile[N * 4];
void main() {
    float x;
    if (N > 2) x = sqrt(tile[gl_LocalInvocationIndex]);
    data[0] = x;
}
"""
PASSES = [
    DetectNan(capacity=4),
    FreezeSpecialization({"N": 3}),
    RemapBindings(set_stride=10),
    ZeroInitialize(),
]


@pytest.mark.parametrize("shader_pass", PASSES, ids=lambda shader_pass: shader_pass.name)
def test_output(run_passes, shader_pass):
    run_passes(SHADER, shader_pass, name="a.comp").assert_as_expected()
