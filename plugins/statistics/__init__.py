"""The providers of `gpubuild stats`. Each imports its driver on first use."""

from gpubuild.api import Fact, StatisticsProvider, hookimpl

from .ocloc import Ocloc
from .providers import InstalledDevice, Radv


@hookimpl
def gpubuild_facts() -> list[Fact]:
    description = "The values of RADV_FORCE_FAMILY to try, since Mesa's releases rename families"
    return [Fact("radv_families", list[str], description)]


@hookimpl
def gpubuild_statistics_providers() -> list[StatisticsProvider]:
    return [Radv(), InstalledDevice(), Ocloc()]
