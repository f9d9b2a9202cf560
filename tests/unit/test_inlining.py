"""The bound on inlining, which keeps the passes that need SSA form linear in the module's size."""

from hypothesis import given
from hypothesis import strategies as st

from gpubuild_plugins.passes.divergent_barrier import DivergentBarrier
from gpubuild_plugins.toolchain import inlining


@given(st.lists(st.lists(st.integers(1, 3), max_size=5), min_size=1, max_size=40))
def test_growth_is_linear_in_the_number_of_functions(distances):
    calls = {n: [n - d for d in each if d <= n] for n, each in enumerate(distances)}
    oversized = inlining.find_oversized_functions(dict.fromkeys(calls, 20), calls)
    sizes = {}
    for function, callees in calls.items():
        sizes[function] = 20 + sum(sizes[callee] for callee in callees if callee not in oversized)
    called = {callee for callees in calls.values() for callee in callees}
    total = sum(size for f, size in sizes.items() if f in oversized or f not in called)
    limit = max(inlining.MAX_TOTAL_GROWTH, len(calls) * inlining.MAX_FUNCTION_GROWTH)
    assert total <= 20 * len(calls) + limit


def test_a_moderate_module_is_inlined_completely():
    assert not inlining.find_oversized_functions({"main": 9, "f": 5000}, {"main": ["f"] * 10})


def test_barrier_beside_an_exponential_call_tree_is_fixed(run_passes):
    functions = "".join(
        f"float f{n + 1}(float x) {{ return f{n}(x) + f{n}(x + 1) + f{n}(x * 2) + f{n}(x - 3); }}\n"
        for n in range(12)
    )
    text = f"""#version 450
    layout(local_size_x = 64) in; layout(binding = 0) buffer B {{ float v[]; }};
    float f0(float x) {{ return v[uint(x)]; }}
    {functions}
    void main() {{ if (gl_LocalInvocationIndex > 3) return; v[0] = f12(v[1]); barrier(); }}"""
    outcome = run_passes(text, DivergentBarrier(), name="a.comp", optimize="none")
    assert outcome.changed == ["divergent-barrier"]
    assert len(outcome.module.find("fadd")) < 1000
