"""Delivers a session's events to its listeners, and counts them for each build cycle."""

from collections.abc import Iterable

from gpubuild.events import DiagnosticEvent, Event, Listener, create_idle_event


class EventBus:
    def __init__(self, listeners: Iterable[Listener] = ()) -> None:
        self.listeners = list(listeners)
        self.is_cycle_open = False  # an `idle` event must follow
        self.compiled_count = self._written_count = 0
        # Diagnostics of no source stay current until the following cycle ends.
        self.notices: list[DiagnosticEvent] = []
        self._expiring_count = 0

    def begin_cycle(self) -> None:
        self.is_cycle_open = True

    def emit(self, event: Event) -> None:
        """Deliver `event` as part of a build cycle, which begins if none is open."""
        self.begin_cycle()
        self._written_count += event["event"] == "output"
        self.notify(event)

    def notify(self, event: Event) -> None:
        """Deliver `event` without beginning a build cycle."""
        if event["event"] == "diagnostic" and "source" not in event:
            self.notices.append(event)
            if not self.is_cycle_open:
                self._expiring_count = len(self.notices)
        self._deliver(event)

    def end_cycle(self, failed_count: int, errors: list[DiagnosticEvent]) -> None:
        """Deliver `errors`, which belong to no job, and then `idle`."""
        counts = self.compiled_count, self._written_count, failed_count
        self.is_cycle_open, self.compiled_count, self._written_count = False, 0, 0
        del self.notices[: self._expiring_count]
        self._expiring_count = len(self.notices)
        for error in errors:
            self._deliver(error)
        self._deliver(create_idle_event(*counts, has_error=bool(errors)))

    def _deliver(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
