"""The LLVM codec, and the GPU vocabulary in three dialects."""

import subprocess

import numpy as np
import pytest
from hypothesis import given, settings

from gpubuild import ir
from gpubuild.ir import Builder, codecs, gpu
from gpubuild_plugins.emitters.opencl_spirv import translate
from gpubuild_plugins.formats.llvm import LlvmTools, canonicalize

from support import programs
from support.llvm_modules import FEATURES, GENISA
from support.shaders import compile_spirv, is_valid

OPENCL = """kernel void k(global float *out, image2d_t image, sampler_t s) {
    float v = fmax(sin((float)get_local_id(1)), 0.0f);
    float4 texel = read_imagef(image, s, (float2)v);
    barrier(CLK_LOCAL_MEM_FENCE);
    *out = texel.x + read_imagef(image, (int2)0).x + max((int)v, 1);
}"""
GLSL = """#version 450
layout(binding = 0) buffer B { float result; };
layout(binding = 1) uniform sampler2D image;
void main() {
    float v = max(sin(float(gl_LocalInvocationID.y)), 0.0);
    vec4 texel = textureLod(image, vec2(v), 0.0);
    barrier();
    result = texel.x;
}"""


def compile_opencl(text, optimize=True):
    command = "clang-15 -x cl -target spir64 -O2 -Xclang -disable-llvm-passes -emit-llvm -c -o - -"
    module = canonicalize(
        subprocess.run(command.split(), input=text.encode(), stdout=subprocess.PIPE).stdout
    )
    return LlvmTools().optimize(module) if optimize else module


def assert_round_trips(text):
    assert canonicalize(codecs.write("llvm", codecs.read("llvm", text))) == canonicalize(text)


@pytest.mark.parametrize("text", [FEATURES, GENISA])
def test_round_trip_preserves_text(text):
    assert_round_trips(canonicalize(text.encode()))


@settings(max_examples=30)
@given(programs.programs)
def test_any_program_round_trips_and_matches_model(opencl, program):
    inputs = np.random.default_rng(0).integers(0, 2**32, 16, np.uint32)
    expected = [programs.evaluate(program, int(a), b) for b, a in enumerate(inputs)]
    unoptimized = compile_opencl(programs.opencl(program), optimize=False)
    for module in unoptimized, LlvmTools().optimize(unoptimized):
        assert_round_trips(module)
        assert (
            opencl.run(opencl.load(translate(module, "vulkan1.2")), inputs)[0].tolist() == expected
        )


def test_decoded_module_has_use_lists_and_locations():
    (function,) = codecs.read("llvm", canonicalize(FEATURES.encode())).functions
    by_name = {instruction.name: instruction for instruction in function.instructions}
    assert by_name["next"].users == [by_name["turn"], by_name["result"]]
    (product,) = function.find("fmul")
    assert (product.type, product.exact) == (ir.vector(ir.F16, 3), False)
    assert product.operands[1].elements[0].value == 1
    assert function.find("call")[0].location == ir.Location("k.c", 7)


DIALECTS = {
    "vulkan": lambda: ("spirv", compile_spirv(GLSL, optimize=True)),
    "opencl": lambda: ("llvm", compile_opencl(OPENCL)),
    "genisa": lambda: ("llvm", canonicalize(GENISA.encode())),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_vocabulary_is_recognized_and_built_in_each_dialect(dialect):
    format, raw = DIALECTS[dialect]()
    module = codecs.read(format, raw)
    (function,) = module.functions
    kinds = [gpu.LocalId, gpu.Sin, gpu.Max, gpu.Sample, gpu.Barrier]
    id, sine, largest, sample, barrier = matches = function.find(gpu.WorkItemId, *kinds)
    assert list(map(type, matches)) == kinds
    assert all(ir.Census(format, raw).count(kind) for kind in kinds)
    assert not ir.Census(format, raw).count(gpu.Cos)
    assert (id.dimension, largest.a) == (1, sine)
    assert all(coordinate.type.is_float for coordinate in sample.coordinates)
    assert not sample.image.type.width

    builder = Builder.before(barrier)
    builder.fence()
    builder.barrier()
    number = builder.convert(builder.work_item_id(gpu.GroupId, 2), ir.F32)
    builder.math(
        gpu.Clamp,
        builder.math(gpu.Fract, builder.construct(ir.vector(ir.F32, 2), [number, sine])),
        0,
        1,
    )
    written = codecs.write(format, module)
    (function,) = codecs.read(
        format, canonicalize(written) if format == "llvm" else is_valid(written)
    ).functions
    assert (len(function.find(gpu.Barrier)), len(function.find(gpu.GroupId))) == (2, 1)
    assert function.find(gpu.Fence)


def test_built_control_flow_and_block_access_run_on_opencl(opencl):
    text = "__attribute__((intel_reqd_sub_group_size(16))) kernel void k(global int *x) {}"
    module = codecs.read("llvm", compile_opencl(text))
    (function,) = module.functions
    builder, (pointer,) = Builder.before(function.blocks[0].terminator), function.arguments
    value = builder.block_load(pointer, ir.I32)
    odd, even = builder.branch(
        builder.compare(builder.binary("and", builder.work_item_id(gpu.LocalId, 0), 1), "!=", 0)
    )
    builder.block_store(pointer, builder.join({odd: odd.mul(value, -3), even: value}))
    program = opencl.load(translate(canonicalize(codecs.write("llvm", module)), "vulkan1.2"))
    x = np.arange(16, dtype=np.int32)
    assert opencl.run(program, x)[0].tolist() == np.where(x % 2, -3 * x, x).tolist()


def test_built_atomics_run_on_opencl(opencl):
    module = codecs.read("llvm", compile_opencl("kernel void k(global int *x, global int *y) {}"))
    (function,) = module.functions
    builder, (x, y) = Builder.before(function.blocks[0].terminator), function.arguments
    builder.atomic("add", x, builder.work_item_id(gpu.GlobalId, 0))
    builder.compare_exchange(y, 1, ir.constant(ir.I32, 6))
    with pytest.raises(TypeError, match="cannot create discards in OpenCL"):
        builder.discard()
    program = opencl.load(translate(canonicalize(codecs.write("llvm", module)), "vulkan1.2"))
    results = opencl.run(program, np.ones(16, np.int32), np.ones(16, np.int32))
    assert [result[0] for result in results] == [121, 6]
