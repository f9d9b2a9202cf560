"""Errors that stop a whole command. The command line prints them without a traceback."""

from collections.abc import Iterable

_MAX_LISTED_CHOICES = 20


class FatalError(Exception):
    """A plugin or the operating system failed. `file` may be empty, and `line` 0."""

    exit_status = 1

    def __init__(self, file: str, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.file, self.message, self.line = file, message, line


class ConfigError(FatalError):
    """The command line or the configuration is invalid."""

    exit_status = 2
    key = ""  # the dotted TOML key in `file` that the error refers to


def get_exit_status(error: FatalError | OSError) -> int:
    return error.exit_status if isinstance(error, FatalError) else 1


def describe_unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """Return a message that `name` is not a valid `kind`, with a similar name or the choices."""
    from difflib import get_close_matches

    choices = sorted(valid)
    by_lowercase = {choice.lower(): choice for choice in choices}
    message = f"unknown {kind} '{name}'"
    if matches := get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.66):
        return f"{message}; did you mean '{by_lowercase[matches[0]]}'?"
    if 0 < len(choices) <= _MAX_LISTED_CHOICES:
        return f"{message}; expected one of {', '.join(choices)}"
    return message if choices else f"{message}; none is defined"
