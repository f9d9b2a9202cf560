"""Bundles stay complete, and their C reader finds each shader and tolerates any input."""

import os
import struct
import subprocess

import pytest

from support.harness import REPOSITORY, create_fragment_shader

BOTH = 'targets = ["generic", "xe2"]\n[bundles.pack]\n[bundles.c]\n'
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def read_pack(project):
    """Return the pack's modules by source and target, decoded per docs/bundles.md."""
    data = (project.out / "shaders.pack").read_bytes()
    magic, version, _, size, count = struct.unpack_from("<8s4I", data)
    assert (magic, version, size) == (b"GPUBPACK", 1, len(data))
    strings, modules = data[32 + 32 * count :], {}
    for *names, offset, length in struct.iter_unpack("<8I", data[32 : 32 + 32 * count]):
        source, _, _, target, *_ = (strings[at:].partition(b"\0")[0].decode() for at in names)
        assert offset % 16 == 0
        modules[source, target] = data[offset : offset + length]
    return modules


def assert_complete(project, count):
    records = [record for record in project.read_manifest().values() if record["source"]]
    assert len(records) == count
    outputs = project.read_outputs()
    assert read_pack(project) == {(r["source"], r["target"]): outputs[r["path"]] for r in records}


@pytest.fixture
def bundled(project):
    return project.configure(BOTH).write(
        {"a.frag": create_fragment_shader(), "b.frag": create_fragment_shader("2.0")}
    )


def test_the_reader_finds_each_shader_and_tolerates_corruption(project):
    odd = 'we"ird*/ é%s.frag'
    project.write(
        {odd: create_fragment_shader("A * float(B)"), "plain.frag": create_fragment_shader()}
    ).configure("""
        targets = ["generic", "xe2"]
        output = "{target}/{hash}.{ext}"
        target.xe2.debug = "names"
        bundles = { pack = {}, c = { stem = "mine", formats = ["spv"] } }
        [[shaders]]
        files = ["we*/*"]
        permutations = { A = ["max(1.0,2.0)", "3.0"], A1 = [0], B = [1, 10] }
        [[shaders]]
        files = ["plain.frag"]
        emit = ["spv", "json"]
    """)
    project.build()
    out, reader = project.out, project.root.parent / "reader"
    checked = ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover", *STRICT]
    source = REPOSITORY / "tests/support/pack_reader.c"
    subprocess.run(["gcc", *checked, "-I", out, source, "-o", reader], check=True)
    subprocess.run(["g++", *STRICT, "-fsyntax-only", "-xc++", out / "mine.c"], check=True)

    def read(*key):
        command, env = [reader, out / "shaders.pack", *key], {"ASAN_OPTIONS": "detect_leaks=0"}
        result = subprocess.run(command, capture_output=True, env=env)
        assert not result.stderr, result.stderr.decode()
        return None if result.returncode else result.stdout

    records = [record for record in project.read_manifest().values() if record["source"]]
    assert len(records) == 12
    for record in records:
        axes = [f"{k}={v}".replace(",", "\\,") for k, v in reversed(record["permutation"].items())]
        key, expected = (record["source"], "main", ",".join(axes)), out / record["path"]
        assert read(*key, record["target"], record["format"]) == expected.read_bytes()
        if record["target"] == "generic":
            assert read(*key, "gen9", record["format"]) == expected.read_bytes()
    for permutation in "", "A=3.0,B=1", "A=3.0,A1=0,B=2", "A=3.0,A1=0,B=1,C=1":
        assert read(odd, "main", permutation, "xe2", "spv") is None
    assert read("plain.frag", "other", "", "xe2", "spv") is None
    assert read(os.environ.get("FUZZ_SECONDS", "1")) == b""


def test_a_bundle_is_complete_after_any_build_and_is_not_rewritten_if_unchanged(bundled):
    project, pack = bundled, bundled.out / "shaders.pack"
    project.build()
    assert pack.read_bytes().count(project.read_output("a.frag")) == 1  # for both targets
    written = pack.stat().st_mtime_ns
    assert (
        project.write({"a.frag": create_fragment_shader() + "// a comment"}).build().written == []
    )
    assert pack.stat().st_mtime_ns == written
    complete_pack = pack.read_bytes()
    narrowed = project.write({"a.frag": create_fragment_shader("3.0")}).build("--target", "xe2")
    assert narrowed.written == ["xe2/a.frag.spv"] and "'pack' is stale" in narrowed.stderr
    assert project.read_manifest()["shaders.pack"]["stale"] and pack.read_bytes() == complete_pack
    assert project.build("--target", "generic").written == [
        "generic/a.frag.spv",
        "shaders.c",
        "shaders.pack",
    ]
    assert_complete(project, 4)

    complete_pack = pack.read_bytes()
    project.write({"b.frag": "broken", "c.frag": create_fragment_shader("4.0")}).build(status=1)
    assert project.read_manifest()["shaders.pack"]["stale"] and pack.read_bytes() == complete_pack
    (project.root / "b.frag").unlink()
    project.build()
    (project.out / "generic/a.frag.spv").unlink()
    assert "generic/a.frag.spv was deleted" in project.build("--target=xe2", status=1).stderr
    project.build()
    pack.unlink()
    assert project.build().written == ["shaders.pack"]
    project.assert_clean()

    removed = project.configure(BOTH.replace("[bundles.c]", 'stem = "all"')).build().removed
    assert removed == ["shaders.c", "shaders.h", "shaders.pack"]
    project.run("clean")
    assert not project.out.exists()


def test_watch_keeps_a_bundle_complete(bundled):
    with bundled.watch() as watch:
        (bundled.out / "generic/b.frag.spv").unlink()
        bundled.write({"a.frag": create_fragment_shader("3.0")})
        edited = watch.read_cycle()
        assert edited.idle["ok"] and "shaders.pack" in edited.written
        assert_complete(bundled, 4)
        (bundled.out / "shaders.pack").unlink()
        assert bundled.build().written == ["shaders.pack"]
        (bundled.root / "b.frag").unlink()
        watch.read_until(path="generic/b.frag.spv")
        watch.read_cycle()
        assert_complete(bundled, 2)


PLUGIN = """
from dataclasses import dataclass
from gpubuild.api import Bundler, hookimpl

@dataclass(frozen=True)
class Sizes(Bundler):
    name = "sizes"
    file: str

    def bundle(self, outputs, read):
        return {self.file: repr([(o.source, len(read(o)) // 1) for o in outputs]).encode()}

@hookimpl
def gpubuild_bundlers():
    return [Sizes]
"""


def test_a_plugin_can_bundle_and_its_errors_are_reported(project):
    config = 'plugins = ["sizes.py"]\nbundles.sizes.file = "{}"'
    project.write({"a.frag": create_fragment_shader(), "sizes.py": PLUGIN}).configure(
        config.format("s")
    ).build()
    assert (
        project.read_outputs()["s"]
        == repr([("a.frag", len(project.read_output("a.frag")))]).encode()
    )
    failed = project.write({"sizes.py": PLUGIN.replace("// 1", "// 0")}).build(status=1)
    assert "the bundler 'sizes' raised ZeroDivisionError" in failed.stderr
    assert project.read_manifest()["s"]["stale"] and not project.build(status=1).idle["ok"]
    project.write({"sizes.py": PLUGIN})
    for path in "../s", "generic/A.frag.spv":
        assert f"'{path}' leaves" in project.configure(config.format(path)).build(status=1).stderr


@pytest.mark.parametrize(
    ("config", "status", "message"),
    [
        ("[bundles.pak]", 2, "unknown bundler 'pak'; did you mean 'pack'?"),
        ("bundles.c.stm = 'x'", 2, "bundles.c.stm: unknown option 'stm'; did you mean 'stem'?"),
        ("bundles.c.stem = '../x'", 2, "bundles.c: the stem '../x' is not a C identifier"),
        (
            "bundles.pack = {}\nshaders = [{}, { debug = 'names', output = 'other' }]",
            1,
            "generic/a.frag.spv and other have the same lookup key",
        ),
    ],
)
def test_an_invalid_bundle_is_reported(project, config, status, message):
    assert (
        message
        in project.write({"a.frag": create_fragment_shader()})
        .configure(config)
        .build(status=status)
        .stderr
    )
