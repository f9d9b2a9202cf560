"""Irregular permutations, project discovery, unreadable sources and `gpubuild list`."""

import json
import os
import subprocess

import pytest

from support.harness import GPUBUILD, create_fragment_shader

SHADER = create_fragment_shader()


def list_jobs(project, *arguments, **options):
    lines = project.run("list", "--json", *arguments, **options).stdout.splitlines()
    return {job["outputs"][0]: job for job in map(json.loads, lines)}


def test_axes_select_files_and_name_defines(project):
    project.write(dict.fromkeys(["dequant_q4.frag", "dequant_q8.frag"], SHADER)).configure("""
        output = "{TYPE}_{ACC}"
        [[shaders]]
        files = ["dequant_{TYPE}.frag"]
        permutations = { TYPE = ["q2", "q4", "q8"], ACC = ["f16", "f32", "f64"] }
        defines = { "DATA_{TYPE:upper}" = 1, T = "block_{TYPE}", INIT = "{ ACC }", X = "{Y}" }
        skip = [{ TYPE = "q2" }, { TYPE = ["q4", "q8"], ACC = "f16" }]
        [[override]]
        files = ["*q8*"]
        skip = [{ ACC = ["f64"] }]
    """)
    jobs = list_jobs(project)
    assert sorted(jobs) == ["q4_f32", "q4_f64", "q8_f32"]
    assert jobs["q8_f32"]["source"] == "dequant_q8.frag"
    assert jobs["q8_f32"]["defines"] == {
        "ACC": "f32", "DATA_Q8": "1", "INIT": "{ ACC }", "T": "block_q8", "TYPE": "q8", "X": "{Y}",
    }  # fmt: skip
    (project.root / "dequant_q8.frag").unlink()
    assert "no shader matches [dequant_q8.frag]" in project.run("list", status=2).stderr


def test_source_that_loses_its_entry_points_keeps_its_output(project):
    shader = '#define X\n[shader("fragment")] float4 f() : SV_Target { return 1; }'
    project.write({"a.slang": shader}).build()
    result = project.write({"a.slang": shader.replace('[shader("fragment")]', "")}).build(
        status=None
    )
    assert result.diagnostics and not result.removed


def test_skip_can_name_a_target(project):
    project.write({"a.frag": SHADER, "b.frag": SHADER}).configure("""
        targets = ["gen9", "xe2"]
        override = [{ files = ["a.*"], skip = [{ target = "gen9" }] }]
    """)
    assert sorted(list_jobs(project)) == ["gen9/b.frag.spv", "xe2/a.frag.spv", "xe2/b.frag.spv"]


def test_empty_axis_value_adds_nothing_to_an_output_name(project):
    project.write({"a.frag": SHADER})
    project.configure('shaders = [{ output = "a{S}.spv", permutations.S = ["", "_x"] }]')
    assert sorted(list_jobs(project)) == ["a.spv", "a_x.spv"]


@pytest.mark.parametrize(
    ("axis", "expected"),
    [
        ("USE_LONG_FEATURE_{}", "USE_LONG_FEATURE_0-1.USE_LONG_FEATURE_1-1."),
        ("ENGINE_UPSCALER_OPTION_{}_VECTORS", "a.frag.0_VECTORS-1.1_VECTORS-1."),
        ("A{}_NAME_WITH_NO_SHARED_PREFIX", "a.frag.1-1-1-1-1-1-1."),
    ],
)
def test_default_names_are_readable_with_seven_axes(project, axis, expected):
    axes = ", ".join(f"{axis.format(index)} = [0, 1]" for index in range(7))
    project.write({"a.frag": SHADER}).configure(f"shaders = [{{ permutations = {{ {axes} }} }}]")
    paths = list_jobs(project)
    assert len(paths) == 128
    assert any(expected in path for path in paths)
    assert max(map(len, paths)) < 200


def test_large_brace_expansions_are_matched_or_refused(project):
    project.write({"m7.frag": SHADER}).configure('shaders = [{ files = ["m{1..1200}.frag"] }]')
    assert list(list_jobs(project)) == ["generic/m7.frag.spv"]
    project.configure('shaders = [{ files = ["m{1..999}{1..999}.frag"] }]')
    assert "over 100,000 patterns" in project.run("list", status=2).stderr


def test_project_is_found_from_a_subdirectory_or_a_file(project):
    project.write({"s/a.frag": SHADER, "s/b.frag": SHADER}).configure("defines.N = 22")
    jobs = list_jobs(project, cwd=project.root / "s")
    assert jobs["generic/s/a.frag.spv"]["defines"] == {"N": "22"}
    outside = project.root.parent
    assert list(list_jobs(project, "project/s/b.frag", cwd=outside)) == ["generic/s/b.frag.spv"]
    assert "../gpubuild.toml" in project.run("build", "s").stderr


def test_list_is_narrowed_by_permutation(project):
    project.write({"a.frag": SHADER, "h.glsl": ""})
    project.configure("shaders = [{ permutations = { A = [0, 1, 2], B = [0, 1] } }]")
    jobs = list_jobs(project, "--permutation=A=0", "--permutation=A=2", "--permutation=B=1")
    assert [job["permutation"] for job in jobs.values()] == [{"A": a, "B": "1"} for a in "02"]
    assert "unknown A value '3'" in project.run("list", "--permutation=A=3", status=2).stderr
    assert "not a shader of this project" in project.run("list", "h.glsl", status=2).stderr


def test_list_groups_identical_outputs(project):
    project.write({"a.frag": create_fragment_shader("A")})
    project.configure(
        'shaders = [{ output = "{A}{B}", permutations = { A = [0, 1], B = [0, 1] } }]'
    )
    events = map(json.loads, project.run("list", "--duplicates", "--json").stdout.splitlines())
    assert [event["outputs"] for event in events] == [["00", "01"], ["10", "11"]]
    assert not project.out.exists()


def test_extensions_match_in_any_letter_case(project):
    assert project.write({"UPPER.FRAG": SHADER}).build().written == ["generic/UPPER.FRAG.spv"]


@pytest.mark.parametrize(("name", "mode"), [("s/a.glsl", 0), ("s", 0), ("s", 0o400)])
def test_unreadable_source_fails_and_keeps_its_output(project, name, mode):
    project.write({"s/a.glsl": create_fragment_shader(head="#pragma shader_stage(fragment)")})
    project.build()
    output = project.read_output("s/a.glsl")
    (project.root / name).chmod(mode)
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (not os.getuid())
    result = subprocess.run(
        [*unprivileged, GPUBUILD, "build"], cwd=project.root, env=project.env, capture_output=True
    )
    (project.root / name).chmod(0o700)
    assert (result.returncode, project.read_output("s/a.glsl")) == (1, output)
    assert project.build().idle["ok"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[[shaders]]\n\ntargets = ["xe2"]', ":3: error: shaders[0].targets: unknown key"),
        ("\npermutations.A = [1]", "it is legal in [[shaders]]"),
        ('[[shaders]]\nargs = [\n"-DA",\n]\ndefines."1" = 2', ":5: error: shaders[0].defines.1:"),
        ('[[shaders]]\n[[shaders]]\n\nfiles = ["x*"]', ":4: error: shaders[1].files:"),
        ('\ndefines."D_{A}" = 1', ":2: error: defines.D_{A}: it applies to a shader that has no"),
        ("budget.regs = 1", "unknown key 'regs'; expected one of code_bytes, instructions"),
    ],
)
def test_configuration_errors_have_the_line_and_the_full_key(project, text, expected):
    project.write({"a.frag": SHADER}).configure(text)
    assert expected in project.run("list", status=2).stderr


def test_bash_completes_commands_and_options(project):
    script = (
        project.run("completion", "bash").stdout
        + """
        complete_words() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _shtab_gpubuild; }
        complete_words gpubuild wat; echo "${COMPREPLY[@]}"
        complete_words gpubuild list --dup; echo "${COMPREPLY[@]}"
    """
    )
    result = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert result.stdout.split() == ["watch", "--duplicates"]
