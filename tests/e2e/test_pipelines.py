"""`[[pipelines]]` under `build`, `watch` and the build server."""

import pytest

from support.harness import create_fragment_shader

VERTEX = "#version 450\nlayout(location = 0) out vec2 uv;\nvoid main() { uv = vec2(1); }\n"
MOVED = VERTEX.replace("location = 0", "location = 1")
FRAGMENT = create_fragment_shader("uv.x", "layout(location = 0) in vec2 uv;")
CONFIG = '[[pipelines]]\nstages = ["s/{name}.vert", "s/{name}.frag"]\n'
MISMATCH = [("s/a.frag", 2)]


@pytest.fixture
def project(project):
    shaders = {"s/a.vert": VERTEX, "s/a.frag": FRAGMENT, "s/b.vert": VERTEX, "s/b.frag": FRAGMENT}
    return project.write(shaders).configure(CONFIG)


def get_locations(cycle):
    assert cycle.idle["ok"] == (not cycle.diagnostics)
    return [(event["file"], event["line"]) for event in cycle.diagnostics]


def edit_and_check(project):
    def build(*arguments):
        return get_locations(project.build(*arguments, status=None))

    assert build() == []
    cycle = project.write({"s/a.vert": MOVED}).build(status=1)
    assert (cycle.compiled, get_locations(cycle)) == (1, MISMATCH)
    assert build() == MISMATCH
    project.write({"s/b.frag": FRAGMENT + "float unused;"})
    assert build() == MISMATCH
    assert build("s/a.vert") == MISMATCH
    assert build("s/b.vert") == []
    project.write({"s/a.frag": "// a comment\n" + FRAGMENT})
    assert build() == [("s/a.frag", 3)]
    project.configure("")
    assert build() == []
    project.configure(CONFIG)
    assert build() == [("s/a.frag", 3)]
    project.write({"s/a.vert": VERTEX})
    assert build("s/a.frag") == []  # the last result of a.vert is out of date
    assert build() == []


def test_build_reports_the_current_mismatches(project):
    edit_and_check(project)


def test_the_build_server_reports_the_same(project):
    with project.enable_build_server():
        edit_and_check(project)


def test_watch_follows_edits_and_deletions_of_either_stage(project):
    with project.watch() as watch:
        project.write({"s/a.vert": MOVED})
        assert get_locations(watch.read_cycle()) == MISMATCH
        project.write({"s/a.frag": FRAGMENT.replace("location = 0) in", "location = 1) in")})
        assert get_locations(watch.read_cycle()) == []
        project.write({"s/a.vert": VERTEX})
        assert get_locations(watch.read_cycle()) == MISMATCH
        (project.root / "s/a.vert").unlink()
        assert get_locations(watch.read_cycle()) == []


def test_a_pipeline_that_matches_no_shader_is_a_configuration_error(project):
    error = project.configure(CONFIG.replace(".frag", ".frg")).run("build", status=2).stderr
    assert "gpubuild.toml:2: error: pipelines[0].stages: no shader matches [s/{name}.frg]" in error
