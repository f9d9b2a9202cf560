"""The requests to a device worker, and its replies."""

from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    """In order of decreasing severity. Each value is a key of the `checked` event."""

    DIFFERENT = "different"
    NOT_RUN = "not_run"
    UNTESTED = "untested"
    ON_PURPOSE = "on_purpose"
    SAME = "same"


class ComparisonResult(NamedTuple):
    outcome: Outcome
    detail: str = ""
    device: str = ""

    @property
    def rank(self) -> int:
        """The lowest rank is the most severe."""
        return list(Outcome).index(self.outcome)


class Comparison(NamedTuple):
    """One module, before and after one pass."""

    format: str
    before: bytes
    after: bytes
    tolerance: float = 0.0
    is_conservative: bool = False  # use only small, ordinary inputs


class Options(NamedTuple):
    device: str = ""  # part of its name
    seed_count: int = 96
    timeout: float = 60.0  # seconds for each comparison
