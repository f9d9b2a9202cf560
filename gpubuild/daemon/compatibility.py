"""Decides whether a session's outputs are those that a call of `gpubuild build` would produce."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec

from gpubuild.cache.file_state import VARIABLE_PREFIX, FileStateCache
from gpubuild.config.invocation import Invocation
from gpubuild.config.load import load
from gpubuild.daemon.discovery import compute_checksum, get_identity
from gpubuild.engine.project import Project
from gpubuild.engine.session import BuildSession
from gpubuild.errors import FatalError
from gpubuild.events import BuildCall

_Pairs = tuple[tuple[str, str], ...]
_InvocationFields = tuple[
    str, str, str | None, tuple[str, ...], str | None, _Pairs, str, tuple[str, ...], _Pairs
]
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")  # read by the system, not by plugins


def parse_invocation(fields: list[Any]) -> Invocation:
    """Raise ValueError unless `fields` is an `Invocation` in JSON form."""
    return Invocation(*msgspec.convert(fields, _InvocationFields))


def find_incompatibility(
    call: BuildCall, invocation: Invocation, session: BuildSession
) -> str | None:
    """Return the reason why `session` cannot serve `call`, or None if it can."""
    own = session.reloader.invocation
    if call["identity"] != get_identity():
        return "it is another version or installation of gpubuild"
    if not session.is_watching:  # a build server adopts the caller's options
        return None if invocation.root == own.root else "it builds another project"
    if call["fail_fast"]:
        return "a watcher never stops at the first failure"
    for name in _get_used_variables(session):
        checksum = compute_checksum(os.environ[name]) if name in os.environ else None
        if call["environment"].get(name) != checksum:
            return f"the environment variable {name} differs"
    is_equivalent = invocation == own or (
        invocation._replace(out=own.out, targets=own.targets) == own
        and _selects_same_outputs(invocation, session.project)
        and (invocation.targets or not own.targets)  # only a complete build removes old targets
    )
    return None if is_equivalent else "it was started with other options"


def _get_used_variables(session: BuildSession) -> set[str]:
    indexes: list[Iterable[str]] = [
        *session.project.get_file_states(),
        session.scheduler.jobs.dependents,
    ]
    names = {name for index in indexes for name in index if name.startswith(VARIABLE_PREFIX)}
    return {name.removeprefix(VARIABLE_PREFIX) for name in names}.union(_LOADER_VARIABLES)


def _selects_same_outputs(invocation: Invocation, project: Project) -> bool:
    try:
        config = load(invocation, FileStateCache(invocation.root))
    except FatalError, OSError, ValueError:
        return False
    has_same_out = os.path.realpath(config.out) == os.path.realpath(project.config.out)
    return has_same_out and set(config.selected_targets) == set(project.config.selected_targets)
