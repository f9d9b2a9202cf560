"""The entries of the shared cache: the finished outputs of a task, for each of its targets."""

from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cache.include_index import IncludeIndex, Store
from gpubuild.cache.local_store import compute_key
from gpubuild.pipeline.task import JobResult, Result, Task

_MAX_RETAINED_JOBS = 32  # of an existing entry, in addition to those of the task being stored

type _JobResults = dict[bytes, JobResult]  # by the key of the backend options


class _Entry(Struct, array_like=True):
    """`jobs` holds indexes into `contents`, because most targets have identical outputs."""

    stage: str
    jobs: dict[bytes, tuple[list[int], JobResult]]
    contents: list[bytes]

    @classmethod
    def pack(cls, stage: str, job_results: _JobResults) -> _Entry:
        indexes: dict[bytes | None, int] = {}
        jobs = {
            key: (
                [indexes.setdefault(output, len(indexes)) for output in result.outputs or ()],
                replace(result, outputs=None),
            )
            for key, result in job_results.items()
        }
        return cls(stage, jobs, [content or b"" for content in indexes])

    def unpack(self) -> _JobResults:
        return {
            key: replace(result, outputs=tuple(self.contents[index] for index in indexes))
            for key, (indexes, result) in self.jobs.items()
            if all(0 <= index < len(self.contents) for index in indexes)
        }

    def merge(self, new: _Entry) -> _Entry | None:
        """Return `new` extended with this entry's jobs, or None if it would add nothing."""
        stored = self.unpack()
        if new.jobs.keys() <= stored.keys():
            return None
        return self.pack(new.stage, new.unpack() | dict(islice(stored.items(), _MAX_RETAINED_JOBS)))


class _MissCachingStore:
    """Answers the read that precedes a write from the miss that caused it, to save a request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._missed_keys: set[bytes] = set()

    def get[Value](self, key: bytes, type: type[Value]) -> Value | None:
        if key in self._missed_keys:
            self._missed_keys.discard(key)
            return None
        if (value := self._store.get(key, type)) is None:
            self._missed_keys.add(key)
        return value

    def put(self, key: bytes, value: object) -> None:
        self._missed_keys.discard(key)
        self._store.put(key, value)


class ActionCache:
    """Any thread may call its methods."""

    def __init__(self, store: Store) -> None:
        self._index = IncludeIndex(_MissCachingStore(store), _Entry)

    def find(self, task: Task, files: FileStateCache) -> Result | None:
        key = compute_key(task.front_end, task.request, files.digest(task.request.path))
        if not (hit := self._index.find(key, files.digest)):
            return None
        inputs, entry = hit
        stored, job_results = entry.unpack(), []
        for job in task.jobs:
            job_result = stored.get(compute_key(job.backend_options))
            if not job_result or len(job_result.outputs or ()) != len(job.paths):
                return None
            job_results.append(job_result)
        return Result(inputs, entry.stage, job_results)

    def add(self, task: Task, result: Result, files: FileStateCache) -> None:
        key = compute_key(task.front_end, task.request, result.inputs[task.request.path])
        job_results = {
            compute_key(job.backend_options): job_result
            for job, job_result in zip(task.jobs, result.job_results, strict=True)
            if job_result.outputs and None not in job_result.outputs
        }
        entry = _Entry.pack(result.stage, job_results)
        self._index.add(key, result.inputs, entry, files.digest, _Entry.merge)
