"""Formats, checks, emitters and the caching of each."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.errors import ConfigError
from gpubuild_plugins.formats.spirv import SpirvTools

from support.harness import create_fragment_shader
from support.local_build import LocalBuild
from support.shaders import compile_spirv

SHADER = create_fragment_shader("gl_FragCoord.x * 3.0")
TEXT_FORMAT = """
    class Text(Format):
        name = "text"
        def optimize(self, module): return module.strip()
        def validate(self, module): return "it is empty" if not module else None
        def strip(self, module, debug): return module

    class TextCompiler(FrontEnd):
        name, format, languages = "textc", "text", {"text": (".txt",)}
        direct_formats = ("upper",)
        def check_args(self, args): pass
        def compile(self, request, read):
            text = read(request.path)
            if request.direct_format:
                suffix = f" {request.debug} {request.optimize} {request.args}"
                return Compilation(text.upper() + (read("suffix") or suffix.encode()), "compute")
            if b"direct only" in text:
                raise ShaderError("no module")
            return Compilation(text, "compute")

    class Plain(Emitter):
        name, formats = "plain", ("text",)
        def emit(self, artifact): return artifact.module

    class Upper(Emitter):
        name, formats = "upper", ("upper", "text")
        def get_compiler_args(self): return ("-u",)
        def emit(self, artifact): return artifact.module
"""
LABEL_EMITTER = """
    @dataclass(frozen=True)
    class Label(Emitter):
        name, extension = "label", "txt"
        template: str = "constant"
        def emit(self, artifact): return self.template.format(job=artifact.job).encode()
"""
FAILING_EMITTER = """
    class Failing(Emitter):
        name = "failing"
        def emit(self, artifact):
            {}
            return b"output"
"""


@pytest.fixture
def build(tmp_path):
    return LocalBuild(tmp_path).write({"a.frag": SHADER})


@pytest.fixture
def text_build(tmp_path):
    return LocalBuild(tmp_path).write({"a.txt": " text "}).add_plugin(TEXT_FORMAT)


def test_a_third_format_skips_the_passes_for_other_formats(text_build):
    outcome = text_build.run('emit = ["plain"]\npasses.round-trip.enabled = true')
    assert (outcome.outputs, outcome.messages) == ({"generic/a.txt.plain": b"text"}, [])
    outcome = text_build.write({"a.txt": " "}).run()
    assert not outcome.outputs
    assert outcome.messages[0][1].endswith("it is empty")


def test_a_pass_runs_on_a_third_format_through_its_codec(build):
    build.write({"a.hex": compile_spirv(SHADER, "a.frag").hex()}).add_plugin("""
        from gpubuild.ir import codecs

        class Hex(Format):
            name = "hex"
            def decode(self, module): return codecs.read("spirv", bytes.fromhex(module.decode()))
            def encode(self, module): return codecs.write("spirv", module).hex().encode()
            def optimize(self, module): return module
            def validate(self, module): return None
            def strip(self, module, debug): return module

        class HexInput(FrontEnd):
            name, format, languages = "hexc", "hex", {"hex": (".hex",)}
            def compile(self, request, read): return Compilation(read(request.path), "fragment")

        class Divide(Pass):
            name, formats, triggers = "divide", ("hex",), ("fmul",)
            def run_on_module(self, module, context):
                product = module.find("fmul")[0]
                product.replace_with(ir.Builder.before(product).div(*product.operands))

        class Count(Emitter):
            name, formats = "count", ("hex", "spirv")
            def emit(self, artifact): return b"%d" % len(artifact.ir().find("fdiv"))
    """)
    outputs = build.run('emit = ["count"]\npasses.divide.enabled = true').outputs
    assert outputs == {"generic/a.hex.count": b"1", "generic/a.frag.count": b"0"}


def test_a_direct_format_is_compiled_from_source_and_cached_by_its_inputs(text_build):
    outcome = text_build.run('emit = ["plain", "upper"]\ndebug = "names"')
    assert outcome.outputs["generic/a.txt.upper"] == b" TEXT  names True ('-u',)"
    assert text_build.run().compile_count == 0
    outcome = text_build.write({"suffix": "!"}).run()
    assert outcome.outputs == {"generic/a.txt.plain": b"text", "generic/a.txt.upper": b" TEXT !"}
    assert outcome.results[0].inputs["suffix"]


def test_a_direct_format_does_not_need_the_module(text_build):
    outcome = text_build.write({"a.txt": "direct only", "suffix": "!"}).run('emit = ["upper"]')
    assert outcome.outputs == {"generic/a.txt.upper": b"DIRECT ONLY!"}
    assert outcome.messages == [("remark", "the passes and checks did not run: no module")]
    outcome = text_build.run('emit = ["plain", "upper"]')
    assert outcome.outputs == {"generic/a.txt.upper": b"DIRECT ONLY!"}
    assert outcome.messages == [("error", "no module")]


def test_a_direct_format_warns_about_a_pass_that_it_misses(build):
    build.write({"a.bin": compile_spirv(SHADER, "a.frag")}).add_plugin("""
        class Binary(FrontEnd):
            name, languages, direct_formats = "binary", {"binary": (".bin",)}, ("raw",)
            def compile(self, request, read): return Compilation(read(request.path), "fragment")

        class Raw(Emitter):
            name, formats = "raw", ("raw",)
            def emit(self, artifact): return repr(artifact.job.changed_by).encode()
    """)
    group = 'shaders = [{ files = ["a.bin"], emit = ["raw"] }]\n'
    assert build.run(group).messages == []
    outcome = build.run(group + "passes.round-trip.enabled = true")
    assert outcome.outputs == {"generic/a.bin.raw": b"('round-trip',)"}
    assert outcome.messages == [
        ("warning", "'raw' is compiled from source, so it lacks the changes of 'round-trip'")
    ]


def test_emitters_have_options_and_are_cached_individually(build):
    build.add_plugin(LABEL_EMITTER).run('emit = ["spv", "label"]')
    outcome = build.run('emit = ["spv", "label"]\nemitters.label.template = "{job.stage}"')
    assert outcome.outputs["generic/a.frag.txt"] == b"fragment"
    assert (outcome.count_runs("emitter", "label"), outcome.count_runs("emitter", "spv")) == (1, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("emitters.label.template = 1", "emitters.label.template: expected `str`"),
        ("emitters.label.templat = ''", "unknown option 'templat'"),
        ("emitters.spv.x = 1", "unknown option 'x'"),
        ("emitters.lable = {}", "unknown emitter 'lable'"),
    ],
)
def test_invalid_emitter_options_are_rejected(build, line, message):
    with pytest.raises(ConfigError, match=message):
        build.add_plugin(LABEL_EMITTER).plan(line)


@pytest.mark.parametrize(
    ("field", "run_count"), [("stage", 1), ("source", 2), ("permutation[N]", 3)]
)
def test_jobs_share_an_emitter_s_result_unless_a_field_that_it_read_differs(
    tmp_path, field, run_count
):
    module = compile_spirv(SHADER, "a.frag")
    build = LocalBuild(tmp_path).write({"a.spv": module, "b.spv": module}).add_plugin(LABEL_EMITTER)
    outcome = build.run(f"""
        emitters.label.template = "{{job.{field}}}"
        shaders = [{{ files = ["*.spv"], emit = ["label"], permutations.N = [1, 2, 3] }}]
    """)
    assert len(outcome.outputs) == 6
    assert outcome.count_runs("emitter", "label") == len(set(outcome.outputs.values())) == run_count


@pytest.mark.parametrize(
    ("statement", "setting", "message", "is_repeatable"),
    [
        ("raise ShaderError('unsupported')", "", "unsupported", True),
        ("artifact.error('unsupported')", "", "unsupported", True),
        ("artifact.warning('lossy')", 'warnings = "error"', "lossy", True),
        ("1 / 0", "", "the emitter 'failing' raised ZeroDivisionError", False),
    ],
)
def test_an_emitter_fails_alone(build, statement, setting, message, is_repeatable):
    build.add_plugin(FAILING_EMITTER.format(statement))
    outcome = build.run(f'emit = ["failing", "spv"]\n{setting}')
    assert list(outcome.outputs) == ["generic/a.frag.spv"]
    (error,) = outcome.diagnostics
    assert (error.severity, error.file) == ("error", "a.frag")
    assert error.message.startswith(message)
    assert outcome.results[0].repeatable == is_repeatable


@pytest.mark.parametrize("slot", ["0, 1", "None, None"])
def test_reflection_lists_the_bindings_of_other_emitters(build, slot):
    sampler = "layout(binding = 1) uniform sampler2D image;"
    build.write({"a.frag": create_fragment_shader("texture(image, vec2(0)).x", sampler)})
    statement = f"artifact.api_bindings.append(ApiBinding({slot}, 't', 5, name='image'))"
    build.add_plugin(FAILING_EMITTER.format(statement))
    reflection = json.loads(build.run('emit = ["json"]').outputs["generic/a.frag.json"])
    outcome = build.run('emit = ["json", "failing"]')
    expected = {"failing": [{"set": 0, "binding": 1, "kind": "t", "index": 5, "name": "image"}]}
    assert json.loads(outcome.outputs["generic/a.frag.json"]) == reflection | {
        "api_bindings": expected
    }


def test_a_module_check_sees_the_facts_and_is_cached(build):
    build.add_plugin("""
        class Limit(ModuleCheck):
            name = "limit"
            def check(self, artifact):
                outputs = artifact.reflect().entry_points[0].outputs
                if len(outputs) > artifact.facts.max_workgroup_invocations:
                    artifact.error(f"too many outputs: {outputs[0].name}")
    """)
    first = build.run("""
        targets = ["small", "large"]
        emit = ["json"]
        target.small = { extends = "generic", facts.max_workgroup_invocations = 0 }
        target.large = { extends = "generic", facts.max_workgroup_invocations = 1 }
    """)
    assert list(first.outputs) == ["large/a.frag.json"]
    assert [(d.message, d.pass_name) for d in first.diagnostics] == [
        ("too many outputs: c", "limit")
    ]
    second = build.run()
    assert (second.diagnostics, second.count_runs("check", "limit")) == (first.diagnostics, 0)


def test_an_overlay_replaces_files_without_affecting_later_builds(build):
    source = create_fragment_shader("VALUE", '#include "./value.h"')
    expected = build.write({"a.frag": source, "value.h": "#define VALUE 1.0"}).run("").outputs
    outcome = build.run(overlay={"value.h": b"\n#error unsaved"}, diagnostics_only=True)
    assert [(d.line, "unsaved" in d.message) for d in outcome.diagnostics] == [(2, True)]
    outcome = build.run(overlay={"value.h": b"#define VALUE 2.0"}, diagnostics_only=True)
    assert outcome.results[0].job_results[0].outputs == ()
    assert outcome.count_runs("emitter", "spv") == 0
    assert build.run().outputs == expected


@pytest.mark.parametrize(("env", "is_accepted"), [("vulkan1.2", False), ("vulkan1.3", True)])
def test_a_module_is_validated_against_env(tmp_path, env, is_accepted):
    build = LocalBuild(tmp_path).write({"a.spv": compile_spirv(SHADER, "a.frag", env="vulkan1.3")})
    outcome = build.run(f'env = "{env}"\nshaders = [{{ files = ["a.spv"] }}]')
    assert bool(outcome.outputs) == is_accepted
    assert all("SPIR-V 1.6" in message for _, message in outcome.messages)


@pytest.mark.parametrize("debug", ["none", "names", "lines", "source"])
@pytest.mark.parametrize("padding", [0, 300_000])  # a long source is split into several strings
def test_debug_sets_are_stripped_to_the_debug_level(tmp_path, debug, padding):
    source = f"""#version 450
        #extension GL_EXT_debug_printf : require
        layout(location = 0) out float c;
        void main() {{ float x = gl_FragCoord.x; c = x; debugPrintfEXT("x is %f", x); }}
        // {"-" * padding} confidential
    """
    (tmp_path / "a.frag").write_text(source)
    command = ["glslang", "-V", "-gVS", "--quiet", "a.frag", "-o", "a.spv"]
    subprocess.run(command, cwd=tmp_path, check=True)
    module = SpirvTools().strip((tmp_path / "a.spv").read_bytes(), debug)
    assert SpirvTools().validate(module) is None
    assert b"x is %f" in module
    assert (b"confidential" in module) == (debug == "source")
    assert (b"DebugInfo" in module) == (b"a.frag" in module) == (debug in ("lines", "source"))


SETTINGS = st.fixed_dictionaries(
    {
        "env": st.sampled_from(["vulkan1.1", "vulkan1.2"]),
        "optimize": st.sampled_from(["none", "performance"]),
        "debug": st.sampled_from(["none", "names", "lines", "source"]),
        "warnings": st.sampled_from(["show", "error"]),
        "defines.N": st.integers(1, 2),
        "defines.UNUSED": st.integers(1, 2),
        "passes.scale.enabled": st.booleans(),
        "passes.scale.factor": st.integers(2, 3),
        "emitters.label.template": st.sampled_from(["{job.debug}", "{job.changed_by}", ""]),
        "target.generic.facts.shared_memory_kb": st.integers(1, 2),
    }
)


@pytest.fixture(scope="module")
def shared_build(tmp_path_factory):
    scaling_pass = """
    @dataclass(frozen=True)
    class Scale(Pass):
        name, uses_line_numbers = "scale", False
        factor: int
        def run_on_module(self, module, context):
            product = module.find("fmul")[0]
            factor = ir.constant(ir.F32, self.factor * context.facts.shared_memory_kb + 10.0)
            product.replace_with(ir.Builder.before(product).mul(product.operands[0], factor))
            context.warning(module.find("store")[0], "scaled")
    """
    return LocalBuild(tmp_path_factory.mktemp("keys")).add_plugin(LABEL_EMITTER + scaling_pass)


@settings(max_examples=40)
@given(SETTINGS, st.integers(0, 2), st.integers(3, 4))
def test_cached_results_equal_uncached_ones(shared_build, values, comment_count, constant):
    """The cache accumulates over the examples, so a missing part of a key returns a wrong entry."""
    source = create_fragment_shader(f"gl_FragCoord.x * {constant}.0 + N", "//\n" * comment_count)
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items()]
    shared_build.write({"a.frag": source})
    cached = shared_build.run("\n".join(['emit = ["spv", "json", "label"]', *lines]))
    uncached = shared_build.run(is_uncached=True)
    assert (cached.outputs, cached.diagnostics) == (uncached.outputs, uncached.diagnostics)
    assert uncached.compile_count == 1
    assert cached.outputs or (values["passes.scale.enabled"] and values["warnings"] == "error")
