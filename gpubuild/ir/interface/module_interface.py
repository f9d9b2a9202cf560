"""Lists and extends a module's resources, inputs, outputs and specialization constants."""

from collections.abc import Mapping

from gpubuild.ir.interface import block_layout
from gpubuild.ir.interface.specialization import SpecializationConstant
from gpubuild.ir.interface.variables import InterfaceVariable, Resource, StageVariable, check_word
from gpubuild.ir.module import Module
from gpubuild.ir.spirv import descriptors, enums, grammar
from gpubuild.ir.types import BOOL, F32, OpaqueType, PointerType, StructType, Type, int_type
from gpubuild.ir.values import SpecConstant, TypeOperand, Variable

_DIMENSIONS = {name: number for number, name in descriptors.DIMENSIONS.items()}
_IMAGE_FORMATS = {name: number for number, name in descriptors.IMAGE_FORMATS.items()}


class ModuleInterface:
    """The interface of `module`. For an LLVM module the lists are empty and adding is an error.

    Each `add_` method raises `ValueError` if the binding, location or id is already taken.
    """

    __slots__ = ("_module",)

    def __init__(self, module: Module) -> None:
        self._module = module

    @property
    def resources(self) -> tuple[Resource, ...]:
        """The variables that are bound through descriptor sets, in declaration order."""
        variables = self._module.find_variables(*descriptors.STORAGE_CLASSES)
        bound = (v for v in variables if v.get_decoration("Binding") is not None)
        return tuple(Resource(self._module, variable) for variable in bound)

    @property
    def push_constants(self) -> tuple[InterfaceVariable, ...]:
        """The push-constant blocks; each entry point uses at most one."""
        variables = self._module.find_variables("PushConstant")
        return tuple(InterfaceVariable(self._module, variable) for variable in variables)

    @property
    def inputs(self) -> tuple[StageVariable, ...]:
        """The stage's inputs, including built-ins."""
        return self._list_stage_variables("Input")

    @property
    def outputs(self) -> tuple[StageVariable, ...]:
        """The stage's outputs, including built-ins."""
        return self._list_stage_variables("Output")

    @property
    def specialization_constants(self) -> tuple[SpecializationConstant, ...]:
        """The constants that have an id. A workgroup size may share its id with a named one."""
        return tuple(
            SpecializationConstant(self._module, node)
            for node in self._module.globals
            if isinstance(node, SpecConstant) and node.get_decoration("SpecId") is not None
        )

    def add_buffer(
        self,
        name: str,
        members: Mapping[str, Type],
        set: int,
        binding: int,
        *,
        uniform: bool = False,
    ) -> Resource:
        """Add and return a buffer `name` at `set` and `binding`, whose block has `members`.

        It is a std430 storage buffer, or a std140 buffer if `uniform`. The last member of a storage
        buffer may be an `ArrayType` with no length.
        """
        rule = block_layout.STD140 if uniform else block_layout.STD430
        block = block_layout.create_struct(members, rule)
        block.name = name
        block.set_decoration("Block")
        return self._add_resource(
            name, block, "Uniform" if uniform else "StorageBuffer", set, binding
        )

    def add_texture(
        self,
        name: str,
        set: int,
        binding: int,
        *,
        dimension: str = "2d",
        arrayed: bool = False,
        scalar: Type = F32,
        combined: bool = True,
    ) -> Resource:
        """Add and return a texture `name` at `set` and `binding`, with texels of type `scalar`.

        `dimension` is "1d", "2d", "3d" or "cube", and the texture has layers if `arrayed`. It is a
        combined image sampler if `combined`, and otherwise a sampled image.
        """
        type = _create_image(
            scalar, dimension, arrayed, descriptors.SAMPLED, enums.ImageFormat.Unknown
        )
        if combined:
            type = OpaqueType("TypeSampledImage", (TypeOperand(type),))
        return self._add_resource(name, type, "UniformConstant", set, binding)

    def add_storage_image(
        self,
        name: str,
        format: str,
        set: int,
        binding: int,
        *,
        dimension: str = "2d",
        arrayed: bool = False,
    ) -> Resource:
        """Add and return a storage image `name` at `set` and `binding`.

        `format` is GLSL's name, such as "r32ui". `dimension` and `arrayed` are as for a texture.
        """
        if format not in _IMAGE_FORMATS:
            raise ValueError(f"'{format}' is not an image format")
        scalar = (
            int_type(64 if "64" in format else 32, not format.endswith("ui"))
            if format.endswith("i")
            else F32
        )
        type = _create_image(
            scalar, dimension, arrayed, descriptors.STORAGE, _IMAGE_FORMATS[format]
        )
        return self._add_resource(name, type, "UniformConstant", set, binding)

    def add_sampler(self, name: str, set: int, binding: int) -> Resource:
        """Add and return a sampler `name` at `set` and `binding`."""
        return self._add_resource(name, OpaqueType("TypeSampler"), "UniformConstant", set, binding)

    def add_push_constant(
        self, name: str, type: Type, offset: int | None = None
    ) -> tuple[Variable, int]:
        """Add a push constant `name` of `type`, at byte `offset` or else after the existing ones.

        Returns the block's variable and the member's index, the arguments of `Builder.element`.
        """
        blocks = self.push_constants
        if len(blocks) > 1:
            raise ValueError("the module has several push-constant blocks")
        block = blocks[0].type if blocks else StructType(())
        assert isinstance(block, StructType)
        index = block_layout.append_member(block, name, type, block_layout.STD430, offset)
        block.set_decoration("Block")
        return blocks[0].variable if blocks else self._add_variable(
            "", block, "PushConstant"
        ), index

    def add_input(
        self, name: str, type: Type, location: int, *, flat: bool = False
    ) -> StageVariable:
        """Add and return an input `name` of `type` at `location`.

        It is not interpolated if `flat`, or if it is an integer or a double in a fragment shader.
        """
        result = self._add_stage_variable(name, type, "Input", location)
        if flat or self._requires_flat(type):
            result.variable.set_decoration("Flat")
        return result

    def add_output(self, name: str, type: Type, location: int) -> StageVariable:
        """Add and return an output `name` of `type` at `location`."""
        return self._add_stage_variable(name, type, "Output", location)

    def get_built_in(self, name: str, type: Type, *, output: bool = False) -> StageVariable:
        """Return the built-in input `name`, such as "FragCoord", or the built-in `output`.

        If the module lacks it, it is added with `type`. An existing one keeps its own type, and may
        be a block such as gl_PerVertex: see `StageVariable.built_ins`.
        """
        storage = "Output" if output else "Input"
        number = grammar.get_number("BuiltIn", name)
        for existing in self._list_stage_variables(storage):
            if name in existing.built_ins:
                return existing
        variable = self._add_variable(name, type, storage)
        variable.set_decoration("BuiltIn", number)
        if not output and self._requires_flat(type):
            variable.set_decoration("Flat")
        return StageVariable(self._module, variable)

    def add_specialization_constant(
        self, name: str, type: Type, id: int, default: float
    ) -> SpecializationConstant:
        """Add and return the constant `name` of the scalar `type`, with `id` and `default`."""
        self._check_is_vulkan()
        for existing in self.specialization_constants:
            if existing.id == id:
                raise ValueError(f"constant id {id} is already taken by '{existing.name}'")
        value = SpecConstant(type, "SpecConstant", ())
        value.name, value.module = name, self._module
        result = SpecializationConstant(self._module, value)
        result.id, result.default = id, default
        self._module.globals.append(value)
        return result

    def _list_stage_variables(self, storage: str) -> tuple[StageVariable, ...]:
        return tuple(StageVariable(self._module, v) for v in self._module.find_variables(storage))

    def _requires_flat(self, type: Type) -> bool:
        is_fragment = any(entry.model == "Fragment" for entry in self._module.entry_points)
        return is_fragment and type is not BOOL and (type.is_int or type.width == 64)

    def _check_is_vulkan(self) -> None:
        if self._module.llvm:
            raise TypeError(f"a module in {self._module.dialect.name} has no Vulkan interface")

    def _add_variable(self, name: str, type: Type, storage: str) -> Variable:
        self._check_is_vulkan()
        variable = Variable(PointerType(type, storage))
        variable.name = name
        self._module.globals.append(variable)
        return variable

    def _add_resource(
        self, name: str, type: Type, storage: str, set: int, binding: int
    ) -> Resource:
        slot = check_word("set", set), check_word("binding", binding)
        for existing in self.resources:
            if (existing.set, existing.binding) == slot:
                raise ValueError(
                    f"set {set}, binding {binding} is already taken by '{existing.name}'"
                )
        resource = Resource(self._module, self._add_variable(name, type, storage))
        resource.set, resource.binding = slot
        return resource

    def _add_stage_variable(
        self, name: str, type: Type, storage: str, location: int
    ) -> StageVariable:
        check_word("location", location)
        for existing in self._list_stage_variables(storage):
            if existing.location == location:
                raise ValueError(f"location {location} is already taken by '{existing.name}'")
        variable = self._add_variable(name, type, storage)
        variable.set_decoration("Location", location)
        if len(self._module.entry_points) == 1:  # otherwise it joins those that use it
            self._module.entry_points[0].interface += (variable,)
        return StageVariable(self._module, variable)


def _create_image(
    scalar: Type, dimension: str, arrayed: bool, usage: int, format: int
) -> OpaqueType:
    if dimension not in ("1d", "2d", "3d", "cube"):
        raise ValueError(f"dimension must be 1d, 2d, 3d or cube, not '{dimension}'")
    return descriptors.Image(
        scalar, _DIMENSIONS[dimension], 0, arrayed, 0, usage, format
    ).create_type()
