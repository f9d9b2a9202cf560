"""After any sequence of edits, a build equals a clean build, byte for byte."""

import os
import shutil

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.harness import Project, create_fragment_shader, create_scaling_plugin, wait_until

CONFIG = """
include = ["first", "second"]
defines.D = {}
plugins = ["scale.py"]
passes.mine.enabled = true
shaders = [{{ files = ["s/**"], permutations.P = [0, 1] }}]
"""
HEADERS = [
    f"{directory}/{name}.h" for directory in ("s", "first", "second") for name in ("outer", "inner")
]
SHADERS = ["s/a.frag", "s/b.frag", "s/deep/c.frag"]


def create_source(name, digit):
    if name.endswith(".frag"):
        return create_fragment_shader(f"OUTER + float(D + P + {digit})", '#include "outer.h"')
    if name.endswith("outer.h"):
        return f'#include "inner.h"\n#define OUTER INNER * {digit}.0\n'
    return f"#define INNER {digit}.5\n"


def save_file(project, name, digit):
    """Each version of a file has the same size, and the previous timestamp is restored."""
    path = project.root / name
    old = path.stat() if path.exists() else None
    if name == "gpubuild.toml":
        text = CONFIG.format(digit)
    else:
        text = (
            create_scaling_plugin(f"{digit}.0")
            if name == "scale.py"
            else create_source(name, digit)
        )
    project.write({name: text})
    if old:
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def delete_file(project, name, _):
    (project.root / name).unlink(missing_ok=True)


def rename_file(project, name, digit):
    candidates = SHADERS if name in SHADERS else [h for h in HEADERS if h.endswith(name[-7:])]
    destination = project.root / candidates[digit % len(candidates)]
    if (project.root / name).exists():
        destination.parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).replace(destination)


def damage_output(project, damage, digit):
    outputs = sorted(project.out.rglob("fixed.frag*"))
    if damage == "directory":
        shutil.rmtree(project.out, ignore_errors=True)
    elif outputs and damage == "delete":
        outputs[digit % len(outputs)].unlink()
    elif outputs:
        path = outputs[digit % len(outputs)]
        old = path.stat()
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


digits = st.integers(1, 9)
source_edits = st.one_of(
    st.tuples(st.just(save_file), st.sampled_from(HEADERS + SHADERS), digits),
    st.tuples(st.just(save_file), st.sampled_from(["gpubuild.toml", "scale.py"]), digits),
    st.tuples(
        st.sampled_from([delete_file, rename_file]), st.sampled_from(HEADERS + SHADERS), digits
    ),
)
output_edits = st.tuples(
    st.just(damage_output), st.sampled_from(["delete", "alter", "directory"]), digits
)


def create_edit_sequences(edits):
    return st.lists(st.lists(edits, min_size=1, max_size=3), min_size=5, max_size=5)


def create_project(directory):
    project = Project(directory / "project", directory / "cache")
    for name in "gpubuild.toml", "scale.py", "second/outer.h", "second/inner.h", *SHADERS[:2]:
        save_file(project, name, 2)
    return project.write({"s/fixed.frag": create_fragment_shader("float(P)")})


def get_current_entries(project):
    return {
        path: record for path, record in project.read_manifest().items() if not record.get("stale")
    }


def assert_equals_clean_build(project, is_ok, clean):
    assert is_ok == clean.result.idle["ok"]
    actual = project.read_outputs()
    if is_ok:
        assert actual == clean.read_outputs()
    else:  # only the last good outputs may differ
        current = get_current_entries(project)
        assert current == clean.read_manifest()
        assert all(actual[path] == clean.read_outputs()[path] for path in current)


few_examples = settings(max_examples=6, phases=[Phase.generate])


@few_examples
@given(create_edit_sequences(source_edits | output_edits))
def test_build(tmp_path_factory, session):
    project = create_project(tmp_path_factory.mktemp("build"))
    project.build()
    for edits in session:
        for edit, *arguments in edits:
            edit(project, *arguments)
        assert_equals_clean_build(
            project, project.build(status=None).idle["ok"], project.create_clean_build()
        )


def move_directory(project, name, digit):
    """Move a directory out of the project and back, possibly under another name."""
    outside = project.root.parent / "outside"
    shutil.rmtree(outside, ignore_errors=True)
    destination = project.root / ["s/deep", "s/other", "first"][digit % 3]
    if (project.root / name).is_dir() and not (project.root / name).is_symlink():
        (project.root / name).rename(outside)
        if not os.path.lexists(destination):
            outside.rename(destination)


def create_link(project, name, digit):
    (project.root / name).unlink(missing_ok=True)
    (project.root / name).symlink_to(["../first", "../second", "deep"][digit % 3])


directory_edits = st.one_of(
    st.tuples(st.just(move_directory), st.sampled_from(["s/deep", "s/other", "first"]), digits),
    st.tuples(st.just(create_link), st.just("s/link"), digits),
)


@few_examples
@given(create_edit_sequences(source_edits | directory_edits))
def test_watch(tmp_path_factory, session):
    project = create_project(tmp_path_factory.mktemp("watch"))
    with project.watch():
        for edits in session:
            for edit, *arguments in edits:
                edit(project, *arguments)
            clean = project.create_clean_build()
            # File events alone must suffice, whereas a build would stat every file.
            wait_until(lambda clean=clean: get_current_entries(project) == clean.read_manifest())
            assert_equals_clean_build(project, project.build(status=None).idle["ok"], clean)


@pytest.mark.parametrize("name", ["first/outer.h", "second/inner.h", "scale.py", "gpubuild.toml"])
def test_an_edit_that_keeps_size_and_time(tmp_path, name):
    project = create_project(tmp_path)
    project.build()
    project.build()  # every signature is now reliable
    save_file(project, name, 7)
    assert project.build().written
    project.assert_clean()
