"""Applies options to passes and emitters. The planner uses it without importing the pipeline."""

import dataclasses
from copy import deepcopy
from typing import Any

import msgspec

from gpubuild.api import Emitter, Pass


def instantiate(kind: type[Pass], options: dict[str, Any]) -> Pass:
    """Return a new instance of `kind`, which shares no mutable value with `options`."""
    if not dataclasses.is_dataclass(kind):
        return kind()
    return msgspec.convert(options and deepcopy(options), kind)


def configure_emitter(emitter: Emitter, options: dict[str, object]) -> Emitter:
    """Return `emitter` with `options` applied. It may raise `msgspec.ValidationError`."""
    if not options or not dataclasses.is_dataclass(emitter):
        return emitter
    fields = (field.name for field in dataclasses.fields(emitter) if field.init)
    return msgspec.convert(
        {name: getattr(emitter, name) for name in fields} | options, type(emitter)
    )
