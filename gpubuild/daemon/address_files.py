"""Writes the files through which clients find a server."""

import contextlib
import json
import os
from collections.abc import Callable

from gpubuild.daemon.discovery import (
    MAX_ADDRESS_BYTES,
    Address,
    get_address_directory,
    get_file_prefix,
    parse_address,
)
from gpubuild.engine.guarded_files import remove_guarded, write_generated_file
from gpubuild.errors import FatalError
from gpubuild.system.files import compute_digest


class AddressFiles:
    """One file is in the cache directory. `--address-file` adds a copy."""

    def __init__(self, get_address: Callable[[], Address]) -> None:
        self._get_address = get_address
        address = get_address()
        name = f"{get_file_prefix(address['root'])}{address['pid']}-{address['port']}.json"
        self.default_path = os.path.join(get_address_directory(), name)
        self._paths: list[str] = []

    def publish(self, path: str) -> None:
        self._write(path)
        self._paths.append(path)

    def renew(self) -> None:
        """Restore the files, which may have been deleted with the cache or a build directory."""
        for path in self._paths:
            with contextlib.suppress(OSError, FatalError):
                has_directory = path == self.default_path or os.path.isdir(os.path.dirname(path))
                if has_directory and not self.is_current(path):
                    self._write(path)

    def withdraw(self) -> None:
        for path in self._paths:
            with contextlib.suppress(OSError):
                remove_guarded(os.path.realpath(path), compute_digest(self._encode_address()))

    def is_current(self, path: str) -> bool:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(MAX_ADDRESS_BYTES) == self._encode_address()
        return False

    def _encode_address(self) -> bytes:
        return json.dumps(self._get_address()).encode() + b"\n"

    def _write(self, path: str) -> None:
        if is_default := path == self.default_path:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        write_generated_file(
            path,
            self._encode_address(),
            is_generated=lambda content: is_default or parse_address(content) is not None,
            is_private=True,
        )
