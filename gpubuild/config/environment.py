"""Reads the environment variables that configure the cache and timeouts."""

import contextlib
import os
import time

from gpubuild.errors import ConfigError
from gpubuild.system.host import get_user_cache_directory

_SECONDS_PER_DAY = 86_400
_DEFAULT_CACHE_MEGABYTES = 2048
_STATE_LIFETIME = 30 * _SECONDS_PER_DAY


def get_cache_directory() -> str:
    configured = os.environ.get("GPUBUILD_CACHE_DIR")
    return os.path.abspath(configured) if configured else get_user_cache_directory("gpubuild")


def get_cache_limit() -> int:
    """Return the size limit of the local cache, in bytes."""
    text = os.environ.get("GPUBUILD_CACHE_MB") or str(_DEFAULT_CACHE_MEGABYTES)
    try:
        return int(max(float(text), 0) * 2**20)
    except ValueError, OverflowError:
        raise ConfigError("", f"GPUBUILD_CACHE_MB is '{text}'; expected a number") from None


def get_state_directory() -> str:
    """Return the directory of the build logs, no-op caches and locks."""
    return os.path.join(get_cache_directory(), "gpubuild-state")


def delete_expired_state() -> None:
    with contextlib.suppress(OSError), os.scandir(get_state_directory()) as entries:
        for entry in entries:
            if time.time() - entry.stat().st_mtime > _STATE_LIFETIME:
                os.unlink(entry.path)


def get_timeout(variable: str, default: float) -> float:
    """Return the value of the environment `variable`, in seconds."""
    text = os.environ.get(variable) or default
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) <= _SECONDS_PER_DAY:
            return seconds
    expected = f"a number of seconds up to {_SECONDS_PER_DAY}"
    raise ConfigError("", f"{variable} is '{text}'; expected {expected}")
