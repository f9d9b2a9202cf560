"""The bundles `pack` and `c`. `c` embeds a pack, so both use one reader."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpubuild.api import Bundler, Output, hookimpl

from .writer import encode_pack

_READER = "gpubuild_pack.h"
_MAX_PACK_MEGABYTES = 4095  # offsets have 32 bits
_MAX_SOURCE_MEGABYTES = 256  # a C compiler needs about 20 bytes of memory per byte


@dataclass(frozen=True)
class Pack(Bundler):
    """One indexed file of all outputs, and the C header that reads it."""

    name = "pack"
    stem: str = "shaders"
    formats: tuple[str, ...] = ()  # if empty, all

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w{0,99}", self.stem, re.ASCII):
            raise ValueError(f"the stem {self.stem!r} is not a C identifier")

    def bundle(
        self, outputs: Sequence[Output], read: Callable[[Output], bytes]
    ) -> dict[str, bytes]:
        data = encode_pack(self._select_outputs(outputs), read, _MAX_PACK_MEGABYTES)
        return {f"{self.stem}.pack": data, _READER: _read_resource(_READER).encode()}

    def _select_outputs(self, outputs: Sequence[Output]) -> list[Output]:
        return [output for output in outputs if output.format in (self.formats or [output.format])]


class CSource(Pack):
    """A header and a source file for C or C++, that embed all outputs."""

    name = "c"

    def bundle(
        self, outputs: Sequence[Output], read: Callable[[Output], bytes]
    ) -> dict[str, bytes]:
        data = encode_pack(self._select_outputs(outputs), read, _MAX_SOURCE_MEGABYTES)
        # Integers cannot be misparsed as code, and wide ones compile fastest.
        rows = struct.iter_unpack("<8Q", data + bytes(-len(data) % 64))
        words = "\n".join(map(("%#x," * 8).__mod__, rows))
        fields = {"stem": self.stem, "reader": _read_resource(_READER), "words": words}
        return {
            f"{self.stem}.h": (_read_resource("header.template") % fields).encode(),
            f"{self.stem}.c": (_read_resource("source.template") % fields).encode(),
        }


def _read_resource(name: str) -> str:
    from pathlib import Path

    return Path(__file__).with_name(name).read_text("utf-8")


@hookimpl
def gpubuild_bundlers() -> list[type[Bundler]]:
    return [Pack, CSource]
