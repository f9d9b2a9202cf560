"""Predicts whether a valid shader has warnings.

The library drops its log when a compile succeeds, so warnings cost a second parse that is forced to
fail. From desktop GLSL 4.50 on, each warning of the pinned glslang requires one of a few patterns
in the text. A false positive nearly doubles the parse time.
"""

import re
from collections.abc import Callable

_PLAIN_VERSION = re.compile(r"[^#]*+#version 4[56]0\b")
# Text in which the patterns below cannot cause a warning.
_HARMLESS = re.compile(
    r"""//.*+|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n\\]*+"
    |\#[ \t]*+(?P<condition>(?:el)?if)\b[^\n/\\]*+
    |\#[ \t]*+extension[ \t]++(?!\w*(?:gpu_shader5|typecast))
        (?:\w++[ \t]*+:[ \t]*+require|(?P<enabled>\w++)[ \t]*+:[ \t]*+enable)
    |\[\[(?:dont_)?unroll\]\]\s*+(?=(?:for|while|do)\b)""",
    re.VERBOSE,
)
_WORDS = (
    "extension", "//", "__", "[[", "invariant", "highp", "mediump", "lowp", "attribute", "varying",
    "defined", "nontemporal",
)  # fmt: skip
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"pragma[ \t]*+(?:once|optimize|debug)",
        r"\\(?<=\w\\)\n\w",  # a token that spans a continuation
        r"precise\b[^;=(){}]{0,200}+[()]",  # on a parameter
        r"uniform\b[^;{]{0,200}?\]\s*+\w*+\s*+\[",  # an array of arrays of images
        r"\}\s*+\w++\s*+\[[^\]]{0,200}+\]\s*+\[",  # an array of arrays of blocks
        r"define[ \t]++\w++[^\s(]",  # no space after a macro's name
        # A label that may be a switch's last, with no statement after it.
        r"case\b[^:;]{0,200}+:(?:(?!break|return)[^=}#:]){0,200}+[}#]",
        r"default\s*+:(?:(?!break|return)[^=}#:]){0,200}+[}#]",
        # A layout on a type, where it has no variable to apply to.
        r"layout\s*+\([^;{]{0,200}?\)\s*+(?:(?:in|out|uniform|buffer|flat)\b\s*+)*+"
        r"(?:struct\b|\w++\s*+;)",
    )
]


def may_warn(text: str, module: bytes, is_supported: Callable[[str], bool]) -> bool:
    """`module` names the extensions in use. `is_supported` is called for any other extension."""

    def remove_harmless(match: re.Match[str]) -> str:
        name = match["enabled"]
        is_unknown = name and name.encode() + b"\0" not in module and not is_supported(name)
        if is_unknown or match[0].endswith("\\"):
            return match[0]
        return "#" if match["condition"] else " "

    if not _PLAIN_VERSION.match(text):
        return True
    code = _HARMLESS.sub(remove_harmless, text)
    return (
        any(word in code for word in _WORDS)
        or any(pattern.search(code) for pattern in _PATTERNS)
        or ("##" in code and b"__" in module)  # a name that a macro has pasted
    )
