"""Time measurement that excludes the periods for which this process is suspended."""

import time
from collections.abc import Callable

POLL_INTERVAL = 0.1  # seconds
_MAX_STEP = 2.5 * POLL_INTERVAL


class Stopwatch:
    """Measures running time, provided that it is read every POLL_INTERVAL.

    A longer gap between two readings means a suspension (Ctrl-Z, a paused container, a debugger),
    and counts only as `_MAX_STEP`.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._last_reading, self._elapsed = clock, clock(), 0.0

    def get_elapsed(self) -> float:
        now = self._clock()
        self._elapsed += min(now - self._last_reading, _MAX_STEP)
        self._last_reading = now
        return self._elapsed


class Timeout(Stopwatch):
    """Expires after `seconds` of running time."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__(clock)
        self._seconds = seconds

    def get_wait_interval(self) -> float:
        """Return how long the caller may block before the next check, or 0 after expiry."""
        return max(0, min(self._seconds - self.get_elapsed(), POLL_INTERVAL))

    def has_expired(self) -> bool:
        return not self.get_wait_interval()
