"""Compiles and compares two versions of a shader that differ as a pass would make them."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gpubuild.difftest.device_worker import DeviceWorker
from gpubuild.difftest.messages import Comparison, Options
from gpubuild.registry.components import PluginSet

COMPUTE = """#version 450
layout(local_size_x = 8) in;
layout(binding = 0) readonly buffer In { float x[]; };
layout(binding = 1) buffer Out { float y[]; };
layout(push_constant) uniform Push { int n; float f; };
layout(constant_id = 3) const int K = 2;
shared float tile[8];
%s
void main() {
    uint l = gl_LocalInvocationIndex;
    uint i = l + 8u * (gl_WorkGroupID.x + gl_NumWorkGroups.x * (gl_WorkGroupID.y
        + gl_NumWorkGroups.y * gl_WorkGroupID.z));
    %s
}"""
FRAGMENT = """#version 450
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
%s
void main() { %s }"""
VERTEX = """#version 450
layout(location = 0) in vec3 position;
layout(location = 1) in ivec2 ids;
layout(location = 1) out Block { mat2 m; flat int id; } block;
%s
void main() {
    gl_Position = vec4(position, 1); block.m = mat2(position.x); block.id = ids.y;
    %s
}"""
TEMPLATES = {"comp": COMPUTE, "frag": FRAGMENT, "vert": VERTEX}
TENSOR = """layout(binding = 2) uniform Shape {
    uint count, size0, size1, shift, stride0, stride1, stride2, out0, out1, out2, offset;
};"""
# Only a few combinations of the counts keep the addresses in bounds and the stores apart.
STRIDED_COPY = """if (i >= count) return;
    uint i2 = i >> shift, i1 = (i - i2 * size0 * size1) / size0, i0 = i - (i2 * size1 + i1) * size0;
    y[offset + i2 * out2 + i1 * out1 + i0 * out0] = x[i2 * stride2 + {} + i0 * stride0];"""


def compile_pair(stage, declarations, body, *versions):
    modules = []
    with tempfile.TemporaryDirectory() as directory:
        for version in versions:
            source = Path(directory, f"a.{stage}")
            source.write_text(TEMPLATES[stage] % (declarations, body.format(version)))
            modules.append(subprocess.check_output(["glslc", source, "-o", "-"]))
    return modules


@cache
def get_worker():
    return DeviceWorker(PluginSet([], {}, {}), Options(seed_count=48, timeout=600))


def compare_pair(*pair, tolerance=0.0):
    return get_worker().compare(Comparison("spirv", *compile_pair(*pair), tolerance))
