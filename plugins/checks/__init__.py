"""The built-in checks of modules and pipelines."""

from typing import Any

from gpubuild.api import ModuleCheck, PipelineCheck, hookimpl

from .binding_conflict import BindingConflict
from .shared_resources import SharedResources
from .stage_interface import StageInterface
from .target_support import TargetFeatures, TargetLimits


@hookimpl
def gpubuild_checks() -> list[ModuleCheck | PipelineCheck[Any]]:
    return [
        BindingConflict(),
        TargetFeatures(),
        TargetLimits(),
        StageInterface(),
        SharedResources(),
    ]
