"""Building OpenCL C to OpenCL SPIR-V and to Intel machine code."""

import ctypes
import os
import struct

import numpy as np
import pytest

from gpubuild_plugins.emitters.zebin import Zebin

SCALE = '#include "k.h"\nkernel void k(global float *x) { x[get_global_id(0)] *= K; }'
each_optimization = pytest.mark.parametrize("optimize", ["performance", "none"])


@each_optimization
def test_printf(project, opencl, optimize, capfd):
    text = r"""kernel void k(global int *x) {
        printf("plain\n");
        printf("%d %s %s %.1f %v2hlf %ld\n",
            x[0], "a", x[1] ? "yes" : "no", 1.5f, (float2)2, 1L << 40);
    }
    kernel void other(global float *y, global int *x) { y[0] = x[1] * y[2]; printf("%d", x[0]); }
    kernel void last(global float *y) { for (int i = 0; i < 99; ++i) y[i] += y[i * i] / y[i + 1]; }
    """
    project.write({"a.cl": text}).configure(f'optimize = "{optimize}"\nemit = ["spv", "zebin"]')
    project.build("--target", "gen9")
    module = project.read_output("a.cl", "gen9")
    assert b"SPV_EXT" not in module
    opencl.run(opencl.load(module), np.int32([7, 1]), size=1, group=1)
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == f"plain\n7 a yes 1.5 2.000000,2.000000 {1 << 40}\n"


def test_integer_dot_products(project, opencl):
    text = """kernel void k(global int *x) {
        int i = get_global_id(0), a = x[i], b = x[i + 16];
        x[i] = dot(as_char4(a), as_uchar4(b));
        x[i + 16] = dot_acc_sat_4x8packed_ss_int(a, b, 0x7ffffff0);
    }"""
    project.write({"a.cl": text}).configure('args = ["-cl-std=CL3.0"]').build()
    x = np.random.default_rng(0).integers(-(2**31), 2**31, 32, np.int32)
    a, b = x.view(np.int8).reshape(2, 16, 4).astype(np.int64)
    expected = [*(a * (b & 255)).sum(1), *np.minimum((a * b).sum(1) + 0x7FFFFFF0, 2**31 - 1)]
    assert opencl.run(opencl.load(project.read_output("a.cl")), x)[0].tolist() == expected


@each_optimization
def test_images(project, opencl, optimize):
    text = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
    constant sampler_t nearest = CLK_FILTER_NEAREST;
    __attribute__((noinline)) float red(image2d_t image, int x) {
        return read_imagef(image, nearest, (int2)(x, 0)).x;
    }
    kernel void k(global float4 *out, image2d_t image) {
        int i = get_global_id(0);
        out[i] = (float4)(
            red(image, i), read_imageh(image, (int2)(i, 0)).y,
            get_image_channel_data_type(image) == CLK_FLOAT,
            get_image_channel_order(image) == CLK_RGBA);
    }"""
    project.write({"a.cl": text}).configure(f'optimize = "{optimize}"').build()
    pixels = np.arange(64, dtype=np.float32).reshape(1, 16, 4)
    program = opencl.load(project.read_output("a.cl"))
    (actual,) = opencl.run(program, np.zeros((16, 4), np.float32), opencl.image(pixels))
    assert actual.tolist() == [[red, green, 1, 1] for red, green, _, _ in pixels[0]]


def test_modules_in_one_worker_do_not_affect_each_other(project):
    texts = (f"kernel void k{n}(global int *x) {{ for (;x[0];) x[x[{n}]]--; }}" for n in range(8))
    project.write(
        {f"{n}.cl": text * (n % 2) + "kernel void k() {}" for n, text in enumerate(texts)}
    )
    project.build("-j3")
    project.assert_clean()


def test_includes_are_tracked(project, opencl):
    def build_and_get_factor():
        project.build()
        return opencl.run(opencl.load(project.read_output("s/a.cl")), np.ones(16, np.float32))[0][0]

    project.write({"s/a.cl": SCALE}).configure('include = ["x y"]\ndefines.NAME = \'"m.h"\'')
    assert project.build(status=1).stderr.startswith("s/a.cl:1:10: error: 'k.h' file not found")
    project.write({"x y/k.h": "#define K 2"})
    assert build_and_get_factor() == 2
    project.write({"s/k.h": "#include NAME", "x y/m.h": "#define K 3"})
    assert build_and_get_factor() == 3
    project.write({"s/m.h": "#define K 4"})
    assert build_and_get_factor() == 4
    assert project.build().compiled == 0
    options = ["--profile", "debug"]
    with (project.root / "gpubuild.toml").open("a") as file:
        file.write('\nprofile.debug = { emit = ["ll", "bc"], debug = "lines" }')
    project.build(*options)
    assert project.read_outputs() == project.create_clean_build(*options).read_outputs()


def test_back_end_failure_affects_only_its_file(project):
    unsupported = "kernel void k(global long *x) { *x = __builtin_readcyclecounter(); }"
    aligned = "kernel void k() { volatile int a __attribute__((aligned(256))) = 1; }"
    result = project.write(
        {"a.cl": unsupported, "b.cl": aligned, "c.cl": "kernel void k() {}"}
    ).build(status=1)
    assert "a.cl: error: LLVM cannot make SPIR-V of this: " in result.stderr
    assert "b.cl: error: LLVM cannot align" in result.stderr
    assert result.written == ["generic/c.cl.spv"]


def test_recent_spirv_val_validates_the_output(project):
    project.write({"a.cl": "kernel void k() {}", "../bin/other": ""})
    project.env["PATH"] = f"{project.root.parent / 'bin'}:{project.env['PATH']}"
    project.build()
    for year, status in (2023, 0), (2026, 1):
        script = f'#!/bin/sh\n[ "$1" = --version ] && echo v{year}.1 && exit\necho no good; exit 1'
        project.write({"../bin/spirv-val": script})
        os.chmod(project.root.parent / "bin/spirv-val", 0o755)
        assert ("invalid SPIR-V: no good" in project.build(status=status).stderr) == bool(status)


def get_section_names(elf):
    table, _, _, _, _, size, count, index = struct.unpack_from("<QIHHHHHH", elf, 0x28)
    offset, length = struct.unpack_from("<QQ", elf, table + index * size + 0x18)
    assert count
    return elf[offset : offset + length].split(b"\0")


def test_zebin_for_each_generation(project):
    targets = ["gen9", "xe-lp", "xe-hpg", "xe-hpc"]
    project.write({"a.cl": SCALE, "k.h": "#define K 2"})
    assert project.configure(f'targets = {targets}\nemit = ["zebin"]').build().compiled == 1
    binaries = {project.read_outputs()[f"{target}/a.cl.zebin"] for target in targets}
    assert len(binaries) == 4
    assert all({b".text.k", b".ze_info"} <= set(get_section_names(binary)) for binary in binaries)
    project.assert_clean()


def test_zebin_needs_a_device_that_ocloc_knows(project):
    project.write({"a.cl": "kernel void k() {}"})
    stderr = (
        project.configure("""
        targets = ["generic", "future"]
        emit = ["zebin"]
        target.future = { extends = "xe3", facts.ocloc_device = "xyz" }
    """)
        .build(status=1)
        .stderr
    )
    assert "choose a target such as xe-hpg [target generic]" in stderr
    assert "does not know the device 'xyz'" in stderr


def test_without_clang_only_opencl_fails(project):
    project.write({"a.cl": "kernel void k() {}", "b.comp": "#version 450\nvoid main() {}"})
    project.env["GPUBUILD_CLANG"] = "/nowhere/clang"
    result = project.build(status=1)
    assert "a.cl: error: OpenCL C needs clang 15" in result.stderr
    assert result.written == ["generic/b.comp.spv"]
    assert "MISSING  clang" in project.run("doctor", status=1).stdout
    del project.env["GPUBUILD_CLANG"]
    assert project.build().written == ["generic/a.cl.spv"]
    assert "MISSING" not in project.run("doctor").stdout


ARITHMETIC = "kernel void k(global float *x) { x[0] = x[1] / x[2] + sqrt(x[3]) * x[4] + 0.1; }"


def test_correct_rounding_reaches_ocloc(project):
    project.write({"a.cl": ARITHMETIC, "b.cl": ARITHMETIC}).configure("""
        targets = ["xe-hpc"]
        emit = ["zebin", "spv"]
        override = [{ files = ["b.cl"], args = ["-cl-fp32-correctly-rounded-divide-sqrt"] }]
    """)
    (warning,) = [d for d in project.build().diagnostics if d["severity"] == "warning"]
    assert (warning["file"], "clBuildProgram" in warning["message"]) == ("b.cl", True)
    approximate, exact = (
        Zebin().figures(project.read_outputs()[f"xe-hpc/{name}.cl.zebin"])["instructions"]
        for name in "ab"
    )
    assert exact > approximate


def test_kernels_from_includes_and_macros_are_built(project):
    project.write(
        {
            "instance.cl": '#define T int\n#include "template.h"',
            "template.h": "kernel void k(global T *x) { *x = 1; }",
            "searched.cl": "#define T int\n#include <template.h>",
            "macro.cl": "ENTRY void k(global int *x) { *x = 1; }",
            "library.cl": "static void helper(global UNDEFINED *x) {}",
        }
    )
    written = project.configure('include = ["."]\ndefines.ENTRY = "kernel"').build().written
    assert sorted(written) == [f"generic/{n}.cl.spv" for n in ("instance", "macro", "searched")]


def test_utf16_source_and_header_build_like_utf8(project):
    project.write({"a.cl": SCALE, "k.h": "#define K 2"}).build()
    expected = project.read_output("a.cl")
    for path in project.root / "a.cl", project.root / "k.h":
        path.write_text(path.read_text(), "utf-16")
    assert project.build().compiled == 1
    assert project.read_output("a.cl") == expected
