"""Adds `OpLine` to a module whose lines are only in `NonSemantic.Shader.DebugInfo.100`."""

from gpubuild.ir.spirv import Op, assemble, decode_string, decode_words, encode, instructions

DEBUG_INFO_SET = "NonSemantic.Shader.DebugInfo.100"
_DEBUG_SOURCE, _DEBUG_LINE = 35, 103


def add_line_instructions(module: bytes) -> bytes:
    """Put an `OpLine` before each `DebugLine`, for the passes and tools that read only those."""
    if DEBUG_INFO_SET.encode() not in module:
        return module
    words = decode_words(module)
    set_id, copied_count, line_end = 0, 0, 0
    constants: dict[int, int] = {}
    file_ids: dict[int, int] = {}  # by the id of a DebugSource
    result: list[int] = []
    for opcode, start, end in instructions(words):
        if opcode == Op.ExtInstImport and decode_string(words[start + 2 : end]) == DEBUG_INFO_SET:
            set_id = words[start + 1]
        elif opcode == Op.Line:
            line_end = end
        elif opcode == Op.Constant:
            constants[words[start + 2]] = words[start + 3]
        elif opcode == Op.ExtInst and words[start + 3] == set_id:
            result_id, _, instruction, *operands = words[start + 2 : end]
            if instruction == _DEBUG_SOURCE:
                file_ids[result_id] = operands[0]
            elif instruction == _DEBUG_LINE and line_end != start:
                source, line, _, column, _ = operands
                result += words[copied_count:start]
                result += encode(Op.Line, [file_ids[source], constants[line], constants[column]])
                copied_count = start
    return assemble(result + words[copied_count:])
