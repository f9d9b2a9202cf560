"""The launch, the stage inputs and the stage outputs of each kind of Vulkan shader."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpubuild import reflection as types
from gpubuild.difftest.devices.workload import (
    CLEAR_VALUE,
    Binding,
    Data,
    Descriptor,
    Draw,
    Results,
    VertexDraw,
    Workload,
    create_triangle_grid,
)
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.harnesses.images import HEIGHT, WIDTH
from gpubuild.difftest.harnesses.resources import Interface, Resources
from gpubuild.difftest.outputs import Output, Outputs, escape_name
from gpubuild.difftest.parameters import Choice, Inputs, Parameter
from gpubuild.difftest.spirv import stages
from gpubuild.difftest.spirv.module import Module
from gpubuild.difftest.spirv.probe import MAX_INVOCATIONS
from gpubuild.difftest.spirv.stages import INSTANCE_COUNT, VERTEX_COUNT, Slot
from gpubuild.ir.spirv.enums import ExecutionModel

_GROUP_COUNTS = (
    (2, 1, 1),
    (1, 1, 1),
    (2, 2, 2),
    (3, 2, 1),
    (1, 3, 2),
    (1, 1, 3),
    (2, 3, 4),
    (9, 1, 1),
    (70, 1, 1),
)
_LARGE_DISPATCH_INVOCATIONS = 2048
_CELL_SIZE = 4  # in pixels
_SLOPES = 0, 1 / 16, 1, 0, 1 / 4, 1, 1 / 64  # of a varying across each triangle in turn
_FIRST_VERTICES, _FIRST_INSTANCES = (0, 3, VERTEX_COUNT), (0, 1, 2, 6)


def create_dispatch_choice(workgroup_size: Sequence[int], dimension_count: int = 3) -> Choice:
    size = math.prod(workgroup_size)
    options = [*_GROUP_COUNTS, (max(_LARGE_DISPATCH_INVOCATIONS // size, 1), 1, 1)]
    options = [counts for counts in options if math.prod(counts) * size <= MAX_INVOCATIONS]
    return Choice([counts for counts in options if math.prod(counts[dimension_count:]) == 1], 0.8)


class Stage:
    """A compute shader; the subclasses are the graphics stages."""

    required_feature = "Shader"  # for stores to the probe buffer

    def __init__(self, before: Interface, after: Interface, resources: Resources) -> None:
        self._dispatch = create_dispatch_choice([n or 1 for n in before.entry.workgroup_size or ()])
        self.parameters: Sequence[Parameter | Choice] = [self._dispatch]

    def complete_workload(self, workload: Workload, inputs: Inputs) -> Workload:
        return workload._replace(launch=inputs[self._dispatch])

    def encode(self, module: Module) -> bytes:
        return module.encode()

    def get_initial_results(self) -> Results:
        return {}

    def decode(self, results: Results) -> Outputs:
        return {}


class FragmentStage(Stage):
    """Draws a grid of triangles. Some have constant varyings, which keeps boundary values exact."""

    required_feature = "fragmentStoresAndAtomics"

    def __init__(self, before: Interface, after: Interface, resources: Resources) -> None:
        self._positions = create_triangle_grid(WIDTH // _CELL_SIZE, HEIGHT // _CELL_SIZE)
        triangle_count = len(self._positions) // 3
        self._slopes = np.resize(_SLOPES, triangle_count).astype(np.float32)[:, None, None]
        random = np.random.default_rng(0)
        self._positions[:, 2] = random.integers(1, 64, len(self._positions)) / 64
        is_sloped = np.repeat(self._slopes.ravel() > 0, 3)
        self._positions[is_sloped] *= random.choice([1, 2], (is_sloped.sum(), 1))  # perspective
        inputs = _merge_slots(*(_get_slots(v.entry.inputs, v.structs) for v in (before, after)))
        self._vertex_shader = stages.create_passthrough_shader(
            ExecutionModel.Vertex, inputs, before.module
        )
        self.parameters = [Parameter(slot.scalar, (triangle_count, 3, 4)) for slot in inputs]
        self._outputs = _get_slots(before.entry.outputs, before.structs)
        outputs = _merge_slots(self._outputs, _get_slots(after.entry.outputs, after.structs))
        self._targets = {slot.location: slot.scalar for slot in outputs}
        writes_depth = any("FragDepth" in v.entry.builtin_outputs for v in (before, after))
        self._compares_depth = writes_depth or not (self._outputs or resources.has_outputs)

    def complete_workload(self, workload: Workload, inputs: Inputs) -> Workload:
        attributes = []
        for corners in (inputs[parameter] for parameter in self.parameters):
            if corners.dtype.kind == "f":
                first = corners[:, :1]
                sloped = first + (corners - first) * self._slopes
                corners = np.where(self._slopes > 0, sloped, first)
            attributes.append(corners.reshape(-1, 4))
        by_location = dict(enumerate([*attributes, self._positions]))
        size, count = (WIDTH, HEIGHT), len(self._positions)
        return workload._replace(
            launch=Draw(self._vertex_shader, *size, self._targets, by_location, count)
        )

    def get_initial_results(self) -> Results:
        results: Results = {"depth": np.ones((HEIGHT, WIDTH, 1), np.float32)}
        for location, scalar in self._targets.items():
            results[location] = np.full((HEIGHT, WIDTH, 4), CLEAR_VALUE, scalar)
        return results

    def decode(self, results: Results) -> Outputs:
        outputs = {}
        for slot in self._outputs:
            channels = results[slot.location][..., slot.component :][..., : slot.length]
            outputs[f"{_describe_slot(slot)} at row {{}}, column {{}}, channel {{}}"] = Output(
                channels
            )
        if self._compares_depth:
            outputs["the depth at row {}, column {}"] = Output(results["depth"][..., 0])
        return outputs


class VertexStage(Stage):
    """Draws without rasterization, and captures the outputs in a storage buffer."""

    required_feature = "vertexPipelineStoresAndAtomics"

    def __init__(self, before: Interface, after: Interface, resources: Resources) -> None:
        inputs = _merge_slots(*(_get_slots(v.entry.inputs, v.structs) for v in (before, after)))
        shape = VERTEX_COUNT + max(_FIRST_VERTICES), 4
        self._attributes = {slot.location: Parameter(slot.scalar, shape) for slot in inputs}
        self._offsets = Choice(_FIRST_VERTICES, 0.3), Choice(_FIRST_INSTANCES, 0.5)
        self.parameters = [*self._attributes.values(), *self._offsets]
        self._key = 0, resources.free_binding_number + 1, 0  # after the probe buffer
        shape3 = INSTANCE_COUNT, VERTEX_COUNT, stages.CAPTURE_WORDS
        self._capture: Data = np.full(shape3, CLEAR_VALUE, np.float32).view(np.uint32)
        _get_slots(after.entry.outputs, after.structs)  # rejects what cannot be captured
        self._outputs = [
            (_describe_slot(slot), 4 * slot.location + slot.component, slot.length, slot.scalar)
            for slot in _get_slots(before.entry.outputs, before.structs)
        ]
        for name in stages.find_builtin_outputs(before.module):
            words = stages.BUILTIN_WORDS[name]
            scalar = "int32" if name in ("Layer", "ViewportIndex") else "float32"
            self._outputs.append((name, words.start, len(words), scalar))

    def complete_workload(self, workload: Workload, inputs: Inputs) -> Workload:
        attributes = {
            location: inputs[parameter] for location, parameter in self._attributes.items()
        }
        first_vertex, first_instance = (inputs[offset] for offset in self._offsets)
        capture = Binding("storage_buffer", [Descriptor(self._capture)])
        return workload._replace(
            bindings={**workload.bindings, self._key[:2]: capture},
            launch=VertexDraw(
                attributes, VERTEX_COUNT, INSTANCE_COUNT, first_vertex, first_instance
            ),
        )

    def encode(self, module: Module) -> bytes:
        stages.add_output_capture(module := module.copy(), self._key[1])
        return module.encode()

    def get_initial_results(self) -> Results:
        return {self._key: self._capture}

    def decode(self, results: Results) -> Outputs:
        return {
            f"{name} of instance {{}}, vertex {{}}, component {{}}": Output(
                results[self._key].view(scalar)[..., offset : offset + length]
            )
            for name, offset, length, scalar in self._outputs
        }


STAGES: dict[str, type[Stage]] = {
    "compute": Stage,
    "fragment": FragmentStage,
    "vertex": VertexStage,
}


def _describe_slot(slot: Slot) -> str:
    return f"{escape_name(slot.name) or 'the output'} (location {slot.location})"


def _merge_slots(slots: list[Slot], others: list[Slot]) -> list[Slot]:
    """Return `slots`, and those of `others` that are at different locations."""
    locations = {slot.location for slot in slots}
    return slots + [slot for slot in others if slot.location not in locations]


def _get_slots(
    varyings: Sequence[types.Varying], structs: Sequence[types.StructLayout]
) -> list[Slot]:
    slots = []
    for varying in varyings:
        if varying.index:
            raise CannotRunError("it uses dual-source blending")
        location = varying.location or 0
        for name, explicit_location, scalar, length in _flatten(
            varying.name, varying.type, structs
        ):
            location = location if explicit_location is None else explicit_location
            if location >= stages.MAX_LOCATIONS or scalar not in ("float32", "int32", "uint32"):
                raise CannotRunError(f"'{name}' is a {scalar} at location {location}")
            slots.append(Slot(name, location, varying.component, scalar, length))
            location += 1
    return slots


def _flatten(
    name: str, type: types.Type, structs: Sequence[types.StructLayout], location: int | None = None
) -> Iterator[tuple[str, int | None, str, int]]:
    """Yield the name, any explicit location, the scalar type and the length of each vector."""
    match type:
        case types.Scalar():
            yield name, location, type.scalar, 1
        case types.Vector():
            yield name, location, type.scalar, type.count
        case types.Matrix():
            columns = types.Array(types.Vector(type.scalar, type.rows), type.columns, None, None)
            yield from _flatten(name, columns, structs, location)
        case types.Array():
            for index in range(type.count or 1):
                first_location = None if index else location
                yield from _flatten(f"{name}[{index}]", type.element, structs, first_location)
        case types.StructRef():
            for member in structs[type.index].members:
                yield from _flatten(f"{name}.{member.name}", member.type, structs, member.location)
