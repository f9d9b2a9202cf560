"""Generates Intel GPU machine code with the library of Intel's offline compiler, ocloc."""

import ctypes
import os
import re
import struct
from collections.abc import Iterable
from ctypes import POINTER, byref, c_char_p, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cache

from gpubuild.api import Artifact, Emitter, ShaderError, hookimpl

from ..formats.spirv import get_validator_search_paths
from ..toolchain.discovery import (
    capture_output,
    find_first_file,
    get_library_search_paths,
    truncate_search_paths,
)
from ..toolchain.opencl_options import read_build_options

_INVALID_DEVICE = -33


def _get_ocloc_search_paths() -> list[str]:
    return truncate_search_paths(
        get_library_search_paths("ocloc" + "64" * (os.name == "nt"), "ocloc")
    )


@dataclass(frozen=True)
class Zebin(Emitter):
    """Machine code for the target's generation, through Intel's ocloc."""

    name = "zebin"
    formats = ("llvm",)
    uses_facts = True
    uses_line_numbers = False

    def tools(self) -> Iterable[str]:
        compiler = truncate_search_paths(get_library_search_paths("igc", "ocloc", ".2", ".1"))
        return [*_get_ocloc_search_paths(), *compiler, *get_validator_search_paths()]

    def diagnose(self) -> str:
        if path := find_first_file(_get_ocloc_search_paths()):
            return path
        raise ShaderError(
            "zebin needs Intel's ocloc: install it (`apt install intel-opencl-icd`, "
            "or from Intel's compute-runtime), and put it on the PATH"
        )

    def emit(self, artifact: Artifact) -> bytes:
        from .opencl_spirv import translate

        device, path = artifact.facts.ocloc_device, self.diagnose()
        if device is None:
            raise ShaderError("zebin is for one GPU generation: choose a target such as xe-hpg")
        module = translate(artifact.module, artifact.env)
        command = "compile -file m.spv -spirv_input --format zebin -output_no_suffix -device"
        options = " ".join(read_build_options(artifact.module))
        arguments = [*command.split(), device, *(["-options", options] if options else [])]
        status, files = invoke_ocloc(path, arguments, module)
        log = files.get("stdout.log", b"").decode(errors="replace")
        binaries = [data for data in files.values() if data.startswith(b"\x7fELF")]
        if status == _INVALID_DEVICE:
            raise ShaderError(
                f"this ocloc does not know the device '{device}'; install a newer one"
            )
        if status or not binaries:
            lines = [line for line in log.splitlines() if line and "loading of FCL" not in line]
            raise ShaderError("\n".join([f"ocloc failed for {device}:", *lines]))
        return binaries[0]

    def figures(self, output: bytes) -> dict[str, int]:
        sections = read_sections(output)
        code = (data for name, data in sections.items() if name.startswith(b".text"))
        # Only a recent ocloc reports spills separately from private arrays in scratch memory.
        metadata = sections.get(b".ze_info", b"")
        spills = re.findall(rb"spill_size: +(\d+)", metadata)
        spills = spills or re.findall(
            rb"scratch\s+usage: +(?:single|spill)\w+\s+size: +(\d+)", metadata
        )
        return {
            "instructions": sum(map(_count_instructions, code)),
            "spill bytes": sum(map(int, spills)),
        }


def read_sections(elf: bytes) -> dict[bytes, bytes]:
    start, header_size, count, name_table = struct.unpack_from("<Q10xHHH", elf, 0x28)
    headers = [struct.unpack_from("<I20xQQ", elf, start + n * header_size) for n in range(count)]
    contents = [elf[offset : offset + size] for _, offset, size in headers]
    return {
        contents[name_table][name:].partition(b"\0")[0]: data
        for (name, _, _), data in zip(headers, contents, strict=True)
    }


def _count_instructions(code: bytes) -> int:
    """An instruction has 16 bytes, or 8 if bit 29 marks it compact. Padding has opcode 0."""
    count = position = 0
    while position < len(code):
        count += bool(code[position] & 0x7F)
        position += 8 if code[position + 3] & 0x20 else 16
    return count


_load_library = cache(ctypes.CDLL)


def invoke_ocloc(
    path: str, arguments: list[str], module: bytes = b""
) -> tuple[int, dict[str, bytes]]:
    """Run the library `path` with `module` as m.spv. Return its status and its output files."""
    source = (c_char_p * 1)(module), (c_uint64 * 1)(len(module)), (c_char_p * 1)(b"m.spv")
    count, data, sizes, names = (
        c_uint32(),
        POINTER(c_void_p)(),
        POINTER(c_uint64)(),
        POINTER(c_char_p)(),
    )
    outputs = byref(count), byref(data), byref(sizes), byref(names)
    argv = (c_char_p * (len(arguments) + 1))(b"ocloc", *map(str.encode, arguments))
    with capture_output():
        status = _load_library(path).oclocInvoke(
            len(argv), argv, 1, *source, 0, None, None, None, *outputs
        )
        if os.name == "posix":  # otherwise its buffered output appears later
            ctypes.CDLL(None).fflush(None)
    files = {names[n].decode(): ctypes.string_at(data[n], sizes[n]) for n in range(count.value)}
    _load_library(path).oclocFreeOutput(*outputs)
    return status, files


@hookimpl
def gpubuild_emitters() -> list[Emitter]:
    return [Zebin()]
