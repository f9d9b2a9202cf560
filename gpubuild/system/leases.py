"""Linux file leases, which show whether any process has a file open for writing."""

import errno
import os
import signal
import sys

from gpubuild.system.files import compute_digest
from gpubuild.system.mounts import get_network_devices


def is_write_complete(path: str, expected_digest: str | None, max_size: int) -> bool | None:
    """Return True if `path` has `expected_digest` while no process has it open for writing.

    Return None if that cannot be determined, or if the file is larger than `max_size` bytes.
    """
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            # A network file system refuses a lease as if there were a writer.
            if status.st_dev in get_network_devices() or status.st_size > max_size:
                return None
            # A writer that breaks the lease raises a signal; SIGURG is ignored by default.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            data = file.read()
    except OSError as error:
        return False if error.errno == errno.EAGAIN else None  # only the owner gets a lease
    return compute_digest(data) == expected_digest
