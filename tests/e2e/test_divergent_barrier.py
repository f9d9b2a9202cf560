"""divergent-barrier's diagnostics, options and limits, on hand-written shaders."""

import json
import re

import numpy as np
import pytest

from gpubuild.ir import gpu
from gpubuild_plugins.passes.divergent_barrier import DivergentBarrier

from support.shaders import get_opcodes, get_statements

HEAD = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Push { uint n; };
#define id gl_LocalInvocationID.x
"""
TILE = "shared uint tile[32];\n"
# Work-item i finishes after i % 3 barriers. The others then read its last write.
STAGGERED = """void main() {
    for (uint step = 0u; step < id % 3u; ++step)
        barrier();
    if (id % 3u == 2u) values[id] = tile[id - 2u] + tile[id - 1u];
    else tile[id] = values[id] + id % 3u;
}"""
MEMORY_MODEL = "#extension GL_KHR_memory_scope_semantics : require\n"
MEMORY_MODEL += "#pragma use_vulkan_memory_model\n"
INPUT = np.arange(32, dtype=np.uint32) * 10
EXPECTED = [10 * (2 * i - 3) + 1 if i % 3 == 2 else 10 * i for i in range(32)]


def build(project, text, settings="", name="a.comp", status=0):
    project.write({name: text}).configure(f'targets = ["xe2"]\n{settings}')
    return project.build(status=status).diagnostics


def get_barrier_operands(module):
    """Return the memory scope and the semantics of each barrier."""
    statements = get_statements(module)
    numbers = {words[1]: words[2] for name, words in statements if name == "Constant"}
    return [(numbers[w[1]], numbers[w[2]]) for name, w in statements if name == "ControlBarrier"]


@pytest.mark.parametrize(
    ("action", "severity", "status"),
    [("fix", "remark", 0), ("warn", "warning", 0), ("error", "error", 1)],
)
def test_each_action_names_the_barrier_and_the_branch(project, action, severity, status):
    settings = f'passes.divergent-barrier.action = "{action}"'
    (diagnostic,) = build(project, HEAD + TILE + STAGGERED, settings, status=status)
    assert (diagnostic["severity"], diagnostic["file"], diagnostic["line"]) == (
        severity,
        "a.comp",
        9,
    )
    assert [(note["file"], note["line"]) for note in diagnostic["notes"]] == [("a.comp", 8)]


@pytest.mark.parametrize("optimize", ["performance", "none"])
def test_generic_warns_and_uniform_barriers_stay_untouched(project, optimize):
    uniform = "void main() { for (uint t = n + id; t < 64u + id; t += 32u) barrier(); }"
    project.write({"a.comp": HEAD + TILE + STAGGERED, "b.comp": HEAD + uniform})
    project.configure(f"""
        optimize = "{optimize}"
        targets = ["generic", "xe2", "off"]
        target.off = {{ extends = "generic", passes.divergent-barrier.enabled = false }}
    """)
    actual = {(d["file"], d["severity"]) for d in project.build().diagnostics}
    assert actual == {("a.comp", "warning"), ("a.comp", "remark")}
    assert project.read_output("a.comp") == project.read_output("a.comp", "off")
    assert project.read_output("b.comp", "xe2") == project.read_output("b.comp", "off")


@pytest.mark.parametrize(
    ("change", "settings"),
    [
        (str, ""),
        (str, 'optimize = "none"\ndebug = "source"'),
        (str, 'env = "vulkan1.0"'),
        (
            lambda text: text.replace(
                "local_size_x = 32", "local_size_x = 32, local_size_x_id = 0"
            ),
            "",
        ),
        (
            lambda text: text.replace(
                "450\n",
                "450\n" + MEMORY_MODEL,
            ),
            "",
        ),
    ],
    ids=["plain", "unoptimized", "vulkan1.0", "specialized size", "memory model"],
)
def test_writes_of_finished_work_items_are_visible(project, device, change, settings):
    build(project, change(HEAD + TILE + STAGGERED), settings)
    assert (
        device.compute(project.read_output("a.comp", "xe2"), INPUT, push=bytes(4))[0].tolist()
        == EXPECTED
    )


@pytest.mark.parametrize("name", ["a.slang", "a.comp.hlsl"])
def test_barriers_in_noinline_functions(project, device, name):
    text = """[[vk::binding(0)]] RWStructuredBuffer<uint> values;
    groupshared uint tile[32];
    [noinline] void wait(uint n) { while (n-- > 0) GroupMemoryBarrierWithGroupSync(); }
    [shader("compute")] [numthreads(32, 1, 1)] void main(uint id : SV_GroupIndex) {
        wait(id % 3);
        if (id % 3 == 2) values[id] = tile[id - 2] + tile[id - 1];
        else tile[id] = values[id] + id % 3;
    }"""
    (diagnostic,) = build(project, text, name=name)
    assert diagnostic["severity"] == "remark"
    assert device.compute(project.read_output(name, "xe2"), INPUT)[0].tolist() == EXPECTED


def test_pointers_images_and_laid_out_values_cross_a_barrier(project, device):
    text = """struct Pair { uint a; uint b[2]; };
    layout(binding = 1) buffer Pairs { Pair pairs[]; };
    void main() {
        if (id % 2u == 0u) {
            Pair pair = pairs[id];
            for (uint step = 0u; step < id; ++step) { values[id] += pair.b[step % 2u]; barrier(); }
            pairs[id + 1u] = pair;
        }
    }"""
    build(project, HEAD + text, 'env = "vulkan1.3"')
    pairs = np.arange(96, dtype=np.uint32).reshape(32, 3)
    values, copied = device.compute(
        project.read_output("a.comp", "xe2"), 0 * INPUT, pairs, push=bytes(4)
    )
    assert values[::2].tolist() == [i // 2 * (6 * i + 3) for i in range(0, 32, 2)]
    assert (copied[1::2] == pairs[::2]).all()


def test_subgroup_reconverges_after_barriers_in_both_branches(project, device):
    text = HEAD.replace("450\n", "450\n#extension GL_KHR_shader_subgroup_arithmetic : require\n")
    build(
        project,
        text
        + """void main() {
        if (id % 2u == 0u) { values[id] = 1u; barrier(); } else { barrier(); values[id] = 2u; }
        values[id] = subgroupAdd(1u);
    }""",
    )
    (actual,) = device.compute(project.read_output("a.comp", "xe2"), INPUT, push=bytes(4))
    assert set(actual.tolist()) == {min(device.subgroup_size, 32)}


def test_different_loop_iterations_do_not_converge(project, device):
    text = HEAD.replace("450\n", "450\n#extension GL_KHR_shader_subgroup_arithmetic : require\n")
    text += """void main() {
        for (uint step = 0u; step < n; ++step) {
            if (id % 2u == 0u) barrier();
            if (step == id % 2u) values[id] = subgroupAdd(1u);
            barrier();
        }
    }"""
    build(project, text)
    (actual,) = device.compute(
        project.read_output("a.comp", "xe2"), INPUT, push=np.uint32(2).tobytes()
    )
    assert set(actual.tolist()) == {min(device.subgroup_size, 32) // 2}


def test_new_barrier_has_the_union_of_the_original_fences(project):
    text = "void main() { if (id > 3u) { memoryBarrierImage(); barrier(); } else barrier(); }"
    build(project, HEAD + text)
    device_scope, acquire_release, shared, image = 1, 0x8, 0x100, 0x800
    assert get_barrier_operands(project.read_output("a.comp", "xe2")) == [
        (device_scope, acquire_release | shared | image)
    ]


def test_genisa_keeps_shared_and_global_fences_apart(project):
    fence = "call void @llvm.genx.GenISA.memoryfence(i1 true, i1 {}, i1 false, i1 false, "
    fence += "i1 false, i1 {}, i1 {}, i1 false, i32 {})"
    barrier = "call void @llvm.genx.GenISA.threadgroupbarrier()"
    build(
        project,
        f"""define void @k() {{
        %id = call i32 @llvm.genx.GenISA.DCL.SystemValue.i32(i32 17)
        %odd = trunc i32 %id to i1
        br i1 %odd, label %a, label %b
    a:  {fence.format("true", "true", "false", 3)}\n{barrier}\nret void
    b:  {fence.format("false", "true", "true", 1)}
        {fence.format("false", "false", "false", 0)}\n{barrier}\nret void
    }}
    declare i32 @llvm.genx.GenISA.DCL.SystemValue.i32(i32)
    declare void @llvm.genx.GenISA.threadgroupbarrier()
    declare void @llvm.genx.GenISA.memoryfence(i1, i1, i1, i1, i1, i1, i1, i1, i32)
    !igc.functions = !{{!0}}
    !0 = !{{ptr @k, !1}}
    !1 = !{{}}""",
        'optimize = "none"\n[[shaders]]\nfiles = ["a.ll"]',
        "a.ll",
    )
    calls = re.findall(r"call void @llvm.genx.GenISA.*", (project.out / "xe2/a.ll.ll").read_text())
    assert calls == [
        fence.format("false", "false", "false", 0),
        fence.format("true", "true", "true", 3),
        barrier,
    ]


@pytest.mark.parametrize(
    ("tile", "reason"),
    [
        ("layout(constant_id = 0) const uint N = 4096; shared uint tile[N];", "16384 bytes"),
        ("shared uint tile[4096];", "16384 bytes of a likely 16384"),
        ("shared uint tile[12287];", "49148 bytes of a likely 49152"),
        ("shared Tile { uint tile[32]; };", "laid out explicitly"),
    ],
)
def test_shared_memory_is_not_added_where_it_might_not_fit(project, tile, reason):
    head = HEAD.replace("450\n", "450\n#extension GL_EXT_shared_memory_block : require\n") + tile
    (diagnostic,) = build(project, head + STAGGERED, 'warnings = "show"')
    assert diagnostic["severity"] == "warning"
    assert reason in diagnostic["message"]
    assert "AtomicStore" not in get_opcodes(project.read_output("a.comp", "xe2"))
    (diagnostic,) = build(
        project, head + STAGGERED, "passes.divergent-barrier.assume_shared_memory = true"
    )
    assert diagnostic["severity"] == "remark"
    early = "void main() { if (id >= n) return; tile[id] = id; barrier(); values[id] = tile[0]; }"
    (diagnostic,) = build(project, head + early)
    assert "predicated" in diagnostic["message"]


@pytest.mark.parametrize("test", ["id >= n", "gl_GlobalInvocationID.x >= n || id > 99u * n"])
def test_workgroup_that_exits_uniformly_returns(project, device, test):
    """With n = 0, an inactive workgroup would run four billion iterations."""
    build(
        project,
        HEAD
        + TILE
        + f"""void main() {{
        if ({test}) return;
        for (uint step = 0u; step < n - 1u; ++step) {{ values[id] += 64u / n; barrier(); }}
    }}""",
    )
    module = project.read_output("a.comp", "xe2")
    assert get_opcodes(module).count("Return") == 2
    assert "AtomicStore" not in get_opcodes(module)
    for n in 0, 4:
        (actual,) = device.compute(module, 0 * INPUT, push=np.uint32(n).tobytes())
        assert actual.tolist() == [48] * n + [0] * (32 - n)


def test_loop_bound_loaded_after_a_return_needs_the_state_machine(project):
    (diagnostic,) = build(
        project,
        HEAD
        + """void main() {
        if (id >= n) return;
        for (uint step = values[0]; step > 0u; --step) barrier();
    }""",
    )
    assert "state machine" in diagnostic["message"]


def test_only_workgroup_barriers_of_compute_shaders_are_fixed(project):
    subgroup = "#extension GL_KHR_shader_subgroup_basic : require\n"
    assert not build(
        project,
        HEAD.replace("450\n", "450\n" + subgroup)
        + "void main() { if (id > 3u) subgroupBarrier(); }",
    )
    task = """#version 450
    #extension GL_EXT_mesh_shader : require
    layout(local_size_x = 32) in;
    void main() { if (gl_LocalInvocationID.x > 3u) barrier(); EmitMeshTasksEXT(1, 1, 1); }"""
    (diagnostic,) = build(project, task, name="a.task")
    assert diagnostic["severity"] == "warning"
    assert "only a compute shader" in diagnostic["message"]


def test_shared_array_sized_by_a_specialization_constant_is_fixed(project, device):
    tile = "layout(constant_id = 0) const uint N = 32; shared uint tile[N];"
    (diagnostic,) = build(project, HEAD + tile + STAGGERED, 'emit = ["spv", "json"]')
    (entry,) = json.loads(project.read_outputs()["xe2/a.comp.json"])["entry_points"]
    assert entry["shared_memory_bytes"] == 32 * 4 + 8
    assert diagnostic["severity"] == "remark"
    assert "8 bytes of shared memory" in diagnostic["message"]
    (actual,) = device.compute(project.read_output("a.comp", "xe2"), INPUT, push=bytes(4))
    assert actual.tolist() == EXPECTED


def test_barriers_are_reported_once_for_each_branch(run_passes):
    text = """void sync() { barrier(); }
    void main() {
        if (id > 3u) {
            sync(); values[id] = 1u; sync();
            barrier();
        }
        if (id < n)
            barrier();
    }"""
    outcome = run_passes(HEAD + text, DivergentBarrier(action="warn"), name="a.comp")
    lines = [(d.line, [note.line for note in d.notes]) for d in outcome.diagnostics]
    assert lines == [(6, [8, 10]), (13, [12])]


def test_opencl_early_return_adds_no_barrier_without_the_optimizer(run_passes):
    text = """kernel void k(global int *x, local int *tile, int n) {
        int id = get_local_id(0);
        if (get_global_id(0) >= n) return;
        tile[id] = x[id];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = 32; step > 0; step >>= 1) {
            if (id < step) tile[id] += tile[id + step];
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        x[id] = tile[0];
    }"""
    outcome = run_passes(text, DivergentBarrier(), name="a.cl", optimize="none")
    assert outcome.changed == ["divergent-barrier"]
    assert len(outcome.module.find(gpu.Barrier)) == 2
