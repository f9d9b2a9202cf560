"""The number of workers that may be busy, under `-j` and a parent Make, Ninja or Cargo."""

import contextlib
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.system.jobserver import Jobserver


class ConcurrencyLimit:
    """Each worker except the first needs a token from the jobserver in `make_flags`, if any.

    If that jobserver is inaccessible, the `-j` in `make_flags` lowers `max_count` instead.
    """

    def __init__(self, max_count: int, make_flags: str = "") -> None:
        words = re.split(r"(?<!\\) +", make_flags.partition(" -- ")[0]) if make_flags else []
        self._jobserver = _connect_jobserver(words)
        self.max_count = max_count
        if not self._jobserver:
            counts = [int(word[2:]) for word in words if re.fullmatch(r"-j[1-9][0-9]{0,8}", word)]
            self.max_count = min([max_count, *counts[-1:]])

    def acquire(self, count: int) -> int:
        """Request `count` workers without blocking, and return how many are allowed."""
        count = min(count, self.max_count)
        return min(count, 1 + self._jobserver.acquire(count - 1)) if self._jobserver else count

    def close(self) -> None:
        if self._jobserver:
            self._jobserver.close()
            self._jobserver = None


def _connect_jobserver(words: list[str]) -> Jobserver | None:
    for word in reversed(words):
        if match := re.fullmatch(r"--jobserver-(?:auth|fds)=(.*)", word):
            from gpubuild.system.jobserver import Jobserver

            with contextlib.suppress(OSError, ValueError, OverflowError):
                return Jobserver(match[1])
            break
    return None
