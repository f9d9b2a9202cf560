"""The built-in module checks: binding conflicts, and the target's limits and features."""

import pytest

from support.local_build import LocalBuild

LIMITS = """
targets = ["small"]
[target.small]
extends = "generic"
[target.small.facts]
max_push_constant_bytes = 128
max_shared_memory_bytes = 1024
max_workgroup_invocations = 256
fp64 = false
fp16 = false
ray_tracing = false
mesh_shaders = false
"""
COMPUTE = """\
#version 460
{extension}
layout(binding = 7) buffer Result {{ float result; }};
{declarations}
void main() {{ {body}; }}
"""


@pytest.fixture
def project(tmp_path):
    return LocalBuild(tmp_path)


def build_compute(project, declarations, body="", settings=LIMITS, extension=""):
    extension = extension and f"#extension {extension} : require"
    source = COMPUTE.format(extension=extension, declarations=declarations, body=body)
    return project.write({"a.comp": source}).run(settings)


def get_locations(outcome):
    return [(d.severity, d.pass_name, d.file, d.line) for d in outcome.diagnostics]


def test_incompatible_resources_on_one_binding_get_a_warning(project):
    declarations = """layout(binding = 0) uniform sampler2D image; // uniform Frame {
        layout(binding = 0) uniform Frame { float scale; };"""
    outcome = build_compute(project, declarations, "result = texture(image, vec2(0)).x * scale")
    message = (
        "'image' (a combined image sampler) and 'Frame' (a uniform buffer) are both on set 0,"
        " binding 0"
    )
    assert outcome.messages == [("warning", message)]
    assert get_locations(outcome) == [("warning", "binding-conflict", "a.comp", 5)]
    assert outcome.outputs

    moved = build_compute(
        project, "\n\n" + declarations, "result = texture(image, vec2(0)).x * scale"
    )
    assert get_locations(moved) == [("warning", "binding-conflict", "a.comp", 7)]


@pytest.mark.parametrize(
    ("declarations", "value"),
    [
        ("layout(binding = 0) uniform texture2D t; layout(binding = 0) uniform sampler s;",
         "texture(sampler2D(t, s), vec2(0)).x"),
        ("layout(binding = 7) buffer Alias { uint bits; };", "bits"),
        ("layout(set = 1, binding = 7) uniform Other { float value; };", "value"),
        ("layout(binding = 7) uniform Unused { float value; };", "1"),
        ("layout(binding = 7) uniform U { float u; }; // gpubuild: allow(binding-conflict)", "u"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("optimize", ["none", "performance"])
def test_legal_or_allowed_aliases_are_not_reported(project, declarations, value, optimize):
    outcome = build_compute(project, declarations, f"result = {value}", f'optimize = "{optimize}"')
    assert outcome.outputs
    assert not outcome.diagnostics


def test_hlsl_register_conflict_names_the_shift_options(project):
    source = """Texture2D albedo : register(t0);
        SamplerState linear_sampler : register(s0);
        cbuffer Frame : register(b0) { float4 tint; };
        float4 main(float2 uv : UV) : SV_Target { return albedo.Sample(linear_sampler, uv) * tint; }
    """
    outcome = project.write({"a.frag.hlsl": source}).run("")
    (warning,) = outcome.diagnostics
    assert (warning.severity, warning.line) == ("warning", 3)
    assert all(text in warning.message for text in ("'albedo'", "'Frame'", "-fvk-t-shift"))
    assert not project.run('args = ["-fvk-b-shift", "8", "0"]').diagnostics


@pytest.mark.parametrize(
    ("declaration", "body", "limit", "fact"),
    [
        ("layout(push_constant) uniform P { mat4 m; float v[%d]; };", "result = v[1]", 16,
         "132 bytes of push constants, and the target 'small' has max_push_constant_bytes = 128"),
        ("shared vec4 s[%d];", "s[int(result)].x = 1; barrier(); result = s[3].x", 64,
         "1040 bytes of shared memory, and the target 'small' has max_shared_memory_bytes = 1024"),
        ("struct S { float a; vec2 b; }; shared S s[%d];", "s[int(result)].a = 1; result = s[3].a",
         64, "1040 bytes of shared memory"),
        ("layout(local_size_x = 16, local_size_y = %d) in;", "result = 1", 16,
         "272 invocations in a workgroup, and the target 'small' has max_workgroup_invocations"),
    ],
)  # fmt: skip
def test_a_module_may_reach_a_limit_but_not_exceed_it(project, declaration, body, limit, fact):
    assert not build_compute(project, declaration % limit, body).diagnostics
    outcome = build_compute(project, declaration % (limit + 1), body)
    assert get_locations(outcome) == [("error", "target-limits", "a.comp", 4)]
    assert fact in outcome.diagnostics[0].message
    assert not outcome.outputs


@pytest.mark.parametrize("length", ["N", "N * 2 + 1", "N << 1"])
def test_a_size_that_specialization_can_reduce_is_a_warning(project, length):
    declarations = f"layout(constant_id = 0) const int N = 300; shared float s[{length}];"
    outcome = build_compute(project, declarations, "s[int(result)] = 1; result = s[3]")
    assert get_locations(outcome) == [("warning", "target-limits", "a.comp", 4)]


def test_a_target_without_facts_warns_about_impossible_shared_memory(project):
    body = "s[int(result)] = 1; result = s[3]"
    assert not build_compute(project, "shared float s[16384];", body, "").diagnostics
    outcome = build_compute(project, "shared float s[1 << 20];", body, "")
    message = "it needs 4194304 bytes of shared memory, which is more than any Vulkan device has"
    assert outcome.messages == [("warning", message)]


@pytest.mark.parametrize(
    ("fact", "extension", "declaration", "body"),
    [
        ("fp64", "", "layout(binding = 0) buffer D { double d; };", "d *= d"),
        ("fp16", "GL_EXT_shader_explicit_arithmetic_types", "",
         "result = float16_t(result) * float16_t(result)"),
        ("ray_tracing", "GL_EXT_ray_query", "",
         "rayQueryEXT q; result = float(rayQueryProceedEXT(q))"),
    ],
)  # fmt: skip
def test_a_missing_feature_is_an_error(project, fact, extension, declaration, body):
    outcome = build_compute(project, declaration, body, extension=extension)
    (error,) = outcome.diagnostics
    assert (error.severity, error.pass_name) == ("error", "target-features")
    assert error.line and error.message.endswith(f"'small' lacks ({fact} = false)")
    assert not outcome.outputs
    assert project.run(LIMITS.replace(f"{fact} = false", "")).outputs


def test_only_the_target_that_lacks_a_feature_fails(project):
    kernel = "kernel void scale(global {0} *x) {{ *x *= *x; }} // double"
    project.write({"wide.cl": kernel.format("double"), "double.cl": kernel.format("float")})
    outcome = project.run('targets = ["gen9", "gen11"]')
    assert outcome.messages == [
        ("error", "it needs 64-bit floats, which the target 'gen11' lacks (fp64 = false)")
    ]
    assert sorted(outcome.outputs) == [
        "gen11/double.cl.spv", "gen9/double.cl.spv", "gen9/wide.cl.spv"
    ]  # fmt: skip
