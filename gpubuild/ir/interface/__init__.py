"""A typed API for a Vulkan module's interface. Get it from `module.interface`."""

from gpubuild.ir.interface.module_interface import ModuleInterface
from gpubuild.ir.interface.specialization import SpecializationConstant
from gpubuild.ir.interface.variables import InterfaceVariable, Resource, StageVariable
from gpubuild.ir.spirv.descriptors import DescriptorType

__all__ = [
    "DescriptorType", "InterfaceVariable", "ModuleInterface", "Resource", "SpecializationConstant",
    "StageVariable",
]  # fmt: skip
