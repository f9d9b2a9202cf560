"""gpubuild as a step of Make, Ninja, CMake and Meson."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

from support.harness import (
    GPUBUILD,
    REPOSITORY,
    create_fragment_shader,
    create_gated_pass,
    create_scaling_plugin,
    wait_until,
)

STEP = f"{GPUBUILD} build ../project --out out --stamp ok --depfile ok.d"
RULES = {
    "make": ("Makefile", f"ok:\n\t{STEP}\n-include ok.d\n"),
    "ninja": (
        "build.ninja",
        f"rule r\n command = {STEP}\n depfile = ok.d\n deps = gcc\nbuild ok: r\n",
    ),
}


def run_tool(project, *command, cwd=None, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": project.env | {"PATH": path}, "stderr": subprocess.STDOUT, "text": True}
    time.sleep(0.02)  # a parent cannot order changes within one tick of the clock
    result = subprocess.run(command, cwd=cwd or project.root, stdout=subprocess.PIPE, **options)
    time.sleep(0.02)
    assert (result.returncode != 0) == status, result.stdout
    return result.stdout


def has_run(output):
    return any(
        word in output for word in ("up to date\n", " compiled", " written", " removed", " failed")
    )


@pytest.fixture
def parent(project):
    """Return a factory of functions that run Make or Ninja, and report whether gpubuild ran."""
    directory = project.root.parent / "tree"
    directory.mkdir()
    project.out = directory / "out"

    def create_step(tool):
        (directory / RULES[tool][0]).write_text(RULES[tool][1])
        return lambda status=0: has_run(run_tool(project, tool, cwd=directory, status=status))

    return create_step


@pytest.mark.parametrize("tool", RULES)
def test_a_parent_runs_gpubuild_after_each_kind_of_change_and_only_then(project, parent, tool):
    step, header = parent(tool), "inc/a b#c$d:e.glsl"
    config = 'include = ["early/deep", "inc"]\nplugins = ["p.py"]\npasses.mine.enabled = true\n'
    project.configure(config).write({header: "#define V 1.0\n", "p.py": create_scaling_plugin(2.0)})
    project.write(
        {"s/a.frag": create_fragment_shader("V", f'#include "{header[4:]}"'), "s/sub/.keep": ""}
    )
    assert step() and not step()
    for change in (
        {header: "#define V 2.0\n"},
        {f"early/deep/{header[4:]}": "#define V 3.0\n"},
        {"p.py": create_scaling_plugin(3.0)},
        {"gpubuild.toml": config + 'debug = "names"'},
        {"s/sub/b.frag": create_fragment_shader()},
    ):
        before = project.read_outputs()
        project.write(change)
        assert step() and project.read_outputs() != before, change
        assert not step(), change
    project.build("--out", project.root.parent / "another")  # which writes to the cache
    assert not step()
    shutil.rmtree(project.root / "s/sub")
    assert step() and list(project.read_manifest()) == ["generic/s/a.frag.spv"]
    (project.out / "generic/s/a.frag.spv").unlink()
    assert step() and project.read_output("s/a.frag") and not step()
    project.write({"s/a.frag": "broken"})
    assert step(status=1) and step(status=1)


@pytest.mark.parametrize("tool", RULES)
def test_names_that_a_depfile_cannot_represent_are_tracked_and_stay_text(project, parent, tool):
    step = parent(tool)
    names = ["a;touch hacked;.frag", "b=c|%*.frag", "$(shell touch hacked).frag", "d\ne\\.frag"]
    names += ["f^g.frag", "<h>`.frag", "R&D/o'i\".frag", "R&D/plain.frag"]
    project.configure('output = "{hash}.{ext}"').write(
        dict.fromkeys(names, create_fragment_shader())
    )
    step()
    before = project.read_manifest()
    assert len(before) == len(names) and not step()
    for name in names[1], names[4], names[-1]:
        project.write({name: create_fragment_shader("2.0")})
        assert step() and project.read_manifest() != before and not step(), name
        before = project.read_manifest()
    (project.root / names[-2]).unlink()
    assert step() and len(project.read_manifest()) == len(names) - 1
    assert not list(project.root.parent.rglob("hacked"))


def test_the_depfile_is_the_same_from_a_build_a_snapshot_and_a_daemon(project):
    project.write(
        {"s/a.frag": create_fragment_shader("V", '#include "v.h"'), "s/v.h": "#define V 1.0\n"}
    )
    stamp, depfile = project.root / "build/ok", project.root / "build/ok.d"
    texts = []
    for server in nullcontext(), nullcontext(), project.daemon():
        with server:
            project.build("--stamp", "build/ok", "--depfile", "build/ok.d")
            texts.append(depfile.read_text())
            assert stamp.stat().st_mtime >= depfile.stat().st_mtime
            stamp.unlink()
            if len(texts) == 3:
                project.write({"s/new/b.frag": create_fragment_shader()})
                project.build("--stamp", "build/ok", "--depfile", "build/ok.d")
    prefixes = ("s/", str(project.root))
    project_lines = [
        [line for line in text.splitlines() if line.startswith(prefixes)] for text in texts
    ]
    assert project_lines[0] == project_lines[1] == project_lines[2]
    assert (
        texts[0].startswith("build/ok: ")
        and "s/v.h:" in project_lines[0]
        and f"\n{project.root}/s:\n" in texts[0]
    )
    assert "s/new/b.frag:" in depfile.read_text() and "run-again" not in depfile.read_text()
    project.configure("wrong = 1").build("--stamp", "build/ok", status=2)
    assert not stamp.exists()
    project.run("build", "--stamp", "s/v.h", status=2)
    assert (project.root / "s/v.h").read_text()


@pytest.mark.parametrize("option", ["--stamp", "--depfile"])
def test_a_users_file_is_not_taken_for_the_stamp_or_the_depfile(project, option):
    makefile = "all: \\\n  a.frag\n\ttrue\n"
    project.write({"a.frag": create_fragment_shader(), "Makefile": makefile})
    timestamp = (project.root / "Makefile").stat().st_mtime_ns
    assert "Makefile" in project.run("build", option, "Makefile", status=2).stderr
    assert (project.root / "Makefile").read_text() == makefile
    assert (project.root / "Makefile").stat().st_mtime_ns == timestamp


def test_a_save_during_the_build_is_not_hidden_by_the_stamp(project, parent):
    step, count_started = parent("make"), create_gated_pass(project)
    project.write({"slow.frag": create_fragment_shader()})
    with subprocess.Popen(["make"], cwd=project.out.parent, env=project.env) as make:
        wait_until(count_started)
        project.write({"late.frag": create_fragment_shader(), ".go": ""})
    assert make.returncode == 0 and step() and project.read_output("late.frag")


@pytest.mark.parametrize(("style", "tokens"), [("fifo", 0), ("fifo", 2), ("pipe", 1)])
def test_each_additional_worker_acquires_and_releases_a_token(project, style, tokens):
    count_started, fifo = create_gated_pass(project), project.root.parent / "fifo"
    project.write({f"slow{n}.frag": create_fragment_shader(f"{n}.0") for n in range(8)})
    os.mkfifo(fifo)
    ends = os.pipe() if style == "pipe" else (os.open(fifo, os.O_RDWR),) * 2
    os.write(ends[1], b"+" * tokens)
    address = f"fifo:{fifo}" if style == "fifo" else "{},{}".format(*ends)
    env = project.env | {"MAKEFLAGS": f" -j9 --jobserver-auth={address}"}
    with subprocess.Popen(
        [GPUBUILD, "build", "-j6", project.root], env=env, pass_fds=ends
    ) as build:
        wait_until(lambda: count_started() > tokens)
        project.write({".go": ""})
    assert build.returncode == 0 and len(list(project.root.glob(".started*"))) == tokens + 1
    os.write(ends[1], b"!")
    assert os.read(ends[0], 99) == b"+" * tokens + b"!"


def test_the_job_count_of_an_inaccessible_jobserver_limits_the_workers(project):
    create_gated_pass(project)
    project.write(
        {f"slow{n}.frag": create_fragment_shader(f"{n}.0") for n in range(8)} | {".go": ""}
    )
    project.env["MAKEFLAGS"] = " -j1 --jobserver-auth=3,4"
    project.build("-j6")
    assert len(list(project.root.glob(".started*"))) == 1


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles", "meson"])
def test_an_example_builds_incrementally_and_runs(project, device, generator):
    project.root = project.root.with_name("my game")
    project.out, program = project.root / "out dir/shaders", ["out dir/scale"]
    example = "meson" if generator == "meson" else "cmake"
    shutil.copytree(REPOSITORY / "examples" / example, project.root)
    if example == "meson":
        run_tool(project, "meson", "setup", "out dir", "--buildtype=debug")
        build, release = ["ninja", "-C", "out dir"], ["meson", "configure", "--buildtype=release"]
        program.append(project.out / "shaders.pack")
    else:
        module_option = "-Dgpubuild_DIR=" + project.run("cmake-dir").stdout.strip()
        run_tool(
            project,
            "cmake",
            "-B",
            "out dir",
            "-G",
            generator,
            module_option,
            "-DCMAKE_BUILD_TYPE=Debug",
        )
        build, release = ["cmake", "--build", "out dir"], ["cmake", "-DCMAKE_BUILD_TYPE=Release"]

    def build_shader():
        assert has_run(run_tool(project, *build))
        again = run_tool(project, *build)
        assert not has_run(again) and "Building" not in again and "Compiling" not in again, again
        assert "for generic" in run_tool(project, *program, "shader.spv", "gen9")
        return (project.root / "shader.spv").read_bytes()

    def run_shader(shader):
        return list(device.compute(shader, np.arange(4, dtype=np.uint32))[0])

    shader = build_shader()
    assert run_shader(shader) == [100, 103, 106, 109] and b"FACTOR" in shader
    project.write({"shaders/bias.glsl": "const uint BIAS = 200;\n"})
    assert run_shader(build_shader()) == [200, 203, 206, 209]
    project.write({"factor.in": "const uint FACTOR = 5;\n"})
    assert run_shader(build_shader()) == [200, 205, 210, 215]
    (project.root / "shaders/more").mkdir()
    time.sleep(0.02)  # so that the file is newer than every timestamp that the parent recorded
    project.write({"shaders/more/new.comp": "#version 450\nvoid main() {}\n"})
    build_shader()
    assert "xe2/more/new.comp.BIASED-0.spv" in project.read_manifest()
    shutil.rmtree(project.root / "shaders/more")
    run_tool(project, *release, "out dir")
    assert b"FACTOR" not in build_shader()
    assert "xe2/more/new.comp.BIASED-0.spv" not in project.read_manifest()
