"""Which passes run on a module, in which order, and what becomes of their diagnostics."""

import pytest

from gpubuild.errors import ConfigError

from support.harness import create_fragment_shader
from support.local_build import LocalBuild
from support.shaders import get_constants, get_opcodes

PRODUCT = create_fragment_shader("gl_FragCoord.x * 3.0")
WARNING_PASS = """
    class Warn(Pass):
        name = "warn"
        def run_on_module(self, module, context):
            for product in module.find("fmul"):
                context.warning(product, "a product")
"""
UNINITIALIZED = """#version 450
layout(location = 0) in float c;
layout(location = 0) out float o;
void main() { float x; if (c > 0.0) x = c; o = x + 1.0; }
"""
INITIALIZING_PASS = """
    class Initialize(Pass):
        name, before_optimizer = "initialize", {is_early}
        def run_on_module(self, module, context):
            for local in module.find("alloca"):
                ir.Builder.after(local).store(ir.constant(ir.F32, 7.0), local)
"""


@pytest.fixture
def build(tmp_path):
    return LocalBuild(tmp_path).write({"a.frag": PRODUCT})


@pytest.mark.parametrize("is_early", [True, False])
def test_only_a_pass_before_the_optimizer_sees_local_variables(build, is_early):
    build.write({"a.frag": UNINITIALIZED}).add_plugin(INITIALIZING_PASS.format(is_early=is_early))
    module = build.run("passes.initialize.enabled = true").outputs["generic/a.frag.spv"]
    assert (0x40E00000 in get_constants(module)) == is_early  # 7.0
    assert "Load" in get_opcodes(module)
    assert get_opcodes(module).count("Store") == 1  # the optimizer ran in both cases


def test_an_early_pass_takes_the_optimizer_out_of_the_front_end(build):
    build.add_plugin(INITIALIZING_PASS.format(is_early=True))
    for is_enabled, optimize in ("false", "none"), ("true", "performance"):
        build.plan(f'passes.initialize.enabled = {is_enabled}\ncompiler = "shaderc"')
        (job,) = build.tasks[0].jobs
        assert job.backend_options.optimize == optimize
        assert job.request.optimize == (optimize == "none")


def test_an_early_pass_cannot_follow_a_late_one(build):
    build.add_plugin("""
        class Early(Pass):
            name, before_optimizer, after = "early", True, ("round-trip",)
            def run_on_module(self, module, context): pass
    """)
    with pytest.raises(ConfigError, match="'early' runs before the optimizer"):
        build.plan("passes.early.enabled = true\npasses.round-trip.enabled = true")


def test_a_read_only_pass_runs_again_only_if_a_fact_that_it_read_differs(build):
    build.add_plugin("""
        @hookimpl(specname="gpubuild_facts")
        def gpubuild_extra_facts(): return [Fact("wave", int)]

        class Direct(Pass):
            name = "direct"
            def run_on_module(self, module, context):
                context.warning(module.functions[0], f"fp64 {context.facts.fp64}")

        class Declared(Pass):
            name = "declared"
            def run_on_module(self, module, context):
                context.warning(module.functions[0], f"wave {context.facts.get('wave')}")
    """)
    settings = """
        targets = ["a", "b", "c"]
        passes = { direct.enabled = true, declared.enabled = true }
        target.a = { extends = "generic", facts = { fp64 = true, wave = 32 } }
        target.b = { extends = "generic", facts = { fp64 = true, wave = 64 } }
        target.c = { extends = "generic", facts = { fp64 = false } }
    """
    outcome = build.run(settings)
    assert [message for _, message in outcome.messages] == [
        "wave 32", "fp64 True", "wave 64", "fp64 True", "wave None", "fp64 False",
    ]  # fmt: skip
    assert outcome.count_runs("pass", "direct") == 2
    with pytest.raises(ConfigError, match="wave: expected `int`"):
        build.plan(settings.replace("64 }", '"wide" }'))
    with pytest.raises(ConfigError, match="unknown fact 'waves'"):
        build.plan(settings.replace("wave =", "waves ="))


def test_invalid_ir_is_attributed_to_the_first_pass_that_caused_it(build):
    build.add_plugin("""
        class Corrupt(Pass):
            name = "a-corrupt"
            def run_on_module(self, module, context): module.find("fmul")[0].op = "mul"

        class Swap(Pass):
            name = "b-swap"
            def run_on_module(self, module, context):
                product = module.find("mul")[0]
                product.operands = product.operands[::-1]
    """)
    outcome = build.run("passes = { a-corrupt.enabled = true, b-swap.enabled = true }")
    (error,) = outcome.diagnostics
    assert error.message.startswith("the pass 'a-corrupt' left invalid IR")
    assert error.is_internal
    assert not outcome.outputs


def test_a_pass_cannot_modify_the_options_of_the_next_run(build):
    build.write({"b.frag": create_fragment_shader("2.0")}).add_plugin("""
        @dataclass(frozen=True)
        class Append(Pass):
            name = "append"
            table: dict
            def run_on_module(self, module, context):
                self.table["items"].append(1)
                context.warning(module.functions[0], str(self.table))
    """)
    outcome = build.run("passes.append = { enabled = true, table.items = [] }")
    assert outcome.messages == [("warning", "{'items': [1]}")] * 2


@pytest.mark.parametrize(
    ("before", "after", "is_suppressed"),
    [
        ("", "// gpubuild: allow(warn)", True),
        ("// gpubuild: allow(other, warn)\n", "", True),
        ("/* gpubuild:allow(warn) */ ", "", True),
        ("// gpubuild: allow(warn)\n\n", "", False),
        ("", "\n// gpubuild: allow(warn)", False),
        ("", "// gpubuild: allow(warning)", False),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_allow_comment_suppresses_a_warning(build, before, after, is_suppressed, newline):
    header = f"float f(float x) {{\n{before}return x * 3.0; {after}\n}}\n"
    source = create_fragment_shader("f(gl_FragCoord.x)", '#include "f.h"')
    build.write({"a.frag": source, "f.h": header.replace("\n", newline)}).add_plugin(WARNING_PASS)
    outcome = build.run('passes.warn.enabled = true\nwarnings = "error"')
    assert outcome.messages == ([] if is_suppressed else [("error", "a product")])
    assert bool(outcome.outputs) == is_suppressed


def test_an_allow_comment_does_not_suppress_an_error(build):
    build.write({"a.frag": PRODUCT.replace("}", "} // gpubuild: allow(warn)")})
    build.add_plugin(WARNING_PASS.replace("context.warning", "context.error"))
    assert build.run("passes.warn.enabled = true").messages == [("error", "a product")]


@pytest.mark.parametrize("uses_line_numbers", [True, False])
def test_lines_are_true_after_a_comment_moves_them(build, uses_line_numbers):
    build.add_plugin(f"""
        class Locate(Pass):
            name, uses_line_numbers = "locate", {uses_line_numbers}
            def run_on_module(self, module, context):
                product = module.find("fmul")[0]
                text = str(product.location.line) if self.uses_line_numbers else ""
                context.warning(product, text, notes=[(product, "here")])
    """)
    build.run("passes.locate.enabled = true")
    outcome = build.write({"a.frag": PRODUCT.replace("void", "// 4\n// 5\nvoid")}).run()
    (warning,) = outcome.diagnostics
    assert (warning.line, warning.notes[0].line) == (6, 6)
    assert warning.message == ("6" if uses_line_numbers else "")
    assert outcome.count_runs("pass", "locate") == uses_line_numbers
    assert (outcome.compile_count, outcome.count_runs("optimizer")) == (0, 0)
    assert build.run().diagnostics == [warning]  # now the canonical key comes from the index
