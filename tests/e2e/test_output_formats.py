"""Metal, GLSL and GLSL ES output. Each one that can run here must agree with SPIR-V."""

import json
import subprocess

import numpy as np
import pytest

from support.harness import create_fragment_shader
from support.opengl import OpenGlEs

COMPUTE = """
[[vk::binding(0)]] RWStructuredBuffer<uint> inputs;
[[vk::binding(1)]] RWStructuredBuffer<uint> results;
[shader("compute")] [numthreads(8, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint steps = 0;
    for (uint n = inputs[id.x]; n != 1; steps++) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    results[id.x] = steps;
}
"""
FRAGMENT = """#version 450
layout(binding = 0) uniform sampler2D image;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
void main() { color = texture(image, uv).bgra * 2.0 + vec4(floor(gl_FragCoord.xy), 0, 1); }
"""
VERTEX = """#version 450
layout(location = 0) out vec2 uv;
void main() {
    uv = vec2(gl_VertexIndex & 2, (gl_VertexIndex << 1) & 2);
    gl_Position = vec4(uv * 2.0 - 1.0, 0, 1);
}
"""
RECOMPUTE = """
layout(set = 0, binding = 1) uniform A { float a; };
layout(set = 1, binding = 1) uniform B { float b; };
layout(set = 0, binding = 2) uniform sampler2D maps[2];
layout(set = 0, binding = 3) uniform texture2D image;
layout(set = 0, binding = 4) uniform sampler filtering;
layout(push_constant) uniform P { float p; };
"""
USES = "a + b + p + texture(maps[1], vec2(a)).x + texture(sampler2D(image, filtering), vec2(b)).x"


@pytest.fixture(scope="module")
def opengl():
    return OpenGlEs()


def test_compute_shader_agrees_between_vulkan_and_opengl_es(project, device, opengl):
    project.write({"a.slang": COMPUTE}).configure('emit = ["spv", "essl"]').build()
    inputs, results = np.array([1, 2, 3, 6, 7, 9, 27, 97], np.uint32), np.zeros(8, np.uint32)
    expected = [0, 1, 7, 8, 16, 19, 111, 118]
    assert device.compute(project.read_output("a.slang"), inputs, results)[1].tolist() == expected
    source = project.read_outputs()["generic/a.slang.essl"]
    assert opengl.compute(source, {0: inputs, 1: results})[1].tolist() == expected


def test_fragment_shader_agrees_between_vulkan_and_opengl_es(project, device, opengl):
    project.write({"a.vert": VERTEX, "a.frag": FRAGMENT}).configure(
        'emit = ["spv", "essl"]'
    ).build()
    texture = np.arange(64, dtype=np.float32).reshape(4, 4, 4)
    y, x = np.mgrid[:4, :4]
    expected = texture[..., [2, 1, 0, 3]] * 2 + np.stack([x, y, 0 * x, 0 * x + 1], -1)
    image = device.draw(project.read_output("a.vert"), project.read_output("a.frag"), texture)
    assert np.array_equal(np.reshape(image, expected.shape), expected)
    sources = (project.read_outputs()[f"generic/a.{stage}.essl"] for stage in ("vert", "frag"))
    assert np.array_equal(opengl.draw(*sources, texture, unit=0), expected)


def test_reflection_has_the_bindings_that_the_source_declares(project):
    project.write({"a.frag": create_fragment_shader(USES, RECOMPUTE)})
    project.configure('emit = ["json", "metal", "glsl"]\ndebug = "names"').build()
    outputs = {
        path.rpartition(".")[2]: data.decode() for path, data in project.read_outputs().items()
    }
    api_bindings = json.loads(project.read_outputs()["generic/a.frag.json"])["api_bindings"]
    opengl, metal = (
        {(b["set"], b["binding"], b["kind"]): b["index"] for b in api_bindings[name]}
        for name in ("glsl", "metal")
    )
    assert opengl == {
        (0, 1, "uniform_buffer"): 1, (1, 1, "uniform_buffer"): 9, (0, 2, "texture"): 2,
        (0, 3, "texture"): 4, (0, 4, "sampler"): 4,
    }  # fmt: skip
    assert "binding = 9, std140) uniform B" in outputs["glsl"]
    assert "binding = 4) uniform sampler2D combined_sampler_4" in outputs["glsl"]
    assert f"maps [[texture({metal[0, 2, 'texture']})]]" in outputs["metal"]
    assert f"image [[texture({metal[0, 3, 'texture']})]]" in outputs["metal"]
    assert f"filtering [[sampler({metal[0, 4, 'sampler']})]]" in outputs["metal"]
    assert len({index for (_, _, kind), index in metal.items() if kind == "buffer"}) == 3
    subprocess.run(
        ["glslangValidator", "-S", "frag", project.out / "generic/a.frag.glsl"], check=True
    )


@pytest.mark.parametrize(
    ("name", "version", "arguments"),
    [
        ("metal", "2.1", ["--msl", "--msl-version", "20100"]),
        ("glsl", "430", ["--version", "430"]),
        ("essl", "320", ["--es", "--version", "320"]),
    ],
)
def test_output_equals_the_spirv_cross_command(project, name, version, arguments):
    project.write({"a.frag": FRAGMENT}).configure(f"""
        emit = ["spv", "{name}"]
        debug = "names"
        emitters.{name}.version = "{version}"
    """).build()
    expected = subprocess.check_output(
        ["spirv-cross", project.out / "generic/a.frag.spv", *arguments]
    )
    assert project.read_outputs()[f"generic/a.frag.{name}"] == expected


def test_format_that_cannot_express_a_shader_fails_alone(project):
    geometry = (
        "layout(points) in; layout(points, max_vertices = 1) out; void main() { EmitVertex(); }"
    )
    project.write({"a.geom": f"#version 450\n{geometry}"}).configure('emit = ["metal", "glsl"]')
    result = project.build(status=1)
    assert "cannot express a geometry shader in Metal" in result.stderr
    assert result.written == ["generic/a.geom.glsl"]


def test_missing_library_is_explained(project):
    project.write({"a.frag": FRAGMENT}).configure('emit = ["spv", "metal"]')
    project.env["GPUBUILD_SPIRV_CROSS"] = "absent.so"
    assert "libspirv-cross-c-shared0" in project.run("doctor", status=1).stdout
    assert project.build(status=1).written == ["generic/a.frag.spv"]
