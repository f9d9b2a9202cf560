"""The command that reproduces one job's run through its passes."""

import json
import os

from gpubuild.config.invocation import Invocation
from gpubuild.pipeline.task import Job
from gpubuild.system.host import format_command


def format_reproduction_command(job: Job, invocation: Invocation) -> str:
    """Return a shell command for `job`. Its paths are absolute, so it works in any directory."""
    request = job.request
    arguments = ["gpubuild", "opt", os.path.join(invocation.root, request.path)]
    arguments += ["--config", invocation.config] if os.path.exists(invocation.config) else []
    arguments += ["--target", job.target]
    arguments += ["--profile", invocation.profile] if invocation.profile else []
    arguments += [f"--var={name}={value}" for name, value in invocation.variables]
    arguments += [f"--permutation={axis}={value}" for axis, value in job.permutation.items()]
    if request.entry != "main":
        arguments += ["--set", f"entry={json.dumps(request.entry)}"]
    if request.language in ("llvm", "spirv"):  # `opt` does not optimize these by default
        arguments += ["--set", f'optimize="{job.backend_options.optimize}"']
    command = format_command(arguments)
    if invocation.variables:  # a path in a variable is relative to the caller's directory
        return f"{format_command(['cd', invocation.cwd])} && {command}"
    return command
