"""The compiler options for OpenCL C, and the metadata that carries them to a GPU compiler."""

import re
from collections.abc import Iterable

CORRECTLY_ROUNDED = "-cl-fp32-correctly-rounded-divide-sqrt"
# These also affect machine code generation, and SPIR-V does not preserve all of their effect.
_BUILD_OPTIONS = (
    CORRECTLY_ROUNDED, "-cl-denorms-are-zero", "-cl-fast-relaxed-math", "-cl-finite-math-only",
    "-cl-kernel-arg-info", "-cl-mad-enable", "-cl-no-signed-zeros", "-cl-uniform-work-group-size",
    "-cl-unsafe-math-optimizations",
)  # fmt: skip
_FRONT_END_OPTIONS = re.compile(
    r"-(cl-(std=.+|ext=.+|single-precision-constant|no-stdinc)|[DU].+|W(?!.,).+|w|Xclang"
    r"|f(no-)?(fast-math|unsafe-math-optimizations|finite-math-only|signed-zeros|reciprocal-math"
    r"|associative-math|approx-func|honor-(nans|infinities)|wrapv|strict-(aliasing|overflow)"
    r")|fno-(inline(-functions)?|unroll-loops)"
    r"|f(fp-contract|denormal-fp-math|error-limit|(macro|file|debug)-prefix-map)=.+)"
)
_METADATA = b"!opencl.compiler.options"  # as in SPIR 1.2


def check_options(options: tuple[str, ...]) -> None:
    """Raise `ValueError` for the first of `options` that would have no effect on the result."""
    for previous, option in zip(("", *options), options, strict=False):
        if previous == "-Xclang" or option in _BUILD_OPTIONS:
            continue
        if option == "-cl-opt-disable":
            raise ValueError("clang cannot honor '-cl-opt-disable': set optimize = \"none\"")
        if not _FRONT_END_OPTIONS.fullmatch(option):
            raise ValueError(
                f"clang cannot honor '{option}'. It accepts OpenCL's -cl-* options, -DNAME, "
                "-UNAME, -W*, -w, -Xclang and the -f* options for arithmetic; see also the "
                "settings include, optimize and debug"
            )


def record_build_options(module: bytes, options: Iterable[str]) -> bytes:
    """Return the LLVM text `module` with the `options` that a GPU compiler also needs."""
    strings = b", ".join(b'!"%s"' % o.encode() for o in options if o in _BUILD_OPTIONS)
    if not strings:
        return module
    node = 1 + max(map(int, re.findall(rb"(?m)^!(\d+) = ", module)), default=-1)
    return module + b"%s = !{!%d}\n!%d = !{%s}\n" % (_METADATA, node, node, strings)


def read_build_options(module: bytes) -> list[str]:
    """Return the options that `record_build_options` stored in the LLVM text `module`."""
    reference = re.search(rb"(?m)^%s = !\{(!\d+)\}" % re.escape(_METADATA), module)
    node = reference and re.search(rb"(?m)^%s = .*" % reference[1], module)
    return [option for option in _BUILD_OPTIONS if node and f'"{option}"'.encode() in node[0]]
