"""Vulkan SPIR-V: the in-process spirv-opt and spirv-val, and the system's spirv-val."""

import re
from collections.abc import Iterable
from functools import cache

from gpubuild.api import Format, ShaderError, hookimpl
from gpubuild.ir import Module, codecs
from gpubuild.ir.spirv import Op, enums, instructions, strip

from ..toolchain import glslang
from ..toolchain.debug_lines import add_line_instructions
from ..toolchain.discovery import find_first_file, get_program_search_paths, truncate_search_paths
from ..toolchain.source_text import get_spirv_minor_version

_MIN_VALIDATOR_YEAR = 2025  # older versions reject valid output of LLVM and Slang
_UNKNOWN_CAPABILITY = "Invalid capability operand"
_MINOR_VERSION_OFFSET = 5


def is_opencl(words: list[int]) -> bool:
    """Return whether the module in `words` declares the `Kernel` capability."""
    declaration = [2 << 16 | Op.Capability, enums.Capability.Kernel]
    return any(words[start:end] == declaration for _, start, end in instructions(words))


def get_validator_search_paths() -> list[str]:
    return truncate_search_paths(get_program_search_paths("spirv-val"))


def find_system_validator() -> str | None:
    """Return the path of the spirv-val on the PATH, if it is recent enough."""
    path = find_first_file(get_validator_search_paths())
    return path if path and _get_release_year(path) >= _MIN_VALIDATOR_YEAR else None


@cache
def _get_release_year(program: str) -> int:
    version = re.search(r"(20\d\d)\.\d", _run_program([program, "--version"])[1])
    return int(version[1]) if version else 0


def _run_program(command: list[str], module: bytes = b"") -> tuple[int, str]:
    import subprocess

    result = subprocess.run(command, input=module, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return result.returncode, result.stdout.decode(errors="replace")


def validate_with_system(module: bytes, *options: str) -> str | None:
    """Return the error that a recent spirv-val reports for `module`, if one is installed."""
    program = find_system_validator()
    status, log = _run_program([program, *options, "-"], module) if program else (0, "")
    return (
        (re.sub(r"^error: line \d+: ", "", log).strip() or "spirv-val failed") if status else None
    )


class SpirvTools(Format):
    """spirv-opt's performance passes, and spirv-val's rules for Vulkan."""

    name = "spirv"

    def tools(self) -> Iterable[str]:
        return [glslang.get_library_path()]

    def decode(self, module: bytes) -> Module:
        return codecs.read(self.name, module)

    def encode(self, module: Module) -> bytes:
        return codecs.write(self.name, module)

    def optimize(self, module: bytes) -> bytes:
        optimized, log = glslang.load_library().optimize(module)
        if optimized is None:
            raise ShaderError(f'spirv-opt failed (optimize = "none" skips it): {log}')
        return add_line_instructions(optimized)

    def flatten(self, module: bytes) -> bytes:
        from ..toolchain.inlining import mark_for_inlining

        return self.optimize(mark_for_inlining(module))

    def validate(self, module: bytes) -> str | None:
        reason = glslang.load_library().validate(module)
        # A module from a newer compiler needs a newer validator, which may not be installed.
        if reason and reason.startswith(_UNKNOWN_CAPABILITY):
            options = "--target-env", "vulkan1.4", "--scalar-block-layout"
            reason = validate_with_system(module, *options)
        return None if reason and reason.startswith(_UNKNOWN_CAPABILITY) else reason

    def validate_env(self, module: bytes, env: str) -> str | None:
        # `validate` checks instructions and capabilities against the module's own version.
        minor, max_minor = module[_MINOR_VERSION_OFFSET], get_spirv_minor_version(env)
        if minor > max_minor:
            return f"it is SPIR-V 1.{minor}, and the newest accepted version is 1.{max_minor}"
        return None

    def strip(self, module: bytes, debug: str) -> bytes:
        if debug != "source" and b".DebugInfo." in module:
            from .spirv_debug_info import strip_debug_sets

            module = strip_debug_sets(module, keep_lines=debug == "lines")
        return strip(module, debug)


@hookimpl
def gpubuild_formats() -> list[Format]:
    return [SpirvTools()]
