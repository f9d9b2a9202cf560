"""Locates the writable segments of a loaded ELF, PE or Mach-O library from its headers."""

import ctypes
import struct
from collections.abc import Iterator
from typing import Any

_PT_LOAD, _PF_W = 1, 2
_IMAGE_SCN_MEM_WRITE = 0x8000_0000
_LC_SEGMENT_64, _VM_PROT_WRITE = 0x19, 2


def find_writable_segments(library: ctypes.CDLL, symbol: str) -> list[tuple[int, int]]:
    """Return the address and size of each writable segment. `library` must export `symbol`."""
    base = _find_base_address(library, symbol)
    parsers = {b"\x7fE": _parse_elf, b"MZ": _parse_pe, b"\xcf\xfa": _parse_mach_o}
    return [(base + offset, size) for offset, size in parsers[ctypes.string_at(base, 2)](base)]


def _find_base_address(library: ctypes.CDLL, symbol: str) -> int:
    if hasattr(ctypes, "WinDLL"):  # a Windows module handle is the base address
        return int(library._handle)
    info = (ctypes.c_size_t * 4)()  # Dl_info, whose second member is dli_fbase
    ctypes.CDLL(None).dladdr(getattr(library, symbol), info)
    return int(info[1])


def _unpack(layout: str, address: int) -> tuple[Any, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _parse_elf(base: int) -> Iterator[tuple[int, int]]:
    table_offset, entry_size, entry_count = _unpack("<32xQ14xHH", base)
    for index in range(entry_count):
        kind, flags, offset, size = _unpack("<II8xQ16xQ", base + table_offset + index * entry_size)
        if kind == _PT_LOAD and flags & _PF_W:
            yield offset, size


def _parse_pe(base: int) -> Iterator[tuple[int, int]]:
    header = base + _unpack("<60xI", base)[0]
    section_count, optional_header_size = _unpack("<6xH12xH", header)
    for index in range(section_count):
        size, offset, flags = _unpack("<8xII20xI", header + 24 + optional_header_size + 40 * index)
        if flags & _IMAGE_SCN_MEM_WRITE:
            yield offset, size


def _parse_mach_o(base: int) -> Iterator[tuple[int, int]]:
    command = base + 32
    for _ in range(_unpack("<16xI", base)[0]):
        kind, command_size = _unpack("<II", command)
        if kind == _LC_SEGMENT_64:
            offset, size, protection = _unpack("<24xQQ20xI", command)
            if protection & _VM_PROT_WRITE:
                yield offset, size
        command += command_size
