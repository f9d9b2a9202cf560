"""Static facts about a module that guide the choice of its inputs, and edits that apply them."""

import struct
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping

from gpubuild.difftest.spirv.builder import encode_number, get_struct_format
from gpubuild.difftest.spirv.module import ACCESS_CHAINS, Instruction, Module
from gpubuild.ir.spirv import Op, grammar
from gpubuild.ir.spirv.enums import (
    Capability,
    Decoration,
    Dim,
    GlslOp,
    ImageFormat,
    LoopControl,
    StorageClass,
)

type Number = int | float
_COMPARISONS = {*range(Op.IEqual, Op.FUnordGreaterThanEqual + 1), Op.Switch}
_GLSL_COMPARISONS = {
    *range(GlslOp.FMin, GlslOp.SClamp + 1),
    *(GlslOp.NMin, GlslOp.NMax, GlslOp.NClamp, GlslOp.Step, GlslOp.SmoothStep),
}
_DEPTH_COMPARISONS = {o.number for o in grammar.OPCODES.values() if "Dref" in o.name}
_STORAGE_IMAGE = 2  # the "sampled" operand of an image type


def find_compared_constants(module: Module, labels: Container[int]) -> list[Number]:
    """Return the constants that the blocks with `labels` compare against."""
    constants: list[Number] = []
    blocks = (block for block in module.blocks if block.label in labels)
    for instruction in (i for block in blocks for i in block.instructions):
        if (
            instruction.opcode == Op.Switch
            and module.get_type(instruction.operands[0]).operands[0] <= 32
        ):
            constants += instruction.operands[2::2]
        elif instruction.opcode in _COMPARISONS or (
            module.find_glsl_opcode(instruction) in _GLSL_COMPARISONS
        ):
            for index in module.get_id_indices(instruction):
                constants += decode_numbers(module, module.definitions[instruction.operands[index]])
    return constants


def find_specialization_comparands(module: Module) -> list[Number]:
    """Return the constants that expressions over specialization constants compare against."""
    expressions = (g for g in module.globals if g.opcode == Op.SpecConstantOp)
    comparisons = (e for e in expressions if e.operands[0] in _COMPARISONS)
    operands = (module.definitions[id] for e in comparisons for id in e.operands[1:])
    return [number for operand in operands for number in decode_numbers(module, operand)]


def find_specialization_cases(module: Module) -> dict[int | None, list[int]]:
    """Return the cases of the switches on each specialization constant, by constant id."""
    cases: dict[int | None, list[int]] = defaultdict(list)
    for switch in module.find({Op.Switch}):
        selector, _, *targets = switch.operands
        if module.get_type(selector).operands[0] <= 32:
            cases[module.find_decoration(selector, Decoration.SpecId)] += targets[::2]
    return cases


def decode_numbers(module: Module, value: Instruction) -> Iterator[Number]:
    if value.opcode == Op.ConstantComposite:
        for element in value.operands:
            yield from decode_numbers(module, module.definitions[element])
    elif value.opcode in (Op.Constant, Op.SpecConstant):
        data = struct.pack(f"{len(value.operands)}I", *value.operands)
        yield from struct.unpack_from(get_struct_format(module.definitions[value.type]), data)


def specialize(module: Module, values: Mapping[int, Number]) -> None:
    """Replace the default of each specialization constant whose id is in `values`."""
    for constant in module.globals:
        id = module.find_decoration(constant.result, Decoration.SpecId)
        if id is None or id not in values:
            continue
        if constant.opcode == Op.SpecConstant:
            constant.operands = encode_number(module.definitions[constant.type], values[id])
        else:
            constant.opcode = Op.SpecConstantTrue if values[id] else Op.SpecConstantFalse


def disable_unrolling(module: Module) -> None:
    """Unrolling cannot change a result, and can take a driver minutes."""
    for merge in module.find({Op.LoopMerge}):
        merge.operands[2:] = [LoopControl.DontUnroll]


def declare_image_formats(module: Module) -> None:
    """Give each storage image without a format four 32-bit channels, for devices that need one."""
    for capability in module.preamble[Op.Capability]:
        if capability.operands[0] == Capability.StorageImageReadWithoutFormat:
            capability.operands[0] = Capability.Shader
    for image in (g for g in module.globals if g.opcode == Op.TypeImage):
        scalar_type, dimension, *_, usage, format = image.operands[:7]
        if (usage, format) == (
            _STORAGE_IMAGE,
            ImageFormat.Unknown,
        ) and dimension != Dim.SubpassData:
            scalar = module.definitions[scalar_type]
            image.operands[6] = ImageFormat.Rgba32f
            if scalar.opcode == Op.TypeInt:
                image.operands[6] = (
                    ImageFormat.Rgba32i if scalar.operands[1] else ImageFormat.Rgba32ui
                )


def find_depth_comparison_bindings(module: Module) -> set[tuple[int, int]]:
    """Return the set and binding of each image and sampler that a depth comparison uses."""
    sources: dict[int, list[int]] = defaultdict(list)
    parameters = {f.definition.result: f.parameters for f in module.functions}
    for instruction in (i for block in module.blocks for i in block.instructions):
        operands = instruction.operands
        if instruction.opcode == Op.FunctionCall:
            for parameter, argument in zip(parameters[operands[0]], operands[1:], strict=True):
                sources[parameter.result].append(argument)
        elif instruction.opcode == Op.Store:
            sources[operands[0]].append(operands[1])
        elif instruction.opcode in (Op.Load, Op.CopyObject, Op.Image, *ACCESS_CHAINS):
            sources[instruction.result].append(operands[0])
        elif instruction.opcode == Op.SampledImage:
            sources[instruction.result] += operands
    pending = [instruction.operands[0] for instruction in module.find(_DEPTH_COMPARISONS)]
    visited = set[int]()
    while pending:
        visited.add(id := pending.pop())
        pending += sources.pop(id, ())
    return {
        (
            module.find_decoration(variable.result, Decoration.DescriptorSet) or 0,
            module.find_decoration(variable.result, Decoration.Binding) or 0,
        )
        for variable in module.get_variables(StorageClass.UniformConstant)
        if variable.result in visited
    }


def find_integer_push_constants(module: Module) -> set[int]:
    """Return the offsets of the push constant members that the shader reinterprets as integers."""
    offsets = set()
    for cast in module.find({Op.Bitcast}):
        load = module.definitions[cast.operands[0]]
        if load.opcode == Op.Load and module.definitions[cast.type].opcode == Op.TypeInt:
            variable, indices = module.resolve_pointer(load.operands[0])
            if variable in module.get_variables(StorageClass.PushConstant) and len(indices) == 1:
                block, member = module.get_pointee(variable.result), module.find_constant(*indices)
                offsets.add(module.find_decoration(block.result, Decoration.Offset, member) or 0)
    return offsets


def count_dimensions(module: Module) -> int:
    """Return how many dimensions of its launch a kernel reads."""
    inputs = {variable.result for variable in module.get_variables(StorageClass.Input)}
    vectors = {load.result for load in module.find({Op.Load}) if load.operands[0] in inputs}
    axes = [
        i.operands[1] if i.opcode == Op.CompositeExtract else module.find_constant(i.operands[1])
        for i in module.find({Op.CompositeExtract, Op.VectorExtractDynamic})
        if i.operands[0] in vectors
    ]
    return 1 + max((axis or 0 for axis in axes), default=0)
