"""Instrumentation that varies what SPIR-V leaves undefined: some values, and the schedule.

An output that changes with them is undefined, so a pass may change it too.
"""

import math
from functools import reduce

from gpubuild.difftest.spirv.builder import Builder, edit_instructions
from gpubuild.difftest.spirv.module import ACCESS_CHAINS, Instruction, Module
from gpubuild.difftest.spirv.probe import Probe, Word
from gpubuild.ir.spirv import Op, grammar
from gpubuild.ir.spirv.enums import (
    BuiltIn,
    Capability,
    Decoration,
    GlslOp,
    ImageOperands,
    StorageClass,
)

_MAX_POISONED_ELEMENTS = 1024
_COORDINATE_RANGE = -4096, 4096  # beyond it, a float has too few bits to select a texel
_COORDINATE_JITTER = 1 / 2048
_OFFSET_RANGE = -8, 7  # what every device supports
# A comparison of the operand with an index, and either a float or the index of another operand.
type _Condition = tuple[int, int, float | int]
_IS_NAN: list[_Condition] = [(Op.FUnordNotEqual, 0, 0), (Op.FUnordNotEqual, 1, 1)]
_UNDEFINED_GLSL_RESULTS: dict[int | None, list[_Condition]] = {
    GlslOp.Sqrt: [(Op.FOrdLessThan, 0, 0.0)],
    GlslOp.InverseSqrt: [(Op.FOrdLessThanEqual, 0, 0.0)],
    GlslOp.Log: [(Op.FOrdLessThanEqual, 0, 0.0)],
    GlslOp.Log2: [(Op.FOrdLessThanEqual, 0, 0.0)],
    GlslOp.Pow: [(Op.FOrdLessThan, 0, 0.0)],
    GlslOp.Asin: [(Op.FOrdLessThan, 0, -1.0), (Op.FOrdGreaterThan, 0, 1.0)],
    GlslOp.Acos: [(Op.FOrdLessThan, 0, -1.0), (Op.FOrdGreaterThan, 0, 1.0)],
    GlslOp.Acosh: [(Op.FOrdLessThan, 0, 1.0)],
    GlslOp.Atanh: [(Op.FOrdLessThanEqual, 0, -1.0), (Op.FOrdGreaterThanEqual, 0, 1.0)],
    GlslOp.FMin: _IS_NAN,
    GlslOp.FMax: _IS_NAN,
    GlslOp.FClamp: [*_IS_NAN, (Op.FUnordGreaterThan, 1, 2)],
    GlslOp.NClamp: [(Op.FOrdGreaterThan, 1, 2)],
    GlslOp.SClamp: [(Op.SGreaterThan, 1, 2)],
    GlslOp.UClamp: [(Op.UGreaterThan, 1, 2)],
    GlslOp.SmoothStep: [(Op.FOrdEqual, 0, 1)],  # reversed edges are a common idiom
}
# Undefined if the first operand is zero and the second compares so with zero.
_UNDEFINED_AT_ZERO: dict[int | None, int] = {
    GlslOp.Pow: Op.FOrdLessThanEqual,
    GlslOp.Atan2: Op.FOrdEqual,
}
_INTEGER_DIVISIONS = {Op.UDiv, Op.SDiv, Op.UMod, Op.SRem, Op.SMod}
_FLOAT_DIVISIONS = {Op.FDiv, Op.FRem, Op.FMod}
_SHIFTS = {Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic}
_SAMPLES = {
    opcode.number
    for opcode in grammar.OPCODES.values()
    if opcode.name.startswith(("ImageSample", "ImageGather", "ImageDrefGather"))
    and "ImageOperands" in opcode.layout
}
_ARITHMETIC_CAPABILITIES = {
    (Op.TypeInt, 8): Capability.Int8,
    (Op.TypeInt, 16): Capability.Int16,
    (Op.TypeFloat, 16): Capability.Float16,
}


def poison_uninitialized_values(probe: Probe) -> None:
    """Use the poison value in the probe buffer for `OpUndef` and for each variable's content."""
    module = probe.module
    variables = module.get_variables(StorageClass.Private, StorageClass.Output)
    _initialize(probe, probe.prologue, [v for v in variables if v.result not in probe.variables])
    for function in module.functions:
        builder, entry = Builder(module), function.blocks[0]
        _initialize(probe, builder, entry.head)
        replacements: dict[int, int] = {}
        for instruction in (i for block in function.blocks for i in block.instructions):
            for index in module.get_id_indices(instruction):
                id = instruction.operands[index]
                if (value := module.definitions[id]).opcode == Op.Undef:
                    if id not in replacements:
                        replacements[id] = create_poison(probe, builder, value.type) or id
                    instruction.operands[index] = replacements[id]
        entry.body[:0] = builder.instructions


def poison_undefined_results(probe: Probe) -> None:
    """Use the poison value for the result of each operation whose operands are out of range."""
    module = probe.module
    opcodes = {Op.ExtInst, Op.ConvertFToS, Op.ConvertFToU, Op.VectorExtractDynamic}
    opcodes |= _INTEGER_DIVISIONS | _FLOAT_DIVISIONS | _SHIFTS | _SAMPLES
    for instruction, before, after in edit_instructions(module, opcodes):
        if instruction.opcode in (Op.ImageGather, Op.ImageDrefGather):
            _jitter_coordinates(probe, before, instruction)
        if is_number(module, instruction.type) and (conditions := _check(after, instruction)):
            condition = reduce(lambda a, b: after.compute(Op.LogicalOr, a, b), conditions)
            poison_result(probe, after, instruction, condition)


def report_undefined_integers(probe: Probe) -> None:
    """Set `Word.HAS_UNDEFINED_VALUE` after a division by zero or an oversized shift."""
    module = probe.module
    for instruction, _, after in edit_instructions(module, _INTEGER_DIVISIONS | _SHIFTS):
        is_dynamic = module.find_constant(instruction.operands[1]) is None
        if is_dynamic and is_number(module, instruction.type):
            for condition in _check(after, instruction):
                probe.set_bits(after, Word.HAS_UNDEFINED_VALUE, 1, after.reduce(Op.Any, condition))


def _jitter_coordinates(probe: Probe, builder: Builder, gather: Instruction) -> None:
    """A device rounds coordinates, so near a texel's center it may gather either neighbor."""
    coordinates = gather.operands[1]
    type = probe.module.definitions[coordinates].type
    jitter = builder.compute(
        Op.Select,
        builder.compare(
            Op.FOrdLessThan, create_poison(probe, builder, type), builder.get_null(type)
        ),
        *(builder.get_constant(type, sign * _COORDINATE_JITTER) for sign in (-1, 1)),
    )
    _, length = probe.module.get_scalar_type(type)
    is_poisoned = builder.splat(probe.load_flag(builder, Word.IS_POISONED), length)
    moved = builder.compute(Op.FAdd, coordinates, jitter)
    gather.operands[1] = builder.compute(Op.Select, is_poisoned, moved, coordinates)


def poison_result(probe: Probe, after: Builder, instruction: Instruction, condition: int) -> None:
    """Poison the elements of the result of `instruction` for which `condition` is true."""
    module, result = probe.module, instruction.result
    if not is_number(module, instruction.type):
        return
    _, length = module.get_scalar_type(instruction.type)
    if module.get_type(condition).opcode != Op.TypeVector:
        condition = after.splat(condition, length)
    is_poisoned = after.splat(probe.load_flag(after, Word.IS_POISONED), length)
    condition = after.compute(Op.LogicalAnd, condition, is_poisoned)
    poison = create_poison(probe, after, instruction.type)
    instruction.result = module.create_id()
    operands = [condition, poison, instruction.result]
    after.instructions.append(Instruction(Op.Select, instruction.type, result, operands))


def _check(builder: Builder, instruction: Instruction) -> list[int]:
    """Return the conditions under which the result of `instruction` is undefined."""
    module, opcode = builder.module, instruction.opcode
    operands = instruction.operands[2 * (opcode == Op.ExtInst) :]
    width = module.get_scalar_type(instruction.type)[0].operands[0]

    def compare(comparison: int, index: int, number: float) -> int:
        constant = builder.get_constant(module.definitions[operands[index]].type, number)
        return builder.compare(comparison, operands[index], constant)

    if opcode in _INTEGER_DIVISIONS:
        return [compare(Op.IEqual, 1, 0)]
    if opcode in _FLOAT_DIVISIONS:
        return [compare(Op.FOrdEqual, 1, 0)]
    if opcode in _SHIFTS:
        return [compare(Op.UGreaterThanEqual, 1, width)]
    if opcode == Op.VectorExtractDynamic:
        return [compare(Op.UGreaterThanEqual, 1, module.get_type(operands[0]).operands[1])]
    if opcode in _SAMPLES:
        ranges = {1: _COORDINATE_RANGE} | dict.fromkeys(_find_offset(instruction), _OFFSET_RANGE)
        tests = []
        for index, (low, high) in ranges.items():
            scalar, _ = module.get_scalar_type(module.definitions[operands[index]].type)
            is_float = scalar.opcode == Op.TypeFloat
            tests.append(compare(Op.FUnordLessThan if is_float else Op.SLessThan, index, low))
            tests.append(compare(Op.FOrdGreaterThan if is_float else Op.SGreaterThan, index, high))
        return [builder.reduce(Op.Any, test) for test in tests]
    if opcode != Op.ExtInst:  # a conversion to an integer
        if not is_number(module, source_type := module.definitions[operands[0]].type):
            return []
        is_half = module.get_scalar_type(source_type)[0].operands[0] == 16
        limit = 2.0 ** (width - (opcode == Op.ConvertFToS))
        limit = math.inf if is_half and limit > 65504 else limit
        minimum = -limit if opcode == Op.ConvertFToS else -1.0
        return [
            compare(Op.FUnordGreaterThanEqual, 0, limit),
            compare(Op.FOrdLessThanEqual, 0, minimum),
        ]
    glsl_opcode = module.find_glsl_opcode(instruction)
    conditions = [
        compare(comparison, index, other)
        if isinstance(other, float)
        else builder.compare(comparison, operands[index], operands[other])
        for comparison, index, other in _UNDEFINED_GLSL_RESULTS.get(glsl_opcode, ())
    ]
    if comparison := _UNDEFINED_AT_ZERO.get(glsl_opcode):
        tests = [compare(Op.FOrdEqual, 0, 0), compare(comparison, 1, 0)]
        conditions.append(builder.compute(Op.LogicalAnd, *tests))
    if glsl_opcode == GlslOp.Normalize:  # a division by the length
        conditions.append(builder.reduce(Op.All, compare(Op.FOrdEqual, 0, 0)))
    return conditions


def _find_offset(sample: Instruction) -> list[int]:
    """Return the index of the run-time texel offset of `sample`, if it has one."""
    index = grammar.OPCODES[sample.opcode].layout.index("ImageOperands")
    if len(sample.operands) <= index or not (mask := sample.operands[index]) & ImageOperands.Offset:
        return []
    preceding_operands = grammar.get_parameters("ImageOperands", mask & ImageOperands.Offset - 1)
    return [index + 1 + len(preceding_operands)]


def is_number(module: Module, type: int) -> bool:
    """Return True if `type` is a scalar or a vector with which the module may do arithmetic."""
    scalar, _ = module.get_scalar_type(type)
    if scalar.opcode != Op.TypeInt and (scalar.opcode, len(scalar.operands)) != (Op.TypeFloat, 1):
        return False
    capability = _ARITHMETIC_CAPABILITIES.get((scalar.opcode, scalar.operands[0]))
    return capability is None or module.has_capability(capability)


def _initialize(probe: Probe, builder: Builder, variables: list[Instruction]) -> None:
    module = probe.module
    for variable in variables:
        type = module.get_pointee(variable.result).result
        has_initializer = len(variable.operands) > 1
        if has_initializer or module.find_decoration(type, Decoration.BuiltIn, 0) is not None:
            continue
        if poison := create_poison(probe, builder, type):
            builder.store(variable.result, poison)


def create_poison(probe: Probe, builder: Builder, type: int) -> int:
    """Return the poison value as `type`, or 0 if that cannot be constructed."""
    definition = probe.module.definitions[type]
    if members := probe.module.get_member_types(definition):
        values = {member: create_poison(probe, builder, member) for member in set(members)}
        if len(members) > _MAX_POISONED_ELEMENTS or not all(values.values()):
            return 0
        return builder.emit(Op.CompositeConstruct, type, *(values[member] for member in members))
    if definition.opcode == Op.TypeBool:
        return probe.load_flag(builder, Word.POISON_INTEGER)
    if not is_number(probe.module, type):
        return 0
    if definition.opcode == Op.TypeFloat:
        bits = probe.load_setting(builder, Word.POISON_FLOAT)
        value, conversion = builder.emit(Op.Bitcast, builder.float_type, bits), Op.FConvert
    else:
        value, conversion = probe.load_setting(builder, Word.POISON_INTEGER), Op.SConvert
    if probe.module.definitions[value].type == type:
        return value
    return builder.emit(Op.Bitcast if definition.operands[0] == 32 else conversion, type, value)


def add_reversed_schedule(probe: Probe) -> None:
    """With `Word.IS_REVERSED`, mirror each invocation's ids, which reverses the order of a race.

    Local ids stay in a shader that uses subgroups, since it may rely on their mapping to lanes.
    """
    module, builder = probe.module, probe.prologue
    users = module.find({Op.Load, Op.CopyObject, *ACCESS_CHAINS})
    vector_type = builder.get_vector_type(builder.uint_type, 3)
    size = module.declare(
        Op.ConstantComposite, vector_type, *map(builder.get_uint, probe.workgroup_size)
    )

    def mirror(id: int, count: int) -> int:
        type = module.definitions[id].type
        last = builder.compute(Op.ISub, count, builder.get_constant(type, 1))
        is_reversed = probe.load_flag(builder, Word.IS_REVERSED)
        condition = builder.splat(is_reversed, module.get_scalar_type(type)[1])
        return builder.compute(Op.Select, condition, builder.compute(Op.ISub, last, id), id)

    group = builder.load_builtin(BuiltIn.WorkgroupId, 3)
    group = mirror(group, builder.load_builtin(BuiltIn.NumWorkgroups, 3))
    local = builder.load_builtin(BuiltIn.LocalInvocationId, 3)
    index = builder.load_builtin(BuiltIn.LocalInvocationIndex)
    names = [grammar.get_name("Capability", c.operands[0]) for c in module.preamble[Op.Capability]]
    if not any(name.startswith(("Group", "Subgroup")) for name in names):
        local = mirror(local, size)
        index = mirror(index, builder.get_uint(math.prod(probe.workgroup_size)))
    for builtin, value in {
        BuiltIn.WorkgroupId: group,
        BuiltIn.LocalInvocationId: local,
        BuiltIn.LocalInvocationIndex: index,
        BuiltIn.GlobalInvocationId: builder.multiply_add(group, size, local),
    }.items():
        if not (variable := module.find_builtin(builtin)):
            continue
        type = module.get_pointee(variable.result).result
        copy = builder.add_variable(StorageClass.Private, type)
        is_unsigned = module.definitions[value].type == type
        builder.store(copy, value if is_unsigned else builder.emit(Op.Bitcast, type, value))
        pointers = {variable.result: copy}
        for user in users:
            if user.operands[0] in pointers:
                user.operands[0] = pointers[user.operands[0]]
                if user.opcode != Op.Load:
                    pointee = module.get_pointee(user.result).result
                    user.type = builder.get_pointer_type(StorageClass.Private, pointee)
                    pointers[user.result] = user.result
