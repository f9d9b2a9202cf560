"""The built-in pipeline checks, and the pairing of shaders and permutations."""

import itertools
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.plan.pipelines import join_rows

from support.local_build import LocalBuild
from support.validation_layer import open_interface_validator

SHADERS = {
    "vert": """#version 460
layout(location = 0) out vec3 normal;
layout(location = 1) out vec2 uv;
layout(location = 1, component = 2) out float fog;
layout(location = 2) flat out int material;
layout(location = 3) out mat3 basis;
layout(location = 6) out Extra { vec4 tint; float weights[2]; } extra;
layout(binding = 0) uniform Frame { mat4 view; vec4 light; float time; } frame;
layout(binding = 1) uniform sampler2D heights;
struct Item { vec4 color; float size; };
layout(binding = 2) readonly buffer Items { Item items[]; };
layout(push_constant) uniform Draw { mat4 model; float scale; } draw;
void main() {
  normal = vec3(1); uv = vec2(1); fog = 1; material = 1; basis = mat3(1); extra.tint = vec4(1);
  gl_Position = draw.model * frame.view * textureLod(heights, uv, 0) * items[0].size;
}""",
    "frag": """#version 460
layout(location = 0) in vec3 normal;
layout(location = 1) in vec2 uv;
layout(location = 1, component = 2) in float fog;
layout(location = 2) flat in int material;
layout(location = 3) in mat3 basis;
layout(location = 6) in Extra { vec4 tint; float weights[2]; } extra;
layout(binding = 0) uniform Frame { mat4 view; vec4 light; float time; } frame;
layout(binding = 1) uniform sampler2D heights;
struct Item { vec4 color; float size; };
layout(binding = 2) readonly buffer Items { Item items[]; };
layout(push_constant) uniform Draw { mat4 model; float scale; } draw;
layout(location = 0) out vec4 color;
void main() {
  color = vec4(normal.x + uv.x + fog + material + basis[0].x + extra.tint.x + extra.weights[1]);
  color += frame.light.x + frame.time + textureSize(heights, 0).x + items[0].size + draw.scale;
}""",
}
# The text to replace in the fragment shader, its replacement, and the error's line and text.
MISMATCHES = [
    ("0) in vec3", "9) in vec3", 2, "'normal' at location 9 is not an output of the vertex stage"),
    ("in vec3 normal", "in vec4 normal", 2, "is vec4, but the output 'normal' of"),
    ("in vec3 normal", "flat in ivec3 normal", 2, "is ivec3"),
    ("in vec3 normal", "in float normal", 2, "is float"),
    ("in vec2 uv", "in float uv", 3, "is float"),
    ("component = 2", "component = 3", 4, "'fog' at location 1, component 3 is not an output"),
    ("in int material", "in uint material", 5, "is uint"),
    ("in int material", "in float material", 5, "is float"),
    ("mat3 basis", "mat2 basis", 6, "is mat2, but"),
    ("mat3 basis", "vec3 basis[3]", 6, "is vec3[3], but"),
    ("vec4 tint", "flat ivec4 tint", 7, "'extra.tint' at location 6 is ivec4"),
    ("weights[2]", "weights[3]", 7, "'extra.weights' at location 7 is float[3]"),
    ("float time", "int time", 8, "has int 'time' at offset 80, but"),
    ("vec4 light; float time", "float time; vec4 light", 8, "'time' at offset 64"),
    ("mat4 view", "mat3 view", 8, "has mat3 'view'"),
    ("mat4 view", "layout(row_major) mat4 view", 8, "has row-major mat4 'view'"),
    ("uniform Frame", "readonly buffer Frame", 8, "set 0, binding 0 is a storage buffer"),
    ("sampler2D", "samplerCube", 9, "is a cube float image, but 'heights'"),
    ("sampler2D", "usampler2D", 9, "is a 2D uint image"),
    ("sampler2D", "sampler2DArray", 9, "is a 2D array float image"),
    ("float size;", "float size; vec4 more;", 10, "'items.color' at offset 0 with stride 48"),
    ("float scale", "uint scale", 12, "the push constants has uint 'scale'"),
    ("mat4 model; float scale", "float scale", 12, "'scale' at offset 0"),
]  # fmt: skip
LEGAL_EDITS = [
    ("normal", "renamed"),
    ("mat4 model; float scale", "layout(offset = 64) float scale"),
    ("mat4 model; float scale", "vec4 padding[4]; float scale"),
    ("float time;", "float time; float appended;"),
    ("in vec3 normal", "centroid in vec3 normal"),
    (
        "layout(location = 0) out",
        "layout(binding = 0) uniform sampler unused;\nlayout(location = 0) out",
    ),
]


def declare_pipeline(*stages):
    return f"[[pipelines]]\nstages = {json.dumps(stages)}\n"


PAIR = declare_pipeline("{name}.vert", "{name}.frag")


@pytest.fixture
def project(tmp_path):
    return LocalBuild(tmp_path)


def check_edit(project, old, new, settings=""):
    assert old in SHADERS["frag"]
    project.write({"a.vert": SHADERS["vert"], "a.frag": SHADERS["frag"].replace(old, new)})
    return project.check_pipelines(settings + "\n" + PAIR)


@pytest.mark.parametrize(("old", "new", "line", "text"), MISMATCHES)
def test_planted_mismatch_is_an_error_at_its_declaration(project, old, new, line, text):
    (error,) = check_edit(project, old, new)
    assert (error.severity, error.file, error.line) == ("error", "a.frag", line)
    assert text in error.message
    assert "(a.vert)" in error.message


def test_khronos_tools_confirm_the_planted_mismatches(project):
    def is_rejected(old, new):
        check_edit(project, old, new)
        outputs = project.run().outputs
        if find_interface_errors(outputs["generic/a.vert.spv"], outputs["generic/a.frag.spv"]):
            return True
        command = ["glslangValidator", "-V", "-l", "a.vert", "a.frag"]
        process = subprocess.run(command, cwd=project.root, capture_output=True)
        return b"ERROR: Linking" in process.stdout + process.stderr

    with open_interface_validator() as find_interface_errors:
        assert not is_rejected("normal", "renamed")
        accepted = [new for old, new, *_ in MISMATCHES if not is_rejected(old, new)]
    # The layer compares a descriptor type only with a pipeline layout, and none can serve both.
    assert accepted == ["readonly buffer Frame"]


@pytest.mark.parametrize(("old", "new"), LEGAL_EDITS)
@pytest.mark.parametrize("optimize", ["none", "performance"])
def test_legal_difference_is_not_reported(project, old, new, optimize):
    assert check_edit(project, old, new, f'optimize = "{optimize}"') == []


def test_a_narrower_vector_needs_maintenance4(project):
    (warning,) = check_edit(project, "in vec3 normal", "in vec2 normal")
    assert (warning.severity, "maintenance4" in warning.message) == ("warning", True)
    assert check_edit(project, "in vec3 normal", "in vec2 normal", 'env = "vulkan1.3"') == []


def test_different_interpolation_is_a_warning_that_settings_control(project):
    edit = "in vec3 normal;", "noperspective in vec3 normal;"
    (warning,) = check_edit(project, *edit)
    assert (warning.severity, warning.line) == ("warning", 2)
    assert "is noperspective, but the output 'normal'" in warning.message
    assert [d.severity for d in check_edit(project, *edit, 'warnings = "error"')] == ["error"]
    assert check_edit(project, edit[0], edit[1] + " // gpubuild: allow(stage-interface)") == []


def test_the_declaration_is_found_in_a_header_and_in_the_active_branch(project):
    header = """// layout(location = 0) in vec4 normal;
        #if 0
        layout(location = 0) in vec3 normal;
        #else
        layout(location = 0) in vec4 normal;
        #endif
    """
    project.write({"inputs.h": header})
    (error,) = check_edit(project, "layout(location = 0) in vec3 normal;", '#include "inputs.h"')
    assert (error.file, error.line) == ("inputs.h", 5)


STAGE_CHAINS = {
    "vert": "layout(location = 0) out vec3 v; void main() { v = vec3(1); }",
    "tesc": """layout(vertices = 3) out; layout(location = 0) in vec3 v[];
        layout(location = 0) out vec2 c[]; layout(location = 1) patch out float p;
        void main() { c[gl_InvocationID] = v[0].xy; p = 1; }""",
    "tese": """layout(triangles) in; layout(location = 0) in vec2 c[];
        layout(location = 1) patch in float p; layout(location = 0) out B { vec4 e; } b;
        void main() { b.e = vec4(c[0].x * p); }""",
    "geom": """layout(triangles) in; layout(points, max_vertices = 1) out;
        layout(location = 0) in B { vec4 e; } b[]; layout(location = 0) out float g;
        void main() { g = b[0].e.x; EmitVertex(); }""",
    "frag": """layout(location = 0) in float g; layout(location = 0) out float o;
        void main() { o = g; }""",
    "task": """#extension GL_EXT_mesh_shader : require
        taskPayloadSharedEXT struct { uint ids[4]; } payload;
        void main() { payload.ids[0] = 1; EmitMeshTasksEXT(1, 1, 1); }""",
    "mesh": """#extension GL_EXT_mesh_shader : require
        layout(triangles, max_vertices = 3, max_primitives = 1) out;
        taskPayloadSharedEXT struct { uint ids[4]; } payload; layout(location = 0) out float g[];
        void main() { SetMeshOutputsEXT(3, 1); g[0] = payload.ids[0]; }""",
}
CHAIN_PIPELINES = (
    PAIR
    + declare_pipeline(*(f"{{name}}.{s}" for s in ("frag", "geom", "tese", "tesc", "vert")))
    + declare_pipeline("a.task", "a.mesh", "a.frag")
)


@pytest.mark.parametrize(
    ("stage", "old", "new", "expected"),
    [
        ("vert", "", "", None),
        ("vert", "vec3", "vec2", ("a.tesc", "'v' at location 0 is vec3")),
        ("tesc", "location = 0) out", "location = 2) out", ("a.tese", "is not an output")),
        ("tese", "patch in float p;", "in float q[];\n#define p q[0]\n", ("a.tese", "per-patch")),
        ("tese", "vec4", "ivec4", ("a.geom", "'b.e' at location 0 is vec4")),
        ("geom", "float g", "double g", ("a.frag", "of the geometry stage (a.geom) is double")),
        ("mesh", "out float", "perprimitiveEXT out float", ("a.frag", "is per-primitive")),
        ("task", "ids[4]", "ids[2]", ("a.mesh", "the payload 'payload' is {uint[4]}")),
    ],
)  # fmt: skip
def test_every_pair_of_adjacent_stages_is_matched(project, stage, old, new, expected):
    sources = STAGE_CHAINS | {stage: STAGE_CHAINS[stage].replace(old, new)}
    project.write(
        {f"a.{extension}": "#version 460\n" + text for extension, text in sources.items()}
    )
    errors = project.check_pipelines(CHAIN_PIPELINES)
    assert [error.file for error in errors] == ([expected[0]] if expected else [])
    assert all(expected[1] in error.message for error in errors)


HLSL = """\
cbuffer Frame : register(b0) {{ float4x4 view; float4 light[2]; float time; }};
struct Output {{ float4 position : SV_Position; float3 normal : NORMAL; float3 tint : COLOR; }};
struct Input {{
  {inputs}
}};
[shader("vertex")] Output vs() {{
  Output o; o.position = view[0]; o.normal = 1; o.tint = time; return o;
}}
[shader("{pixel}")] float4 ps(Input i) : SV_Target {{ return i.normal.x + i.tint.x + time; }}
[shader("compute")] [numthreads(1, 1, 1)] void cs() {{}}
"""
HLSL_LANGUAGES = pytest.mark.parametrize(
    ("name", "pixel"), [("a.hlsl", "pixel"), ("a.slang", "fragment")]
)


@HLSL_LANGUAGES
def test_entry_points_of_one_file_form_a_pipeline(project, name, pixel):
    def check_inputs(inputs):
        project.write({name: HLSL.format(inputs=inputs, pixel=pixel)})
        return project.check_pipelines(declare_pipeline(f"{name}:vs", f"{name}:ps"))

    assert check_inputs("float3 normal : NORMAL; float3 tint : COLOR0;") == []
    (error,) = check_inputs("float3 normal : NORMAL;\nfloat4 tint : COLOR;")
    assert (error.severity, error.line) == ("error", 5)
    assert "at location 1 is float4, but" in error.message
    (error,) = project.check_pipelines(declare_pipeline(f"{name}:vs", f"{name}:typo"))
    assert "'typo'" in error.message


def test_reordered_hlsl_semantics_get_a_warning(project):
    inputs = "float3 tint : COLOR; float3 normal : NORMAL;"
    project.write({"a.hlsl": HLSL.format(inputs=inputs, pixel="pixel")})
    warnings = project.check_pipelines(declare_pipeline("a.hlsl:vs", "a.hlsl:ps"))
    assert [(d.severity, d.line) for d in warnings] == [("warning", 4)] * 2
    assert "'COLOR' at location 0 receives 'NORMAL'" in warnings[0].message


@HLSL_LANGUAGES
def test_layouts_are_compared_across_languages(project, name, pixel):
    fragment = """#version 460
        layout(binding = 0) uniform Frame { mat4 view; vec4 light[2]; float time; };
        layout(location = 1) in vec3 tint; layout(location = 0) out vec4 color;
        void main() { color = view[0] * time * tint.x; }"""
    project.write({name: HLSL.format(inputs="float3 normal : A, tint : B;", pixel=pixel)})
    pipeline = declare_pipeline(f"{name}:vs", "a.frag")
    assert project.write({"a.frag": fragment}).check_pipelines(pipeline) == []
    project.write({"a.frag": fragment.replace("light[2]", "light[3]")})
    assert "vec4[3] 'light'" in project.check_pipelines(pipeline)[0].message


def test_permutations_are_paired_on_shared_axes(project):
    vertex = "#version 460\nlayout(location = FOG) out float v; void main() { v = SKIN; }"
    fragment = """#version 460
        layout(location = FOG * SHADOW) in float v; layout(location = 0) out float o;
        void main() { o = v; }"""
    groups = """
        [[shaders]]
        files = ["a.vert"]
        permutations = { FOG = [0, 1], SKIN = [0, 1] }
        [[shaders]]
        files = ["a.frag"]
        permutations = { FOG = [0, 1], SHADOW = %s }
    """
    project.write({"a.vert": vertex, "a.frag": fragment})
    assert project.check_pipelines(groups % [1] + PAIR) == []
    (error,) = project.check_pipelines(groups % [1, 0] + PAIR)
    assert error.message.endswith("(first with FOG=1, SKIN=0, SHADOW=0)")


def test_a_third_party_check_receives_reflection_in_stage_order(project):
    project.write({"a.vert": SHADERS["vert"], "a.frag": SHADERS["frag"]}).add_plugin("""
        class Count(PipelineCheck):
            name = "count"
            def check(self, stages):
                counts = [(s.stage, len(s.summary.entry_points[0].inputs)) for s in stages]
                stages[-1].warning(str(counts), *stages[-1].find_location("fog;"))
    """)
    (warning,) = project.check_pipelines(declare_pipeline("a.frag", "a.vert"))
    assert warning.message == "[('vertex', 0), ('fragment', 6)]"
    assert (warning.file, warning.line, warning.pass_name) == ("a.frag", 4, "count")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from("01")), max_size=4),
        max_size=3,
    )
)
def test_join_equals_the_filtered_product(tables):
    expected = [
        indexes
        for indexes in itertools.product(*(range(len(table)) for table in tables))
        if (
            items := {i for table, n in zip(tables, indexes, strict=True) for i in table[n].items()}
        )
        is not None
        and len(items) == len(dict(items))
    ]
    rows = join_rows([(values, n) for n, values in enumerate(table)] for table in tables)
    assert sorted(indexes for _, indexes in rows) == expected
