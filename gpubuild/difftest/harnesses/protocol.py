"""What a comparison needs from the code that runs one kind of entry point."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from gpubuild.difftest.outputs import Mismatches, Outputs
from gpubuild.difftest.parameters import Choice, Inputs, Parameter
from gpubuild.difftest.spirv.probe import Violation


class Version(IntEnum):
    BEFORE = 0
    AFTER = 1


class Observation(NamedTuple):
    """What an instrumented run reports."""

    points: frozenset[int] = frozenset()  # indices into `Fingerprint.points`
    violation: Violation = Violation(0)
    value_ranges: frozenset[int] = frozenset()  # see `add_value_profile`
    has_undefined_value: bool = False  # from an address or from integer arithmetic


class Harness(ABC):
    """Runs both versions of one entry point, with one value for each specialization constant."""

    parameters: Sequence[Parameter | Choice]
    description = ""  # of the specialization, for messages
    constants: Sequence[int | float] = ()  # the specialization's values, which inputs may equal
    integer_limit: int | None = None  # for a harness that cannot make every input safe
    needs_guard = False  # whether `observe` must accept an input before `run` is safe
    is_race_free = True  # whether the last `find_new_race` saw every access, and no racing read

    @abstractmethod
    def get_initial_outputs(self, inputs: Inputs) -> Outputs: ...

    @abstractmethod
    def run(self, version: Version, inputs: Inputs) -> Outputs:
        """Run the module without instrumentation that could affect the driver's optimizer."""

    @abstractmethod
    def observe(self, version: Version, inputs: Inputs) -> Observation: ...

    @abstractmethod
    def find_undefined_behavior(self, inputs: Inputs) -> str | None:
        """Return what makes all results of the original undefined, beyond `observe`'s checks."""

    def find_undefined_outputs(self, inputs: Inputs) -> Iterable[Mismatches]:
        """Yield masks of the outputs that depend on an undefined value."""
        return ()

    def find_uninitialized_outputs(self, inputs: Inputs) -> Iterable[Mismatches]:
        """Yield masks of the transformed module's outputs that depend on an uninitialized value."""
        return ()

    def find_racing_outputs(self, inputs: Inputs) -> Iterable[Mismatches]:
        """Yield masks of the outputs that depend on the order of the invocations."""
        return ()

    def find_affected_outputs(self, inputs: Inputs) -> Iterable[Mismatches]:
        """Yield a mask of the outputs that change, for each small error in the changed values."""
        return ()

    def find_new_race(self, inputs: Inputs) -> str | None:
        """Describe a data race that only the transformed module has."""
        return None

    def close(self) -> None:
        """Release the device's resources."""
        return
