"""The client side of GNU Make's jobserver protocol: a pipe of tokens, or a Windows semaphore."""

import contextlib
import os
import select
import stat
import sys

if sys.platform == "win32":
    from gpubuild.system.windows import SemaphoreJobserver as Jobserver
else:

    class Jobserver:
        """`address` is `--jobserver-auth`'s value. A bad one raises OSError or ValueError."""

        def __init__(self, address: str) -> None:
            read_path, write_path = _get_paths(address)
            if not all(stat.S_ISFIFO(os.stat(path).st_mode) for path in (read_path, write_path)):
                raise ValueError(address)
            # Reopened, because other clients may not expect their descriptor to be non-blocking.
            self._reader = os.open(read_path, os.O_RDONLY | os.O_NONBLOCK)
            self._writer = os.open(write_path, os.O_WRONLY)
            self._tokens = b""

        def acquire(self, total: int) -> int:
            """Try to hold `total` tokens, without blocking. Return the number that are held."""
            # On macOS, /dev/fd duplicates the descriptor and ignores O_NONBLOCK.
            if total > len(self._tokens) and select.select([self._reader], [], [], 0)[0]:
                with contextlib.suppress(OSError):  # another client was first
                    self._tokens += os.read(self._reader, total - len(self._tokens))
            return len(self._tokens)

        def close(self) -> None:
            """Release all tokens."""
            with contextlib.suppress(OSError):
                os.write(self._writer, self._tokens)
            os.close(self._reader)
            os.close(self._writer)


__all__ = ["Jobserver"]


def _get_paths(address: str) -> tuple[str, str]:
    if address.startswith("fifo:"):
        path = address.removeprefix("fifo:").replace("\\ ", " ")
        return path, path
    # Make closes the descriptors for a recipe without `+`, and their numbers may have been reused.
    reader, writer = map(int, address.split(","))
    if min(reader, writer) < 3 or not all(map(os.get_inheritable, (reader, writer))):
        raise ValueError(address)
    return f"/dev/fd/{reader}", f"/dev/fd/{writer}"
