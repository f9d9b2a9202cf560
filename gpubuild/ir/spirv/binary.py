"""Operations on a module's raw words, which need neither the grammar nor IR objects."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile

from gpubuild.ir.module import UnsupportedModuleError
from gpubuild.ir.spirv.enums import ExecutionModel as Model
from gpubuild.ir.spirv.enums import Op

MAGIC = 0x07230203
HEADER_WORDS = 5
MAX_WORDS = 0xFFFF  # in one instruction

_LINE_OPCODES = {
    Op.SourceContinued, Op.Source, Op.SourceExtension, Op.String, Op.Line, Op.NoLine,
    Op.ModuleProcessed,
}  # fmt: skip
_STRIPPED_OPCODES = {"none": _LINE_OPCODES | {Op.Name, Op.MemberName}, "names": _LINE_OPCODES}
STAGES = {
    Model.Vertex: "vertex", Model.TessellationControl: "tesscontrol",
    Model.TessellationEvaluation: "tesseval", Model.Geometry: "geometry",
    Model.Fragment: "fragment", Model.GLCompute: "compute", Model.TaskNV: "task",
    Model.MeshNV: "mesh", Model.TaskEXT: "task", Model.MeshEXT: "mesh",
    Model.RayGenerationKHR: "raygen", Model.IntersectionKHR: "intersect", Model.AnyHitKHR: "anyhit",
    Model.ClosestHitKHR: "closest", Model.MissKHR: "miss", Model.CallableKHR: "callable",
}  # fmt: skip


def decode_words(module: bytes) -> list[int]:
    """Return the 32-bit words of `module`. Raises `UnsupportedModuleError` if it is not SPIR-V."""
    if len(module) % 4 or len(module) < 4 * HEADER_WORDS or module[:4] != assemble([MAGIC]):
        raise UnsupportedModuleError("it is not SPIR-V")
    return array("I", module).tolist()


def instructions(words: list[int]) -> Iterator[tuple[int, int, int]]:
    """Yield the opcode, start index and end index of each instruction in a module's `words`."""
    start, size = HEADER_WORDS, len(words)
    while start < size:
        word = words[start]
        end = start + (word >> 16)
        if not start < end <= size:
            raise UnsupportedModuleError(f"the instruction at word {start} has an invalid length")
        yield word & 0xFFFF, start, end
        start = end


def encode(opcode: int, operands: Sequence[int]) -> list[int]:
    """Return the words of the instruction with `opcode` and `operands`."""
    return [len(operands) + 1 << 16 | opcode, *operands]


def encode_string(text: str) -> list[int]:
    """Return the words of `text` as a null-terminated string literal."""
    raw = text.encode(errors="surrogateescape")
    return array("I", raw + bytes(4 - len(raw) % 4)).tolist()


def decode_string(words: Sequence[int]) -> str:
    """Return the string literal at the start of `words`."""
    return assemble(words).partition(b"\0")[0].decode(errors="surrogateescape")


def decode_number(words: Iterable[int]) -> int:
    """Return the bits of the numeric literal `words`, whose low word comes first."""
    return sum(word << 32 * index for index, word in enumerate(words))


def assemble(words: Iterable[int]) -> bytes:
    """Return `words` as bytes."""
    return array("I", words).tobytes()


def count_opcodes(module: bytes) -> Counter[int | tuple[str, int]]:
    """Count each opcode in `module`, and each extended instruction as (set name, number)."""
    words = decode_words(module)
    opcodes: list[int | tuple[str, int]] = []
    sets: dict[int, str] = {}
    for opcode, start, end in instructions(words):
        opcodes.append(opcode)
        if opcode == Op.ExtInst:
            opcodes.append((sets[words[start + 3]], words[start + 4]))
        elif opcode == Op.ExtInstImport:
            sets[words[start + 1]] = decode_string(words[start + 2 : end])
    return Counter(opcodes)


def declare(module: bytes, capability: int, extension: str = "") -> bytes:
    """Return `module` with `capability` declared, and with `extension` if that is not empty."""
    words = decode_words(module)
    capabilities = list(takewhile(lambda span: span[0] == Op.Capability, instructions(words)))
    if any(words[start + 1] == capability for _, start, _ in capabilities):
        return module
    end = capabilities[-1][2]
    added = encode(Op.Extension, encode_string(extension)) if extension else []
    words[end:end] = encode(Op.Capability, [capability]) + added
    return assemble(words)


def strip(module: bytes, debug: str) -> bytes:
    """Return `module` without the debug information that the setting `debug` excludes."""
    stripped = _STRIPPED_OPCODES.get(debug)
    if stripped is None:
        return module
    words = decode_words(module)
    # Non-semantic instructions, such as debugPrintf, refer to strings that must be kept.
    used: set[int] = set()
    if b"NonSemantic." in module:
        for opcode, start, end in instructions(words):
            if opcode == Op.ExtInst:
                used.update(words[start + 5 : end])
    kept, position = [], 0
    for opcode, start, end in instructions(words):
        if opcode in stripped and not (opcode == Op.String and words[start + 1] in used):
            kept.append(module[position : 4 * start])
            position = 4 * end
    return b"".join([*kept, module[position:]])


def embed_sources(module: bytes, sources: Mapping[str, str], options: Iterable[str]) -> bytes:
    """Return `module` with its one OpSource replaced by `sources`, a map from file name to text.

    `options` are appended to the OpModuleProcessed list, which a debugger uses to recompile the
    text.
    """
    words = decode_words(module)
    spans = list(instructions(words))
    ids = {decode_string(words[s + 2 : e]): words[s + 1] for op, s, e in spans if op == Op.String}
    start, end = next((s, e) for op, s, e in spans if op == Op.Source)
    # An OpString must precede its use, and Slang emits some after the OpSource.
    insertion_index = max([end, *(e for op, _, e in spans if op == Op.String)])
    added: list[int] = []
    for name, text in sources.items():
        if name not in ids:
            ids[name] = words[3]
            words[3] += 1
            added += encode(Op.String, [ids[name], *encode_string(name)])
        # A character needs at most one word, so a chunk of this length always fits.
        step = MAX_WORDS - 8
        added += encode(
            Op.Source, [*words[start + 1 : start + 3], ids[name], *encode_string(text[:step])]
        )
        for offset in range(step, len(text), step):
            added += encode(Op.SourceContinued, encode_string(text[offset : offset + step]))
    for last in [e for op, _, e in spans if op == Op.ModuleProcessed][-1:]:
        words[last:last] = [
            w for text in options for w in encode(Op.ModuleProcessed, encode_string(text))
        ]
    return assemble(words[:start] + words[end:insertion_index] + added + words[insertion_index:])


def strip_source_text(module: bytes) -> bytes:
    """Return `module` without embedded source text, keeping its lines and file names."""
    words = decode_words(module)
    kept = words[:HEADER_WORDS]
    for opcode, start, end in instructions(words):
        if opcode == Op.Source:
            kept += encode(Op.Source, words[start + 1 : end][:3])
        elif opcode != Op.SourceContinued:
            kept += words[start:end]
    return assemble(kept)


def get_stage(module: bytes) -> str:
    """Return the stage of the only entry point of `module`, or "library" if there is not one."""
    words = decode_words(module)
    models = [words[s + 1] for op, s, e in instructions(words) if op == Op.EntryPoint and e > s + 1]
    return STAGES.get(models[0], "library") if len(models) == 1 else "library"
