"""The jobs that are waiting or running, and the order in which the executor receives them."""

from collections.abc import Callable, Collection, Iterable

from gpubuild.executor.protocol import Executor
from gpubuild.pipeline.task import Job, Task, group_tasks

type PendingJobs = dict[str, tuple[Job, str]]
"""By job ID, a job and the reason to run it."""


class TaskQueue:
    """Prioritized jobs run first, and alone: on few cores, other work would slow them down."""

    def __init__(self, executor: Executor, order_tasks: Callable[[list[Task]], list[Task]]) -> None:
        self._executor, self._order_tasks = executor, order_tasks
        self.pending: dict[str, PendingJobs] = {}  # by source
        self.priority_paths: frozenset[str] = frozenset()
        self.urgent_paths: dict[str, str] = {}  # of the pending prioritized jobs, to their sources
        self.done_count = self.pending_count = 0  # jobs in this build cycle
        self._unsubmitted: dict[str, list[Job]] = {}  # by source
        self._saved_sources: set[str] = set()

    def add(self, source: str, jobs: PendingJobs, is_saved: bool) -> None:
        """Queue `jobs` for the next `submit`. `is_saved` means that `source` itself changed."""
        self.pending[source] = jobs
        self.pending_count += len(jobs)
        self._unsubmitted[source] = [job for job, _ in jobs.values()]
        if is_saved:
            self._saved_sources.add(source)

    def submit(self) -> None:
        """Submit the new prioritized jobs, or all other jobs if no prioritized job is pending."""
        urgent_jobs: list[Job] = []
        for source, jobs in self._unsubmitted.items() if self.priority_paths else ():
            urgent_jobs += filter(self._is_prioritized, jobs)
            self._unsubmitted[source] = [job for job in jobs if not self._is_prioritized(job)]
        self.urgent_paths |= {path: job.request.path for job in urgent_jobs for path in job.paths}
        self._submit_jobs(urgent_jobs)
        self.submit_remaining()

    def submit_remaining(self) -> None:
        """Submit the jobs without priority, unless a prioritized job is pending."""
        if self._unsubmitted and not self.urgent_paths:
            self._submit_jobs([job for jobs in self._unsubmitted.values() for job in jobs])
            self._unsubmitted, self._saved_sources = {}, set()

    def _submit_jobs(self, jobs: list[Job]) -> None:
        for is_saved in False, True:  # the newest batch runs first: that of the saved files
            batch = [job for job in jobs if (job.request.path in self._saved_sources) == is_saved]
            if batch:
                self._executor.submit(self._order_tasks(group_tasks(batch)))

    def _is_prioritized(self, job: Job) -> bool:
        return not self.priority_paths.isdisjoint(job.paths)

    def set_priority_paths(self, paths: Iterable[str]) -> set[str]:
        """Return the sources that have a pending job which was queued without its new priority."""
        self.priority_paths = frozenset(paths)
        return {
            source
            for source, jobs in self.pending.items()
            for job, _ in jobs.values()
            if self._is_prioritized(job) and job.id not in self.urgent_paths
        }

    def retry(self, task: Task) -> None:
        self._executor.submit([task])

    def complete(self, job: Job) -> str:
        """Remove `job`, and return the reason for which it ran."""
        source = job.request.path
        _, reason = self.pending[source].pop(job.id)
        if not self.pending[source]:
            del self.pending[source]
        self.done_count, self.pending_count = self.done_count + 1, self.pending_count - 1
        for path in job.paths:
            self.urgent_paths.pop(path, None)
        return reason

    def cancel(self, sources: Collection[str]) -> None:
        if cancelled := {source for source in sources if source in self.pending}:
            self._executor.cancel(cancelled)
            for source in cancelled:
                self.pending_count -= len(self.pending.pop(source))
                self._unsubmitted.pop(source, None)
            self.urgent_paths = {p: s for p, s in self.urgent_paths.items() if s not in cancelled}
