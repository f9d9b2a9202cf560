"""Changes the working directory of a process that may have outlived its own."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def change_directory(path: str) -> Iterator[None]:
    """Like `contextlib.chdir`, but the previous directory may be deleted before or meanwhile."""
    previous = None
    with contextlib.suppress(OSError):
        previous = os.getcwd()
    os.chdir(path)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.chdir(previous or path)
