"""The OpenCL C front end's options, preprocessing and inputs."""

import pytest
from msgspec.structs import replace

from gpubuild.api import Request, ShaderError
from gpubuild_plugins.frontends.opencl import OpenCl

from support.opencl_builtins import compile_opencl

KERNEL = """int square(int n) { return n * n; }
kernel void k(global float *x, global int *n) {
    for (int i = 0; i < n[0]; i++)
        x[i] = x[1] / x[2] + x[3] * x[4] + 0.1 + square(n[1]) + sizeof __FILE__;
}"""
EFFECTIVE_OPTIONS = """
-cl-std=CL2.0 -cl-single-precision-constant -cl-ext=-cl_khr_fp64 -cl-fast-relaxed-math
-cl-unsafe-math-optimizations -cl-finite-math-only -cl-no-signed-zeros -cl-mad-enable
-cl-denorms-are-zero -cl-uniform-work-group-size -cl-kernel-arg-info
-cl-fp32-correctly-rounded-divide-sqrt -ffast-math -funsafe-math-optimizations -ffinite-math-only
-fno-signed-zeros -freciprocal-math -fapprox-func -fno-honor-nans -fno-honor-infinities
-ffp-contract=off -fdenormal-fp-math=preserve-sign -fwrapv -fno-strict-aliasing
-fno-strict-overflow -fno-inline -fno-inline-functions -fno-unroll-loops
-fmacro-prefix-map=a=renamed -ffile-prefix-map=a=renamed -Dsquare=cube
""".split()  # noqa: SIM905


def create_request(*include, embed_source=False):
    return Request("a.cl", "opencl", None, "main", "vulkan1.2", (), include, (), embed_source)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """A reader for the current directory, which is empty."""
    monkeypatch.chdir(tmp_path)
    return lambda path: (tmp_path / path).read_bytes() if (tmp_path / path).is_file() else None


def test_each_accepted_option_changes_the_module():
    OpenCl().check_args(tuple(EFFECTIVE_OPTIONS))
    default = compile_opencl(KERNEL, optimize=False)
    ignored = [o for o in EFFECTIVE_OPTIONS if compile_opencl(KERNEL, o, optimize=False) == default]
    assert not ignored


@pytest.mark.parametrize(
    "option",
    ["-cl-opt-disable", "-cl-strict-aliasing", "-funroll-loops", "-funsigned-char", "-fPIC"],
)
def test_options_without_an_effect_are_refused(option):
    with pytest.raises(ValueError, match=option):
        OpenCl().check_args((option,))


def test_preprocessing_omits_the_builtin_header(tmp_path, read):
    (tmp_path / "a.cl").write_text('#include "k.h"\nint x = K + CLK_LOCAL_MEM_FENCE;')
    (tmp_path / "k.h").write_text("#define K 7\nint y;")
    lines = OpenCl().preprocess(create_request(), read).decode().splitlines()
    code = [line for line in lines if line and not line.startswith("#")]
    assert code == ["int y;", "int x = 7 + 0x01;"]
    assert sorted(OpenCl().scan_dependencies(create_request(), read)) == ["a.cl", "k.h"]
    (tmp_path / "k.h").unlink()
    with pytest.raises(ShaderError, match=r"a\.cl:1: 'k\.h' file not found"):
        OpenCl().preprocess(create_request(), read)


def test_unsaved_content_is_compiled_with_columns(tmp_path, read):
    (tmp_path / "a.cl").write_text('#include "k.h"\nkernel void k() {}')
    (tmp_path / "k.h").write_text("")
    unsaved = {"k.h": b"\nconstant int x = missing;"}
    result = OpenCl().compile(create_request(), lambda path: unsaved.get(path) or read(path))
    assert [(d.file, d.line, d.column) for d in result.diagnostics] == [("k.h", 2, 18)]


def test_source_debug_information_has_variables(tmp_path, read):
    (tmp_path / "a.cl").write_text(KERNEL)
    lines, source = (
        OpenCl().compile(create_request(embed_source=flag), read).module for flag in (False, True)
    )
    assert b"DILocalVariable" not in lines
    assert b'DILocalVariable(name: "i"' in source


def test_system_headers_are_inputs_or_tools(tmp_path, read):
    (tmp_path / "system").mkdir()
    (tmp_path / "system/k.h").write_text("#define K 2")
    (tmp_path / "a.cl").write_text("#include <k.h>\nkernel void k(global int *x) { *x = K; }")
    request = replace(create_request(), args=("-Xclang", "-isystem", "-Xclang", "system"))
    inputs = set()
    assert OpenCl().compile(request, lambda path: inputs.add(path) or read(path)).module
    assert {path for path in inputs if read(path)} == {"a.cl", "system/k.h"}
    assert any(path.endswith("opencl-c-base.h") for path in OpenCl().tools())


def test_diagnostics_have_the_include_chain(tmp_path, read):
    (tmp_path / "a.cl").write_text('\n\n#include "outer.h"')
    (tmp_path / "outer.h").write_text('\n#include "inner.h"')
    (tmp_path / "inner.h").write_text("constant int x = first, y = second;")
    diagnostics = OpenCl().compile(create_request(), read).diagnostics
    chains = [[(link.file, link.line) for link in d.include_chain] for d in diagnostics]
    assert chains == [[("outer.h", 2), ("a.cl", 3)]] * 2
