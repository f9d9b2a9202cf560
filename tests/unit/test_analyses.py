"""Each analysis against its definition, or against what invocations actually compute."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild import ir
from gpubuild.ir import Scope, codecs
from gpubuild.ir.analysis import (
    Dominators,
    Loops,
    PostDominators,
    Uniformity,
    induction_variables,
    trip_count,
)
from gpubuild.ir.analysis.divergence import _Walk
from gpubuild_plugins.formats.llvm import canonicalize

from support.shaders import compile_spirv

graphs = st.integers(2, 8).flatmap(
    lambda n: st.lists(st.lists(st.integers(1, n - 1), max_size=2), min_size=n, max_size=n)
)


def read_llvm(text):
    return codecs.read("llvm", canonicalize(text.encode()))


def create_function(graph, conditions=None):
    """Block n branches on argument n, or on `conditions[n]`."""

    def block(n, targets):
        labels = ", ".join(f"label %b{target}" for target in targets)
        test = f"i1 {conditions[n] if conditions else f'%c{n}'}, " * (len(targets) == 2)
        return f"b{n}:\n" + (f"br {test}{labels}\n" if targets else "ret void\n")

    arguments = ", ".join(f"i1 %c{n}" for n in range(len(graph)))
    start = "%id = call i32 @_Z12get_local_idj(i32 0)\n%odd = trunc i32 %id to i1\nbr label %b0\n"
    body = "".join(itertools.starmap(block, enumerate(graph)))
    text = f"declare i32 @_Z12get_local_idj(i32)\ndefine spir_kernel void @f({arguments}) {{\n"
    (function,) = read_llvm(text + start + body + "}").functions
    return function


def find_reachable(starts, edges, excluded=None):
    visited = [block for block in starts if block is not excluded]
    for block in visited:
        visited += [
            b for b in dict.fromkeys(edges(block)) if b not in visited and b is not excluded
        ]
    return set(visited)


@given(graphs)
def test_dominators_match_their_definition(graph):
    function = create_function(graph)
    entry, forwards = function.blocks[:1], lambda block: block.successors
    live = find_reachable(entry, forwards)
    ends = [block for block in live if not block.successors]

    def backwards(block):
        return [source for source in block.predecessors if source in live]

    for tree, starts, edges in (
        (Dominators(function), entry, forwards),
        (PostDominators(function), ends, backwards),
    ):
        for a, b in itertools.product(find_reachable(starts, edges), repeat=2):
            assert tree.dominates(a, b) == (b not in find_reachable(starts, edges, excluded=a))
            if tree.dominates(a, b) and a is not b:
                assert tree.dominates(a, tree.parent(b))


@given(graphs)
def test_loops_contain_their_cycles_and_are_contiguous(graph):
    function = create_function(graph)
    loops = Loops(function)
    for loop in loops:
        first = loops.position[loop.header]
        assert list(loop.blocks) == loops.order[first : first + len(loop.blocks)]
        body = find_reachable(loop.latches, lambda block: block.predecessors, excluded=loop.header)
        assert set(loop.blocks) == {loop.header} | (body & set(loops.order))
    for block in loops.order if loops.is_reducible else ():
        is_on_a_cycle = block in find_reachable(block.successors, lambda b: b.successors)
        assert bool(loops.innermost(block)) == is_on_a_cycle


@settings(max_examples=400)
@given(graphs, st.randoms(use_true_random=False))
def test_uniform_block_is_executed_equally_often(graph, random):
    """Invocations traverse the graph, and take the same edge at a uniform branch's nth visit."""
    varying = {n for n in range(len(graph)) if random.random() < 0.3}
    function = create_function(
        graph, ["%odd" if n in varying else f"%c{n}" for n in range(len(graph))]
    )
    uniformity = Uniformity(function.module)
    is_uniform = [uniformity.scope(block) >= Scope.WORKGROUP for block in function.blocks[1:]]
    choices = {}

    def walk(item):
        path, n = [], 0
        while len(path) < 60:
            path.append(n)
            if not graph[n]:
                return [step for step in path if is_uniform[step]]
            is_converged = is_uniform[n] and n not in varying
            key = n, path.count(n), None if is_converged else item
            n = choices.setdefault(key, random.choice(graph[n]))
        return None

    paths = [path for path in map(walk, range(6)) if path is not None]
    assert all(path == paths[0] for path in paths)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("int i = 0; i < 10; ++i", 10),
        ("int i = 0; i <= 10; i += 3", 4),
        ("int i = 9; i >= -3; i -= 2", 7),
        ("uint i = 4u; i != 16u; i += 4u", 3),
        ("int i = 5; 7 > i; ++i", 2),
        ("uint i = 3u; i >= 0u; --i", None),
        ("int i = 0; i < n; ++i", None),
    ],
)
def test_trip_counts(header, expected):
    text = "#version 450\nlayout(binding = 0) buffer B { int n; float x[]; };\n"
    text += f"void main() {{ for ({header}) x[i] += 1.0; }}"
    (function,) = codecs.read("spirv", compile_spirv(text, optimize=True)).functions
    (loop,) = Loops(function)
    (variable,) = induction_variables(loop)
    assert variable.phi.block is loop.header
    assert trip_count(loop) == expected


SHADER = """#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(%s) in;
layout(binding = 0) buffer B { uint result, data[]; };
layout(push_constant) uniform P { uint n; };
shared uint tile[64];
#define id gl_LocalInvocationID.x
uint twice(uint a) { return 2u * a; }
void put(out uint a, uint b) { a = b; }
void main() { uint v; %s; result = v; }
"""
X, XY = "local_size_x = 64", "local_size_x = 32, local_size_y = 2"
DISPATCH, WORKGROUP, SUBGROUP = (Scope.DISPATCH, 0), (Scope.WORKGROUP, 0), (Scope.SUBGROUP, 0)
IRREGULAR = Scope.VARYING, None


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(
    ("size", "code", "expected"),
    [
        (X, "v = n * gl_NumWorkGroups.x", DISPATCH),
        (X, "v = data[n]", DISPATCH),
        (X, "v = data[gl_WorkGroupID.x]", WORKGROUP),
        (X, "v = tile[n]", WORKGROUP),
        (X, "v = data[id]", IRREGULAR),
        (X, "v = atomicAdd(data[0], 1u)", IRREGULAR),
        (X, "v = gl_GlobalInvocationID.x * 3u + n", (Scope.VARYING, 3)),
        (X, "v = n - (id << 2)", (Scope.VARYING, -4)),
        (X, "v = id * n", IRREGULAR),
        (X, "v = gl_GlobalInvocationID.x - gl_LocalInvocationIndex", WORKGROUP),
        (X, "v = uvec2(ivec3(gl_GlobalInvocationID).yx + 1).x", WORKGROUP),
        (XY, "v = gl_LocalInvocationID.y", SUBGROUP),
        (XY, "v = gl_LocalInvocationID.y * n + id", (Scope.VARYING, 1)),
        ("local_size_x = 16, local_size_y = 2", "v = gl_LocalInvocationID.y", IRREGULAR),
        ("local_size_x = 16, local_size_y = 2", "v = gl_LocalInvocationID.z", DISPATCH),
        ("local_size_x = 16, local_size_y = 2", "v = id", IRREGULAR),
        ("local_size_x = 32, local_size_y_id = 0", "v = gl_LocalInvocationID.y", SUBGROUP),
        (X, "v = subgroupAdd(id)", SUBGROUP),
        (X, "v = subgroupInclusiveAdd(n)", IRREGULAR),
        (X, "v = subgroupBroadcast(id, 0u)", SUBGROUP),
        (X, "v = subgroupShuffle(id, n)", SUBGROUP),
        (X, "v = subgroupShuffle(n, id)", SUBGROUP),
        (X, "v = subgroupShuffle(id, id ^ 1u)", IRREGULAR),
        (X, "v = subgroupBallot(n > 0u).x", SUBGROUP),
        (X, "v = 1u; if (id > 3u) { v = 2u; data[0] = 1u; }", IRREGULAR),
        (X, "v = 1u; if (gl_SubgroupID > 0u) { v = 2u; data[0] = 1u; }", SUBGROUP),
        (X, "for (v = 0u; v < id; ++v) data[v] = 0u", IRREGULAR),
        (X, "for (v = 0u; v < n; ++v) if (id > v) data[v] = 0u", DISPATCH),
        (X, "v = 0u; for (uint t = n + id; t < 99u + id; t += 4u) ++v", DISPATCH),
        (X, "v = uint(id - 1u < id + n)", IRREGULAR),
        (X, "v = uint(id + 0xFFFFFFF0u < id + 4u)", IRREGULAR),
        (X, "v = twice(id)", (Scope.VARYING, 2)),
        (X, "put(v, n)", DISPATCH),
        (X, "uint a[2] = uint[](n, n); a[id & 1u] = 0u; v = a[0]", IRREGULAR),
        (X, "uint a[2] = uint[](n, 1u); v = a[gl_WorkGroupID.x]", WORKGROUP),
    ],
)
def test_uniformity_of_values(size, code, expected, optimize):
    module = codecs.read("spirv", compile_spirv(SHADER % (size, code), optimize=optimize))
    store = module.entry_points[0].function.find("store")[-1]
    uniformity = Uniformity(module, [8, 16, 32])
    value = store.operands[0]
    assert (uniformity.scope(value, store.block), uniformity.stride(value, store.block)) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if (id > 3u) data[0] = 0u; barrier()", Scope.DISPATCH),
        ("if (id > 3u) return; barrier()", Scope.VARYING),
        ("if (subgroupBroadcastFirst(id) > 3u) barrier()", Scope.SUBGROUP),
        ("if (gl_WorkGroupID.x > 3u) barrier()", Scope.WORKGROUP),
        (
            "for (v = 0u; v < n; ++v) { barrier(); if (id > v) continue; data[0] = v; }",
            Scope.DISPATCH,
        ),
        ("for (v = 0u; v < n; ++v) { barrier(); if (id > v) break; }", Scope.VARYING),
        ("for (;;) { barrier(); if (data[id] > 0u) continue; if (n > 0u) break; }", Scope.VARYING),
        ("for (v = 0u; v < id; ++v) data[v] = 0u; barrier()", Scope.DISPATCH),
    ],
)
def test_uniformity_of_blocks(code, expected):
    module = codecs.read("spirv", compile_spirv(SHADER % (X, code), optimize=True))
    (barrier,) = module.find(ir.gpu.Barrier)
    assert Uniformity(module).scope(barrier.block) == expected


def test_loop_invariant_stays_uniform_after_divergent_loop():
    code = "for (uint t = 0u; (v = n * 3u) > t + id; ++t) data[t] = 0u"
    module = codecs.read("spirv", compile_spirv(SHADER % (X, code), optimize=True))
    store = module.find("store")[-1]
    assert store.operands[0].block in next(iter(Loops(module.functions[0])))
    assert Uniformity(module).scope(store.operands[0], store.block) == Scope.DISPATCH


def test_callee_has_the_scope_of_its_narrowest_call():
    text = (SHADER % (X, "synchronize();\nif (id > 0u) synchronize()")).replace(
        "void put", "void synchronize() { barrier(); }\nvoid put"
    )
    module = codecs.read("spirv", compile_spirv(text))
    (barrier,) = module.find(ir.gpu.Barrier)
    uniformity = Uniformity(module)
    assert uniformity.scope(barrier.block) == Scope.VARYING
    assert uniformity.cause(barrier.block).location.line == 14


def test_chain_of_early_returns_takes_linear_work(monkeypatch):
    arrivals = []
    arrive = _Walk._arrive
    monkeypatch.setattr(_Walk, "_arrive", lambda *args: arrivals.append(arrive(*args)))
    code = "if (data[id] > 0u) return; " * 200 + "barrier()"
    module = codecs.read("spirv", compile_spirv(SHADER % (X, code)))
    (barrier,) = module.find(ir.gpu.Barrier)
    assert Uniformity(module).scope(barrier.block) == Scope.VARYING
    assert len(arrivals) < 20 * 200
