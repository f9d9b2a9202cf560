"""`module.interface`, and the builder's samples, gathers, atomics and discards."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild import ir, reflection
from gpubuild.difftest.devices.workload import Draw, Workload
from gpubuild.ir import Builder, codecs

from support.device import create_sampled_binding
from support.shaders import compile_spirv, encode_module

VEC2, VEC4 = ir.vector(ir.F32, 2), ir.vector(ir.F32, 4)
VERTEX = """#version 450
layout(location = 5) out float shade;
void main() {
    gl_Position = vec4(gl_VertexIndex == 1 ? 3 : -1, gl_VertexIndex == 2 ? 3 : -1, 0, 1);
    shade = 0.25;
}"""
FRAGMENT = """#version 450
layout(set = 1, binding = 3) uniform sampler2D image;
layout(binding = 4) uniform Unused { float unused; };
layout(push_constant) uniform Push { vec3 tint; };
layout(constant_id = 7) const int N = -2;
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
layout(location = 1) out vec4 extra;
void main() { color = texture(image, uv) * N * tint.x; extra.y = gl_FragCoord.x + uv.y; }"""
TEXELS = np.arange(64, dtype=np.float32).reshape(4, 4, 4)


def read_module(text="#version 450\nvoid main() {}", name="a.comp", **options):
    return codecs.read("spirv", compile_spirv(text, name, **options))


def create_builder(module):
    return Builder.before(module.entry_points[0].function.find("ret")[0])


def reflect_encoded(module):
    return reflection.reflect(codecs.read("spirv", encode_module(module)))


def draw(device, module, bindings=None):
    launch = Draw(compile_spirv(VERTEX, "a.vert"), 4, 4)
    return device.run(encode_module(module), Workload(bindings or {}, launch))[0]


def test_lists():
    interface = read_module(FRAGMENT, "a.frag").interface
    assert {
        (r.name, r.set, r.binding, r.descriptor_type, r.is_used) for r in interface.resources
    } == {
        ("image", 1, 3, "combined_image_sampler", True),
        ("Unused", 0, 4, "uniform_buffer", False),
    }
    assert [(v.location, v.built_ins) for v in interface.inputs] == [(0, []), (None, ["FragCoord"])]
    assert [(v.name, v.type) for v in interface.outputs] == [("color", VEC4), ("extra", VEC4)]
    assert [(c.name, c.id, c.default) for c in interface.specialization_constants] == [("N", 7, -2)]


@pytest.mark.parametrize("env", ["vulkan1.0", "vulkan1.3"])
def test_rebinding_and_removal_reach_the_output(env):
    module = read_module(FRAGMENT, "a.frag", env=env)
    image, unused = module.interface.resources
    image.set, image.binding = 2, 9
    unused.remove()
    with pytest.raises(ValueError, match="cannot remove 'image'"):
        image.remove()
    with pytest.raises(AttributeError):
        image.bindng = 1
    module.interface.inputs[0].location = 4
    module.interface.outputs[1].remove()
    (constant,) = module.interface.specialization_constants
    constant.id, constant.default = 1, -9
    module.update_globals()
    result = reflect_encoded(module)
    (entry,) = result.entry_points
    assert [(b.name, b.set, b.binding) for b in entry.bindings] == [("image", 2, 9)]
    assert [(v.name, v.location) for v in entry.inputs + entry.outputs] == [("uv", 4), ("color", 0)]
    assert [(c.id, c.default) for c in result.spec_constants] == [(1, -9)]


def test_removed_input_reads_zero_and_added_input_is_fed(device):
    module = read_module(
        """#version 450
        layout(location = 0) in vec4 tint; layout(location = 0) out vec4 color;
        void main() { color = vec4(tint.y + 1); }""",
        "a.frag",
    )
    module.interface.inputs[0].remove()
    shade, builder = module.interface.add_input("shade", ir.F32, 5), create_builder(module)
    builder.store(
        builder.load(shade.variable), builder.element(module.interface.outputs[0].variable, 3)
    )
    assert draw(device, module)[0, 0].tolist() == [1, 1, 1, 0.25]


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda i: i.add_sampler("s", 1, 3), "set 1, binding 3 is already taken by 'image'"),
        (lambda i: i.add_sampler("s", -1, 3), "set must be an integer"),
        (lambda i: i.add_output("o", VEC4, 1), "location 1 is already taken by 'extra'"),
        (lambda i: i.add_specialization_constant("M", ir.U32, 7, 0), "already taken by 'N'"),
        (lambda i: i.add_push_constant("x", ir.F32, 8), "multiple of 4 from 12 on"),
        (lambda i: i.get_built_in("FragCord", VEC4), "no BuiltIn named 'FragCord'"),
    ],
)
def test_conflicts_are_rejected(add, message):
    with pytest.raises(ValueError, match=message):
        add(read_module(FRAGMENT, "a.frag").interface)


def test_added_declarations_are_reflected():
    module = read_module(FRAGMENT, "a.frag")
    interface = module.interface
    interface.add_storage_image("counts", "r32ui", 0, 0, dimension="1d")
    interface.add_texture("sky", 0, 1, dimension="cube", arrayed=True, combined=False)
    builder = create_builder(module)
    for resource in interface.resources[2:]:
        builder.load(resource.variable)
    builder.load(builder.element(*interface.add_push_constant("gain", ir.F32)))
    builder.load(interface.get_built_in("SampleId", ir.I32).variable)
    interface.add_input("id", ir.U32, 3)
    interface.add_specialization_constant("FAST", ir.BOOL, 1, True)
    result = reflect_encoded(module)
    (entry,) = result.entry_points
    assert [binding.type for binding in entry.bindings[:2]] == [
        reflection.Image("1d", False, False, False, "uint32", "r32ui"),
        reflection.Image("cube", True, False, False, "float32", None),
    ]
    assert (entry.push_constants[0].size, entry.inputs[1].qualifiers) == (16, ("flat",))
    assert result.spec_constants[0].default is True
    capabilities = codecs.read("spirv", encode_module(module)).capabilities
    assert {"Image1D", "SampledCubeArray", "SampleRateShading"} <= set(capabilities)


_MEMBERS = {
    "float": ir.F32, "vec2": VEC2, "vec3": ir.vector(ir.F32, 3), "dvec3": ir.vector(ir.F64, 3),
    "mat3x2": ir.MatrixType(VEC2, ir.constant(ir.U32, 3)),
    "Pair": ir.StructType((VEC2, ir.F32)),
}  # fmt: skip


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(list(_MEMBERS)), st.integers(0, 3)), min_size=1, max_size=5),
    st.booleans(),
)
def test_added_buffer_has_the_layout_that_glslang_computes(members, uniform):
    body = "".join(
        f"{name} m{n}{f'[{count}]' * bool(count)};" for n, (name, count) in enumerate(members)
    )
    kind = "std140) uniform" if uniform else "std430) buffer"
    text = f"struct Pair {{ vec2 a; float b; }}; layout(binding = 0, {kind} B {{ {body} }};"
    expected = reflection.reflect(read_module(f"#version 450\n{text} void main() {{}}"))
    module = read_module(env="vulkan1.0")
    types = {
        f"m{n}": ir.ArrayType(_MEMBERS[name], ir.constant(ir.U32, count))
        if count
        else _MEMBERS[name]
        for n, (name, count) in enumerate(members)
    }
    module.interface.add_buffer("B", types, 0, 0, uniform=uniform)
    assert reflection.get_interface(reflect_encoded(module)) == reflection.get_interface(expected)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda b, t, uv: b.sample(t, uv), TEXELS[1, 1]),
        (lambda b, t, uv: b.sample(t, uv, bias=0.0, offset=(2, -1)), TEXELS[0, 3]),
        (lambda b, t, uv: b.sample(t, uv, lod=1.0), [-1] * 4),
        (lambda b, t, uv: b.gather(t, uv, 2), TEXELS[[2, 2, 1, 1], [1, 2, 2, 1], 2]),
    ],
)
def test_samples_and_gathers_read_the_expected_texels(device, build, expected):
    module = read_module(name="a.frag")
    interface, builder = module.interface, create_builder(module)
    texture = interface.add_texture("image", 0, 0).variable
    result = build(builder, texture, ir.constant(VEC2, 0.45))
    builder.store(result, interface.add_output("color", VEC4, 0).variable)
    bindings = {(0, 0): create_sampled_binding(TEXELS, np.full((2, 2, 4), -1, np.float32))}
    assert draw(device, module, bindings)[0, 0].tolist() == list(expected)


def test_separate_sampler_and_depth_comparison():
    module = read_module()
    interface, builder, uv = module.interface, create_builder(module), ir.constant(VEC2, 0.5)
    image = interface.add_texture("image", 0, 0, combined=False).variable
    sampler = interface.add_sampler("sampler", 0, 1).variable
    assert builder.sample(image, uv, sampler=sampler, lod=0, reference=0.5).type is ir.F32
    assert builder.gather(image, uv, sampler=sampler, reference=0.5).type is VEC4
    encode_module(module)
    with pytest.raises(TypeError, match="requires lod outside a fragment shader"):
        builder.sample(image, uv, sampler=sampler)
    with pytest.raises(TypeError, match="requires a sampler"):
        builder.sample(image, uv, lod=0)
    with pytest.raises(TypeError, match="expected a value of type f32x2, not f32x4"):
        builder.sample(image, ir.constant(VEC4, 0), sampler=sampler, lod=0)
    with pytest.raises(TypeError, match="only a fragment shader"):
        builder.discard()


@pytest.mark.parametrize("env", ["vulkan1.0", "vulkan1.3"])
def test_discard_drops_the_selected_fragments(device, env):
    module = read_module(name="a.frag", env=env)
    interface, builder = module.interface, create_builder(module)
    x = builder.extract(builder.load(interface.get_built_in("FragCoord", VEC4).variable), 0)
    builder.discard(builder.compare(x, ">", 2))
    builder.store(7, interface.add_output("color", VEC4, 0).variable)
    assert (draw(device, module)[0, :, 0] == 7).tolist() == [True, True, False, False]


def test_atomics_combine_all_invocations(device):
    module = read_module("#version 450\nlayout(local_size_x = 8) in; void main() {}")
    data = module.interface.add_buffer("data", {"x": ir.ArrayType(ir.I32, None)}, 0, 0).variable
    builder = create_builder(module)
    value = builder.sub(builder.convert(builder.work_item_id(ir.gpu.LocalId, 0), ir.I32), 2)
    for index, operation in enumerate(["add", "sub", "min", "max", "and", "or", "xor"]):
        builder.atomic(operation, builder.element(data, 0, index), value)
    previous = builder.atomic("exchange", builder.element(data, 0, 7), 4)
    builder.atomic("add", builder.element(data, 0, 8), previous)
    builder.compare_exchange(builder.element(data, 0, 9), 1, 6)
    (result,) = device.compute(encode_module(module), np.ones(10, np.int32))
    assert result.tolist() == [13, -11, -2, 5, 0, -1, 1, 4, 30, 6]
