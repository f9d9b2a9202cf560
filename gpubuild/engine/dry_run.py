"""`build --dry-run`: what a build would do. It starts no worker and writes no file."""

from collections.abc import Iterator
from functools import cache

from gpubuild.cache.file_state import FileStateCache
from gpubuild.engine.build_log import BuildLog
from gpubuild.engine.manifest import Manifest
from gpubuild.engine.output_gc import find_obsolete_entries
from gpubuild.engine.project import Project
from gpubuild.engine.staleness import get_rebuild_reason
from gpubuild.events import PlannedEvent


def iter_planned_actions(project: Project) -> Iterator[PlannedEvent]:
    """Yield an event for each output that a build would compile, bundle or remove."""
    files = FileStateCache(project.invocation.root, project.config.out, project.setup_files.hints)
    records, manifest = BuildLog(files.root, files.out).load(), Manifest(files)
    manifest.load(is_overwritable=bool(records))
    get_digest, has_changes = cache(files.digest), False
    for entry in find_obsolete_entries(manifest.entries.values(), project.plan.jobs, project):
        if not project.is_skipped(entry.source):
            has_changes = True
            yield _create_event("remove", entry.path, "no job writes it")
    for job in (job for source in sorted(project.plan.jobs) for job in project.get_jobs(source)):
        record = records.get(job.id)
        reason = get_rebuild_reason(job, record, get_digest, files.out)
        has_changes |= bool(reason)
        if reason := reason or ("it fails" if record and record.has_failed else None):
            yield from (_create_event("build", path, reason) for path in job.paths)
    for entry in (manifest.entries[path] for path in sorted(manifest.bundle_paths)):
        if entry.format not in project.config.bundles:
            yield _create_event("remove", entry.path, "its bundle is not configured")
        elif has_changes or entry.stale:
            yield _create_event("build", entry.path, "an output in the bundle is out of date")
        elif get_digest(f"{files.out}/{entry.path}") != entry.sha256:
            yield _create_event("build", entry.path, "it was deleted or altered")


def _create_event(action: str, path: str, reason: str) -> PlannedEvent:
    return PlannedEvent(event="planned", action=action, path=path, reason=reason)
