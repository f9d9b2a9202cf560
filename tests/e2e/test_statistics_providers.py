"""The built-in providers, against real drivers: RADV with no GPU, and ocloc."""
# ruff: noqa: E501

import json
import re

import pytest

from support.harness import Project, create_fragment_shader

VARYINGS = """
    layout(location = 0) {0} Block {{ vec2 uv; flat ivec3 id; }} block{1};
    layout(location = 2) {0} mat3 basis{1};
    layout(location = 5, component = 2) {0} vec2 packed{1};
    layout(location = 6) flat {0} dvec3 wide{1};
"""
SUM = "vec4(block{0}.uv + packed{0}, block{0}.id.z + basis{0}[2].y, wide{0}.z)"
SHADERS = {
    "attributes.vert": VARYINGS.format("out", "") + """
        layout(location = 0) in mat4 model; layout(location = 4) in uvec2 joints;
        layout(location = 4, component = 2) in uint flags; layout(location = 6) in dvec3 origin;
        layout(push_constant) uniform P { layout(offset = 16) float scale; };
        void main() { gl_Position = model[3] * scale; block.uv = joints; block.id = ivec3(flags);
                      basis = mat3(model); packed = model[1].xy; wide = origin; }""",
    "views.vert": """#extension GL_EXT_multiview : require
        void main() { gl_Position = vec4(gl_ViewIndex); }""",
    "varyings.frag": VARYINGS.format("in", "") + f"""
        layout(location = 0) out vec4 color; layout(location = 2) out uvec2 id[2];
        void main() {{ color = {SUM.format("")}; id[1] = uvec2(gl_SampleID); gl_FragDepth = packed.x; }}""",
    "subpass.frag": """
        layout(input_attachment_index = 1, binding = 0) uniform usubpassInputMS ids;
        layout(location = 0) out vec4 color;
        void main() { color = subpassLoad(ids, 1); }""",
    "dual_source.frag": """
        layout(location = 0) out vec4 a; layout(location = 0, index = 1) out vec4 b;
        void main() { a = gl_FragCoord; b = sin(gl_FragCoord); }""",
    "bindless.frag": """#extension GL_EXT_nonuniform_qualifier : require
        layout(set = 2, binding = 0) uniform texture2D textures[];
        layout(set = 2, binding = 1) uniform sampler linear;
        layout(location = 0) flat in int index; layout(location = 0) out vec4 color;
        void main() { color = texture(nonuniformEXT(sampler2D(textures[index], linear)), vec2(0.5)); }""",
    "points.geom": VARYINGS.format("in", "[]") + f"""
        layout(points) in; layout(line_strip, max_vertices = 2) out; layout(location = 0) out vec4 c;
        void main() {{ gl_Position = gl_in[0].gl_Position; c = {SUM.format("[0]")}; EmitVertex(); }}""",
    "patch.tesc": VARYINGS.format("in", "[]") + f"""
        layout(vertices = 3) out; layout(location = 0) out vec4 c[]; layout(location = 1) patch out int p;
        void main() {{ c[gl_InvocationID] = {SUM.format("[0]")}; p = 1; gl_TessLevelOuter[0] = 2; }}""",
    "patch.tese": VARYINGS.format("in", "[]") + f"""
        layout(isolines) in; layout(location = 8) patch in float p;
        void main() {{ gl_Position = p * {SUM.format("[1]")}; }}""",
    "query.comp": """#extension GL_EXT_ray_query : require
        layout(binding = 0) uniform accelerationStructureEXT scene; layout(binding = 1) buffer B { uint hit; };
        void main() { rayQueryEXT q; rayQueryInitializeEXT(q, scene, 0, 255, vec3(0), 0, vec3(1), 9);
                      hit = uint(rayQueryProceedEXT(q)); }""",
    "spills.comp": """layout(local_size_x = 1024) in; layout(binding = 0) volatile buffer B { vec4 v[]; };
        void main() { uint i = gl_LocalInvocationIndex;"""
    + "".join(f"vec4 a{n} = v[i + {n}];" for n in range(80))
    + "".join(f"v[i + {n}] = a{n};" for n in reversed(range(80))) + "}",
    "miss.rmiss": "#extension GL_EXT_ray_tracing : require\nvoid main() {}",
    "set_40.comp": "layout(set = 40, binding = 0) buffer B { uint x; }; void main() { x = 1; }",
    "conflict.comp": """layout(binding = 0) buffer B { uint x; }; layout(binding = 0) uniform U { uint y; };
        void main() { x = y; }""",
}  # fmt: skip
UNMEASURED = {
    "miss.rmiss": "ray-tracing stage",
    "set_40.comp": "needs 41 descriptor sets; the device has 32",
    "conflict.comp": "set 0, binding 0: storage_buffer and uniform_buffer",
}


def run_stats(project, *arguments, status=0):
    """Return the measurements by source, and the standard error."""
    result = project.run("stats", "--json", *arguments, status=status)
    events = map(json.loads, result.stdout.splitlines())
    return {e["source"]: e for e in events if e["event"] != "diagnostic"}, result.stderr


@pytest.fixture(scope="module")
def validated_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("statistics")
    project = Project(directory / "project", directory / "cache")
    project.write({name: f"#version 460\n{text}\n" for name, text in SHADERS.items()})
    project.env |= {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}
    return run_stats(project, "--target", "rdna2", "--isa", "-j1")


def test_every_stage_has_figures_and_a_valid_pipeline(validated_run):
    measurements, stderr = validated_run
    assert "Validation Error" not in stderr
    assert measurements.keys() == SHADERS.keys()
    for source, event in measurements.items():
        if source in UNMEASURED:
            assert UNMEASURED[source] in event["reason"]
        else:
            assert event["registers"] == event["raw"]["VGPRs"] > 0, event
            assert event["code_bytes"] >= 4 * event["instructions"] > 0
            assert event["occupancy"] > 0 and event["driver"].startswith("radv ")
            assert (event["spills"] > 0) == (source == "spills.comp")


def test_adjacent_stages_and_state_keep_the_inputs_and_outputs(validated_run):
    def list_exports(source):
        return set(re.findall(r"\bexp (\w+)", validated_run[0][source]["disassembly"]))

    assert list_exports("attributes.vert") >= {"pos0", *(f"param{n}" for n in range(6))}
    assert len(list_exports("varyings.frag")) >= 3 and "mrtz" in list_exports("varyings.frag")
    assert list_exports("dual_source.frag") == {"mrt0", "mrt1"}
    assert "v_interp" in validated_run[0]["varyings.frag"]["disassembly"]


@pytest.mark.parametrize(
    ("target", "instruction"), [("gcn4", "v_interp_p1_f32"), ("rdna3", "lds_param_load")]
)
def test_each_generation_has_its_own_instruction_set(project, target, instruction):
    project.write({"a.frag": create_fragment_shader("x", "layout(location = 0) in float x;")})
    assert instruction in project.run("stats", "--target", target, "--isa").stdout


def test_unavailable_drivers_are_errors(project):
    project.write({"a.frag": create_fragment_shader()})
    project.configure('target.future = { extends = "rdna4", facts.radv_families = ["gfx9999"] }')
    _, stderr = run_stats(project, "--target", "future", status=1)
    assert re.search(r"error: no statistics for the target 'future': .* for gfx9999", stderr)
    assert "warning: no stat" in run_stats(project, "--target", "future,gcn5")[1]
    assert "try --target rdna2" in run_stats(project, status=1)[1]
    stderr = run_stats(project, "--device", "absent", status=1)[1]
    assert re.search("no Vulkan device is named 'absent'; installed: .*llvmpipe", stderr)
    assert (
        "lacks VK_KHR_pipeline_executable"
        in run_stats(project, "--device", "LLVMpipe", status=1)[1]
    )


def test_an_installed_device_is_selected_by_name(project):
    project.write({"a.frag": create_fragment_shader("gl_FragCoord.x")})
    expected = run_stats(project, "--target", "gcn5")[0]["a.frag"]
    project.env["RADV_FORCE_FAMILY"] = "vega10"  # the loader now lists this device
    assert run_stats(project, "--device", "Vega")[0]["a.frag"] == expected | {"target": "generic"}


def test_ocloc_measures_opencl(project):
    kernel = "kernel void {}(global float *a) {{ a[get_global_id(0)] = {}(a[0]); }}\n"
    first, second = kernel.format("first", "native_sin"), kernel.format("second", "native_cos")
    project.write({"one.cl": first, "two.cl": first + second})
    measurements = run_stats(project, "--target", "xe-lp", "--isa")[0]
    one, two = measurements["one.cl"], measurements["two.cl"]
    assert "occupancy" not in one and one["registers"] == 128 and one["spills"] == 0
    assert re.fullmatch(r"ocloc \d[\d.]+", one["driver"])
    assert two["instructions"] == 2 * one["instructions"]
    assert "math.cos" in two["disassembly"] and "math.cos" not in one["disassembly"]
    instructions = [line for line in one["disassembly"].splitlines() if re.match(r"[ (]", line)]
    assert len(instructions) == one["instructions"]
