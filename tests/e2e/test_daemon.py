"""`gpubuild daemon`, and `gpubuild build` while a daemon or a watch is running."""

import json
import mmap
import os
import shutil
import signal
import subprocess
import sys

import pytest

from support.harness import (
    GPUBUILD,
    create_fragment_shader,
    create_gated_pass,
    list_processes,
    wait_until,
)

A = "generic/a.frag.spv"


def is_handed_over(project, *arguments):
    """Only a build that is not handed over imports the no-op cache."""
    command = [sys.executable, "-X", "importtime", GPUBUILD, "build", *arguments]
    process = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True)
    assert process.returncode == 0, process.stderr
    return b"gpubuild.engine.noop_cache" not in process.stderr


def test_start_status_stop(project):
    project.write({"a.frag": create_fragment_shader(), "b.frag": "#version 450\nwrong"})
    assert "no daemon" in project.run("daemon", "status", status=1).stdout
    starts = [
        subprocess.Popen([GPUBUILD, "daemon", "start", *extra], cwd=project.root, env=project.env)
        for extra in ([], ["--out", "build/shaders"])
    ]
    try:
        assert [start.wait(60) for start in starts] == [0, 0]
        pid = project.read_address()["pid"]
        project.build(status=1)
        status = project.run("daemon", "status")
        assert f"running: daemon {pid}" in status.stdout
        assert "idle: 1 outputs, 1 failed" in status.stdout
        assert status.stderr.startswith("b.frag:")
        project.configure("broken = ")
    finally:
        assert "stopped" in project.run("daemon", "stop").stdout
    wait_until(lambda: pid not in list_processes())
    assert project.list_address_files() == []
    assert "no daemon" in project.run("daemon", "stop").stdout
    assert "gpubuild.toml" in project.run("daemon", "start", status=2).stderr
    project.configure('shaders = [{ files = ["none"] }]')
    assert "no shader matches" in project.run("daemon", "start", status=2).stderr


def test_a_build_returns_when_every_save_is_built(project):
    project.write(
        {"a.frag": create_fragment_shader(), "b.frag": create_fragment_shader(head="int a__b;")}
    )
    with project.configure('shaders = [{ files = ["*.frag"] }]').daemon():
        assert is_handed_over(project)
        result = project.build()
        assert (result.written, result.diagnostics[0]["file"]) == ([], "b.frag")

        os.link(project.root / "a.frag", project.root.parent / "other name")
        with (
            open(project.root.parent / "other name", "r+b") as file,
            mmap.mmap(file.fileno(), 0) as m,
        ):
            m[:] = create_fragment_shader("2.0").encode()  # which raises no event
        assert project.build().written == [A]
        (project.out / A).write_bytes(b"altered")
        assert project.build().written == [A]
        (project.root / "b.frag").unlink()
        project.build()
        project.assert_clean()

        project.write({"a.frag": "#version 450\nwrong"})
        assert project.build(status=1).stderr.startswith("a.frag:")
        (project.root / "a.frag").unlink()
        assert "no shader matches" in project.build(status=2).stderr
        project.write({"a.frag": create_fragment_shader()}).run("clean")
        project.build()
        project.assert_clean()


def test_only_a_call_for_the_same_outputs_is_handed_over(project):
    project.write({"a.frag": create_fragment_shader()})
    with project.configure('targets = ["generic", "xe2"]\nprofile.p.debug = "names"').watch():
        assert is_handed_over(project, "--out", project.out)
        for options in ["--profile", "p"], ["--target", "xe2"], ["--out", "../elsewhere"]:
            assert not is_handed_over(project, *options)
        project.env["PATH"] += os.pathsep + "/nowhere"  # this project uses no tool from the PATH
        assert is_handed_over(project)
        project.assert_clean()


def test_another_version_is_never_used(project, tmp_path):
    project.write({"a.frag": create_fragment_shader()})
    project.write({"../old/sitecustomize.py": "import gpubuild\ngpubuild.__version__ = '0.0.1'"})
    project.env["PYTHONPATH"] = str(tmp_path / "old")
    with project.daemon() as old:
        (tmp_path / "old/sitecustomize.py").unlink()
        assert not is_handed_over(project)
        assert "another version" in project.run("daemon", "status").stdout
        assert f"stopped: daemon {old['pid']} of another" in project.run("daemon", "start").stdout
        assert project.read_address()["pid"] != old["pid"]
        assert is_handed_over(project)


def test_daemon_can_be_stopped_after_its_project_is_deleted(project):
    with project.daemon():
        project.build()
        shutil.rmtree(project.root)
        stopped = project.run("daemon", "stop", project.root, cwd=project.root.parent).stdout
        project.root.mkdir()
    assert stopped.startswith("stopped")


def test_a_build_outlives_its_daemon(project):
    count_started = create_gated_pass(project)
    with project.write({"slow.frag": create_fragment_shader()}).daemon() as address:
        command = [GPUBUILD, "build", "--json"]
        build = subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE)
        wait_until(count_started)
        os.kill(address["pid"], signal.SIGKILL)
        project.write({".go": ""})
        assert json.loads(build.communicate(timeout=60)[0].splitlines()[-1])["ok"]
        assert "no daemon" in project.run("daemon", "status", status=1).stdout
    assert list(project.read_manifest()) == ["generic/slow.frag.spv"]


@pytest.mark.parametrize("content", ["", "[]", '{"port": "x"}'])
def test_damaged_address_file_is_ignored_and_rewritten(project, content):
    with project.write({"a.frag": create_fragment_shader()}).watch() as watch:
        address, (path,) = project.read_address(), project.list_address_files()
        watch.process.send_signal(signal.SIGSTOP)
        path.write_text(content)
        assert project.build().idle["ok"]
        watch.process.send_signal(signal.SIGCONT)
        wait_until(lambda: path.read_text() != content)
        assert project.read_address() == address


def test_start_with_other_options_replaces_a_daemon_but_not_a_watch(project):
    project.write({"a.frag": create_fragment_shader()}).configure('profile.p.debug = "names"')
    address_file = project.root.parent / "address"
    with project.daemon() as old:
        project.run("daemon", "start", "--profile", "p", "--address-file", address_file)
        assert (
            json.loads(address_file.read_text())["pid"]
            == project.read_address()["pid"]
            != old["pid"]
        )
        assert is_handed_over(project, "--profile", "p")
    with project.watch():
        assert "has another --poll" in project.run("daemon", "start", "--poll", status=2).stderr


def test_suspended_watch_is_named_by_the_commands_that_wait_for_it(project):
    count_started = create_gated_pass(project)
    with project.write({"slow.frag": create_fragment_shader()}).watch(wait=False) as watch:
        wait_until(count_started)
        watch.process.send_signal(signal.SIGSTOP)
        options = {"cwd": project.root, "env": project.env, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([GPUBUILD, "build"], **options) as build:
            try:
                assert "does not respond" in project.run("daemon", "stop", status=1).stderr
                assert f"watch {watch.process.pid}" in build.stderr.readline()
                assert "waiting for" in build.stderr.readline()
            finally:
                project.write({".go": ""})
                watch.process.send_signal(signal.SIGCONT)
        assert build.returncode == 0


def test_daemon_exits_after_its_project_is_deleted(project):
    with project.daemon() as address:
        shutil.rmtree(project.root)
        wait_until(lambda: address["pid"] not in list_processes())
        project.root.mkdir()
