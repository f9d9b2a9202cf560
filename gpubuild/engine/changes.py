"""The interface between a `BuildSession` and the source of its file changes.

A name is as in `FileStateCache`: relative to the project root or absolute, and with a trailing
slash for a directory listing.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from gpubuild.cache.file_state import FileStateCache


class ChangeSet(NamedTuple):
    """The saves that have completed since the previous `ChangeSet`."""

    names: frozenset[str] = frozenset()
    has_events: bool = False  # a save completed, though possibly not of a tracked name
    needs_reload: bool = False  # events were lost, or most tracked names are no longer in use
    is_root_replaced: bool = False  # the project root was deleted, moved or created
    is_root_unstable: bool = False  # the root may still be being copied: do not build yet
    timeout: float = math.inf  # seconds until a pending save completes


class ChangeSource:
    """Reports no changes, for a session that builds only on request. `Watcher` overrides it."""

    is_watching = False

    def take_changes(self) -> ChangeSet:
        """Return the changes since the previous call, without blocking."""
        return ChangeSet()

    def flush(self) -> None:
        """Make the next `ChangeSet` include every event so far, and all pending deletions."""

    def track(self, name: str) -> None:
        """Report every later change to `name`. It is called before `name` is read."""

    def retain(self, names: Iterable[str]) -> None:
        """Track `names` and nothing else."""

    def is_save_pending(self, name: str, digest: str | None) -> bool:
        """Return True if `name` may still be being written, so `digest` may be of partial content.

        A `ChangeSet` with `has_events` then follows.
        """
        return False

    def has_pending_deletions(self) -> bool:
        return False

    def get_warning(self) -> str | None:
        """Return a message if changes are detected by a degraded method."""
        return None


def find_mismatches(files: FileStateCache, expected: dict[str, str | None]) -> list[str]:
    """Return the names in `expected` whose files now have a different digest."""
    seen = files.seen
    for name in list(files.find_unverified(seen)):
        files.digest(name)
    return [
        name
        for name, digest in expected.items()
        if (state[1] if (state := seen.get(name)) else files.digest(name)) != digest
    ]
