"""Stops one project from replacing or deleting another's outputs in a shared output directory.

The manifest has no absolute path, so that it is reproducible. The owner of each output directory
is therefore kept in the state directory.
"""

import contextlib
import os
from collections.abc import Container

from gpubuild.config.invocation import Invocation
from gpubuild.engine.manifest import get_state_path
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.errors import ConfigError
from gpubuild.system.files import get_relative_path, write_atomically


def claim_output_directory(
    outputs: OutputDirectory, invocation: Invocation, planned_sources: Container[str] | None
) -> None:
    """Record `invocation`'s project as the owner, or raise `ConfigError` if there is another.

    `planned_sources` is None if this run has no complete plan.
    """
    owner_file, config = get_state_path(outputs.path, ".owner"), ""
    with contextlib.suppress(OSError), open(owner_file, "rb") as file:
        config = os.fsdecode(file.read())
    if config == invocation.config:
        return
    sources = {entry.source for entry in outputs.entries.values() if not entry.bundle}
    root = os.path.dirname(config)

    def has_sources(directory: str) -> bool:
        return any(os.path.lexists(os.path.join(directory, source)) for source in sources)

    if not os.path.isdir(root):  # the owner is not on record, or it was moved or deleted
        is_external = not outputs.path.startswith(os.path.join(invocation.root, ""))
        owner, is_foreign = "another project", is_external and not has_sources(invocation.root)
    elif root != invocation.root:
        owner, is_foreign = f"the project {root}", has_sources(root)
    else:  # another configuration of the same sources is the same project
        is_disjoint = planned_sources is not None and not any(s in planned_sources for s in sources)
        owner, is_foreign = config, is_disjoint and os.path.exists(config) and has_sources(root)
    if sources and is_foreign:
        message = f"this output directory holds the outputs of {owner}"
        name = get_relative_path(outputs.path, invocation.root)
        raise ConfigError(name, f"{message}; choose another with --out, or clean that project")
    with contextlib.suppress(OSError):
        write_atomically(owner_file, os.fsencode(invocation.config))
