"""The write path for files outside the cache. It never replaces a file that gpubuild did not write.

The manifest identifies gpubuild's files in the output directory. Any other file is identified by
its content: the caller recognizes the format, or the state directory holds the file's digest.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable

from gpubuild.config.environment import get_state_directory
from gpubuild.errors import ConfigError
from gpubuild.system.files import compute_digest, delete_file, get_temporary_path, write_atomically

type ContentTest = Callable[[bytes], bool]


class ForeignFileError(ConfigError):
    """A destination path holds a file that gpubuild did not write."""

    def __init__(self, path: str) -> None:
        message = "refusing to replace a file that gpubuild did not write"
        super().__init__(path, f"{message}; remove it, or choose another path")


def check_replaceable(path: str, is_generated: ContentTest | None = None) -> None:
    """Raise `ForeignFileError` unless `path` is absent, empty, or a file that gpubuild wrote.

    `is_generated` receives the existing content, and returns True if it is in gpubuild's format.
    """
    try:
        is_regular = stat.S_ISREG(os.lstat(path).st_mode)
    except FileNotFoundError, NotADirectoryError:
        return
    if is_regular:
        with open(path, "rb") as file:
            content = file.read()
        if not content or (is_generated and is_generated(content)) or _is_registered(path, content):
            return
    raise ForeignFileError(path)


def write_guarded(path: str, data: bytes, is_generated: ContentTest | None = None) -> None:
    """Replace `path` with `data` atomically, if `check_replaceable` permits it."""
    check_replaceable(path, is_generated)
    write_atomically(path, data)


def write_generated_file(
    path: str,
    data: bytes,
    is_generated: ContentTest | None = None,
    inputs: Iterable[str] = (),
    is_private: bool = False,
) -> None:
    """Write `data` to a `path` that a command-line option names.

    A symbolic link is followed. A character device or a pipe receives the data, and stays. A file
    in `inputs` is never replaced. With `is_private`, only the owner can read the new file.
    """
    if _is_stream(path) and not is_private:
        return _write_stream(path, data)
    real_path = os.path.realpath(path)
    if real_path in map(os.path.realpath, inputs):
        raise ConfigError(path, "refusing to replace an input file; choose another path")
    try:
        check_replaceable(
            real_path, lambda old: old == data or bool(is_generated and is_generated(old))
        )
    except ForeignFileError:
        raise ForeignFileError(path) from None
    if is_private:
        _create_private_temporary(real_path)
    write_atomically(real_path, data)
    return None if is_private else register_file(real_path, compute_digest(data))


def remove_guarded(path: str, digest: str) -> bool:
    """Delete `path` if it is a regular file whose content has `digest`. Return True if it was."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return False
        with open(path, "rb") as file:
            if compute_digest(file.read()) != digest:
                return False
        delete_file(path)
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def register_file(path: str, digest: str) -> None:
    """Permit a later write to replace `path` while its content has `digest`."""
    with contextlib.suppress(OSError):
        write_atomically(_get_registration_path(path), digest.encode())


def _is_registered(path: str, content: bytes) -> bool:
    with contextlib.suppress(OSError), open(_get_registration_path(path), "rb") as file:
        return file.read() == compute_digest(content).encode()
    return False


def _get_registration_path(path: str) -> str:
    name = compute_digest(os.fsencode(os.path.realpath(path)))[:32]
    return os.path.join(get_state_directory(), name + ".digest")


def _is_stream(path: str) -> bool:
    with contextlib.suppress(OSError):
        return stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFCHR, stat.S_IFIFO)
    return False


def _write_stream(path: str, data: bytes) -> None:
    # A blocking open of a pipe with no reader would never return.
    non_blocking = getattr(os, "O_NONBLOCK", 0)
    with open(os.open(path, os.O_WRONLY | non_blocking), "wb") as stream:
        if non_blocking:
            os.set_blocking(stream.fileno(), True)
        stream.write(data)


def _create_private_temporary(path: str) -> None:
    """`write_atomically` keeps the permissions of an existing temporary file."""
    temporary_path = get_temporary_path(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary_path)
    os.close(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
