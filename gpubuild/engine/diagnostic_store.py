"""The current diagnostics and failure counts, whichever build cycle produced them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpubuild.config.invocation import Invocation
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.build_log import JobRecord
from gpubuild.events import DiagnosticEvent, Listener, create_diagnostic_event
from gpubuild.pipeline.task import Job

type _Labels = dict[tuple[str, str], str]
"""What identifies a job among those of its source: (field, axis or "") to value."""


class DiagnosticStore:
    """Emits each diagnostic at most once per build cycle.

    Diagnostics are grouped by key: a source path, or a name in angle brackets for the others.
    """

    def __init__(self, emit: Listener, invocation: Invocation) -> None:
        self._emit, self._invocation = emit, invocation
        self._events: dict[str, dict[Diagnostic, DiagnosticEvent]] = {}
        self._failure_counts: dict[str, int] = {}
        self._emitted: set[Diagnostic] = set()  # in this cycle

    def update_source(
        self, source: str, records: Sequence[JobRecord], is_silent: bool = False
    ) -> bool:
        """Replace the diagnostics of `source`, and emit them unless `is_silent`.

        Return True if the number of its failing jobs changed.
        """
        events = dict(_create_job_events(records, self._invocation))
        return self._replace(source, events, sum(r.has_failed for r in records), is_silent)

    def set_diagnostics(
        self, key: str, diagnostics: Sequence[Diagnostic], only_new: bool = False
    ) -> bool:
        """Replace the diagnostics of `key`, which belong to no job. Each error is one failure.

        Emit them; with `only_new`, just those that `key` did not have. Return True if the number
        of its failures changed.
        """
        events = {diagnostic: create_diagnostic_event(diagnostic) for diagnostic in diagnostics}
        previous = self._events.get(key, {}) if only_new else {}
        error_count = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
        has_changed = self._replace(key, events, error_count, is_silent=True)
        self._emit_once((d, event) for d, event in events.items() if d not in previous)
        return has_changed

    def _replace(
        self,
        key: str,
        events: dict[Diagnostic, DiagnosticEvent],
        failure_count: int,
        is_silent: bool,
    ) -> bool:
        previous_count = self._failure_counts.pop(key, 0)
        if failure_count:
            self._failure_counts[key] = failure_count
        self._events.pop(key, None)
        if events:
            self._events[key] = events
        if not is_silent:
            self._emit_once(events.items())
        return previous_count != failure_count

    def _emit_once(self, events: Iterable[tuple[Diagnostic, DiagnosticEvent]]) -> None:
        for diagnostic, event in events:
            if diagnostic not in self._emitted:
                self._emitted.add(diagnostic)
                self._emit(event)

    def end_cycle(self) -> None:
        self._emitted = set()

    def get_failure_count(self, key: str | None = None) -> int:
        """Return the number of failures of `key`, or of all keys."""
        counts = self._failure_counts
        return sum(counts.values()) if key is None else counts.get(key, 0)

    def get_events(self) -> list[DiagnosticEvent]:
        """Return each current diagnostic once."""
        unique: dict[Diagnostic, DiagnosticEvent] = {}
        for events in self._events.values():
            for diagnostic, event in events.items():
                unique.setdefault(diagnostic, event)
        return list(unique.values())


def _create_job_events(
    records: Sequence[JobRecord], invocation: Invocation
) -> Iterator[tuple[Diagnostic, DiagnosticEvent]]:
    """An event for a diagnostic that only some jobs reported has the labels that identify them."""
    reporters: dict[Diagnostic, tuple[Diagnostic, list[JobRecord]]] = {}
    for record in records:
        for diagnostic in record.diagnostics:
            # A diagnostic in a header is the same whichever files included that header.
            key = replace(diagnostic, include_chain=())
            reporters.setdefault(key, (diagnostic, []))[1].append(record)
    shared_labels = _get_common_labels(records).items() if reporters else {}.items()
    for key, (diagnostic, reporting) in reporters.items():
        event = create_diagnostic_event(diagnostic)
        event["source"] = records[0].job.request.path
        if diagnostic.is_internal:
            from gpubuild.engine.reproduction import format_reproduction_command

            command = format_reproduction_command(reporting[0].job, invocation)
            event["message"] = f"{diagnostic.message}\nto reproduce it:\n    {command}"
        if len(reporting) < len(records):
            event["jobs"] = describe_jobs([r.job for r in reporting], [r.job for r in records])
            labels = _get_common_labels(reporting).items() - shared_labels
            labels = labels or _get_labels(reporting[0]).items() - shared_labels
            for (field, axis), value in sorted(labels):
                if field == "permutation":
                    event.setdefault("permutation", {})[axis] = value
                elif field == "entry":
                    event["entry"] = value
                else:
                    event["target"] = value
        yield key, event


def describe_jobs(reporting: Sequence[Job], jobs: Sequence[Job]) -> str:
    """Count permutations if they determine which jobs are `reporting`, and otherwise jobs."""
    reported, every = (
        Counter(" ".join(map("=".join, job.permutation.items())) for job in group)
        for group in (reporting, jobs)
    )
    if all(name and every[name] == count for name, count in reported.items()):
        return f"{len(reported)} of {len(every)} permutations; first: {next(iter(reported))}"
    return f"{len(reporting)} of {len(jobs)} jobs; first: {reporting[0].id}"


def _get_labels(record: JobRecord) -> _Labels:
    job = record.job
    labels = {("permutation", axis): value for axis, value in job.permutation.items()}
    return labels | {("entry", ""): job.request.entry, ("target", ""): job.target}


def _get_common_labels(records: Sequence[JobRecord]) -> _Labels:
    first, *others = map(_get_labels, records)
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}
