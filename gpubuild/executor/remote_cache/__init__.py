"""The cache that `GPUBUILD_REMOTE_CACHE` names, which many machines share."""
