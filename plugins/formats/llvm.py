"""LLVM's parser, verifier and optimizer, through llvmlite, which is imported on first use."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

from gpubuild.api import Format, ShaderError, hookimpl
from gpubuild.ir import Module, codecs

from ..toolchain.discovery import capture_output, find_package_directory
from ..toolchain.inlining import find_oversized_functions

BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_CALLEE = r'call [^@\n]*@"?([^("\n]+)'
_DEBUG_VERSION = b'!"Debug Info Version"'


@cache
def load_llvm() -> Any:
    """Return llvmlite's initialized `binding` module."""
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    # vector-combine creates vector widths that SPIR-V does not support.
    for option in "--disable-vector-combine", "--spirv-ext=+SPV_INTEL_subgroups":
        binding.set_option("gpubuild", option)
    return binding


def get_target_machine(minor: int = 4) -> Any:
    """Return the target machine for OpenCL SPIR-V 1.`minor`."""
    target = load_llvm().Target.from_triple(f"spirv64v1.{minor}-unknown-unknown")
    # With its default code model, llvmlite appends "-elf" to the triple on Windows.
    return target.create_target_machine(opt=0, codemodel="default")


@contextmanager
def parse_module(module: bytes, keep_debug: bool = True) -> Iterator[Any]:
    """Yield `module` parsed and verified, in its own context: a shared one renames structs."""
    binding, is_bitcode = load_llvm(), module.startswith(BITCODE)
    # LLVM's auto-upgrade drops debug information with an unsupported version. With a supported
    # version it verifies the module, and aborts the process if the module is invalid.
    keep_debug = keep_debug and (is_bitcode or _DEBUG_VERSION in module)
    binding.set_option("gpubuild", f"--disable-auto-upgrade-debug-info={keep_debug:d}")
    with binding.create_context() as context, ExitStack() as stack:
        try:
            with capture_output():  # discards warnings about outdated debug information
                if is_bitcode:
                    loaded = binding.parse_bitcode(module, context)
                else:
                    loaded = binding.parse_assembly(module.decode(), context)
            stack.enter_context(loaded)
            try:
                loaded.verify()
            except RuntimeError:
                if not keep_debug:
                    raise
                # If only the debug information is invalid, the code is still usable.
                loaded = stack.enter_context(_parse_without_debug(print_text(loaded)))
            yield loaded
        except RuntimeError as error:
            raise ShaderError(f"invalid LLVM IR: {str(error).strip()}") from None


def _parse_without_debug(text: bytes) -> AbstractContextManager[Any]:
    unversioned = re.sub(_DEBUG_VERSION + rb", i32 \d+", _DEBUG_VERSION + b", i32 0", text)
    return parse_module(unversioned, keep_debug=False)


def print_text(module: Any) -> bytes:
    return str(module).encode()


def canonicalize(module: bytes) -> bytes:
    """Return the text or bitcode `module` as the text that LLVM prints."""
    with parse_module(module) as loaded:
        return print_text(loaded)


def run_passes(module: Any, *names: str, unroll_loops: bool = True) -> None:
    """Run the LLVM passes `names` on `module`, or the -O2 pipeline if there are none."""
    binding = load_llvm()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling &= unroll_loops
    with get_target_machine() as target, binding.create_pass_builder(target, options) as builder:
        manager = (
            binding.create_new_module_pass_manager() if names else builder.getModulePassManager()
        )
        with manager:
            for name in names:
                getattr(manager, f"add_{name}_pass")()
            manager.run(module, builder)


def inline(module: bytes, drop_helpers: bool) -> bytes:
    """Return `module` with its calls inlined.

    With `drop_helpers`, only the kernels remain. Without it, code growth is bounded.
    """
    text = re.sub(
        rb"(?m)^attributes #.*", lambda m: re.sub(rb" noinline| optnone", b"", m[0]), module
    )
    with parse_module(text.replace(b"= { }", b"= { nounwind }")) as loaded:
        functions = [function for function in loaded.functions if not function.is_declaration]
        bodies = {function.name: str(function) for function in functions}
        calls = {name: re.findall(_CALLEE, body) for name, body in bodies.items()}
        callees = {callee for names in calls.values() for callee in names}
        sizes = {name: body.count("\n") for name, body in bodies.items()}
        oversized = set() if drop_helpers else find_oversized_functions(sizes, calls)
        for function in functions:
            is_helper = " spir_kernel " not in bodies[function.name].partition("@")[0]
            if (is_helper or function.name in callees) and function.name not in oversized:
                function.add_function_attribute("alwaysinline")
            if is_helper and drop_helpers:
                function.linkage = "internal"
        run_passes(loaded, "always_inliner", "sroa", "global_dead_code_eliminate")
        return print_text(loaded)


class LlvmTools(Format):
    """LLVM's -O2 pipeline without the vectorizers, and its verifier."""

    name = "llvm"

    def tools(self) -> Iterable[str]:
        return [os.path.join(find_package_directory("llvmlite"), "_version.py")]

    def diagnose(self) -> str:
        return "LLVM {}.{}.{}, in llvmlite".format(*load_llvm().llvm_version_info)

    def decode(self, module: bytes) -> Module:
        return codecs.read(self.name, module)

    def encode(self, module: Module) -> bytes:
        return codecs.write(self.name, module)

    def optimize(self, module: bytes) -> bytes:
        with parse_module(module) as loaded:
            run_passes(loaded)
            return print_text(loaded)

    def flatten(self, module: bytes) -> bytes:
        with parse_module(inline(module, drop_helpers=False)) as loaded:
            run_passes(loaded, unroll_loops=b"barrier" not in module)  # it would duplicate barriers
            return print_text(loaded)

    def validate(self, module: bytes) -> str | None:
        try:
            with parse_module(module):
                return None
        except ShaderError as error:
            return str(error)

    def strip(self, module: bytes, debug: str) -> bytes:
        with (_parse_without_debug if debug in ("none", "names") else parse_module)(
            module
        ) as loaded:
            return print_text(loaded)


@hookimpl
def gpubuild_formats() -> list[Format]:
    return [LlvmTools()]
