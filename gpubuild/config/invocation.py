"""The options that select a project and a part of it."""

import os
from collections import namedtuple

from gpubuild.errors import ConfigError

CONFIG_NAME = "gpubuild.toml"


# Not typing.NamedTuple: importing `typing` would slow a no-op build.
class Invocation(
    namedtuple(
        "Invocation",
        "root config out targets profile variables cwd files permutation",
        defaults=((), ()),
    )
):
    """`root`, `config`, `out` and `cwd` are absolute paths. `config` need not exist.

    `targets`, `files` (relative to `root`) and `permutation` narrow a run to some of the jobs.
    """

    root: str
    config: str
    out: str | None
    targets: tuple[str, ...]
    profile: str | None
    variables: tuple[tuple[str, str], ...]
    cwd: str
    files: tuple[str, ...]
    permutation: tuple[tuple[str, str], ...]


def locate(directory: str | None, config: str | None, file: str | None = None) -> tuple[str, str]:
    """Return the project root and the path of its configuration file.

    Without `directory` and `config`, search upward from the current directory, then from `file`.
    """
    if directory is not None and not os.path.isdir(directory):
        problem = "not a directory" if os.path.exists(directory) else "no such file or directory"
        hint = "; name a configuration file with --config" * directory.endswith(".toml")
        raise ConfigError(directory, problem + hint)
    if config is None:
        root = os.path.realpath(directory or ".")
        if directory is None:
            root = find_project_root(root) or (file and find_project_root(file)) or root
        return root, os.path.join(root, CONFIG_NAME)
    if not os.path.isfile(config):
        raise ConfigError(config, "no such configuration file")
    root = os.path.realpath(os.path.dirname(config))
    if directory is not None and os.path.realpath(directory) != root:
        raise ConfigError(config, "the project root is the directory of --config; omit DIR")
    return root, os.path.join(root, os.path.basename(config))


def find_project_root(path: str) -> str | None:
    """Return the nearest directory at or above `path` that has a `gpubuild.toml`."""
    start = directory = os.path.realpath(path if os.path.isdir(path) else os.path.dirname(path))
    while not os.path.lexists(config := os.path.join(directory, CONFIG_NAME)):
        if directory == (directory := os.path.dirname(directory)):
            return None
    # A configuration can run plugins, so another user's file in a parent such as /tmp is refused.
    if directory != start and os.lstat(config).st_uid not in (0, os.stat(start).st_uid):
        raise ConfigError(config, "the file belongs to another user; select it with --config")
    return directory
