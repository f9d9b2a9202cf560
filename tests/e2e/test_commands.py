"""`init`, `clean`, `targets`, `plugins`, `explain`, and a build's terminal output."""

import os
import pty
import re
import subprocess

from support.harness import GPUBUILD, create_fragment_shader, create_plugin


def test_init_creates_a_project_that_builds(project):
    project.run("init", "new")
    assert project.build("new", "--profile", "debug").written == [
        "generic/shaders/gradient.frag.spv"
    ]
    assert "already exists" in project.run("init", "new", status=2).stderr


def test_init_uses_the_existing_shaders(project):
    project.write({"x/a.frag": create_fragment_shader()}).run("init")
    assert project.build().written == ["generic/x/a.frag.spv"]


def test_clean(project):
    project.write({"s/a.frag": create_fragment_shader()}).configure(
        'targets = ["xe2", "gen9"]'
    ).build()
    project.write({"build/shaders/xe2/mine.spv": "mine"}).run("clean", "--target", "gen9")
    assert set(project.read_manifest()) == {"xe2/s/a.frag.spv"}
    project.run("clean")
    assert [path.name for path in project.out.rglob("*")] == ["xe2", "mine.spv"]
    assert len(project.build().written) == 2


def test_targets(project):
    rows = project.configure('target.mine.extends = "xe2"').run("targets").stdout.splitlines()[1:]
    facts = {row[2:].split()[0]: row for row in rows}
    generations = "gen8 gen9 gen11 xe-lp xe-hpg xe-hpc xe-lpg xe2 xe3 generic mine"
    generations += " gcn4 gcn5 rdna1 rdna2 rdna3 rdna4"
    assert set(facts) == set(generations.split())
    assert re.search(r'extends xe2 +"bmg" +\[16, 32\] +false +true +true +128', facts["mine"])


def test_plugins(project):
    project.write({"p.py": create_plugin("pass", fields="floor: float = 0.5")})
    listing = project.configure('plugins = ["p.py"]').run("plugins").stdout
    for row in (
        r"glslang +front end +gpubuild",
        r"mine +pass +p\.py",
        r"floor = 0\.5",
        r"ll +emitter",
    ):
        assert re.search(row, listing)


def test_explain(project):
    def explain(name="a.frag"):
        return re.sub(" +", " ", project.run("explain", name).stdout)

    project.write({"a.frag": create_fragment_shader(head='#include "v.h"'), "lib/v.h": ""})
    project.configure('include = ["lib"]\noverride = [{ files = ["a.*"], defines.N = 1 }]').build()
    assert "now up to date" in explain()
    assert 'defines.N = "1" # gpubuild.toml: override[0]' in explain("lib/v.h")
    assert 'debug = "none" # default' in explain("build/shaders/generic/a.frag.spv")
    project.write({"v.h": ""})
    assert "now out of date: v.h appeared" in explain()
    project.build()
    assert "last rebuilt because v.h appeared" in explain()
    project.configure("defines.N = 2").build()
    assert "defines.N changed from 1 to 2" in explain()
    assert "did you mean 'a.frag'" in project.run("explain", "b.frag", status=2).stderr


def test_plain_lines_off_a_terminal(project):
    done = project.write({"a\x1b[2J.frag": create_fragment_shader()}).run("build")
    assert done.stdout == "wrote generic/a\\x1b[2J.frag.spv\n1 compiled, 1 written\n"


def test_a_progress_bar_on_a_terminal(project):
    project.write({f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(6)})
    project.write({"p.py": create_plugin("time.sleep(0.1)")})
    project.configure('plugins = ["p.py"]\npasses.mine.enabled = true')
    controller, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm"}
    subprocess.run(
        [GPUBUILD, "build", "-j1"], cwd=project.root, env=env, stdout=terminal, stderr=terminal
    )
    os.set_blocking(controller, False)
    output = b""
    while not output.endswith(b"6 compiled, 6 written\r\n"):
        output += os.read(controller, 1 << 16)
    assert re.search(rb"\d/6", output)
    assert b"wrote" not in output


def test_opt_prints_ir_with_the_project_s_settings(project):
    project.write({"a.frag": create_fragment_shader("sin(gl_FragCoord.x * N)")})
    project.configure("shaders = [{ permutations.N = [4, 8] }]")
    done = project.run("opt", "a.frag", "--passes", "trig-range-reduction")
    assert "RoundEven" in done.stdout
    assert ", 4.000000e+00" in done.stdout
    assert done.stderr.startswith("a.frag:4: remark: reduced")
    assert ", 2.000000e+00" in project.run("opt", "a.frag", "--set", "defines.N = 2").stdout
    assert not project.out.exists()


def test_opt_runs_only_the_listed_passes_in_order(project):
    passes = {f"p/{name}.py": create_plugin(f"print('{name}')", name) for name in "abc"}
    project.write({"a.frag": create_fragment_shader(), **passes})
    project.configure('plugins = ["p"]\npasses.c.enabled = true')
    assert project.run("opt", "a.frag", "--passes", "b,a").stderr == "b\na\n"
    assert project.run("opt", "a.frag").stderr == "c\n"


def test_opt_takes_the_format_from_the_extension(project):
    project.write({"a.frag": create_fragment_shader()}).build()
    project.run("opt", "a.frag", "-o", "x.spv")
    assert (project.root / "x.spv").read_bytes() == project.read_output("a.frag")
    project.run("opt", "x.spv", "-o", "x.bc")
    assert "store float 1.0" in project.run("opt", "x.bc").stdout
    assert "did you mean 'spv'" in project.run("opt", "a.frag", "-o", "x.spirv", status=2).stderr
    assert "unknown pass" in project.run("opt", "a.frag", "--passes", "x", status=2).stderr
    project.write({"a.frag": "?"}).run("opt", "a.frag", "-o", "x.spv", status=1)
    assert (project.root / "x.spv").read_bytes() == project.read_output("a.frag")
