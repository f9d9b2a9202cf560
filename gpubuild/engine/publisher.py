"""Writes a job's results to the output directory, and records them."""

from msgspec.structs import replace

from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.build_log import JobRecord
from gpubuild.engine.guarded_files import ForeignFileError
from gpubuild.engine.interface_changes import has_interface_changed
from gpubuild.engine.manifest import create_entries
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.pipeline.task import Job, JobResult, Result
from gpubuild.system.files import compute_digest


def publish_job(
    outputs: OutputDirectory,
    job: Job,
    job_result: JobResult,
    result: Result,
    reason: str,
    checks_interface: bool,
) -> tuple[JobRecord, bool]:
    """Write the outputs of `job`. Return its record, and whether every write succeeded."""
    contents = dict(zip(job.paths, job_result.outputs or (), strict=False))
    digests: dict[str, str | None] = {
        path: None if data is None else compute_digest(data) for path, data in contents.items()
    }
    record = JobRecord(
        job,
        result.inputs,
        result.stage,
        tuple(digests.values()),
        job_result.diagnostics,
        result.repeatable,
        reason,
        job_result.summaries,
    )
    files = [(entry, contents[entry.path] or b"") for entry in create_entries(record)]
    interface_changed = checks_interface and has_interface_changed(
        (entry.format, outputs.read(entry.path), data) for entry, data in files
    )
    errors = []
    for entry, data in files:
        try:
            outputs.write(entry, data, interface_changed)
        except (OSError, ForeignFileError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.message
            errors.append(Diagnostic("error", f"cannot write {entry.path}: {cause}", entry.source))
            digests[entry.path] = None
    if errors:
        diagnostics = (*errors, *record.diagnostics)
        record = replace(
            record, digests=tuple(digests.values()), diagnostics=diagnostics, repeatable=False
        )
    mark_failed_outputs(outputs, record)
    return record, not errors


def restore_entries(outputs: OutputDirectory, record: JobRecord) -> None:
    """Make the manifest agree with `record`, which is still valid."""
    for entry in create_entries(record):
        outputs.manifest.set_entry(entry)
    mark_failed_outputs(outputs, record)


def mark_failed_outputs(outputs: OutputDirectory, record: JobRecord) -> None:
    if record.has_failed:
        for index, path in enumerate(record.job.paths):
            if not (record.digests and record.digests[index]):
                outputs.mark_stale(path)
