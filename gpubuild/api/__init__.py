"""The plugin API. With `gpubuild.ir` and `gpubuild.reflection`, this is the whole public API."""

import pluggy

from gpubuild.api.artifacts import (
    ApiBinding,
    Artifact,
    Bundler,
    Emitter,
    JobInfo,
    Output,
    Statistics,
    StatisticsProvider,
)
from gpubuild.api.checks import ModuleCheck, PipelineCheck, PipelineStage
from gpubuild.api.component import Component
from gpubuild.api.facts import Fact, Facts
from gpubuild.api.formats import Format
from gpubuild.api.front_ends import (
    CanonicalInput,
    Compilation,
    FrontEnd,
    Memoizer,
    Reader,
    Request,
)
from gpubuild.api.passes import Context, FunctionPass, Pass
from gpubuild.diagnostics import Diagnostic, Note, ShaderError, SourceLocation

__all__ = [
    "API_VERSION", "ApiBinding",
    "Artifact", "Bundler", "CanonicalInput", "Compilation", "Component", "Context", "Diagnostic",
    "Emitter", "Fact", "Facts", "Format", "FrontEnd", "FunctionPass", "JobInfo", "Memoizer",
    "ModuleCheck", "Note", "Output", "Pass", "PipelineCheck", "PipelineStage", "Reader", "Request",
    "ShaderError", "SourceLocation", "Statistics", "StatisticsProvider", "hookimpl",
]  # fmt: skip

API_VERSION = 1
"""The version that a plugin declares with `GPUBUILD_API = 1`. Only a breaking change raises it."""

hookimpl = pluggy.HookimplMarker("gpubuild")
"""Decorator that marks a function as the implementation of the hook with the same name."""
