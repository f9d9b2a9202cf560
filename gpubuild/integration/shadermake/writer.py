"""Writes the `gpubuild.toml` for a ShaderMake configuration, with its permutations as axes."""

import json
import ntpath
import posixpath
import re
from collections.abc import Iterable, Iterator

from gpubuild.config.tables import escape_glob
from gpubuild.integration.shadermake.parser import Script, Shader, ShaderOptions

_HEADER = """\
# Converted from ShaderMake. Copy its command-line options to the settings that name them.
targets = ["generic"]  # `gpubuild targets` lists them
out = "build/shaders"  # --out
env = "vulkan1.3"  # --vulkanVersion
include = {include}  # -I{inferred}
defines = {{}}  # -D, as in {{ SPIRV = 1 }}
shader_model = "{shader_model}"  # --shaderModel
# Add "-Zpr" for --matrixRowMajor, "-HV", "2021" for --hlsl2021, and "-fvk-use-dx-layout" or the
# like for --vulkanMemoryLayout.
args = [
    "-fvk-s-shift", "100", "all",  # --sRegShift
    "-fvk-t-shift", "200", "all",  # --tRegShift
    "-fvk-b-shift", "300", "all",  # --bRegShift
    "-fvk-u-shift", "400", "all",  # --uRegShift
]
{no_groups}
[vars]
sources = {sources}  # --sourceDir
"""
_DEFAULT_SHADER_MODEL = "6_5"
_MODELS_WITHOUT_16_BIT_TYPES = ("6_0", "6_1")
_NO_GROUPS = "import = []  # without it or a group, every shader in the project would be built\n"

Row = tuple[str, ...]


def format_config(script: Script, directory: str, includes: list[str]) -> str:
    """`directory` has the ShaderMake file. It and `includes` are relative to the project root."""
    header = _HEADER.format(
        include=_format_list(map(_format_string, includes)),
        inferred=", inferred from the #include lines" * bool(includes),
        shader_model=_DEFAULT_SHADER_MODEL,
        no_groups=_NO_GROUPS * all(shader.options.conditions for shader in script.shaders),
        sources=_format_string(directory),
    )
    shaders_by_options: dict[ShaderOptions, list[Shader]] = {}
    for shader in script.shaders:
        shaders_by_options.setdefault(shader.options, []).append(shader)
    # Comments and groups keep the order of their source lines.
    parts = [(line, False, _format_comment(comment)) for line, comment in script.comments.items()]
    for options, shaders in shaders_by_options.items():
        for entries, *axes in _factor_rows([(s.entry, *s.values) for s in shaders]):
            lines = list(_format_group(options, directory, entries, axes))
            if options.conditions:
                condition = " ".join(f"-D {macro}" for macro in options.conditions)
                lines = list(map(_format_comment, [f"# Only with {condition}:", *lines]))
            parts.append((shaders[0].line, True, "\n".join(lines) + "\n"))
    parts.sort(key=lambda part: part[:2])
    return "\n".join([header, *(text for *_, text in parts)]).rstrip("\n") + "\n"


def _factor_rows(rows: list[Row]) -> list[list[list[str]]]:
    """Return lists of axes whose Cartesian products contain each of `rows` exactly once."""
    if not rows[0]:
        return [[]]
    tails: dict[str, dict[Row, None]] = {}
    for row in rows:
        tails.setdefault(row[0], {})[row[1:]] = None
    heads_by_tails: dict[frozenset[Row], list[str]] = {}
    for head, tail_rows in tails.items():
        heads_by_tails.setdefault(frozenset(tail_rows), []).append(head)
    products = []
    for heads in heads_by_tails.values():
        for rest in _factor_rows(list(tails[heads[0]])):
            products.append([heads, *rest])
    return products


def _format_group(
    options: ShaderOptions, directory: str, entries: list[str], axes: list[list[str]]
) -> Iterator[str]:
    glob = escape_glob(options.source)
    is_absolute = ntpath.isabs(options.source)
    yield "[[shaders]]"
    yield f"files = [{_format_string(glob if is_absolute else '${sources}/' + glob)}]"
    if not options.source.endswith((".hlsl", ".slang")):
        yield 'language = "hlsl"'
    yield f"stage = {_format_string(options.stage)}"
    if entries != ["main"] or (options.is_slang and options.stage != "library"):
        names = list(map(_format_string, entries))
        yield f"entry = {_format_list(names) if names[1:] else names[0]}"
    # A macro with one value is an axis too, so that each line gets its own output names.
    for macro, values in zip(options.macros, axes, strict=True):
        key = macro if re.fullmatch(r"\w+", macro, re.ASCII) else _format_string(macro)
        yield f"permutations.{key} = {_format_list(map(_format_value, values))}"
    if not options.is_optimized:
        yield 'optimize = "none"'
    if options.shader_model:
        yield f"shader_model = {_format_string(options.shader_model)}"
    # ShaderMake passes this option to DXC for every shader model that supports it.
    has_16_bit_types = not (
        options.is_slang or options.shader_model in _MODELS_WITHOUT_16_BIT_TYPES
    )
    if args := ["-enable-16bit-types"] * has_16_bit_types + list(options.args):
        yield f"args = {_format_list(map(_format_string, args))}"
    if options.dxil_args:
        yield f"emitters.dxil.args = {_format_list(map(_format_string, options.dxil_args))}"
    path = posixpath.normpath(posixpath.join(directory, options.source))
    if output := _get_output_template(options, is_outside=is_absolute or path.startswith("../")):
        yield f"output = {_format_string(output)}"


def _get_output_template(options: ShaderOptions, is_outside: bool) -> str | None:
    """Return the `output` template, or None if the default applies."""
    directory = options.directory
    if directory is None and is_outside:
        directory = posixpath.dirname(options.source)
    if directory is None and not options.suffix:
        return None
    names = ["{dir}"] if directory is None else posixpath.normpath(directory).split("/")
    components = [name for name in names if not re.fullmatch(r"\.{0,2}|[A-Za-z]:", name)]
    name = "{stem}{.entry}" + options.suffix if options.suffix else "{name}{.entry}"
    return "/".join(["{target}", *components, name + "{.permutation}.{ext}"])


def _format_string(text: str) -> str:
    # JSON and TOML escape the same characters, except for DEL.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _format_value(text: str) -> str:
    """Write a number only if it parses back to the same text, unlike 010 or 1.50."""
    return text if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) else _format_string(text)


def _format_list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _format_comment(text: str) -> str:
    return "# " + re.sub(r"[\0-\x1f\x7f]", " ", text)
