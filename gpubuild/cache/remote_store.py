"""A key-value store on any fsspec file system. An entry with a wrong checksum is a miss."""

import contextlib
import hashlib
from typing import Any

from msgspec import DecodeError, msgpack

from gpubuild.cache.remote_settings import RemoteSettings
from gpubuild.errors import ConfigError

CONNECTION_COUNT = 32
_MAX_ENTRY_SIZE = 64 << 20
_FORMAT_VERSION = "v2"
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_DRIVER_PACKAGES = {"gs": "gcsfs", "gcs": "gcsfs"}


def load_driver(settings: RemoteSettings) -> str:
    """Import the driver for `settings.url`, without using the network, and return its protocol."""
    protocol = settings.url.partition("://")[0] if "://" in settings.url else "file"
    try:
        import fsspec

        fsspec.get_filesystem_class(protocol.partition("::")[0])
    except ImportError as error:
        command = f"pip install 'gpubuild[shared-cache]' {_DRIVER_PACKAGES.get(protocol, '')}"
        raise ConfigError("", f"{settings.describe_error(error)}; try: {command.strip()}") from None
    except ValueError:
        expected = "a directory, or a file://, s3://, gs://, http:// or https:// URL"
        message = f"'{settings.redacted_url}' has an unknown scheme; expected {expected}"
        raise ConfigError("", message) from None
    return protocol


class RemoteStore:
    """Any thread may call its methods."""

    def __init__(self, url: str, protocol: str) -> None:
        import fsspec

        options: dict[str, Any] = {}
        if protocol in ("s3", "s3a"):
            options["max_concurrency"] = 1  # otherwise it requests each object's size first
            configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": 2 * CONNECTION_COUNT} | configured
        elif protocol in ("http", "https"):
            configured = fsspec.config.conf.get(protocol, {}).get("client_kwargs", {})
            options["client_kwargs"] = {"trust_env": True} | configured  # for http_proxy
        self._file_system, self._root = fsspec.url_to_fs(url, **options)

    def get[Value](self, key: bytes, type: type[Value]) -> Value | None:
        # Some servers refuse a range that extends past the end.
        end = None if self._file_system.async_impl else _CHECKSUM_SIZE + _MAX_ENTRY_SIZE
        with contextlib.suppress(FileNotFoundError, IsADirectoryError, DecodeError):
            data: bytes = self._file_system.cat_file(self._get_path(key), end=end)
            checksum, payload = data[:_CHECKSUM_SIZE], data[_CHECKSUM_SIZE:]
            if checksum == _compute_checksum(key, payload):
                return msgpack.decode(payload, type=type)
        return None

    def put(self, key: bytes, value: object) -> None:
        """A truncated or concurrent write leaves only an entry with a wrong checksum."""
        payload = msgpack.encode(value)
        if len(payload) <= _MAX_ENTRY_SIZE:
            path = self._get_path(key)
            if not self._file_system.async_impl:  # on an object store, this would create a bucket
                self._file_system.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._file_system.pipe_file(path, _compute_checksum(key, payload) + payload)

    def _get_path(self, key: bytes) -> str:
        return f"{self._root.rstrip('/')}/{_FORMAT_VERSION}/{key[:1].hex()}/{key[1:].hex()}"


def _compute_checksum(key: bytes, payload: bytes) -> bytes:
    """The checksum covers `key`, so that an entry stored under another name is refused too."""
    return hashlib.sha256(key + payload).digest()
