"""The `dxc` front end, in process."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.api import Note, ShaderError, SourceLocation
from gpubuild.ir.spirv import decode_string, strip
from gpubuild_plugins.frontends.dxc import Dxc
from gpubuild_plugins.frontends.slang import Slang
from gpubuild_plugins.toolchain.dxc_library import load_library

from support.front_ends import (
    compile_module,
    compile_sources,
    create_reader,
    create_request,
    get_bindings,
    get_output_locations,
    reflect_module,
)
from support.shaders import get_opcodes, get_statements, is_valid

SHIFTS = ("-fvk-t-shift", "16", "all", "-fvk-u-shift", "32", "all", "-fvk-s-shift", "48", "all")
REGISTERS = """
cbuffer Object : register(b1) { float4 tint; };
cbuffer Frame : register(b0) { float4 fog; };
cbuffer Scene : register(b5, space3) { float4 sun; };
Texture2D bumps : register(t1, space2);
Texture2D paint : register(t0, space2);
SamplerState wrap : register(s0, space2);
[[vk::binding(7, 1)]] Texture2D mask : register(t3);
float4 main(float2 uv : UV) : SV_Target {
    return paint.Sample(wrap, uv) * tint + bumps.Sample(wrap, uv) * fog + sun * mask[int2(uv)];
}
"""
RAY_TRACING = """
RWStructuredBuffer<float> image : register(u0);
struct Payload { float distance; };
[shader("raygeneration")] void generate() { image[0] = 1; }
[shader("miss")] void miss(inout Payload payload) { payload.distance = -1; }
"""
BOTH_FRONT_ENDS = pytest.mark.parametrize("front_end", [Dxc(), Slang()], ids=["dxc", "slang"])


def create_kernel(body, declarations="", element_type="float"):
    buffer = f"RWStructuredBuffer<{element_type}> x : register(u0);"
    return f"{buffer}\n{declarations}\n[numthreads(1, 1, 1)] void main() {{\n{body}\n}}\n"


def canonicalize(files, **fields):
    request = create_request(next(iter(files)), **fields)
    return Dxc().canonicalize(request, create_reader(files), lambda _, compute: compute())


@pytest.mark.parametrize(
    ("body", "declarations", "expected"),
    [
        ("precise float r = (x[1] + 12582912.0) - 12582912.0; x[0] = r;", "", [3, 2.75]),
        (
            "Dice d = {1}; x[0] = d.roll(); x[1] = d.roll();",
            "struct Dice { uint seed; uint roll() { return seed = seed * 3 + 1; } };",
            [4, 13],
        ),
        ("x[0] = twice(x[1]);", "template<class T> T twice(T v) { return v + v; }", [5.5, 2.75]),
        (
            "#if defined(__spirv__) && __SHADER_TARGET_STAGE == __SHADER_STAGE_COMPUTE\n"
            "x[0] = __SHADER_TARGET_MAJOR; x[1] = __SHADER_TARGET_MINOR;\n#endif",
            "",
            [6, 5],
        ),
    ],
    ids=["precise", "mutating method", "template", "predefined macros"],
)
def test_results_on_a_device(device, body, declarations, expected):
    module = compile_module(create_kernel(body, declarations))
    assert device.compute(module, np.array([0, 2.75], "f4"))[0].tolist() == expected


def test_byte_address_stores_are_not_padded(device):
    text = (
        "RWByteAddressBuffer x; [numthreads(1, 1, 1)] void main() { x.Store3(12, uint3(1, 2, 3)); }"
    )
    result = device.compute(compile_module(text), np.zeros(8, "u4"))[0]
    assert result.tolist() == [0, 0, 0, 1, 2, 3, 0, 0]


@BOTH_FRONT_ENDS
def test_dot2add_accumulates_in_32_bits(device, front_end):
    text = create_kernel("x[0] = dot2add(half2(x[0], x[1]), half2(x[1], x[0]), x[2]);")
    args = ("-enable-16bit-types",) * (front_end.name == "dxc")
    module = compile_module(text, front_end=front_end, args=args)
    assert device.compute(module, np.array([60000, 1, 5], "f4"))[0][0] == 120005


@pytest.mark.parametrize(
    ("members", "args", "expected_offsets"),
    [
        ("float a; float3 b; float c; float2 d;", (), [0, 4, 16, 20]),
        ("float a; float3 b;", ("-fvk-use-gl-layout",), [0, 16]),
        ("half4 b; float a;", (), [0, 16]),
        ("half4 b; float a;", ("-enable-16bit-types",), [0, 8]),
    ],
)
def test_constant_buffer_packing(members, args, expected_offsets):
    text = create_kernel("x[0] = a;", f"cbuffer C : register(b1) {{ {members} }};")
    structs = reflect_module(compile_module(text, args=args)).structs
    (block,) = [struct for struct in structs if struct.members[0].name in ("a", "b")]
    assert [member.offset for member in block.members] == expected_offsets


@BOTH_FRONT_ENDS
@pytest.mark.parametrize(("args", "t", "s"), [((), 0, 0), (SHIFTS, 16, 48)])
def test_registers_and_spaces_are_honored(front_end, args, t, s):
    assert get_bindings(compile_module(REGISTERS, "aPS.hlsl", front_end, args=args)) == {
        "Frame": (0, 0), "Object": (0, 1), "Scene": (3, 5), "mask": (1, 7),
        "paint": (2, t), "bumps": (2, t + 1), "wrap": (2, s),
    }  # fmt: skip


@BOTH_FRONT_ENDS
def test_a_shift_for_one_space_leaves_the_others(front_end):
    module = compile_module(REGISTERS, "aPS.hlsl", front_end, args=("-fvk-b-shift", "10", "0"))
    bindings = get_bindings(module)
    assert [bindings[name] for name in ("Frame", "Scene", "bumps")] == [(0, 10), (3, 5), (2, 1)]


@BOTH_FRONT_ENDS
@pytest.mark.parametrize(
    ("text", "expected_locations"),
    [
        ("float4 main() : SV_Target2 { return 1; }", [2]),
        ("void main(out float4 a : SV_Target1, out float4 b : SV_Target) { a = b = 1; }", [1, 0]),
        (
            "struct O { float4 a : SV_Target3; float d : SV_Depth; float4 b : SV_Target0; };"
            "O main() { return (O)0; }",
            [3, 0],
        ),
        (
            "struct O { [[vk::location(0)]] float4 a : SV_Target1; }; O main() { return (O)0; }",
            [0],
        ),
    ],
)
def test_render_target_indices_are_honored(front_end, text, expected_locations):
    assert get_output_locations(compile_module(text, "aPS.hlsl", front_end)) == expected_locations


@pytest.mark.parametrize(
    ("text", "expected_stage"),
    [
        ('[shader("fragment")] float4 main() : SV_Target { return 1; }', "fragment"),
        ("[maxvertexcount(1)] void main(point V v[1], inout PointStream<V> s) {}", "geometry"),
        (
            "[domain(\"isoline\")] V main(Edges e, const OutputPatch<V, 1> p) { return p[0]; }",
            "tesseval",
        ),
        (
            'Edges constants() { return (Edges)1; }\n[domain("isoline")] [partitioning("integer")]'
            '[outputtopology("line")] [outputcontrolpoints(1)] [patchconstantfunc("constants")]\n'
            "V main(InputPatch<V, 1> p, uint i : SV_OutputControlPointID) { return p[0]; }",
            "tesscontrol",
        ),
        (
            '[outputtopology("triangle")] [numthreads(1, 1, 1)]\n'
            "void main(out vertices V v[3], out indices uint3 t[1]) { SetMeshOutputCounts(0, 0); }",
            "mesh",
        ),
        ("groupshared V v; [numthreads(1,1,1)] void main() { DispatchMesh(1, 1, 1, v); }", "task"),
        ('#if 0\n[shader("vertex")]\n#else\n[numthreads(1,1,1)]\n#endif\nvoid main(){}',
         "compute"),
        ("#define ENTRY(n) [numthreads(n, 1, 1)] void main\nENTRY(8)() {}", "compute"),
        ('[shader("closesthit")] void main(inout V payload, V attributes) {}', "closest"),
    ],
)  # fmt: skip
def test_attributes_determine_the_stage(text, expected_stage):
    types = "struct V { float4 p : SV_Position; }; struct Edges { float e[2] : SV_TessFactor; };\n"
    compilation = compile_sources({"a.hlsl": types + text})
    assert compilation.stage == expected_stage, compilation.diagnostics
    assert reflect_module(is_valid(compilation.module)).entry_points[0].stage == expected_stage


def test_an_unknown_stage_is_an_error():
    with pytest.raises(ShaderError, match="cannot determine the stage of 'main': set `stage`"):
        compile_sources({"a.hlsl": "float4 main() : SV_Target { return 1; }"})


def test_ray_tracing_entry_points_are_built_together_or_separately():
    def get_entry_points(**fields):
        module = compile_module(RAY_TRACING, **fields)
        return [(e.name, len(e.bindings)) for e in reflect_module(module).entry_points]

    read = create_reader(
        {"a.hlsl": RAY_TRACING + '#if 0\n[shader("miss")] void unused() {}\n#endif'}
    )
    assert Dxc().find_entries(create_request("a.hlsl"), read) == ["generate", "miss"]
    assert get_entry_points(stage="library") == [("generate", 1), ("miss", 1)]
    assert get_entry_points(entry="miss") == [("miss", 0)]
    with pytest.raises(ShaderError, match="the file has: generate, miss"):
        get_entry_points(stage="miss")
    with pytest.raises(ShaderError, match="the stage of 'generate' is raygen, not miss"):
        get_entry_points(stage="miss", entry="generate")


@pytest.mark.parametrize(
    ("fields", "marker"),
    [
        ({"shader_model": "6.7"}, lambda module: get_statements(module) and b"\x9e\x02" in module),
        ({"env": "vulkan1.0"}, lambda module: module[5] == 0),
        ({"env": "vulkan1.4"}, lambda module: module[5] == 6),
        ({"optimize": False}, lambda module: "FAdd" in get_opcodes(module)),
        ({"embed_source": True}, lambda module: b"a comment" in module),
    ],
    ids=["shader_model", "old env", "new env", "optimize", "debug"],
)
def test_each_setting_takes_effect(fields, marker):
    text = create_kernel("float a = 1; x[0] = a + a; // a comment")
    assert (marker(compile_module(text)), marker(compile_module(text, **fields))) == (False, True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("-O3",), "set `optimize`"),
        (("/Zi",), "set `debug`"),
        (("-T", "ps_6_0"), "set `stage` and `shader_model`"),
        (("-fspv-target-env=vulkan1.3",), "set `env`"),
        (("-Fo", "a.spv"), "set `emit`"),
        (("-all-resources-bound",), "emitters.dxil.args"),
        (("-HV", "2018", "other.hlsl"), "'other.hlsl': it is not an option"),
        (("-fvk-t-shift", "16"), "takes 2 value"),
    ],
)
def test_options_without_effect_are_rejected(args, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Dxc().check_args(args)


def test_dxc_rejects_an_unknown_option():
    (error,) = compile_sources({"a.hlsl": create_kernel("")}, args=("-bogus",)).diagnostics
    assert "Unknown argument: '-bogus'" in error.message


@BOTH_FRONT_ENDS
def test_files_as_visual_studio_saves_them(device, front_end):
    source = '#include "..\\lib\\größe.hlsli"\n' + create_kernel("x[0] = SIZE;")
    files = {
        "s/a.hlsl": source.replace("\n", "\r\n").encode("utf-16"),
        "lib/größe.hlsli": b"\xfe\xff" + "// größe\r#define SIZE 7".encode("utf-16-be"),
    }
    module = compile_sources(files, front_end).module
    assert device.compute(module, np.zeros(1, "f4"))[0][0] == 7


@BOTH_FRONT_ENDS
def test_all_errors_have_columns_and_include_chains(front_end):
    files = {
        "a.hlsl": '\n#include "lib/outer.hlsli"\n' + create_kernel("x[0] =  /* */ first;"),
        "lib/outer.hlsli": "\n\n#include <inner.hlsli>",
        "inc/inner.hlsli": "float f() {   return second + third; }",
    }
    diagnostics = compile_sources(files, front_end, include=("inc",)).diagnostics
    chain = SourceLocation("lib/outer.hlsli", 3), SourceLocation("a.hlsl", 2)
    assert sorted((d.file, d.line, d.column, d.include_chain) for d in diagnostics) == [
        ("a.hlsl", 6, 15, ()),
        ("inc/inner.hlsli", 1, 22, chain),
        ("inc/inner.hlsli", 1, 31, chain),
    ]


def test_an_error_in_a_macro_names_the_macro():
    text = create_kernel("x[0] = SCALE;", "#define SCALE undeclared")
    (error,) = compile_sources({"a.hlsl": text}).diagnostics
    assert (error.line, error.notes) == (4, (Note("expanded from macro 'SCALE'", "a.hlsl", 2),))


def test_warnings_are_those_of_the_original_text():
    declarations = "#warning careful\n#define IS_ONE(v) ((v) == 1)"
    text = create_kernel("uint v = x[1]; if (IS_ONE(v)) x[0] = 2;", declarations, "uint")
    diagnostics = compile_sources({"a.hlsl": text}).diagnostics
    assert [(d.line, d.message) for d in diagnostics] == [(2, "careful [-W#warnings]")]


@BOTH_FRONT_ENDS
def test_preprocess(front_end):
    read = create_reader({"a.hlsl": '#include "h"\nint x = A + B; // note', "h": "#define A 1"})
    text = front_end.preprocess(create_request("a.hlsl", defines=(("B", "2"),)), read)
    assert re.search(rb"int x = 1 \+ 2 ?;\n", text)
    assert b"note" not in text
    with pytest.raises(ShaderError, match="'h'"):
        front_end.preprocess(create_request("a.hlsl"), create_reader({"a.hlsl": '#include "h"'}))


def test_lines_refer_to_the_source_files():
    files = {
        "a.hlsl": '// a comment\n\n#include "lib/é.h"\n' + create_kernel("\n\nx[0] = f(x[1]);"),
        "lib/é.h": "/*\n*/\nfloat f(float v) {\n\n    return sin(v);\n}",
    }
    statements = get_statements(is_valid(compile_sources(files).module))
    names = {words[0]: decode_string(words[1:]) for name, words in statements if name == "String"}
    locations = {}
    for index, (name, _) in enumerate(statements):
        for _, (file, line, _) in [s for s in statements[:index] if s[0] == "Line"][-1:]:
            locations[name] = names[file], line
    assert (locations["ExtInst"], locations["Store"]) == (("lib/é.h", 5), ("a.hlsl", 9))


def test_layout_and_unused_defines_do_not_change_the_key():
    text = create_kernel("x[0] = A;", '#ifdef DEBUG\n#include "absent.h"\n#endif')
    key = canonicalize({"a.hlsl": text}, defines=(("A", "1"),)).key
    edited = "// note\n\n" + text.replace("x[0] = A", "\t x[0]  = /* */ A")
    assert canonicalize({"a.hlsl": edited}, defines=(("A", "1"), ("UNUSED", "1"))).key == key
    assert canonicalize({"a.hlsl": text}, defines=(("A", "2"),)).key != key


FRAGMENTS = st.sampled_from([
    "", "// comment", "/* two\nlines */", "x[0] += __LINE__;", "x[1] += PASTE(SC, ALE);",
    "x[2] += 1 \\\n+ SCALE;", "#if defined(FLAG)\nx[3] = 1;\n#endif", "// continued \\\nx[4] = 1;",
    "#line 100", "#undef SCALE\n#define SCALE 9", 'printf("a  // b");',
])  # fmt: skip


@settings(max_examples=20)
@given(st.lists(FRAGMENTS, max_size=6), st.sampled_from(["SCALE", "FLAG"]))
def test_canonical_text_compiles_as_the_original_does(fragments, name):
    """Equal keys imply equal canonical text, so this shows that they imply equal modules."""
    text = create_kernel("\n".join(fragments), "#define PASTE(a, b) a##b")
    defines = {"SCALE": "2", name: "3"}
    arguments = ["a.hlsl", "-spirv", "-T", "cs_6_5", "-fspv-target-env=vulkan1.2"]
    arguments += [f"-D{name}={value}" for name, value in defines.items()]
    expected = load_library().run(text, [*arguments, "-fspv-debug=line"], lambda _: None).output
    actual = compile_module(text, defines=tuple(defines.items()))
    assert strip(actual, "none") == strip(expected, "none")


@pytest.mark.parametrize(
    ("declarations", "body"),
    [
        (
            "void bump(inout float v) { v += 1; }",
            "float a[2] = {1, 2}; bump(a[x[1]]); x[0] = a[0];",
        ),
        (
            "struct S { float v; void bump() { v += 1; } };",
            "S s[2] = {1, 2}; s[x[1]].bump(); x[0] = s[0].v;",
        ),
        ("", "RayQuery<RAY_FLAG_NONE> query; x[0] = query.Proceed();"),
    ],
    ids=["element as argument", "element as object", "ray query"],
)
def test_source_debug_information_is_always_valid(declarations, body):
    text = create_kernel(body + " // a comment", declarations)
    assert b"a comment" in compile_module(text, embed_source=True)


@BOTH_FRONT_ENDS
def test_the_dependency_scan_follows_include_options(front_end):
    read = create_reader({"a.hlsl": "#include <b.h>", "x/b.h": "#include <c.h>", "y/c.h": ""})
    request = create_request("a.hlsl", include=("x",), args=("-I", "y"))
    assert list(front_end.scan_dependencies(request, read)) == ["a.hlsl", "x/b.h", "y/c.h"]
