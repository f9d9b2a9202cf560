"""Matches each stage's inputs with the outputs of the previous stage, by Vulkan's rules."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from msgspec import Struct

from gpubuild.api import Artifact, PipelineCheck, PipelineStage
from gpubuild.ir.spirv import Op
from gpubuild.ir.spirv.enums import Decoration, StorageClass

from .data_types import MAX_MEMBER_COUNT, DataType, are_lengths_equal, describe_type, list_members
from .declarations import Declarations, Decorations, Variable, read_declarations
from .locations import get_declaration_patterns, get_layout_pattern, get_parameter_patterns

_GRAPHICS_STAGES = {"vertex", "tesscontrol", "tesseval", "geometry", "task", "mesh", "fragment"}
# These variables have an outer array, with one element for each vertex or primitive.
_ARRAYED = {
    ("tesscontrol", StorageClass.Input), ("tesscontrol", StorageClass.Output),
    ("tesseval", StorageClass.Input), ("geometry", StorageClass.Input),
    ("mesh", StorageClass.Output),
}  # fmt: skip
_RATES = {Decoration.Patch: "per-patch", Decoration.PerPrimitiveEXT: "per-primitive"}
_INTERPOLATIONS = {Decoration.Flat: "flat", Decoration.NoPerspective: "noperspective"}
_ENVS_WITHOUT_MAINTENANCE4 = ("vulkan1.0", "vulkan1.1", "vulkan1.2")


class Varying(Struct, frozen=True, array_like=True):
    """An input or an output, or one member of it if it is a struct."""

    name: str
    is_semantic: bool
    location: int
    component: int
    type: DataType
    rate: str
    interpolation: str

    def describe(self) -> str:
        component = f", component {self.component}" if self.component else ""
        name = f"'{self.name}' at " if self.name else "at "
        return f"{name}location {self.location}{component}"


class Interface(Struct, frozen=True, array_like=True):
    is_hlsl: bool
    inputs: list[Varying]
    outputs: list[Varying]
    payload: tuple[str, list[DataType]] | None  # a task's or a mesh shader's: its name and members


type _Stage = PipelineStage[Interface]


class StageInterface(PipelineCheck[Interface]):
    """Match the locations, types and interpolation of adjacent stages."""

    name = "stage-interface"
    uses_line_numbers = False
    summary_type = Interface

    def summarize(self, artifact: Artifact) -> Interface:
        module, stage = (
            read_declarations(artifact.unstripped or artifact.module),
            artifact.job.stage,
        )
        interface = Interface(module.is_hlsl, [], [], None)
        if stage not in _GRAPHICS_STAGES:
            return interface
        inputs, outputs, payload = list[Varying](), list[Varying](), None
        listed = set(module.entry_points[0][2:])
        for variable in (v for v in module.variables if v.id in listed):
            if variable.storage == StorageClass.Input and stage != "vertex":
                inputs += islice(_iter_varyings(module, variable, stage), MAX_MEMBER_COUNT)
            elif variable.storage == StorageClass.Output and stage != "fragment":
                outputs += islice(_iter_varyings(module, variable, stage), MAX_MEMBER_COUNT)
            elif variable.storage == StorageClass.TaskPayloadWorkgroupEXT and (
                stage == "task" or variable.id in module.accesses
            ):
                types = [member.type for member in list_members(module, variable)]
                payload = _split_name(module.get_name(variable.id))[0], types
        return Interface(module.is_hlsl, inputs, outputs, payload)

    def check(self, stages: Sequence[_Stage]) -> None:
        for producer, consumer in pairwise(s for s in stages if s.stage in _GRAPHICS_STAGES):
            outputs = {(v.location, v.component): v for v in producer.summary.outputs}
            for input in consumer.summary.inputs:
                output = outputs.get((input.location, input.component))
                if error := _find_error(input, output, producer, consumer):
                    consumer.error(error, *_locate_input(input, consumer))
                elif output and (warning := _find_warning(input, output, producer, consumer)):
                    consumer.warning(warning, *_locate_input(input, consumer))
            if producer.stage == "task":
                _check_payload(producer, consumer)


def _iter_varyings(module: Declarations, variable: Variable, stage: str) -> Iterator[Varying]:
    decorations, type = module.decorations[variable.id], variable.type
    arrays, element = module.split_arrays(type)
    first_member = module.decorations[element, 0]
    if Decoration.Location not in decorations and Decoration.Location not in first_member:
        return  # a built-in
    is_patch = Decoration.Patch in decorations or Decoration.Patch in first_member
    is_arrayed = (stage, variable.storage) in _ARRAYED or Decoration.PerVertexKHR in decorations
    if arrays and is_arrayed and not is_patch:
        type = module.types[type][1]
    name, is_semantic = _split_name(module.get_name(variable.id))
    location = decorations.get(Decoration.Location, 0)

    def iter_leaves(id: int, name: str, decorations: Decorations) -> Iterator[Varying]:
        nonlocal location
        arrays, element = module.split_arrays(id)
        opcode, *members = module.get_type(element)
        if opcode != Op.TypeStruct:
            type = describe_type(module, element, tuple(map(module.get_length, arrays)))
            yield Varying(
                name,
                is_semantic,
                location,
                decorations.get(Decoration.Component, 0),
                type,
                _find_qualifier(_RATES, decorations, "per-vertex"),
                _find_qualifier(_INTERPOLATIONS, decorations, "smooth"),
            )
            lengths = [module.defaults.get(module.types[array][-1], 1) for array in arrays]
            location += math.prod(lengths) * type.columns * (1 + (type.bits * type.count > 128))
        elif arrays:
            for _ in range(module.defaults.get(module.types[id][-1], 1)):
                yield from iter_leaves(module.types[id][1], name, decorations)
        else:
            for index, member in enumerate(members):
                own = module.decorations[id, index]
                location = own.get(Decoration.Location, location)
                path = ".".join(filter(None, (name, module.get_name((id, index)))))
                yield from iter_leaves(member, path, decorations | own)

    yield from iter_leaves(type, name, decorations)


def _split_name(name: str) -> tuple[str, bool]:
    """Return `name` or its semantic, and whether it has one: DXC's names are `in.var.SEMANTIC`."""
    _, separator, semantic = name.partition(".var.")
    return semantic or name, bool(separator)


def _find_qualifier(names: dict[int, str], decorations: Decorations, default: str) -> str:
    for decoration in names.keys() & decorations.keys():
        return names[decoration]
    return default


def _find_error(
    input: Varying, output: Varying | None, producer: _Stage, consumer: _Stage
) -> str | None:
    if output is None:
        return f"the input {input.describe()} is not an output of {_describe_stage(producer)}"
    actual, expected = output.type, input.type
    if not (_is_wider_vector(actual, expected) or _are_types_equal(actual, expected)):
        names = expected.format(consumer.summary.is_hlsl), actual.format(producer.summary.is_hlsl)
        return _describe_difference(input, output, producer, *names)
    if input.rate != output.rate:
        return _describe_difference(input, output, producer, input.rate, output.rate)
    return None


def _find_warning(
    input: Varying, output: Varying, producer: _Stage, consumer: _Stage
) -> str | None:
    if input.is_semantic and output.is_semantic and not _are_semantics_equal(input, output):
        for other in producer.summary.outputs:
            if _are_semantics_equal(input, other):
                return (
                    f"the input {input.describe()} receives '{output.name}', because "
                    f"{_describe_stage(producer)} writes {other.describe()}; Vulkan matches by "
                    "location, so declare both in the same order"
                )
    if _is_wider_vector(output.type, input.type) and consumer.env in _ENVS_WITHOUT_MAINTENANCE4:
        names = (
            input.type.format(consumer.summary.is_hlsl),
            output.type.format(producer.summary.is_hlsl),
        )
        difference = _describe_difference(input, output, producer, *names)
        return f"{difference}; that needs Vulkan 1.3's maintenance4 feature"
    # Compilers do not decorate the outputs of every stage, and an integer input must be flat.
    is_implied = not input.type.scalar.startswith("float") or input.type.bits == 64
    is_declared = output.interpolation != "smooth" or (
        producer.stage == "vertex" and not is_implied
    )
    if consumer.stage == "fragment" and is_declared and input.interpolation != output.interpolation:
        names = input.interpolation, output.interpolation
        return f"{_describe_difference(input, output, producer, *names)}; only the input's applies"
    return None


def _are_types_equal(a: DataType, b: DataType) -> bool:
    is_same_element = (a.scalar, a.count, a.columns) == (b.scalar, b.count, b.columns)
    return is_same_element and are_lengths_equal(a.lengths, b.lengths)


def _is_wider_vector(output: DataType, input: DataType) -> bool:
    are_vectors = all(type.columns == 1 and not type.lengths for type in (output, input))
    return are_vectors and output.scalar == input.scalar and output.count > input.count > 1


def _are_semantics_equal(a: Varying, b: Varying) -> bool:
    """Semantics ignore letter case, and their default index is 0."""
    first, second = (re.sub(r"(?<!\d)0$", "", varying.name.upper()) for varying in (a, b))
    return first == second


def _describe_stage(stage: _Stage) -> str:
    return f"the {stage.stage} stage ({stage.source})"


def _describe_difference(
    input: Varying, output: Varying, producer: _Stage, input_value: str, output_value: str
) -> str:
    name = f" '{output.name}'" if output.name else ""
    return (
        f"the input {input.describe()} is {input_value}, but the output{name} of "
        f"{_describe_stage(producer)} is {output_value}"
    )


def _locate_input(input: Varying, consumer: _Stage) -> tuple[str, int]:
    location = get_layout_pattern("location", input.location)
    type = re.escape(input.type.format(consumer.summary.is_hlsl).partition("[")[0])
    if input.is_semantic:
        semantic = rf"\s*:\s*(?i:{re.escape(input.name)})\b"
        patterns = [rf"\b{type}\s+\w+(?:\[\w+\])?{semantic}", semantic]
    else:
        qualifiers = rf"{location}[^;{{}}#]*\bin"
        contexts = rf"{qualifiers}\b[^;{{}}#]*\b{type}", qualifiers, rf"\b{type}"
        patterns = get_declaration_patterns(input.name, *contexts)
    if consumer.summary.is_hlsl:
        patterns = get_parameter_patterns(consumer.entry, patterns) + patterns
    return consumer.find_location(*patterns, location)


def _check_payload(task: _Stage, mesh: _Stage) -> None:
    if mesh.summary.payload is None:
        return
    name, expected = mesh.summary.payload
    actual = task.summary.payload[1] if task.summary.payload else []
    if len(actual) != len(expected) or not all(
        map(_are_types_equal, actual, expected, strict=True)
    ):
        mesh_text, task_text = (
            ", ".join(type.format(stage.summary.is_hlsl) for type in types)
            for stage, types in ((mesh, expected), (task, actual))
        )
        mesh.error(
            f"the payload '{name}' is {{{mesh_text}}}, but {_describe_stage(task)} passes "
            + (f"{{{task_text}}}" if actual else "none"),
            *mesh.find_location(r"\btaskPayloadSharedEXT\b|\bin\s+payload\b"),
        )
