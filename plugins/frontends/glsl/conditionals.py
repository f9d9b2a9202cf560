"""Determines which parts of a shader are active, by running glslang on its skeleton."""

import re
from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from gpubuild.api import Diagnostic, Memoizer, Reader, Request, ShaderError

from ...toolchain import glslang
from ...toolchain.canonical_text import MacroReferences, find_tokens
from ...toolchain.source_text import get_defines, get_spirv_minor_version, get_stage_from_name
from .directives import Block, Directive
from .log_parser import escape_name, parse_log
from .skeleton import MARKER, SKELETON_NAME, Expansion, Node, Position, Site, Skeleton

type Defines = tuple[tuple[str, str], ...]

LOCATION_MACROS = frozenset({"__LINE__", "__FILE__"})
_MAX_ITERATIONS = 500
_MAX_CACHED_RESULTS = 128
_MARKER_WARNING = re.compile(rf"^WARNING: (.*):(-?\d+): '#extension' : .*{MARKER}(\d+)\n", re.M)
_END = "gpubuild_end"


class ActiveSource:
    """The result of evaluating a skeleton. If `diagnostics` has an error, the rest is partial."""

    def __init__(self, skeleton: Skeleton, log: str, has_run: bool) -> None:
        self.skeleton = skeleton
        self.is_checked = has_run
        """Whether `diagnostics` covers each `#define`, so that unreferenced ones can be dropped."""
        locations = {int(n): (name, int(line)) for name, line, n in _MARKER_WARNING.findall(log)}
        markers = {0, *locations}
        self.nodes = [node for node in skeleton.nodes if node.marker in markers]
        self.files = {skeleton.root.name: skeleton.root}
        """The first active inclusion of each file, by name."""
        for marker, file in skeleton.files:
            if marker in markers:
                self.files.setdefault(file.name, file)
        self.deferred = [include for include in skeleton.deferred if include.marker in markers]
        directives = [(node, node.item) for node in self.nodes if isinstance(node.item, Directive)]
        self.stages = sorted({item.stage for _, item in directives if item.stage is not None})
        self.positions = _compute_positions(
            [(node, item) for node, item in directives if item.name == "line"], locations
        )
        diagnostics = parse_log(_MARKER_WARNING.sub("", log), skeleton.root.name)
        self.diagnostics = [self._locate(d) for d in diagnostics if _END not in d.message]

    @property
    def has_error(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self.diagnostics)

    def iterate_blocks(self) -> Iterator[tuple[Node, Block, Position]]:
        """Yield each active block, with its node and the `#line` that applies to it."""
        positions: dict[Site, Position] = {}
        for node in self.nodes:
            site, item = node.file.site, node.item
            if isinstance(item, Block) or item.name == "version":  # glslang reports a misplaced one
                block = item if isinstance(item, Block) else Block(item)
                yield node, block, positions.get(site) or node.file.initial_position
            elif item.name == "line":
                positions[site] = self.positions[*site, item.line]

    def find_user_errors(self) -> list[Diagnostic]:
        """Return the active `#error` directives, which often explain another error."""
        return [
            node.file.create_error(f"'#error' : {part.argument}", part.line)
            for node in self.nodes
            if isinstance(node.item, Block)
            for part in node.item.parts
            if isinstance(part, Directive) and part.name == "error"
        ]

    def _locate(self, diagnostic: Diagnostic) -> Diagnostic:
        origins = self.skeleton.origins
        if diagnostic.file != SKELETON_NAME:  # `#version`, or a define of the request
            version = self.skeleton.version
            is_prefix = diagnostic.line and not self.skeleton.has_source_lines
            return replace(diagnostic, line=version.line) if version and is_prefix else diagnostic
        file, line = origins[min(diagnostic.line, len(origins)) - 1]
        return replace(diagnostic, file=file.name, line=line, include_chain=file.include_chain)


_create_active_source = lru_cache(maxsize=_MAX_CACHED_RESULTS)(ActiveSource)


class _Evaluator:
    """Evaluates one skeleton, once for each distinct set of the defines that it references."""

    def __init__(self, skeleton: Skeleton, inputs: Mapping[str, object]) -> None:
        self.skeleton, self.inputs = skeleton, inputs
        macros = dict.fromkeys(LOCATION_MACROS, frozenset[str]()) | skeleton.macros
        self.references = MacroReferences(skeleton.condition_tokens, macros)
        self._results: dict[tuple[str, str], ActiveSource] = {}

    def evaluate(self, defines: Defines, env: str, stage: str, memoize: Memoizer) -> ActiveSource:
        skeleton = self.skeleton
        if not (skeleton.marker_count and skeleton.version):
            return _create_active_source(skeleton, "", False)
        prefix = f"{skeleton.version.text}\n{format_defines(defines)}"
        key = f"{env} {stage}", prefix
        if key not in self._results:
            if len(self._results) >= _MAX_CACHED_RESULTS:
                self._results.clear()
            # The enclosing `#if` defers the check of 16-bit and 64-bit literals to the real parse.
            text = (
                f'{prefix}#if 1\n#line {1 - skeleton.line_bias} "{SKELETON_NAME}"\n'
                f"{skeleton.text}\n#endif\n#error {_END}\n"
            )

            def run_glslang() -> bytes:
                name, version = escape_name(skeleton.root.name), (1, get_spirv_minor_version(env))
                return glslang.load_library().compile(text, name, stage, version, "")[1].encode()

            log = memoize(f"{skeleton.root.name!r} {key[0]}\n{text}".encode(), run_glslang)
            self._results[key] = _create_active_source(skeleton, log.decode(), True)
        return self._results[key]


class Resolution(NamedTuple):
    """`errors` are those of includes and conditionals. Unless it is empty, `source` is partial."""

    source: ActiveSource
    stage: str
    errors: list[Diagnostic]


def resolve_conditionals(
    request: Request, read: Reader, memoize: Memoizer = lambda _, compute: compute()
) -> Resolution:
    """Expand the active includes of `request`, and determine its active blocks and its stage."""
    all_defines = tuple(get_defines(request).items())
    expansion = Expansion()
    stage = request.stage or get_stage_from_name(request.path) or "vertex"
    tried_stages = set()
    for _ in range(_MAX_ITERATIONS):
        evaluator = _get_evaluator(request, read, expansion)
        references = evaluator.references.find(get_macro_tokens(all_defines))
        if expansion.positions is None and not LOCATION_MACROS.isdisjoint(references):
            expansion = expansion._replace(positions=())
            continue
        # A define that the source also defines is kept, because the two may conflict.
        defines = select_defines(all_defines, references, evaluator.skeleton.macros.keys())
        source = evaluator.evaluate(defines, request.env, stage, memoize)
        tried_stages.add(stage)
        positions = tuple(source.positions.items())
        if not request.stage and len(source.stages) == 1 and source.stages[0] not in tried_stages:
            stage = source.stages[0]  # it selects predefined macros such as GL_FRAGMENT_SHADER
        elif expansion.positions not in (None, positions):
            expansion = expansion._replace(positions=positions)
        elif source.deferred and not source.deferred[0].error:
            # Only the first is certainly active: its macros may deactivate the others.
            sites = {include.site for include in source.deferred if include.is_safe}
            expansion = expansion._replace(
                sites=expansion.sites | sites | {source.deferred[0].site}
            )
        elif source.deferred:
            certain = [source.deferred[0], *(i for i in source.deferred if not i.marker)]
            return Resolution(
                source, stage, [i.error for i in certain if i.error] + source.find_user_errors()
            )
        elif source.has_error and expansion.is_speculative:
            # glslang also rejects malformed tokens in the skipped text of an inactive header.
            expansion = Expansion(is_speculative=False)
        elif source.has_error:
            return Resolution(source, stage, source.find_user_errors() + source.diagnostics)
        else:
            return Resolution(source, _get_stage(request, source), [])
    raise ShaderError(f"the source exceeds the limit of {_MAX_ITERATIONS} recursive includes")


@lru_cache(maxsize=256)
def _get_define_tokens(define: tuple[str, str]) -> tuple[str, frozenset[str]]:
    return define[0].partition("(")[0], find_tokens(define[1])


def get_macro_tokens(defines: Defines) -> dict[str, frozenset[str]]:
    """Return the tokens of each define's value, by its macro name."""
    return dict(map(_get_define_tokens, defines))


def select_defines(defines: Defines, *name_sets: Set[str]) -> Defines:
    """Return the `defines` whose macro name is in one of `name_sets`."""
    return tuple(d for d in defines if any(_get_define_tokens(d)[0] in s for s in name_sets))


def format_defines(defines: Defines) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def _get_stage(request: Request, source: ActiveSource) -> str:
    """As in glslc, the setting overrides a pragma, and a pragma overrides the file name."""
    if len(source.stages) > 1 and not request.stage:
        raise ShaderError(f"#pragma shader_stage names several stages: {', '.join(source.stages)}")
    for stage in filter(None, [request.stage, *source.stages, get_stage_from_name(request.path)]):
        return stage
    raise ShaderError(
        "cannot determine the stage: use a name such as x.frag or x.frag.glsl, "
        "add #pragma shader_stage(...), or set `stage`"
    )


def _compute_positions(
    directives: list[tuple[Node, Directive]], locations: Mapping[int, tuple[str, int]]
) -> dict[Site, Position]:
    """Convert the location of the marker after each active `#line` to a position."""
    positions: dict[Site, Position] = {}
    file_operands: dict[Site, str] = {}
    for node, directive in directives:
        name, line = locations[node.marker]
        if name != SKELETON_NAME:
            file_operands[node.file.site] = name if name.isdigit() else f'"{name}"'
        operand = file_operands.get(node.file.site, node.file.initial_position[0])
        positions[*node.file.site, directive.line] = operand, line - directive.next_line
    return positions


@lru_cache(maxsize=64)
def _get_cache_slot(*key: object) -> list[_Evaluator]:
    return []


def _get_evaluator(request: Request, read: Reader, expansion: Expansion) -> _Evaluator:
    """Return a cached evaluator if its files are unchanged, so that permutations share one."""
    slot = _get_cache_slot(request.path, request.include, expansion)
    if slot and _are_unchanged(slot[0].inputs, read):
        return slot[0]
    inputs: dict[str, object] = {}

    def record_read(path: str) -> bytes | None:
        inputs[path] = object()  # if `read` raises, no later content compares equal
        inputs[path] = data = read(path)
        return data

    skeleton = Skeleton(request.path, request.include, record_read, expansion)
    slot[:] = [_Evaluator(skeleton, inputs)]
    return slot[0]


def _are_unchanged(inputs: Mapping[str, object], read: Reader) -> bool:
    try:
        return all(read(path) == data for path, data in inputs.items())
    except ShaderError:
        return False
