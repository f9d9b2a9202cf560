"""Child processes that are terminated with their descendants, and never outlive their parent."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import IO, Any

if sys.platform == "win32":
    from gpubuild.system.windows import ProcessGroup
else:
    from gpubuild.system.posix import ProcessGroup


class ProcessTree(subprocess.Popen[bytes]):
    """A `Popen` in its own process group, so that Ctrl-C reaches only the parent.

    `kill` includes the descendants, and so does the exit of the parent on Linux and Windows.
    Call `close` when the process is no longer needed.
    """

    def __init__(self, command: str | Sequence[str], **options: Any) -> None:
        self._group_lock = threading.Lock()
        self._group: ProcessGroup | None = ProcessGroup()
        try:
            super().__init__(
                command,
                pass_fds=self._group.inherited_descriptors,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                **options,
            )
        except BaseException:
            self._group.close()
            raise
        self._group.attach(self.pid)

    def kill(self) -> None:
        with self._group_lock:
            if self._group and self.returncode is None:  # afterward, its ID may be reused
                self._group.kill()
        super().kill()

    def close(self) -> None:
        """Kill whatever remains of the tree, and wait for the process."""
        self.kill()
        self.wait()
        self._close_group(kills_remaining=True)

    def detach(self) -> None:
        """Use instead of `close` after the process exits, to keep its background processes."""
        self._close_group(kills_remaining=False)

    def _close_group(self, kills_remaining: bool) -> None:
        with self._group_lock:
            if self._group:
                if not kills_remaining:
                    self._group.set_kill_on_close(False)
                self._group.close()
                self._group = None

    def describe_exit(self) -> str:
        """Return the name of the fatal signal, or the exit status."""
        status = self.returncode or 0
        return (status < 0 and signal.strsignal(-status)) or f"exit status {status}"

    def was_interrupted(self) -> bool:
        """Return True if it was killed or stopped externally, or a mapped file was truncated."""
        if sys.platform == "win32":
            return False
        if self.returncode is None:
            with contextlib.suppress(ChildProcessError):
                return bool(os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT))
        return self.returncode in (-signal.SIGKILL, -signal.SIGBUS)


def start_detached(
    command: Sequence[str], log_file: IO[bytes] | int, **options: Any
) -> subprocess.Popen[bytes]:
    """Start a process that outlives this one and its terminal, with `log_file` as its stderr."""
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=log_file,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        **options,
    )


def get_module_command(module: str) -> list[str]:
    """Return the command that calls `module.main`. -P keeps the working directory off sys.path."""
    return [sys.executable, "-P", "-c", f"from {module} import main; main()"]


def open_parent_channels() -> tuple[io.BufferedReader, io.BufferedWriter]:
    """In a child: detach stdin and stdout, so that a plugin or a driver cannot corrupt them."""
    channels = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return channels
