"""Summarizes a finished build cycle for the no-op cache and for depfiles."""

from gpubuild.cache.file_state import FileState
from gpubuild.engine.scheduler import BUNDLES_KEY, Scheduler


def collect_file_states(scheduler: Scheduler) -> tuple[dict[str, FileState], bool]:
    """Return the state of every file that the cycle used or wrote.

    The second result is True if another cycle would end in the same way while those are unchanged.
    """
    records = list(scheduler.jobs.iter_planned_records())
    is_repeatable = (
        all(record.repeatable for record in records)
        and not scheduler.unfinished
        and not scheduler.diagnostics.get_failure_count(BUNDLES_KEY)
    )
    digests = scheduler.outputs.manifest.get_expected_digests()
    for inputs in scheduler.unselected_inputs, *(record.inputs for record in records):
        for name, digest in inputs.items():
            is_repeatable &= digests.setdefault(name, digest) == digest
    seen = scheduler.jobs.files.seen | scheduler.outputs.files.seen
    states: dict[str, FileState] = {
        name: state if (state := seen.get(name)) and state[1] == digest else (None, digest)
        for name, digest in digests.items()
    }
    for project_states in scheduler.project.get_file_states():
        for name, state in project_states.items():
            is_repeatable &= states.setdefault(name, state)[1] == state[1]
    return states, is_repeatable
