"""`emit = ["json"]`."""

import json

import msgspec
import pytest

from gpubuild import ir, reflection
from gpubuild.api import ShaderError

from support import spirv_cross
from support.harness import Project

SOURCES = {
    "all.frag": """#version 460
        #extension GL_EXT_nonuniform_qualifier : require
        #extension GL_EXT_ray_query : require
        struct Light { vec3 position; float range; mat2x3 frames[2]; };
        layout(constant_id = 7) const int LIGHTS = 3;
        layout(constant_id = 2) const float GAIN = -0.5;
        layout(constant_id = 9) const bool FOG = true;
        layout(set = 1, binding = 0) uniform Scene {
            layout(row_major) mat4x3 view; float grid[2][3]; Light lights[LIGHTS];
        } scene;
        layout(set = 1, binding = 1) readonly buffer Bones { uint total; dvec2 bones[]; };
        layout(set = 1, binding = 2) writeonly buffer Log { ivec3 line; } logs[6];
        layout(binding = 0) uniform sampler2DArrayShadow shadows[LIGHTS + 1];
        layout(binding = 1) uniform utexture2DMS ids;
        layout(binding = 2) uniform sampler point;
        layout(binding = 3, r11f_g11f_b10f) writeonly uniform image3D volume;
        layout(binding = 4) uniform isamplerBuffer table;
        layout(binding = 5, r32ui) uniform uimageBuffer counters;
        layout(binding = 6, input_attachment_index = 2) uniform subpassInput albedo;
        layout(binding = 7) uniform accelerationStructureEXT world;
        layout(binding = 8) uniform textureCube sky[];
        layout(push_constant) uniform Push { layout(offset = 16) vec2 jitter; int pick; } push;
        layout(location = 3, component = 2) flat in ivec2 cell;
        layout(location = 0) in Surface { vec3 normal; vec2 uv; } surface;
        layout(location = 0) out vec4 color;
        layout(location = 0, index = 1) out vec4 weight;
        float pick() { return texture(samplerCube(sky[push.pick], point), surface.normal).x; }
        void main() { color = vec4(pick() * GAIN, FOG, cell); gl_FragDepth = gl_FragCoord.z; }
    """,
    "list.comp": """#version 460
        #extension GL_EXT_buffer_reference : require
        #extension GL_EXT_scalar_block_layout : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        layout(local_size_x = 32, local_size_x_id = 4, local_size_y = 2) in;
        layout(constant_id = 1) const int N = -7;
        layout(constant_id = 2) const uint64_t BIG = 0x100000001ul;
        layout(constant_id = 3) const int16_t SMALL = -2s;
        layout(buffer_reference) buffer Node;
        layout(buffer_reference, scalar) buffer Node { u8vec3 tag; Node next; float16_t value; };
        layout(push_constant) uniform Push { Node head; };
        layout(binding = 0) buffer Out {
            float a[N / 2 + 5]; float b[N < 0 ? (N >> 1) * N : 1]; float c[gl_WorkGroupSize.x - 1];
        };
        void main() { a[0] = float(head.next.next.value) + float(BIG) + SMALL; }
    """,
    "two.slang": """
        struct Vertex { float3 position; float2 uv; };
        [[vk::binding(0)]] ConstantBuffer<float4x4> matrix;
        [[vk::binding(1)]] Sampler2D image;
        [[vk::binding(2)]] RWStructuredBuffer<Vertex> vertices;
        [shader("vertex")] float4 transform(Vertex v) : SV_Position {
            return mul(matrix, float4(v.position, 1));
        }
        [shader("compute")] [numthreads(8, 4, 1)] void shade(uint3 id : SV_DispatchThreadID) {
            vertices[id.x].uv = image.SampleLevel(float2(0), 0).xy;
        }
    """,
    "hit.rchit": """#version 460
        #extension GL_EXT_ray_tracing : require
        layout(shaderRecordEXT) buffer Record { vec4 tint; uint material; } record;
        layout(location = 0) rayPayloadInEXT vec4 payload;
        void main() { payload = record.tint; }
    """,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reflection")
    project = Project(directory / "project", directory / "cache").write(SOURCES)
    project.configure("""
        emit = ["spv", "json"]
        optimize = "none"
        output = "{VARIANT}/{name}{.entry}.{ext}"
        [[shaders]]
        permutations.VARIANT.stripped = {}
        permutations.VARIANT.named = { debug = "names" }
        [[shaders]]
        files = ["list.comp"]
        permutations.VARIANT.newest = { env = "vulkan1.3", optimize = "performance" }
        [[shaders]]
        files = ["two.slang"]
        permutations.VARIANT.library = { stage = "library" }
        permutations.VARIANT.old = { stage = "library", env = "spirv1.3" }
    """).build()
    return project


def read_reflection(project, name):
    data = (project.out / f"{name}.json").read_bytes()
    return msgspec.json.decode(data, type=reflection.Reflection)


def get_members(result, type):
    return {member.name: member for member in result.structs[type.index].members}


def test_agrees_with_spirv_cross_and_has_names_when_stripped(built):
    modules = sorted((built.out / "named").glob("*.spv"))
    assert len(modules) == 5
    for module in modules:
        stripped = built.out / "stripped" / module.with_suffix(".json").name
        if module.name != "list.comp.spv":  # it cannot size an array by an expression like these
            spirv_cross.compare(module, json.loads(stripped.read_bytes()))
        assert stripped.read_bytes() == module.with_suffix(".json").read_bytes()
    assert b"albedo" not in (built.out / "stripped/all.frag.spv").read_bytes()
    assert built.read_manifest()["stripped/all.frag.json"]["format"] == "json"


def test_bindings_have_their_descriptor_types_counts_and_access(built):
    (entry,) = read_reflection(built, "stripped/all.frag").entry_points
    assert [(b.name, b.descriptor_type, b.count, b.access, b.used) for b in entry.bindings] == [
        ("shadows", "combined_image_sampler", 4, "read", False),
        ("ids", "sampled_image", 1, "read", False),
        ("point", "sampler", 1, "read", True),
        ("volume", "storage_image", 1, "write", False),
        ("table", "uniform_texel_buffer", 1, "read", False),
        ("counters", "storage_texel_buffer", 1, "read_write", False),
        ("albedo", "input_attachment", 1, "read", False),
        ("world", "acceleration_structure", 1, "read", False),
        ("sky", "sampled_image", None, "read", True),
        ("scene", "uniform_buffer", 1, "read", False),
        ("Bones", "storage_buffer", 1, "read", False),
        ("logs", "storage_buffer", 6, "write", False),
    ]
    assert entry.bindings[0].element == reflection.Image("2d", True, False, True, "float32", None)


def test_layouts_push_constants_and_varyings(built):
    result = read_reflection(built, "stripped/all.frag")
    (entry,) = result.entry_points
    scene = get_members(result, entry.bindings[9].type)
    assert [(m.offset, m.size) for m in scene.values()] == [(0, 48), (48, 96), (144, 240)]
    assert scene["view"].type == reflection.Matrix("float32", 4, 3, 16, True)
    assert (scene["lights"].type.count, scene["lights"].type.count_id) == (3, 7)
    assert [(b.name, b.offset, b.size) for b in entry.push_constants] == [("push", 16, 12)]
    assert [(v.name, v.location, v.component, v.qualifiers) for v in entry.inputs] == [
        ("surface", 0, 0, ()),
        ("cell", 3, 2, ("flat",)),
    ]
    assert (entry.builtin_inputs, entry.builtin_outputs) == (("FragCoord",), ("FragDepth",))
    (hit,) = read_reflection(built, "stripped/hit.rchit").entry_points
    assert [(b.name, b.size) for b in hit.shader_records] == [("record", 20)]


@pytest.mark.parametrize("variant", ["stripped", "newest"])
def test_specialized_sizes_and_recursive_buffer_reference(built, variant):
    result = read_reflection(built, f"{variant}/list.comp")
    (entry,) = result.entry_points
    assert (entry.workgroup_size, entry.workgroup_size_ids) == ((32, 2, 1), (4, None, None))
    defaults = {constant.id: constant.default for constant in result.spec_constants}
    assert defaults == {1: -7, 2: 2**32 + 1, 3: -2, 4: 32}
    assert [m.type.count for m in get_members(result, entry.bindings[0].type).values()] == [
        2,
        28,
        31,
    ]
    head = get_members(result, entry.push_constants[0].type)["head"].type
    node = get_members(result, head.pointee)
    assert [(m.offset, m.size) for m in node.values()] == [(0, 3), (8, 8), (16, 2)]
    assert node["next"].type == head


@pytest.mark.parametrize("variant", ["library", "old"])
def test_each_entry_point_of_a_library_has_its_own_bindings(built, variant):
    entries = read_reflection(built, f"{variant}/two.slang").entry_points
    assert {e.name: (e.stage, [b.name for b in e.bindings], e.workgroup_size) for e in entries} == {
        "transform": ("vertex", ["matrix"], None),
        "shade": ("compute", ["image", "vertices"], (8, 4, 1)),
    }


def test_python_api_equals_json(built):
    module = ir.codecs.read("spirv", (built.out / "named/all.frag.spv").read_bytes())
    assert reflection.reflect(module) == read_reflection(built, "stripped/all.frag")


def reflect_nested(built, depth, wrap):
    """Reflect a module in which the type of one input is wrapped `depth` times."""
    module = ir.codecs.read("spirv", (built.out / "named/all.frag.spv").read_bytes())
    (variable,) = (result for result in module.globals if result.name == "cell")
    for _ in range(depth):
        variable.type.pointee = wrap(variable.type.pointee)
        module.globals.append(variable.type.pointee)
    return reflection.reflect(module)


def test_structs_that_double_at_each_level_are_described_once(built):
    result = reflect_nested(built, 2000, lambda inner: ir.StructType((inner, inner)))
    assert len(result.structs) == 2000 + len(read_reflection(built, "named/all.frag").structs)


def test_arrays_nested_past_the_limit_are_rejected(built):
    def array(inner):
        return ir.ArrayType(inner, ir.constant(ir.U32, 1))

    assert reflect_nested(built, 64, array).entry_points[0].inputs[1].type.count == 1
    with pytest.raises(ShaderError, match="nested over 64 deep"):
        reflect_nested(built, 2000, array)


def test_descriptor_heap_is_a_built_in_not_a_binding(project):
    source = """#version 460
        #extension GL_EXT_descriptor_heap : require
        layout(descriptor_heap) buffer Data { float x; } data[];
        void main() { data[1].x = 1.0; }
    """
    project.write({"a.comp": source}).configure('emit = ["json"]').build()
    (entry,) = read_reflection(project, "generic/a.comp").entry_points
    assert (entry.bindings, entry.builtin_inputs) == ((), ("ResourceHeapEXT",))


def test_kernel_arguments_and_llvm_with_no_kernel(project):
    kernel = """
        typedef float4 color;
        __attribute__((reqd_work_group_size(16, 2, 1)))
        kernel void fill(global color *out, constant uchar *in, local int *scratch, uint2 size,
                         write_only image2d_t image) { out[size.x] = in[0]; }
    """
    project.write({"k.cl": kernel, "plain.ll": "define void @f() {\n  ret void\n}\n"})
    project.configure("""
        emit = ["json"]
        [[shaders]]
        files = ["k.cl"]
        args = ["-cl-kernel-arg-info"]
        [[shaders]]
        files = ["plain.ll"]
    """)
    (error,) = project.build(status=1).diagnostics
    assert error["file"] == "plain.ll" and "no OpenCL kernel" in error["message"]
    (entry,) = read_reflection(project, "generic/k.cl").entry_points
    assert (entry.name, entry.workgroup_size) == ("fill", (16, 2, 1))
    pointer, scalar, vector = reflection.Pointer, reflection.Scalar, reflection.Vector
    assert list(map(msgspec.structs.astuple, entry.arguments)) == [
        ("out", "color*", "global", "read_write", pointer(vector("float32", 4))),
        ("in", "uchar*", "constant", "read", pointer(scalar("uint8"))),
        ("scratch", "int*", "local", "read_write", pointer(scalar("int32"))),
        ("size", "uint2", "private", "read", vector("uint32", 2)),
        ("image", "image2d_t", "global", "write", reflection.Opaque("image2d_t")),
    ]
