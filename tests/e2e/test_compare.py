"""`gpubuild compare`, against glslc's output."""

import json
import subprocess

import pytest

SHADER = """#version 450
layout(set = 0, binding = 1) uniform Frame { float gain; vec2 offset; } frame;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec2 color;
void main() { color = uv * frame.gain + frame.offset; }
"""


@pytest.fixture
def migrated(project):
    project.write({"a.frag": SHADER, "sub/a.frag": SHADER.replace("binding = 1", "binding = 5")})
    (project.root / "old").mkdir()
    subprocess.run(["glslc", "a.frag", "-o", "old/a.frag.spv"], cwd=project.root, check=True)
    return project


def compare(project, status):
    lines = project.run("compare", "old", "--json", status=status).stdout.splitlines()
    return list(map(json.loads, lines))


def test_names_and_optimization_do_not_change_an_interface(migrated):
    migrated.write({"a.frag": SHADER.replace("gain", "scale")})
    comparison, unmatched, summary = compare(migrated, status=0)
    assert (comparison["path"], comparison["differences"]) == ("generic/a.frag.spv", [])
    assert comparison["size"] < comparison["reference_size"]
    assert unmatched == {"event": "unmatched", "path": "generic/sub/a.frag.spv"}
    assert summary == {"event": "compared", "matched": 1, "different": 0, "unmatched": 1}


@pytest.mark.parametrize(
    ("old", "new", "slot"),
    [
        ("binding = 1", "binding = 2", "set 0 binding 2"),
        ("vec2 offset", "layout(offset = 16) vec2 offset", "set 0 binding 1"),
        ("location = 0) in", "location = 3) in", "input location 3"),
        ("uv *", "dFdxFine(uv) *", "capability DerivativeControl"),
    ],
)
def test_changed_interface_is_reported(migrated, old, new, slot):
    migrated.write({"a.frag": SHADER.replace(old, new)})
    assert f"generic/a.frag.spv: {slot}: " in migrated.run("compare", "old", status=1).stdout


def test_corrupt_or_unmatched_references_fail(migrated):
    reference = migrated.root / "old/a.frag.spv"
    reference.write_bytes(reference.read_bytes()[:70])
    assert "unreadable" in compare(migrated, status=1)[0]["differences"][0]["reference"]
    reference.rename(reference.with_name("b.frag.spv"))
    assert compare(migrated, status=1)[-1]["matched"] == 0
