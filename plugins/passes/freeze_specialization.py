"""Turns specialization constants into ordinary constants.

The optimizer can then fold branches and unroll loops, so the driver compiles less at pipeline
creation, and APIs without specialization constants can take the module.
"""

from dataclasses import dataclass, field

from gpubuild.api import Context, Pass, hookimpl
from gpubuild.ir import Module
from gpubuild.ir.interface import SpecializationConstant


@dataclass(frozen=True)
class FreezeSpecialization(Pass):
    """Replace specialization constants with fixed values."""

    name = "freeze-specialization"
    formats = ("spirv",)
    before_optimizer = True
    changes_results = True  # the pipeline can no longer set them
    uses_line_numbers = False

    values: dict[str, bool | int | float] = field(default_factory=dict)  # by name or by id
    keep: tuple[str | int, ...] = ()  # names or ids of constants that stay specializable
    defaults: bool = True  # whether the constants that `values` omits are frozen at their defaults

    def __post_init__(self) -> None:
        if conflicts := self.values.keys() & map(str, self.keep):
            raise ValueError(f"'{min(conflicts)}' is in both 'values' and 'keep'")

    def run_on_module(self, module: Module, context: Context) -> None:
        # A named constant and a workgroup size may share an id, so one key must select both.
        groups: dict[int, list[SpecializationConstant]] = {}
        for constant in module.interface.specialization_constants:
            groups.setdefault(constant.id, []).append(constant)
        for id, constants in groups.items():
            constants.sort(key=lambda constant: not constant.name)
            keys = [*(constant.name for constant in constants), str(id)]
            value = next((self.values[key] for key in keys if key in self.values), None)
            is_kept = not set(keys).isdisjoint(map(str, self.keep))
            if value is None and (is_kept or not self.defaults):
                continue
            first = constants[0]
            label = f"'{first.name}' (id {id})" if first.name else f"id {id}"
            try:
                for constant in constants:
                    constant.freeze(value)
            except ValueError as error:
                context.error(first.value, f"cannot freeze {label}: {error}")
            else:
                context.remark(first.value, f"froze {label} at {str(first.default).lower()}")


@hookimpl
def gpubuild_passes() -> list[type[Pass]]:
    return [FreezeSpecialization]
