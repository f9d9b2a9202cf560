"""Corrects `dot2add`, whose products DXC 1.8 and Slang sum in 16 bits instead of 32."""

from gpubuild.ir.spirv import Op, assemble, decode_words, encode, instructions


def widen_half_dot_products(module: bytes) -> bytes:
    """Compute each dot product of two `half2` in 32 bits where it is converted to `float`."""
    words = decode_words(module)
    float_widths: dict[int, int] = {}
    half2_types: set[int] = set()
    dot_operands: dict[int, list[int]] = {}
    half2_values: set[int] = set()
    conversions: list[tuple[int, int]] = []
    for opcode, start, end in instructions(words):
        operands = words[start + 1 : end]
        if opcode == Op.TypeFloat:
            float_widths[operands[0]] = operands[1]
        elif opcode == Op.TypeVector and (float_widths.get(operands[1]), operands[2]) == (16, 2):
            half2_types.add(operands[0])
        elif opcode == Op.Dot and operands[2] in half2_values:
            dot_operands[operands[1]] = operands[2:]
        elif opcode == Op.FConvert and operands[2] in dot_operands:
            conversions += [(start, end)] * (float_widths[operands[0]] == 32)
        elif len(operands) > 1 and operands[0] in half2_types and opcode != Op.Line:
            half2_values.add(operands[1])

    def append_instruction(code: list[int], opcode: int, type_id: int, *operands: int) -> int:
        code += encode(opcode, [type_id, words[3], *operands])
        words[3] += 1  # the id bound
        return words[3] - 1

    for start, end in reversed(conversions):
        float_type, result_id, dot_id = words[start + 1 : end]
        half_type = next(type_id for type_id, width in float_widths.items() if width == 16)
        code: list[int] = []
        products = []
        for index in 0, 1:
            halves = [
                append_instruction(code, Op.CompositeExtract, half_type, vector, index)
                for vector in dot_operands[dot_id]
            ]
            factors = [append_instruction(code, Op.FConvert, float_type, half) for half in halves]
            products.append(append_instruction(code, Op.FMul, float_type, *factors))
        words[start:end] = code + encode(Op.FAdd, [float_type, result_id, *products])
    return assemble(words)
