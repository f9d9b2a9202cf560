"""The options of `gpubuild build` that select jobs or change what it prints."""

import subprocess

import pytest

from support.harness import GPUBUILD, create_fragment_shader

A0, A1, B = "generic/a.frag.N-0.spv", "generic/a.frag.N-1.spv", "generic/b.frag.spv"


@pytest.fixture
def project(project):
    project.write(
        {"a.frag": create_fragment_shader("float(N)"), "b.frag": create_fragment_shader()}
    )
    return project.configure("""
        [[shaders]]
        files = ["a.frag"]
        permutations.N = [0, 1]
        output = "{target}/{name}.N-{N}.{ext}"
        [[shaders]]
        files = ["b*.frag"]
    """)


def test_files_and_permutation_narrow_one_run(project):
    assert project.build("b.frag").written == [B]
    narrowed = project.build("--permutation", "N=1")
    assert (narrowed.written, narrowed.removed, list(project.read_manifest())) == (
        [A1],
        [],
        [A1, B],
    )
    assert "not a shader" in project.write({"v.h": ""}).build("v.h", status=2).stderr
    assert project.build().written == [A0]
    project.assert_clean()


def test_dry_run_lists_the_work_and_writes_nothing(project):
    assert f"would build {B}: it has not been built" in project.run("build", "--dry-run").stdout
    assert not project.out.exists() and not project.cache.exists()
    project.write({"b2.frag": create_fragment_shader()}).build()
    (project.root / "b2.frag").unlink()
    outputs = project.write({"b.frag": create_fragment_shader("2.0")}).read_outputs()
    project.env["MAKEFLAGS"] = "n -- A=1"
    assert project.run("build", "--stamp", "ok").stdout.splitlines() == [
        "would remove generic/b2.frag.spv: no job writes it",
        f"would build {B}: b.frag changed",
        "2 out of date; nothing written",
    ]
    project.env["MAKEFLAGS"] = "q"
    assert project.run("build", status=1).stdout == ""
    assert project.read_outputs() == outputs and not (project.root / "ok").exists()
    project.env["MAKEFLAGS"] = ""
    assert project.run("build").stdout.endswith("1 compiled, 1 written, 1 removed\n")


def test_quiet_and_fail_fast(project):
    project.write({f"b{n}.frag": f"#version 450\nwrong{n}" for n in range(20)})
    process = project.run("build", "--quiet", "--fail-fast", "-j1", status=1)
    assert (process.stdout, len({line[:4] for line in process.stderr.splitlines()})) == ("", 1)
    assert project.build(status=1).idle["failed"] == 20


def test_axis_that_changes_no_output_is_a_warning(project):
    project.configure(
        'shaders = [{ files = ["a.frag"], permutations = { N = [0, 1], FOGG = [0, 1] } }]'
    )
    for _ in range(2):  # the second build is a no-op
        (warning,) = project.build().diagnostics
        assert warning["message"].startswith("shaders[0].permutations.FOGG: every value")
    assert not project.write({"a.frag": create_fragment_shader("N + 2 * FOGG")}).build().diagnostics


def test_interface_changed_marks_only_a_changed_interface(project):
    def has_changed(members, value, binding=0):
        head = f"layout(binding = {binding}) uniform U {{ {members} }};"
        project.write({"b.frag": create_fragment_shader(value, head)})
        (event,) = project.build().get_events("output")
        return event.get("interface_changed", False)

    project.build()
    assert has_changed("float x; float y;", "x")
    assert not has_changed("float u; float v;", "sin(u) * v + 3.0")
    assert not has_changed("float u; float v;", "u + gl_FragCoord.x")
    assert has_changed("float u; vec2 v;", "u")
    assert has_changed("float u; vec2 v;", "u", binding=1)
    assert "interface_changed" not in project.read_manifest()[B]


def test_full_standard_output_fails_the_command_but_no_job(project):
    with open("/dev/full", "w") as full:
        options = {"cwd": project.root, "env": project.env, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.run([GPUBUILD, "build"], stdout=full, **options)
    expected = "gpubuild: error: cannot write to standard output: No space left on device\n"
    assert (process.returncode, process.stderr) == (1, expected)
    assert project.run("build").stdout == "up to date\n"


def test_file_names_are_utf8_in_an_ascii_locale(project):
    project.write(
        {"bé.frag": create_fragment_shader("V", '#include "ü.h"'), "ü.h": "#define V 3.0"}
    )
    project.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "generic/bé.frag.spv" in project.build().written
    assert (project.out / "generic/bé.frag.spv").exists()
