"""Measures a whole project once, for `gpubuild stats` and `gpubuild report`."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from gpubuild.cache.file_state import FileState, FileStateCache
from gpubuild.engine.project import Project
from gpubuild.executor.protocol import Executor
from gpubuild.stats.collector import Collector, Outcome, create_subjects
from gpubuild.stats.driver_pool import DriverPool


class ProjectStatistics(NamedTuple):
    outcomes: list[Outcome]
    driver_errors: list[str]
    file_states: dict[str, FileState] | None
    """While these files are unchanged, so are the outcomes. None if that is not guaranteed."""


def measure_project(
    project: Project,
    executor: Executor,
    report_progress: Callable[[int, int], None],
    device: str | None = None,
    disassemble: bool = False,
) -> ProjectStatistics:
    subjects = create_subjects(project, project.plan.jobs, device)
    pool = DriverPool(project.plugin_manager.plugin_set, executor.max_workers)
    with contextlib.closing(pool):
        collector = Collector(executor, pool, report_progress)
        outcomes = collector.collect(subjects, disassemble)
        errors = collector.list_driver_errors(subjects)
    # No file identifies an installed GPU, or what a third-party provider reads.
    providers = project.plugin_manager.statistics_providers.values()
    is_repeatable = collector.is_repeatable and not errors and device is None
    is_repeatable &= not any(map(project.plugin_manager.is_third_party, providers))
    states = _collect_file_states(project, collector) if is_repeatable else None
    return ProjectStatistics(outcomes, errors, states)


def _collect_file_states(project: Project, collector: Collector) -> dict[str, FileState] | None:
    """Return None if a file changed during the run."""
    files = FileStateCache(project.invocation.root, project.config.out)
    if any(files.digest(name) != digest for name, digest in collector.inputs.items()):
        return None
    for states in project.get_file_states():
        if any(files.seen.setdefault(name, state)[1] != state[1] for name, state in states.items()):
            return None
    return files.seen
