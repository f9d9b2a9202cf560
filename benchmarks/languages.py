"""For each language: the reference compiler's commands, and an edit that changes the output."""

import json
import re
import sys
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from gpubuild_plugins.toolchain.entry_points import HLSL_STAGE_NAMES

Record = dict[str, Any]  # of the manifest
serial = count()


class Language:
    reference: ClassVar[str]
    settings: ClassVar[str] = ""
    files: ClassVar[str]
    body: ClassVar[re.Pattern[bytes]]  # up to the brace that opens an entry point
    statement: ClassVar[bytes] = b' printf("%%d", %d);'

    def __init__(self, defines: list[str]) -> None:
        self.defines = [f"-D{name}" for name in defines]

    def get_command(self, source: Path, record: Record) -> list[str]:
        """Return the reference command, where OUT is the output and OUT.d the depfile."""
        raise NotImplementedError

    def get_batch_command(self, commands: list[list[str]]) -> list[str] | None:
        """Return one command that does the work of all `commands`, if the compiler has one."""
        return None

    def edit_shader(self, shader: Path) -> bytes:
        """Return `shader` with a new statement that any stage allows and no optimizer removes."""
        statement = self.statement % next(serial)
        return self.body.sub(lambda start: start[0] + statement, shader.read_bytes())


class Glsl(Language):
    reference = "glslc"
    files = "**/*.{vert,frag,comp,geom,tesc,tese,task,mesh,rgen,rint,rahit,rchit,rmiss,rcall}"
    body = re.compile(rb"\bvoid\s+main\s*\([\w\s]*\)\s*\{")
    statement = b'\n#extension GL_EXT_debug_printf : enable\ndebugPrintfEXT("%d");'

    def get_command(self, source: Path, record: Record) -> list[str]:
        return [*self._get_base_command(), "-MD", "-MF", "OUT.d", "-o", "OUT", str(source)]

    def get_batch_command(self, commands: list[list[str]]) -> list[str]:
        return [*self._get_base_command(), "-c", *(command[-1] for command in commands)]

    def _get_base_command(self) -> list[str]:
        return ["glslc", "-O", "--target-env=vulkan1.2", *self.defines]


_SLANG_ALONE = """
import json, pathlib
from gpubuild_plugins.frontends.slang.library import compile
read = lambda path: pathlib.Path(path).read_bytes() if pathlib.Path(path).is_file() else None
for arguments in json.loads(%r):
    compile(arguments, read)
"""


class Slang(Language):
    reference = "slangc"
    files = "**/*.slang"
    body = re.compile(rb"\b\w*[mM]ain\s*\([^{;]*\{")

    def get_command(self, source: Path, record: Record) -> list[str]:
        stage = HLSL_STAGE_NAMES.get(record["stage"], record["stage"])
        command = ["slangc", "-lang", type(self).__name__.lower(), str(source), *self.defines]
        command += ["-entry", record["entry"], "-stage", stage, "-target", "spirv", "-O0"]
        return [*command, "-o", "OUT", "-depfile", "OUT.d"]

    def get_batch_command(self, commands: list[list[str]]) -> list[str]:
        """slangc runs one job, so this calls its library."""
        return [sys.executable, "-c", _SLANG_ALONE % json.dumps([c[1:-2] for c in commands])]


class Hlsl(Slang):
    """HLSL through Slang. hlsl.py measures DXC."""

    settings = 'language = "hlsl"\ncompiler = "slang"'
    files = "**"


class OpenCl(Language):
    """Compiles to machine code, for a target that ocloc supports."""

    reference = "ocloc"
    settings = 'emit = ["zebin"]\nargs = ["-cl-std=CL2.0"]'
    files = "**/*.cl"
    body = re.compile(rb"kernel\s+void\s+\w+\s*\([^{;]*\{")
    _DEVICES: ClassVar = {"gen9": "skl", "xe-lp": "tgllp", "xe-hpg": "acm-g10", "xe-hpc": "pvc"}

    def get_command(self, source: Path, record: Record) -> list[str]:
        options = ["-device", self._DEVICES[record["target"]], "--format", "zebin"]
        options += ["-options", " ".join(["-cl-std=CL2.0", *self.defines]), "-output_no_suffix"]
        return ["ocloc", "compile", "-file", str(source), *options, "-output", "OUT"]


LANGUAGES = {"glsl": Glsl, "hlsl": Hlsl, "slang": Slang, "opencl": OpenCl}
