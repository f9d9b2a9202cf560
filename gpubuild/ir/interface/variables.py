"""Views of interface variables. They hold no state: each property reads or edits the module."""

from dataclasses import dataclass

from gpubuild.ir import declarations
from gpubuild.ir.function import Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import origin
from gpubuild.ir.spirv import descriptors, grammar
from gpubuild.ir.types import ArrayType, PointerType, StructType, Type
from gpubuild.ir.values import Value, Variable, Zero


def check_word(name: str, value: int) -> int:
    """Return `value`, which must fit in a SPIR-V literal. `name` describes it in the error."""
    if not isinstance(value, int) or not 0 <= value < 1 << 32:
        raise ValueError(f"{name} must be an integer from 0 to 2**32 - 1, not {value!r}")
    return value


@dataclass(slots=True)
class InterfaceVariable:
    """The global `variable` of `module`. Pass `variable` to a builder in order to access it."""

    module: Module
    variable: Variable

    @property
    def name(self) -> str:
        """The variable's name, or its block's if it has no instance name."""
        return self.variable.name or self._element.name

    @property
    def type(self) -> Type:
        """The type of the variable's content."""
        return self._pointer.pointee

    @property
    def is_used(self) -> bool:
        """True if an instruction other than debug information refers to the variable."""
        return not all(user.is_debug_info for user in self.variable.users)

    def remove(self) -> None:
        """Delete the variable. Raises `ValueError` if it `is_used`."""
        if self.is_used:
            raise ValueError(f"cannot remove '{self.name}', which {self.variable.users[0]} uses")
        self._remove_from_entry_points()
        self.module.globals.remove(self.variable)
        declarations.drop_debug_references(self.module, {self.variable})

    @property
    def _pointer(self) -> PointerType:
        assert isinstance(self.variable.type, PointerType)
        return self.variable.type

    @property
    def _element(self) -> Type:
        type = self.type
        while isinstance(type, ArrayType):
            type = type.element
        return type

    def _remove_from_entry_points(self) -> None:
        for entry in self.module.entry_points:
            entry.interface = tuple(v for v in entry.interface if v is not self.variable)


class Resource(InterfaceVariable):
    """A buffer, image, sampler or acceleration structure: the `variable` of `module`."""

    __slots__ = ()

    @property
    def set(self) -> int:
        """The descriptor set. Assign to it in order to rebind the resource."""
        return self.variable.get_decoration("DescriptorSet") or 0

    @set.setter
    def set(self, value: int) -> None:
        self.variable.set_decoration("DescriptorSet", check_word("set", value))

    @property
    def binding(self) -> int:
        """The binding number. Assign to it in order to rebind the resource."""
        return self.variable.get_decoration("Binding") or 0

    @binding.setter
    def binding(self, value: int) -> None:
        self.variable.set_decoration("Binding", check_word("binding", value))

    @property
    def descriptor_type(self) -> descriptors.DescriptorType:
        """The Vulkan descriptor type, named as in reflection."""
        return descriptors.get_descriptor_type(self._pointer)


class StageVariable(InterfaceVariable):
    """A stage input or output: the `variable` of `module`."""

    __slots__ = ()

    @property
    def location(self) -> int | None:
        """The first location, or None for a built-in. Assigning moves a block's members too."""
        locations = self._get_locations().values()
        return min(locations, default=None)

    @location.setter
    def location(self, value: int) -> None:
        if (previous := self.location) is None:
            raise ValueError(f"the built-in '{self.name}' cannot have a location")
        for member, location in self._get_locations().items():
            target = self.variable if member is None else self._element
            new_location = check_word("location", value) + location - previous
            target.set_decoration("Location", new_location, member=member)

    @property
    def built_ins(self) -> list[str]:
        """The names of the built-ins that it or its members are, such as ["FragCoord"]."""
        return [
            grammar.find_name("BuiltIn", number) or str(number)
            for number in self._get_decorations("BuiltIn").values()
        ]

    def remove(self) -> None:
        """Take the variable out of the stage's interface.

        If it `is_used` it becomes a private variable, so an input reads as zero. Raises
        `ValueError` if an instruction requires an input or an output, as interpolation does.
        """
        if not self.is_used:
            return super().remove()
        pointers = self._find_pointers()
        if any(d.name in ("Block", "BuiltIn") for d in self._element.decorations):
            raise ValueError(f"cannot remove the block '{self.name}', which is in use")
        for pointer in pointers:
            assert isinstance(pointer.type, PointerType)
            pointer.type = PointerType(pointer.type.pointee, "Private")
        self.variable.decorations = ()
        self.variable.initializer = self.variable.initializer or Zero(self.type)
        return self._remove_from_entry_points()

    def _find_pointers(self) -> list[Value]:
        pointers: list[Value] = [self.variable]
        for pointer in pointers:
            for user in pointer.users:
                if isinstance(user.type, PointerType) and origin(user) is self.variable:
                    pointers.append(user)
                elif not _is_plain_access(user):
                    raise ValueError(f"cannot remove '{self.name}', which {user} requires")
        return pointers

    def _get_locations(self) -> dict[int | None, int]:
        return self._get_decorations("Location")

    def _get_decorations(self, name: str) -> dict[int | None, int]:
        """Return the decoration's value by member index, with the variable's own under None."""
        element = self._element
        indices = range(len(element.members)) if isinstance(element, StructType) else ()
        values = {None: self.variable.get_decoration(name)} | {
            index: element.get_decoration(name, index) for index in indices
        }
        return {member: value for member, value in values.items() if value is not None}


def _is_plain_access(instruction: Instruction) -> bool:
    return instruction.op in ("load", "store") or instruction.is_debug_info
