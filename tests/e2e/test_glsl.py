"""The GLSL front end, through the command line."""

from support.glsl import get_float_bits
from support.harness import create_fragment_shader
from support.shaders import get_constants, get_statements, is_valid


def test_equivalent_inputs_are_compiled_once_and_keep_their_source_lines(project):
    head = '#ifdef HLSL\n#include "hlsl.h"\n#endif\n#pragma once'
    text = create_fragment_shader("float(N)", head)
    project.write({"a.frag": text, "hlsl.h": "float4 f();"})
    project.configure(
        'debug = "lines"\n[[shaders]]\npermutations = { N = [1, 2], UNUSED = [0, 1] }'
    )
    assert project.build().compiled == 2

    def get_lines():
        module = project.read_output("a.frag.N-2.UNUSED-1")
        assert get_float_bits(2) in get_constants(module)
        return {words[1] for name, words in get_statements(module) if name == "Line"}

    previous_lines = get_lines()
    result = project.write({"a.frag": f"// a comment\n{text}", "hlsl.h": "float3 f();"}).build()
    assert result.compiled == 0
    assert "a.frag:6: warning: '#pragma once'" in result.stderr
    assert get_lines() == {line + 1 for line in previous_lines}
    project.assert_clean()


def test_a_wildcard_selects_a_shader_whose_stage_is_in_a_header(project):
    text = create_fragment_shader(head='#include "stage.glsl"')
    project.write({"a.glsl": text, "stage.glsl": "#pragma shader_stage(fragment)"}).build()
    assert {path: entry["stage"] for path, entry in project.read_manifest().items()} == {
        "generic/a.glsl.spv": "fragment"
    }


def test_a_ray_query_may_force_opacity_micromaps(project):
    text = """#version 460
    #extension GL_EXT_ray_query : require
    #extension GL_EXT_opacity_micromap : require
    layout(binding = 0) uniform accelerationStructureEXT scene;
    void main() {
        rayQueryEXT query;
        uint flags = gl_RayFlagsForceOpacityMicromap2StateEXT;
        rayQueryInitializeEXT(query, scene, flags, 255, vec3(0), 0, vec3(1), 1);
    }"""
    project.write({"a.comp": text}).build()
    assert b"SPV_EXT_opacity_micromap" in is_valid(project.read_output("a.comp"))
