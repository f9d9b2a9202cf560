"""Diagnostics, limits, stages, entry points, debug information and options in GLSL."""

import numpy as np
import pytest

from gpubuild.api import ShaderError, SourceLocation
from gpubuild.ir import codecs
from gpubuild.ir.spirv import binary, strip
from gpubuild_plugins.frontends.glsl import Glsl
from gpubuild_plugins.frontends.shaderc import Shaderc
from gpubuild_plugins.toolchain import glslang

from support.glsl import (
    create_reader,
    create_request,
    format_diagnostics,
    get_float_bits,
    run_glslc,
)
from support.harness import create_fragment_shader
from support.shaders import compile_files, compile_spirv, get_constants, get_statements, is_valid

# Diagnostics


@pytest.mark.parametrize("version", ["450", "150", "310 es"])
@pytest.mark.parametrize(
    ("text", "location"),
    [
        ('#include "good.h"\nwrong', "a.frag:3"),
        ('#include "d ü/bad.h"', "d ü/bad.h:3"),
        ('#if 0\n#include "good.h"\n#else\nwrong\n#endif', "a.frag:5"),
        ('#if 0\n#include "good.h"\n#elif 1 / 0 + 1\n#endif', "a.frag:4"),
        ('\n#include "missing.h"', "a.frag:3"),
        ("#include missing", "a.frag:2"),
        ('#line 50\n#include "good.h"\nwrong', "a.frag:51"),
        ("/*\n*/ #define X \\\n 1\nwrong", "a.frag:5"),
    ],
)
def test_errors_have_the_source_line(version, text, location):
    files = {"a.frag": f"#version {version}\n{text};\nvoid main() {{}}", "good.h": "\n" * 9}
    files["a.frag"] = files["a.frag"].replace('";', '"').replace("#endif;", "#endif")
    files["d ü/bad.h"] = '#include "../good.h"\n\nwrong;'
    if "\\" in text and version == "150":
        location = "a.frag:3"  # this version has no line continuation
    if "#line" in text and version == "150":
        location = "a.frag:52"  # in this version, `#line` numbers its own line
    lines = format_diagnostics(files, defines=(("A", "1"), ("B", "2")))
    assert lines[-1].startswith(f"{location}: error: ")


@pytest.mark.parametrize(
    "text",
    [
        "#extension GL_FOO_bar : enable",
        "#extension GL_FOO_bar : enable // require",
        "#extension GL_EXT_no_such_thing : warn",
        '/* " */ int c__d; /* " */',
        "#pragma once",
        "layout(binding = 0) uniform Block { int a; } blocks[2][2];",
        "void f(int a) { switch (a) { case 0: break; default: ; } }",
        "int a__b;",
        "#define A-1",
        "layout(location = 1) out vec4;",
        "layout(binding = 0) uniform sampler2D grid[2][2];",
        "// a path\\\n",
        "void f(precise in float x) {}",
    ],
)
def test_warnings_match_glslc(tmp_path, text):
    files = {"a.frag": create_fragment_shader(head=text)}
    assert "a.frag:2: warning: " in run_glslc(tmp_path, files)[1]
    assert compile_files(files).module
    assert format_diagnostics(files)[0].startswith("a.frag:2: warning: ")


@pytest.mark.parametrize(
    ("text", "column"),
    [("/* typo */ float f = 1.0 + typo;", 28), ("\tfloat f = (1.0;", 16), ("#if 1 +\n#endif", 0)],
)
def test_errors_have_a_column_and_an_include_chain(text, column):
    files = {
        "a.frag": create_fragment_shader(head='#if 0\n#include "y.h"\n#endif\n#include "x.h"'),
        "x.h": '\n\n#include "y.h"',
        "y.h": f"// comment\n{text}",
    }
    [error] = compile_files(files).diagnostics
    assert (error.file, error.line, error.column) == ("y.h", 2, column)
    assert error.include_chain == (SourceLocation("x.h", 3), SourceLocation("a.frag", 5))


@pytest.mark.parametrize("body", ["", "#if 1\n#endif\n"])
@pytest.mark.parametrize(("version", "name"), [("450 bogus", "A"), ("450", "GL_A")])
def test_an_error_in_the_version_or_a_define_is_at_the_version_line(body, version, name):
    files = {"a.frag": f"// comment\n\n#version {version}\n{body}int a = {name};\nvoid main() {{}}"}
    assert format_diagnostics(files, defines=((name, "1"),))[-1].startswith("a.frag:3: error: ")


def test_an_error_directive_is_reported_with_the_error_that_it_explains():
    files = {"a.frag": create_fragment_shader(head="#error define N\n#if 1 / N\n#endif")}
    lines = format_diagnostics(files)
    assert (lines[0], lines[1][:9]) == ("a.frag:2: error: '#error' : define N", "a.frag:3:")


def test_every_unconditional_missing_include_is_reported():
    files = {"a.frag": create_fragment_shader(head='#include "x.h"\n#include "y.h"')}
    assert [error.line for error in compile_files(files).diagnostics] == [2, 3]


# Limits, stages and entry points


@pytest.mark.parametrize("name", ["gl_MaxDrawBuffers", "gl_MinProgramTexelOffset", "gl_MaxSamples"])
def test_limits_match_glslc(tmp_path, name):
    files = {"a.frag": create_fragment_shader(f"float({name})")}
    assert get_constants(compile_files(files).module) == get_constants(
        run_glslc(tmp_path, files)[0]
    )


def test_limits_size_tessellation_inputs_and_reject_larger_workgroups():
    text = """#version 450
        layout(vertices = 3) out;
        layout(location = 0) in float sized[32];
        void main() { gl_out[gl_InvocationID].gl_Position = gl_in[0].gl_Position * sized[0]; }"""
    assert max(get_constants(is_valid(compile_spirv(text, "a.tesc")))) == 32
    too_wide = "#version 450\nlayout(local_size_x = 2048) in;\nvoid main() {}"
    assert "too large" in format_diagnostics({"a.comp": too_wide}, "a.comp")[0]


_RAYS, _MESH = "#extension GL_EXT_ray_tracing : require", "#extension GL_EXT_mesh_shader : require"


@pytest.mark.parametrize(
    ("extension", "stage", "model", "head"),
    [
        ("vert", "vertex", 0, ""),
        ("tesc", "tesscontrol", 1, "layout(vertices = 3) out;"),
        ("tese", "tesseval", 2, "layout(triangles) in;"),
        ("geom", "geometry", 3, "layout(points) in; layout(points, max_vertices = 1) out;"),
        ("frag.glsl", "fragment", 4, ""),
        ("comp", "compute", 5, ""),
        ("rgen", "raygen", 5313, _RAYS),
        ("rint", "intersect", 5314, _RAYS),
        ("rahit", "anyhit", 5315, _RAYS),
        ("rchit", "closest", 5316, _RAYS),
        ("rmiss", "miss", 5317, _RAYS),
        ("rcall", "callable", 5318, _RAYS),
        ("task", "task", 5364, _MESH),
        ("mesh", "mesh", 5365, _MESH + "\nlayout(points, max_vertices=1, max_primitives=1) out;"),
        ("glsl", "compute", 5, "#pragma shader_stage(compute)"),
        ("frag", "vertex", 0, "#pragma shader_stage ( vertex )"),
        ("frag", "fragment", 4, "#if 0\n#pragma shader_stage(vertex)\n#endif"),
        ("glsl", "compute", 5, "#if 0\n#pragma shader_stage(vertex)\n#else\n"
                               "#pragma shader_stage(compute)\n#endif"),
    ],
)  # fmt: skip
def test_stage_selection(extension, stage, model, head):
    path = f"a.{extension}"
    compilation = compile_files({path: f"#version 460\n{head}\nvoid main() {{}}"}, path)
    assert compilation.stage == stage
    assert dict(get_statements(is_valid(compilation.module)))["EntryPoint"][0] == model


def test_planning_finds_the_active_stage_pragma_in_a_header():
    header = "#if V\n#pragma shader_stage(vertex)\n#else\n#pragma shader_stage(compute)\n#endif"
    read = create_reader(
        {"a.glsl": '#version 450\n#include "s.h"\nvoid main() {}', "lib/s.h": header}
    )
    assert Glsl().is_shader("a.glsl", None, read)
    for value, stage in ("1", "vertex"), ("0", "compute"):
        request = create_request("a.glsl", include=("lib",), defines=(("V", value),))
        assert Glsl().find_stage(request, read) == Glsl().compile(request, read).stage == stage


def test_a_versioned_file_without_a_stage_is_reported_and_a_header_is_not():
    read = create_reader({"a.glsl": create_fragment_shader(), "h.glsl": "// version 2\nint a;"})
    assert not Glsl().is_shader("h.glsl", None, read)
    with pytest.raises(ShaderError, match="it has no stage"):
        Glsl().is_shader("a.glsl", None, read)


@pytest.mark.parametrize(
    ("env", "minor"), [("vulkan1.0", 0), ("vulkan1.1", 3), ("vulkan1.4", 6), ("spirv1.4", 4)]
)
def test_env_selects_the_spirv_version(env, minor):
    assert (
        binary.decode_words(compile_spirv(create_fragment_shader(), "a.frag", env=env))[1]
        == 0x10000 | minor << 8
    )


def test_validation_rejects_a_spirv_version_that_is_newer_than_env():
    module = compile_spirv(create_fragment_shader(), "a.frag", env="vulkan1.2")
    assert glslang.load_library().validate(module, "vulkan1.2") is None
    assert "accepts up to 1.3" in glslang.load_library().validate(module, "vulkan1.1")


_FUNCTIONS = """void other() { c = 2.0; }
#define DECLARE(name) void name()
DECLARE(declared) { c = 3.0; }
void /* a */ commented() { c = 4.0; }
// void removed() { c = 5.0; }
float non_void() { return c = 6.0; }
"""


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("other", 2),
        ("declared", 3),
        ("commented", 4),
        ("renamed", 1),
        ("removed", 1),
        ("non_void", 1),
    ],
)
def test_entry_selects_that_function_or_renames_main(entry, value):
    module = compile_spirv(
        create_fragment_shader() + _FUNCTIONS, "a.frag", optimize=True, entry=entry
    )
    assert binary.decode_string(dict(get_statements(module))["EntryPoint"][2:]) == entry
    assert get_constants(module) == {get_float_bits(value)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("void undefined(); void f() { undefined(); } void main() {}", "undefined("),
        ("void g() {}", "defines neither `void f()` nor `void main()`"),
    ],
)
def test_a_broken_entry_point_does_not_fall_back_to_main(text, message):
    assert message in format_diagnostics({"a.frag": f"#version 450\n{text}"}, entry="f")[-1]


# Debug information


@pytest.mark.parametrize("optimize", [False, True])
def test_source_debug_information_has_variables_text_and_lines(optimize):
    files = {
        "a.vert": '#version 450\n#include "h.h"\n\n'
        "void main() { gl_Position = vec4(f(gl_VertexIndex)); }",
        "h.h": "// a comment\n" * 9 + "struct S { float x; };\n"
        "float f(int i) { S scaled = S(i * 2.0); return scaled.x; }",
    }
    compilation = compile_files(files, "a.vert", embed_source=True)
    assert compilation.diagnostics == ()
    module = (
        glslang.load_library().optimize(compilation.module)[0] if optimize else compilation.module
    )
    statements = get_statements(is_valid(module))
    strings = {w[0]: binary.decode_string(w[1:]) for name, w in statements if name == "String"}
    records = [words[3:] for name, words in statements if name == "ExtInst"]
    local_variable, source = 26, 35
    assert "scaled" in {strings[words[1]] for words in records if words[0] == local_variable}
    assert {strings[w[1]]: strings[w[2]] for w in records if w[0] == source} == files
    assert ("h.h", 11) in {(strings[w[0]], w[1]) for name, w in statements if name == "Line"}


def test_long_sources_are_embedded_completely():
    files = {"a.frag": create_fragment_shader(head='#include "h.h"'), "h.h": "// é𝄞\n" * 40_000}
    statements = get_statements(is_valid(compile_files(files, embed_source=True).module))
    starts = {"Source": 3, "SourceContinued": 0}
    text = "".join(
        binary.decode_string(words[starts[name] :]) for name, words in statements if name in starts
    )
    assert text == files["a.frag"] + files["h.h"]


def test_debug_information_for_a_buffer_reference_has_no_forward_reference():
    text = """#version 460
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Node;
        layout(buffer_reference) buffer Node { Node next; int value; };
        layout(push_constant) uniform Root { Node root; };
        void main() { Node node = root.next; node.value = 1; }"""
    compilation = compile_files({"a.comp": text}, "a.comp", embed_source=True)
    assert compilation.diagnostics == ()
    assert b"relaxed_extended_instruction" not in is_valid(compilation.module)
    assert codecs.read("spirv", compilation.module).functions


# Optimizer fix-ups


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("(-a) / (-b)", 195225786), ("negate(a) / negate(b)", 195225786), ("-(MIN / b)", 195225786),
     ("-(a / MIN)", -1), ("-(b / 3)", -3)],
)  # fmt: skip
def test_negated_signed_division_wraps(device, expression, expected):
    text = f"""#version 450
        layout(binding = 0) buffer B {{ int a, b, quotient; }};
        const int MIN = int(0x80000000u);
        int negate(int x) {{ return -x; }}
        void main() {{ quotient = {expression}; }}"""
    module = is_valid(compile_spirv(text, optimize=True))
    assert device.compute(module, np.array([-(2**31), 11, 0], np.int32))[0][2] == expected


@pytest.mark.parametrize(("condition", "factor"), [(1, 1), (0, 0.5)])
def test_a_folded_vector_select_is_valid_before_spirv_1_4(device, condition, factor):
    text = """#version 450
        layout(binding = 0) buffer B { vec4 v; };
        void main() { v = vec4(1, 2, 3, 4) * (v.x > 0.5 ? 1.0 : 0.5); }"""
    module = is_valid(compile_spirv(text, optimize=True, env="vulkan1.1"))
    [actual] = device.compute(module, np.full(4, condition, np.float32))
    assert list(actual) == [factor * value for value in (1, 2, 3, 4)]


# Options

_VERTEX = "#version 450\n%s\nvoid main() { gl_Position = max(vec4(%s), gl_VertexIndex); }"


@pytest.mark.parametrize(
    ("front_end", "option", "text"),
    [
        (Glsl, "-DV=2", _VERTEX % ("#ifndef V\n#define V 1\n#endif", "V")),
        (Shaderc, "-DV=2", _VERTEX % ("#ifndef V\n#define V 1\n#endif", "V")),
        (Shaderc, "-fauto-bind-uniforms", _VERTEX % ("uniform U { float u; };", "u")),
        (Shaderc, "-fauto-map-locations", _VERTEX % ("in float p;", "p")),
        (Shaderc, "-fpreserve-bindings", _VERTEX % ("layout(binding = 0) uniform sampler2D t;", 1)),
        (Shaderc, "-finvert-y", _VERTEX % ("", 1)),
        (Shaderc, "-fnan-clamp", _VERTEX % ("", 1)),
        (
            Shaderc,
            "-fhlsl-offsets",
            _VERTEX % ("layout(binding = 0) uniform U { float a; vec3 b; };", "b, a"),
        ),
    ],
)
def test_each_option_changes_the_module(front_end, option, text):
    def compile(*args):
        request = create_request("a.vert", args=args, optimize=True)
        module = front_end().compile(request, lambda _: text.encode()).module
        return module and strip(module, "none")

    front_end().check_args((option,))
    assert compile(option) not in (None, compile())


def test_shaderc_rejects_a_glsl_entry_point_that_it_would_ignore():
    with pytest.raises(ShaderError, match="ignores entry = 'f'"):
        Shaderc().compile(create_request(entry="f"), lambda _: create_fragment_shader().encode())
