"""Finds the permutation axes that change no output of their group."""

from collections.abc import Sequence

from gpubuild.config.schema import Group
from gpubuild.config.validate import join_key
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.build_log import JobRecord

type _Axis = tuple[str, str, str]  # the configuration file, the group's key and the axis name


class AxisCheck:
    def __init__(self) -> None:
        # By axis, the sources in which it has no effect, and those in which it has or may have.
        self._ineffective: dict[_Axis, set[str]] = {}
        self._effective: dict[_Axis, set[str]] = {}

    def update_source(self, source: str, groups: Sequence[Group], records: list[JobRecord]) -> None:
        for sources in (*self._ineffective.values(), *self._effective.values()):
            sources.discard(source)
        for group in (group for group in groups if group.axes):
            members = [r for r in records if r.job.permutation.keys() == group.axes.keys()]
            for name in group.axes:
                if (has_effect := _has_effect(name, members)) is not None:
                    axis = group.layer.file, group.layer.key, name
                    index = self._effective if has_effect else self._ineffective
                    index.setdefault(axis, set()).add(source)

    def get_warnings(self) -> list[Diagnostic]:
        warnings = []
        for (file, key, name), sources in sorted(self._ineffective.items()):
            if sources and not self._effective.get((file, key, name)):
                message = "every value of this axis produces the same outputs; is its name right?"
                key = join_key(f"{key}.permutations", name)
                warnings.append(Diagnostic("warning", f"{key}: {message}", file))
        return warnings


def _has_effect(axis: str, records: list[JobRecord]) -> bool | None:
    """Compare the jobs that differ only in `axis`. Return None if there are no such jobs."""
    digests: dict[object, str | None] = {}
    for record in records:
        job = record.job
        if record.has_failed or job.backend_options.warnings == "hide":
            return True
        other_values = (value for name, value in job.permutation.items() if name != axis)
        key = job.target, job.request.entry, *other_values
        if digests.setdefault(key, record.digests[0]) != record.digests[0]:
            return True
    return None if len(digests) == len(records) else False
