"""Custom compilers: libshaderc in the worker, or any command."""

import os
import sys

import pytest

from support.harness import create_fragment_shader
from support.shaders import get_constants, is_valid

TWO, THREE = 0x40000000, 0x40400000
GLSLC = '"-g", "{defines}", "{includes}", "{source}", "-o", "{output}", "-MD", "-MF", "{depfile}"'
COMPILERS = {
    "shaderc": 'compiler = "shaderc"',
    "command": f'compiler = "command"\nargs = ["glslc", {GLSLC}]',
}


@pytest.mark.parametrize("compiler", COMPILERS.values(), ids=COMPILERS)
def test_includes_are_tracked(project, compiler):
    project.write({"s/$a b.frag": create_fragment_shader("V", '#include "v.h" // secret')})
    project.configure(f'{compiler}\ninclude = ["lib"]\ndefines.N = "2.0"\ndebug = "lines"')
    assert project.build(status=1).stderr.startswith("s/$a b.frag:2: error: ")
    project.write({"lib/v.h": "#define V N"}).build()
    module = is_valid(project.read_output("s/$a b.frag"))
    assert (TWO in get_constants(module), b"secret" in module) == (True, False)
    assert project.read_manifest()["generic/s/$a b.frag.spv"]["stage"] == "fragment"
    project.write({"s/v.h": "#define V 3.0"}).build()
    assert THREE in get_constants(project.read_output("s/$a b.frag"))
    assert project.build().compiled == 0


def test_the_command_and_its_script_are_part_of_the_key(project):
    def install_script(path, value):
        text = f"import os, sys\nos.execvp('glslc', ['glslc', '-DV={value}', *sys.argv[1:]])"
        project.write({path: f"#!{sys.executable}\n{text}"})
        os.chmod(project.root / path, 0o755)

    project.write({"a.frag": create_fragment_shader("V")})
    project.env["PATH"] += f":{project.root.parent / 'bin'}"
    for path, command in ("../bin/custom", '"custom"'), ("cc.py", f'"{sys.executable}", "cc.py"'):
        project.configure(f'compiler = "command"\nargs = [{command}, {GLSLC}]')
        for value, bits in (2.0, TWO), (3.0, THREE):
            install_script(path, value)
            project.build()
            assert bits in get_constants(project.read_output("a.frag"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ('"no-such-compiler"', "cannot run no-such-compiler"),
        ('"true"', "true ended with no output"),
        ('"cp"', "it is not SPIR-V"),
    ],
)
def test_a_failing_command_is_reported(project, command, message):
    project.write({"a.any": "text"})
    args = f'args = [{command}, "{{source}}", "{{output}}"]'
    project.configure(f'compiler = "command"\n{args}\nshaders = [{{ files = ["a.any"] }}]')
    assert message in project.build(status=1).stderr


LAUNCH = 'exec glslc -DV=%s "$@"'
INCLUDER = create_fragment_shader("V", '#include "v.h"')


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (
            '"./cc", "@flags.rsp"',
            {"cc": 'f=${1#@}; shift; exec glslc $(cat $f) "$@"', "flags.rsp": "-DV=%N"},
        ),
        ('"env", "custom"', {"../bin/custom": LAUNCH % "%N"}),
        ('"./cc"', {"cc": 'exec custom "$@"', "../bin/custom": LAUNCH % "%N"}),
        (
            '"tools/cc"',
            {"tools/cc": '. "$(dirname "$0")/value"\n' + LAUNCH % "$v", "tools/value": "v=%N"},
        ),
        ('"./cc"', {"cc": LAUNCH % "${GAIN:-2.0}"}),
        ('"glslc", "-Iinc"', {"a.frag": INCLUDER, "inc/v.h": "#define V %N"}),
        (
            '"./cc"',
            {"a.frag": INCLUDER, "cc": 'exec glslc -I$(echo inc) "$@"', "inc/v.h": "#define V %N"},
        ),
        (
            '"glslc", "-Imy inc", "-MD", "-MF", "{depfile}"',
            {"a.frag": INCLUDER, "my inc/v.h": "#define V %N"},
        ),
    ],
    ids=[
        "response file",
        "launcher",
        "nested program",
        "sourced file",
        "environment",
        "-I option",
        "untrackable -I",
        "space in the depfile",
    ],
)
def test_indirect_inputs_of_a_command_are_tracked(project, command, files):
    project.env["PATH"] += f":{project.root.parent / 'bin'}"
    project.configure(f'compiler = "command"\nargs = [{command}, "{{source}}", "-o", "{{output}}"]')
    project.write({"a.frag": create_fragment_shader("V")})
    for value, bits in ("2.0", TWO), ("3.0", THREE):
        for path, text in files.items():
            project.write({path: "#!/bin/sh\n" * ("exec" in text) + text.replace("%N", value)})
            os.chmod(project.root / path, 0o755)
        project.build()
        assert bits in get_constants(project.read_output("a.frag"))
        project.env["GAIN"] = "3.0"


def test_a_log_that_the_script_writes_is_not_an_input(project):
    project.write({"cc": '#!/bin/sh\necho run >> calls.log\nexec glslc "$@"'})
    os.chmod(project.root / "cc", 0o755)
    project.write({"a.frag": create_fragment_shader()})
    project.configure('compiler = "command"\nargs = ["./cc", "{source}", "-o", "{output}"]')
    assert [project.build().compiled for _ in range(2)] == [1, 0]
    assert (project.root / "calls.log").read_text() == "run\n"
