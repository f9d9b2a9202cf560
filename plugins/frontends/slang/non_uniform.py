"""Restores the `NonUniform` decorations that Slang drops from a computed descriptor index.

Slang decorates `maps[NonUniformResourceIndex(i)]`, but not `maps[NonUniformResourceIndex(i) + 1]`,
and its output has no trace of the call. So if a call is anything but a whole subscript, every
dynamic descriptor index in the module is decorated. That is always correct.
"""

import re

from gpubuild.ir.spirv import Op, assemble, declare, decode_words, encode, enums, instructions

_Capability, _Storage = enums.Capability, enums.StorageClass
_CALL = r"(\[\s*)?\b(?:NonUniformResourceIndex|nonuniformEXT)\s*\("
_ACCESS_CHAINS = (Op.AccessChain, Op.InBoundsAccessChain)
_DERIVING_OPCODES = (
    *_ACCESS_CHAINS, Op.Load, Op.CopyObject, Op.SampledImage, Op.Image, Op.ImageTexelPointer,
)  # fmt: skip
_TYPE_OPCODES = (
    Op.TypePointer, Op.TypeArray, Op.TypeRuntimeArray, Op.TypeImage, Op.TypeSampledImage,
    Op.TypeSampler, Op.TypeStruct,
)  # fmt: skip
_DESCRIPTOR_STORAGE = (_Storage.UniformConstant, _Storage.Uniform, _Storage.StorageBuffer)
_STORAGE_IMAGE, _SPIRV_1_5 = 2, 0x10500

type _Types = dict[int, list[int]]  # each type's opcode and operands, by its id


def fix_non_uniform_indexing(module: bytes, code: str) -> bytes:
    if not _has_computed_index(code):
        return module
    words = decode_words(module)
    types: _Types = {}
    array_capabilities: dict[int, int | None] = {}  # by the id of a descriptor array
    constant_ids, decorated_ids, buffer_blocks = set(), set(), set()
    derived_ids: dict[int, None] = {}
    capabilities = {_Capability.ShaderNonUniform}
    insertion_index = 0
    for opcode, start, end in instructions(words):
        operands = words[start + 1 : end]
        if opcode == Op.Decorate:
            insertion_index = end
            if operands[1] == enums.Decoration.NonUniform:
                decorated_ids.add(operands[0])
            elif operands[1] == enums.Decoration.BufferBlock:
                buffer_blocks.add(operands[0])
        elif opcode in _TYPE_OPCODES:
            types[operands[0]] = [opcode, *operands[1:]]
        elif opcode in (Op.Constant, Op.SpecConstant):
            constant_ids.add(operands[1])
        elif opcode == Op.Variable and operands[2] in _DESCRIPTOR_STORAGE:
            pointee = types.get(types[operands[0]][2], [0])
            if pointee[0] in (Op.TypeArray, Op.TypeRuntimeArray):
                storage = _Storage.StorageBuffer if pointee[1] in buffer_blocks else operands[2]
                array_capabilities[operands[1]] = _get_capability(types, pointee[1], storage)
        elif opcode in _ACCESS_CHAINS and operands[2] in array_capabilities:
            if operands[3] not in constant_ids and operands[1] not in decorated_ids:
                derived_ids[operands[1]] = None
                capabilities.add(array_capabilities[operands[2]] or _Capability.ShaderNonUniform)
        elif opcode in _DERIVING_OPCODES and not derived_ids.keys().isdisjoint(
            operands[2 : 4 if opcode == Op.SampledImage else 3]
        ):
            derived_ids[operands[1]] = None
    if not derived_ids:
        return module
    words[insertion_index:insertion_index] = [
        word
        for id in derived_ids
        if id not in decorated_ids
        for word in encode(Op.Decorate, [id, enums.Decoration.NonUniform])
    ]
    module = assemble(words)
    for capability in sorted(capabilities):
        extension = "SPV_EXT_descriptor_indexing"
        needs_extension = words[1] < _SPIRV_1_5 and extension.encode() not in module
        module = declare(module, capability, extension * needs_extension)
    return module


def _has_computed_index(code: str) -> bool:
    if "NonUniformResourceIndex" not in code and "nonuniformEXT" not in code:
        return False
    for call in re.finditer(_CALL, code):
        depth = 1
        for parenthesis in re.compile(r"\(|\)(\s*\])?").finditer(code, call.end()):
            depth += 1 if parenthesis[0] == "(" else -1
            if depth == 0:
                if not (call[1] and parenthesis[1]):
                    return True
                break
    return False


def _get_capability(types: _Types, descriptor_type: int, storage_class: int) -> int | None:
    """Return the capability for indexing an array of `descriptor_type` non-uniformly, if any."""
    match types.get(descriptor_type):
        case [Op.TypeStruct, *_] if storage_class == _Storage.StorageBuffer:
            return _Capability.StorageBufferArrayNonUniformIndexing
        case [Op.TypeStruct, *_]:
            return _Capability.UniformBufferArrayNonUniformIndexing
        case [Op.TypeSampledImage, image_type]:
            return _get_capability(types, image_type, storage_class)
        case [Op.TypeImage, _, enums.Dim.SubpassData, *_]:
            return _Capability.InputAttachmentArrayNonUniformIndexing
        case [Op.TypeImage, _, enums.Dim.Buffer, _, _, _, usage, *_]:
            if usage == _STORAGE_IMAGE:
                return _Capability.StorageTexelBufferArrayNonUniformIndexing
            return _Capability.UniformTexelBufferArrayNonUniformIndexing
        case [Op.TypeImage, _, _, _, _, _, usage, *_] if usage == _STORAGE_IMAGE:
            return _Capability.StorageImageArrayNonUniformIndexing
        case [Op.TypeImage | Op.TypeSampler, *_]:
            return _Capability.SampledImageArrayNonUniformIndexing
    return None
