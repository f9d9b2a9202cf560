"""Writes the pack format, which docs/bundles.md describes and gpubuild_pack.h reads."""

import struct
import zlib
from collections.abc import Callable, Iterable

from gpubuild.api import Output, ShaderError

_MAGIC, _VERSION = b"GPUBPACK", 1
_HEADER = struct.Struct("<8s6I")  # magic, version, checksum, size, records, strings' size, zero
_CHECKSUM_START = 16
_RECORD = struct.Struct("<8I")  # five strings of the key, the stage, and the data's offset and size
_ALIGNMENT = 16

_Key = tuple[bytes, bytes, tuple[bytes, ...], bytes, bytes]


def encode_pack(
    outputs: Iterable[Output], read: Callable[[Output], bytes], max_megabytes: int
) -> bytes:
    index = _create_index(outputs)
    strings: dict[bytes, int] = {}  # the offset of each in the table
    table = bytearray(1)  # it ends in a zero even with no strings

    def intern(text: bytes) -> int:
        if text not in strings:
            strings[text] = len(table)
            table.extend(text + b"\0")
        return strings[text]

    names = [
        [*map(intern, (source, entry, b",".join(axes), target, format, output.stage.encode()))]
        for (source, entry, axes, target, format), output in index
    ]
    data = bytearray(_HEADER.size + _RECORD.size * len(index)) + table
    stored: dict[str, tuple[int, int]] = {}  # by digest, so that identical modules are stored once
    for record_index, (_, output) in enumerate(index):
        if output.sha256 not in stored:
            data += bytes(-len(data) % _ALIGNMENT)
            module = read(output)
            stored[output.sha256] = len(data), len(module)
            data += module
            if len(data) > max_megabytes << 20:
                raise ShaderError(f"the pack exceeds its limit of {max_megabytes:,} MB")
        offset = _HEADER.size + _RECORD.size * record_index
        _RECORD.pack_into(data, offset, *names[record_index], *stored[output.sha256])
    sizes = len(data), len(index), len(table), 0
    _HEADER.pack_into(data, 0, _MAGIC, _VERSION, 0, *sizes)
    _HEADER.pack_into(
        data, 0, _MAGIC, _VERSION, zlib.crc32(memoryview(data)[_CHECKSUM_START:]), *sizes
    )
    return bytes(data)


def _create_index(outputs: Iterable[Output]) -> list[tuple[_Key, Output]]:
    """Return the distinct outputs, in the order of the reader's binary search."""
    by_key: dict[_Key, Output] = {}
    for output in outputs:
        first = by_key.setdefault(_get_key(output), output)
        if first.sha256 != output.sha256:
            raise ShaderError(
                f"{first.path} and {output.path} have the same lookup key: assign their groups "
                "different values of one axis, such as `permutations.KIND = { first = {} }`"
            )
    return [(key, by_key[key]) for key in sorted(by_key)]


def _get_key(output: Output) -> _Key:
    axes = (f"{axis}={value}" for axis, value in output.permutation.items())
    escaped = sorted(axis.replace("\\", "\\\\").replace(",", "\\,").encode() for axis in axes)
    if "\0" in output.entry + output.target or b"\0" in b"".join(escaped):
        raise ShaderError(f"a name of {output.path} contains a NUL character")
    source, entry = output.source.encode(), output.entry.encode()
    return source, entry, tuple(escaped), output.target.encode(), output.format.encode()
