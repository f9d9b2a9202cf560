"""Statistics of OpenCL kernels on Intel's generations, from the binary that ocloc produces."""

import ctypes
import os
import re
import struct
from collections.abc import Iterable

from gpubuild.api import Artifact, Facts, ShaderError, Statistics, StatisticsProvider

from ..emitters.zebin import Zebin, invoke_ocloc, read_sections
from ..toolchain.discovery import find_first_file, get_library_search_paths

# The first IP version of each instruction set, with its number in Intel's assembler library.
_INSTRUCTION_SETS = {
    (8, 0): 0x80000, (9, 0): 0x90000, (11, 0): 0xB0000, (12, 0): 0x1000000, (12, 55): 0x1000002,
    (12, 60): 0x1000004, (12, 70): 0x1000002, (20, 0): 0x2000000, (30, 0): 0x3000000,
}  # fmt: skip


class Ocloc(StatisticsProvider):
    """Intel's generations, for OpenCL C. It needs no GPU."""

    name = "ocloc"
    formats = ("llvm",)

    def tools(self) -> Iterable[str]:
        return Zebin().tools()

    def supports(self, facts: Facts, device: str | None) -> bool:
        return device is None and facts.ocloc_device is not None

    def open_driver(self, facts: Facts, device: str | None) -> str:
        path, name = Zebin().diagnose(), facts.ocloc_device or ""
        log = invoke_ocloc(path, ["ids", name])[1].get("stdout.log", b"")
        if not (match := re.search(rb"(\d+)\.(\d+)\.\d+", log)):
            raise ShaderError(f"this ocloc does not know the device '{name}'; install a newer one")
        self._ip_version = int(match[1]), int(match[2])
        files = invoke_ocloc(path, ["query", "OCL_DRIVER_VERSION"])[1]
        version = files.get("OCL_DRIVER_VERSION", b"").decode().strip("\0 \n")
        self._driver = f"ocloc {version}"
        return self._driver

    def measure(self, artifact: Artifact, device: str | None, disassemble: bool) -> Statistics:
        """The figures of a module's kernels are added, except that `registers` is the maximum."""
        binary = Zebin().emit(artifact)
        sections, raw = read_sections(binary), Zebin().figures(binary)
        kernels = {
            name.decode().removeprefix(".text."): code
            for name, code in sections.items()
            if name.startswith(b".text.")
        }
        if not kernels:
            raise ShaderError("the module has no kernel")
        for key in "grf_count", "simd_size", "slm_size":
            if values := re.findall(rf"\b{key}: +(\d+)", sections[b".ze_info"].decode()):
                raw[key] = max(map(int, values))
        listings = (f"// {name}\n{self._disassemble(code)}" for name, code in kernels.items())
        return Statistics(
            self._driver,
            instructions=raw["instructions"],
            registers=raw.get("grf_count"),
            spills=raw["spill bytes"],
            code_bytes=sum(map(len, kernels.values())),
            raw=dict(raw),
            disassembly="\n".join(listings) if disassemble else None,
        )

    def _disassemble(self, code: bytes) -> str:
        """Call IGA directly, because older releases of `ocloc disasm` cannot read a zebin."""
        path = find_first_file(get_library_search_paths("iga64", "ocloc", ".2", ".1"))
        if path is None:
            raise ShaderError("--isa needs the iga64 library of Intel's graphics compiler")
        library, context, text = ctypes.CDLL(path), ctypes.c_void_p(), ctypes.c_char_p()
        first_version = max(version for version in _INSTRUCTION_SETS if version <= self._ip_version)
        context_options = struct.pack("NI4x", 16, _INSTRUCTION_SETS[first_version])
        if not (status := library.iga_context_create(context_options, ctypes.byref(context))):
            options = struct.pack("I20x", 24)  # its own size, then defaults
            status = library.iga_context_disassemble(
                context, options, code, len(code), None, None, ctypes.byref(text)
            )
            listing = (text.value or b"").decode(errors="replace")
            library.iga_context_release(context)
        if status:
            raise ShaderError(f"{os.path.basename(path)} cannot disassemble it: status {status}")
        return re.sub(r"(?:\s+illegal\b.*)+\s*\Z", "\n", listing)  # the padding
