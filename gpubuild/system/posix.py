"""The POSIX counterpart of a Windows job object."""

import contextlib
import fcntl
import os
import signal
import sys


class ProcessGroup:
    """A child's process group. On Linux, the kernel kills it when its creator exits.

    The child inherits the read end of a pipe whose write end only the creator holds. With
    O_ASYNC, closing the write end sends the group a signal, even if the child is unresponsive.
    """

    def __init__(self) -> None:
        self._pipe = os.pipe()
        self.inherited_descriptors: tuple[int, ...] = self._pipe[:1]
        self._group_id = 0

    def attach(self, process_id: int) -> None:
        """Take control of the group that `process_id` leads."""
        self._group_id = process_id
        self.set_kill_on_close(True)

    def set_kill_on_close(self, is_enabled: bool) -> None:
        if sys.platform == "linux":
            fcntl.fcntl(self._pipe[0], fcntl.F_SETFL, os.O_ASYNC if is_enabled else 0)
            fcntl.fcntl(self._pipe[0], fcntl.F_SETSIG, signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(self._pipe[0], fcntl.F_SETOWN, -self._group_id)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._group_id, signal.SIGKILL)

    def close(self) -> None:
        for descriptor in reversed(self._pipe):
            os.close(descriptor)
