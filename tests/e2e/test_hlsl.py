"""HLSL through DXC, from the command line."""

import json

import numpy as np
import pytest

from support.harness import create_fragment_shader, create_scaling_plugin
from support.shaders import get_opcodes, is_valid

PIXEL = "float4 main() : SV_Target { return 1; }"
COMPUTE = """
RWStructuredBuffer<float> x : register(u0);
#if WIDE
[numthreads(16, 1, 1)]
#else
[numthreads(4, 1, 1)]
#endif
void main(uint i : SV_DispatchThreadID) { x[i] = sin(x[i]) * K; } // a comment
"""


def get_stages(project):
    return {record["source"]: record["stage"] for record in project.read_manifest().values()}


def test_shaders_are_selected_as_direct3d_projects_name_and_wrap_them(project):
    mesh = """struct V { float4 p : SV_Position; };
    [numthreads(1, 1, 1)] [outputtopology("triangle")]
    void main(out vertices V v[3], out indices uint3 t[1]) { SetMeshOutputCounts(0, 0); }"""
    shaders = {
        "BlendHDRPS.hlsl": (PIXEL, "fragment"),
        "GPS_mapVS_low.hlsl": ("float4 main() : SV_Position { return 1; }", "vertex"),
        "sky_ps.hlsl": ('#include "lib\\pixel.hlsli"', "fragment"),
        "sky.vs.hlsl": ("float4 main() : SV_Position { return 1; }", "vertex"),
        "far_ps.hlsl": ("#include <pixel.hlsli>", "fragment"),
        "Blur_8.hlsl": ('#define K 8\n#include "lib/outer.hlsli"\n#include "lib/z.h"', "compute"),
        "ResolveMS.hlsl": ("// comment\r#define K 1\r" + COMPUTE, "compute"),
        "MeshletMS.hlsl": (mesh, "mesh"),
    }  # fmt: skip
    headers = {
        "lib/pixel.hlsli": PIXEL,
        "lib/outer.hlsli": '#include "inner.hlsli"',
        "lib/inner.hlsli": COMPUTE,
        "lib/z.h": "",
        "CommonPS.hlsl": '#include "CommonPS.hlsl"',
        "LightingPS.hlsl": "#pragma once\nfloat shade() { return 1; }",
        "steps.hlsl": PIXEL,
    }
    project.write(headers | {name: text for name, (text, _) in shaders.items()})
    (warning,) = project.configure('include = ["lib"]').build().diagnostics
    assert (warning["file"], "its stage is unknown" in warning["message"]) == ("steps.hlsl", True)
    assert get_stages(project) == {name: stage for name, (_, stage) in shaders.items()}
    project.write({"lib/inner.hlsli": "int x;"}).build(status=1)
    stale_sources = [r["source"] for r in project.read_manifest().values() if r.get("stale")]
    assert stale_sources == ["Blur_8.hlsl"]


@pytest.mark.parametrize(
    ("name", "text"), [("SkyPS.hlsl", PIXEL), ("blur.hlsl", "#define K 1" + COMPUTE)]
)
def test_a_mistyped_entry_point_keeps_the_last_output(project, name, text):
    module = project.write({name: text}).build() and project.read_output(name)
    stderr = project.write({name: text.replace("main", "mian")}).build(status=1).stderr
    assert "there is no function 'main'" in stderr
    assert project.read_output(name) == module


def test_without_dxc_only_hlsl_fails(project):
    project.write({"aPS.hlsl": PIXEL, "b.frag": create_fragment_shader()})
    library_path, project.env["GPUBUILD_DXC"] = (
        project.env["GPUBUILD_DXC"],
        "/absent/dxcompiler",
    )
    result = project.build(status=1)
    assert result.written == ["generic/b.frag.spv"]
    assert "install the Vulkan SDK" in result.stderr
    assert "DirectXShaderCompiler" in project.run("doctor", status=1).stdout
    project.env["GPUBUILD_DXC"] = library_path
    assert project.build().written == ["generic/aPS.hlsl.spv"]


def test_passes_and_reflection_work_on_its_output(project, device):
    project.write({"a.hlsl": COMPUTE, "mine.py": create_scaling_plugin(3.0)}).configure("""
        plugins = ["mine.py"]
        defines.K = 2
        emit = ["spv", "json"]
        passes = { mine.enabled = true, round-trip.enabled = true }
    """).build()
    values = device.compute(project.read_output("a.hlsl"), np.ones(4, "f4"))[0]
    assert values == pytest.approx([6 * np.sin(1)] * 4, 1e-4)
    (entry_point,) = json.loads(project.read_outputs()["generic/a.hlsl.json"])["entry_points"]
    assert [binding["name"] for binding in entry_point["bindings"]] == ["x"]


@pytest.mark.parametrize("debug", ["none", "lines", "source"])
def test_debug_settings(project, debug):
    project.write({"a.hlsl": COMPUTE.encode("utf-16")}).configure(f"""
        debug = "{debug}"
        defines.K = 2
        passes.trig-range-reduction.enabled = true
    """)
    (remark,) = project.build().diagnostics
    assert (remark["file"], remark["line"]) == ("a.hlsl", 8)
    module = is_valid(project.read_output("a.hlsl"))
    has_lines, has_text = "Line" in get_opcodes(module), b"a comment" in module
    assert (has_lines, has_text) == (debug != "none", debug == "source")
    project.assert_clean()


def test_equivalent_inputs_compile_once_and_keep_their_lines(project):
    project.write({"a.hlsl": '#include "body.hlsli"', "body.hlsli": COMPUTE}).configure("""
        debug = "lines"
        defines.K = 2
        passes.trig-range-reduction.enabled = true
        shaders = [{ files = ["a.hlsl"], permutations = { WIDE = [0, 1, 2, 3] } }]
    """)
    assert project.build("-j1").compiled == 2
    result = project.write({"body.hlsli": "// a new line\n" + COMPUTE}).build()
    assert result.compiled == 0
    assert {(d["file"], d["line"]) for d in result.diagnostics} == {("body.hlsli", 9)}
    project.assert_clean()
