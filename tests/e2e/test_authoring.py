"""What a pass's author uses: the tutorial, the examples, `opt`, the fixture and error reports."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from gpubuild import ir
from gpubuild.api import FunctionPass, Pass
from gpubuild_plugins.formats.llvm import canonicalize

from support.harness import (
    GPUBUILD,
    REPOSITORY,
    create_fragment_shader,
    create_plugin,
    create_scaling_plugin,
)
from support.shaders import encode_module

ENABLE_PLUGIN = 'plugins = ["mine.py"]\npasses.mine.enabled = true\n'


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.S)


def test_the_tutorial(project, tmp_path):
    """The package is installed in its own directory, to isolate it from other tests."""
    text, directory = (REPOSITORY / "docs/tutorial.md").read_text(), project.root
    site = tmp_path / "site"
    path = os.pathsep.join([os.path.dirname(GPUBUILD), os.environ["PATH"]])
    env = project.env | {"PATH": path, "PYTHONPATH": str(site)}
    install = f"{sys.executable} -m pip install -q --no-deps --upgrade --target {site} ."
    outputs = {}
    for file, language, block in re.findall(r"(?:in\s`(\S+)`:\n\n)?```(\w+)\n(.*?)```", text, re.S):
        if file:
            (directory / file).write_text(block)
        if file.startswith("gpubuild_"):  # as an editable install would see it
            shutil.copy(directory / file, site)
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("cd "):
                directory /= line.removeprefix("cd ")
                continue
            command = install if line.startswith("pip") else line
            process = subprocess.run(
                command, shell=True, cwd=directory, env=env, capture_output=True, text=True
            )
            outputs[line.split()[1 % len(line.split())]] = process.stdout + process.stderr
            assert process.returncode == (line == "gpubuild check"), process.stdout + process.stderr
    assert re.search(r"^\+ .*FMax", outputs["opt"], re.M)
    assert "3 passed" in outputs["pytest"]
    assert re.search(
        r"changed a result: with seed \d+, normal \(location 0\) at row", outputs["check"]
    )
    (expected,) = directory.glob("tests/expected/*/*.ll")
    expected.write_text(expected.read_text().replace("fmax", "fmin"))
    process = subprocess.run(["pytest"], cwd=directory, env=env, capture_output=True, text=True)
    assert "1 failed" in process.stdout
    assert "--update-expected" in process.stdout


def test_examples_in_the_manual(run_passes, device):
    names = {}
    for page in "plugins.md", "ir.md", "analyses.md":
        for block in read_code_blocks(page, "python"):
            exec(block, names)

    @dataclass(frozen=True)
    class Both(FunctionPass):
        name = "both"

        def run(self, function, context):
            (store,) = function.find("store")
            builder, x = ir.Builder.before(store), store.operands[0]
            x = names["square_four_times"](builder, names["double_if_negative"](builder, x))
            store.set_operand(0, x)

    class Lint(Pass):
        name, run_on_module = "lint", staticmethod(names["warn_about_varying_textures"])

    text = "#version 450\nlayout(binding = 0) buffer B { float x, y; };\nvoid main() { x = %s; }"
    module = ir.codecs.write("spirv", run_passes(text % "y", Both(), name="a.comp").module)
    assert device.compute(module, np.float32([0, -1]))[0][0] == 2**16
    counted = run_passes(text % "y", name="a.comp").module
    names["count_invocations"](counted)
    assert encode_module(counted) and counted.find("spirv.AtomicIAdd")
    clamped = run_passes(text % "pow(x, y)", names["ClampPowBase"](0.5), name="a.comp")
    assert clamped.remarks == ["3: clamped the base"]
    textures = "layout(binding = 0) uniform sampler2D t[2];"
    varying = create_fragment_shader("texture(t[int(gl_FragCoord.x)], vec2(0)).x", textures)
    assert run_passes(varying, Lint()).warnings == ["4: this texture may differ between lanes"]
    assert not run_passes(varying.replace("gl_FragCoord.x", "1"), Lint()).warnings


def test_the_example_passes_work_on_three_languages(project, device, opencl):
    shutil.copytree(REPOSITORY / "examples/plugins", project.root, dirs_exist_ok=True)
    outputs = {(d["file"], d["pass"], d["line"]) for d in project.build().diagnostics}
    names = [f"shaders/levels.{extension}" for extension in ("comp", "slang", "cl")]
    lines = {"uneven-loops": 8, "divide-by-root": 9, "guard-log": 10}
    assert outputs == {(name, *item) for name in names for item in lines.items()}
    levels = np.float32(np.random.default_rng(0).uniform(-1, 2, (16, 2)))
    sums = levels * np.cumsum([0, *np.arange(1, 16) ** -0.5])[:, None]
    expected = np.where(sums > 0, np.log2(np.maximum(sums, 1e-30)), -99)
    results = [device.compute(project.read_output(name), levels)[0] for name in names[:2]]
    results += opencl.run(opencl.load(project.read_output(names[2])), levels, kernel="sum_up")
    for result in results:
        np.testing.assert_allclose(result, expected, atol=1e-4)
    assert all(len(path.read_text().splitlines()) < 60 for path in project.root.glob("*.py"))


def test_each_built_in_pass_has_an_example(project):
    shutil.copytree(REPOSITORY / "examples/passes", project.root, dirs_exist_ok=True)
    active = {d["pass"] for d in project.build().diagnostics if not d["message"].startswith("left")}
    headings = re.findall(r"^## `(.*)`", (REPOSITORY / "docs/passes.md").read_text(), re.M)
    assert active == set(headings) - {"round-trip"}


def test_the_built_in_passes_run_in_the_documented_order(project):
    table = re.findall(r"^\| \[`(.*?)`\]", (REPOSITORY / "docs/passes.md").read_text(), re.M)[:-1]
    settings = "".join(f"passes.{name}.enabled = true\n" for name in table)
    project.write({"a.frag": create_fragment_shader()}).configure(
        settings + "passes.msaa-insert-discard.samples = 2"
    )
    assert ", ".join(table) in project.run("explain", "a.frag").stdout


@pytest.mark.parametrize("name", ["9lives", "a b", "../", "round-trip", "taken"])
def test_new_plugin_rejects_invalid_name(project, name):
    project.write({"taken/notes.txt": "mine"})
    assert "error" in project.run("new-plugin", name, status=2).stderr
    assert [path.name for path in project.root.rglob("*")] == ["taken", "notes.txt"]


@pytest.mark.parametrize(
    ("version", "advice"), [(2, "upgrade gpubuild"), (0, "upgrade the plugin")]
)
def test_api_version_mismatch_is_reported_even_if_import_fails(project, version, advice):
    text = f"from gpubuild.api import Marvel\n\nGPUBUILD_API = {version}\n"
    project.write({"a.frag": create_fragment_shader(), "mine.py": text}).configure(
        'plugins = ["mine.py"]'
    )
    stderr = project.run("build", status=1).stderr
    assert f"written for version {version} of the plugin API" in stderr
    assert advice in stderr


DEFECTS = {
    "raise KeyError('oops')": ("raised KeyError", True),
    "import ctypes; ctypes.string_at(0)": ("crashed", True),
    "time.sleep(60)": ("took over 2 s", True),
    "function.find('store')[0].set_operand(0, ir.constant(ir.U32, 1))": ("left invalid IR", False),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_failure_is_attributed_to_its_pass_and_is_reproducible(project, tmp_path, defect):
    body = f"if function.find(ir.gpu.Sin):\n    {defect}"
    shader = "#if MODE == 2 && WAVY\n#define F sin\n#else\n#define F cos\n#endif"
    project.write(
        {
            "mine.py": create_plugin(body),
            "it's a.frag": create_fragment_shader("F(gl_FragCoord.x)", shader),
        }
    )
    project.configure("""
        timeout = 2
        targets = ["generic", "xe2"]
        plugins = ["mine.py"]
        target.xe2.passes.mine.enabled = true
        shaders = [{ files = ["*.frag"], permutations.MODE = [1, 2] }]
        profile.p.defines.WAVY = 1
    """)
    built = project.build("--profile", "p", "--target", "xe2", status=1)
    assert built.written == ["xe2/it's a.frag.MODE-1.spv"]
    (error,) = built.diagnostics
    description, has_stack = DEFECTS[defect]
    assert error["fault"]
    assert error["message"].startswith(f"the pass 'mine' {description}")
    assert bool(re.search(r'mine.py", line 14,? in run', error["message"])) == has_stack
    assert "pass_runner" not in error["message"]
    program, *arguments = shlex.split(error["message"].splitlines()[-1])
    assert program == "gpubuild"
    assert (
        f"the pass 'mine' {description}" in project.run(*arguments, cwd=tmp_path, status=1).stderr
    )


def test_opt_shows_what_each_pass_did(project):
    lint = create_plugin("context.remark(function, 'looked')", name="lint")
    project.write(
        {
            "a.frag": create_fragment_shader("sin(gl_FragCoord.x) + 2.5"),
            "mine.py": create_scaling_plugin(3.0),
            "lint.py": lint,
        }
    )
    project.configure('plugins = ["mine.py", "lint.py"]')
    call = "opt", "a.frag", "--passes", "lint,mine"
    process = project.run(*call, "--diff")
    edits = [line for line in process.stdout.splitlines()[2:] if line[0] in "+-"]
    assert [re.sub(r"%v\d+", "%", line) for line in edits] == [
        "-  store float %, ptr addrspace(4) @c",
        "+  % = fmul contract float %, 3.0",
        "+  store float %, ptr addrspace(4) @c",
    ]
    assert "remark: looked" in process.stderr
    assert not project.run(*call, "--no-remarks").stderr
    before, after = (project.run(*call, "--print-after", name).stdout for name in ("lint", "all"))
    assert before.startswith("; after lint, which changed nothing\n")
    assert after.startswith("; after mine\n")
    assert [canonicalize(text.encode()).count(b"fmul") for text in (before, after)] == [0, 1]
    assert "did you mean 'mine'" in project.run(*call, "--print-after", "mien", status=2).stderr
    assert "no pass changed" in project.run("opt", "a.frag", "--diff").stdout


def test_opt_shows_the_diff_of_a_pass_that_left_invalid_ir(project):
    project.write(
        {"a.frag": create_fragment_shader(), "mine.py": create_plugin(list(DEFECTS)[-1])}
    ).configure(ENABLE_PLUGIN)
    assert "+  store i32 1" in project.run("opt", "a.frag", "--diff", status=1).stdout


def test_opt_has_color_on_a_terminal(project):
    project.write(
        {"a.frag": create_fragment_shader("gl_FragCoord.x"), "mine.py": create_scaling_plugin(3.0)}
    ).configure(ENABLE_PLUGIN)
    controller, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(
        [GPUBUILD, "opt", "a.frag", "--diff"], cwd=project.root, env=env, stdout=terminal
    )
    assert re.search(rb"\x1b\[32m\+ +%v\d+ = fmul", os.read(controller, 1 << 16))
    assert "\x1b" not in project.run("opt", "a.frag", "--diff").stdout


def test_the_fixture_takes_several_files_settings_and_installed_passes(run_passes):
    files = {
        "a.frag": create_fragment_shader("F(gl_FragCoord.x)", '#include "b.glsl"'),
        "b.glsl": "#define F G",
    }
    outcome = run_passes(files, "trig-range-reduction", "round-trip", defines={"G": "cos"})
    assert outcome.changed == ["trig-range-reduction", "round-trip"]
    assert outcome.remarks == ["4: reduced the argument of cos"]
    assert "RoundEven" in outcome.diff
    with pytest.raises(AssertionError, match=r"a.frag:4: error: 'G'"):
        run_passes(files)
    with pytest.raises(AssertionError, match="nothing to compare"):
        run_passes(create_fragment_shader()).assert_same_results()


def test_engine_passes_accept_their_documented_options(project):
    declarations = "layout(binding = 5) uniform sampler2D shadowMap;"
    declarations += "layout(constant_id = 0) const int TAP_COUNT = 1;"
    shader = create_fragment_shader("texture(shadowMap, vec2(TAP_COUNT)).x", declarations)
    settings = (
        'emit = ["json"]\npasses.detect-nan.enabled = true\npasses.zero-initialize.enabled = true\n'
    )
    tables = "".join(read_code_blocks("engine-passes.md", "toml"))
    project.write({"a.frag": shader}).configure(settings + tables).build()
    result = json.loads(project.read_outputs()["generic/a.frag.json"])
    bindings = [(b["name"], b["set"], b["binding"]) for b in result["entry_points"][0]["bindings"]]
    assert (bindings, result["spec_constants"]) == ([("nan_log", 0, 31), ("shadowMap", 2, 0)], [])
    project.configure('passes.remap-bindings = { enabled = true, bindings = { a = "7" } }')
    assert "SET:BINDING" in project.run("build", status=2).stderr
