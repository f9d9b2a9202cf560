"""Validates the user's DXC options, and builds DXC's command line from a request."""

import re
from collections.abc import Iterator, Sequence

from gpubuild.api import Request

from .source_text import get_spirv_minor_version

DEFAULT_SHADER_MODEL = "6.5"  # the oldest that has every stage
RAY_TRACING_STAGES = ("raygen", "intersect", "anyhit", "closest", "miss", "callable")
_PROFILES = {
    "vertex": "vs", "fragment": "ps", "compute": "cs", "geometry": "gs", "tesscontrol": "hs",
    "tesseval": "ds", "mesh": "ms", "task": "as",
}  # fmt: skip
_TARGET_ENVIRONMENTS = (
    "vulkan1.0", "vulkan1.0", "vulkan1.0", "vulkan1.1", "vulkan1.1spirv1.4", "vulkan1.2",
    "vulkan1.3",
)  # fmt: skip  # indexed by the minor version of SPIR-V

# The patterns below match an option's name without its leading `-` or `/`.
_VALUE_COUNTS = {
    r"[DI]|HV|denorm|rootsig-define|force-rootsig-ver|validator-version|auto-binding-space"
    r"|default-linkage|exports|opt-(en|dis)able|fspv-max-id|ignore-semdef|override-semdef": 1,
    r"fvk-[bstu]-shift|fvk-bind-(globals|\w+-heap)|opt-select": 2,
    r"fvk-bind-register": 4,
}
_REPLACEMENTS = {
    r"O[0-3d]": "set `optimize`",
    r"Z[is]|Qembed_debug|Qsource_in_debug_module|fspv-debug.*": "set `debug`",
    r"T(\w+_\d_\w+)?": "set `stage` and `shader_model`",
    r"E.*": "set `entry`",
    r"WX": 'set warnings = "error"',
    r"fspv-target-env.*": "set `env`",
    r"spirv|metal|F\w.*|Vn": "set `emit` and `output`",
    r"P.*": "run `gpubuild opt --preprocess`",
    r"M[DF]?|H|Vi": "gpubuild tracks includes itself",
    r"Vd": "gpubuild always validates its output",
    r"fcgl|ast-dump.*|dumpbin|Odump|verify.*|recompile|link|fspv-print-all|ftime-.*|help|\?"
    r"|-?version|nologo|Cc|Ni|No|Lx|encoding|fdiagnostics-format.*|(set|get)(private|rootsig.*)"
    r"|extractrootsignature": "it does not change the compiled shader",
}
_SPIRV_ONLY = r"fvk-.*|fspv-.*|Oconfig=.*"
_DXIL_ONLY = (
    r"Qstrip_\w+|Qkeep_\w+|G(is|ec|fa|fp)|all[-_]resources[-_]bound|res[-_]may[-_]alias|denorm"
    r"|rootsig.define|force.rootsig.ver|validator-version|pack.(optimized|prefix.stable)|Zs[sb]"
    r"|exports|export-shaders-only|opt-\w+|(en|dis)able-lifetime-markers|\w+-semdef"
)
_PREPROCESSOR = r"[DI].*"
_TOOLCHAIN_NOTICES = (
    "Member functions will not be linked",
    "DXIL signing library",
    "DXIL.dll not found",
    "no output provided for debug",
)


def _split_options(args: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each option's name, and the option with its values."""
    index = 0
    while index < len(args):
        if not args[index].startswith(("-", "/")):
            raise ValueError(f"dxc cannot honor '{args[index]}': it is not an option")
        name = args[index][1:]
        value_count = sum(n for pattern, n in _VALUE_COUNTS.items() if re.fullmatch(pattern, name))
        if index + value_count >= len(args):
            raise ValueError(f"'{args[index]}' takes {value_count} value(s) as separate strings")
        yield name, args[index : index + 1 + value_count]
        index += 1 + value_count


def check_args(args: Sequence[str], *, for_dxil: bool) -> None:
    """Raise `ValueError` for an option that a setting covers or that would have no effect.

    DXC itself rejects an unknown option, so that those of newer releases need no change here.
    """
    reasons = _REPLACEMENTS | (
        {_SPIRV_ONLY: "it applies only to SPIR-V, so it belongs in `args`"}
        if for_dxil
        else {_DXIL_ONLY: "it applies only to DXIL, so it belongs in `emitters.dxil.args`"}
    )
    for name, words in _split_options(args):
        for pattern, reason in reasons.items():
            if re.fullmatch(pattern, name):
                raise ValueError(f"dxc cannot honor '{words[0]}': {reason}")


def get_include_directories(args: Sequence[str]) -> list[str]:
    """Return the values of the `-I` options in `args`."""
    options = _split_options(args)
    return [name[1:] or words[1] for name, words in options if name.startswith("I")]


def create_preprocessor_arguments(request: Request) -> list[str]:
    arguments = [f"-D{name}={value}" for name, value in request.defines]
    arguments += [f"-I{directory}" for directory in request.include]
    for name, words in _split_options(request.args):
        arguments += words if re.fullmatch(_PREPROCESSOR, name) else ()
    return arguments


def create_arguments(request: Request, stage: str) -> list[str]:
    """Return the arguments for `request`, except the source and the preprocessor's."""
    shader_model = (request.shader_model or DEFAULT_SHADER_MODEL).replace(".", "_")
    arguments = ["-T", f"{_PROFILES.get(stage, 'lib')}_{shader_model}"]
    if stage in _PROFILES:
        arguments += "-E", request.entry
    if not request.optimize:
        arguments.append("-Od")
    if request.direct_format:
        excluded = f"{_PREPROCESSOR}|{_SPIRV_ONLY}"
        if request.debug in ("lines", "source"):
            arguments += "-Zi", "-Qembed_debug"
        if stage in RAY_TRACING_STAGES:
            arguments += "-exports", request.entry
    else:
        excluded = _PREPROCESSOR
        environment = _TARGET_ENVIRONMENTS[get_spirv_minor_version(request.env)]
        # gpubuild validates the module after its passes, with a newer validator than DXC's.
        arguments += "-spirv", f"-fspv-target-env={environment}", "-Vd"
    for name, words in _split_options(request.args):
        arguments += () if re.fullmatch(excluded, name) else words
    return arguments


def is_toolchain_notice(message: str) -> bool:
    """Return True for a warning about DXC itself, which no change to the shader can resolve."""
    return message.startswith(_TOOLCHAIN_NOTICES)
