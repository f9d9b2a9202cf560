"""Finds changes whose effect depends on what a harness does not vary: the device and the pipeline.

Equal results are no evidence for such a change.
"""

from collections import Counter
from collections.abc import Hashable, Iterator

from gpubuild.difftest.spirv.module import ACCESS_CHAINS, Instruction, Module
from gpubuild.ir.spirv import Op, grammar
from gpubuild.ir.spirv.enums import BuiltIn, Decoration, ExecutionMode, GlslOp

# A restrictive feature limits the driver's optimizations; a permissive one allows more.
_RESTRICTIVE_DECORATIONS = {
    Decoration.Centroid, Decoration.Coherent, Decoration.Invariant, Decoration.NoContraction,
    Decoration.NonUniform, Decoration.Sample, Decoration.Volatile,
}  # fmt: skip
_PERMISSIVE_DECORATIONS = {Decoration.RelaxedPrecision, Decoration.Restrict}
_RESTRICTIVE_OPCODES = {
    *(Op.DPdxFine, Op.DPdyFine, Op.FwidthFine, Op.DemoteToHelperInvocation, Op.MemoryBarrier),
    *(Op.BeginInvocationInterlockEXT, Op.EndInvocationInterlockEXT),
}
_INTERPOLATIONS = {GlslOp.InterpolateAtCentroid, GlslOp.InterpolateAtSample}
_WORKGROUP_SIZE_MODES = {ExecutionMode.LocalSize, ExecutionMode.LocalSizeId}
# These have one value in every run.
_FIXED_BUILTINS = {
    BuiltIn.DeviceIndex, BuiltIn.DrawIndex, BuiltIn.PointCoord, BuiltIn.SampleId,
    BuiltIn.SampleMask, BuiltIn.SamplePosition, BuiltIn.ShadingRateKHR, BuiltIn.SubgroupSize,
    BuiltIn.ViewIndex,
}  # fmt: skip
_FIXED_QUERIES = {
    Op.ImageQueryLevels, Op.ImageQuerySamples, Op.ImageQuerySize, Op.ImageQuerySizeLod,
}  # fmt: skip
_FORWARDING_OPCODES = {*ACCESS_CHAINS, Op.Load, Op.CompositeExtract}

type _Feature = tuple[str, Hashable]
"""A description, and what distinguishes two features with that description."""


def find_unobservable_change(before: Module, after: Module) -> str | None:
    """Describe one such change, as a phrase after "the pass"."""
    old, new = (Counter(_iter_restrictions(module)) for module in (before, after))
    for description, _ in old - new:
        return f"removed or changed {description}"
    old, new = (Counter(_iter_permissions(module)) for module in (before, after))
    return next((f"added {description}" for description, _ in new - old), None)


def _iter_restrictions(module: Module) -> Iterator[_Feature]:
    yield from _iter_decorations(module, _RESTRICTIVE_DECORATIONS)
    yield from _iter_fixed_value_uses(module)
    for mode in module.preamble[Op.ExecutionMode]:
        if (number := mode.operands[1]) not in _WORKGROUP_SIZE_MODES:
            yield f"the execution mode {grammar.get_name('ExecutionMode', number)}", None
    barriers = set[Hashable]()
    for instruction in (i for block in module.blocks for i in block.body):
        if instruction.opcode in _RESTRICTIVE_OPCODES:
            yield f"an Op{instruction.name}", _get_constant_operands(module, instruction)
        elif instruction.name.startswith("Atomic"):
            scope_and_semantics = tuple(map(module.find_constant, instruction.operands[1:3]))
            yield "an atomic operation", scope_and_semantics
        elif module.find_glsl_opcode(instruction) in _INTERPOLATIONS:
            yield "an explicit interpolation", None
        elif instruction.opcode == Op.ControlBarrier:  # the access log covers their number
            barriers.add(_get_constant_operands(module, instruction))
    yield from (("the scope or the semantics of a barrier", operands) for operands in barriers)


def _iter_permissions(module: Module) -> Iterator[_Feature]:
    # New instructions inherit their operands' decorations, so only a first use counts.
    yield from set(_iter_decorations(module, _PERMISSIVE_DECORATIONS))
    for mode in module.preamble[Op.ExecutionMode]:
        if mode.operands[1] == ExecutionMode.EarlyFragmentTests:
            yield "the execution mode EarlyFragmentTests", None


def _iter_decorations(module: Module, decorations: set[int]) -> Iterator[_Feature]:
    for annotation in module.annotations:
        index = 2 if annotation.opcode == Op.MemberDecorate else 1
        if annotation.opcode in (Op.Decorate, Op.MemberDecorate) and (
            (number := annotation.operands[index]) in decorations
        ):
            yield f"the decoration {grammar.get_name('Decoration', number)}", None


def _iter_fixed_value_uses(module: Module) -> Iterator[_Feature]:
    names = {
        variable.result: grammar.get_name("BuiltIn", builtin)
        for builtin in _FIXED_BUILTINS
        if (variable := module.find_builtin(builtin))
    }
    names |= {query.result: f"Op{query.name}" for query in module.find(_FIXED_QUERIES)}
    for user in (i for block in module.blocks for i in block.instructions) if names else ():
        ids = (user.operands[index] for index in module.get_id_indices(user))
        if name := next((names[id] for id in ids if id in names), None):
            yield f"a use of {name}", (user.opcode, _get_constant_operands(module, user))
            if user.opcode in _FORWARDING_OPCODES:
                names[user.result] = name


def _get_constant_operands(module: Module, instruction: Instruction) -> Hashable:
    indices = module.get_id_indices(instruction)
    return tuple(
        module.find_constant(operand) if index in indices else operand
        for index, operand in enumerate(instruction.operands)
    )
