"""The single warning that a process prints about an unusable cache directory."""

from gpubuild.system.log import log_warning

_reasons: list[str] = []


def warn_unusable_cache(reason: str) -> None:
    """Log `reason` unless a previous call has logged one. Any thread may call this."""
    if not _reasons:
        _reasons.append(reason)
        log_warning(
            f"the cache is unusable, so later builds will be slower ({reason}); "
            "set GPUBUILD_CACHE_DIR to another directory"
        )
