"""Source decoding and request handling that the front ends share."""

import re

from gpubuild.api import Compilation, Diagnostic, Request, ShaderError
from gpubuild.ir.spirv import get_stage, strip_source_text

STAGES = {
    ".vert": "vertex", ".frag": "fragment", ".comp": "compute", ".geom": "geometry",
    ".tesc": "tesscontrol", ".tese": "tesseval", ".task": "task", ".mesh": "mesh",
    ".rgen": "raygen", ".rint": "intersect", ".rahit": "anyhit", ".rchit": "closest",
    ".rmiss": "miss", ".rcall": "callable",
}  # fmt: skip
DEFINE = r"-D([A-Za-z_][A-Za-z_0-9]*)(?:=([^\r\n\\]*))?"
_SPIRV_MINOR = {"vulkan1.0": 0, "vulkan1.1": 3, "vulkan1.2": 5, "vulkan1.3": 6, "vulkan1.4": 6}
_UTF16_BYTE_ORDER_MARKS = b"\xff\xfe", b"\xfe\xff"


def get_stage_from_name(path: str) -> str | None:
    """Return the stage in a name such as `x.frag` or `x.frag.glsl`, in any letter case."""
    *_, inner, last = "", "", *path.rpartition("/")[2].lower().lstrip(".").split(".")[1:]
    return STAGES.get("." + last) or STAGES.get("." + inner)


def get_spirv_minor_version(env: str) -> int:
    """Return N for the newest SPIR-V 1.N that `env` (`vulkan1.N` or `spirv1.N`) accepts."""
    return _SPIRV_MINOR.get(env, int(env[-1]))


def get_defines(request: Request) -> dict[str, str]:
    """Return `request.defines`, overridden by the `-D` options in `request.args`."""
    matches = filter(None, (re.fullmatch(DEFINE, arg) for arg in request.args))
    return dict(request.defines) | {match[1]: match[2] or "" for match in matches}


def quote_path_argument(path: str) -> str:
    """Return `path` in a form that no program parses as an option or a response file."""
    return "./" + path if path.startswith(("-", "@")) else path


def create_compilation(module: bytes, request: Request, *diagnostics: Diagnostic) -> Compilation:
    """Wrap another compiler's SPIR-V, removing embedded source text unless it was requested."""
    module = module if request.embed_source else strip_source_text(module)
    return Compilation(module, get_stage(module), diagnostics)


def decode(data: bytes | None) -> str:
    """Decode UTF-8, or UTF-16 with a byte-order mark, and convert line endings to LF."""
    if data is None:
        raise ShaderError("the file does not exist")
    encoding = "utf-16" if data.startswith(_UTF16_BYTE_ORDER_MARKS) else "utf-8-sig"
    text = data.decode(encoding, "replace")
    if "\0" in text:
        raise ShaderError("the file is binary or UTF-16 without a byte-order mark")
    return text.replace("\r\n", "\n").replace("\r", "\n")
