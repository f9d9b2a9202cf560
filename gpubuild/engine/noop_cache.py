"""The state of every file that the last build used, so the next can detect that nothing changed.

Checking it needs no configuration, plugin or worker, and imports few modules.
"""

import marshal
import os
import sys

from gpubuild import __version__
from gpubuild.cache.file_state import FileState, FileStateCache, read_checksummed, write_checksummed
from gpubuild.config.environment import get_state_directory
from gpubuild.config.invocation import Invocation
from gpubuild.system.files import compute_digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpubuild.events import Event

_FORMAT = 2
# Before any plugin extends it, and without the script's directory, which a build server lacks.
_SEARCH_PATH = sys.path[0 if sys.flags.safe_path else 1 :]


class NoopCache:
    """`events` are what a build emits while every file in `file_states` is unchanged.

    `shared_inputs` are the files that many jobs read, so a change to one needs several workers.
    """

    def __init__(self, invocation: Invocation) -> None:
        self._root = invocation.root
        key = repr((_FORMAT, __version__, sys.version, _SEARCH_PATH, tuple(invocation)))
        name = compute_digest(key.encode())[:32] + ".snapshot"
        self._path = os.path.join(get_state_directory(), name)
        self.out = ""
        self.file_states: dict[str, FileState] = {}
        self.events: list[Event] = []
        self.shared_inputs: set[str] = set()

    def load(self) -> NoopCache:
        if data := read_checksummed(self._path):
            self.out, self.file_states, self.events, self.shared_inputs = marshal.loads(data)
        return self

    def find_first_change(self) -> str | None:
        """Return the name of a file that differs from its saved state, or None if none does."""
        if not self.events:
            return self._path
        files = FileStateCache(self._root, self.out, self.file_states)
        for name in files.find_unverified(self.file_states):
            if files.digest(name) != self.file_states[name][1]:
                return name
        if not files.seen.items() <= self.file_states.items():  # more signatures are reliable now
            self.save(self.out, self.file_states | files.seen, self.events)
        return None

    def save(self, out: str, file_states: dict[str, FileState], events: list[Event]) -> None:
        """With no `events` it never matches, and only avoids reading unchanged files again."""
        write_checksummed(self._path, marshal.dumps((out, file_states, events, self.shared_inputs)))
