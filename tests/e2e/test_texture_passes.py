"""gate-similar-samples and gather-offsets, run on a Vulkan device."""

import numpy as np
import pytest

from gpubuild.difftest.devices.workload import Binding, Descriptor, Draw, Texture, Workload

from support.device import create_sampled_binding, create_storage_binding
from support.harness import REPOSITORY, create_plugin
from support.shaders import get_statements

SIDE = 128
FRAGMENT = """#version 450
layout(binding = 0) uniform sampler2D scene;
layout(binding = 1) uniform sampler2D motions;
layout(binding = 2) buffer Counts { uint counts[]; };
layout(push_constant) uniform Push { vec2 texel; int taps; };
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
void main() {
    vec2 motion = texelFetch(motions, ivec2(gl_FragCoord.xy), 0).xy;
    uint pixel = uint(gl_FragCoord.y) * 128u + uint(gl_FragCoord.x);
    counts[pixel] = 0u;
    color = vec4(0.0);
%s
}"""
TAP = "color += texture(scene, %s) * %s;\n"
BLURS = {
    "by hand": "".join(TAP % (f"uv + motion * {k / 4}", 0.1 + k / 7) for k in range(6)),
    "no center": "".join(TAP % (f"uv + motion * {k - 2.5}", 0.3) for k in range(6)),
    "biased": "".join(TAP % (f"uv + ((motion + 0.5) * 2.0 - 1.0) * {k}.0", 1) for k in range(5)),
    "loop": "for (int k = 0; k < 8; ++k)" + TAP % ("uv + motion * (k / 7.0 - 0.5)", "(k + 1)"),
    "center and loop": TAP % ("uv", 2)
    + "for (int k = 1; k < taps; ++k)"
    + TAP % ("fma(motion, vec2(k), uv)", 1),
    "stepped": "vec2 p = uv; for (int k = 0; k < 8; ++k, p += motion / 8.0)" + TAP % ("p", 0.125),
    "clamped": "".join(TAP % (f"clamp(uv - motion * {k}.0, 0.01, 0.99)", 1) for k in range(5)),
    "explicit level": "".join(
        f"color += textureLod(scene, uv + motion * {k}.0, 1.5);" for k in range(5)
    ),
    "store and discard between": "".join(
        TAP % (f"uv + motion * {k}.0", 1)
        + "counts[pixel + 16384u] += 1u; if (uv.y > 0.75) discard;"
        for k in range(5)
    ),
}
# Makes each sample increment the word that the shader zeroes.
COUNT = create_plugin(
    """
    zeroing = function.find("store")[0] if function.find(ir.gpu.Sample) else None
    for sample in function.find(ir.gpu.Sample):
        at = ir.Builder.before(sample)
        at.store(at.add(at.load(zeroing.operands[1]), 1), zeroing.operands[1])
    """,
    name="count",
    fields='after = ("gate-similar-samples",)',
)
TARGETS = """targets = ["xe2", "plain"]
[target.xe2]
passes.gate-similar-samples.enabled = true
[target.plain]
extends = "xe2"
passes = { gate-similar-samples.enabled = false, gather-offsets.enabled = false }
"""


def build(project, fragment, settings=""):
    vertex = (REPOSITORY / "examples/renderer/shaders/post/fullscreen.vert").read_text()
    project.write({"a.vert": vertex, "a.frag": fragment}).configure(settings + "\n" + TARGETS)
    return [d["message"] for d in project.build().diagnostics]


def draw(project, device, target, bindings, size=(SIDE, SIDE)):
    push = np.float32([1 / SIDE] * 2).tobytes() + np.int32([6, 0]).tobytes()
    workload = Workload(bindings, Draw(project.read_output("a.vert", target), *size), push)
    return device.run(project.read_output("a.frag", target), workload)


def create_bindings(moving):
    """The mip levels are unrelated, so that a wrong level of detail changes the image."""
    random = np.random.default_rng(0)
    levels = [random.random((256 >> n, 256 >> n, 4), np.float32) for n in range(9)]
    motions = np.float32(random.normal(0, 0.02, (SIDE, SIDE, 4)) * moving[..., None])
    resources = (
        create_sampled_binding(*levels, is_linear=True),
        create_sampled_binding(motions),
        create_storage_binding(np.zeros(2 * SIDE**2, "u4")),
    )
    return {(0, n): resource for n, resource in enumerate(resources)}


@pytest.mark.parametrize("blur", BLURS)
def test_gating_keeps_every_bit_and_halves_the_samples(project, device, blur):
    project.write({"count.py": COUNT})
    remarks = build(
        project, FRAGMENT % BLURS[blur], 'plugins = ["count.py"]\npasses.count.enabled = true'
    )
    assert remarks
    assert all(remark.startswith("skips") for remark in remarks)
    speckled = np.random.default_rng(1).random((SIDE, SIDE)) < 0.15  # so it varies inside quads
    patch = np.zeros((SIDE, SIDE), bool)
    patch[31:72, 33:73] = True  # a tenth of the frame
    for moving in speckled, patch:
        gated, plain = (
            draw(project, device, target, create_bindings(moving)) for target in ("xe2", "plain")
        )
        assert gated[0].tobytes() == plain[0].tobytes()
        (samples, stores), (all_samples, all_stores) = (
            r[0, 2, 0].reshape(2, -1) for r in (gated, plain)
        )
        assert (stores == all_stores).all()
    assert samples.sum() <= all_samples.sum() / 2


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (TAP % ("uv", 1) + TAP % ("uv + vec2(0.01, 0.0)", 1), "never repeats"),
        (TAP % ("uv", 1) + TAP % ("uv + texel * 2.0", 1), "whole draw"),
        ("for (int k = 0; k < 5; ++k)" + TAP % ("uv + texel * k", 1), "whole draw"),
        (
            "for (int k = 0; k < int(motion.x); ++k)" + TAP % ("uv + motion * k", 1),
            "only some pixels",
        ),
        (
            "if (uv.x > 0.5) {" + TAP % ("uv", 1) + TAP % ("uv + motion", 1) + "}",
            "only some pixels",
        ),
        (TAP % ("uv", 1) + TAP % ("uv + (2.0 + fract(uv * 99.0)) * texel", 1), "seldom"),
        (TAP % ("uv", 1) + TAP % ("uv * 4.0", 1), None),
        (TAP % ("uv", 1) + TAP % ("motion", 1), None),
        (TAP % ("uv", 1) + "color += texture(motions, uv + motion);", None),
        (TAP % ("uv", 1) + "color += textureOffset(scene, uv + motion, ivec2(1));", None),
    ],
)
def test_unprofitable_taps_are_not_gated(project, code, reason):
    remarks = build(project, FRAGMENT % code)
    assert [reason in remark for remark in remarks] == [True] * bool(reason)
    assert project.read_output("a.frag", "xe2") == project.read_output("a.frag", "plain")


def test_gating_in_a_helper_without_the_optimizer(project, device):
    text = (FRAGMENT % "for (int k = 0; k < 4; ++k) color += tap(uv + motion * k);").replace(
        "void main", "vec4 tap(vec2 p) { return texture(scene, p); }\nvoid main"
    )
    assert "skips" in build(project, text, 'optimize = "none"')[0]
    inputs = create_bindings(np.random.default_rng(1).random((SIDE, SIDE)) < 0.15)
    gated, plain = (draw(project, device, target, inputs)[0] for target in ("xe2", "plain"))
    np.testing.assert_allclose(gated, plain, atol=1e-4)


GATHER = """#version 450
layout(binding = 0) uniform %s image;
layout(binding = 1) uniform sampler2D requests;
layout(location = 0) out vec4 color;
void main() {
    vec4 request = texelFetch(requests, ivec2(gl_FragCoord.xy), 0);
    color = textureGatherOffset(image, %s, ivec2(request.zw) %s);
}"""
VULKAN = "passes.gather-offsets.vulkan = true"


@pytest.mark.parametrize(("width", "height"), [(64, 64), (37, 101), (1000, 3)])
@pytest.mark.parametrize("form", ["plain", "layered", "depth"])
def test_gathers_choose_the_same_texels(project, device, form, width, height):
    parts = {
        "plain": ("sampler2D", "request.xy", ", 1"),
        "layered": ("sampler2DArray", "vec3(request.xy, 1.0)", ", 1"),
        "depth": ("sampler2DShadow", "request.xy, 0.5", ""),
    }
    assert "moved" in build(project, GATHER % parts[form], VULKAN)[0]
    gathers = [
        words
        for name, words in get_statements(project.read_output("a.frag", "xe2"))
        if "Gather" in name
    ]
    assert [len(words) for words in gathers] == [5]
    random, size = np.random.default_rng(2), np.float32([width, height])
    texels = random.random((2, 1, height, width, 4), np.float32)
    # Texel centers are the hard case. The other positions are far from them.
    fraction = random.choice([0.5, 0.5, 0.1, 0.3, 0.9], (SIDE, SIDE, 2))
    uv = np.float32((random.integers(-2, size + 2, (SIDE, SIDE, 2)) + fraction) / size)
    offsets = random.integers(-8, 8, (SIDE, SIDE, 2))
    texture = {
        "plain": Texture([texels[1:]]),
        "layered": Texture([texels], view="2D_ARRAY"),
        "depth": Texture([texels[1:, ..., 1:2].copy()], "D32_SFLOAT"),
    }[form]
    image = Binding(
        "combined_image_sampler", [Descriptor(texture=texture, compares=form == "depth")]
    )
    bindings = {
        (0, 0): image,
        (0, 1): create_sampled_binding(np.float32(np.concatenate([uv, offsets], -1))),
    }
    x, y = np.moveaxis(np.int64(np.floor(uv * size - np.float32(0.5))) + offsets, -1, 0)
    corners = [(0, 1), (1, 1), (1, 0), (0, 0)]
    expected = np.stack(
        [texels[1, 0, (y + j) % height, (x + i) % width, 1] for i, j in corners], -1
    )
    actual = draw(project, device, "xe2", bindings)[0]
    assert (actual == (np.float32(expected > 0.5) if form == "depth" else expected)).all()


def test_which_gathers_are_rewritten(project):
    plain, depth = (
        GATHER % ("sampler2D", "request.xy", ""),
        GATHER % ("sampler2DShadow", "request.xy, 0.5", ""),
    )
    constant = plain.replace("ivec2(request.zw)", "ivec2(1, 2)")
    project.write({"plain.frag": plain, "depth.frag": depth, "constant.frag": constant})
    assert not project.configure('targets = ["xe2"]').build().diagnostics
    actual = project.configure(f'targets = ["gen9"]\n{VULKAN}').build().diagnostics
    assert {d["file"]: d["message"].split()[0] for d in actual} == {
        "plain.frag": "did",
        "depth.frag": "moved",
    }


@pytest.mark.parametrize(
    "call",
    ["textureGatherLodOffsetAMD(image, uv, 1.0, o)", "textureGatherOffset(image, uv, o, 0, 1.0)"],
)
def test_gathers_with_a_level_or_a_bias_stay_valid(project, call):
    text = (GATHER % ("sampler2D", "", "")).replace(
        "450", "450\n#extension GL_AMD_texture_gather_bias_lod : require"
    )
    text = (
        text[: text.index("color = ")]
        + f"vec2 uv = request.xy; ivec2 o = ivec2(request.zw); color = {call}; }}"
    )
    assert "moved" in build(project, text, VULKAN)[0]
    (gather,) = (
        words
        for name, words in get_statements(project.read_output("a.frag", "xe2"))
        if "Gather" in name
    )
    assert gather[5:6] == [0x2]  # an explicit level, and no offset


@pytest.mark.parametrize(("type", "layer"), [("samplerCube", ""), ("samplerCubeArray", ", 0")])
def test_cube_maps_are_not_gated(run_passes, type, layer):
    vector = "vec4" if layer else "vec3"
    code = "".join(TAP % (f"{vector}({uv}, 1{layer})", 1) for uv in ("uv", "uv + motion"))
    text = (FRAGMENT % code).replace("sampler2D scene", f"{type} scene")
    outcome = run_passes(text, "gate-similar-samples", target="xe2")
    assert not outcome.changed
    assert ["cube map" in remark for remark in outcome.remarks] == [True]
