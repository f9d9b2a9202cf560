"""An executor that completes tasks only when a test tells it to, with no worker process."""

import contextlib
from pathlib import Path

from gpubuild.diagnostics import Diagnostic
from gpubuild.pipeline.task import JobResult, Result
from gpubuild.system.files import compute_digest


class FakeClock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


class FakeExecutor:
    """Its compiler concatenates a source, the files that it `#include`s and the job's defines.

    A source that contains `#error` fails. With `is_automatic`, each `poll` completes a task.
    """

    max_workers = 1

    def __init__(self, is_automatic=True):
        self.is_automatic = is_automatic
        self.queue, self.completions, self.compiled = [], [], []

    def configure(self, root, plugin_set):
        self._root = Path(root)

    def submit(self, tasks, *, is_urgent=True):
        self.queue[:0] = tasks

    def cancel(self, sources):
        self.queue = [task for task in self.queue if task.request.path not in sources]
        self.completions = [c for c in self.completions if c[0].request.path not in sources]

    def run_next_task(self):
        """Read the inputs of the first queued task now. The next `poll` returns its result."""
        task = self.queue.pop(0)
        source = task.request.path
        texts = {source: (self._root / source).read_bytes()}
        for line in texts[source].decode().splitlines():
            if line.startswith("#include"):
                name = (Path(source).parent / line.split('"')[1]).as_posix()
                texts[name] = (self._root / name).read_bytes()
        output = b"".join(texts.values()) + repr(task.request.defines).encode()
        failure = JobResult(None, (Diagnostic("error", "#error", source),))
        results = [
            failure if b"#error" in output else JobResult((output,) * len(job.paths))
            for job in task.jobs
        ]
        inputs = {name: compute_digest(text) for name, text in texts.items()}
        self.compiled.append(task.jobs[0].id)
        self.completions.append((task, Result(inputs, "fragment", results, compiled=True)))

    def poll(self, timeout):
        if self.is_automatic and self.queue:
            self.run_next_task()
        return self.completions.pop(0) if self.completions else None

    def limit(self, jobs, make_flags):
        return contextlib.nullcontext()

    def _ignore(self, *arguments):
        pass

    wake = warm_up = restart = shrink = close = _ignore
