"""Compares the bindings and push constants that several stages of a pipeline use."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from msgspec import Struct

from gpubuild.api import Artifact, PipelineCheck, PipelineStage
from gpubuild.ir.spirv.enums import StorageClass

from .data_types import Member, are_lengths_equal, list_members
from .declarations import read_declarations
from .locations import get_declaration_patterns
from .resources import Resource, iter_resources


class Layout(Struct, frozen=True, array_like=True):
    is_hlsl: bool
    resources: list[tuple[Resource, tuple[Member, ...]]]
    push_constants: tuple[Member, ...]


type _Stage = PipelineStage[Layout]
type _Mismatch = tuple[str, list[str]]  # a message, and the patterns that locate it


class SharedResources(PipelineCheck[Layout]):
    """Match the types and layouts of the bindings and push constants that stages share."""

    name = "shared-resources"
    uses_line_numbers = False
    summary_type = Layout

    def summarize(self, artifact: Artifact) -> Layout:
        module = read_declarations(artifact.unstripped or artifact.module)
        if len(module.entry_points) != 1:  # a library's entry points may be in different pipelines
            return Layout(module.is_hlsl, [], ())
        resources = [
            (resource, list_members(module, variable) if _is_block(resource) else ())
            for variable, resource in iter_resources(module)
            if variable.id in module.accesses
        ]
        push_constants = tuple(
            member
            for variable in module.variables
            if variable.storage == StorageClass.PushConstant and variable.id in module.accesses
            for member in list_members(module, variable)
        )
        return Layout(module.is_hlsl, resources, push_constants)

    def check(self, stages: Sequence[_Stage]) -> None:
        for first, second in combinations(stages, 2):
            comparison = _StageComparison(first, second)
            for message, patterns in comparison.find_mismatches():
                second.error(message, *second.find_location(*patterns))


def _is_block(resource: Resource) -> bool:
    return resource.kind in ("uniform buffer", "storage buffer")


class _StageComparison:
    """Finds the declarations of the `later` stage that contradict those of the `earlier` one."""

    def __init__(self, earlier: _Stage, later: _Stage) -> None:
        self._earlier, self._later = earlier.summary, later.summary
        self._earlier_name = f"the {earlier.stage} stage ({earlier.source})"

    def find_mismatches(self) -> list[_Mismatch]:
        mismatches: list[_Mismatch | None] = []
        earlier, later = _group_by_binding(self._earlier), _group_by_binding(self._later)
        for binding in (binding for binding in later if binding in earlier):
            # Where a stage has aliases, one agreeing pair shows that the binding is the same.
            pairs = [
                self._compare_resources(*a, *b) for a in earlier[binding] for b in later[binding]
            ]
            mismatches.append(pairs[0] if all(pairs) else None)
        expected, actual = self._earlier.push_constants, self._later.push_constants
        if expected and actual and _overlap(_get_range(expected), _get_range(actual)):
            mismatches.append(self._compare_blocks(expected, actual, "the push constants"))
        return list(filter(None, mismatches))

    def _compare_resources(
        self,
        expected: Resource,
        expected_members: tuple[Member, ...],
        actual: Resource,
        actual_members: tuple[Member, ...],
    ) -> _Mismatch | None:
        if not actual.can_share_descriptor(expected):
            values = actual.describe_kind(), expected.describe_kind()
        elif actual.is_unbounded or expected.is_unbounded:  # its elements may differ in type
            return None
        elif actual.view and expected.view and actual.view != expected.view:
            values = f"a {actual.view} image", f"a {expected.view} image"
        else:
            block = f"'{actual.name}' ({actual.describe_binding()})"
            mismatch = self._compare_blocks(expected_members, actual_members, block)
            return mismatch and (mismatch[0], mismatch[1] + actual.get_patterns())
        message = (
            f"'{actual.name}' on {actual.describe_binding()} is {values[0]}, but "
            f"'{expected.name}' of {self._earlier_name} is {values[1]}"
        )
        return message, actual.get_patterns()

    def _compare_blocks(
        self, expected_members: Sequence[Member], members: Sequence[Member], block: str
    ) -> _Mismatch | None:
        """Return the first mismatch only, because it usually displaces all later members.

        A stage may omit members, and may pad over those that it does not access.
        """
        by_name = {member.name: member for member in expected_members if member.name}
        accessed = [member for member in expected_members if member.is_accessed]
        for member in members:
            if member.name in by_name:
                candidates = [by_name[member.name]]
            elif member.is_accessed:
                candidates = [
                    m for m in accessed if _overlap(_get_range([m]), _get_range([member]))
                ]
            else:
                continue
            for expected in candidates:
                if not self._is_same_layout(expected, member):
                    return self._describe_members(expected, member, block)
        return None

    def _is_same_layout(self, expected: Member, actual: Member) -> bool:
        expected_count, expected_lengths = expected.get_vectors()
        count, lengths = actual.get_vectors()
        are_matrices = expected.type.columns > 1 and actual.type.columns > 1
        return (
            (expected.offset, expected.type.scalar) == (actual.offset, actual.type.scalar)
            and (expected_count, expected.strides) == (count, actual.strides)
            and are_lengths_equal(expected_lengths, lengths)
            and (
                not are_matrices
                or _is_row_major(expected, self._earlier) == _is_row_major(actual, self._later)
            )
        )

    def _describe_members(self, expected: Member, actual: Member, block: str) -> _Mismatch:
        has_strides = expected.type == actual.type and expected.strides != actual.strides
        texts = []
        for member, layout in (actual, self._later), (expected, self._earlier):
            order = "row-major " if _is_row_major(member, layout) else ""
            strides = f" with stride {', '.join(map(str, member.strides))}" if has_strides else ""
            name = f" '{member.name}'" if member.name else ""
            type = member.type.format(layout.is_hlsl)
            texts.append(f"{order}{type}{name} at offset {member.offset}{strides}")
        type = actual.type.format(self._later.is_hlsl).partition("[")[0]
        return (
            f"the layout of {block} has {texts[0]}, but {self._earlier_name} has {texts[1]}",
            get_declaration_patterns(actual.name, rf"\b{type}"),
        )


def _is_row_major(member: Member, layout: Layout) -> bool:
    """HLSL's compilers swap rows and columns, so its row-major matrix is SPIR-V's column-major."""
    return member.type.columns > 1 and member.is_transposed != layout.is_hlsl


def _group_by_binding(
    layout: Layout,
) -> dict[tuple[int, int], list[tuple[Resource, tuple[Member, ...]]]]:
    groups = defaultdict(list)
    for resource, members in layout.resources:
        groups[resource.set, resource.binding].append((resource, members))
    return groups


def _get_range(members: Sequence[Member]) -> range:
    return range(min(m.offset for m in members), max(m.offset + m.size for m in members))


def _overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop
