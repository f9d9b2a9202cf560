"""Finds the running servers. `gpubuild build` starts here, so it imports few modules.

Each server has an address file, which only its owner can read: a JSON object with its port, its
token and what it builds. Its `kind` is "watch", "daemon" or "server", the automatic build server.
"""

import os
import sys
import zlib

from gpubuild import __version__
from gpubuild.system.host import get_user_cache_directory, get_user_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

type Address = dict[str, Any]

HOST = "127.0.0.1"
RESPONSE_TIMEOUT = 2.0  # seconds; a suspended process sends no greeting and no heartbeat
BUILD_SERVER = "server"
MAX_ADDRESS_BYTES = 1 << 16
_FIELD_TYPES = {"port": int, "token": str, "id": str, "pid": int, "root": str, "out": str}
# Shells and Make change these from one call to the next. A build server does not inherit them.
_VOLATILE_VARIABLES = frozenset(
    ("_", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "MFLAGS", "MAKEFLAGS", "MAKELEVEL",
     "MAKEOVERRIDES", "MAKE_TERMOUT", "MAKE_TERMERR", "CARGO_MAKEFLAGS")
)  # fmt: skip


def get_identity() -> list[str]:
    """Return a value that is equal for processes with the same gpubuild and the same plugins."""
    return [__version__, os.path.dirname(__file__), sys.prefix, os.environ.get("PYTHONPATH", "")]


def compute_checksum(text: str) -> int:
    return zlib.crc32(os.fsencode(text))


def is_server_enabled() -> bool:
    return (os.environ.get("GPUBUILD_SERVER") or ("0" if os.environ.get("CI") else "1")) != "0"


def get_server_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _VOLATILE_VARIABLES}


def compute_context_checksum() -> int:
    """Cover all that a build server inherits from its caller: the environment and the directory."""
    directory = os.getcwd(), os.stat(".").st_ino
    return compute_checksum(ascii((sorted(get_server_environment().items()), directory)))


def get_address_directory() -> str:
    user_id = get_user_id()
    suffix = "" if user_id is None else f"-{user_id}"
    # Not `get_cache_directory`, whose module has imports that would slow the relay.
    cache_directory = os.environ.get("GPUBUILD_CACHE_DIR") or get_user_cache_directory("gpubuild")
    return os.path.abspath(os.path.join(cache_directory, "gpubuild-daemons" + suffix))


def get_file_prefix(root: str) -> str:
    """Return the start of the names of the address and log files of the project `root`."""
    return f"{compute_checksum(root):08x}-"


def parse_address(data: bytes) -> Address | None:
    import json

    try:
        address = json.loads(data)
    except ValueError, RecursionError:
        return None
    is_valid = isinstance(address, dict) and all(
        type(address.get(field)) is field_type for field, field_type in _FIELD_TYPES.items()
    )
    return address if is_valid else None


def read_address(path: str) -> Address | None:
    """Return None unless `path` is a readable address file that belongs to this user."""
    try:
        with open(path, "rb") as file:
            is_own = get_user_id() in (None, os.fstat(file.fileno()).st_uid)
            address = parse_address(file.read(MAX_ADDRESS_BYTES)) if is_own else None
    except OSError:
        return None
    return address and address | {"file": path}


def find_addresses(root: str) -> Iterator[Address]:
    """Yield the addresses of the servers of the project `root`. A server may have been killed."""
    directory, prefix = get_address_directory(), get_file_prefix(root)
    try:
        names = sorted(os.listdir(directory))
    except OSError:
        return
    for name in names:
        if name.startswith(prefix) and name.endswith(".json"):
            address = read_address(os.path.join(directory, name))
            if address and address["root"] == root:
                yield address


def describe_server(address: Address) -> str:
    version = " of another version" * (address.get("identity") != get_identity())
    return f"{address.get('kind')} {address['pid']}{version}, building into {address['out']}"
