"""Derives the capabilities and extensions that a module needs from the instructions it contains."""

from collections.abc import Iterable, Sequence
from functools import cache

from gpubuild.ir import types
from gpubuild.ir.function import Instruction
from gpubuild.ir.module import Module
from gpubuild.ir.semantics import origin
from gpubuild.ir.spirv import binary, descriptors, grammar
from gpubuild.ir.spirv.enums import BuiltIn, Dim, ImageFormat
from gpubuild.ir.spirv.grammar import Opcode
from gpubuild.ir.types import Node, Type
from gpubuild.ir.values import Constant, Value, Variable

# gl_PerVertex declares these members even in a shader that lacks their capabilities.
_EXEMPT_MEMBERS = (BuiltIn.PointSize, BuiltIn.ClipDistance, BuiltIn.CullDistance)
# The 8-bit and 16-bit storage capabilities permit only these instructions.
_STORAGE_ONLY_OPCODES = ("Load", "Store", "CopyObject", "FConvert", "SConvert", "UConvert")
_STORAGE_CAPABILITIES = {
    (16, "StorageBuffer"): "StorageBuffer16BitAccess",
    (8, "StorageBuffer"): "StorageBuffer8BitAccess",
    (16, "Uniform"): "UniformAndStorageBuffer16BitAccess",
    (8, "Uniform"): "UniformAndStorageBuffer8BitAccess",
    (16, "PushConstant"): "StoragePushConstant16", (8, "PushConstant"): "StoragePushConstant8",
    (16, "Input"): "StorageInputOutput16", (16, "Output"): "StorageInputOutput16",
}  # fmt: skip
_INDEXING_PREFIXES = {
    "sampler": "SampledImage", "combined_image_sampler": "SampledImage",
    "sampled_image": "SampledImage", "storage_image": "StorageImage",
    "uniform_buffer": "UniformBuffer", "storage_buffer": "StorageBuffer",
    "uniform_texel_buffer": "UniformTexelBuffer", "storage_texel_buffer": "StorageTexelBuffer",
    "input_attachment": "InputAttachment",
}  # fmt: skip


class Requirements:
    """Collects requirements while `module` is written. Each is a tuple of alternatives."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._capabilities: dict[tuple[str, ...], None] = {}
        self._extensions: dict[tuple[str, ...], None] = {}
        self._instructions: set[tuple[int, ...]] = set()  # opcode and enumerant words
        self._enumerants: set[tuple[str, int]] = set()
        self._original_types = {node for node in module.globals if isinstance(node, Type)}
        # Number types that the module may store, but has no capability to compute with.
        self._storage_only = {
            node
            for node in module.globals
            if isinstance(node, types.NumberType) and node.bits in (8, 16)
            if _get_type_capability(node) not in module.capabilities
        }

    def add_capability(self, *alternatives: str) -> None:
        self._capabilities[alternatives] = None

    def add_enumerant(self, kind: str, value: int) -> None:
        """Require what the grammar lists for enumerant `value` of `kind`, which may be "Op"."""
        if (kind, value) not in self._enumerants:
            self._enumerants.add((kind, value))
            capabilities, extensions = grammar.get_requirement(kind, value, self._module.version)
            if capabilities:
                self.add_capability(*capabilities)
            if extensions and not (capabilities and kind == "Op"):
                self._extensions[extensions] = None

    def add_instruction_set(self, name: str) -> None:
        if name.startswith("NonSemantic.") and self._module.version < (1, 6):
            self._extensions["SPV_KHR_non_semantic_info",] = None

    def add_words(self, opcode: Opcode, words: Sequence[int]) -> None:
        """Require what `opcode` and the enumerants among its operand `words` need."""
        key = opcode.number, *words[_get_plain_word_count(opcode.number) :]
        if key in self._instructions:
            return
        self._instructions.add(key)
        self.add_enumerant("Op", opcode.number)
        if len(key) == 1:
            return
        words = words[opcode.has_type + opcode.has_result :]
        for kind, start, _ in grammar.split_operands(opcode.layout, words):
            if kind == "BuiltIn" and opcode.name == "MemberDecorate":
                if words[start] not in _EXEMPT_MEMBERS:
                    self.add_enumerant(kind, words[start])
            elif kind not in grammar.PLAIN_KINDS:
                for value in grammar.split_mask(kind, words[start]):
                    self.add_enumerant(kind, value)

    def add_operation(self, name: str, instruction: Instruction) -> None:
        """Require what depends on the types of `instruction`, whose opcode is `name`."""
        if name.startswith("Atomic"):
            self._add_atomic(name, instruction)
        is_exempt = name in _STORAGE_ONLY_OPCODES or name.startswith("NonSemantic.")
        if self._storage_only and not is_exempt:
            for value in instruction, *instruction.operands:
                self._add_arithmetic(value.type)
            if name == "Variable" and isinstance(instruction.type, types.PointerType):
                self._add_arithmetic(instruction.type.pointee)

    def add_declaration(self, node: Node) -> None:
        """Require what `node` needs: a variable, or a type or constant that a pass created."""
        match node:
            case types.NumberType(bits=8 | 16 | 64):
                self.add_capability(_get_type_capability(node))
            case Constant():
                self._add_arithmetic(node.type)
            case types.OpaqueType() if image := descriptors.get_image(node):
                prefix = "Image" if image.is_storage else "Sampled"
                if image.dimension == Dim.Cube and image.is_arrayed:
                    self.add_capability(prefix + "CubeArray")
                if image.is_storage and image.dimension in (Dim._1D, Dim.Buffer):
                    self.add_capability("Image1D" if image.dimension == Dim._1D else "ImageBuffer")
                if image.is_storage and image.format == ImageFormat.Unknown:
                    self.add_capability("StorageImageReadWithoutFormat")
                    self.add_capability("StorageImageWriteWithoutFormat")
            case Variable(type=types.PointerType(pointee=pointee, storage=storage)):
                if storage in ("Private", "Workgroup"):
                    self._add_arithmetic(pointee)
                elif node.type not in self._original_types:
                    self._add_interface_type(pointee, storage)

    def resolve(self) -> tuple[list[str], list[str]]:
        """Return the module's capabilities and extensions, followed by the missing ones."""
        capabilities = list(dict.fromkeys(self._module.capabilities))
        for alternatives in self._capabilities:
            if all(
                grammar.get_implied_capabilities(c).isdisjoint(alternatives) for c in capabilities
            ):
                capabilities.append(min(alternatives, key="Kernel".__eq__))
        required = [
            grammar.get_requirement("Capability", number, self._module.version).extensions
            for number in (grammar.get_number("Capability", name) for name in capabilities)
        ]
        extensions = list(dict.fromkeys(self._module.extensions))
        for alternatives in *filter(None, required), *self._extensions:
            if set(alternatives).isdisjoint(extensions):
                extensions.append(max(alternatives, key=lambda name: name.startswith("SPV_KHR_")))
        return capabilities, extensions

    def _add_interface_type(self, type: Type, storage: str) -> None:
        if isinstance(type, types.ArrayType) and type.length is None:
            self.add_capability("RuntimeDescriptorArray")
        for width in _find_widths(type):
            if capability := _STORAGE_CAPABILITIES.get((width, storage)):
                self.add_capability(capability)

    def _add_arithmetic(self, type: Type) -> None:
        if type.scalar in self._storage_only:
            self.add_capability(_get_type_capability(type.scalar))

    def _add_atomic(self, name: str, instruction: Instruction) -> None:
        type = (instruction.operands[-1] if name == "AtomicStore" else instruction).type
        if type.is_int and type.width == 64:
            self.add_capability("Int64Atomics")
        elif name.endswith("EXT") and isinstance(type, types.FloatType):
            operation = "Add" if name == "AtomicFAddEXT" else "MinMax"
            self.add_capability(f"AtomicFloat{type.width}{operation}EXT")


def find_indexing_capabilities(module: Module) -> list[str]:
    """Return what Vulkan requires for the descriptor arrays that `module` indexes non-uniformly."""
    capabilities: dict[str, None] = {}
    for variable in module.find_variables(*descriptors.STORAGE_CLASSES):
        assert isinstance(variable.type, types.PointerType)
        prefix = _INDEXING_PREFIXES.get(descriptors.get_descriptor_type(variable.type))
        if prefix and isinstance(variable.type.pointee, types.ArrayType):
            for pointer in (user for user in variable.users if origin(user) is variable):
                if any(map(_is_non_uniform, [pointer, *pointer.users])):
                    capabilities[prefix + "ArrayNonUniformIndexing"] = None
    return list(capabilities)


def _is_non_uniform(value: Value) -> bool:
    return value.get_decoration("NonUniform") is not None


def _get_type_capability(type: Type) -> str:
    return f"{'Float' if type.is_float else 'Int'}{type.width}"


def _find_widths(type: Type) -> Iterable[int]:
    """Return the widths of the numbers that `type` contains, without following pointers."""
    visited, pending = {type: None}, [type]
    while pending:
        outer = pending.pop()
        members = outer.members if isinstance(outer, types.StructType) else [outer.member(0)]
        pending += (fresh := [member for member in members if member and member not in visited])
        visited |= dict.fromkeys(fresh)
    return dict.fromkeys(item.width for item in visited)


@cache
def _get_plain_word_count(number: int) -> int:
    """Return how many operand words of opcode `number` certainly precede its first enumerant."""
    opcode = grammar.OPCODES[number]
    for index, kind in enumerate(opcode.layout):
        if not grammar.PLAIN_KINDS.issuperset(kind.rstrip("*").split(",")):
            return opcode.has_type + opcode.has_result + index
    return binary.MAX_WORDS
