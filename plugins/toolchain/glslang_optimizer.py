"""Works around the defects of the pinned spirv-opt."""

from collections.abc import Callable

from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    decode_string,
    decode_words,
    encode,
    instructions,
)

from .debug_lines import add_line_instructions

type Optimizer = Callable[[bytes], tuple[bytes | None, str]]

_DEBUG_INFO, _DEBUG_DECLARE = "NonSemantic.Shader.DebugInfo.100", 28
_BOUND = 3  # the index of the id bound in the header
# It has the operands of OpSDiv, no side effect and no folding rule. A real one returns a matrix.
_OPAQUE_DIVISION = Op.OuterProduct


def optimize_safely(module: bytes, optimize: Optimizer) -> tuple[bytes | None, str]:
    """Return the result of `optimize(module)` and its log, without the known miscompilations."""
    optimized, log = _optimize_unsafe_divisions(module, optimize) or optimize(module)
    if optimized:
        optimized = _remove_invalid_debug_declares(_splat_select_conditions(optimized))
        optimized = add_line_instructions(optimized)  # it propagates `DebugLine` but not both
    return optimized, log


def _may_contain(module: bytes, opcode: int, operand_count: int) -> bool:
    return assemble([operand_count + 1 << 16 | opcode]) in module


def _optimize_unsafe_divisions(module: bytes, optimize: Optimizer) -> tuple[bytes, str] | None:
    """Optimize with opaque signed divisions. Return None if normal folding is safe.

    The optimizer folds `(-a) / (-b)` to `a / b`, and moves the negation of a quotient into its
    constant operand. Both change the sign of the result if the negated value is INT_MIN.
    """
    if not (_may_contain(module, Op.SDiv, 4) and _may_contain(module, Op.SNegate, 3)):
        return None
    words = decode_words(module)
    for opcode, start, _ in instructions(words):
        if opcode == Op.SDiv:
            words[start] += _OPAQUE_DIVISION - Op.SDiv
    optimized, log = optimize(assemble(words))
    if optimized is None:
        return None
    words = decode_words(optimized)
    matrix_types, negations, minimums, quotients_of_minimums = (set[int]() for _ in range(4))
    is_unsafe = False
    for opcode, start, end in instructions(words):
        operands = words[start + 1 : end]
        if opcode == Op.TypeMatrix:
            matrix_types.add(operands[0])
        elif (opcode == Op.Constant and _may_be_minimum(operands[2:])) or (
            opcode == Op.ConstantComposite and not minimums.isdisjoint(operands[2:])
        ):
            minimums.add(operands[1])
        elif opcode == Op.SNegate:
            negations.add(operands[1])
            is_unsafe |= operands[2] in quotients_of_minimums
        elif opcode == _OPAQUE_DIVISION and operands[0] not in matrix_types:
            words[start] += Op.SDiv - _OPAQUE_DIVISION
            is_unsafe |= negations.issuperset(operands[2:])
            if not minimums.isdisjoint(operands[2:]):
                quotients_of_minimums.add(operands[1])
    return (assemble(words), log) if is_unsafe else None


def _may_be_minimum(literal: list[int]) -> bool:
    """Return whether `literal` is the smallest signed integer of 8, 16, 32 or 64 bits."""
    return literal in ([0xFFFF_FF80], [0xFFFF_8000], [0x8000_0000], [0, 0x8000_0000])


def _splat_select_conditions(module: bytes) -> bytes:
    """Before SPIR-V 1.4, an `OpSelect` of vectors needs a vector condition.

    The optimizer ignores that when it folds `constant_vector * (condition ? a : b)`.
    """
    if module[5] >= 4 or not _may_contain(module, Op.Select, 5):
        return module
    words = decode_words(module)
    bool_type = 0
    vector_sizes: dict[int, int] = {}
    bool_vector_types: dict[int, int] = {}  # by size
    scalar_conditions: set[int] = set()
    insertions: dict[int, list[int]] = {}  # by the offset that they precede
    first_function = 0
    for opcode, start, end in instructions(words):
        if opcode == Op.TypeBool:
            bool_type = words[start + 1]
        elif opcode == Op.TypeVector:
            vector_sizes[words[start + 1]] = words[start + 3]
            if words[start + 2] == bool_type:
                bool_vector_types[words[start + 3]] = words[start + 1]
        elif opcode == Op.Function:
            first_function = first_function or start
        elif end - start > 2 and words[start + 1] == bool_type:
            scalar_conditions.add(words[start + 2])
        elif opcode == Op.Select and words[start + 3] in scalar_conditions:
            if not (size := vector_sizes.get(words[start + 1])):
                continue
            if size not in bool_vector_types:
                bool_vector_types[size] = _allocate_id(words)
                declaration = encode(Op.TypeVector, [bool_vector_types[size], bool_type, size])
                insertions.setdefault(first_function, []).extend(declaration)
            condition, splat = words[start + 3], _allocate_id(words)
            operands = [bool_vector_types[size], splat, *[condition] * size]
            insertions[start] = encode(Op.CompositeConstruct, operands)
            words[start + 3] = splat
    if not insertions:
        return module
    output = words[:HEADER_WORDS]
    for _, start, end in instructions(words):
        output += insertions.get(start, []) + words[start:end]
    return assemble(output)


def _remove_invalid_debug_declares(module: bytes) -> bytes:
    """Remove each `DebugDeclare` whose variable the optimizer replaced with an access chain."""
    if _DEBUG_INFO.encode() not in module:
        return module
    words = decode_words(module)
    output = words[:HEADER_WORDS]
    debug_set, access_chains = 0, set()
    for opcode, start, end in instructions(words):
        if opcode == Op.ExtInstImport and decode_string(words[start + 2 : end]) == _DEBUG_INFO:
            debug_set = words[start + 1]
        elif opcode == Op.AccessChain:
            access_chains.add(words[start + 2])
    for opcode, start, end in instructions(words):
        is_declare = opcode == Op.ExtInst and words[start + 3 : start + 5] == [
            debug_set,
            _DEBUG_DECLARE,
        ]
        if not (is_declare and words[start + 6] in access_chains):
            output += words[start:end]
    return assemble(output)


def _allocate_id(words: list[int]) -> int:
    words[_BOUND] += 1
    return words[_BOUND] - 1
