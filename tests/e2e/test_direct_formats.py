"""DXIL, which must equal DXC's own, and WGSL, which must agree with SPIR-V when it runs."""

import json

import numpy as np
import pytest
import wgpu

from gpubuild_plugins.toolchain.dxc_library import load_library

from support.harness import create_fragment_shader, create_scaling_plugin

HLSL = """#include "gain.hlsli"
cbuffer Frame : register(b1, space2) { float exposure; };
Texture2D image : register(t0);
SamplerState filtering : register(s0);
float4 main(float2 uv : UV) : SV_Target { return image.Sample(filtering, uv) * exposure * GAIN; }
"""
SLANG = {
    "count_steps.slang": """[[vk::binding(0)]] RWStructuredBuffer<uint> values;
    [shader("compute")] [numthreads(8, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
        uint steps = 0;
        for (uint n = values[id.x]; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        values[id.x] = steps;
    }""",
    "cover.slang": """[shader("vertex")] float4 main(uint i : SV_VertexID) : SV_Position {
        return float4(float2(i & 2, (i << 1) & 2) * 2 - 1, 0, 1);
    }""",
    "shade.slang": """[shader("fragment")] float4 main(float4 position : SV_Position) : SV_Target {
        return float4(floor(position.xy), floor(position.x) * 3 + floor(position.y), 1);
    }""",
}


@pytest.fixture(scope="module")
def webgpu():
    adapters = wgpu.gpu.enumerate_adapters_sync()
    return next(a for a in adapters if a.info["backend_type"] == "Vulkan").request_device_sync()


def get_api_bindings(project, name, format):
    document = json.loads(project.read_outputs()[f"generic/{name}.json"])
    return document["api_bindings"][format]


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ("", ["-T", "ps_6_5"]),
        (
            'shader_model = "6.0"\noptimize = "none"\nemitters.dxil.args = ["-Qstrip_reflect"]',
            ["-T", "ps_6_0", "-Od", "-Qstrip_reflect"],
        ),
    ],
)
def test_dxil_from_hlsl_equals_dxc_output(project, settings, arguments):
    project.write({"aPS.hlsl": HLSL, "gain.hlsli": "#define GAIN SCALE"}).configure(f"""
emit = ["spv", "dxil", "json"]
defines.SCALE = 2
args = ["-fvk-s-shift", "8", "all"]
{settings}""")
    diagnostics = project.build().diagnostics
    arguments = ["aPS.hlsl", "-DSCALE=2", *arguments]
    expected = load_library().run(HLSL, arguments, lambda _: "#define GAIN SCALE").output
    assert project.read_outputs()["generic/aPS.hlsl.dxil"] == expected
    is_signed = any(expected[4:20])
    assert ["is unsigned" in d["message"] for d in diagnostics] == [True] * (not is_signed)
    registers = get_api_bindings(project, "aPS.hlsl", "dxil")
    assert sorted((r["kind"], r["index"], r["space"]) for r in registers) == [
        ("b", 1, 2), ("s", 0, 0), ("t", 0, 0),
    ]  # fmt: skip


def test_dxil_does_not_need_spirv(project):
    text = (
        "float4 main(float4 color : COLOR) : SV_Target { return EvaluateAttributeCentroid(color); }"
    )
    project.write({"aPS.hlsl": text}).configure('emit = ["dxil"]')
    assert project.build().written == ["generic/aPS.hlsl.dxil"]
    project.configure('emit = ["dxil", "spv"]')
    assert "EvaluateAttributeCentroid" in project.build(status=1).stderr


def test_dxil_from_glsl_has_the_passes_and_the_bindings(project):
    declarations = """
        layout(set = 1, binding = 3) uniform sampler2D image;
        layout(set = 0, binding = 0) uniform Frame { float exposure; };
        layout(push_constant) uniform Draw { float gain; };"""
    source = create_fragment_shader("texture(image, vec2(exposure, gain)).x", declarations)
    project.write({"a.frag": source, "mine.py": create_scaling_plugin(7.0)}).configure("""
        emit = ["dxil", "json"]
        plugins = ["mine.py"]
        passes.mine.enabled = true
    """).build()
    disassembly = load_library().disassemble(project.read_outputs()["generic/a.frag.dxil"])
    assert "7.000000e+00" in disassembly
    assert {
        (r["kind"], r["index"], r["space"]): (r["set"], r["binding"])
        for r in get_api_bindings(project, "a.frag", "dxil")
    } == {("b", 0, 0): (0, 0), ("b", 1, 0): (None, None), ("t", 3, 1): (1, 3), ("s", 3, 1): (1, 3)}


def test_wgsl_agrees_with_spirv(project, device, webgpu):
    project.write(SLANG).configure('emit = ["spv", "wgsl"]').build()

    def load_stage(name):
        code = project.read_outputs()[f"generic/{name}.slang.wgsl"].decode()
        return {"module": webgpu.create_shader_module(code=code), "entry_point": "main"}

    inputs, expected = np.array([1, 2, 3, 6, 7, 9, 27, 97], "u4"), [0, 1, 7, 8, 16, 19, 111, 118]
    buffer = webgpu.create_buffer_with_data(data=inputs, usage="STORAGE|COPY_SRC")
    pipeline = webgpu.create_compute_pipeline(layout="auto", compute=load_stage("count_steps"))
    entries = [{"binding": 0, "resource": {"buffer": buffer}}]
    group = webgpu.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = webgpu.create_command_encoder()
    compute_pass = encoder.begin_compute_pass()
    compute_pass.set_pipeline(pipeline)
    compute_pass.set_bind_group(0, group)
    compute_pass.dispatch_workgroups(1)
    compute_pass.end()

    size, format = (4, 4, 1), "rgba32float"
    target = webgpu.create_texture(size=size, format=format, usage="RENDER_ATTACHMENT|COPY_SRC")
    attachment = {"view": target.create_view(), "load_op": "clear", "store_op": "store"}
    fragment = load_stage("shade") | {"targets": [{"format": format}]}
    pipeline = webgpu.create_render_pipeline(
        layout="auto", vertex=load_stage("cover"), fragment=fragment
    )
    render_pass = encoder.begin_render_pass(color_attachments=[attachment])
    render_pass.set_pipeline(pipeline)
    render_pass.draw(3)
    render_pass.end()
    webgpu.queue.submit([encoder.finish()])

    assert np.frombuffer(webgpu.queue.read_buffer(buffer), "u4").tolist() == expected
    assert device.compute(project.read_output("count_steps.slang"), inputs)[0].tolist() == expected
    y, x = np.mgrid[:4, :4]
    expected_image = np.stack([x, y, 3 * x + y, 0 * x + 1], -1).ravel().tolist()
    pixels = webgpu.queue.read_texture({"texture": target}, {"bytes_per_row": 64}, size)
    assert np.frombuffer(pixels, "f4").tolist() == expected_image
    modules = project.read_output("cover.slang"), project.read_output("shade.slang")
    assert np.ravel(device.draw(*modules, np.zeros((4, 4, 4), "f4"))).tolist() == expected_image


def test_wgsl_bindings_follow_shifts_and_unsupported_shaders_fail_alone(project):
    textured = """Texture2D image : register(t0); SamplerState filtering : register(s0);
    [shader("fragment")] float4 main() : SV_Target { return image.Sample(filtering, 0); }"""
    push_constants = """[[vk::push_constant]] ConstantBuffer<float4> color;
    [shader("fragment")] float4 main() : SV_Target { return color; }"""
    project.write({
        "shifted.slang": textured, "overlap.slang": textured, "push.slang": push_constants,
        "ray.slang": '[shader("raygeneration")] void main() {}',
    }).configure("""
        emit = ["wgsl", "json"]
        override = [{ files = ["shifted.slang"], args = ["-fvk-s-shift", "8", "all"] }]
    """)  # fmt: skip
    result = project.build(status=1)
    assert [path for path in result.written if "wgsl" in path] == ["generic/shifted.slang.wgsl"]
    assert len(result.written) == 5
    for cause in "which WGSL forbids", "WGSL has no push constants", "WGSL has no raygen stage":
        assert cause in result.stderr
    bindings = get_api_bindings(project, "shifted.slang", "wgsl")
    assert [(b["name"], b["kind"], b["index"]) for b in bindings] == [
        ("image", "texture", 0), ("filtering", "sampler", 8),
    ]  # fmt: skip
