"""`BuildSession`: the loop behind `build`, `watch`, the daemon and the build server."""

import gc
import os
import queue
import time
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import partial
from typing import NoReturn

from gpubuild.cache.file_state import FileState
from gpubuild.config.invocation import Invocation
from gpubuild.diagnostics import Diagnostic
from gpubuild.engine.changes import ChangeSet, ChangeSource
from gpubuild.engine.event_bus import EventBus
from gpubuild.engine.idle_tasks import IDLE_INTERVAL, IdleTasks
from gpubuild.engine.noop_cache import NoopCache
from gpubuild.engine.noop_summary import collect_file_states
from gpubuild.engine.project import Project
from gpubuild.engine.project_reloader import ProjectReloader, RestartRequiredError
from gpubuild.engine.scheduler import Scheduler
from gpubuild.errors import FatalError, get_exit_status
from gpubuild.events import (
    DiagnosticEvent,
    Event,
    IdleEvent,
    Listener,
    create_error_event,
    create_idle_event,
)
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import Executor
from gpubuild.pipeline.task import Result, Task

_SCAN_LIFETIME = 0.25  # seconds for which a stat of every output counts as current


class SessionState(Enum):
    STARTING = auto()  # the first build cycle is not scheduled yet
    IDLE = auto()
    BUILDING = auto()
    AWAITING_SAVE = auto()  # no job is pending, but the cycle waits for a save or a deletion
    ABORTED = auto()  # an error ended the cycle; a relevant change or a request starts another
    ROOT_MISSING = auto()


class BuildSession:
    """Consumes `ChangeSet`s and build requests, and emits events to `listeners`.

    With a watching `ChangeSource` it builds after each save; otherwise it builds only on request.
    Everything runs in the thread that calls `step`. Other threads use `call_soon`.
    """

    def __init__(
        self,
        invocation: Invocation,
        executor: Executor,
        listeners: Iterable[Listener] = (),
        changes: ChangeSource | None = None,
        hints: dict[str, FileState] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.executor, self._changes, self._clock = executor, changes or ChangeSource(), clock
        self.bus = EventBus(listeners)
        self.reloader = ProjectReloader(invocation, executor, self._changes, hints or {})
        self.scheduler = Scheduler(self.project, executor, self.bus, self._changes)
        self.idle_tasks = IdleTasks(self.reloader, executor, clock)
        self.state, self.cycle_start_time = SessionState.STARTING, clock()
        self.task_observer: Callable[[Task, Result | WorkerFailure], None] | None = None
        self.fails_fast = False
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._build_callbacks: list[Callable[[], None]] = []
        self._changed: set[str] = set()
        self._postponed: set[str] = set()  # deletions that may be part of deleting the project
        self._needs_schedule = self.is_watching  # even if no name has changed
        self._cycle_error: FatalError | OSError | None = None
        self._poll_timeout, self._scan_time = 0.0, -_SCAN_LIFETIME

    @property
    def project(self) -> Project:
        return self.reloader.project

    @property
    def is_watching(self) -> bool:
        return self._changes.is_watching

    @property
    def is_idle(self) -> bool:
        return not self.bus.is_cycle_open and self.state is not SessionState.STARTING

    def get_errors(self) -> list[FatalError | OSError]:
        """Return the current errors that belong to no job."""
        return [error for error in (self.reloader.error, self._cycle_error) if error]

    def _get_error_events(self) -> list[DiagnosticEvent]:
        return [create_error_event(error) for error in self.get_errors()]

    def get_diagnostics(self, with_notices: bool = True) -> list[DiagnosticEvent]:
        """Return every current diagnostic, whichever build cycle produced it."""
        events = self._get_error_events() + self.scheduler.diagnostics.get_events()
        notices = self.bus.notices if with_notices else []
        return events + [notice for notice in notices if notice not in events]

    def get_idle_event(self, compiled: int = 0, written: int = 0) -> IdleEvent:
        failed = self.scheduler.diagnostics.get_failure_count()
        return create_idle_event(compiled, written, failed, has_error=bool(self.get_errors()))

    def get_exit_status(self) -> int:
        statuses = map(get_exit_status, self.get_errors())
        return next(statuses, int(not self.get_idle_event()["ok"]))

    def are_outputs_current(self, paths: frozenset[str]) -> bool:
        """Return True if each of the prioritized `paths` that is an output is up to date."""
        return not self.get_errors() and self.scheduler.are_outputs_current(paths)

    # Requests

    def call_soon(self, callback: Callable[[], None]) -> None:
        """Run `callback` in the session's thread. Any thread may call this."""
        self._calls.put(callback)
        self.executor.wake()

    def request_build(
        self, callback: Callable[[], None], invocation: Invocation | None = None
    ) -> None:
        """Run `callback` once every change so far is built, even one that raised no file event.

        A new `invocation` replaces the session's.
        """
        reloader = self.reloader
        if invocation and invocation != reloader.invocation:
            reloader.invocation, reloader.needs_reload = invocation, True
        self._changes.flush()
        self._changed |= reloader.find_changed() | self.scheduler.find_outdated_sources()
        reloader.needs_reload |= bool(reloader.error)
        self._build_callbacks.append(callback)
        self._needs_schedule, self._poll_timeout, self._scan_time = True, 0, self._clock()

    def build(self) -> int:
        """Run one complete build cycle, and return the exit status."""
        if self.state is SessionState.STARTING:  # the project has only just been read
            self._build_callbacks.append(lambda: None)
            self._needs_schedule, self._scan_time = True, self._clock()
        else:
            self.request_build(lambda: None)
        while self._build_callbacks:
            self.step()
        return self.get_exit_status()

    def cancel_build(self) -> None:
        """End the current build cycle early, because its caller has exited."""
        self._run_guarded(self.scheduler.outputs.release)
        self._abort_cycle(FatalError("", "the build was interrupted"))

    def prioritize(self, paths: Iterable[str]) -> None:
        """Build the outputs `paths` ahead of all others, starting with the current cycle."""
        self._changed |= self.scheduler.queue.set_priority_paths(paths)

    def save_noop_cache(self) -> dict[str, FileState]:
        """Record the finished cycle for later processes, and return the states of its files."""
        states, is_repeatable = collect_file_states(self.scheduler)
        events: list[Event] = [*self.scheduler.diagnostics.get_events(), self.get_idle_event()]
        is_repeatable &= self.state is SessionState.IDLE and not self.get_errors()
        cache = NoopCache(self.project.invocation)
        cache.shared_inputs = self.scheduler.jobs.find_shared_inputs()
        cache.save(self.project.config.out, states, events if is_repeatable else [])
        return states

    def close(self) -> None:
        """Save the manifest and the build log, also in the middle of a cycle."""
        if os.path.isdir(self.project.invocation.root):
            self._run_guarded(self.scheduler.outputs.release)
        self.scheduler.jobs.save()

    # The loop

    def run(self) -> NoReturn:
        if self.is_watching:
            self.idle_tasks.warm_up()
        while True:
            self.step()

    def step(self) -> None:
        """Wait for one task, change or call, and advance the build cycle."""
        if completion := self.executor.poll(self._poll_timeout):
            if self.task_observer:
                self.task_observer(*completion)
            self._run_guarded(partial(self.scheduler.accept, *completion))
        # A client's first state must include the manifest, which the first `_schedule` reads.
        is_starting = self.state is SessionState.STARTING and self.is_watching
        while not (is_starting or self._calls.empty()):
            self._calls.get()()
        changes = self._changes.take_changes()
        self._add_changes(changes)
        if not changes.is_root_unstable:
            if self._changed or self._needs_schedule:
                self._run_guarded(self._schedule)
            if self.fails_fast and self.scheduler.has_failed_job:
                self._run_guarded(self.scheduler.cancel_pending_jobs)
            if not self.scheduler.queue.pending:
                self._run_guarded(self._finish_cycle)
        is_due = (self._changed or self._needs_schedule) and not changes.is_root_unstable
        self._poll_timeout = 0 if is_due else min(changes.timeout, IDLE_INTERVAL)

    def _add_changes(self, changes: ChangeSet) -> None:
        self._changed |= changes.names
        self.reloader.needs_reload |= changes.needs_reload
        is_awaiting_save = bool(self.scheduler.awaiting_save) or self.reloader.is_awaiting_save
        self._needs_schedule |= changes.needs_reload or (changes.has_events and is_awaiting_save)
        if changes.is_root_replaced:
            self.scheduler.abort()
            self._needs_schedule = True

    def _run_guarded(self, action: Callable[[], None]) -> None:
        """An error such as a full disk ends the cycle, but not the session."""
        try:
            action()
        except RestartRequiredError:
            raise
        except (FatalError, OSError) as error:
            self._abort_cycle(error.with_traceback(None))

    def _abort_cycle(self, error: FatalError | OSError | None) -> None:
        self._cycle_error = error
        if self.state is not SessionState.ROOT_MISSING:
            self.state = SessionState.ABORTED
        self.scheduler.abort()
        self._end_cycle()
        self._run_build_callbacks()

    def _schedule(self) -> None:
        changed, self._changed, self._needs_schedule = self._changed, set(), False
        reloader, root, old_state = self.reloader, self.reloader.invocation.root, self.state
        if self.is_idle:
            self.cycle_start_time = self._clock()
        if not os.path.isdir(root):
            self.state = SessionState.ROOT_MISSING
            if old_state is not self.state:
                raise FatalError(root, "the project directory was deleted")
            return None
        if self._may_be_project_deletion(changed):
            self._postponed |= changed
            return None
        changed, self._postponed = changed | self._postponed, set()
        old_errors = self._get_error_events()
        if old_state is SessionState.ROOT_MISSING:
            self.state, reloader.needs_reload = SessionState.ABORTED, True
        affected, has_setup_changed = self._update_project(changed)
        if reloader.error and not self.is_watching:  # only a watcher keeps the last valid project
            return self._abort_cycle(None)
        if is_reloaded := self.project is not self.scheduler.project:
            self._adopt_project()
        is_retry = is_reloaded or self._build_callbacks or self.scheduler.is_affected_by(affected)
        if self.state is SessionState.ABORTED and not is_retry:
            return None
        self.state, self._cycle_error = SessionState.BUILDING, None
        if has_setup_changed or old_errors != self._get_error_events():
            self.bus.begin_cycle()
        is_first = old_state is SessionState.STARTING
        reports_all = is_first or (is_reloaded and has_setup_changed)
        self.scheduler.schedule(affected, reports_all)
        if self.is_watching and (is_reloaded or is_first):
            sources = [*self.scheduler.jobs.dependents, *self.project.plan.jobs]
            self._changes.retain([*reloader.get_input_names(), *sources])
        return None

    def _update_project(self, changed: set[str]) -> tuple[set[str], bool]:
        hints = self.scheduler.jobs.files.seen
        affected, has_setup_changed = self.reloader.update(changed, hints)
        may_have_lost_source = self.is_watching or not affected <= self.project.plan.jobs.keys()
        if self._build_callbacks and may_have_lost_source:
            self.reloader.check_groups()
            affected |= self.reloader.update(set(), hints)[0]
        return affected, has_setup_changed

    def _may_be_project_deletion(self, changed: set[str]) -> bool:
        """If files only disappear and the manifest is gone, writing outputs could fail `rm -r`."""
        if not changed or self._build_callbacks or self.state is not SessionState.IDLE:
            return False
        paths = (os.path.join(self.reloader.invocation.root, name) for name in changed)
        return not any(map(os.path.lexists, [self.scheduler.outputs.manifest.path, *paths]))

    def _adopt_project(self) -> None:
        project, old = self.project, self.scheduler
        if (project.config.out, project.invocation) == (old.outputs.path, old.project.invocation):
            old.set_project(project)
        else:
            old.outputs.release()
            old.abort()
            old.jobs.save()
            self.scheduler = Scheduler(project, self.executor, self.bus, self._changes)
            self.scheduler.checks_interfaces = old.checks_interfaces
            self.bus.begin_cycle()
        gc.collect()  # the old project is one large reference cycle

    def _finish_cycle(self) -> None:
        """No job is pending. End the cycle, unless the rest of a save is still to come."""
        scheduler, root = self.scheduler, self.reloader.invocation.root
        is_writable = scheduler.outputs.is_locked and os.path.isdir(root)
        is_scan_expired = self._clock() - self._scan_time >= _SCAN_LIFETIME
        if is_writable and not scheduler.finalize(verifies_outputs=is_scan_expired):
            return
        is_awaiting_save = scheduler.awaiting_save or self.reloader.is_awaiting_save
        is_active = self.state in (SessionState.BUILDING, SessionState.AWAITING_SAVE)
        if is_awaiting_save or self._changes.has_pending_deletions():
            self.state = SessionState.AWAITING_SAVE if is_active else self.state
            return
        self.state = SessionState.IDLE if is_active else self.state
        if warning := self._changes.get_warning():
            diagnostics = [Diagnostic("warning", warning)]
            scheduler.diagnostics.set_diagnostics("<watcher>", diagnostics, only_new=True)
        if self.bus.is_cycle_open:
            self._end_cycle()
        self._run_build_callbacks()
        is_root_present = self.state is not SessionState.ROOT_MISSING
        if self.idle_tasks.run(scheduler, is_root_present) and self.is_watching:
            self._changed |= self.idle_tasks.find_missed_changes(scheduler)
            self._needs_schedule |= self.reloader.needs_reload

    def _end_cycle(self) -> None:
        self.scheduler.end_cycle()
        self.bus.end_cycle(self.scheduler.diagnostics.get_failure_count(), self._get_error_events())
        self.idle_tasks.postpone()

    def _run_build_callbacks(self) -> None:
        callbacks, self._build_callbacks = self._build_callbacks, []
        self._scan_time = -_SCAN_LIFETIME
        if callbacks:
            self.scheduler.jobs.save()  # `explain` may run next
            self.idle_tasks.postpone()
        for callback in callbacks:
            callback()
