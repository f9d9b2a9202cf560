"""Finds the code that a pass changed, as coverage points that some input must reach."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from gpubuild.difftest.spirv.alternatives import Alternative, find_alternatives
from gpubuild.difftest.spirv.fingerprint import CoveragePoint, Fingerprint
from gpubuild.difftest.spirv.module import Instruction, Module
from gpubuild.difftest.spirv.unobservable import find_unobservable_change
from gpubuild.difftest.spirv.value_profile import find_related_integers
from gpubuild.ir.spirv import Op

_SCALARS = {Op.TypeBool, Op.TypeInt, Op.TypeFloat}


class Changes:
    """The differences between two versions of an entry point."""

    def __init__(self, before: Module, after: Module) -> None:
        old, new = self.fingerprints = Fingerprint(before), Fingerprint(after)
        self.is_empty = old.is_identical(new)
        self.may_add_race = old.summarize_accesses() != new.summarize_accesses()
        old_count, new_count = (len(m.find({Op.ControlBarrier})) for m in (before, after))
        self.removes_barrier = new_count < old_count
        self.unobservable_change = (
            None if self.is_empty else find_unobservable_change(before, after)
        )
        self.roots = _find_roots(old, new)
        """The first changed values in the original: those with no changed operand. Without any,
        the values that only the original uses, and the conditions of inverted branches."""
        self.alternatives = find_alternatives(self.roots, old, new)
        old.points += _create_distinguishing_points(before, self.alternatives)
        self.required_points = (
            _find_changed_points(old, new, True),
            _find_changed_points(new, old, False),
        )
        """For each version, the indices of the points that a comparison must cover."""
        self.approach_points = _find_ancestor_points(old, self.required_points[0])
        """The points of the original from which a required one can be reached."""
        self.related_integers = find_related_integers(before, _find_origins(old, new, self.roots))


def _find_rewired_values(old: Fingerprint, new: Fingerprint) -> set[int | None]:
    """Return the hashes of the values that lost all uses, or whose branch swapped its targets."""
    hashes = old.use_counts.keys() - new.use_counts.keys()
    for condition, *targets in old.branches - new.branches:
        if (condition, *reversed(targets)) in new.branches:
            hashes.add(condition)
    return hashes


def _find_ancestor_points(version: Fingerprint, indices: set[int]) -> set[int]:
    predecessors: dict[int, list[int]] = defaultdict(list)
    for block in version.module.blocks:
        for label in version.module.get_successors(block):
            predecessors[label].append(block.label)
    labels, pending = set[int](), [version.points[index].label for index in indices]
    while pending:
        labels.add(label := pending.pop())
        pending += predecessors.pop(label, ())
    return {index for index, point in enumerate(version.points) if point.label in labels}


def _find_origins(version: Fingerprint, other: Fingerprint, roots: list[Instruction]) -> list[int]:
    """Return the ids of `roots`, and of the operands of changed stores and branches."""
    origins, module = [root.result for root in roots], version.module
    for instruction in (i for block in module.blocks for i in block.instructions):
        if not instruction.result and version.compute_hash(instruction) not in other.operations:
            origins += [instruction.operands[n] for n in module.get_id_indices(instruction)]
    return origins


def _find_changed_points(version: Fingerprint, other: Fingerprint, is_original: bool) -> set[int]:
    """Code that a pass adds is exempt where it only forwards existing values."""
    added = Counter(p.signature for p in version.points) - Counter(
        p.signature for p in other.points
    )

    def is_required(point: CoveragePoint) -> bool:
        condition = version.hashes.get(point.condition)
        minimum_uses = version.use_counts[condition] if is_original else 1
        if point.is_branch and other.use_counts[condition] >= minimum_uses:
            return False  # it was moved or flattened
        return is_original or not point.is_trivial

    points = enumerate(version.points)
    return {index for index, point in points if point.signature in added and is_required(point)}


def _find_roots(version: Fingerprint, other: Fingerprint) -> list[Instruction]:
    labels = {version.points[index].label for index in _find_changed_points(version, other, True)}
    blocks = (block for block in version.module.blocks if block.label in labels)
    values = [value for block in blocks for value in block.head + block.body if value.type]
    removed = Counter(version.hashes.values()) - Counter(other.hashes.values())

    def select_roots(hashes: Container[int | None]) -> list[Instruction]:
        module, roots, dependents = version.module, [], set[int]()
        for value in (value for value in values if version.hashes[value.result] in hashes):
            # A phi's hash changes with the control flow, so only one that lost its uses counts.
            is_candidate = value.opcode != Op.Phi or version.hashes[value.result] not in removed
            if any(value.operands[index] in dependents for index in module.get_id_indices(value)):
                dependents.add(value.result)
            elif is_candidate and module.get_scalar_type(value.type)[0].opcode in _SCALARS:
                dependents.add(value.result)
                roots.append(value)
        return roots

    return select_roots(removed) or select_roots(_find_rewired_values(version, other))


def _create_distinguishing_points(
    module: Module, alternatives: dict[int, list[Alternative]]
) -> Iterator[CoveragePoint]:
    """Running `a <= b` in place of `a < b` proves nothing unless `a` once equals `b`."""
    for block in module.blocks:
        for root in block.body:
            for alternative in alternatives.get(root.result, ()):
                yield CoveragePoint(
                    block.label,
                    root.result,
                    True,
                    root.location,
                    object(),
                    False,
                    False,
                    alternative,
                )
