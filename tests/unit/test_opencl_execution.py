"""OpenCL SPIR-V computes what the runtime computes from the same source."""

import numpy as np
import pytest

from gpubuild import ir
from gpubuild.api import ShaderError
from gpubuild_plugins.emitters.opencl_spirv import translate

from support.opencl_builtins import compile_opencl

each_optimization = pytest.mark.parametrize("optimize", [True, False])

# Each is evaluated on random `int4 a, b`, `uint4 u` and `float4 f`, and has up to four elements.
EXPRESSIONS = [
    "all(a) + 2 * any(a) + 4 * all(a.x) + 8 * any(convert_char2(b.xy)) + 16 * all(f < 0)",
    "convert_float4(f)",
    *(f"convert_{u}{to}4_sat({x})" for u in ("", "u") for to in ("char", "int") for x in "auf"),
    "convert_ulong4_sat(a) + convert_ulong4(convert_short4_sat(u))",
    *(f"convert_{to}4_rtz({x})" for to in ("ushort", "long") for x in "au"),
    *(f"convert_int4_{mode}(f)" for mode in ("rte", "rtp", "rtn", "sat_rtp")),
    *(f"as_int4(convert_float4{mode}({x}))" for mode in ("", "_rtz", "_rtp") for x in "au"),
    "convert_ulong4(a) + convert_ulong4(convert_uint4(convert_char4(b)))",
    "ldexp(f, a.x & 3)", "(ulong)u.x * u.y > 0xffffffffu", "u.x + u.y < u.x",
    *(
        f"({{ event_t e = {copy}; wait_group_events(1, &e); tile[15 - i]; }})"
        for copy in (
            "async_work_group_copy((local int3 *)tile, (global int3 *)in, 5, 0)",
            "async_work_group_strided_copy(tile, (global int *)in, 37, 3, 0)",
        )
    ),
    "vloada_half3(1, (global half *)in).xyzz != vload_half3(0, (global half *)in + 4).xyzz",
    "(vstore4(a, i, tile), barrier(CLK_LOCAL_MEM_FENCE), vload4(15 - i, tile))",
    "in + i == in + (a.x & 15)",
    "by_value((Wide){{a.x, a.y}, (long16)b.x}, i)",
    "fmin(f, 1.0f) + fmax(f, f.y)", "clamp(a, -9, b.x & 99) + max(a, 3)", "min(u, 7u << 28)",
    "mix(f, f.yzwx, 0.5f) + step(0.0f, f)", "select(a, b, a) + select(a.x, b.x, a.y)",
    "isnan(f) + isless(f, f.yxwz) + signbit(f) + isfinite(f.x)", "shuffle2(a, b, u)",
    "abs(a) + abs_diff(u, u.yzwx)", "upsample(a, u) >> 20",
    "mul_hi(a, b) + mad24(a >> 9, b >> 9, a)",
    "popcount(a) + clz(b) + ctz(a)", "rotate(a, b)", "(a << 8) | (int4)((uint)a.x >> 24)",
    "sub_group_reduce_min(a.x) + sub_group_reduce_max(u.x)", "sub_group_scan_inclusive_max(a.x)",
    "work_group_reduce_min(u.x) + work_group_scan_exclusive_add(a.x)", "work_group_any(a.x > 0)",
    "sub_group_broadcast(a.x, 1) + sub_group_all(a.x > 0)",
    *(
        f"(tile[i] = b.x, {change}, tile[i])"
        for change in (
            "atomic_min(&tile[i], a.x)", "atomic_max((local uint *)&tile[i], u.x)",
            "atomic_dec(&tile[i])", "atomic_cmpxchg(&tile[i], b.x, a.x)",
            "atomic_fetch_min((local atomic_int *)&tile[i], a.x)",
            "atomic_fetch_max((local atomic_uint *)&tile[i], u.x)",
            "atomic_fetch_sub((local atomic_int *)&tile[i], a.x)",
            "atomic_exchange((local atomic_int *)&tile[i], a.x)",
            "atomic_inc(&tile[i]) + atomic_xchg(&tile[i + 16], a.x)",
            "update((local atomic_int *)&tile[i], a.x, memory_order_acq_rel, memory_scope_device)",
            "mem_fence(CLK_LOCAL_MEM_FENCE), sub_group_barrier(CLK_LOCAL_MEM_FENCE)",
        )
    ),
    *(
        f"({{ tile[i] = b.x & 0xffff; {type} e = as_{type}(i & 1 ? tile[i] : 7); bool r = "
        f"atomic_compare_exchange_{form}((local atomic_{type} *)&tile[i], &e, 3);"
        " (int4)(r, as_int(e), tile[i], 0); })"
        for type, form in (("int", "weak"), ("float", "strong"))
    ),
    *(f"convert_int4(as_short4(convert_half4{mode}(f)))" for mode in ("", "_rtz", "_rtp")),
    "as_long4(convert_double4(u) + convert_double4_rtn(convert_long4(a) << 31 | 1))",
    "get_fence((int *)tile) + 4 * get_fence((int4 *)in)",
    "intel_sub_group_shuffle(a, 3) + intel_sub_group_shuffle_xor(a, 1)",
    # Tables of pointers
    "ROWS[u.x % 3][u.y % 2] + NAMES[u.z % 2].name[1] + *(ROW + 2)",
    # Idioms for which LLVM's optimizer creates intrinsics, or integers such as i2 and i65
    *(
        f"({{ {type} s = 0; for ({type} n = 0; n < u.x % 5000; n++) s += {term}; s; }})"
        for type, term in (("ulong", "n"), ("uint", "n * n"), ("ulong", "n * n * n << 20"))
    ),
    "({ int r = 0; switch (a.x & 3) { case 0: r = b.x * 3; break; case 1: r = in[1].x / 7; break;"
    " case 2: r = a.y ^ b.y; break; case 3: r = clz(a.z); } r; })",
    "({ int r = 0; switch (a.x & 7) { case 1: case 2: case 4: case 7: r = 2; } r; })",
    "__builtin_bitreverse32(u.x) + __builtin_bitreverse64(u.y) + __builtin_bitreverse8(u.z)",
    *(
        f"({{ {type} r; int o = __builtin_{op}_overflow(({type})a.x, ({type})b.x, &r);"
        " o + 2L * r; })"
        for op in ("add", "sub", "mul") for type in ("char", "uint", "int")
    ),
]  # fmt: skip
SUITE = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
constant int PAIR[2] = {1, 2}, ROW[4] = {3, 4, 5, 6};
constant int *constant ROWS[3] = {PAIR, ROW, ROW + 1};
constant struct { int id; constant char *name; } NAMES[2] = {{1, "ab"}, {2, "cde"}};
__attribute__((noinline)) void update(atomic_int *p, int x, memory_order o, memory_scope s) {
    atomic_fetch_xor_explicit(p, x, o, s);
}
#define BITS(type, value) __attribute__((overloadable)) long4 bits(type x) { return value; }
#define WHOLE(type) BITS(type, (long4)x) BITS(type##4, convert_long4(x))
WHOLE(char) WHOLE(uchar) WHOLE(short) WHOLE(ushort) WHOLE(int) WHOLE(uint) WHOLE(long) WHOLE(ulong)
BITS(float4, convert_long4(as_int4(x)))
typedef struct { int x[2]; long16 y; } Wide;
__attribute__((noinline)) long by_value(Wide w, int i) {
    volatile long16 aligned = w.y;
    return w.x[i & 1] + aligned.s3 + ((size_t)&aligned & 127);
}
""" + "".join(
    f"""
__attribute__((intel_reqd_sub_group_size(8)))
kernel void k{n}(global long4 *out, global int4 *in) {{
    local int tile[64];
    int i = get_global_id(0);
    int4 a = in[i], b = in[i + 16];
    uint4 u = as_uint4(a);
    float4 f = convert_float4(b >> 12) / 64;
    out[i] = bits({expression});
}}"""
    for n, expression in enumerate(EXPRESSIONS)
)


def load(opencl, source, optimize=True):
    module = compile_opencl(source, "-cl-std=CL2.0", optimize=optimize)
    if not optimize:  # also exercise the IR reader and writer
        module = ir.codecs.write("llvm", ir.codecs.read("llvm", module))
    return opencl.load(translate(module, "vulkan1.2"))


@pytest.fixture(scope="module")
def programs(opencl):
    """The suite as the runtime compiles it, and as gpubuild does with and without the optimizer."""
    return [opencl.load(SUITE), load(opencl, SUITE), load(opencl, SUITE, optimize=False)]


@pytest.mark.parametrize("index", range(len(EXPRESSIONS)), ids=EXPRESSIONS)
def test_expression_matches_the_runtime(opencl, programs, index):
    random = np.random.default_rng(index)
    inputs = np.int32(random.integers(-(2**31), 2**31, (32, 4)) >> random.integers(0, 32, (32, 4)))
    inputs[0] = 0x3C003800  # two halves that are not NaN
    expected, *actual = (
        opencl.run(program, np.zeros((16, 4), np.int64), inputs, kernel=f"k{index}")[0].tolist()
        for program in programs
    )
    assert actual == [expected, expected]


@each_optimization
def test_kernel_calls_kernel(opencl, optimize):
    source = """kernel void add(global int *x, int n) { x[get_global_id(0)] += n; }
    kernel void add_twice(global int *x, int n) { add(x, n); add(x, n); }
    kernel void k(global int *x) { add_twice(x, 3); x[get_global_id(0)] *= 2; }"""
    program, zeros = load(opencl, source, optimize), np.zeros(16, np.int32)
    assert opencl.run(program, zeros)[0].tolist() == [12] * 16
    assert opencl.run(program, zeros, np.int32(5), kernel="add")[0].tolist() == [5] * 16


def test_operations_on_odd_integer_widths_match_python(opencl):
    def wrap(value, width, signed=False):
        offset = signed << width - 1
        return (value + offset) % (1 << width) - offset

    operations = {
        "add": lambda a, b, width: a + b,
        "sub": lambda a, b, width: a - b,
        "mul": lambda a, b, width: a * b,
        "udiv": lambda a, b, width: a // b,
        "sdiv": lambda a, b, width: int(wrap(a, width, True) / wrap(b, width, True)),
    }
    cases = [(op, width) for op in operations for width in (3, 12, 24, 33, 48)]
    body = "".join(
        f"""%p{n} = getelementptr i64, ptr addrspace(1) %x, i64 {n + 1}
        %w{n} = load i64, ptr addrspace(1) %x\n%a{n} = trunc i64 %w{n} to i{width}
        %b{n} = load i{width}, ptr addrspace(1) %p{n}\n%r{n} = {op} i{width} %a{n}, %b{n}
        %s{n} = sext i{width} %r{n} to i64\nstore i64 %s{n}, ptr addrspace(1) %p{n}\n"""
        for n, (op, width) in enumerate(cases)
    )
    text = 'target triple = "spir64"\ndefine spir_kernel void @k(ptr addrspace(1) %x) {\n'
    program = opencl.load(translate(f"{text}{body}ret void }}".encode(), "vulkan1.2"))
    inputs = np.random.default_rng(0).integers(1, 2**62, len(cases) + 1) | 3
    a, *others = inputs.tolist()
    expected = [
        wrap(operations[op](wrap(a, width), wrap(b, width), width), width, True)
        for (op, width), b in zip(cases, others, strict=True)
    ]
    assert opencl.run(program, inputs, size=1, group=1)[0].tolist() == [a, *expected]
    wide_copy = "%a = load i96, ptr addrspace(1) %x\nstore i96 %a, ptr addrspace(1) %x\nret void }"
    with pytest.raises(ShaderError, match="no 96-bit integers"):
        translate((text + wide_copy).encode(), "vulkan1.2")
