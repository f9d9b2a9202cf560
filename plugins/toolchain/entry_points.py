"""A lexical scan for the entry points of HLSL and Slang source.

The scan does not expand macros or evaluate conditionals. It is exact on preprocessed text; on other
text it is a prefilter, and the fallback when the compiler rejects the source.
"""

import re
from functools import lru_cache

from gpubuild.api import ShaderError

from .includes import mask_comments
from .source_text import decode

HLSL_STAGE_NAMES = {
    "tesscontrol": "hull", "tesseval": "domain", "raygen": "raygeneration",
    "intersect": "intersection", "closest": "closesthit", "task": "amplification",
}  # fmt: skip
"""The name of each stage in `[shader("...")]`, where it differs from gpubuild's."""

_STAGES = {name: stage for stage, name in HLSL_STAGE_NAMES.items()} | {"pixel": "fragment"}
# The first attribute that an entry point has determines its stage. A hull shader has the next two.
_STAGES_BY_ATTRIBUTE = {
    "patchconstantfunc": "tesscontrol", "domain": "tesseval", "outputtopology": "mesh",
    "maxvertexcount": "geometry", "numthreads": "compute",
}  # fmt: skip
_ATTRIBUTES = r"(?:\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]\s*+)++"
_ATTRIBUTED_FUNCTION = rf"({_ATTRIBUTES})(?:[\w\s<>,:.]{{0,200}}?\b(\w+)\s*\()?"
_SHADER_ATTRIBUTE = r'(?i)\bshader\s*\(\s*"(\w+)"'
_DIRECTIVE = r"(?m)^[ \t]*+#(?:[^\\\n]++|\\\n?)*+"
ENTRY_MARKER = r'(?i:shader\s*\(\s*"|numthreads\s*\()'


def parse_stage_name(name: str) -> str:
    """Convert a stage's name in HLSL or Slang to gpubuild's."""
    return _STAGES.get(name, name)


@lru_cache(maxsize=256)
def get_code(data: bytes) -> str | None:
    """Return the text without comments, or None if it is binary.

    An unterminated comment stays, so that it hides no entry point from the compiler's error.
    """
    try:
        text = decode(data)
    except ShaderError:
        return None
    code = mask_comments(text)
    tail_start = len(code.rstrip("\0"))
    is_unterminated = text.startswith("/*", tail_start) and "*/" not in text[tail_start:]
    return (code[:tail_start] + text[tail_start:] if is_unterminated else code).replace("\0", " ")


@lru_cache(maxsize=256)
def scan_entry_points(data: bytes) -> dict[str, str | None]:
    """Return the stage of each function whose attributes determine one, and of `main` or None."""
    code = get_code(data)
    if code is None:
        return {"main": "compute"}  # compiling it reports the cause
    declarations = re.sub(_DIRECTIVE, "", code)
    stages: dict[str, str | None] = {}
    for attributes, name in re.findall(_ATTRIBUTED_FUNCTION, declarations):
        if name and (stage := _infer_stage(attributes)):
            stages[name] = stage
    if re.search(r"main(?<=\smain)\s*\(", declarations):
        stages.setdefault("main", None)
    if not stages and re.search(ENTRY_MARKER, declarations):
        return {"main": "compute"}  # an attribute is malformed
    return stages


def find_declared_stage(preprocessed_text: str, entry: str) -> str | None:
    """Return the stage that the attributes of `entry` determine, in time linear in the text."""
    name = re.escape(entry)  # a pattern that starts with a literal is much faster to search for
    for match in re.finditer(rf"{name}(?<=\s{name})\s*\(", preprocessed_text):
        prefix = preprocessed_text[max(match.start() - 4096, 0) : match.start()]
        attributes = re.sub(_DIRECTIVE + r'|"[^"\n]*[;}][^"\n]*"', "", prefix)
        if stage := _infer_stage(attributes[max(map(attributes.rfind, ";}")) + 1 :]):
            return stage
    return None


def _infer_stage(attributes: str) -> str | None:
    if match := re.search(_SHADER_ATTRIBUTE, attributes):
        return parse_stage_name(match[1])
    names = set(re.findall(r"[\[,]\s*(\w+)\s*\(", attributes.lower()))
    return next((stage for name, stage in _STAGES_BY_ATTRIBUTE.items() if name in names), None)
