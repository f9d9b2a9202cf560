"""Kinds of wrong edit to a SPIR-V module, each modeled on a mistake that a pass can make."""

from collections.abc import Callable, Iterator
from functools import partial

from gpubuild.difftest.spirv.builder import Builder
from gpubuild.difftest.spirv.module import Block, Instruction, Module
from gpubuild.difftest.spirv.queries import decode_numbers
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import BuiltIn, Decoration, GlslOp, ImageOperands, StorageClass

type Edit = Callable[[], object]
type Mutation = Callable[[Module, Block, Instruction], Iterator[Edit]]
"""Yields each edit of its kind that applies to one instruction."""


def set_operands(instruction: Instruction, start: int, *operands: int) -> None:
    instruction.operands[start : start + len(operands)] = operands


def replace_with_copy(instruction: Instruction, value: int) -> None:
    instruction.opcode, instruction.operands = Op.CopyObject, [value]


def exchange_opcodes(*pairs: tuple[int, int], is_glsl: bool = False) -> Mutation:
    table = dict(pairs) | {second: first for first, second in pairs}

    def mutate(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
        if is_glsl and (opcode := module.find_glsl_opcode(instruction)) in table:
            yield partial(set_operands, instruction, 1, table[opcode or 0])
        elif not is_glsl and instruction.opcode in table:
            yield partial(setattr, instruction, "opcode", table[instruction.opcode])

    return mutate


def swap_operands(start: int, *opcodes: int, is_glsl: bool = False) -> Mutation:
    def mutate(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
        if (module.find_glsl_opcode(instruction) if is_glsl else instruction.opcode) in opcodes:
            first, second = instruction.operands[start : start + 2]
            if first != second:
                yield partial(set_operands, instruction, start, second, first)

    return mutate


def skip_operation(*opcodes: int, is_glsl: bool = False) -> Mutation:
    def mutate(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
        if (module.find_glsl_opcode(instruction) if is_glsl else instruction.opcode) in opcodes:
            yield partial(replace_with_copy, instruction, instruction.operands[2 * is_glsl])

    return mutate


def delete_instruction(*opcodes: int) -> Mutation:
    def mutate(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
        if instruction.opcode in opcodes:
            yield partial(block.body.remove, instruction)

    return mutate


def change_constant(
    type_opcode: int, constant_opcode: int, change: Callable[[float], float]
) -> Mutation:
    def mutate(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
        if instruction.opcode in (Op.ControlBarrier, Op.MemoryBarrier, Op.AccessChain):
            return  # their constants are not arithmetic
        for index in module.get_id_indices(instruction):
            value = module.definitions[instruction.operands[index]]
            if (
                value.opcode == constant_opcode
                and module.get_type(value.result).opcode == type_opcode
            ):
                (number,) = decode_numbers(module, value)
                if number >= 0 or type_opcode == Op.TypeFloat:
                    yield partial(set_constant, module, instruction, index, change(number))

    return mutate


def set_constant(module: Module, instruction: Instruction, index: int, number: float) -> None:
    type = module.definitions[instruction.operands[index]].type
    instruction.operands[index] = Builder(module).get_constant(type, number)


def select_wrong_component(
    module: Module, block: Block, instruction: Instruction
) -> Iterator[Edit]:
    if instruction.opcode in (Op.CompositeExtract, Op.VectorShuffle):
        *_, component = instruction.operands
        yield partial(set_operands, instruction, len(instruction.operands) - 1, abs(component - 1))


def select_wrong_member(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode == Op.AccessChain:
        last = len(instruction.operands) - 1
        if (index := module.find_constant(instruction.operands[last])) is not None:
            yield partial(set_constant, module, instruction, last, abs(index - 1))


def fix_dynamic_index(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode == Op.AccessChain:
        for position, index in enumerate(instruction.operands[1:], 1):
            if module.find_constant(index) is None:
                yield partial(set_constant, module, instruction, position, 0)


def fold_branch(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode == Op.BranchConditional and block.tail[0].opcode == Op.SelectionMerge:
        for opcode in (Op.ConstantTrue, Op.ConstantFalse):
            constant = module.declare(opcode, Builder(module).bool_type)
            yield partial(set_operands, instruction, 0, constant)


def delete_discard(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode in (Op.Kill, Op.TerminateInvocation):
        yield partial(setattr, instruction, "opcode", Op.Return)


def transpose_product(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    def edit() -> None:
        instruction.opcode = Op.VectorTimesMatrix
        instruction.operands.reverse()

    if instruction.opcode == Op.MatrixTimesVector:
        yield edit


def sample_level_zero(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    def edit() -> None:
        builder = Builder(module)
        instruction.opcode = Op.ImageSampleExplicitLod
        instruction.operands[2:] = ImageOperands.Lod, builder.get_constant(builder.float_type, 0)

    if instruction.opcode == Op.ImageSampleImplicitLod:
        yield edit


def reduce_precision(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    def edit() -> None:
        rounding = Instruction(Op.QuantizeToF16, instruction.type, instruction.result, [])
        instruction.result = module.create_id()
        rounding.operands.append(instruction.result)
        block.body.insert(block.body.index(instruction) + 1, rounding)

    if instruction.opcode in (Op.FMul, Op.FAdd, Op.Dot):
        yield edit


def use_local_id(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    variable = module.find_builtin(BuiltIn.GlobalInvocationId)
    if variable and variable.result in instruction.operands[:1] and instruction.type:
        for annotation in module.decorations[variable.result]:
            if not module.find_builtin(BuiltIn.LocalInvocationId):
                yield partial(set_operands, annotation, 2, BuiltIn.LocalInvocationId)


def make_input_flat(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode == Op.Load:
        variable, _ = module.resolve_pointer(instruction.operands[0])
        location, flat = (
            module.find_decoration(variable.result, d)
            for d in (Decoration.Location, Decoration.Flat)
        )
        if variable.operands[:1] == [StorageClass.Input] and location is not None and flat is None:
            yield partial(module.decorate, variable.result, Decoration.Flat)


def mirror_comparison(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    def edit() -> None:
        instruction.opcode = mirrored[instruction.opcode]
        instruction.operands.reverse()

    mirrored: dict[int, int] = {Op.ULessThan: Op.UGreaterThan, Op.FOrdGreaterThan: Op.FOrdLessThan}
    if instruction.opcode in mirrored:
        yield edit


def negate_branch(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    def edit() -> None:
        condition, on_true, on_false = instruction.operands[:3]
        negation = Builder(module, block.body).compute(Op.LogicalNot, condition)
        instruction.operands[:] = negation, on_false, on_true

    if instruction.opcode == Op.BranchConditional:
        yield edit


def repeat_instruction(module: Module, block: Block, instruction: Instruction) -> Iterator[Edit]:
    if instruction.opcode in (Op.Store, Op.ControlBarrier):
        copy = Instruction(instruction.opcode, 0, 0, instruction.operands)
        yield partial(block.body.insert, block.body.index(instruction), copy)


EQUIVALENT_MUTATIONS: dict[str, Mutation] = {
    "commuted operands": swap_operands(0, Op.IAdd, Op.IMul, Op.BitwiseAnd, Op.LogicalAnd),
    "mirrored comparison": mirror_comparison,
    "negated branch": negate_branch,
    "repeated instruction": repeat_instruction,
}
MUTATIONS: dict[str, Mutation] = {
    "float add/subtract": exchange_opcodes((Op.FAdd, Op.FSub)),
    "float multiply/divide": exchange_opcodes((Op.FMul, Op.FDiv)),
    "integer add/subtract": exchange_opcodes((Op.IAdd, Op.ISub)),
    "quotient/remainder": exchange_opcodes((Op.UDiv, Op.UMod), (Op.SDiv, Op.SMod)),
    "signedness": exchange_opcodes(
        (Op.SDiv, Op.UDiv),
        (Op.ShiftRightArithmetic, Op.ShiftRightLogical),
        (Op.ConvertSToF, Op.ConvertUToF),
        (Op.SLessThan, Op.ULessThan),
    ),
    "bitwise and/or": exchange_opcodes((Op.BitwiseAnd, Op.BitwiseOr)),
    "logical and/or": exchange_opcodes((Op.LogicalAnd, Op.LogicalOr)),
    "shift direction": exchange_opcodes((Op.ShiftLeftLogical, Op.ShiftRightLogical)),
    "integer boundary": exchange_opcodes(
        (Op.ULessThan, Op.ULessThanEqual),
        (Op.UGreaterThan, Op.UGreaterThanEqual),
        (Op.SLessThan, Op.SLessThanEqual),
        (Op.SGreaterThan, Op.SGreaterThanEqual),
    ),
    "float boundary": exchange_opcodes(
        (Op.FOrdLessThan, Op.FOrdLessThanEqual), (Op.FOrdGreaterThan, Op.FOrdGreaterThanEqual)
    ),
    "unordered comparison": exchange_opcodes(
        (Op.FOrdLessThan, Op.FUnordLessThan), (Op.FOrdGreaterThan, Op.FUnordGreaterThan)
    ),
    "negated equality": exchange_opcodes(
        (Op.IEqual, Op.INotEqual), (Op.FOrdEqual, Op.FUnordNotEqual)
    ),
    "atomic add/exchange": exchange_opcodes((Op.AtomicIAdd, Op.AtomicExchange)),
    "derivative axis": exchange_opcodes((Op.DPdx, Op.DPdy)),
    "min/max": exchange_opcodes(
        (GlslOp.FMin, GlslOp.FMax),
        (GlslOp.UMin, GlslOp.UMax),
        (GlslOp.SMin, GlslOp.SMax),
        is_glsl=True,
    ),
    "related function": exchange_opcodes(
        (GlslOp.Sin, GlslOp.Cos),
        (GlslOp.Exp, GlslOp.Exp2),
        (GlslOp.Log, GlslOp.Log2),
        (GlslOp.Sqrt, GlslOp.InverseSqrt),
        (GlslOp.Floor, GlslOp.Trunc),
        is_glsl=True,
    ),
    "swapped operands": swap_operands(0, Op.FSub, Op.FDiv, Op.ISub, Op.UDiv, Op.MatrixTimesMatrix),
    "swapped arguments": swap_operands(
        2, GlslOp.Pow, GlslOp.Cross, GlslOp.FMix, GlslOp.Reflect, GlslOp.Step, is_glsl=True
    ),
    "swapped select arms": swap_operands(1, Op.Select),
    "inverted branch": swap_operands(1, Op.BranchConditional),
    "folded branch": fold_branch,
    "lost negation": skip_operation(Op.FNegate, Op.SNegate, Op.LogicalNot, Op.Not),
    "lost factor": skip_operation(Op.IMul, Op.FMul, Op.VectorTimesScalar),
    "lost clamp": skip_operation(
        GlslOp.FClamp, GlslOp.FMax, GlslOp.FMin, GlslOp.FAbs, is_glsl=True
    ),
    "lost normalization": skip_operation(GlslOp.Normalize, is_glsl=True),
    "lost store": delete_instruction(Op.Store, Op.ImageWrite),
    "lost barrier": delete_instruction(Op.ControlBarrier),
    "lost discard": delete_discard,
    "float constant": change_constant(Op.TypeFloat, Op.Constant, lambda x: x * 0.99 or 0.01),
    "integer constant": change_constant(Op.TypeInt, Op.Constant, lambda n: n + 1),
    "frozen specialization": change_constant(Op.TypeInt, Op.SpecConstant, lambda n: n),
    "wrong component": select_wrong_component,
    "wrong member": select_wrong_member,
    "constant index": fix_dynamic_index,
    "transposed product": transpose_product,
    "mip level 0": sample_level_zero,
    "half precision": reduce_precision,
    "local for global id": use_local_id,
    "flat input": make_input_flat,
}
