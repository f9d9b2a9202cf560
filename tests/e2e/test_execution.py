"""Built shaders run on a real driver, and compute what NumPy computes."""

import shutil

import numpy as np
import pytest

from support.harness import REPOSITORY, create_plugin
from support.shaders import get_opcodes

TRIG = "passes.trig-range-reduction.enabled = true\n"
PIPELINES = {
    "plain": "",
    "passes": TRIG + "passes.round-trip.enabled = true",
    "unoptimized": TRIG + 'passes.round-trip.enabled = true\noptimize = "none"\ndebug = "source"',
}
BUFFERS = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : enable
layout(local_size_x = 64) in;
layout(binding = 0) buffer In { float x[]; };
layout(binding = 1) buffer Out { vec4 y[]; };
"""
WAVES = (
    BUFFERS
    + """void main() {
    uint i = gl_GlobalInvocationID.x;
    y[i] = vec4(sin(x[i]), cos(x[i]), sin(vec2(x[i], -x[i])));
}"""
)
# Outputs the arguments of sin and cos, since an accurate driver would hide a wrong reduction.
REVEAL = create_plugin(
    """
    for call in function.find(ir.gpu.Sin, ir.gpu.Cos):
        call.replace_uses(call.x)
        call.erase()
    """,
    name="a-reveal",
    fields='after = ("trig-range-reduction",)',
)
for_each_pipeline = pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def run_waves(device, module, x):
    x = np.asarray(x, np.float32)
    return device.compute(module, x, np.zeros((len(x), 4), np.float32), groups=len(x) // 64)[1]


def build_post_effects(project, settings):
    shutil.copytree(REPOSITORY / "examples/renderer/shaders/post", project.root, dirs_exist_ok=True)
    project.configure(settings).build()


@for_each_pipeline
def test_compute_with_barriers(project, device, random, pipeline):
    build_post_effects(project, pipeline)
    pixels = random.random((256, 4), np.float32)
    module = project.read_output("exposure.comp")
    means = device.compute(module, pixels, np.zeros(4, np.float32), groups=4)[1]
    expected = (pixels[:, :3] @ [0.2126, 0.7152, 0.0722]).reshape(4, 64).mean(axis=1)
    np.testing.assert_allclose(means, expected, rtol=1e-5)


@for_each_pipeline
def test_textured_draw(project, device, random, pipeline):
    ripple = """#version 450
    layout(binding = 0) uniform sampler2D image;
    layout(location = 0) in vec2 uv;
    layout(location = 0) out vec4 color;
    void main() { color = cos(texture(image, vec2(1.0 - uv.x, uv.y))); }"""
    build_post_effects(project.write({"ripple.frag": ripple}), pipeline)
    texture = 9 * random.random((8, 16, 4), np.float32)
    vertex = project.read_output("fullscreen.vert")
    image = device.draw(vertex, project.read_output("ripple.frag"), texture)
    np.testing.assert_allclose(image, np.cos(texture[:, ::-1]), atol=1e-3)
    image = device.draw(vertex, project.read_output("tonemap.frag"), texture)
    expected = (texture / (1 + texture)) ** (1 / 2.2)
    np.testing.assert_allclose(image[..., :3], expected[..., :3], atol=1e-4)


@pytest.mark.parametrize("optimize", ["performance", "none"])
def test_trig_arguments_are_reduced_accurately(project, device, random, optimize):
    project.write({"a.comp": WAVES, "reveal.py": REVEAL})
    settings = f'optimize = "{optimize}"\nplugins = ["reveal.py"]\npasses.a-reveal.enabled = true\n'
    project.configure(settings + TRIG).build()
    x = np.float32(random.uniform(-1, 1, 4096) * 10 ** random.uniform(-2, 6, 4096))
    reduced = np.float64(run_waves(device, project.read_output("a.comp"), x))
    assert np.abs(reduced).max() < np.pi + 0.1
    error = np.angle(np.exp(1j * reduced) / np.exp(1j * np.float64(x)[:, None] * [1, 1, 1, -1]))
    assert np.abs(error).max() < 4e-7


def test_trig_results_match_numpy(project, device, random):
    project.write({"a.comp": WAVES}).configure(TRIG).build()
    x = np.float64(np.float32(random.uniform(-1e6, 1e6, 1024)))
    expected = np.stack([np.sin(x), np.cos(x), np.sin(x), -np.sin(x)], axis=1)
    np.testing.assert_allclose(
        run_waves(device, project.read_output("a.comp"), x), expected, atol=1e-3
    )


@pytest.mark.parametrize(
    ("angle", "is_reduced"),
    [
        ("clamp(x[0], -3.0, 3.0)", False),
        ("fract(x[0]) * 3.14159", False),
        ("atan(x[0], x[1])", False),
        ("fract(x[0]) * 6.28", True),
        ("min(x[0], 1.0)", True),
        ("clamp(x[0], x[1], 1.0)", True),
        ("float16_t(x[0])", True),
    ],
)
def test_trig_skips_only_angles_with_a_small_range(project, angle, is_reduced):
    project.write({"a.comp": BUFFERS + f"void main() {{\n x[0] = sin({angle}); }}"})
    (remark,) = project.configure(TRIG).build().diagnostics
    assert (remark["severity"], remark["pass"]) == ("remark", "trig-range-reduction")
    assert (remark["file"], remark["line"]) == ("a.comp", 7)
    assert remark["message"].startswith("reduced") == is_reduced
    assert ("FSub" in get_opcodes(project.read_output("a.comp"))) == is_reduced


def test_example_pass_clamps_the_pow_base(project, device):
    shutil.copy(REPOSITORY / "examples/clamp-pow-base/clamp_pow_base.py", project.root)
    project.write({"a.comp": BUFFERS + "void main() { uint i = gl_LocalInvocationID.x;"
                   "y[i] = pow(vec4(x[i]), vec4(1.5)); }"})  # fmt: skip
    project.configure("""
        plugins = ["clamp_pow_base.py"]
        passes.clamp-pow-base = { enabled = true, floor = 0.25 }
    """).build()
    x = np.linspace(-1, 3, 64)
    actual = run_waves(device, project.read_output("a.comp"), x)[:, 0]
    np.testing.assert_allclose(actual, np.maximum(x, 0.25) ** 1.5, rtol=1e-4)
