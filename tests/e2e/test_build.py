"""`gpubuild build`: incremental builds, the manifest, input encodings and the cache."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest
from llvmlite import binding

from gpubuild.ir.spirv.binary import decode_string

from support.harness import GPUBUILD, REPOSITORY, create_fragment_shader
from support.shaders import get_opcodes, get_statements, is_valid

A, B = "generic/a.frag.spv", "generic/b.frag.spv"
WITH_HEADER = create_fragment_shader("V", '#include "v.h"')


@pytest.fixture
def built(project):
    """A built project with two shaders, the first of which includes a header."""
    project.write(
        {"a.frag": WITH_HEADER, "v.h": "#define V 1.0\n", "b.frag": create_fragment_shader("2.0")}
    )
    assert project.build().written == [A, B]
    return project


def test_no_configuration_builds_each_shader(project):
    staged = create_fragment_shader(head="#pragma shader_stage(fragment)")
    project.write(
        {
            "s/sky.frag": create_fragment_shader(),
            "x.frag.glsl": create_fragment_shader(),
            "staged.glsl": staged,
        }
    )
    project.write({"header.glsl": "int x;", "old.spv": "?", ".git/y.frag": "?", "notes.txt": "?"})
    project.write({"env/pyvenv.cfg": "", "env/z.frag": "?", "build/shaders/mine.frag": "?"})
    result = project.build()
    assert result.written == [
        f"generic/{n}.spv" for n in ("s/sky.frag", "staged.glsl", "x.frag.glsl")
    ]
    assert result.idle == {"event": "idle", "ok": True, "compiled": 3, "written": 3, "failed": 0}
    record = project.read_manifest()["generic/s/sky.frag.spv"]
    assert record == {
        "path": "generic/s/sky.frag.spv", "source": "s/sky.frag", "target": "generic",
        "stage": "fragment", "entry": "main", "permutation": {}, "format": "spv",
        "sha256": hashlib.sha256(is_valid(project.read_output("s/sky.frag"))).hexdigest(),
    }  # fmt: skip
    assert {"event": "output", **record} in result.events


def test_no_op_build_imports_no_heavy_module(built):
    built.write({"p.py": ""}).configure('plugins = ["p.py"]').build()
    command = [sys.executable, "-X", "importtime", GPUBUILD, "build"]
    process = subprocess.run(command, cwd=built.root, env=built.env, capture_output=True, text=True)
    assert process.stdout == "up to date\n"
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "gpubuild.engine.noop_cache" in loaded
    assert loaded.isdisjoint(
        ["subprocess", "ctypes", "pluggy", "typing", "msgspec", "llvmlite", "watchdog"]
    )


def test_an_edit_rebuilds_only_what_it_affects(built):
    result = built.write({"v.h": "#define V 3.0\n"}).build()
    assert (result.compiled, result.written) == (1, [A])
    result = built.write({"v.h": "#define V 1.0\n"}).build()
    assert (result.compiled, result.written) == (0, [A])


def test_unchanged_output_keeps_its_timestamp(built):
    times = [(built.out / name).stat().st_mtime_ns for name in (A, "manifest.json")]
    result = built.write({"a.frag": WITH_HEADER + "const int unused = 1;"}).build()
    assert (result.compiled, result.written) == (1, [])
    assert [(built.out / name).stat().st_mtime_ns for name in (A, "manifest.json")] == times


def test_the_front_end_runs_once_for_all_targets(project):
    result = (
        project.write({"a.frag": create_fragment_shader()})
        .configure('targets = ["xe2", "gen9"]')
        .build()
    )
    assert (result.compiled, len(result.written)) == (1, 2)


def test_a_failure_keeps_the_last_good_output(built):
    good = built.read_output("a.frag")
    built.write({"v.h": "\n#define V 1.0\nwrong;", "b.frag": create_fragment_shader("4.0")})
    for expected in [B], []:  # the second build reads the build log
        result = built.build(status=1)
        assert result.stderr.startswith("v.h:3:")
        assert (result.written, result.idle["ok"], result.idle["failed"]) == (expected, False, 1)
        assert built.read_output("a.frag") == good
        assert (built.read_manifest()[A]["stale"], "stale" in built.read_manifest()[B]) == (
            True,
            False,
        )
    assert built.write({"v.h": "#define V 1.0\n"}).build().written == []
    built.assert_clean()


def test_shared_diagnostic_is_reported_once_and_partial_one_names_its_jobs(project):
    text = create_fragment_shader(head='#include "w.h"\n#if B == 2\n#error two\n#endif')
    project.write(
        {
            "a.frag": text,
            "b.frag": create_fragment_shader(head='#include "w.h"'),
            "w.h": "int a__b;",
        }
    )
    result = project.configure("""
        targets = ["xe2", "gen9"]
        shaders = [{ files = ["*.frag"], permutations = { A = [0, 1], B = [1, 2] } }]
    """).build(status=1)
    error, warning = sorted(result.stderr.splitlines())
    assert error == "a.frag:4: error: '#error' : two [B=2] (2 of 4 permutations; first: A=0 B=2)"
    assert warning.startswith("w.h:1:5: warning: ")


@pytest.mark.parametrize(
    ("setting", "status", "severities"),
    [("show", 0, ["warning"]), ("error", 1, ["error"]), ("hide", 0, [])],
)
def test_warnings(project, setting, status, severities):
    project.write({"a.frag": create_fragment_shader(head="int a__b;")}).configure(
        f'warnings = "{setting}"'
    )
    assert [d["severity"] for d in project.build(status=status).diagnostics] == severities
    assert (A in project.read_outputs()) == (not status)


def test_only_generated_files_are_removed(built):
    built.write({"build/shaders/generic/notes.txt": "mine", f"build/shaders/{B}": "mine too"})
    for name in "a.frag", "b.frag":
        (built.root / name).unlink()
    assert built.build().removed == [A]
    assert set(built.read_outputs()) == {"generic/notes.txt", B, "manifest.json"}
    assert built.read_manifest() == {}


def test_manifest_paths_cannot_leave_the_output_directory(built):
    manifest = json.loads((built.out / "manifest.json").read_text())
    sha256 = hashlib.sha256((built.root / "v.h").read_bytes()).hexdigest()
    manifest["outputs"].append(manifest["outputs"][0] | {"path": "../../v.h", "sha256": sha256})
    (built.out / "manifest.json").write_text(json.dumps(manifest))
    built.run("clean")
    assert (built.root / "v.h").exists()


@pytest.mark.parametrize(
    "text", ["// JSON5\n{}", '{"name": "my web app"}', '{"version": 2, "outputs": []}']
)
def test_foreign_manifest_is_not_replaced(project, text):
    project.write({"a.frag": create_fragment_shader(), "build/shaders/manifest.json": text})
    assert "manifest.json: error: " in project.build(status=2).stderr
    assert project.read_outputs() == {"manifest.json": text.encode()}


def test_target_narrows_one_run(project):
    project.write({"a.frag": create_fragment_shader()}).configure(
        'targets = ["xe2", "gen9"]'
    ).build()
    result = project.write({"a.frag": create_fragment_shader("2.0")}).build("--target", "xe2")
    assert (result.written, result.removed) == (["xe2/a.frag.spv"], [])
    assert set(project.read_manifest()) == {"xe2/a.frag.spv", "gen9/a.frag.spv"}
    assert project.build().written == ["gen9/a.frag.spv"]
    assert project.configure('targets = ["xe2"]').build().removed == ["gen9/a.frag.spv"]
    project.assert_clean()


def test_external_output_directory_leaves_the_source_tree_unchanged(project, tmp_path):
    project.write({"a.frag": create_fragment_shader(), "p.py": "import helper", "helper.py": ""})
    project.configure('plugins = ["p.py"]')
    before = sorted(project.root.rglob("*"))
    project.build("project", "--out", "elsewhere", cwd=tmp_path)
    assert (tmp_path / "elsewhere" / A).exists()
    assert sorted(project.root.rglob("*")) == before


@pytest.mark.parametrize(
    ("level", "kept"),
    [
        ("none", set()),
        ("names", {"Name"}),
        ("lines", {"Name", "Line"}),
        ("source", {"Name", "Line"}),
    ],
)
def test_debug_levels(project, level, kept):
    text = create_fragment_shader(
        'V; debugPrintfEXT("hello")', '#extension GL_EXT_debug_printf : enable\n#include "v.h"'
    )
    project.write({"a.frag": text, "v.h": "#define V 1.0 // secret"})
    project.configure(f'debug = "{level}"').build()
    module = is_valid(project.read_output("a.frag"))
    assert {"Name", "Line"} & set(get_opcodes(module)) == kept
    assert b"hello" in module
    assert str(project.root).encode() not in module
    sources = [
        decode_string(words[3:]) for name, words in get_statements(module) if name == "Source"
    ]
    assert list(filter(None, sources)) == [text, "#define V 1.0 // secret"] * (level == "source")


def test_llvm_text(project):
    project.write({"a.frag": create_fragment_shader()}).configure('emit = ["spv", "ll"]').build()
    module = binding.parse_assembly((project.out / "generic/a.frag.ll").read_text())
    module.verify()
    assert "store float 1.0" in str(module.get_function("main"))
    assert project.read_manifest()["generic/a.frag.ll"]["format"] == "ll"


def test_example_outputs_do_not_depend_on_the_path(project):
    ignored = shutil.ignore_patterns("build")
    shutil.copytree(
        REPOSITORY / "examples/renderer", project.root, dirs_exist_ok=True, ignore=ignored
    )
    options = ["--profile", "debug"]
    assert len(project.build("-j3", *options).written) == 24
    assert project.read_outputs() == project.create_clean_build(*options).read_outputs()


# File encodings


def test_encodings_and_line_endings_produce_the_same_output(project):
    def encode_text(text, encode):
        return encode(text.replace("#include", "// déjà vu\n#include"))

    encoders = {
        "plain": str.encode,
        "byte-order mark": lambda text: text.encode("utf-8-sig"),
        "crlf é": lambda text: text.replace("\n", "\r\n").encode(),
        "cr 100%": lambda text: text.replace("\n", "\r").encode(),
        'latin "1" [x]': lambda text: text.encode("latin-1"),
        "no last newline": lambda text: text.strip().encode(),
    }
    for name, encode in encoders.items():
        header = encode_text("#define V \\\n 1.0\n", encode)
        project.write({f"{name}/a.frag": encode_text(WITH_HEADER, encode), f"{name}/v.h": header})
    project.write({"gpubuild.toml": b'\xef\xbb\xbf# caf\xe9\r\ntargets = ["generic"]\r\n'}).build()
    assert len({project.read_output(f"{name}/a.frag") for name in encoders}) == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.frag", WITH_HEADER.encode("utf-16-le"), "a.frag: error: the file is binary or UTF-16"),
        ("a.frag", b"\x03\x02#\x07\0\0", "a.frag: error: the file is binary"),
        ("a.frag", b"", "start the file with a line such as `#version 450`"),
        ("v.h", "#define V \xa01.0", "such as a no-break space"),
        ("v.h", "x".encode("utf-16-le"), "a.frag:2: error: cannot include v.h: the file is binary"),
        ("v.h", '#include "v.h"\n', "v.h:1: error: include cycle: v.h -> v.h"),
        ("v.h", b" " * (17 << 20), "larger than the limit of 16 MB"),
    ],
    ids=["utf-16", "binary", "empty", "no-break space", "utf-16 header", "cycle", "huge"],
)
def test_invalid_file_fails_only_its_own_job(built, name, content, message):
    result = built.write({name: content, "b.frag": create_fragment_shader("5.0")}).build(status=1)
    assert message in result.stderr
    assert (result.written, built.read_manifest()[A]["stale"]) == ([B], True)


def test_links(project):
    project.write(
        {"real/a.frag": create_fragment_shader("V", '#include "../v.h"'), "v.h": "#define V 1.0"}
    )
    project.write({"deep/v.h": "#define V 2.0"})
    (project.root / "deep/link").symlink_to("../real")
    (project.root / "real/loop").symlink_to("..")
    assert project.build().written == ["generic/deep/link/a.frag.spv", "generic/real/a.frag.spv"]
    assert project.read_output("deep/link/a.frag") == project.read_output("real/a.frag")


def test_an_output_that_cannot_be_written_fails_alone(project):
    project.write(
        {
            "a.frag": create_fragment_shader(),
            "b.frag": create_fragment_shader(),
            f"build/shaders/{A}/x": "",
        }
    )
    result = project.build(status=1)
    assert (result.written, f"cannot write {A}" in result.stderr) == ([B], True)
    shutil.rmtree(project.out / A)
    assert project.build().written == [A]
    project.assert_clean()


# The cache


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"\0\0\x80?", b"\0\0\0@"),  # 1.0 becomes 2.0
    ],
)
def test_a_damaged_cache_is_never_misread(built, damage):
    for path in filter(os.path.isfile, built.cache.rglob("*")):
        path.write_bytes(damage(path.read_bytes()))
    shutil.rmtree(built.out)
    built.build()
    built.assert_clean()
    shutil.rmtree(built.out)
    assert built.build().written == [A, B]


def test_build_needs_no_cache_directory(project):
    project.write({"a.frag": create_fragment_shader(), "file": ""})
    project.env["GPUBUILD_CACHE_DIR"] = str(project.root / "file/cache")
    assert project.build().written == [A]


def test_the_cache_stays_within_its_limit(project):
    project.env["GPUBUILD_CACHE_MB"] = "0.2"
    project.write({"a.frag": create_fragment_shader("float(N)")})
    project.configure(f"shaders = [{{ permutations.N = {list(range(400))} }}]").build()
    size = sum(path.stat().st_size for path in project.cache.glob("cache*"))
    assert 0.1 * 2**20 < size <= 0.2 * 2**20


def test_concurrent_builds_write_each_output_once(project):
    project.write({f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(30)})
    command = [GPUBUILD, "build", "--json"]
    processes = [
        subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    idles = [json.loads(process.communicate()[0].splitlines()[-1]) for process in processes]
    assert sum(idle["written"] for idle in idles) == 30
    project.assert_clean()
