"""Deletes the outputs whose jobs have left the plan."""

from collections.abc import Callable, Iterable
from functools import cache

from gpubuild.engine.manifest import Entry
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.engine.project import Project


def find_obsolete_entries(
    entries: Iterable[Entry], sources: Iterable[str], project: Project
) -> list[Entry]:
    """Return the `entries` that `project` selects and that no job of `sources` writes."""
    jobs = project.plan.jobs
    planned_paths = {
        path for source in sources for job in jobs.get(source, ()) for path in job.paths
    }
    return [
        entry
        for entry in entries
        if entry.path not in planned_paths
        and not entry.bundle
        and project.selects(entry.source, entry.target, entry.permutation)
    ]


class OutputCollector:
    """An entry point may disappear through a typing error. Its output is therefore retained until
    the source compiles, or for as long as the source has no entry point at all."""

    def __init__(self, outputs: OutputDirectory) -> None:
        self._outputs = outputs
        self.retained: dict[str, list[str]] = {}  # output paths, by source

    def collect(
        self, paths: list[str], sources: set[str], project: Project, defer: Callable[[str], bool]
    ) -> bool:
        """Delete the obsolete outputs among `paths`, which `sources` wrote. Return True if any was.

        `defer` returns True for a source that may be in the middle of a save.
        """
        plan, entries = project.plan, self._outputs.entries
        paths = [*paths, *(path for source in sources for path in self.retained.pop(source, ()))]
        candidates = filter(None, map(entries.get, dict.fromkeys(paths)))
        obsolete = find_obsolete_entries(candidates, sources, project)
        get_entry_points = cache(lambda s: {job.request.entry for job in plan.jobs.get(s, ())})
        defer, is_skipped = cache(defer), cache(project.is_skipped)
        for entry in obsolete:
            entry_points = get_entry_points(entry.source)
            has_lost_entry_point = entry_points and entry.entry not in entry_points
            if entry.path.casefold() not in plan.paths and (
                has_lost_entry_point or defer(entry.source) or is_skipped(entry.source)
            ):
                self.retained.setdefault(entry.source, []).append(entry.path)
            else:
                self._outputs.remove(entry.path)
        return bool(obsolete)

    def complete_source(self, source: str, has_failed: bool) -> list[str]:
        """Delete the retained outputs of `source`, unless it `has_failed`. Return those kept."""
        entries = self._outputs.entries
        paths = self.retained.pop(source, [])
        paths = [path for path in paths if path in entries and entries[path].source == source]
        for path in paths:
            (self._outputs.mark_stale if has_failed else self._outputs.remove)(path)
        if kept_paths := [path for path in paths if path in entries]:
            self.retained[source] = kept_paths
        return kept_paths
