"""Includes, conditionals, macros and `#line` in the GLSL front end."""

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from gpubuild.api import ShaderError
from gpubuild_plugins.frontends.glsl import Glsl
from gpubuild_plugins.toolchain import glslang

from support.glsl import (
    add_guard,
    create_reader,
    create_request,
    format_diagnostics,
    get_addends,
    get_float_bits,
    run_glslc,
)
from support.harness import create_fragment_shader
from support.shaders import compile_files, get_constants

ONE = get_float_bits(1)
MACROS = """#define L 700
#define HERE __LINE__
#define JOIN(x, y) x ## y
#define ADD(x) c += float(x)
#define V1 11
"""
INCLUDES = [f'#include "h{index}.h"' for index in range(3)] * 3 + [
    "#include <h2.h>",
    '// #include "missing.h"',
    '/*\n#include "missing.h"\n*/',
    '/* a */ # include "h1.h" /* b\n */',
    '#if N > 5\n#include "missing.h"\n#endif',
    '#include "missing.h"',
]
DEFINITIONS = ["#define A", "#undef A", "#undef G1", "#define B \\\n  1", "#undef V1\n#define V1 N"]
LINE_DIRECTIVES = ["#line 100", "#line 200 3", "#line L", '#line L + 1 "other.h"']
STATEMENTS = ["c += 3.0;", "ADD(JOIN(V, 1));", "ADD(\nN);", "c +\\\n= 5.0;", "ADD /**/ (N + 1);"]
LINE_STATEMENTS = ["c = c * 2.0 + float(__LINE__);", "ADD(HERE);", "ADD(JOIN(__LI, NE__));"]
CONDITIONS = [
    "0", "defined(A)", "defined B && B", "N == 2", "V1 > 5", "GL_FRAGMENT_SHADER",
    "defined(GL_EXT_ray_query)", "__VERSION__ >= 450",
]  # fmt: skip


def create_text_strategy(uses_lines):
    leaves = (
        INCLUDES
        + DEFINITIONS
        + STATEMENTS * 2
        + (LINE_DIRECTIVES + LINE_STATEMENTS) * 2 * uses_lines
    )
    conditions = st.sampled_from(CONDITIONS + ["__LINE__ % 2", "HERE > 50"] * uses_lines)
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: st.one_of(
            st.lists(inner, min_size=2, max_size=4).map("\n".join),
            st.builds("#ifdef A\n{}\n#else\n{}\n#endif".format, inner, inner),
            st.builds("#if {}\n{}\n#elif {}\n{}\n#endif".format, *[conditions, inner] * 2),
        ),
        max_leaves=6,
    )


@pytest.mark.parametrize("uses_lines", [False, True])
@settings(max_examples=35)
@given(data=st.data(), defines_a=st.booleans(), n=st.sampled_from("12"))
def test_preprocessing_matches_glslc(tmp_path_factory, uses_lines, data, defines_a, n):
    texts = data.draw(st.lists(create_text_strategy(uses_lines), min_size=4, max_size=4))
    last_line = "c += float(__LINE__)" * uses_lines
    files = {
        "a.frag": create_fragment_shader(f'1.0;\n#include "h0.h"\n{texts[3]}\n{last_line}', MACROS),
        "h0.h": add_guard("G0", texts[0]),
        # The inner guard bounds the recursion that `#undef G1` would allow, on which glslc hangs.
        "lib/h1.h": add_guard("G1", add_guard("INNER", texts[1]) + "c += 0.5;"),
        "lib/h2.h": "c += 0.25;\n" + add_guard("G2", texts[2]).rstrip(),
    }
    defines = (("N", n), *[("A", "1")] * defines_a)
    # Without a stage, glslc first preprocesses the source as a vertex shader.
    options = [
        "-fshader-stage=frag",
        "-I.",
        "-Ilib",
        *(f"-D{name}={value}" for name, value in defines),
    ]
    expected = run_glslc(tmp_path_factory.mktemp("glslc"), files, *options)[0]
    request = create_request(include=(".", "lib"), defines=defines)
    actual = Glsl().compile(request, create_reader(files)).module
    assert (actual and get_addends(actual)) == (expected and get_addends(expected))
    event(f"is valid: {bool(expected)}")
    if expected:
        text = Glsl().preprocess(request, create_reader(files))
        assert b"#define" not in text
        assert get_addends(compile_files({"a.frag": text}).module) == get_addends(expected)


def test_the_directory_of_the_including_file_is_searched_first():
    files = {
        "s/a.frag": create_fragment_shader("float(V)", '#include "v.h"\n'),
        "s/b.frag": create_fragment_shader("float(V)", "#include <v.h>"),
        "s/v.h": "#define V 1",
        "lib/v.h": "#define V 2",
    }
    assert ONE in get_constants(compile_files(files, "s/a.frag", include=("lib",)).module)
    assert ONE not in get_constants(compile_files(files, "s/b.frag", include=("lib",)).module)


def test_visual_studio_files_compile_like_plain_ones():
    files = {"a.frag": create_fragment_shader("V", '#include "d/v.h"'), "d/v.h": "#define V 2.0\n"}
    converted = {
        name: text.replace("d/", "d\\").replace("\n", "\r\n").encode("utf-16")
        for name, text in files.items()
    }
    assert compile_files(converted).module == compile_files(files).module is not None


@pytest.mark.parametrize("condition", ["", "#if 1\n"])
def test_a_deep_diamond_of_guarded_headers_does_not_grow_exponentially(condition):
    files = {
        "a.frag": create_fragment_shader("V", '#include "l0.h"'),
        "l60.h": "#define V 1.0",
        "r60.h": "",
    }
    for depth in range(60 if not condition else 25):
        includes = "".join(
            f'{condition}#include "{side}{depth + 1}.h"\n{"#endif" * bool(condition)}\n'
            for side in "lr"
        )
        files |= {f"{side}{depth}.h": add_guard(f"{side}{depth}", includes) for side in "lr"}
    files |= {"l25.h": files["l60.h"], "r25.h": ""} if condition else {}
    assert ONE in get_constants(compile_files(files).module)


def test_repeated_conditional_includes_need_a_constant_number_of_parses(monkeypatch):
    library, texts = glslang.load_library(), []
    compile = library.compile
    monkeypatch.setattr(library, "compile", lambda *a, **k: texts.append(a) or compile(*a, **k))
    steps = "".join(f'#undef N\n#define N {n}\n#if N\n#include "h.h"\n#endif\n' for n in range(600))
    files = {"a.frag": create_fragment_shader(f"1.0;\n{steps}"), "h.h": "#if 1\nc += N;\n#endif"}
    assert get_addends(compile_files(files).module) == list(map(get_float_bits, range(1, 600)))
    assert len(texts) <= 4


@pytest.mark.parametrize(
    "header",
    [
        '"open', '#define A "open', "0xFFFFFFFFFFFFFFFFFFull",
        "#if 0xFFFFFFFFFFFFFFFFFFull\n#endif", "#endif", "/* open", b"\0\1", b"\xff\xfeA\0",
    ],
)  # fmt: skip
def test_a_header_in_an_inactive_branch_may_have_any_content(header):
    files = {
        "a.frag": create_fragment_shader(head='#ifdef CPP\n#include "h.h"\n#endif'),
        "h.h": header,
    }
    assert format_diagnostics(files) == []


def test_a_conditional_macro_may_have_a_literal_whose_extension_is_disabled(tmp_path):
    head = add_guard("G", "#define HALF 1.0hf\n#define USE(x) 1.0")
    files = {"a.frag": create_fragment_shader("USE(HALF)", head)}
    assert run_glslc(tmp_path, files)[0]
    assert ONE in get_constants(compile_files(files).module)


def test_a_header_may_include_itself_if_the_recursion_terminates():
    header = '#ifndef TWICE\n#define TWICE\n#include "h.h"\n#endif\nc += 0.5;'
    files = {"a.frag": create_fragment_shader('1.0;\n#include "h.h"\n'), "h.h": header}
    assert len(get_addends(compile_files(files).module)) == 2


@pytest.mark.parametrize("prefix", ["", "float f() { return 1.0; }\n", "#pragma once\n"])
def test_an_include_cycle_is_reported(prefix):
    files = {
        "a.frag": create_fragment_shader(head='#include "x.h"'),
        "x.h": prefix + '#include "y.h"\n',
        "y.h": '\n#include "x.h"\n',
    }
    lines = format_diagnostics(files)
    assert any("include cycle: " in line and "x.h -> y.h" in line for line in lines), lines


def test_exponential_expansion_is_rejected():
    files = {f"{n}.h": f'#include "{n + 1}.h"\n' * 2 for n in range(40)}
    with pytest.raises(ShaderError, match="limit of 20,000 includes"):
        compile_files(files | {"a.frag": create_fragment_shader(head='#include "0.h"'), "40.h": ""})


@pytest.mark.parametrize(
    "text",
    [
        "#if 1", "#endif", "#else", "#if 1\n#else\n#else\n#endif", "#if\n#endif", "/* open",
        "#if 1\n#define U 1\n#define U 2\n#endif", "#define U 1\n#define U 2", "#define GL_U",
        "#ifdef\n#endif", "#bogus", "#version 450", "#line", "#if 1\n#error stop\n#endif",
    ],
)  # fmt: skip
def test_malformed_directives_are_rejected_as_by_glslc(tmp_path, text):
    files = {"a.frag": f"{create_fragment_shader()}{text}\n"}
    assert run_glslc(tmp_path, files)[0] is None
    assert format_diagnostics(files)[-1].startswith("a.frag:")
    assert compile_files(files).module is None
