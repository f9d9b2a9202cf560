"""Connects a shader to the fixed-function stages: pass-through shaders, and vertex capture."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpubuild.difftest.spirv.builder import Builder, add_void_function, wrap_entry_point
from gpubuild.difftest.spirv.module import ACCESS_CHAINS, Instruction, Module
from gpubuild.ir.spirv import Op, assemble, encode, encode_string
from gpubuild.ir.spirv.binary import MAGIC
from gpubuild.ir.spirv.enums import (
    AddressingModel,
    BuiltIn,
    Capability,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    MemoryModel,
    StorageClass,
)

MAX_LOCATIONS = 32
VERTEX_COUNT, INSTANCE_COUNT = 64, 2
# A captured vertex has 4 words for each location, and then these ranges of words.
BUILTIN_WORDS = {
    "Position": range(128, 132),
    "PointSize": range(132, 133),
    "Layer": range(133, 134),
    "ViewportIndex": range(134, 135),
    "ClipDistance": range(136, 144),
    "CullDistance": range(144, 152),
}
CAPTURE_WORDS = 152
_COMPOSITES = Op.TypeStruct, Op.TypeArray, Op.TypeMatrix
_BUILTIN_OFFSETS = {getattr(BuiltIn, name): words.start for name, words in BUILTIN_WORDS.items()}


class Slot(NamedTuple):
    """A scalar or a vector at one location of a stage's interface."""

    name: str
    location: int
    component: int
    scalar: str  # "float32", "int32" or "uint32"
    length: int


def create_passthrough_shader(
    execution_model: int, slots: Sequence[Slot], consumer: Module | None = None
) -> bytes:
    """Return a shader that copies the input at location n to the output `slots[n]`.

    A vertex shader takes its position from the location after those. A block, an array or a matrix
    among the inputs of the fragment shader `consumer` gets an output of the same type.
    """
    main = 1
    words = [MAGIC, 0x10000, 0, main + 1, 0, *encode(Op.Capability, [Capability.Shader])]
    words += encode(Op.MemoryModel, [AddressingModel.Logical, MemoryModel.GLSL450])
    words += encode(Op.EntryPoint, [execution_model, main, *encode_string("main")])
    if is_fragment := execution_model == ExecutionModel.Fragment:
        words += encode(Op.ExecutionMode, [main, ExecutionMode.OriginUpperLeft])
    module = Module(assemble(words))
    builder = add_void_function(module, main)

    def load_input(location: int, type: int) -> int:
        source = builder.add_variable(StorageClass.Input, type)
        module.decorate(source, Decoration.Location, location)
        if is_fragment:
            module.decorate(source, Decoration.Flat)
        return builder.load(source)

    values = {}
    for location, slot in enumerate(slots):
        integer_type = module.declare(Op.TypeInt, 0, 32, slot.scalar == "int32")
        scalar_type = builder.float_type if slot.scalar == "float32" else integer_type
        type = builder.get_vector_type(scalar_type, slot.length)
        values[slot.location, slot.component] = load_input(location, type)
    if consumer:
        _add_composite_outputs(builder, consumer, values)
    for (location, component), value in values.items():
        _add_output(
            builder, value, {Decoration.Location: location, Decoration.Component: component or None}
        )
    if not is_fragment:
        position = load_input(len(slots), builder.get_vector_type(builder.float_type, 4))
        _add_output(builder, position, {Decoration.BuiltIn: BuiltIn.Position})
    return module.encode()


def _add_output(builder: Builder, value: int, decorations: Mapping[int, int | None]) -> None:
    output = builder.add_variable(StorageClass.Output, builder.module.definitions[value].type)
    builder.store(output, value)
    for decoration, operand in decorations.items():
        if operand is not None:
            builder.module.decorate(output, decoration, operand)


def _add_composite_outputs(
    builder: Builder, consumer: Module, values: dict[tuple[int, int], int]
) -> None:
    """Output the composite inputs of `consumer`, and remove their elements from `values`."""
    module, location, component = builder.module, 0, 0

    def construct(type: Instruction) -> int:
        nonlocal location
        if type.opcode not in _COMPOSITES:
            location += 1
            return values.pop((location - 1, component))
        elements = []
        for index, member in enumerate(consumer.get_member_types(type)):
            explicit_location = consumer.find_decoration(type.result, Decoration.Location, index)
            location = location if explicit_location is None else explicit_location
            elements.append(construct(consumer.definitions[member]))
        operands = [module.definitions[element].type for element in elements]
        if type.opcode != Op.TypeStruct:
            length = (
                builder.get_uint(len(elements)) if type.opcode == Op.TypeArray else len(elements)
            )
            return builder.emit(
                Op.CompositeConstruct,
                module.declare(type.opcode, 0, operands[0], length),
                *elements,
            )
        struct = module.add_global(Op.TypeStruct, 0, *operands)
        for annotation in consumer.decorations.get(type.result, ()):
            if annotation.opcode in (Op.Decorate, Op.MemberDecorate):
                module.decorate(struct, *annotation.operands[1:], opcode=annotation.opcode)
        return builder.emit(Op.CompositeConstruct, struct, *elements)

    for variable in consumer.get_variables(StorageClass.Input):
        type = consumer.get_pointee(variable.result)
        decorations = {
            decoration: consumer.find_decoration(variable.result, decoration)
            for decoration in (Decoration.Location, Decoration.Component)
        }
        first_location = decorations[Decoration.Location]
        if first_location is None:
            first_location = consumer.find_decoration(type.result, Decoration.Location, 0)
        location, component = first_location or 0, decorations[Decoration.Component] or 0
        is_composite = type.opcode in _COMPOSITES and consumer.get_member_types(type)
        if is_composite and first_location is not None and (location, component) in values:
            _add_output(builder, construct(type), decorations)


def add_output_capture(module: Module, binding_number: int) -> None:
    """Make a vertex shader store its outputs in a buffer of `CAPTURE_WORDS` for each vertex."""
    builder, get_uint = Builder(module), Builder(module).get_uint
    words: dict[int, int] = {}
    for pointer, offset, is_packed in _find_outputs(builder):
        for vector in _split_vectors(builder, builder.load(pointer)):
            scalar_type, length = module.get_scalar_type(module.definitions[vector].type)
            for n in range(length):
                scalar = vector
                if length > 1:
                    scalar = builder.emit(Op.CompositeExtract, scalar_type.result, vector, n)
                if scalar_type.result != builder.uint_type:
                    scalar = builder.emit(Op.Bitcast, builder.uint_type, scalar)
                words[offset + n] = scalar
            offset += length if is_packed else 4
    instance, vertex = (
        builder.compute(Op.UMod, builder.load_builtin(builtin), get_uint(count))
        for builtin, count in (
            (BuiltIn.InstanceIndex, INSTANCE_COUNT),
            (BuiltIn.VertexIndex, VERTEX_COUNT),
        )
    )
    index = builder.multiply_add(instance, get_uint(VERTEX_COUNT), vertex)
    vector_type = builder.get_vector_type(builder.uint_type, 4)
    buffer = builder.add_buffer(binding_number, vector_type, 16)
    for row in sorted({offset // 4 for offset in words if offset < CAPTURE_WORDS}):
        scalars = (words.get(4 * row + n, get_uint(0)) for n in range(4))
        element = builder.multiply_add(index, get_uint(CAPTURE_WORDS // 4), get_uint(row))
        pointer = builder.get_element_pointer(buffer, get_uint(0), element)
        builder.store(pointer, builder.emit(Op.CompositeConstruct, vector_type, *scalars))
    wrap_entry_point(module, Builder(module), builder)


def find_builtin_outputs(module: Module) -> list[str]:
    """Return the built-in outputs that a vertex shader accesses, as keys of `BUILTIN_WORDS`."""
    offsets = {offset for _, offset, _ in _find_outputs(Builder(module.copy()))}
    return [name for name, words in BUILTIN_WORDS.items() if words.start in offsets]


def _find_outputs(builder: Builder) -> Iterator[tuple[int, int, bool]]:
    """Yield a pointer to each output, its offset in words, and whether it is a built-in."""
    module = builder.module
    accesses = [
        module.resolve_pointer(i.operands[0]) for i in module.find({Op.Store, *ACCESS_CHAINS})
    ]
    chains = [module.resolve_pointer(chain.result) for chain in module.find(ACCESS_CHAINS)]
    members = {(base, module.find_constant(indices[0])) for base, indices in chains if indices}
    accessed = {base for base, _ in accesses}
    accessed |= {
        module.definitions[id] for i in module.find({Op.FunctionCall}) for id in i.operands
    }
    for variable in module.get_variables(StorageClass.Output):
        if variable not in accessed:
            continue
        if output := _locate_output(module, variable.result):
            yield variable.result, *output
            continue
        block = module.get_pointee(variable.result)
        for member in range(len(block.operands) * (block.opcode == Op.TypeStruct)):
            output = _locate_output(module, block.result, member)
            if output and (not output[1] or (variable, member) in members):
                pointer = builder.get_element_pointer(variable.result, builder.get_uint(member))
                yield pointer, *output


def _locate_output(module: Module, id: int, member: int | None = None) -> tuple[int, bool] | None:
    if (builtin := module.find_decoration(id, Decoration.BuiltIn, member)) in _BUILTIN_OFFSETS:
        return _BUILTIN_OFFSETS[builtin], True
    if (location := module.find_decoration(id, Decoration.Location, member)) is None:
        return None
    return 4 * location + (module.find_decoration(id, Decoration.Component, member) or 0), False


def _split_vectors(builder: Builder, value: int) -> Iterator[int]:
    type: Instruction = builder.module.get_type(value)
    if type.opcode in (Op.TypeVector, Op.TypeInt, Op.TypeFloat):
        yield value
        return
    for index, member in enumerate(builder.module.get_member_types(type)):
        yield from _split_vectors(builder, builder.emit(Op.CompositeExtract, member, value, index))
