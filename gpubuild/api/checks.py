"""Checks of one module, and of the stages of a pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, cast

from gpubuild.api.artifacts import Artifact, Reporter
from gpubuild.api.component import Component
from gpubuild.api.facts import Facts


class ModuleCheck(Component, ABC):
    """Validates each finished module. It runs in a worker, and its diagnostics are cached."""

    formats: ClassVar[tuple[str, ...]] = ("spirv",)
    """The module formats that it supports. It is skipped for any other."""

    def could_apply(self, module: bytes, facts: Facts) -> bool:
        """Return False if a quick look at `module` proves that it passes on a target with `facts`.

        It is much cheaper to call than `check`, which needs a stripped and validated module.
        """
        return True

    @abstractmethod
    def check(self, artifact: Artifact) -> None:
        """Report each problem through `artifact.error` or `artifact.warning`."""


class PipelineStage[Summary](Reporter, frozen=True):
    """One shader of a pipeline. It stands for all of its permutations that have this `summary`."""

    source: str
    stage: str
    entry: str
    env: str
    summary: Summary


class PipelineCheck[Summary](Component, ABC):
    """Validates the stages of each `[[pipelines]]` entry against each other."""

    formats: ClassVar[tuple[str, ...]] = ("spirv",)
    """The module formats that it supports. It is skipped if a stage has any other."""

    summary_type: ClassVar[Any] = None
    """The type that `summarize` returns, which msgspec must support. None means `Reflection`."""

    def summarize(self, artifact: Artifact) -> Summary:
        """Return what `check` needs of `artifact`. It runs in a worker, and is cached."""
        return cast(Summary, artifact.reflect())

    @abstractmethod
    def check(self, stages: Sequence[PipelineStage[Summary]]) -> None:
        """Report each mismatch between `stages` through the consuming stage's `error`.

        `stages` are in execution order. It runs in the main process, at the end of a build cycle
        that changed a summary. An error fails the build, but the stages' outputs are written.
        """
