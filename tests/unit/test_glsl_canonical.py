"""Equivalent GLSL inputs have equal keys, and inputs with equal keys compile to equal modules."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild_plugins.frontends.glsl import Glsl
from gpubuild_plugins.frontends.shaderc import Shaderc
from gpubuild_plugins.toolchain import glslang

from support.glsl import create_reader, create_request
from support.harness import create_fragment_shader

HEAD = [
    "#version 450",
    "#extension GL_EXT_debug_printf : require",
    "#define JOIN(x,~y) x~##~y",
    "#define TWICE(x) (x~+ \\\n x)",
    "#define EMPTY \\\n",
    "#define INDIRECT LEVEL",
    "layout~(~location~=~0~)~out float c~;",
    "void main~(~)~{",
]
# Each `~` is a position where spaces and comments are optional.
STATEMENTS = [
    "c~+=~1.0~;",
    "c~=~c - -c~;",
    "c~=~c~-~2.0~*~c~;",
    "c~+=~float~(~JOIN~(~VALUE_~,~A~)~)~;",
    "c~+=~float(JOIN(VALUE_,~1))~;",
    "c~+=~TWICE~(\nc~)~EMPTY~;",
    "c~+=~float(INDIRECT)~;",
    "c~+=~float(LEV\\\nEL)~;",
    "c~+=~float(1TAIL)~;",
    "c~+=~float(__LINE__)~;",
    "c~+=~float(JOIN(__LI,~NE__))~;",
    'debugPrintfEXT~(~"a  // b /* c */"~)~;',
    'debugPrintfEXT~(~"a // b /* c */"~)~;',
    "#if defined~(~FLAG~)\nc~*=~3.0~;\n#else\nc~*=~4.0~;\n#endif",
    "#if VALUE_A~>~1\nc~*=~5.0~;\n#endif",
]
GAPS = ["", "", " ", " \t ", "/* a */", ' /* " // */ ']
LINE_ENDS = ["\n", "\n", "  \n\n\t", ' // /* "\n', "\n/* a\n#if 0\n*/\n"]
DEFINES = st.fixed_dictionaries(
    {
        "VALUE_A": st.sampled_from(["1", "2", "LEVEL"]),
        "VALUE_1": st.sampled_from("34"),
        "LEVEL": st.sampled_from("15"),
        "TAIL": st.sampled_from(["+1", "+2"]),
    },
    optional={"FLAG": st.just("1"), "UNUSED": st.sampled_from("01")},
).map(lambda defines: tuple(sorted(defines.items())))


def canonicalize(files, front_end=Glsl, **changes):
    request = create_request(**changes)
    return front_end().canonicalize(request, create_reader(files), lambda _, compute: compute())


def render(lines, random):
    text = ""
    for line in lines:
        # In a directive, the presence of a space is significant to a redefinition.
        gaps = [gap for gap in GAPS if gap] if line.startswith("#") else GAPS
        if "\\" in line:
            text += line.replace("~", " ") + "\n"
        else:
            text += re.sub("~", lambda _, gaps=gaps: random.choice(gaps), line)
            text += random.choice(LINE_ENDS)
    return text


def compile_directly(text, defines):
    """Compile `text` without canonicalization."""
    version, _, body = text.partition("\n")
    macros = "".join(f"#define {name} {value}\n" for name, value in defines)
    text = f"{version}\n{macros}#line 2\n{body}"
    module, log = glslang.load_library().compile(text, "a.frag", "fragment", (1, 5), "main")
    assert module, log
    return module


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=4),
    st.lists(DEFINES, min_size=2, max_size=2),
    st.randoms(use_true_random=True),
)
def test_inputs_with_equal_keys_compile_to_equal_modules(statements, all_defines, random):
    modules = {}
    for defines in all_defines:
        keys = set()
        for _ in range(2):
            text = render([*HEAD, *statements, "}"], random)
            canonical = canonicalize({"a.frag": text}, defines=defines)
            if canonical.key not in modules:
                modules[canonical.key] = canonical.compile().module
            actual = canonical.restore_module(modules[canonical.key])
            assert actual == compile_directly(text, defines)
            keys.add(canonical.key)
        is_canonical = not any(re.search(r'__LI|["\\]', line) for line in statements)
        assert len(keys) == 1 or not is_canonical


FILES = {
    "a.frag": create_fragment_shader(
        "f()", '#ifdef HLSL\n#include "hlsl.h"\n#else\n#include "glsl.h"\n#endif'
    ),
    "hlsl.h": "float4 g();\n",
    "glsl.h": "#define USED 1.0\n#if 0\nint a;\n#endif\nfloat f() {\n  return USED + N;\n}\n",
}


@pytest.mark.parametrize(
    ("name", "old", "new", "is_equivalent"),
    [
        ("glsl.h", "#define", "// a comment\n\n#define", True),
        ("glsl.h", "  return USED + N", "\treturn USED+N /* sum */", True),
        ("glsl.h", "float f", "#define UNUSED 2\nfloat f", True),
        ("glsl.h", "int a;", "int a;\nint b;", True),
        ("hlsl.h", "float4 g();", "#define USED 3.0\nfloat3 g();\nfloat3 h();", True),
        ("glsl.h", "1.0", "2.0", False),
        ("glsl.h", "#if 0", "#if 1", False),
        ("glsl.h", "USED + N", "USED + + N", False),
    ],
)
def test_only_significant_edits_change_the_key(name, old, new, is_equivalent):
    edited = FILES | {name: FILES[name].replace(old, new)}
    keys = [canonicalize(files, defines=(("N", "1"),)).key for files in (FILES, edited)]
    assert (keys[0] == keys[1]) == is_equivalent


def test_token_pasting_does_not_make_the_key_depend_on_comments():
    text = create_fragment_shader("JOIN(1, 2)", "#define JOIN(a, b) a ## b")
    assert canonicalize({"a.frag": text}).key == canonicalize({"a.frag": f"//\n{text}"}).key


@pytest.mark.parametrize("front_end", [Glsl, Shaderc])
def test_only_referenced_defines_change_the_key(front_end):
    def get_key(**defines):
        return canonicalize(FILES, front_end, defines=tuple(defines.items())).key

    assert get_key(N="1") == get_key(N="1", OTHER="1") != get_key(N="2")
    assert get_key(N="OTHER", OTHER="1") != get_key(N="OTHER", OTHER="2")


def test_a_cached_diagnostic_gets_the_location_in_the_current_source():
    original = FILES | {"glsl.h": FILES["glsl.h"].replace("USED + N", "USED+typo")}
    edited = FILES | {"glsl.h": "\n\n" + FILES["glsl.h"].replace("USED + N", "USED  +  typo")}
    assert canonicalize(original).key == canonicalize(edited).key
    [cached] = canonicalize(original).compile().diagnostics
    diagnostic = canonicalize(edited).restore_diagnostic(cached)
    assert (diagnostic.file, diagnostic.line, diagnostic.column) == ("glsl.h", 8, 19)
