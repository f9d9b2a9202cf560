"""The passes of docs/engine-passes.md, each proven by executing its output in three languages."""

import zlib

import numpy as np
import pytest

from gpubuild import ir, reflection
from gpubuild.difftest.devices.workload import Draw, Workload
from gpubuild_plugins.passes.detect_nan import DetectNan
from gpubuild_plugins.passes.freeze_specialization import FreezeSpecialization
from gpubuild_plugins.passes.remap_bindings import RemapBindings
from gpubuild_plugins.passes.zero_initialize import ZeroInitialize

from support.device import create_storage_binding
from support.shaders import compile_spirv, encode_module

# Both have the same lines: the declarations are on line 4, and the body starts on line 6.
GLSL = """#version 450
layout(set = 0, binding = 0) buffer A { float a[]; }; layout(set = 1, binding = 2) buffer B { float b[]; };
#define CONSTANT(id) layout(constant_id = id) const
%s
layout(local_size_x = 4, local_size_y = 2) in; void main() { uint l = gl_LocalInvocationIndex, i = gl_WorkGroupID.x * 8 + l;
%s }"""  # noqa: E501
HLSL = """[[vk::binding(0, 0)]] RWStructuredBuffer<float> a; [[vk::binding(2, 1)]] RWStructuredBuffer<float> b;
#define CONSTANT(id) [[vk::constant_id(id)]] const
#define barrier GroupMemoryBarrierWithGroupSync
%s
[shader("compute")] [numthreads(4, 2, 1)] void main(uint l : SV_GroupIndex, uint3 g : SV_GroupID) { uint i = g.x * 8 + l;
%s }"""  # noqa: E501
VERTEX = """#version 450
void main() { gl_Position = vec4(gl_VertexIndex == 1 ? 3 : -1, gl_VertexIndex == 2 ? 3 : -1, 0, 1); }"""  # noqa: E501
INPUT = np.arange(8, dtype=np.float32) - 2


@pytest.fixture(params=["a.comp", "a.comp.hlsl", "a.slang"])
def file_name(request):
    return request.param


@pytest.fixture
def transform(run_passes, file_name):
    def run(shader_pass, body, declarations=""):
        if file_name == "a.comp":
            source = GLSL % (declarations.replace("static ", ""), body)
        else:
            source = HLSL % (declarations.replace("shared ", "groupshared "), body)
        return run_passes(source, shader_pass, name=file_name)

    return run


def execute(device, outcome, a=INPUT, slots=((0, 0), (1, 2)), log=None):
    """Run one invocation for each element of `a`. Returns the buffers by slot."""
    arrays = dict(zip(slots, [a, np.zeros_like(a)], strict=True))
    arrays |= {(0, 31): log} if log is not None else {}
    workload = Workload(
        {slot: create_storage_binding(x) for slot, x in arrays.items()}, (len(a) // 8, 1, 1)
    )
    results = device.run(encode_module(outcome.module), workload)
    return {key[:2]: array for key, array in results.items()}


@pytest.mark.parametrize(
    ("options", "slots"),
    [
        ({"bindings": {"0:0": "1:2", "1:2": "0:0"}}, [(1, 2), (0, 0)]),
        ({"sets": {"1": 2}, "shift": {"storage_buffer": 3, "sampler": 9}}, [(0, 3), (2, 5)]),
        ({"set_stride": 10}, [(0, 0), (0, 12)]),
    ],
)
def test_remapped_shader_reads_and_writes_the_new_slots(transform, device, options, slots):
    outcome = transform(RemapBindings(**options), "b[i] = a[i] * 3.0;")
    assert execute(device, outcome, slots=slots)[slots[1]].tolist() == (INPUT * 3).tolist()


def test_remap_by_name_reports_collision_but_allows_aliases(run_passes):
    source = GLSL % ("layout(binding = 0) buffer C { int c[]; };", "b[i] = a[i] + c[i];")
    moved = run_passes(source, RemapBindings(bindings={"B": "0:7"}), name="a.comp")
    assert (moved.errors, moved.remarks[0][3:]) == (
        [],
        "moved 'B' from set 1, binding 2 to set 0, binding 7",
    )
    collided = run_passes(source, RemapBindings(bindings={"B": "0:0"}), name="a.comp")
    assert "both map to set 0, binding 0" in collided.errors[0]
    negative = run_passes(source, RemapBindings(shift={"storage_buffer": -1}), name="a.comp")
    assert "would move to set 0, binding -1" in negative.errors[0]


@pytest.mark.parametrize(
    "create",
    [
        lambda: RemapBindings(bindings={"a": "7"}),
        lambda: RemapBindings(sets={"x": 1}),
        lambda: FreezeSpecialization(values={"1": 2}, keep=(1,)),
        lambda: DetectNan(capacity=0),
    ],
)
def test_invalid_options_are_rejected(create):
    with pytest.raises(ValueError):
        create()


CONSTANTS = "CONSTANT(0) int N = 2; CONSTANT(1) bool NEGATE = false; CONSTANT(5) float GAIN = 0.5;"
SCALED = "float x = 0; for (int n = 0; n < N + 1; ++n) x += a[i]; b[i] = (NEGATE ? -x : x) * GAIN;"


def test_frozen_values_take_effect(transform, device):
    outcome = transform(FreezeSpecialization({"N": 4, "1": True}), SCALED, CONSTANTS)
    assert execute(device, outcome)[1, 2].tolist() == (INPUT * -2.5).tolist()
    assert not outcome.module.interface.specialization_constants
    assert not outcome.module.find("select")  # the optimizer ran afterward


@pytest.mark.parametrize(
    ("options", "remaining"), [({"keep": ("GAIN", 1)}, [1, 5]), ({"defaults": False}, [0, 1, 5])]
)
def test_unselected_constants_stay_specializable(run_passes, options, remaining):
    outcome = run_passes(GLSL % (CONSTANTS, SCALED), FreezeSpecialization(**options), name="a.comp")
    assert sorted(c.id for c in outcome.module.interface.specialization_constants) == remaining


@pytest.mark.parametrize("values", [{"N": 1.5}, {"N": 2**31}, {"NEGATE": 2}, {"GAIN": 1e60}])
def test_value_outside_the_type_is_an_error(run_passes, values):
    outcome = run_passes(GLSL % (CONSTANTS, SCALED), FreezeSpecialization(values), name="a.comp")
    assert "is not a value of type" in outcome.errors[0]


@pytest.mark.parametrize("env", ["vulkan1.0", "vulkan1.3"])
def test_freezing_resizes_workgroup_and_arrays(run_passes, device, env):
    source = """#version 450
        layout(local_size_x_id = 3) in;
        layout(constant_id = 3) const uint SIZE = 1;
        layout(binding = 0) buffer A { float a[]; };
        shared float tile[SIZE * 2];
        void main() { a[gl_LocalInvocationIndex] = tile.length() + gl_WorkGroupSize.x; }"""
    outcome = run_passes(source, FreezeSpecialization({"SIZE": 8}), name="a.comp", env=env)
    assert device.compute(encode_module(outcome.module), INPUT)[0].tolist() == [24] * 8
    (entry,) = reflection.reflect(outcome.module).entry_points
    assert (entry.workgroup_size, entry.workgroup_size_ids) == ((8, 1, 1), (None,) * 3)


def test_uninitialized_variables_read_as_zero(transform, device):
    body = """float x, t[3]; if (a[i] > 0) { x = a[i]; y = x; t[i % 3] = x; }
        b[i] = x + y + t[0] + t[1] + t[2] + 1;"""
    outcome = transform(ZeroInitialize(), body, "static float y;")
    assert execute(device, outcome)[1, 2].tolist() == (np.maximum(INPUT, 0) * 3 + 1).tolist()
    operands = [x for f in outcome.module.functions for i in f.instructions for x in i.operands]
    assert not any(isinstance(operand, ir.Undef) for operand in operands)


def test_members_beside_a_buffer_reference_are_zeroed(run_passes):
    source = """#version 450
        #extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Node { float value; };
        struct S { Node node; float x; };
        layout(binding = 0) buffer A { float a[]; };
        void main() { S s[2]; s[int(a[0])].x = 5; a[1] = s[0].x + s[1].x; }"""
    outcome = run_passes(source, ZeroInitialize(), name="a.comp")
    assert outcome.module.find("alloca")[0].operands[0].elements[1].elements[1].number == 0
    encode_module(outcome.module)


def test_workgroup_memory_starts_as_zero_in_every_group(transform, device):
    declarations = "struct S { float x[2]; int n; }; shared S s[19]; shared S t; shared float u;"
    body = """b[i] = s[l + 11].x[1] + s[l].n + t.x[1] + t.n + u + a[i]; barrier();
        s[l + 11].x[1] = 1; s[l].n = 2; if (l == 0) { t.x[1] = 3; t.n = 4; u = 5; }
        barrier(); a[i] = s[18 - l].x[1] + s[7 - l].n + t.x[1] + t.n + u;"""
    a = np.ones(8 * 64, np.float32)  # drivers reuse one group's memory for the next
    results = execute(device, transform(ZeroInitialize(), body, declarations), a)
    assert (set(results[1, 2]), set(results[0, 0])) == ({1}, {15})


def test_zeroing_supports_specialized_sizes_and_the_vulkan_memory_model(run_passes, device):
    source = """#version 450
        #extension GL_KHR_memory_scope_semantics : require
        #pragma use_vulkan_memory_model
        layout(local_size_x = 4, local_size_x_id = 0, local_size_y = 2) in;
        layout(constant_id = 1) const int N = 9;
        layout(binding = 0) buffer A { float a[]; };
        shared float s[N];
        void main() {
            uint l = gl_LocalInvocationIndex;
            s[l + 1] += 1; barrier(); a[gl_WorkGroupID.x * 8 + l] = s[8 - l];
        }"""
    module = encode_module(run_passes(source, ZeroInitialize(), name="a.comp").module)
    assert set(device.compute(module, np.zeros(512, np.float32), groups=64)[0]) == {1}


def read_log(log):
    return int(log[0]), sorted(map(tuple, log[4:].reshape(-1, 4)[: log[0]].tolist()))


def test_first_nan_of_each_invocation_is_logged_at_its_line(transform, device, file_name):
    body = "float x = a[i];\nfloat root = sqrt(x);\nb[i] = root * 2.0 + sqrt(5.0 - x);"
    a = np.float32([4, -1, 0, np.nan, 1, 1, 1, np.inf])
    outcome = transform(DetectNan(capacity=8), body)
    results = execute(device, outcome, a, log=np.zeros(36, np.uint32))
    file = zlib.crc32(file_name.encode())
    expected = [(file, 6, 3, 0), (file, 7, 1, 0), (file, 8, 3, 1)]
    assert read_log(results[0, 31]) == (3, expected)
    assert results[1, 2][[0, 4]].tolist() == [5, 4]


def test_full_log_keeps_counting_without_writing_out_of_bounds(run_passes, device):
    source = GLSL % ("", "b[i] = float(1.0lf / double(a[i]));")
    outcome = run_passes(source, DetectNan(capacity=2, infinities=True), name="a.comp")
    a = np.float32([0, 0, 0, 0, 0, 1, 2, 3])
    log = execute(device, outcome, a, log=np.zeros(20, np.uint32))[0, 31]
    assert (log[0], log[5], log[9], log[12:].any()) == (5, 6, 6, False)


def test_fragment_logs_its_pixel_before_a_discard(run_passes, device):
    source = """#version 450
        layout(location = 0) out vec4 color;
        void main() { color = vec4(sqrt(7.5 - gl_FragCoord.x - gl_FragCoord.y));
            if (gl_FragCoord.x > 4) discard; }"""
    module = encode_module(run_passes(source, DetectNan(capacity=4)).module)
    draw = Draw(compile_spirv(VERTEX, "a.vert"), 5, 4)
    results = device.run(
        module, Workload({(0, 31): create_storage_binding(np.zeros(20, np.uint32))}, draw)
    )
    assert read_log(results[0, 31, 0]) == (1, [(zlib.crc32(b"a.frag"), 3, 4, 3)])


def test_log_in_an_occupied_slot_is_an_error(run_passes):
    outcome = run_passes(GLSL % ("", "b[i] = a[i];"), DetectNan(set=1, binding=2), name="a.comp")
    assert "set 1, binding 2 is already taken by 'B'" in outcome.errors[0]
