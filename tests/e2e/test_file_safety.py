"""gpubuild replaces and deletes only the files that it wrote."""

import os
import stat

import pytest

from gpubuild.engine.guarded_files import write_generated_file
from gpubuild.errors import ConfigError

from support.harness import Project, create_fragment_shader

A = "generic/a.frag.spv"


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE_DIR", str(project.cache))
    return project.write({"a.frag": create_fragment_shader()})


@pytest.mark.parametrize("path", [A, "shaders.h"])
def test_unlisted_file_at_an_output_path_is_refused(project, path):
    project.configure("[bundles.c]").write({f"build/shaders/{path}": "user"})
    stderr = project.build(status=1).stderr
    assert f"{path}: refusing to replace" in stderr and "shaders.c" not in project.read_outputs()
    project.run("clean")
    assert project.read_outputs() == {path: b"user"}


def test_listed_output_that_becomes_a_link_to_a_source_is_refused(project):
    project.configure('output = "{target}/{name}"').build()
    (project.out / "generic/a.frag").unlink()
    (project.out / "generic").rmdir()
    (project.out / "generic").symlink_to(project.root)
    assert "refusing to replace" in project.build(status=1).stderr
    project.run("clean")
    assert (project.root / "a.frag").read_text() == create_fragment_shader()


def test_second_project_cannot_take_over_an_output_directory(project, tmp_path):
    out = tmp_path / "shared"
    project.build("--out", out)
    other = Project(tmp_path / "other", project.cache).write({"b.frag": create_fragment_shader()})
    for command in "build", "clean":
        assert str(project.root) in other.run(command, "--out", out, status=2).stderr
    other.env["GPUBUILD_CACHE_DIR"] = str(tmp_path / "other cache")
    assert "another project" in other.build("--out", out, status=2).stderr
    assert (out / A).exists()
    moved = project.root.rename(tmp_path / "moved")
    assert Project(moved, project.cache).build("--out", out).idle["ok"]


@pytest.mark.parametrize("command", ["build --trace", "watch --address-file"])
def test_option_does_not_replace_a_users_file(project, command):
    assert "a.frag: error: refusing" in project.run(*command.split(), "a.frag", status=2).stderr
    assert (project.root / "a.frag").read_text() == create_fragment_shader()


def test_generated_file_is_replaced_until_it_is_edited(project):
    path, link = project.root / "generated", project.root / "link"
    link.symlink_to(path)
    write_generated_file(str(path), b"first")
    write_generated_file(str(link), b"second")
    assert (path.read_bytes(), link.is_symlink()) == (b"second", True)
    with pytest.raises(ConfigError, match="an input file"):
        write_generated_file(str(path), b"third", inputs=[str(link)])
    path.write_bytes(b"edited")
    with pytest.raises(ConfigError, match="did not write"):
        write_generated_file(str(path), b"third")


def test_pipe_receives_the_data_and_stays_a_pipe(project):
    os.mkfifo(path := project.root / "pipe")
    with pytest.raises(OSError, match="No such device"):  # it has no reader
        write_generated_file(str(path), b"data")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_generated_file(str(path), b"data")
        assert reader.read() == b"data" and stat.S_ISFIFO(path.stat().st_mode)
