"""`gpubuild.build(...)`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpubuild

from support.harness import create_fragment_shader


@pytest.fixture(autouse=True)
def use_private_cache(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE_DIR", str(project.cache))


def test_result_lists_outputs_and_diagnostics(project, capsys):
    project.write({"a.frag": create_fragment_shader("V")})
    project.configure('defines.V = "${v}"\nprofile.debug.debug = "names"')
    out = project.root.parent / "elsewhere"
    options = {"out": out, "targets": ["xe2"], "profile": "debug", "variables": {"v": 2}}
    first = gpubuild.build(project.root, **options)
    (output,) = first.outputs
    assert first and first.written == first.outputs and first.compiled == 1
    assert (output.path, output.source, output.stage) == (
        out / "xe2/a.frag.spv",
        "a.frag",
        "fragment",
    )
    assert output.path.exists() and project.root / "a.frag" in first.inputs
    second = gpubuild.build(project.root, **options)
    assert (second.outputs, second.written, second.compiled) == (first.outputs, (), 0)

    project.write({"a.frag": create_fragment_shader("missing")})
    failed = gpubuild.build(project.root, **options)
    assert not failed and failed.failed == 1 and failed.outputs[0].stale
    assert (failed.diagnostics[0].file, failed.diagnostics[0].line) == ("a.frag", 4)
    assert "a.frag:4" in capsys.readouterr().err
    with pytest.raises(gpubuild.BuildError, match="missing") as raised:
        gpubuild.build(project.root, **options, check=True, quiet=True)
    assert raised.value.result.diagnostics == failed.diagnostics
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"targets": "xe9"}, "unknown target 'xe9'"), ({"jobs": 0}, "1 or more")],
)
def test_invalid_call_raises(project, options, message):
    with pytest.raises(gpubuild.ConfigError, match=message):
        gpubuild.build(project.root, **options)


def test_threads_may_build_concurrently(project):
    project.write({"a.frag": create_fragment_shader()})
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(gpubuild.build, [project.root] * 3))
    assert all(results) and sum(len(result.written) for result in results) == 1


@pytest.mark.parametrize("first", ["import gpubuild", "import gpubuild.engine.noop_cache"])
def test_build_is_callable_after_any_import_and_changes_no_process_state(project, first):
    script = f"""{first}
import os, signal, sys, threading
def get_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return os.getcwd(), sys.stdout, [*sys.meta_path, *sys.path], handlers, threading.enumerate()
before = get_state()
assert gpubuild.build().ok
from gpubuild import build
assert build().outputs and get_state() == before and "llvmlite" not in sys.modules
"""
    project.write({"a.frag": create_fragment_shader()})
    subprocess.run([sys.executable, "-c", script], cwd=project.root, check=True)
