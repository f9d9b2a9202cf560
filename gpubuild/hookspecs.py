"""The hooks. A plugin is a module that implements some of them, marked with `api.hookimpl`.

Each hook takes no parameters and fires once in each process, when its plugin is loaded: in the
main process before planning, in a worker before the first task that needs the plugin, and again
after `watch` detects a change to the plugin. A hook returns new objects and has no other effect.
Keep it fast: import a compiler on first use.
"""

from collections.abc import Iterable
from typing import Any

import pluggy

from gpubuild.api import (
    Bundler,
    Emitter,
    Fact,
    Format,
    FrontEnd,
    ModuleCheck,
    Pass,
    PipelineCheck,
    StatisticsProvider,
)

hookspec = pluggy.HookspecMarker("gpubuild")


@hookspec
def gpubuild_facts() -> Iterable[Fact]:
    """Return additional keys for a target's `facts` table. Fires when the plugin is loaded.

    Their values are type-checked during planning, and read with `Facts.get`.
    """
    raise NotImplementedError


@hookspec
def gpubuild_front_ends() -> Iterable[FrontEnd]:
    """Return front ends, for the `compiler` setting. Fires when the plugin is loaded.

    The first front end that lists extensions for a language is that language's default.
    """
    raise NotImplementedError


@hookspec
def gpubuild_formats() -> Iterable[Format]:
    """Return module formats, for `FrontEnd.format`. Fires when the plugin is loaded."""
    raise NotImplementedError


@hookspec
def gpubuild_passes() -> Iterable[type[Pass]]:
    """Return pass classes, for `passes.NAME`. Fires when the plugin is loaded.

    A pass runs only where a setting enables it.
    """
    raise NotImplementedError


@hookspec
def gpubuild_checks() -> Iterable[ModuleCheck | PipelineCheck[Any]]:
    """Return checks. Fires when the plugin is loaded.

    A module check runs for every job, after the passes and before the emitters. A pipeline check
    runs for each `[[pipelines]]` entry, after its stages are built.
    """
    raise NotImplementedError


@hookspec
def gpubuild_emitters() -> Iterable[Emitter | type[Emitter]]:
    """Return emitters or their classes, for the `emit` setting. Fires when the plugin is loaded."""
    raise NotImplementedError


@hookspec
def gpubuild_statistics_providers() -> Iterable[StatisticsProvider]:
    """Return providers, for `gpubuild stats`. Fires when the plugin is loaded."""
    raise NotImplementedError


@hookspec
def gpubuild_bundlers() -> Iterable[type[Bundler]]:
    """Return bundler classes, for `[bundles.NAME]`. Fires when the plugin is loaded.

    A bundler receives every output, whether or not the current build cycle wrote it.
    """
    raise NotImplementedError
