"""Applies the FILE arguments and `--permutation`, which narrow one run to some of the jobs."""

import os
from collections.abc import Iterable, Mapping

from gpubuild.config.invocation import Invocation
from gpubuild.errors import ConfigError, describe_unknown
from gpubuild.pipeline.task import Job
from gpubuild.plan.planner import Plan


class JobFilter:
    """A directory selects the sources below it. A repeated axis selects any of its values."""

    def __init__(self, invocation: Invocation) -> None:
        self._root, self._files = invocation.root, set(invocation.files)
        self._directories = tuple("" if name == "." else name + "/" for name in self._files)
        self._values: dict[str, set[str]] = {}
        for axis, value in invocation.permutation:
            self._values.setdefault(axis, set()).add(value)

    def matches(self, source: str, permutation: Mapping[str, str]) -> bool:
        is_selected = (
            not self._files or source in self._files or source.startswith(self._directories)
        )
        return is_selected and all(permutation.get(a) in v for a, v in self._values.items())

    def select_jobs(self, jobs: Iterable[Job]) -> list[Job]:
        return [job for job in jobs if self.matches(job.request.path, job.permutation)]

    def validate(self, plan: Plan) -> None:
        """Raise `ConfigError` if a file, an axis or a value selects no job of `plan`."""
        for name in sorted(self._files - plan.jobs.keys()):
            if not os.path.isdir(os.path.join(self._root, name)):
                reason = "a header, excluded, or matched by no group's `files`"
                raise ConfigError(name, f"the file is not a shader of this project: it is {reason}")
        axes: dict[str, set[str]] = {}
        for axis, values in (item for group in plan.config.groups for item in group.axes.items()):
            axes.setdefault(axis, set()).update(values)
        for axis, selected in self._values.items():
            if axis not in axes:
                raise ConfigError("", "--permutation: " + describe_unknown("axis", axis, axes))
            for value in sorted(selected - axes[axis]):
                message = describe_unknown(f"{axis} value", value, axes[axis])
                raise ConfigError("", f"--permutation: {message}")
        if (self._files or self._values) and not any(map(self.select_jobs, plan.jobs.values())):
            raise ConfigError("", "no job matches the FILE arguments and --permutation")
