"""The automatic build server."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import gpubuild

from support.harness import (
    GPUBUILD,
    create_fragment_shader,
    create_gated_pass,
    create_plugin,
    list_processes,
    wait_until,
)

A = "generic/a.frag.spv"


@pytest.fixture
def project(project):
    with project.write({"a.frag": create_fragment_shader()}).enable_build_server():
        yield project


def edit_and_build(project, value, *arguments, status=0):
    return project.write({"a.frag": create_fragment_shader(value)}).build(*arguments, status=status)


def start_server(project):
    project.build()
    edit_and_build(project, "2.0")
    return project.read_address()["pid"]


def test_second_build_with_work_starts_a_server_that_writes_only_on_request(project):
    project.build()
    project.build()
    assert project.list_address_files() == []
    assert edit_and_build(project, "2.0").written == [A]  # it returns, so no pipe is held open
    pid = project.read_address()["pid"]
    output = project.read_output("a.frag")
    project.write({"a.frag": create_fragment_shader("3.0")})
    assert f"running: server {pid}" in project.run("daemon", "status").stdout
    assert project.read_output("a.frag") == output
    assert project.run("build").stdout == f"wrote {A}\n1 compiled, 1 written\n"
    assert "up to date" in project.run("explain", "a.frag").stdout

    project.write({"a.frag": create_fragment_shader("undeclared")})
    command = [sys.executable, "-X", "importtime", GPUBUILD, "build"]
    relayed = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert (relayed.returncode, relayed.stdout) == (1, b"1 compiled, 1 failed\n")
    assert b"\na.frag:4:" in relayed.stderr and b"argparse" not in relayed.stderr

    output = project.configure("targets = 1").read_output("a.frag")
    assert [d["file"] for d in edit_and_build(project, "4.0", status=2).diagnostics] == [
        "gpubuild.toml"
    ]
    assert project.read_output("a.frag") == output
    project.configure('profile.p.debug = "names"').write({"new/b.frag": create_fragment_shader()})
    project.build("--profile", "p", "--stamp", "../ok", "--depfile", "../ok.d")
    assert project.read_outputs() == project.create_clean_build("--profile", "p").read_outputs()
    assert "new/b.frag" in (project.root / "../ok.d").read_text()
    assert f"stopped: server {pid}" in project.run("daemon", "stop").stdout
    assert not list(project.cache.glob("gpubuild-daemons*/*.shortcut"))


@pytest.mark.parametrize(
    "variables", [{"GPUBUILD_SERVER": "0"}, {"GPUBUILD_SERVER": "", "CI": "true"}]
)
def test_server_can_be_disabled(project, variables):
    project.env |= variables
    project.build()
    assert edit_and_build(project, "2.0").written == [A]
    assert project.list_address_files() == []


def test_plugin_sees_the_callers_environment_and_prints_to_the_caller(project):
    project.write({"p.py": create_plugin('print("value", os.environ.get("VALUE"), flush=True)')})
    project.configure('plugins = ["p.py"]\npasses.mine.enabled = true')
    pid = start_server(project)
    project.env["MAKELEVEL"] = "1"
    assert "value None" in edit_and_build(project, "3.0").stderr
    assert project.read_address()["pid"] == pid
    project.env["VALUE"] = "new"
    assert "value new" in project.build().stderr
    assert project.read_address()["pid"] != pid


def test_build_survives_a_killed_server_and_the_server_exits_with_its_project(project):
    pid = start_server(project)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/cwd"))
    assert edit_and_build(project, "3.0").written == [A]
    pids = [json.loads(path.read_text())["pid"] for path in project.list_address_files()]
    assert set(pids) - {pid}
    shutil.rmtree(project.root)
    wait_until(lambda: list_processes().keys().isdisjoint(pids))


def test_interrupted_build_stops_the_servers_work(project):
    count_started = create_gated_pass(project)
    start_server(project)
    project.write({"slow.frag": create_fragment_shader()})
    with subprocess.Popen(
        [GPUBUILD, "build", "--json"], cwd=project.root, env=project.env
    ) as build:
        wait_until(count_started)
        build.send_signal(signal.SIGINT)
        assert build.wait(30) == 130
    wait_until(lambda: "idle:" in project.run("daemon", "status").stdout)
    assert list(project.read_manifest()) == [A]
    assert project.write({".go": ""}).build().written == ["generic/slow.frag.spv"]


def test_server_takes_and_returns_the_tokens_of_the_callers_jobserver(project):
    count_started = create_gated_pass(project)
    start_server(project)
    project.write({f"slow{n}.frag": create_fragment_shader(f"{n}.5") for n in range(6)})
    reader, writer = os.pipe()
    os.write(writer, b"+")
    env = project.env | {"MAKEFLAGS": f"-j2 --jobserver-auth={reader},{writer}"}
    options = {"cwd": project.root, "env": env, "pass_fds": (reader, writer)}
    with subprocess.Popen([GPUBUILD, "build", "-j4"], **options) as build:
        try:
            wait_until(lambda: count_started() == 2)
            os.set_blocking(reader, False)
            with pytest.raises(BlockingIOError):
                os.read(reader, 1)
        finally:
            project.write({".go": ""})
    assert (build.returncode, os.read(reader, 9)) == (0, b"+")
    os.close(reader)
    os.close(writer)


def test_python_api_calls_the_server_without_a_child_process(project, monkeypatch, capsys):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    gpubuild.build(project.root)
    project.write({"a.frag": create_fragment_shader("2.0")})
    gpubuild.build(project.root)
    monkeypatch.delattr(subprocess, "run")
    project.write({"a.frag": create_fragment_shader("3.0"), "b.frag": "#version 450\nwrong"})
    result = gpubuild.build(project.root)
    assert ([output.source for output in result.written], result.failed) == (["a.frag"], 1)
    assert project.root / "b.frag" in result.inputs and "b.frag:" in capsys.readouterr().err
