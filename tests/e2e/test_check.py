"""`gpubuild check` on real drivers."""

import json
import shutil

import pytest

from support.harness import REPOSITORY, create_fragment_shader, create_plugin, create_scaling_plugin

LIT = """#version 450
layout(binding = 0) uniform Scene { mat4 view; vec3 lights[4]; int count; } scene;
layout(set = 1, binding = 2) uniform sampler2D albedo;
layout(location = 0) in vec2 uv;
layout(location = 1) in vec3 normal;
layout(location = 0) out vec4 color;
void main() {
    vec3 sum = vec3(0.0);
    for (int i = 0; i < min(scene.count, 4); ++i)
        sum += max(dot(mat3(scene.view) * normal, scene.lights[i]), 0.0) - uv.x;
    if (uv.y > 0.9) discard;
    color = vec4(sum, 1.0) * texture(albedo, uv);
}"""
SUMS = """#version 450
layout(local_size_x = 8) in;
struct Item { int key; vec3 value; };
layout(binding = 0) buffer Items { uint total; Item items[]; };
layout(push_constant) uniform Push { int bias; };
void main() {
    uint i = gl_GlobalInvocationID.x + 16u * gl_WorkGroupID.y;
    items[i].key = (items[i].key - 9 * bias) >> 1;
}"""
KERNEL = "kernel void k(global float *x, float y) { x[get_global_id(0)] -= y; }"
MISCOMPILES = {
    "swapped operands": (
        "for i in function.find('fsub'): i.operands = i.operands[::-1]",
        "k.cl",
        "argument 0[0] of k",
    ),
    "extra iteration": (
        "for i in function.find('icmp'): i.predicate = i.predicate.replace('slt', 'sle')",
        "lit.frag",
        "color (location 0) at row",
    ),
    "lost sign": (
        "for i in function.find('ashr'): i.op = 'lshr'",
        "sums.comp",
        "items[0].key (set 0, binding 0)",
    ),
    "lost discard": (
        "for i in function.find('fcmp'): i.replace_with(ir.constant(ir.BOOL, 0))",
        "lit.frag",
        "was 12345.0",
    ),
    "offset coordinate": (
        "for i in function.find(ir.gpu.Sample):\n"
        "    i.coordinates = (ir.Builder.before(i).add(i.coordinates[0], 1e-4),)",
        "lit.frag",
        "color (location 0)",
    ),
}


def run_check(project, *arguments, status=0):
    *events, totals = map(
        json.loads, project.run("check", "--json", *arguments, status=status).stdout.splitlines()
    )
    assert not project.out.exists()
    return {event["file"]: event for event in events}, totals


@pytest.mark.parametrize("miscompile", MISCOMPILES)
def test_miscompile_is_attributed_to_its_pass(project, miscompile):
    body, name, value = MISCOMPILES[miscompile]
    shader = {"lit.frag": LIT, "sums.comp": SUMS, "k.cl": KERNEL}[name]
    subsequent = create_plugin(
        "function.module.touch()", name="subsequent", fields='after = ("mine",)'
    )
    project.write(
        {
            name: shader,
            "p/mine.py": create_plugin(body, fields='after = ("round-trip",)'),
            "p/subsequent.py": subsequent,
        }
    )
    project.configure(
        'plugins = ["p"]\n[passes]\n'
        + "".join(f"{n}.enabled = true\n" for n in ("mine", "subsequent", "round-trip"))
    )
    events, totals = run_check(project, status=1)
    assert (events[name]["severity"], events[name]["pass"]) == ("error", "mine")
    assert value in events[name]["message"]
    assert (totals["different"], totals["same"]) == (1, 0)


def test_built_in_passes_cause_no_false_positive(project):
    shutil.copytree(REPOSITORY / "examples/passes", project.root, dirs_exist_ok=True)
    events, totals = run_check(project, "--timeout", "300")
    assert {name: event["severity"] for name, event in events.items()} == {
        **dict.fromkeys(
            ["motion_blur.frag", "outline.frag", "rectify.cl", "prefix_sum.comp"], "remark"
        ),
        **dict.fromkeys(["blend.ll", "resolve.ll", "waves.comp"], "warning"),
    }
    assert (totals["same"], totals["different"], len(totals["devices"])) == (9, 0, 2)


def test_hlsl_images_need_no_format(project):
    text = """RWTexture2D<float2> a; RWTexture2D<int> b; RWBuffer<uint> c;
    [numthreads(4, 4, 1)] void main(uint2 id : SV_DispatchThreadID) {
        a[id] = sin(a[id]) + b[id] + c[id.x];
    }"""
    miscompile = "for i in function.find(ir.gpu.Sin): i.replace_with(i.x)"
    project.write({"a.hlsl": text, "mine.py": create_plugin(miscompile)})
    assert run_check(project.configure("passes.round-trip.enabled = true"))[1]["same"] == 1
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    assert run_check(project, status=1)[1]["different"] == 1


def test_each_resource_type_is_generated(project):
    uses = {
        "uniform samplerCube t": "texture(t, v).x",
        "uniform sampler2DArrayShadow t": "texture(t, vec4(v, 0.5))",
        "uniform sampler3D t[2]": "texture(t[1], v).y",
        "uniform usampler1D t": "float(texture(t, v.x).x)",
        "uniform sampler2DMS t": "texelFetch(t, ivec2(v), 1).x",
        "uniform samplerBuffer t": "texelFetch(t, 3).x",
        "uniform isampler2DMSArray t": "float(texelFetch(t, ivec3(v), 2).x)",
        "uniform texture2D t; layout(binding = 1) uniform sampler s": (
            "texture(sampler2D(t, s), v.xy).x"
        ),
        "layout(input_attachment_index = 1) uniform subpassInput t": "subpassLoad(t).x",
        "layout(rgba8) uniform image2D t": "imageLoad(t, ivec2(v * 9.0)).x",
        "layout(row_major) buffer B { mat2x3 m[]; }": "m[2][1].z",
    }
    head = "layout(location = 2) in vec3 v;\nlayout(location = 3) flat in ivec2 w[2];\n"
    head += "layout(binding = 0) %s;"
    shaders = {
        f"{n}.frag": create_fragment_shader(f"{uses[use]} + w[1].y", head % use)
        for n, use in enumerate(uses)
    }
    project.write(shaders | {"mine.py": create_scaling_plugin(1.5)}).configure("""
        plugins = ["mine.py"]
        passes.round-trip.enabled = true
        profile.wrong.passes.mine.enabled = true
    """)
    assert run_check(project, "--seeds", "1")[1]["same"] == len(uses)
    assert run_check(project, "--profile", "wrong", status=1)[1]["different"] == len(uses)


@pytest.mark.parametrize(
    ("fields", "outcome", "status"),
    [
        ("", "different", 1),
        ("tolerance = 1e-6", "different", 1),
        ("tolerance = 1e-3", "same", 0),
        ("changes_results = True", "on_purpose", 1),
    ],
)
def test_pass_declares_its_permitted_changes(project, fields, outcome, status):
    project.write({"a.frag": LIT, "mine.py": create_scaling_plugin(1.0001, fields=fields)})
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    assert run_check(project, status=status)[1][outcome] == 1


def test_unsupported_shaders_are_listed_and_fail_the_run(project):
    address = "#extension GL_EXT_buffer_reference : require\n"
    address += "layout(buffer_reference) buffer P { float x; };"
    project.write(
        {
            "a.tesc": "#version 450\nlayout(vertices = 3) out; void main() {}",
            "address.frag": create_fragment_shader(
                "p.x", address + "layout(push_constant) uniform U { P p; };"
            ),
            "idle.comp": SUMS.replace("    items[i]", "    if (sin(float(bias)) > 9.0) items[i]"),
            "endless.cl": "kernel void k(volatile global int *x) { while (*x < 99); }",
            "wild.cl": "kernel void k(global int *x) { x[(long)*x << 40] = 1; }",
        }
    ).configure("passes.round-trip.enabled = true")
    events, totals = run_check(project, "--timeout", "4", status=1)
    reasons = {
        "a.tesc": "its stage is tesscontrol",
        "address.frag": "PhysicalStorageBuffer",
        "idle.comp": "writes nothing",
    }
    reasons |= {"endless.cl": "takes over 4 s, even without", "wild.cl": "crashes, even without"}
    assert {
        name: reason for name, reason in reasons.items() if reason in events[name]["message"]
    } == reasons
    assert (totals["same"], totals["not_run"]) == (0, 5)


def test_reproducible_crash_is_attributed_to_the_pass(project):
    body = """
        for address in function.find("getelementptr"):
            address.set_operand(1, ir.constant(address.operands[1].type, 1 << 44))
    """
    project.write({"k.cl": KERNEL, "mine.py": create_plugin(body)})
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    assert "it now crashes" in run_check(project, status=1)[0]["k.cl"]["message"]


def test_irreproducible_crash_is_not_attributed_to_the_pass(project):
    """The plugin simulates a previous shader that corrupted the heap."""
    marker = project.root / "crashed"
    crash = f"""
import os, sys
if "difftest.device_worker" in " ".join(sys.orig_argv) and not os.path.exists({str(marker)!r}):
    open({str(marker)!r}, "w").close()
    os.abort()
"""
    project.write({"k.cl": KERNEL, "mine.py": create_plugin("function.module.touch()") + crash})
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    events, totals = run_check(project, status=1)
    assert "crashes in some runs" in events["k.cl"]["message"]
    assert (totals["different"], totals["same"]) == (0, 0)


def test_missing_device_fails_the_run(project):
    project.write({"a.frag": LIT}).configure("passes.round-trip.enabled = true")
    assert (
        "no Vulkan 1.2 device whose name contains 'abacus'"
        in project.run("check", "--device", "abacus", status=1).stderr
    )


def test_run_in_which_no_pass_changed_anything_fails(project):
    project.write({"a.frag": LIT})
    assert run_check(project, status=1)[1]["untouched"] == 1


def test_unreached_change_is_reported_as_untested(project):
    shader = create_fragment_shader(
        "1.0; if (sin(x) > 2.0)\n c = cos(x)", "layout(location = 0) in float x;"
    )
    body = "for i in function.find(ir.gpu.Cos): i.replace_with(i.x)"
    project.write({"a.frag": shader, "mine.py": create_plugin(body)})
    project.configure('plugins = ["mine.py"]\npasses.mine.enabled = true')
    events, totals = run_check(project, "--seeds", "4", status=1)
    assert (totals["untested"], totals["same"]) == (1, 0)
    assert "no input reached" in events["a.frag"]["message"]
    assert "a.frag:5" in events["a.frag"]["message"]
