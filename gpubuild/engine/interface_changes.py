"""Detects whether a job's new outputs have other bindings, layouts or locations than its old ones.

Reflection reads a whole module, which can take as long as compiling it. It therefore runs only if
a hash of the modules' declarations differs, and only once for each pair of hashes.
"""

from collections.abc import Iterable
from functools import cache

from gpubuild.diagnostics import ShaderError

_SPIRV_MAGIC = b"\x03\x02\x23\x07"
_MAX_CACHED_RESULTS = 1000
_results: dict[tuple[int, int], bool] = {}


def has_interface_changed(outputs: Iterable[tuple[str, bytes | None, bytes]]) -> bool:
    """Compare the first SPIR-V or reflection output in `outputs`, each (format, old, new)."""
    for format, old, new in outputs:
        if old and new.startswith(_SPIRV_MAGIC):
            return old != new and _compare_modules(old, new)
        if old and format == "json":
            return old != new and _get_interface(old) != _get_interface(new)
    return False


def _compare_modules(old: bytes, new: bytes) -> bool:
    old_hash, new_hash = _hash_declarations(old), _hash_declarations(new)
    if old_hash is None or new_hash is None:
        return _get_interface(old) != _get_interface(new)
    if old_hash == new_hash:
        return False
    if len(_results) > _MAX_CACHED_RESULTS:
        _results.clear()
    if (old_hash, new_hash) not in _results:
        _results[old_hash, new_hash] = _get_interface(old) != _get_interface(new)
    return _results[old_hash, new_hash]


def _get_interface(data: bytes) -> object:
    """Return a comparable value. For data that cannot be reflected, that is its best substitute."""
    import msgspec

    from gpubuild import ir, reflection
    from gpubuild.ir import codecs

    try:
        if not data.startswith(_SPIRV_MAGIC):
            return reflection.get_interface(msgspec.json.decode(data, type=reflection.Reflection))
        return reflection.get_interface(reflection.reflect(codecs.read("spirv", data)))
    except ir.UnsupportedModuleError, ShaderError, ValueError:
        return _hash_declarations(data) or data


def _hash_declarations(module: bytes) -> int | None:
    """Hash the entry point and the module's external variables, independently of IDs and names.

    Return None if that may not determine the interface.
    """
    from gpubuild.ir.spirv import HEADER_WORDS, Op, enums

    words = memoryview(module)[: len(module) // 4 * 4].cast("I")
    declarations: dict[int, list[int]] = {}  # by ID: the opcode, and the other operands
    decorations: dict[int, list[list[int]]] = {}
    entry_points, variables = [], []
    internal_storage = enums.StorageClass.Private, enums.StorageClass.Workgroup
    type_opcodes = {*range(Op.TypeVoid, Op.TypePipe + 1), Op.TypeAccelerationStructureKHR}

    @cache
    def hash_declaration(id: int) -> int:
        opcode, *operands = declarations[id]
        match opcode:
            case Op.TypeInt | Op.TypeFloat:
                pass
            case Op.TypePointer:
                operands[1] = hash_declaration(operands[1])
            case Op.TypeStruct | Op.TypeArray | Op.TypeFunction:
                operands = list(map(hash_declaration, operands))
            case _:
                operands[:1] = map(hash_declaration, operands[:1])
        return hash((opcode, *operands, *sorted(map(tuple, decorations.get(id, ())))))

    try:
        index = HEADER_WORDS
        while (opcode := words[index] & 0xFFFF) != Op.Function:
            start, index = index + 1, index + max(words[index] >> 16, 1)
            if opcode in (Op.Decorate, Op.MemberDecorate):
                decorations.setdefault(words[start], []).append([opcode, *words[start + 1 : index]])
            elif opcode in type_opcodes:
                declarations[words[start]] = [opcode, *words[start + 1 : index]]
            elif opcode in (Op.Constant, Op.SpecConstant, Op.Variable):
                declarations[words[start + 1]] = [opcode, words[start], *words[start + 2 : index]]
                if opcode == Op.Variable and words[start + 2] not in internal_storage:
                    variables.append(words[start + 1])
            elif opcode == Op.EntryPoint:
                entry_points.append(words[start:index].tolist())
            elif opcode in (Op.UntypedVariableKHR, Op.DecorationGroup):
                return None
        ((model, _, *name_and_interface),) = entry_points
        listed = set(name_and_interface)
        hashes = sorted((hash_declaration(id), id in listed) for id in variables)
        if model == enums.ExecutionModel.Kernel:  # its arguments are in its function type
            types = (id for id, (opcode, *_) in declarations.items() if opcode == Op.TypeFunction)
            hashes += sorted((hash_declaration(id), True) for id in types)
        return hash((model, *hashes))
    except LookupError, ValueError, RecursionError:
        return None
