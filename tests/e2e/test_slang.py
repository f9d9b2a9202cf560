"""Slang, and HLSL through Slang, from the command line."""

import json

import numpy as np
import pytest

from gpubuild.ir.spirv.binary import decode_string

from support.shaders import get_opcodes, get_statements, is_valid

TWO_STAGES = """
// [shader("compute")] void commented() {}
[shader("vertex")]
float4 vertexMain() : SV_Position { return 1; }
[shader("fragment")] [earlydepthstencil] float4 fragmentMain() : SV_Target { return 2; }
"""
COMPUTE = """
RWStructuredBuffer<float> x : register(u0);
[numthreads(4, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) { x[id.x] = sin(x[id.x]) * factor(); }
"""
TEXTURED = """
Texture2D image : register(t0);
SamplerState filtering : register(s0);
float4 main(float2 uv : UV) : SV_Target { return image.Sample(filtering, uv) %s; }
"""


def get_entry_names(module):
    return [
        decode_string(words[2:]) for name, words in get_statements(module) if name == "EntryPoint"
    ]


def get_binding_numbers(module):
    return sorted(
        words[2] for name, words in get_statements(module) if name == "Decorate" and words[1] == 33
    )


def test_each_entry_point_is_built_and_modules_are_not(project):
    project.write(
        {"a.slang": TWO_STAGES, "module.slang": "float f() { return 1; }", "h.hlsl": "int x;"}
    )
    for settings in "", 'shaders = [{ files = ["*.slang"] }]':
        project.configure(settings).build()
        entries = {path: (r["entry"], r["stage"]) for path, r in project.read_manifest().items()}
        assert entries == {
            "generic/a.slang.fragmentMain.spv": ("fragmentMain", "fragment"),
            "generic/a.slang.vertexMain.spv": ("vertexMain", "vertex"),
        }
    assert get_entry_names(project.read_output("a.slang.vertexMain")) == ["vertexMain"]
    assert project.configure('output = "{stage}"').build().written == ["fragment", "vertex"]


@pytest.mark.parametrize("line", ["#version 460", "import glsl;"])
def test_slang_may_use_glsl_built_ins(project, device, line):
    helper = "\nfloat factor() { return mix(vec2(2), vec2(4), 0.5).x; }"
    project.write({"a.slang": line + helper + COMPUTE}).build()
    values = device.compute(project.read_output("a.slang"), np.ones(4, np.float32))[0]
    assert values[0] == pytest.approx(3 * np.sin(1), 1e-4)


def test_a_feature_that_vulkan_lacks_is_named(project):
    text = "RWStructuredBuffer<uint> x;\n[numthreads(1, 1, 1)] void main() {\n"
    project.write({"a.hlsl": text + "x.IncrementCounter(); }"}).configure('compiler = "slang"')
    stderr = project.build(status=1).stderr
    assert "at a.hlsl:3, see using of 'IncrementCounter'" in stderr


def test_a_library_contains_every_entry_point(project):
    project.write({"a.slang": TWO_STAGES}).configure('stage = "library"').build()
    assert get_entry_names(is_valid(project.read_output("a.slang"))) == [
        "vertexMain",
        "fragmentMain",
    ]
    assert project.read_manifest()["generic/a.slang.spv"]["stage"] == "library"


@pytest.mark.parametrize(
    ("name", "line", "helper"),
    [
        ("a.slang", "import my_helper;", "my-helper.slang"),
        ("a.hlsl", '#include "h.hlsli"', "h.hlsli"),
    ],
)
def test_dependencies_are_tracked_even_after_a_failure(project, device, name, line, helper):
    def measure_factor():
        project.build()
        values = device.compute(project.read_output(f"s/{name}"), np.full(4, 1000, np.float32))[0]
        return round(values[3] / np.sin(1000), 2)

    project.write({f"s/{name}": "\ufeff" + line + COMPUTE.replace("\n", "\r\n")})
    project.configure(
        'include = ["lib"]\ndefines.K = 2\npasses.trig-range-reduction.enabled = true'
    )
    assert project.build(status=1).stderr.startswith(f"s/{name}:1:")
    project.write({f"lib/{helper}": "\nfloat factor() { return wrong; }"})
    assert project.build(status=1).stderr.startswith(f"lib/{helper}:2:")
    project.write({f"lib/{helper}": "float factor() { return K; }"})
    assert measure_factor() == 2
    project.write({f"s/{helper}": "float factor() { return 3; }"})
    assert measure_factor() == 3
    (remark,) = project.build().diagnostics
    assert (remark["file"], remark["line"]) == (f"s/{name}", 4)


def test_registers_on_one_binding_get_a_warning(project):
    project.write({"a.frag": "cbuffer C : register(b0) { float tint; }" + TEXTURED % "* tint"})
    settings = 'language = "hlsl"\ncompiler = "slang"\n'
    stderr = project.configure(settings).build().stderr
    assert "'filtering'" in stderr
    assert "-shift" in stderr
    assert get_binding_numbers(project.read_output("a.frag")) == [0, 0, 0]
    shifts = 'args = ["-fvk-t-shift", "16", "all", "-fvk-s-shift", "7", "all"]'
    assert project.configure(settings + shifts).build().diagnostics == []
    assert get_binding_numbers(project.read_output("a.frag")) == [0, 7, 16]


def test_an_invalid_module_is_not_written(project):
    text = '[shader("compute")] [numthreads(1, 1, 1)] void main() { spirv_asm { OpKill }; }'
    assert "invalid SPIR-V" in project.write({"a.slang": text}).build(status=1).stderr
    assert project.read_manifest() == {}


def test_an_invalid_option_is_named(project):
    project.write({"a.slang": TWO_STAGES}).configure('args = ["-bogus"]')
    assert "unknown command-line option '-bogus'" in project.build(status=1).stderr
    assert "cannot honor '-O3'" in project.configure('args = ["-O3"]').build(status=2).stderr


@pytest.mark.parametrize("debug", ["none", "lines", "source"])
def test_debug_settings(project, debug):
    project.write({"a.slang": TWO_STAGES}).configure(f'debug = "{debug}"').build()
    module = is_valid(project.read_output("a.slang.vertexMain"))
    assert ("Line" in get_opcodes(module), b"commented" in module) == (
        debug != "none",
        debug == "source",
    )
    project.assert_clean()


@pytest.mark.parametrize(
    "broken",
    [
        b"\0\1",
        "/*" + TWO_STAGES,
        TWO_STAGES.replace('"vertex")]', '"vertex")'),
        TWO_STAGES.replace(")]", ")"),
    ],
    ids=["binary", "open comment", "one attribute", "all attributes"],
)
def test_a_syntax_error_keeps_the_output_of_every_entry_point(project, broken):
    with project.write({"a.slang": TWO_STAGES}).watch() as watch:
        project.write({"a.slang": broken})
        assert not watch.read_cycle().idle["ok"]
        assert [record["stale"] for record in project.read_manifest().values()] == [True, True]
        project.write({"a.slang": TWO_STAGES.replace("vertexMain", "renamed")})
        assert watch.read_cycle().removed == ["generic/a.slang.vertexMain.spv"]
    project.assert_clean()


def test_interpolation_is_kept_only_where_vulkan_allows_it(project):
    source = """
        struct V { centroid float4 a : A; noperspective float4 b : B; nointerpolation int c : C; };
        struct F { centroid float4 color : SV_Target; };
        V vs(V v, out float4 position : SV_Position) { position = v.a; return v; }
        F ps(V v) { F f = { v.a + v.b + v.c }; return f; }
    """
    project.write({"a.hlsl": source}).configure("""
        emit = ["json"]
        compiler = "slang"
        [[shaders]]
        files = ["a.hlsl"]
        permutations.S.v = { stage = "vertex", entry = "vs" }
        permutations.S.f = { stage = "fragment", entry = "ps" }
        output = "{entry}.{ext}"
    """).build()
    vs, ps = (
        json.loads(project.read_outputs()[f"{n}.json"])["entry_points"][0] for n in ("vs", "ps")
    )
    for varyings in vs["outputs"], ps["inputs"]:
        assert [v["qualifiers"] for v in varyings] == [["centroid"], ["noperspective"], ["flat"]]
    assert [v["qualifiers"] for v in vs["inputs"] + ps["outputs"]] == [[]] * 4


def test_optional_capabilities_are_declared_without_a_warning(project):
    text = TEXTURED.replace("float2 uv", "sample float2 uv").replace("s0", "s1")
    project.write({"aPS.hlsl": text % "+ image.GatherRed(filtering, uv, int2(uv))"})
    assert project.configure('warnings = "error"\ncompiler = "slang"').build().diagnostics == []
    module = is_valid(project.read_output("aPS.hlsl"))
    assert {25, 35} < {words[0] for name, words in get_statements(module) if name == "Capability"}


@pytest.mark.parametrize(("args", "expected"), [([], 2), (["-matrix-layout-row-major"], 1)])
def test_matrices_are_column_major_as_in_slangc_and_dxc(project, device, args, expected):
    text = """struct Data { float2x2 m; };
    [[vk::binding(0)]] RWStructuredBuffer<Data> data;
    [shader("compute")] [numthreads(1, 1, 1)] void main() { data[0].m[0][0] = data[0].m[0][1]; }"""
    project.write({"a.slang": text}).configure(f"args = {args}").build()
    assert (
        device.compute(project.read_output("a.slang"), np.arange(4, dtype="f4"))[0][0] == expected
    )
