"""The IR, its builder, the SPIR-V codec and the LLVM view."""

import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding

from gpubuild import ir
from gpubuild.ir import Builder, gpu
from gpubuild.ir.llvm import print_module
from gpubuild.ir.spirv import binary
from gpubuild.ir.spirv import opcodes as opcode_table
from gpubuild.ir.spirv.reader import read
from gpubuild_plugins.toolchain import glslang

from support import programs
from support.shaders import compile_spirv, encode_module, get_opcodes, get_statements, is_valid

INPUTS = np.random.default_rng(0).integers(0, 2**32, 16, np.uint32)
BUFFER = "#version 450\nlayout(binding = 0) buffer B { float x[]; };\n"
FEATURES = {
    "references.comp": """#version 460
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Node;
        layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; int value; };
        layout(push_constant) uniform P { Node head; };
        void main() { head.next.next.value = head.value; }""",
    "specialized.comp": """#version 450
        layout(local_size_x_id = 0) in;
        layout(constant_id = 1) const uint N = 3;
        layout(constant_id = 2) const bool FAST = true;
        const uint SIZE = gl_WorkGroupSize.x;
        const uvec2 FLAT = gl_WorkGroupSize.yx;
        shared float tile[N * SIZE + FLAT.y];
        uint size() { return SIZE; }
        void main() { tile[size()] = FAST ? 1.0 : 2.0; barrier(); }""",
    "narrow.comp": """#version 450
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_debug_printf : require
        layout(binding = 0) buffer B { int16_t s; int64_t l; double d; float16_t h; uint8_t b; };
        void main() {
            switch (int(s)) { case -2: l = -5l << s; break; default: s = -3s; }
            h = float16_t(d) * 0.1hf; d = uintBitsToFloat(0x7fa00001u); b = uint8_t(l);
            debugPrintfEXT("é \\"%d\\"", int(b));
        }""",
    "matrices.comp": """#version 450
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_EXT_bfloat16 : require
        layout(local_size_x = 32) in;
        layout(binding = 0) coherent buffer B { float x[256]; bf16vec2 h; mat3 m; };
        void main() {
            coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> a;
            coopMatLoad(a, x, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
            a = a + a; a[1] = float(a.length()) + float(h.y) + (m * m)[1][2];
            h = bf16vec2(1.0, 2.0);
            coopMatStore(a, x, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
        }""",
    "heap.comp": """#version 460
        #extension GL_EXT_descriptor_heap : require
        #extension GL_EXT_null_initializer : require
        layout(descriptor_heap) buffer B { float x; } buffers[];
        shared float zeroed = {};
        void main() { buffers[1].x += zeroed; }""",
    "textures.frag": """#version 450
        #extension GL_EXT_nonuniform_qualifier : require
        layout(binding = 0) uniform texture2D images[];
        layout(binding = 1) uniform sampler filtering;
        layout(location = 0) flat in ivec2 cell;
        layout(location = 0) out vec4 color;
        vec4 tint = vec4(0.5);
        void main() {
            precise vec2 uv = vec2(cell) * 0.5 + 1.0;
            if (cell.y < 0) discard;
            color = tint * textureLodOffset(
                nonuniformEXT(sampler2D(images[cell.x], filtering)), uv, 1.0, ivec2(1, -1));
        }""",
}


def verify_llvm(module):
    text = print_module(module)
    binding.parse_assembly(text).verify()
    return text


def assert_matches_model(program, module, device):
    expected = [programs.evaluate(program, int(a), b) for b, a in enumerate(INPUTS)]
    assert device.compute(module, INPUTS)[0].tolist() == expected


@settings(max_examples=60)
@given(programs.programs, st.booleans())
def test_round_trip_preserves_semantics(device, program, optimize):
    module = read(compile_spirv(programs.glsl(program), optimize=optimize))
    verify_llvm(module)
    assert_matches_model(program, encode_module(module), device)


@settings(max_examples=40)
@given(programs.programs, st.booleans(), st.randoms(use_true_random=True))
def test_branches_and_loops_can_be_built_anywhere(device, program, optimize, random):
    module = read(compile_spirv(programs.glsl(program), optimize=optimize))
    values = [i for f in module.functions for i in f.instructions if i.type is ir.U32]
    for value in random.sample(values, min(len(values), 6)):
        users, builder = value.users, Builder.after(value)
        if random.random() < 0.5:
            large, small = builder.branch(builder.compare(value, ">", 100))
            equivalent = builder.join({large: large.add(large.sub(value, 7), 7), small: value})
        else:
            loop = builder.loop()
            counter, total = loop.carry(ir.constant(ir.U32, 0)), loop.carry(ir.constant(ir.U32, 0))
            next_counter, tripled = loop.body.add(counter, 1), loop.body.add(total, value)
            loop.repeat_if(
                loop.body.compare(next_counter, "<", 3), {counter: next_counter, total: tripled}
            )
            equivalent = builder.sub(tripled, builder.mul(value, 2))
        value.replace_uses(equivalent, among=users)
    verify_llvm(module)
    assert_matches_model(program, encode_module(module), device)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", FEATURES)
def test_round_trip_preserves_each_instruction(name, optimize):
    original = is_valid(compile_spirv(FEATURES[name], name, optimize, env="vulkan1.3"))
    module = read(original)
    verify_llvm(module)
    encoded = encode_module(module)
    before, after = (Counter(get_opcodes(binary.strip(m, "names"))) for m in (original, encoded))
    for counts in before, after:
        del counts["Name"], counts["ExtInstImport"]  # empty names and unused imports are dropped
    assert after == before
    assert get_opcodes(encode_module(read(encoded))) == get_opcodes(encoded)


def test_constants_keep_their_bits():
    original = compile_spirv(FEATURES["narrow.comp"])
    values = [
        sorted(words[2:] for name, words in get_statements(module) if name == "Constant")
        for module in (original, encode_module(read(original)))
    ]
    assert values[0] == values[1]
    assert [0xFFFFFFFD] in values[0]


def test_the_llvm_view_has_ordinary_instructions():
    text = verify_llvm(read(compile_spirv(BUFFER + "void main() { x[0] = sin(x[1]) * 2.0; }")))
    assert 'define void @"main"()' in text
    assert "fmul contract float" in text
    assert 'call float @"spirv.GLSL.std.450.Sin"(float ' in text


def test_sampled_image_is_recreated_in_the_using_block():
    module = read(compile_spirv(FEATURES["textures.frag"], "a.frag", optimize=True))
    (sample,) = module.functions[0].find(gpu.Sample)
    Builder.before(sample).branch(ir.constant(ir.BOOL, True))
    assert sample.image.block is not sample.block
    decoded = get_statements(encode_module(module))
    images = [words[1] for name, words in decoded if name == "CopyObject"][-2:]
    assert get_opcodes(encode_module(module)).count("SampledImage") == 2
    non_uniform = {words[0] for name, words in decoded if name == "Decorate" and words[1] == 5300}
    assert non_uniform >= set(images)


@pytest.mark.parametrize("env", ["vulkan1.0", "vulkan1.2"])
def test_the_writer_declares_what_a_pass_uses(env):
    text = "#version 450\nlayout(location = 0) out float c;\nvoid main() { c = 1.0; }"
    module = read(compile_spirv(text, "a.frag", env=env))
    (store,) = module.functions[0].find("store")
    builder = Builder.before(store)
    position = ir.Variable(ir.PointerType(ir.vector(ir.F32, 4), "Input"))
    position.decorations = (ir.Decoration("BuiltIn", (ir.Literal(15),)),)
    slope = builder.call("spirv.DPdxFine", ir.F32, builder.extract(builder.load(position), 0))
    scratch = builder.variable(ir.F64)
    builder.store(builder.math(gpu.Floor, builder.convert(slope, ir.F64)), scratch)
    store.set_operand(0, builder.convert(builder.load(scratch), ir.F32))
    verify_llvm(module)
    assert read(encode_module(module)).capabilities == ["Shader", "Float64", "DerivativeControl"]


def test_builder_arithmetic(device):
    module = read(compile_spirv(BUFFER + "void main() { x[0] = x[0]; }"))
    (store,) = module.functions[0].find("store")
    b, x = Builder.before(store), store.operands[0]
    integer = b.convert(x, ir.I32)
    wide = b.convert(b.div(b.min(integer, 5), -2), ir.int_type(64, True))
    is_large = b.convert(b.compare(x, ">=", 2), ir.F32)
    store.set_operand(0, b.add(b.convert(wide, ir.F32), b.max(is_large, 0.5)))
    module = encode_module(module)
    results = [device.compute(module, np.float32([x]))[0][0] for x in (-7.9, 1.0, 30.0)]
    assert results == [3.5, 0.5, -1.0]


def test_branch_creates_a_diamond():
    (store,) = (
        read(compile_spirv(BUFFER + "void main() { x[0] = 1.0; }")).functions[0].find("store")
    )
    head, builder = store.block, Builder.before(store)
    bits = builder.bitcast(store.operands[0], ir.U32)
    arms = [arm.block for arm in builder.branch(builder.compare(bits, "==", 0x3F800000))]
    assert (head.successors, head.merge.block) == (arms, store.block)
    assert set(store.block.predecessors) == set(arms)
    encode_module(head.function.module)


def test_builder_rejects_mixed_types():
    (store,) = (
        read(compile_spirv(BUFFER + "void main() { x[0] = 1.0; }")).functions[0].find("store")
    )
    with pytest.raises(TypeError, match="expected a value of type f32, not i32"):
        Builder.before(store).add(store.operands[0], ir.constant(ir.I32, 1))


@pytest.mark.parametrize(
    "edit",
    [
        lambda module, add: setattr(add, "op", "fsub"),
        lambda module, add: setattr(add, "exact", True),
        lambda module, add: add.set_operand(0, add.operands[1]),
        lambda module, add: add.users[0].erase(),
        lambda module, add: module.extensions.append("SPV_KHR_float_controls"),
        lambda module, add: setattr(module.entry_points[0], "name", "other"),
    ],
)
def test_fingerprint_detects_every_edit(edit):
    module = read(compile_spirv(BUFFER + "void main() { x[0] = x[1] + x[2]; }"))
    before = module.fingerprint()
    (add,) = module.functions[0].find("fadd")
    assert module.fingerprint() == before
    edit(module, add)
    assert module.fingerprint() != before


@pytest.mark.parametrize("name", FEATURES)
def test_opcode_scan_has_no_false_negatives(name):
    raw = compile_spirv(FEATURES[name], name, env="vulkan1.3")
    decoded = set(binary.count_opcodes(raw))
    for instruction in (i for function in read(raw).functions for i in function.instructions):
        triggers = [instruction.op, type(instruction), instruction.callee]
        for trigger in filter(lambda t: t and not isinstance(t, ir.Function), triggers):
            if trigger is not ir.Instruction:
                assert opcode_table.find_opcodes([trigger]) & decoded
    assert not opcode_table.find_opcodes([gpu.Sin]) & decoded


def test_unknown_opcode_is_reported():
    with pytest.raises(binary.UnsupportedModuleError, match="unknown opcode 65000"):
        read(compile_spirv(BUFFER + "void main() {}") + binary.assemble(binary.encode(65000, [])))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_strings_round_trip(text):
    assert binary.decode_string(binary.encode_string(text)) == text


@pytest.mark.parametrize("optimize", [False, True])
def test_non_semantic_debug_information_survives_edits(device, tmp_path, optimize):
    """It may follow a terminator, and part of it must stay in the entry block."""
    source = tmp_path / "a.comp"
    source.write_text(
        BUFFER + "float twice(float v) { return v * 2.0; }\n"
        "void main() { float sum = 0; for (int i = 1; i < x.length(); ++i)\n"
        "sum += twice(x[i]); x[0] = sum; }"
    )
    command = "glslangValidator -V -gVS --target-env vulkan1.2 a.comp -o a.spv"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    original = (tmp_path / "a.spv").read_bytes()
    module = read(glslang.load_library().optimize(original)[0] if optimize else original)
    (product,) = module.find("fmul")
    assert product.place.line == 3
    verify_llvm(module)
    for function in module.functions:
        for block in function.blocks[:]:
            Builder.before(block.first).branch(ir.constant(ir.BOOL, True))
    product.replace_with(Builder.before(product).mul(product.operands[0], 3.0))
    edited = encode_module(module)
    assert device.compute(edited, np.float32([0, 1, 2]))[0][0] == 9
    (product,) = read(edited).find("fmul")
    assert product.debug_state.scope and product.block.function.debug_description
