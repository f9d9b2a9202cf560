"""The `slang` front end, in process."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.ir.spirv import enums
from gpubuild_plugins.formats.spirv import SpirvTools
from gpubuild_plugins.frontends.slang import Slang

from support.front_ends import (
    compile_module,
    compile_sources,
    create_reader,
    create_request,
    reflect_module,
)
from support.shaders import get_statements

FILL = '[shader("compute")] [numthreads(1, 1, 1)] void fill() {}\n'
OTHER = FILL.replace("fill", "other")


@pytest.mark.parametrize(
    ("files", "expected_entries"),
    [
        ({"a.slang": f"namespace a.b {{ struct S {{}}; namespace c {{ {FILL} }} }}"}, ["fill"]),
        ({"a.slang": f"namespace x {{ {FILL} }} namespace y {{ {FILL} }}"}, ["x.fill", "y.fill"]),
        ({"a.slang": f"#if 0\n{OTHER}#endif\n{FILL}"}, ["fill"]),
        ({"a.slang": f"#ifdef EXTRA\n{OTHER}#endif\n{FILL}"}, ["other", "fill"]),
        ({"a.slang": f"#define KERNEL(name) {FILL.replace('fill', 'name')}KERNEL(one)"}, ["one"]),
        ({"a.slang": FILL.replace("fill", "EXTRA")}, ["renamed"]),
        ({"a.slang": '#include "body.h"', "lib/body.h": FILL}, ["fill"]),
        (
            {"a.slang": "module a; __include b.one;", "b/one.slang": f"implementing a; {FILL}"},
            ["fill"],
        ),
        ({"a.slang": f'#include "names.h"\n{FILL}', "names.h": "#define fill clear"}, ["clear"]),
        ({"a.slang": "import b;", "b.slang": FILL}, []),
        ({"a.slang": "#ifndef T\n#error define T\n#endif\nT f() { return 1; }"}, []),
        ({"a.slang": "// comment\r" + FILL}, ["fill"]),
    ],
    ids=[
        "namespace", "equal names", "inactive", "define", "macro", "macro as name", "include",
        "implementing", "renaming header", "import", "header", "carriage return",
    ],
)  # fmt: skip
def test_entry_points_are_those_that_the_compiler_sees(files, expected_entries):
    fields = {"defines": (("EXTRA", "renamed"),), "include": ("lib",)}
    entries = Slang().find_entries(create_request("a.slang", **fields), create_reader(files))
    assert entries == expected_entries
    for entry in entries:
        module = compile_sources(files, entry=entry, **fields).module
        assert [e.name for e in reflect_module(module).entry_points] == [entry.split(".")[-1]]


def test_a_missing_include_keeps_a_job_that_reports_it():
    files = {"a.slang": '#include "body.h"'}
    assert Slang().find_entries(create_request("a.slang"), create_reader(files)) == ["main"]
    assert "body.h" in compile_sources(files).diagnostics[0].message


def test_an_implementation_file_is_not_a_shader():
    read = create_reader({"part.slang": f"implementing a;\n{FILL}"})
    assert not Slang().is_shader("part.slang", None, read)


def test_a_module_source_takes_precedence_over_its_binary(device):
    text = "import tone; RWStructuredBuffer<uint> x;"
    files = {
        "a.slang": text + "[numthreads(1, 1, 1)] void main() { x[0] = get_gain(); }",
        "tone.slang": "module tone; public uint get_gain() { return 22; }",
    }
    read_paths = []

    def read(path):
        read_paths.append(path)
        return create_reader(files)(path)

    module = Slang().compile(create_request("a.slang"), read).module
    assert device.compute(module, np.zeros(1, "u4"))[0][0] == 22
    assert not [path for path in read_paths if path.endswith(".slang-module")]


@pytest.mark.parametrize("env", ["vulkan1.1", "vulkan1.2"])
@pytest.mark.parametrize(
    ("declaration", "use", "opcode", "capability"),
    [
        ("Texture2D", ".Sample(linear_sampler, 0)", "SampledImage", "SampledImage"),
        ("RWTexture2D<float4>", "[int2(0)]", "Load", "StorageImage"),
        ("StructuredBuffer<float4>", "[0]", "AccessChain", "StorageBuffer"),
        ("Buffer<float4>", "[0]", "Load", "UniformTexelBuffer"),
    ],
)
def test_a_computed_index_stays_non_uniform(env, declaration, use, opcode, capability):
    text = f"""{declaration} maps[]; SamplerState linear_sampler;
    [shader("fragment")] float4 main(uint i : I) : SV_Target {{
        uint index = NonUniformResourceIndex(i) + 1;
        return maps[index]{use};
    }}"""
    statements = get_statements(compile_module(text, "a.slang", env=env))
    non_uniform = enums.Decoration.NonUniform
    decorated_ids = {w[0] for name, w in statements if name == "Decorate" and w[1] == non_uniform}
    assert any(name == opcode and words[1] in decorated_ids for name, words in statements)
    expected_capability = getattr(enums.Capability, capability + "ArrayNonUniformIndexing")
    assert ("Capability", [expected_capability]) in statements


def test_a_uniform_index_beside_a_direct_one_is_not_decorated():
    text = """Texture2D maps[]; uniform uint base;
    [shader("fragment")] float4 main(uint i : I) : SV_Target {
        return maps[NonUniformResourceIndex(i)][int2(0)] + maps[%s][int2(0)];
    }"""
    decoration_counts = [
        sum(name == "Decorate" and w[1] == enums.Decoration.NonUniform for name, w in statements)
        for index in ("base", "0")
        for statements in [get_statements(compile_module(text % index, "a.slang"))]
    ]
    assert decoration_counts[0] == decoration_counts[1] > 0


@pytest.mark.parametrize("path", ["a.slang", "a.hlsl"])
def test_source_debug_information_has_variables(device, path):
    text = "RWStructuredBuffer<float> x;\n[numthreads(1, 1, 1)] void main() {\n"
    text += "float scaled = x[0] * 2; x[1] = scaled; }"
    module = compile_module(text, path, embed_source=True, optimize=False)
    debug_local_variable = 26
    statements = get_statements(module)
    assert any(name == "ExtInst" and words[3] == debug_local_variable for name, words in statements)
    assert 3 in {words[1] for name, words in statements if name == "Line"}
    assert device.compute(module, np.array([4, 0], "f4"))[0][1] == 8


@pytest.mark.parametrize("option", ["-O3", "-g2", "-report-perf-benchmark", "-Xdxc", "-E"])
def test_options_without_effect_are_rejected(option):
    with pytest.raises(ValueError, match=f"slang cannot honor '{option}'"):
        Slang().check_args((option,))


KERNEL = """import helper;
#include "macros.h"
RWStructuredBuffer<float> x;
[numthreads(1, 1, 1)] void main() {
%s
}
"""
FILES = {
    "macros.h": '#define PASTE(a, b) a##b\n#ifdef ABSENT\n#include "inactive.h"\n#endif',
    "helper.slang": "// comment\n\n    float get_scale() { return SCALE; }",
}


def canonicalize(body, files=FILES, **defines):
    request = create_request("a.slang", defines=tuple(({"SCALE": "2"} | defines).items()))
    return Slang().canonicalize(request, create_reader(files | {"a.slang": KERNEL % body}), None)


def test_layout_unused_defines_and_inactive_includes_do_not_change_the_key():
    body = "x[0] = get_scale();"
    key = canonicalize(body).key
    edited_files = {name: "/* a\nb */\n" + text for name, text in FILES.items()}
    edited_files["inactive.h"] = "int x;"
    assert canonicalize(f"\n\t{body} // note", edited_files, UNUSED="1").key == key
    assert canonicalize(body, SCALE="3").key != key
    assert canonicalize("x[0] = __LINE__;") is None


FRAGMENTS = st.sampled_from([
    "", "  // comment", "/* two\nlines */ x[5] = 1;", "x[1] += PASTE(SC, ALE) + get_scale();",
    "#define SUM 1 \\\n  + 2 \\\n\nx[2] += SUM;\n#undef SUM", "\tx[3] = x[0] > 1.5;",
    "#if defined(FLAG)\n  x[3] = 1;\n#endif", "// continued \\\nx[4] = 1;", 'printf("a  // b");',
    "    /* é */ int narrow = x[0];", "x[0] = undeclared;",
])  # fmt: skip


@settings(max_examples=20)
@given(st.lists(FRAGMENTS, max_size=5, unique=True))
def test_canonical_text_compiles_as_the_original_does(fragments):
    body = "\n".join(fragments)
    expected = compile_sources({"a.slang": KERNEL % body} | FILES, defines=(("SCALE", "2"),))
    canonical_input = canonicalize(body)
    actual = canonical_input.compile()
    assert (actual.module and canonical_input.restore_module(actual.module)) == expected.module
    assert (
        tuple(map(canonical_input.restore_diagnostic, actual.diagnostics)) == expected.diagnostics
    )
    assert actual.repeatable


@pytest.mark.parametrize("embed_source", [False, True])
@pytest.mark.parametrize("env", ["vulkan1.0", "vulkan1.2"])
def test_three_component_byte_address_accesses_are_not_padded(device, env, embed_source):
    text = """[[vk::binding(0)]] RWByteAddressBuffer x;
    [[vk::binding(1)]] RWStructuredBuffer<uint3> y;
    [numthreads(1, 1, 1)] void main() {
        x.Store3(12, x.Load3(24) + y[1]);
        x.Store<float3>(36, asfloat(uint3(x.Load(0))));
    }"""
    module = compile_module(text, "a.slang", env=env, embed_source=embed_source)
    values = device.compute(module, np.arange(1, 14, dtype="u4"), np.arange(8, dtype="u4") * 10)[0]
    assert values.tolist() == [1, 2, 3, 47, 58, 69, 7, 8, 9, 1, 1, 1, 13]


def test_byte_address_buffers_in_an_array_are_not_padded():
    text = """RWByteAddressBuffer x[];
    [numthreads(1, 1, 1)] void main(uint i : SV_GroupIndex) { x[i].Store3(12, x[0].Load3(24)); }"""
    statements = get_statements(SpirvTools().optimize(compile_module(text, "a.slang")))
    stride = enums.Decoration.ArrayStride
    assert {w[2] for name, w in statements if name == "Decorate" and w[1] == stride} == {4, 12}


def test_precise_survives_the_optimizer(device):
    text = """RWStructuredBuffer<float> x; [numthreads(1, 1, 1)] void main() {
        precise float rounded = (x[0] + 12582912.0) - 12582912.0;
        x[0] = rounded;
    }"""
    module = SpirvTools().optimize(compile_module(text, "a.slang"))
    assert device.compute(module, np.array([2.75], "f4"))[0][0] == 3
