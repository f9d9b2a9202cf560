"""Strips the extended instruction sets that carry debug information, as `glslang -gVS` writes."""

from gpubuild.ir.spirv import (
    HEADER_WORDS,
    Op,
    assemble,
    decode_string,
    decode_words,
    encode,
    instructions,
)

_DEBUG_SETS = ("NonSemantic.Shader.DebugInfo.", "OpenCL.DebugInfo.")
_DEBUG_SOURCE, _DEBUG_SOURCE_CONTINUED = 35, 102
_EXTENDED_OPCODES = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)


def strip_debug_sets(module: bytes, keep_lines: bool) -> bytes:
    """Return `module` without debug sets; or with `keep_lines`, without only their source text."""
    words = decode_words(module)
    spans = list(instructions(words))
    set_names = {
        words[start + 1]: decode_string(words[start + 2 : end])
        for opcode, start, end in spans
        if opcode == Op.ExtInstImport
    }
    debug_sets = {id for id, name in set_names.items() if name.startswith(_DEBUG_SETS)}
    other_sets = (name for id, name in set_names.items() if id not in debug_sets)
    unused_extensions = {"SPV_KHR_non_semantic_info", "SPV_KHR_relaxed_extended_instruction"}
    if keep_lines or any(name.startswith("NonSemantic.") for name in other_sets):
        unused_extensions.clear()

    retained: list[list[int]] = []
    text_ids: set[int] = set()
    for opcode, start, end in spans:
        instruction = words[start:end]
        if opcode in _EXTENDED_OPCODES and instruction[3] in debug_sets:
            if instruction[4] == _DEBUG_SOURCE_CONTINUED:
                text_ids.add(instruction[5])
                continue
            if not keep_lines:
                continue
            if instruction[4] == _DEBUG_SOURCE:
                text_ids.update(set(instruction[6:]) - {instruction[5]})
                instruction = encode(opcode, instruction[1:6])
        elif opcode == Op.ExtInstImport and instruction[1] in debug_sets and not keep_lines:
            continue
        if opcode != Op.Extension or decode_string(instruction[1:]) not in unused_extensions:
            retained.append(instruction)

    # Compilers share equal strings, so an empty text may also be another instruction's operand.
    extended = (item for item in retained if item[0] & 0xFFFF in _EXTENDED_OPCODES)
    text_ids.difference_update(operand for item in extended for operand in item[5:])
    retained = [i for i in retained if not (i[0] & 0xFFFF == Op.String and i[1] in text_ids)]
    return assemble([*words[:HEADER_WORDS], *(word for item in retained for word in item)])
