"""The planned jobs, their last results, and an index from input files to sources."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from gpubuild.cache.file_state import FileStateCache
from gpubuild.engine.build_log import BuildLog, JobRecord
from gpubuild.engine.changes import find_mismatches
from gpubuild.engine.staleness import get_rebuild_reason
from gpubuild.pipeline.task import Inputs, Job, Task

_MIN_SHARING_JOBS = 16


class JobTable:
    def __init__(self, files: FileStateCache) -> None:
        self.files = files
        self.planned: dict[str, list[Job]] = {}  # by source, as of the last time it was scheduled
        self.dependents: dict[str, set[str]] = {}  # by input name, the sources that have read it
        self._log = BuildLog(files.root, files.out)
        self.records = self._log.load()  # by job ID
        self._unsaved: dict[str, JobRecord] = {}
        # Every indexed record has these input digests, unless its source is in `_unverified`.
        self._input_digests: Inputs = {}
        self._unverified: set[str] = set()

    def clear_index(self) -> None:
        self.dependents, self._input_digests, self._unverified = {}, {}, set()
        self.files.seen = {}

    def add_record(self, record: JobRecord) -> None:
        self.records[record.job.id] = self._unsaved[record.job.id] = record
        self.index_record(record)

    def index_record(self, record: JobRecord) -> None:
        source = record.job.request.path
        for name, digest in record.inputs.items():
            self.dependents.setdefault(name, set()).add(source)
            if self._input_digests.setdefault(name, digest) != digest:
                self._input_digests[name] = digest
                self._unverified |= self.dependents[name]
        if not record.repeatable:
            self._unverified.add(source)

    def remove_source(self, source: str) -> None:
        for job in self.planned.pop(source, ()):
            if job.id in self.records and self.records[job.id].job.request.path == source:
                del self.records[job.id]

    def get_inputs(self, task: Task) -> Inputs:
        """Return what the previous run of `task` read, if there was one."""
        record = self.records.get(task.jobs[0].id)
        return record.inputs if record else {}

    def find_dependents(self, names: Iterable[str]) -> set[str]:
        return set().union(*(self.dependents.get(name, ()) for name in names))

    def find_shared_inputs(self) -> set[str]:
        """Return the inputs that many jobs have read."""
        counts = {source: len(jobs) for source, jobs in self.planned.items()}
        return {
            name
            for name, sources in self.dependents.items()
            if sum(counts.get(source, 0) for source in sources) >= _MIN_SHARING_JOBS
        }

    def find_changed_inputs(self) -> list[str]:
        """Stat every input, and return those that differ from what the jobs read."""
        names = find_mismatches(self.files, self._input_digests)
        self._input_digests |= {name: self.files.seen[name][1] for name in names}
        self._unverified |= self.find_dependents(names)
        return names

    def find_outdated_sources(self, is_running: Callable[[Job], bool]) -> set[str]:
        """Stat every input, and return the sources with a job that must run again."""
        self.find_changed_inputs()
        get_digest = cache(self.files.digest)
        candidates, self._unverified = self._unverified, set()
        outdated = set()
        for source in candidates:
            for job in self.planned.get(source, ()):
                record = self.records.get(job.id)
                if is_running(job):
                    self._unverified.add(source)
                elif get_rebuild_reason(job, record, get_digest, self.files.out):
                    outdated.add(source)
        return outdated

    def iter_planned_records(self) -> Iterator[JobRecord]:
        job_ids = (job.id for jobs in self.planned.values() for job in jobs)
        return filter(None, map(self.records.get, job_ids))

    def delete_unplanned_records(self, is_selected: Callable[[Job], bool]) -> None:
        """Keep the records of planned jobs, and of jobs that this invocation does not select."""
        unselected = {id: r for id, r in self.records.items() if not is_selected(r.job)}
        self.records = unselected | {r.job.id: r for r in self.iter_planned_records()}

    def save(self) -> None:
        if self._unsaved:
            self._log.save(self.records.values(), self._unsaved.values())
            self._unsaved = {}
