"""The comparison behind `check`, on pairs of shaders that differ as a pass would make them."""

import os
import subprocess
import sys

import numpy as np
import pytest
import vulkan
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.difftest import runner
from gpubuild.difftest.device_worker import DeviceWorker
from gpubuild.difftest.errors import DeviceLostError
from gpubuild.difftest.messages import Comparison, ComparisonResult, Options, Outcome
from gpubuild.difftest.outputs import Output, find_mismatches
from gpubuild.registry.components import PluginSet

from support.shader_pairs import STRIDED_COPY, TENSOR, compare_pair, compile_pair

SHADOW = """layout(binding = 0) uniform texture2D t; layout(binding = 1) uniform sampler s;
float compare(texture2D t, sampler s, float z) {
    return texture(sampler2DShadow(t, s), vec3(uv, z));
}"""
# The stage, declarations, a body with {} for the part that differs, and that part's two versions.
DIFFERENT = {
    "NaN": ("comp", "", "y[i] = {} ? 1.0 : 2.0;", "x[i] >= f", "!(x[i] < f)", "y["),
    "negative integer": ("comp", "", "y[i] = {};", "n / 4", "n >> 2", "y["),
    "extreme float": ("comp", "", "y[i] = {};", "x[i]", "isinf(x[i]) ? 0.0 : x[i]", "inf"),
    "integer boundary": ("comp", "", "y[i] = n {} 73561 ? 1.0 : 2.0;", ">", ">=", "y["),
    "float boundary": ("frag", "", "color = vec4(uv.x {} 17.25);", ">", ">=", "color"),
    "specialization": ("comp", "", "y[i] = x[i] * {};", "K", "2", "K = 3"),
    "frozen bound": (
        "comp",
        "layout(constant_id = 4) const uint N = 256;",
        "if (i < {}) y[i] = f;",
        "N",
        "256u",
        "N = ",
    ),
    "packed index": (
        "comp",
        "layout(binding = 2) readonly buffer Ids { uint ids[]; };",
        "y[i] = x[(ids[i] & 0xFFFFu) + 4u * (ids[i] >> {})];",
        "16",
        "17",
        "y[",
    ),
    "specialized switch": (
        "comp",
        "",
        "y[i] = 1.0; switch (K) {{ case 513: y[i] = {}; }}",
        "2.0",
        "3.0",
        "K = 513",
    ),
    "third dimension": ("comp", "", "y[i] = {};", "gl_WorkGroupID.z + 1u", "1u", "y["),
    "lost length check": (
        "comp",
        "",
        "if ({}) y[i] = 1.0;",
        "i < y.length()",
        "true",
        "out of bounds",
    ),
    "distant write": ("comp", "", "y[i] = 1.0; {}", "", "y[i + 9999999u] = 1.0;", "out of bounds"),
    "lost barrier": (
        "comp",
        "",
        "barrier(); tile[l] = x[i]; {} y[i] = tile[7u - l];",
        "barrier();",
        "",
        "'tile'",
    ),
    "divergent barrier": (
        "comp",
        "",
        "y[i] = 1.0; if ({}) barrier();",
        "n > 0",
        "l < 4u",
        "only some invocations",
    ),
    "endless loop": (
        "comp",
        "",
        "y[i] = 1.0; for (int k = 0; k < 4; k += {}) y[i] += f;",
        "1",
        "0",
        "iterations",
    ),
    "depth reference": (
        "frag",
        SHADOW,
        "color = vec4(compare(t, s, {} * uv.x));",
        ".375",
        ".875",
        "color",
    ),
    "composite inputs": (
        "frag",
        "layout(location = 1) in Block { vec3 v; mat2 m; } block;"
        "layout(location = 4) in float a[2];",
        "color = vec4(block.v, a[1] + block.m[{}].y);",
        "0",
        "1",
        "color",
    ),
    "sampler index": (
        "frag",
        "layout(binding = 0) uniform texture2D t; layout(binding = 1) uniform sampler s[2];",
        "color = texture(sampler2D(t, s[{}]), uv);",
        "0",
        "1",
        "color",
    ),
    "lost zero": (
        "frag",
        "",
        "float v{}; if (uv.x > 0.5) v = 0.0; color = vec4(uv, v, 1);",
        " = 0.0",
        "",
        "color",
    ),
    "lost array initialization": (
        "comp",
        "",
        "float a[K]; for (int k = {}; k < K; k++) a[k] = 0.0; a[l % K] += f; y[i] = a[0];",
        "0",
        "1",
        "y[",
    ),
    "lost workgroup store": (
        "comp",
        "",
        "{} barrier(); y[i] = 1.0 + tile[7u - l];",
        "tile[l] = 0.0;",
        "",
        "y[",
    ),
    "sample index": (
        "frag",
        "layout(binding = 0) uniform sampler2DMS t;",
        "color = texelFetch(t, ivec2(gl_FragCoord), {});",
        "1",
        "2",
        "color",
    ),
    "multisample texel": (
        "frag",
        "layout(binding = 0) uniform sampler2DMS t;",
        "color = texelFetch(t, ivec2({}), 1);",
        "1",
        "2",
        "color",
    ),
    "vertex position": ("vert", "", "gl_Position.w = {};", "1.0", "2.0", "Position"),
    "vertex varying": (
        "vert",
        "",
        "block.id += {};",
        "gl_InstanceIndex",
        "0",
        "block.id (location 3)",
    ),
    "stride": ("comp", TENSOR, STRIDED_COPY, "i1 * stride1", "min(i1, 2u) * stride1", "y["),
    "float with the bits of an integer": (
        "comp",
        "",
        "uint k = floatBitsToUint(f); y[i] = k < l ? x[{}] : 0.0;",
        "l - k",
        "l",
        "y[",
    ),
    "beside uninitialized workgroup memory": (
        "comp",
        "",
        "if (l < 4u) tile[l] = {}; barrier(); y[i] = tile[7u - l];",
        "x[i]",
        "f",
        "y[4]",
    ),
    "beside an undefined value": (
        "comp",
        "",
        "y[i] = l > 0u ? {} : log(-abs(f));",
        "x[i]",
        "f",
        "y[",
    ),
}
SAME = {
    "root of a negative": ("comp", "", "y[i] = sqrt({});", "x[i]", "x[i] < 0.0 ? 0.0 : x[i]"),
    "division by zero": ("comp", "", "y[i] = 9u / {};", "uint(n)", "max(uint(n), 1u)"),
    "wide shift": ("comp", "", "y[i] = 1u << {};", "uint(n)", "min(uint(n), 31u)"),
    "uninitialized": (
        "frag",
        "",
        "float v{}; if (uv.x > 0.5) v = uv.y; color = vec4(v);",
        "",
        " = 7.0",
    ),
    "out of bounds": (
        "comp",
        "",
        "float a[4] = float[](1, 2, 3, f); y[i] = a[{}];",
        "n",
        "clamp(n, 0, 3)",
    ),
    "uninitialized workgroup memory": (
        "comp",
        "struct Row { vec2 v[3]; uint n; }; shared Row rows[K * 4];",
        "if (l < 4u) rows[l].v[2].y = f; {} barrier(); y[i] = rows[7u - l].v[2].y;",
        "",
        "else rows[l].v[2].y = 7.0;",
    ),
    "redundant barrier": (
        "comp",
        "",
        "tile[l] = x[i]; barrier(); {} y[i] = tile[7u - l];",
        "barrier();",
        "",
    ),
    "endless original": (
        "frag",
        "layout(push_constant) uniform Push { float step; };",
        "color = vec4(0); for (float a = 0.0; a < 1.0; a += step) color += {};",
        "a + uv.x",
        "uv.x + a",
    ),
    "added buffer": (
        "comp",
        "layout(set = 3, binding = 31) buffer Log { uint counts[]; };",
        "y[i] = x[i]; {}",
        "",
        "atomicAdd(counts[2], 1u);",
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_wrong_edit_is_detected(name):
    *pair, expected_detail = DIFFERENT[name]
    result = compare_pair(*pair)
    assert result.outcome is Outcome.DIFFERENT, result
    assert expected_detail in result.detail


@pytest.mark.parametrize("name", SAME)
def test_edit_that_preserves_defined_results_is_the_same(name):
    result = compare_pair(*SAME[name])
    assert result.outcome is Outcome.SAME, result


def test_original_with_a_divergent_barrier_is_not_run():
    result = compare_pair("comp", "", "if (l < 4u) barrier(); y[i] = {};", "1.0", "2.0")
    assert result.outcome is Outcome.NOT_RUN
    assert "only some invocations" in result.detail


@pytest.mark.parametrize(
    "format", ["rgba8", "rgba16_snorm", "rgba16f", "rgb10_a2", "r11f_g11f_b10f"]
)
def test_tolerance_applies_to_image_formats(format):
    image = f"layout(binding = 2, {format}) uniform writeonly image2D image;"
    body = "imageStore(image, ivec2(i, 0), vec4(vec3(x[i] * {}), 1));"
    assert (
        compare_pair("comp", image, body, "0.5", "0.5005", tolerance=0.002).outcome is Outcome.SAME
    )
    assert (
        compare_pair("comp", image, body, "0.5", "0.7", tolerance=0.002).outcome
        is Outcome.DIFFERENT
    )


def test_device_limit_is_respected():
    result = compare_pair(
        "comp", "shared float big[1 << 20];", "big[l] = {}; y[i] = big[0];", "f", "f"
    )
    assert result.outcome is Outcome.NOT_RUN
    assert "maxComputeSharedMemorySize" in result.detail


def test_subgroup_size_constant_gets_the_size_of_the_device():
    declarations = "layout(constant_id = 4) const uint SUBGROUP_SIZE = 1000;"
    body = "y[i] = SUBGROUP_SIZE > 128u || SUBGROUP_SIZE < 4u ? 1.0 : {};"
    assert "SUBGROUP_SIZE = " in compare_pair("comp", declarations, body, "2.0", "3.0").detail


def test_lost_device_is_reported(monkeypatch):
    def wait_for_fences(*arguments):
        raise vulkan.VkErrorDeviceLost

    worker = DeviceWorker(PluginSet([], {}, {}), Options())
    monkeypatch.setattr(vulkan, "vkWaitForFences", wait_for_fences)
    with pytest.raises(DeviceLostError):
        worker.compare(Comparison("spirv", *compile_pair("comp", "", "y[i] = {};", "f", "1.0")))


@pytest.mark.parametrize(
    ("slow_pairs", "expected_outcome"),
    [
        ({"old new"}, Outcome.NOT_RUN),
        ({"old new", "new new"}, Outcome.DIFFERENT),
        ({"old new", "new new", "old old"}, Outcome.NOT_RUN),
    ],
)
def test_timeout_is_attributed_only_to_a_slow_module(monkeypatch, slow_pairs, expected_outcome):
    class Worker:
        def send(self, request):
            self.pair = b" ".join(request[2][1:3]).decode()

        def receive(self, timeout):
            if self.pair in slow_pairs:
                raise TimeoutError
            return ComparisonResult(Outcome.SAME)

        def close(self):
            pass

    monkeypatch.setattr(runner, "ChildProcess", lambda *arguments, **options: Worker())
    differential_runner = runner.DifferentialRunner(PluginSet([], {}, {}), {}, Options())
    result = differential_runner.compare(Comparison("spirv", b"old", b"new"))
    assert result.outcome is expected_outcome


def test_validation_layer_reports_no_error(tmp_path):
    names = ["lost barrier", "depth reference", "sample index", "vertex varying", "stride"]
    names += (
        "composite inputs",
        "beside uninitialized workgroup memory",
        "lost array initialization",
    )
    for index, name in enumerate(names):
        for side, module in enumerate(compile_pair(*DIFFERENT[name][:-1])):
            (tmp_path / f"{index}-{side}.spv").write_bytes(module)
    script = """if True:
        import pathlib
        from gpubuild.difftest.device_worker import *
        worker = DeviceWorker(PluginSet([], {}, {}), Options(timeout=600))
        modules = [path.read_bytes() for path in sorted(pathlib.Path().glob("*.spv"))]
        for pair in zip(modules[::2], modules[1::2]):
            print(worker.compare(Comparison("spirv", *pair)).outcome)
        print("VkLayer_khronos_validation" in open("/proc/self/maps").read())
    """
    environment = os.environ | {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert output.decode().splitlines() == ["different"] * len(names) + ["True"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(width=32), min_size=1), st.floats(0, 1))
def test_outputs_match_themselves(numbers, tolerance):
    outputs = {"a[{}]": Output(np.float32(numbers))}
    with np.errstate(all="ignore"):
        assert not find_mismatches(outputs, outputs, tolerance)
