"""Depfiles, in the subset of Make's syntax that Ninja and CMake also read."""

import os
import re
from functools import lru_cache

from gpubuild.config.environment import get_cache_directory
from gpubuild.system.files import compute_digest

ALWAYS_DIRTY = "gpubuild-must-run-again"  # never exists, so its dependents are out of date

_SEPARATOR = " \\\n  "
_PLAIN_CHARACTERS = b"/._-+0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_ESCAPES = str.maketrans({" ": "\\ ", "#": "\\#", "$": "$$", ":": "\\:"})
# Make interprets these, or Ninja splits a name at them, and the two share no escape. Make also
# expands a leading `~`, and takes `a(b)` for an archive member.
_UNSUPPORTED = re.compile(r"[\x00-\x1f\x7f\\;|=%*?^<>`]|^~|[) :&]\Z")
# Ninja before 1.12 splits at quotes and `&`. Older CMake drops the escapes of `#` and `$`.
_UNPORTABLE, _UNPORTABLE_IN_CMAKE = re.compile("['\"&]"), re.compile("['\"&#$]")


@lru_cache(maxsize=2)  # a build server repeats a placeholder and a full rule
def format_depfile(target: str, names: tuple[str, ...]) -> bytes:
    """Return the rule for `target`. All names must satisfy `is_representable`."""
    return _format_escaped([_escape(name) for name in (target, *dict.fromkeys(names))])


@lru_cache(maxsize=2)
def is_generated_depfile(content: bytes) -> bool:
    """Return True if `content` has exactly the layout that `format_depfile` produces."""
    target, *names = os.fsdecode(content).split(_SEPARATOR)
    if names:
        names[-1] = names[-1].partition("\n")[0]
    return bool(names) and content == _format_escaped([target.removesuffix(":"), *names])


def is_representable(name: str) -> bool:
    if _UNSUPPORTED.search(name.replace(os.sep, "/")):
        return False
    if "[" in name:
        from glob import glob

        return not glob(name)  # Make would substitute the matches
    return True


def get_portable_names(names: list[str], is_read_by_cmake: bool) -> tuple[str, ...]:
    """Return `names`, with an alias in place of each that a parent build could misread."""
    if not os.fsencode("".join(names)).translate(None, _PLAIN_CHARACTERS):
        return tuple(names)
    unportable = _UNPORTABLE_IN_CMAKE if is_read_by_cmake else _UNPORTABLE
    return tuple(_get_portable_name(name, unportable) for name in names)


def _get_portable_name(name: str, unportable: re.Pattern[str]) -> str:
    if is_representable(name) and not unportable.search(name):
        return name
    # One link for the deepest problematic component serves every file beneath it.
    prefix, suffix = os.path.abspath(name), ""
    while (component := os.path.basename(prefix)) and not (
        _UNSUPPORTED.search(component) or unportable.search(component) or "[" in component
    ):
        prefix, suffix = os.path.dirname(prefix), os.sep + component + suffix
    if alias := create_alias(prefix):
        return alias + suffix
    return name if is_representable(name) else ALWAYS_DIRTY


def create_alias(path: str) -> str | None:
    """Return a symbolic link to `path` with a plain name, or None if it cannot be created.

    Make and Ninja read timestamps through links.
    """
    name = compute_digest(os.fsencode(path))[:32]
    alias = os.path.join(get_cache_directory(), "gpubuild-links", name)
    try:
        os.makedirs(os.path.dirname(alias), exist_ok=True)
        os.symlink(path, alias, target_is_directory=os.path.isdir(path))
    except FileExistsError:
        pass
    except OSError:  # Windows requires a privilege
        return None
    return alias if os.path.islink(alias) and is_representable(alias) else None


def _format_escaped(names: list[str]) -> bytes:
    """Each prerequisite also gets an empty rule, so that Make continues after its deletion."""
    target, *prerequisites = names
    lines = [_SEPARATOR.join([target + ":", *prerequisites]), *(f"{p}:" for p in prerequisites)]
    return os.fsencode("\n".join(lines) + "\n")


def _escape(name: str) -> str:
    drive, rest = os.path.splitdrive(name.replace(os.sep, "/"))
    return drive + rest.translate(_ESCAPES)
