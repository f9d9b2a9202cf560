"""The content cache: one SQLite database that all workers and projects of a user share.

It may be lost at any time, and a build continues without it.
"""

import contextlib
import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from msgspec import DecodeError, msgpack

from gpubuild.system.locks import ByteRangeLocks
from gpubuild.system.mounts import is_network_path

_SCHEMA = """
PRAGMA synchronous = OFF; -- checksums and SQLite's own checks detect damage from a power failure
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = {journal_mode};
CREATE TABLE IF NOT EXISTS entry (key BLOB UNIQUE, used INTEGER, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entry (used);
"""
_ACCESS_TIME_RESOLUTION = 60  # seconds; coarse, so that most hits cause no write
_FILL_RATIO_AFTER_EVICTION = 0.8
_IN_MEMORY_LIMIT = 32 << 20
_OPEN_ATTEMPT_COUNT = 20
_PERSISTENT_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)

_encode = msgpack.Encoder(order="deterministic").encode
_get_decoder: Callable[[Any], msgpack.Decoder[Any]] = cache(msgpack.Decoder)


def compute_key(*parts: object) -> bytes:
    return hashlib.sha256(_encode(parts)).digest()


class LocalStore:
    """A key-value store of at most `size_limit` bytes. Writes are buffered until `flush`.

    `on_error` receives the reason each time that the database proves unusable.
    """

    def __init__(
        self, directory: str, size_limit: int, on_error: Callable[[str], None] = lambda _: None
    ) -> None:
        self._directory, self._size_limit, self._on_error = directory, size_limit, on_error
        self._path = ""
        self._pending: dict[bytes, bytes] = {}
        self._accessed_keys: list[bytes] = []
        self._database: sqlite3.Connection | None = None
        self._key_locks = ByteRangeLocks(os.path.join(directory, "keys.lock"))

    def get[Value](self, key: bytes, type: type[Value]) -> Value | None:
        if data := self._pending.get(key) or self._read(key):
            with contextlib.suppress(DecodeError):
                return _get_decoder(type).decode(data)  # type: ignore[no-any-return]
        return None

    def put(self, key: bytes, value: object) -> None:
        self._pending[key] = _encode(value)

    @contextlib.contextmanager
    def lock_key(self, key: bytes, timeout: float) -> Iterator[None]:
        """Exclude other processes from `key`, and flush at the end.

        The lock only avoids duplicate work, so the body runs without it after `timeout` seconds.
        """
        with self._key_locks.lock(int.from_bytes(key[:4]) >> 2, timeout):
            yield
            self.flush()

    def flush(self) -> None:
        if not self._pending and not self._accessed_keys:
            return
        now = _get_access_time()
        rows = [(key, now, zlib.crc32(key + value), value) for key, value in self._pending.items()]
        accesses = [(now, key) for key in self._accessed_keys]
        self._pending, self._accessed_keys = {}, []
        try:
            with self._database or self._open() as database:
                database.executemany("INSERT OR REPLACE INTO entry VALUES (?, ?, ?, ?)", rows)
                database.executemany("UPDATE entry SET used = ? WHERE key = ?", accesses)
                if _get_size(database) > self._size_limit:
                    self._evict(database)
        except sqlite3.DatabaseError as error:
            self._handle_error(error)

    def close(self) -> None:
        self.flush()
        self._key_locks.close()
        if self._database:
            self._database.close()

    def _read(self, key: bytes) -> bytes | None:
        query = "SELECT used, checksum, value FROM entry WHERE key = ?"
        try:
            rows = (self._database or self._open()).execute(query, (key,)).fetchall()
        except sqlite3.DatabaseError as error:
            self._handle_error(error)
            return None
        for access_time, checksum, value in rows:
            if isinstance(value, bytes) and checksum == zlib.crc32(key + value):
                if access_time != _get_access_time():
                    self._accessed_keys.append(key)
                return value
        return None

    def _evict(self, database: sqlite3.Connection) -> None:
        """Delete the least recently used entries."""
        oldest = "SELECT rowid FROM entry ORDER BY used LIMIT 8"
        while _get_size(database) > self._size_limit * _FILL_RATIO_AFTER_EVICTION:
            if not database.execute(f"DELETE FROM entry WHERE rowid IN ({oldest})").rowcount:
                break
        database.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def _handle_error(self, error: sqlite3.DatabaseError) -> None:
        if not self._delete_if_corrupt(error) and error.sqlite_errorcode in _PERSISTENT_ERRORS:
            self._on_error(f"cannot write to {self._directory}: {error}")

    def _open(self) -> sqlite3.Connection:
        try:
            self._database = self._open_file()
        except (OSError, sqlite3.DatabaseError) as error:
            self._on_error(f"cannot open {self._directory}: {getattr(error, 'strerror', error)}")
            self._database = _connect(":memory:", "MEMORY")
            self._size_limit = min(self._size_limit, _IN_MEMORY_LIMIT)
        return self._database

    def _open_file(self) -> sqlite3.Connection:
        os.makedirs(self._directory, exist_ok=True)
        # WAL needs shared memory, which hosts that share a home directory do not have. The name
        # differs too, because the file server itself sees a local disk.
        is_shared = is_network_path(self._directory)
        name, journal_mode = ("cache-1-network", "TRUNCATE") if is_shared else ("cache-1", "WAL")
        self._path = os.path.join(self._directory, f"{name}.sqlite")
        for _ in range(_OPEN_ATTEMPT_COUNT):
            try:
                return _connect(self._path, journal_mode)
            except sqlite3.DatabaseError as error:
                # Workers that create the file simultaneously get SQLITE_BUSY without a wait.
                is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
                if not (is_busy or self._delete_if_corrupt(error)):
                    raise
                time.sleep(0.002)
        return _connect(self._path, journal_mode)

    def _delete_if_corrupt(self, error: sqlite3.DatabaseError) -> bool:
        if isinstance(error, sqlite3.OperationalError):  # busy, full or read-only
            return False
        if self._database:
            self._database.close()
            self._database = None
        for suffix in "", "-wal", "-shm", "-journal":
            with contextlib.suppress(OSError):
                os.unlink(self._path + suffix)
        return True


def _connect(path: str, journal_mode: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=1)
    try:
        database.executescript(_SCHEMA.format(journal_mode=journal_mode))
    except sqlite3.DatabaseError:
        database.close()  # Windows cannot delete an open file
        raise
    return database


def _get_access_time() -> int:
    return int(time.time()) // _ACCESS_TIME_RESOLUTION


def _get_size(database: sqlite3.Connection) -> int:
    pages = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    query = f"SELECT (page_count - freelist_count) * page_size FROM {pages}"
    return int(database.execute(query).fetchone()[0])
