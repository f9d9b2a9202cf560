"""Every built-in of clang's OpenCL header matches the Khronos translator, or is refused.

The default run takes a few overloads of each built-in. Set ALL_OVERLOADS=1 to take all of them.
"""

import os
import re

import pytest

from gpubuild.api import ShaderError
from gpubuild_plugins.emitters.opencl_spirv import translate
from gpubuild_plugins.emitters.opencl_spirv.lowering import lower_module
from gpubuild_plugins.emitters.opencl_spirv.placeholders import Placeholders

from support.opencl_builtins import (
    PREAMBLE,
    compile_opencl,
    list_builtins,
    list_calls,
    summarize_kernels,
    translate_with_khronos,
)

ALL_OVERLOADS = bool(os.environ.get("ALL_OVERLOADS"))
FULL_HEADER = "-cl-no-stdinc", "-Xclang", "-include", "-Xclang", "opencl-c.h", "-w"
FUTURE_BUILTIN = "__attribute__((overloadable)) uint intel_future_builtin(uint);"
# Patterns for the refused calls, as `str(call)` formats them, with the feature of each.
REFUSED = {
    r"amd_|arm_": "extensions",
    r"intel_sub_group_(avc|ime)_": "motion estimation",
    r"ndrange_|get_default_queue|enqueue_marker|\w*_event(_status|_profiling_info)?\(": "enqueue",
    r"is_valid_reserve_id": "pipes",
    r"get_image_(width|height|dim|array_size).*msaa": "multisample",
    r"read_image.*sampler_t, \w+, |write_image\w+\([^,]*, \w+, int, ": "mipmapped",
    r"sub_group_(clustered_)?rotate": "SPV_KHR_subgroup_rotate",
    r"bitfield_|bit_reverse": "SPV_KHR_bit_instructions",
    r"atomic_(?!init).*atomic_half": "atomic_half",
}
# The expansion differs from the translator's, or the translator has none. test_opencl_execution.py
# runs these, or a test below checks them against the specification.
TESTED_SEPARATELY = (
    r"convert_u?(char|short|int|long)\w*\(u?(char|short|int|long)|(all|any|upsample)\("
    r"|dot(_\w+|\(u?char)|ldexp\(\w+\d, int\)|(read|write)_imageh|v\w+a_half3|async_work_group"
    r"|wait_group_events|printf|sub_group_barrier\(\d\)|get_fence|work_group_broadcast.*size_t, "
    r"|atomic_(fetch|compare).*atomic_(float|double)|get_image_dim.*3d"
    r"|intel_sub_group_(broadcast|reduce|scan)"
)
# Spellings that have the same meaning.
EQUIVALENTS = {
    r"[| ](Sign|Zero)Extend": "",
    r"vloada_halfn": "vload_halfn",
    r"ExtInst\((\S+)  popcount": r"BitCount(\1",
    r"CompareExchangeWeak": "CompareExchange",
    r"(ControlBarrier\(\d \d) 16\)": r"\1 0)",  # an order without a storage class
    r"(AtomicFlag[^;]*?a\d \d) (\d+)": lambda m: (
        f"{m[1]} {int(m[2]) & 0xFF}"
    ),  # implied by the pointer
}


def normalize(summary):
    for pattern, replacement in EQUIVALENTS.items():
        summary = re.sub(pattern, replacement, summary)
    return summary


def list_selected_calls():
    """Return the calls to test for each language standard, without repeating an overload."""
    visited, selection = set(), {}
    for standard in "CL2.0", "CL3.0", "CL1.2":
        selection[standard] = []
        for name, overloads in list_builtins(standard).items():
            overloads = [overload for overload in overloads if overload not in visited]
            visited.update(overloads)
            if not ALL_OVERLOADS:
                if re.match(r"(convert|vstore|vload)\w*?(2|8|16)(_|$)", name):
                    continue
                overloads = overloads[:: len(overloads) // 2 | 1]
            for index, overload in enumerate(overloads):
                selection[standard] += list_calls(overload, ALL_OVERLOADS or index == 0)
    return selection


@pytest.fixture(scope="module")
def selected_calls():
    return list_selected_calls()


def format_source(calls):
    return PREAMBLE + "".join(call.format_kernel(f"k{n}") for n, call in enumerate(calls))


def summarize(source, *options, optimize=True):
    module = compile_opencl(source, *options, optimize=optimize)
    return summarize_kernels(translate(module, "vulkan1.2"))


@pytest.mark.parametrize("standard", ["CL1.2", "CL2.0", "CL3.0"])
def test_builtins_match_the_khronos_translator(selected_calls, standard):
    excluded = re.compile("|".join([*REFUSED, TESTED_SEPARATELY]))
    calls = [call for call in selected_calls[standard] if not excluded.match(str(call))]
    assert len(calls) > 50
    options, mismatches = (f"-cl-std={standard}", *FULL_HEADER), {}
    for start in range(0, len(calls), 500):
        batch = calls[start : start + 500]
        source = format_source(batch)
        actual = summarize(source, *options)
        expected = summarize_kernels(translate_with_khronos(source, *options))
        for index, call in enumerate(batch):
            pair = normalize(actual[f"k{index}"]), normalize(expected[f"k{index}"])
            if pair[0] != pair[1] or "FunctionCall" in pair[0] or not pair[0]:
                mismatches[str(call)] = pair
    assert not mismatches, "\n".join(f"{call}: {pair}" for call, pair in mismatches.items())


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("amd_bfm(*x, 2u)", "extensions"),
        ("arm_dot(as_uchar4(*x), (uchar4)1)", "extensions"),
        ("intel_sub_group_avc_mce_get_default_inter_base_multi_reference_penalty(1, 2)", "motion"),
        ("is_valid_event(create_user_event())", "enqueue"),
        ("enqueue_kernel(get_default_queue(), 0, ndrange_1D(1), ^{ *x = 1; })", "enqueue"),
        ("read_pipe(queue, x)", "pipes"),
        ("get_image_width(multisampled)", "multisample"),
        ("read_imagef(image, sampler, (float2)0, 2.0f).x", "mipmapped"),
        ("read_imageui(image, sampler, (float2)0, (float2)1, (float2)1).x", "mipmapped"),
        ("(write_imagei(target, (int2)0, 1, (int4)0), 0)", "mipmapped"),
        ("sub_group_rotate(*x, 1)", "SPV_KHR_subgroup_rotate"),
        ("intel_future_builtin(*x)", "intel_future_builtin"),
        ("bit_reverse(*x)", "SPV_KHR_bit_instructions"),
        ("atomic_load((global atomic_half *)x)", "atomic_half"),
    ],
)
def test_unsupported_builtins_are_refused_by_name(call, reason):
    parameters = "global uint *x, image2d_t image, sampler_t sampler, write_only image2d_t target"
    parameters += ", pipe uint queue" * ("pipe" in call)
    parameters += ", image2d_msaa_t multisampled" * ("multisampled" in call)
    with pytest.raises(ShaderError, match=reason):
        summarize(
            f"{PREAMBLE}{FUTURE_BUILTIN}kernel void k({parameters}) {{ *x = {call}; }}",
            "-cl-std=CL2.0",
        )


def test_every_mipmap_overload_is_refused():
    pattern = next(pattern for pattern, reason in REFUSED.items() if reason == "mipmapped")
    overloads = [
        o for name, each in list_builtins("CL2.0").items() if "_image" in name for o in each
    ]
    calls = [call for o in overloads for call in list_calls(o) if re.match(pattern, str(call))]
    module = compile_opencl(format_source(calls), "-cl-std=CL2.0", *FULL_HEADER)
    declarations = re.findall(rb"@_Z\d+\w+_image\w+", module[module.index(b"define") :])
    assert len(set(declarations)) == len(calls) > 100
    for declaration in set(declarations):
        with pytest.raises(ShaderError, match="mipmapped"):
            lower_module(b"declare void %s()" % declaration, Placeholders())


@pytest.mark.parametrize("optimize", [True, False])
def test_scopes_and_orders_follow_the_specification(optimize):
    device, workgroup, subgroup, local_fence, global_fence = 1, 2, 3, 0x100, 0x200
    acquire, acquire_release, sequential = 2, 8, 16
    expected = {
        "sub_group_barrier(CLK_LOCAL_MEM_FENCE)": (
            f"{subgroup} {subgroup} {local_fence | sequential}"
        ),
        "work_group_barrier(CLK_GLOBAL_MEM_FENCE, memory_scope_device)": (
            f"{workgroup} {device} {global_fence | sequential}"
        ),
        "atomic_fetch_add(a, 1)": f"{device} {sequential} 1",
        "atomic_load_explicit(a, memory_order_acquire)": f"{device} {acquire}",
        "atomic_fetch_max_explicit(f, 0.0f, memory_order_acq_rel, memory_scope_work_group)": (
            f"{workgroup} {acquire_release} 0"
        ),
        "atomic_compare_exchange_weak_explicit(f, x, 0, memory_order_release, "
        "memory_order_acquire)": (f"{device} {acquire_release} {acquire} "),
    }
    parameters = "global atomic_int *a, global atomic_float *f, global float *x"
    source = "".join(f"kernel void k{n}({parameters}) {{ {c}; }}" for n, c in enumerate(expected))
    summaries = summarize(source, "-cl-std=CL2.0", optimize=optimize)
    for index, operands in enumerate(expected.values()):
        assert re.search(rf"(Barrier|Atomic\w+)\((.* )?{operands}", summaries[f"k{index}"])


@pytest.mark.parametrize(
    ("result", "call", "expected"),
    [
        ("int4", "get_image_dim(volume)", "Store(a0 CompositeInsert(i32x4 0 VectorShuffle("),
        ("short", "intel_sub_group_reduce_min(x)", "Store(a0 GroupSMin(i16 3 Reduce a2))"),
        ("short", "intel_sub_group_broadcast(x, 1)", "Store(a0 GroupBroadcast(i16 3 a2 1))"),
        ("int", "work_group_broadcast((int)x, 1, 2)", "(i64x2 1 2)))"),
    ],
)
def test_builtins_that_the_translator_expands_differently(result, call, expected):
    source = f"kernel void k(global {result} *out, image3d_t volume, short x) {{ *out = {call}; }}"
    assert expected in summarize(source, "-cl-std=CL2.0")["k"]
