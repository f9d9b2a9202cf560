"""Generated host code compiles, and agrees with the shaders."""

import json
import subprocess

import numpy as np
import pytest

from support.harness import create_fragment_shader

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
SHADER = """#version 450
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_buffer_reference : require
struct Light { vec3 color; uint type; float range; };
struct Odd { double wide; float narrow; };
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next; int match; };
layout(std140, binding = 0) buffer Frame {
    float weights[3]; mat3 basis; layout(row_major) mat2x3 skew; Light sun; Light lights[2];
    vec3 grid[2][2]; bool self;
} frame;
layout(std430, binding = 1) buffer Results { float values[]; };
#ifdef DECLARATIONS
layout(scalar, set = 2, binding = 7) buffer Tight { float first; Odd odd[2]; Odd one; float last; };
layout(push_constant) uniform Push { layout(offset = 16) Node head; Light light; };
#endif
void main() {
    values[0] = frame.weights[2]; values[1] = frame.basis[2][1]; values[2] = frame.skew[1][2];
    values[3] = frame.sun.range; values[4] = float(frame.lights[1].type);
    values[5] = frame.grid[1][1].z; values[6] = float(frame.self);
#ifdef DECLARATIONS
    last = light.range + float(head.next.match);
#endif
}
"""
FILL = """#include <stdio.h>
#include "shader_structs.h"
int main(void) {
    static Frame frame;
    frame.weights[2][0] = 1; frame.basis[2][1] = 2; frame.skew[2][1] = 3; frame.sun.range = 4;
    frame.lights[1].type_ = 5; frame.grid[1][1][2] = 6; frame.self_ = 1;
    fwrite(&frame, sizeof frame, 1, stdout);
    return A_COMP_FRAME_SET + A_COMP_FRAME_BINDING + (A_COMP_RESULTS_BINDING != 1);
}
"""
COMPILERS = {
    "c": ["gcc", "-std=c11", *STRICT, "-fsyntax-only", "-include", "shader_structs.h", "-xc", "-"],
    "cpp": ["g++", "-std=c++11", *STRICT, "-fsyntax-only", "-include", "shader_structs.hpp",
            "-xc++", "-"],
    "rust": ["rustc", "--crate-type=lib", "--emit=metadata", "-Dwarnings", "shader_structs.rs"],
}  # fmt: skip


def run_c_program(project, text):
    program = project.root.parent / "program"
    command = ["gcc", "-std=c11", *STRICT, "-I", project.out, "-xc", "-", "-o", program]
    subprocess.run(command, input=text.encode(), check=True)
    return subprocess.check_output([program])


def test_shader_reads_the_values_that_a_c_program_stores(project, device):
    project.write({"a.comp": SHADER}).configure("[bundles.structs]").build()
    frame = np.frombuffer(run_c_program(project, FILL), np.uint8).copy()
    _, results = device.compute(project.read_output("a.comp"), frame, np.zeros(7, np.float32))
    assert results.tolist() == [1, 2, 3, 4, 5, 6, 1]


@pytest.mark.parametrize("language", COMPILERS)
def test_structs_compile_with_the_offsets_of_spirv_cross(project, language):
    project.write({"a.comp": SHADER}).configure(f"""
        debug = "names"
        defines.DECLARATIONS = 1
        bundles.structs.language = "{language}"
    """).build()
    subprocess.run(COMPILERS[language], cwd=project.out, input=b"int x;", check=True)
    (text,) = (path.read_text() for path in project.out.glob("shader_structs.*"))
    module = project.out / "generic/a.comp.spv"
    types = json.loads(subprocess.check_output(["spirv-cross", module, "--reflect"]))["types"]
    blocks = [t for t in types.values() if t["name"] in ("Frame", "Results", "Tight", "Push")]
    assert len(blocks) == 4
    for block in blocks:
        for member in block["members"]:
            name = member["name"] + "_" * (member["name"] == "self")
            assert f"({block['name']}, {name}) == {member['offset']}" in text


def test_different_blocks_with_one_name_are_an_error(project):
    def create_shader(type):
        return create_fragment_shader(
            "float(x)", f"layout(binding = 0) uniform Frame {{ {type} x; }};"
        )

    project.write({"a.frag": create_shader("int"), "b.frag": create_shader("int")})
    project.configure("[bundles.structs]").build()
    header = project.out / "shader_structs.h"
    modified = header.stat().st_mtime_ns
    project.write({"a.frag": create_shader("int").replace("float(x)", "float(-x)")}).build()
    assert header.stat().st_mtime_ns == modified
    stderr = project.write({"b.frag": create_shader("uint")}).build(status=1).stderr
    assert "the block 'Frame' differs between a.frag and b.frag" in stderr
    project.configure('bundles.structs.output = "{name}.h"').build()
    assert "uint32_t x;" in (project.out / "b.frag.h").read_text()


def test_header_holds_the_module_under_a_valid_symbol(project):
    names = {"blur.frag": "blur_frag", "2d/é.frag": "_2d_u00e9_frag"}
    project.write({name: create_fragment_shader(f"{len(name)}.0") for name in names})
    project.configure('emit = ["spv", "h"]').build()
    for name, symbol in names.items():
        program = f"""#include <stdio.h>\n#include "generic/{name}.h"
            int main(void) {{ return !fwrite({symbol}, sizeof {symbol}, 1, stdout); }}"""
        assert run_c_program(project, program) == project.read_output(name)
    project.configure("""
        emit = ["h"]
        emitters.h.symbol = "k{stem}{N}"
        shaders = [{ files = ["blur.frag"], permutations.N = [4] }]
    """).build()
    assert b"uint32_t kblur4[]" in project.read_outputs()["generic/blur.frag.N-4.h"]


TEMPLATE = """#include <stdio.h>
{% for module in modules %}
static const unsigned char {{ stem | identifier }}{{ module.index }}[] = {
{{ module.data | c_bytes }}
};
{% endfor %}
int main(void) {
    puts({{ (name ~ axes.A | join(",")) | c_string }});
{% for shader in shaders if shader.permutation == {"A": "10", "B": "0"} %}
    puts("{{ shader.module.reflection.entry_points[0].outputs[0].name }} {{ modules | length }}");
    fwrite({{ stem | identifier }}{{ shader.module.index }}, {{ shader.module.size }}, 1, stdout);
{% endfor %}
    return !sizeof {{ stem | identifier }}1;
}
"""


def test_template_receives_deduplicated_modules_and_is_tracked(project):
    name = 'a"??(.frag'
    project.write({name: create_fragment_shader("A"), "t.j2": TEMPLATE}).configure("""
        output = "{A}{B}.spv"
        shaders = [{ permutations = { A = [2, 10], B = [0, 1] } }]
        bundles.template = { template = "t.j2", output = "{stem}.c" }
    """)
    project.build("project", cwd=project.root.parent)
    printed = run_c_program(project, (project.out / 'a"??(.c').read_text())
    assert printed == f"{name}2,10\nc 2\n".encode() + project.read_outputs()["100.spv"]
    assert (
        "t.j2:2: 'absent' is undefined"
        in project.write({"t.j2": "\n{{ absent }}"}).build(status=1).stderr
    )
    project.write({"t.j2": "{{ shaders | length }}"}).build()
    assert project.read_outputs()['a"??(.c'] == b"4"
