"""Reads the shared cache's settings from the environment, and tests them for `doctor`."""

import os
import threading

from gpubuild.cache.remote_settings import RemoteSettings
from gpubuild.config.environment import get_timeout
from gpubuild.errors import ConfigError

_TRUE_VALUES, _FALSE_VALUES = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


def load_remote_settings() -> RemoteSettings:
    url = os.environ["GPUBUILD_REMOTE_CACHE"]
    flag = os.environ.get("GPUBUILD_REMOTE_CACHE_READONLY", "")
    if flag.lower() not in _TRUE_VALUES + _FALSE_VALUES:
        raise ConfigError("", f"GPUBUILD_REMOTE_CACHE_READONLY is '{flag}', not 0 or 1")
    is_read_only = flag.lower() in _TRUE_VALUES or url.startswith(("http://", "https://"))
    return RemoteSettings(url, is_read_only, get_timeout("GPUBUILD_REMOTE_CACHE_TIMEOUT", 5))


def probe_remote_cache() -> tuple[bool, str]:
    """Return whether the cache is readable, and a description. May raise ConfigError."""
    from gpubuild.cache.remote_store import RemoteStore, load_driver

    settings = load_remote_settings()
    protocol = load_driver(settings)
    is_readable, description = False, "does not respond"

    def read_entry() -> None:
        nonlocal is_readable, description
        try:
            RemoteStore(settings.url, protocol).get(bytes(32), bytes)
            is_readable, description = True, "can be read" + " (read-only)" * settings.is_read_only
        except Exception as error:
            description = f"cannot be read ({settings.describe_error(error)})"

    thread = threading.Thread(target=read_entry, daemon=True)
    thread.start()
    thread.join(settings.timeout)
    return is_readable, f"{settings.redacted_url} {description}"
