"""Corrections to the SPIR-V that DXC generates."""

from gpubuild.api import ShaderError
from gpubuild.ir.spirv import Op, assemble, decode_string, decode_words, get_stage, instructions

from ...formats.spirv import SpirvTools
from ...toolchain.debug_lines import DEBUG_INFO_SET
from ...toolchain.dot2add import widen_half_dot_products
from ...toolchain.dxc_arguments import RAY_TRACING_STAGES
from .invocation import Invocation

_DEBUG_DECLARE = 28
_ENTRY_POINT_OPERANDS = {Op.EntryPoint: 2, Op.ExecutionMode: 1, Op.ExecutionModeId: 1}


def apply_fixups(module: bytes, invocation: Invocation) -> bytes:
    if invocation.stage in RAY_TRACING_STAGES:
        module = _select_entry_point(module, invocation)
    if b"dot2add" in (invocation.preprocessed.output or b""):
        module = widen_half_dot_products(module)
    return module


def remove_invalid_declarations(module: bytes) -> bytes:
    """Remove each `DebugDeclare` of something other than a variable, which inlining leaves."""
    words = decode_words(module)
    spans = list(instructions(words))
    variable_ids = {words[s + 2] for op, s, _ in spans if op in (Op.Variable, Op.FunctionParameter)}
    set_ids = [
        words[start + 1]
        for opcode, start, end in spans
        if opcode == Op.ExtInstImport and decode_string(words[start + 2 : end]) == DEBUG_INFO_SET
    ]
    for opcode, start, end in reversed(spans):
        is_declaration = opcode == Op.ExtInst and words[start + 3 : start + 5] == [
            *set_ids,
            _DEBUG_DECLARE,
        ]
        if is_declaration and words[start + 6] not in variable_ids:
            del words[start:end]
    return assemble(words)


def _select_entry_point(module: bytes, invocation: Invocation) -> bytes:
    """Remove the other entry points: DXC compiles a ray-tracing shader only as a library."""
    words, entry = decode_words(module), invocation.request.entry
    spans = list(instructions(words))
    function_ids = {
        decode_string(words[start + 3 : end]): words[start + 2]
        for opcode, start, end in spans
        if opcode == Op.EntryPoint
    }
    if entry not in function_ids:
        names = ", ".join(function_ids) or "none"
        raise ShaderError(f"'{entry}' is not an entry point (the file has: {names}); set `entry`")
    if len(function_ids) > 1:
        for opcode, start, end in reversed(spans):
            operand_index = _ENTRY_POINT_OPERANDS.get(opcode)
            if operand_index and words[start + operand_index] != function_ids[entry]:
                del words[start:end]
        module = assemble(words)
        if invocation.request.optimize:  # removes the functions and resources that became unused
            module = SpirvTools().optimize(module)
    if (actual_stage := get_stage(module)) != invocation.stage:
        raise ShaderError(f"the stage of '{entry}' is {actual_stage}, not {invocation.stage}")
    return module
