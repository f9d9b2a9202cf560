"""Keeps the manifest truthful about the outputs that a narrowed run does not build."""

from functools import cache

from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.engine.job_table import JobTable
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.engine.project import Project
from gpubuild.engine.staleness import get_rebuild_reason
from gpubuild.pipeline.task import Inputs, Job


def mark_unselected_outputs(project: Project, jobs: JobTable, outputs: OutputDirectory) -> Inputs:
    """Set `stale` on each unselected output that is out of date. Return the inputs checked."""
    entries = [
        entry
        for entry in outputs.entries.values()
        if not (entry.bundle or project.selects(entry.source, entry.target, entry.permutation))
    ]
    if not entries:
        return {}
    records = {path: record for record in jobs.records.values() for path in record.job.paths}
    inputs: Inputs = {}

    @cache
    def get_digest(name: str) -> str | None:
        inputs[name] = jobs.files.digest(name)
        return inputs[name]

    # A bundle needs certainty, which requires the current settings of the other targets too.
    planned = _plan_targets(project, {e.target for e in entries}) if project.bundles else None
    for entry in entries:
        record = records.get(entry.path)
        if not outputs.is_intact(entry):
            for bundle in project.bundles:  # it fails, and names this output
                bundle.must_run = True
            if not project.bundles:
                outputs.mark_stale(entry.path)
        elif record or planned is not None:
            job = record and (record.job if planned is None else planned.get(entry.path))
            is_current = (
                record
                and job
                and entry.sha256 in record.digests
                and not get_rebuild_reason(job, record, get_digest, outputs.path)
            )
            outputs.manifest.set_entry(replace(entry, stale=not is_current))
    return inputs


def _plan_targets(project: Project, targets: set[str]) -> dict[str, Job]:
    """Return the jobs of `targets` by output path."""
    targets &= project.config.targets.keys()
    if not targets.issubset(project.config.selected_targets):
        invocation = project.invocation._replace(targets=tuple(targets), files=(), permutation=())
        hints = project.setup_files.hints | project.setup_files.seen | project.tree_files.seen
        setup_files, tree_files = (FileStateCache(invocation.root, hints=hints) for _ in range(2))
        project = Project(invocation, None, setup_files, tree_files)
    return {path: job for jobs in project.plan.jobs.values() for job in jobs for path in job.paths}
