"""Everything that a third-party plugin reads is an input, or else its result is not cached."""

import textwrap

import pytest

from support.harness import create_fragment_shader
from support.local_build import LocalBuild

SETTINGS = 'emit = ["tag"]'
OUTPUT = "generic/a.frag.tag"


def create_build(root, expression, top_level=""):
    """Return a project whose emitter writes the string `expression`."""
    source = f"""
import functools, glob, importlib, pathlib, subprocess, sys
ROOT = pathlib.Path(__file__).parent
sys.path.insert(0, str(ROOT / "lib"))
{textwrap.dedent(top_level)}
class Tag(Emitter):
    name = "tag"
    def emit(self, artifact): return str({expression}).encode()
"""
    return LocalBuild(root).write({"a.frag": create_fragment_shader()}).add_plugin(source)


@pytest.mark.parametrize(
    ("top_level", "expression", "name", "template"),
    [
        ("", "open('data').read()", "data", "{}"),
        ("", "(ROOT / 'data').read_text()", "data", "{}"),
        ("DATA = (ROOT / 'data').read_text()", "DATA", "data", "{}"),
        ("read = functools.cache(lambda: open('data').read())", "read()", "data", "{}"),
        ("import constants", "constants.VALUE", "lib/constants.py", "VALUE = {}"),
        ("", "importlib.import_module('con' + 'stants').VALUE", "lib/constants.py", "VALUE = {}"),
    ],
)
def test_a_file_is_an_input(tmp_path, top_level, expression, name, template):
    build = create_build(tmp_path, expression, top_level).write({name: template.format(1)})
    assert build.run(SETTINGS).outputs[OUTPUT] == b"1"
    assert build.run(SETTINGS).count_runs("emitter", "tag") == 0
    # What is read at load time makes the main process load the project again.
    settings = SETTINGS if top_level.startswith(("DATA", "import")) else None
    for value in 2, 3:
        outcome = build.write({name: template.format(value)}).run(settings)
        assert outcome.outputs[OUTPUT] == b"%d" % value
        assert settings or name in outcome.results[0].inputs


@pytest.mark.parametrize(
    ("top_level", "expression"),
    [
        ("", "os.path.exists('lib/optional.py')"),
        ("", "(ROOT / 'lib/optional.py').is_file()"),
        ("", "'optional.py' in os.listdir('lib')"),
        ("", "bool(glob.glob('lib/o*.py'))"),
        ("", "bool(importlib.util.find_spec('optional'))"),
        ("try: import optional\nexcept ImportError: optional = None", "bool(optional)"),
    ],
)
def test_the_absence_of_a_file_is_an_input(tmp_path, top_level, expression):
    build = create_build(tmp_path, expression, top_level).write({"lib/other": ""})
    assert build.run(SETTINGS).outputs[OUTPUT] == b"False"
    assert build.write({"lib/optional.py": ""}).run(SETTINGS).outputs[OUTPUT] == b"True"


@pytest.mark.parametrize(
    ("top_level", "expression"),
    [
        ("", "os.getenv('TAG')"),
        ("", "os.environ['TAG'] if 'TAG' in os.environ else None"),
        ("TAG = os.environ.get('TAG')", "TAG"),
    ],
)
def test_an_environment_variable_is_an_input(tmp_path, monkeypatch, top_level, expression):
    build = create_build(tmp_path, expression, top_level)
    assert build.run(SETTINGS).outputs[OUTPUT] == b"None"
    monkeypatch.setenv("TAG", "set")
    assert build.run(SETTINGS).outputs[OUTPUT] == b"set"
    monkeypatch.setenv("UNRELATED", "set")
    assert build.run(SETTINGS).count_runs("emitter", "tag") == 0


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("subprocess.run(['true'])", "started a process"),
        ("dict(os.environ)", "listed the environment"),
        ("open('/dev/urandom', 'rb').read(4)", "read /dev/urandom"),
        ("(ROOT / 'n').write_text((ROOT / 'n').read_text() + '.')", "modified its input n"),
    ],
)
def test_a_result_with_an_untrackable_input_is_not_cached(tmp_path, expression, reason):
    build = create_build(tmp_path, expression).write({"n": ""})
    build.run(SETTINGS)
    outcome = build.run(SETTINGS)
    assert outcome.count_runs("emitter", "tag") == 1
    assert not outcome.results[0].repeatable
    assert reason in outcome.messages[0][1]


def test_declared_tools_and_variables_make_a_child_process_cacheable(tmp_path, monkeypatch):
    build = LocalBuild(tmp_path).write({"a.frag": create_fragment_shader(), "s": "printf 1$TAG"})
    build.add_plugin("""
        import subprocess

        class Tag(Emitter):
            name, environment_variables = "tag", ("TAG",)
            def tools(self): return ["s"]
            def emit(self, artifact): return subprocess.check_output(["sh", "s"])
    """)
    assert build.run(SETTINGS).outputs[OUTPUT] == b"1"
    assert build.run(SETTINGS).count_runs("emitter", "tag") == 0
    monkeypatch.setenv("TAG", "x")
    assert build.run(SETTINGS).outputs[OUTPUT] == b"1x"
    assert build.write({"s": "printf 2$TAG"}).run(SETTINGS).outputs[OUTPUT] == b"2x"


def test_a_temporary_file_is_not_an_input(tmp_path):
    top_level = """
        import tempfile
        def round_trip():
            with tempfile.TemporaryDirectory() as directory:
                path = pathlib.Path(directory, "file")
                path.write_text("text")
                return path.read_text()
    """
    build = create_build(tmp_path, "round_trip()", top_level)
    assert build.run(SETTINGS).outputs[OUTPUT] == b"text"
    assert build.run(SETTINGS).count_runs("emitter", "tag") == 0


def test_inputs_do_not_accumulate_without_bound(tmp_path):
    build = create_build(tmp_path, "os.path.exists(artifact.job.permutation['N'])")
    outcome = build.run(f"{SETTINGS}\nshaders = [{{ permutations.N = {list(range(150))} }}]")
    assert all(str(n) in result.inputs for n, result in enumerate(outcome.results))
    assert max(len(result.inputs) for result in outcome.results) < 80
