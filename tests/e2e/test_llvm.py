"""LLVM IR and SPIR-V as inputs of a build."""

import numpy as np
import pytest

from gpubuild.ir.spirv import assemble, encode
from gpubuild_plugins.formats.llvm import canonicalize

from support.harness import create_fragment_shader, create_plugin
from support.llvm_modules import FEATURES, GENISA
from support.shaders import compile_spirv, get_opcodes, is_valid


def test_pass_applies_to_opencl(project, opencl):
    body = "for call in function.find(ir.gpu.Sin):\n    call.replace_uses(call.x)"
    project.write(
        {"a.cl": "kernel void k(global float2 *x) {\n x += get_global_id(0); *x = sin(*x); }"}
    )
    project.write({"p.py": create_plugin(body, "z")})
    (remark,) = (
        project.configure("""
        plugins = ["p.py"]
        passes = { trig-range-reduction.enabled = true, z.enabled = true }
    """)
        .build()
        .diagnostics
    )
    assert (remark["file"], remark["line"]) == ("a.cl", 2)
    x = np.linspace(-1e6, 1e6, 32, dtype=np.float32)
    (reduced,) = opencl.run(opencl.load(project.read_output("a.cl")), x)
    assert np.abs(reduced).max() < 3.3
    np.testing.assert_allclose(np.sin(np.float64(reduced)), np.sin(np.float64(x)), atol=4e-7)


def test_ir_as_input(project):
    files = {
        "a.ll": FEATURES,
        "b.ll": GENISA,
        "c.spv": compile_spirv(create_fragment_shader(), "a.frag"),
    }
    assert project.write(files).build().written == []
    project.configure("""
        optimize = "none"
        passes.round-trip.enabled = true
        shaders = [{ files = ["a.ll", "*.spv"] }, { files = ["b.ll"], emit = ["bc"] }]
    """).build()
    outputs = project.read_outputs()
    assert outputs["generic/a.ll.ll"] == canonicalize(canonicalize(FEATURES.encode()))
    assert "Name" not in get_opcodes(is_valid(outputs["generic/c.spv.spv"]))
    assert project.read_manifest()["generic/c.spv.spv"]["stage"] == "fragment"
    project.write({"d.bc": outputs["generic/b.ll.bc"]})
    project.configure('shaders = [{ files = ["a.ll", "d.bc"], debug = "none" }]').build()
    assert b"GenISA.threadgroupbarrier" in project.read_outputs()["generic/d.bc.ll"]
    assert b"!dbg" not in project.read_outputs()["generic/a.ll.ll"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ll", "\ndefine void @f() { oops }", "a.ll:2:20: error: expected instruction"),
        (
            "a.ll",
            "define i8 @f() { %a = add i8 %a, 1\n ret i8 %a }",
            "a.ll: error: invalid LLVM IR",
        ),
        ("a.bc", b"BC\xc0\xde\0\0", "a.bc: error: invalid LLVM IR"),
        ("a.spv", b"text", "it is not SPIR-V"),
        (
            "a.spv",
            compile_spirv(create_fragment_shader(), "a.frag")[:-4],
            "a.spv: error: invalid SPIR-V",
        ),
    ],
    ids=["syntax", "verifier", "bitcode", "not spirv", "truncated"],
)
def test_invalid_ir_is_reported(project, name, content, message):
    project.write({name: content}).configure(f'shaders = [{{ files = ["{name}"] }}]')
    assert message in project.build(status=1).stderr


def test_module_with_unknown_capability_skips_the_passes(project):
    module = compile_spirv(create_fragment_shader(), "a.frag")
    project.write({"a.spv": module[:20] + assemble(encode(17, [64000])) + module[20:]})
    result = project.configure("""
        shaders = [{ files = ["a.spv"], optimize = "none" }]
        passes.round-trip.enabled = true
    """).build()
    assert "warning: no pass ran on this module" in result.stderr
    assert get_opcodes(project.read_output("a.spv"))[:2] == ["Capability", "Capability"]


def test_invalid_code_is_reported_despite_debug_information(project):
    early_use = FEATURES.replace("add nuw nsw i32 %turn", "add i32 %result")
    bad_scope = FEATURES.replace("line: 7, scope: !3", "line: 7, scope: !2")
    project.write({"a.ll": early_use, "b.ll": bad_scope})
    project.configure('optimize = "none"\nshaders = [{ files = ["*.ll"] }]')
    result = project.build(status=1)
    assert "a.ll: error: invalid LLVM IR: Instruction does not dominate" in result.stderr
    assert b"cmpxchg" in project.read_outputs()["generic/b.ll.ll"]
