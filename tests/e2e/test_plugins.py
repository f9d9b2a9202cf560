"""Plugins: discovery, ordering, caching and failure handling."""

import re

import pytest

from support.harness import REPOSITORY, create_fragment_shader, create_plugin, create_scaling_plugin
from support.shaders import get_constants, get_opcodes

ENABLE_PASS = 'plugins = ["p"]\npasses.mine.enabled = true\n'
IF_MULTIPLYING = "if function.find('fmul'):\n    {}"
CONSTANT = create_fragment_shader()
PRODUCT = create_fragment_shader("gl_FragCoord.x * 3.0")


def create_remarking_plugin(name, fields=""):
    return create_plugin(f"context.remark(function, '{name}')", name, fields)


def get_messages(result):
    return [diagnostic["message"] for diagnostic in result.diagnostics]


def test_options_and_facts_reach_the_pass(project):
    body = "context.warning(function, f'{self.n!r} {context.facts.subgroup_sizes}')"
    project.write({"a.frag": CONSTANT, "p/m.py": create_plugin(body, fields="n: float")})
    assert "missing required field `n`" in project.configure(ENABLE_PASS).build(status=2).stderr
    invalid = project.configure(ENABLE_PASS + 'passes.mine.n = "x"').build(status=2)
    assert "passes.mine.n: expected `float`, got `str`" in invalid.stderr
    result = project.configure(
        ENABLE_PASS + 'passes.mine.n = 2\ntargets = ["xe2", "small"]\n'
        'target.small = { extends = "xe2", facts.subgroup_sizes = [16] }'
    ).build()
    assert result.stderr.splitlines() == [
        f"a.frag:4: warning: 2.0 {sizes} [target {target}, pass mine] "
        f"(1 of 2 jobs; first: {target}/a.frag.spv)"
        for target, sizes in (("xe2", (16, 32)), ("small", (16,)))
    ]


def test_options_for_a_pass_that_is_off_get_a_warning(project):
    project.write({"a.frag": CONSTANT, "p/m.py": create_plugin("pass", fields="n: int = 0")})
    assert "'mine' is off" in project.configure('plugins = ["p"]\npasses.mine.n = 1').build().stderr


def test_constraints_determine_the_pass_order(project):
    project.write(
        {
            "a.frag": CONSTANT,
            "p/a.py": create_remarking_plugin("a", 'after = ("c", "not-installed")'),
        }
    )
    project.write(
        {
            "p/b.py": create_remarking_plugin("b"),
            "p/c.py": create_remarking_plugin("c"),
            "p/d.py": create_remarking_plugin("d", 'before = ("b",)'),
        }
    )
    project.configure('plugins = ["p"]\n' + "".join(f"passes.{n}.enabled = true\n" for n in "abcd"))
    assert get_messages(project.build()) == ["c", "d", "a", "b"]
    project.write({"p/c.py": create_remarking_plugin("c", 'after = ("a",)')})
    assert "cycle: a -> c -> a" in project.build(status=2).stderr


def test_a_pass_runs_only_on_modules_with_its_trigger(project):
    project.write({"a.frag": CONSTANT, "b.frag": create_fragment_shader("sin(gl_FragCoord.x)")})
    project.write(
        {"p/m.py": create_remarking_plugin("mine", "triggers = (ir.gpu.Sin,)")}
    ).configure(ENABLE_PASS)
    assert [d["file"] for d in project.build().diagnostics] == ["b.frag"]


def test_a_pass_can_create_the_trigger_of_a_later_pass(project):
    project.write(
        {
            "a.frag": CONSTANT,
            "p/m.py": create_scaling_plugin(2),
            "p/z.py": create_remarking_plugin("z", "triggers = ('fmul',)"),
        }
    )
    assert get_messages(project.configure(ENABLE_PASS + "passes.z.enabled = true").build()) == ["z"]


def test_a_module_that_no_pass_changes_keeps_its_bytes(project):
    project.write({"a.frag": PRODUCT, "p/m.py": create_remarking_plugin("mine")}).build()
    result = project.configure(ENABLE_PASS).build()
    assert (get_messages(result), result.written) == (["mine"], [])


def test_a_pass_runs_once_for_equal_permutations(project):
    project.write({"a.frag": CONSTANT, "p/m.py": create_plugin("print('running')")})
    project.configure(ENABLE_PASS + "shaders = [{ permutations.UNUSED = [1, 2, 3] }]")
    assert project.build("-j1").stderr.count("running\n") == 1


@pytest.mark.parametrize(
    ("plugin_path", "main", "helper", "usage"),
    [
        ("p/m.py", "p/m.py", "p/helper.py", "__import__('importlib').import_module('helper').K"),
        ("p", "p/m.py", "p/lib/k.py", "k()\ndef k():\n    from lib.k import K\n    return K"),
        ("p", "p/__init__.py", "p/k.py", "k()\ndef k():\n    from .k import K\n    return K"),
    ],
)
def test_an_imported_module_is_part_of_the_key(project, plugin_path, main, helper, usage):
    call, _, definition = usage.partition("\n")
    project.write(
        {"a.frag": CONSTANT, main: create_scaling_plugin(call) + definition, helper: "K = 2"}
    )
    project.configure(f'plugins = ["{plugin_path}"]\npasses.mine.enabled = true').build()
    result = project.write({helper: "K = 3"}).build()
    assert (result.compiled, len(result.written)) == (0, 1)
    project.assert_clean()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("1 / 0", "the pass 'mine' raised ZeroDivisionError: division by zero\n  File "),
        ("raise SystemExit", "the pass 'mine' raised SystemExit"),
        ("os.abort()", "the pass 'mine' crashed (Aborted)"),
        ("time.sleep(99)", "the pass 'mine' took over 3 s"),
        ("function.blocks[0].terminator.erase()", "the pass 'mine' left invalid IR"),
        ("function.find('fmul')[0].op = 'mul'", "the pass 'mine' left invalid IR"),
        ("context.error(function, 'not allowed')", "not allowed [pass mine]"),
    ],
)
def test_a_failing_pass_fails_one_shader_and_is_named(project, statement, message):
    project.write(
        {f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(8)} | {"3.frag": PRODUCT}
    )
    project.write({"p/m.py": create_plugin(IF_MULTIPLYING.format(statement))})
    result = project.configure(ENABLE_PASS + "timeout = 3\npasses.round-trip.enabled = true").build(
        "-j1", status=1
    )
    assert result.stderr.startswith("3.frag:")
    assert message in result.stderr
    assert (len(result.written), result.idle["failed"]) == (7, 1)


def test_a_crash_is_not_cached(project):
    marker = project.cache.with_name("crash")
    marker.touch()
    project.write(
        {
            "a.frag": CONSTANT,
            "p/m.py": create_plugin(f"os.path.exists({str(marker)!r}) and os.abort()"),
        }
    )
    project.configure(ENABLE_PASS).build(status=1)
    marker.unlink()
    assert len(project.build().written) == 1


def test_a_source_that_changes_mid_build_is_built_again(project):
    edit = f"open({str(project.root / 'a.frag')!r}, 'w').write({CONSTANT!r})"
    project.write({"a.frag": PRODUCT, "p/m.py": create_plugin(IF_MULTIPLYING.format(edit))})
    assert len(project.configure(ENABLE_PASS).build().written) == 1
    assert "FMul" not in get_opcodes(project.read_output("a.frag"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        (
            create_plugin("pass").replace("gpubuild_passes", "gpubuild_pass"),
            "unknown hook 'gpubuild_pass'",
        ),
        (create_plugin("pass").replace("[Mine]", "[Mine()]"), "is not a subclass of Pass"),
        (create_plugin("pass", "taken"), "the plugin 'p/a.py' provides 'taken' too"),
    ],
)
def test_a_plugin_that_cannot_load_is_named(project, text, message):
    project.write({"p/a.py": create_plugin("pass", "taken")})
    stderr = project.write({"p/m.py": text}).configure(ENABLE_PASS).build(status=1).stderr
    assert stderr.startswith("p/m.py: error: ")
    assert message in stderr


def test_a_third_party_front_end_and_emitter(project):
    text = """
from gpubuild.api import Compilation, Emitter, FrontEnd, hookimpl

class Hex(FrontEnd):
    name, languages = "hex", {"hex": (".hex",)}
    def compile(self, request, read):
        return Compilation(bytes.fromhex(read(request.path).decode()), "fragment")

class ToHex(Emitter):
    name = "hex"
    def emit(self, artifact): return artifact.module.hex().encode()

@hookimpl
def gpubuild_front_ends(): return [Hex()]
@hookimpl
def gpubuild_emitters(): return [ToHex()]
"""
    project.write({"a.frag": CONSTANT, "p.py": text})
    project.configure('plugins = ["p.py"]\nemit = ["spv", "hex"]\noptimize = "none"').build()
    project.write({"b.hex": project.read_outputs()["generic/a.frag.hex"], "c.hex": "00"})
    assert "c.hex: error: " in project.build(status=1).stderr
    assert project.read_output("b.hex") == project.read_output("a.frag")


def install_plugin(project, name, source):
    """Create a distribution as pip does, in a directory on the command's `sys.path`."""
    info = f"../site/{name}-1.0.dist-info"
    project.write({f"../site/{name}.py": source, f"{info}/METADATA": f"Name: {name}\nVersion: 1.0"})
    project.write({f"{info}/entry_points.txt": f"[gpubuild]\n{name} = {name}"})
    project.env["PYTHONPATH"] = str(project.root.parent / "site")


def test_an_installed_plugin_s_code_is_part_of_the_key(project):
    install_plugin(project, "scaler", create_scaling_plugin(2))
    install_plugin(project, "broken", "raise RuntimeError('import failed')")
    result = project.write({"a.frag": CONSTANT}).configure("passes.mine.enabled = true").build()
    assert "warning: broken: cannot load the plugin: RuntimeError: import failed" in result.stderr
    install_plugin(project, "scaler", create_scaling_plugin(3))
    result = project.build()
    assert (result.compiled, len(result.written)) == (0, 1)


def test_a_third_party_pass_replaces_a_built_in_one(project):
    project.write({"a.frag": CONSTANT, "p.py": create_remarking_plugin("round-trip", "n: int")})
    project.configure('plugins = ["p.py"]\npasses.round-trip = { enabled = true, n = 1 }')
    assert get_messages(project.build()) == ["round-trip"]


def test_a_variable_that_a_pass_reads_invalidates_a_finished_build(project):
    project.write({"a.frag": CONSTANT, "p/m.py": create_scaling_plugin("int(os.environ['K'])")})
    project.configure(ENABLE_PASS)
    for value, written_count in ("2", 1), ("2", 0), ("3", 1):
        project.env["K"] = value
        assert len(project.build().written) == written_count
    assert 0x40400000 in get_constants(project.read_output("a.frag"))  # 3.0


def test_a_pass_that_copies_the_environment_runs_in_every_build(project):
    body = "os.environ.copy(); print('running')"
    project.write({"a.frag": CONSTANT, "p/m.py": create_plugin(body)}).configure(ENABLE_PASS)
    assert [project.build().stderr for _ in range(2)] == ["running\n"] * 2


def test_watch_follows_what_a_pass_imports_and_opens(project):
    body = """
        import sys
        sys.path.append("lib")
        import constants
        context.remark(function, f"{constants.K} {open('data').read()}")
    """
    project.write({"a.frag": CONSTANT, "p/m.py": create_plugin(body)}).configure(ENABLE_PASS)
    with project.write({"lib/constants.py": "K = 1", "data": "a"}).watch() as watch:
        assert get_messages(watch.first) == ["1 a"]
        project.write({"lib/constants.py": "K = 2"})
        assert get_messages(watch.read_cycle()) == ["2 a"]
        project.write({"data": "b"})
        assert get_messages(watch.read_cycle()) == ["2 b"]


def test_equivalent_permutations_are_compiled_by_only_one_worker(project):
    project.write({"a.frag": PRODUCT})
    project.configure(f"shaders = [{{ permutations.UNUSED = {list(range(8))} }}]")
    result = project.build("-j2")
    assert (result.compiled, len(result.written)) == (1, 8)


def test_a_failed_emitter_keeps_its_previous_output(project):
    text = """
from gpubuild.api import Emitter, ShaderError, hookimpl

class NoProducts(Emitter):
    name = "txt"
    def emit(self, artifact):
        if artifact.ir().find("fmul"):
            raise ShaderError("it cannot multiply")
        return b"constant"

@hookimpl
def gpubuild_emitters(): return [NoProducts]
"""
    project.write({"a.frag": CONSTANT, "p.py": text})
    project.configure('plugins = ["p.py"]\nemit = ["txt", "spv"]').build()
    assert project.write({"a.frag": PRODUCT}).build(status=1).written == ["generic/a.frag.spv"]
    assert "it cannot multiply" in project.build(status=1).stderr
    assert project.read_outputs()["generic/a.frag.txt"] == b"constant"
    stale_paths = [path for path, entry in project.read_manifest().items() if entry.get("stale")]
    assert stale_paths == ["generic/a.frag.txt"]


def test_the_manual_s_examples_work(project):
    manual = (REPOSITORY / "docs/plugins.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    project.write({f"p/{index}.py": text for index, text in enumerate(examples)})
    block = "layout(binding = 0) uniform U { float u; };"
    project.write({"a.frag": create_fragment_shader("pow(u, 1.5)", block)})
    project.configure("""
        plugins = ["p"]
        targets = ["generic", "small"]
        emit = ["spv", "hex"]
        emitters.hex.comment = "//"
        passes.clamp-pow-base = { enabled = true, floor = 1e-6 }
        target.small = { extends = "generic", facts.max_bindings = 0 }
    """)
    result = project.build(status=1)
    expected_messages = {"clamped the base", "it has 1 bindings, and the limit is 0"}
    assert set(get_messages(result)) == expected_messages
    assert result.written == ["generic/a.frag.spv", "generic/a.frag.txt"]
    expected = f"// a.frag, fragment\n{project.read_output('a.frag').hex()}\n"
    assert project.read_outputs()["generic/a.frag.txt"] == expected.encode()
