"""Decides whether a job must run, and reports the reason."""

import os
from collections.abc import Callable

import msgspec

from gpubuild.config.settings import flatten
from gpubuild.engine.build_log import JobRecord
from gpubuild.pipeline.task import Job

type GetDigest = Callable[[str], str | None]


def get_rebuild_reason(
    job: Job, record: JobRecord | None, get_digest: GetDigest, out: str
) -> str | None:
    """Return the reason to run `job`, or None if `record` is still valid for it."""
    if record is None:
        return "it has not been built here before"
    if record.job != job:
        return _describe_difference(record.job, job)
    for name, expected in record.inputs.items():
        if (actual := get_digest(name)) != expected:
            verb = "appeared" if expected is None else "changed" if actual else "was deleted"
            return f"{os.path.normpath(name)} {verb}"
    if not record.repeatable:
        return "the result of the last run was not cacheable"
    for path, expected in zip(job.paths, record.digests, strict=False):
        if expected and get_digest(out + os.sep + path) != expected:
            return f"the output {path} was deleted or altered"
    return None


def _describe_difference(old_job: Job, new_job: Job) -> str:
    old, new = _get_settings(old_job), _get_settings(new_job)
    reasons = [
        f"{key} changed from {old.get(key, 'unset')} to {new.get(key, 'unset')}"
        for key in new | old
        if old.get(key) != new.get(key)
    ]
    old_digests = _get_code_digests(old_job)
    reasons += [
        f"the code or tools of '{name}' changed"
        for name, digest in _get_code_digests(new_job).items()
        if old_digests.get(name, digest) != digest
    ]
    return "; ".join(reasons[:3]) or "its settings changed"


def _get_settings(job: Job) -> dict[str, object]:
    """Return the fields of `job` under their configuration keys."""
    options = job.backend_options
    settings = msgspec.to_builtins(job.request) | msgspec.to_builtins(options)
    del settings["format"], settings["embed_source"]
    settings |= {
        "compiler": job.front_end.name,
        "defines": dict(job.request.defines),
        "emit": [spec.name for spec in options.emit],
        "emitters": {spec.name: spec.options for spec in options.emit},
        "checks": [tool.name for tool in options.checks],
        "passes": {spec.name: {"enabled": True, **spec.options} for spec in options.passes},
        "timeout": job.timeout,
    }
    return flatten(settings)


def _get_code_digests(job: Job) -> dict[str, str]:
    options = job.backend_options
    tools = job.front_end, options.format, *options.passes, *options.checks, *options.emit
    return {tool.name: tool.code for tool in tools}
