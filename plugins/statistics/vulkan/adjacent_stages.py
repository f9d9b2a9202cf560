"""Generates the other stages of a graphics pipeline.

A driver optimizes across stages. So that it removes nothing from the measured shader, the previous
stage writes a distinct run-time value to each input, and the next stage uses every output.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import count

from gpubuild import ir
from gpubuild.api import ShaderError
from gpubuild.ir import spirv
from gpubuild.ir.interface import StageVariable
from gpubuild.ir.spirv import Op, encode, enums

from .shader import Mode, Shader, Stage, count_components, iter_leaves

type _Modes = Mapping[int, Sequence[int]]

_VEC4 = ir.vector(ir.F32, 4)
_MODELS = {
    "vertex": (enums.ExecutionModel.Vertex, enums.Capability.Shader),
    "tesscontrol": (enums.ExecutionModel.TessellationControl, enums.Capability.Tessellation),
    "tesseval": (enums.ExecutionModel.TessellationEvaluation, enums.Capability.Tessellation),
    "fragment": (enums.ExecutionModel.Fragment, enums.Capability.Shader),
    "mesh": (enums.ExecutionModel.MeshEXT, enums.Capability.MeshShadingEXT),
}
_DOMAINS = (Mode.Quads, Mode.Triangles, Mode.Isolines)
_SPACINGS = (Mode.SpacingEqual, Mode.SpacingFractionalEven, Mode.SpacingFractionalOdd)
_WINDINGS = (Mode.VertexOrderCw, Mode.VertexOrderCcw)
_EMPTY_MESH_MODES: _Modes = {
    Mode.LocalSize: [1, 1, 1], Mode.OutputVertices: [3], Mode.OutputPrimitivesEXT: [1],
    Mode.OutputTrianglesEXT: [],
}  # fmt: skip
_MAX_PATCH_SIZE = 32  # the smallest maxTessellationPatchSize that Vulkan allows


def get_patch_size(shader: Shader) -> int:
    """Return the number of control points that the tessellation `shader` most likely has."""
    return shader.modes.get(Mode.OutputVertices, [3 if Mode.Triangles in shader.modes else 4])[0]


def create_stages(shader: Shader) -> list[Stage]:
    """Return every stage of a graphics pipeline that contains `shader`."""
    name, stages = shader.stage.name, [shader.stage]
    if name == "task":
        return [*stages, _Generator("mesh", _EMPTY_MESH_MODES).finish()]
    if name not in ("vertex", "mesh"):
        stages.append(_create_vertex_stage(shader))
    if name == "tesseval":
        stages.append(_create_control_stage(shader))
    if name == "tesscontrol":
        stages.append(_create_evaluation_stage(shader))
    elif name != "fragment":
        stages.append(_create_fragment_stage(shader))
    return stages


def _create_vertex_stage(shader: Shader) -> Stage:
    generator, name = _Generator("vertex", {}), shader.stage.name
    seed = generator.load_built_in("VertexIndex", ir.I32)
    generator.write(generator.add_built_in("Position", _VEC4, "Output"), seed)
    if name == "geometry" and Mode.InputPoints in shader.modes:
        generator.write(generator.add_built_in("PointSize", ir.F32, "Output"), seed)
    for variable in shader.inputs if name != "tesseval" else ():
        is_arrayed = name != "fragment" or _has_decoration(variable, "PerVertexKHR")
        type = _get_element(variable) if is_arrayed else variable.type
        generator.write(generator.add_counterpart(variable, type, "Output"), seed)
    return generator.finish()


def _create_control_stage(shader: Shader) -> Stage:
    patch_size = get_patch_size(shader)
    modes = {Mode.OutputVertices: [patch_size], **_complete_tessellation_modes(shader)}
    generator = _Generator("tesscontrol", modes)
    index = generator.load_built_in("InvocationId", ir.I32)
    seed = generator.builder.add(index, generator.load_built_in("PrimitiveId", ir.I32))
    for name, size in ("TessLevelOuter", 4), ("TessLevelInner", 2):
        levels = generator.add_built_in(name, _create_array(ir.F32, size), "Output")
        levels.set_decoration("Patch")
        generator.write(levels, seed)
    positions = generator.add_built_in("Position", _create_array(_VEC4, patch_size), "Output")
    generator.write(generator.builder.element(positions, index), seed)
    for variable in shader.inputs:
        if _has_decoration(variable, "Patch"):
            generator.write(generator.add_counterpart(variable, variable.type, "Output"), seed)
        else:
            type = _create_array(_get_element(variable), patch_size)
            array = generator.add_counterpart(variable, type, "Output")
            generator.write(generator.builder.element(array, index), seed)
    return generator.finish()


def _create_evaluation_stage(shader: Shader) -> Stage:
    domain = {mode: () for mode in _DOMAINS if mode in shader.modes}
    generator = _Generator("tesseval", domain | _complete_tessellation_modes(shader))
    positions = generator.add_built_in("Position", _create_array(_VEC4, _MAX_PATCH_SIZE), "Input")
    pointers: list[ir.Value] = [generator.builder.element(positions, 0)]
    for variable in shader.outputs:
        pointer = generator.add_counterpart(variable, variable.type, "Input")
        is_patch = _has_decoration(variable, "Patch")
        pointers.append(pointer if is_patch else generator.builder.element(pointer, 0))
    generator.write_sum(generator.add_built_in("Position", _VEC4, "Output"), pointers)
    return generator.finish()


def _create_fragment_stage(shader: Shader) -> Stage:
    generator, pointers = _Generator("fragment", {Mode.OriginUpperLeft: ()}), []
    for variable in shader.outputs:
        type = _get_element(variable) if shader.stage.name == "mesh" else variable.type
        pointers.append(generator.add_counterpart(variable, type, "Input"))
        if any(leaf.is_int or leaf.width == 64 for _, leaf in iter_leaves(type)):
            pointers[-1].set_decoration("Flat")
        if _has_decoration(variable, "PerPrimitiveEXT"):
            generator.declare_mesh_shading()
    color = generator.module.interface.add_output("color", _VEC4, 0)
    generator.write_sum(color.variable, pointers)
    return generator.finish()


def _complete_tessellation_modes(shader: Shader) -> dict[int, tuple[()]]:
    """Return a default for each mode that one of the two stages must set, if `shader` does not."""
    groups = _DOMAINS, _SPACINGS, _WINDINGS
    return {group[0]: () for group in groups if shader.modes.keys().isdisjoint(group)}


def _has_decoration(variable: StageVariable, name: str) -> bool:
    """Return True if `variable`, or a member of its block, has the decoration `name`."""
    type = variable.type
    while isinstance(type, ir.ArrayType):
        type = type.element
    return any(item.name == name for item in (*variable.variable.decorations, *type.decorations))


def _get_element(variable: StageVariable) -> ir.Type:
    if not isinstance(variable.type, ir.ArrayType):
        raise ShaderError(f"the variable at location {variable.location} is not per vertex")
    return variable.type.element


def _create_array(element: ir.Type, length: int) -> ir.Type:
    return ir.ArrayType(element, ir.constant(ir.U32, length))


class _Generator:
    """Builds a module for the stage `name`, with the execution `modes`."""

    def __init__(self, name: str, modes: _Modes) -> None:
        model, capability = _MODELS[name]
        main, void, signature, label, bound = range(1, 6)
        words = [0x07230203, 0x00010500, 0, bound, 0, *encode(Op.Capability, [capability])]
        words += encode(Op.MemoryModel, [0, 1])  # Logical, GLSL450
        words += encode(Op.EntryPoint, [model, main, *spirv.encode_string("main")])
        for mode, operands in modes.items():
            words += encode(Op.ExecutionMode, [main, mode, *operands])
        words += encode(Op.TypeVoid, [void]) + encode(Op.TypeFunction, [signature, void])
        words += encode(Op.Function, [void, main, 0, signature]) + encode(Op.Label, [label])
        words += encode(Op.Return, []) + encode(Op.FunctionEnd, [])
        self._name, self._offsets = name, count(1)
        self.module = ir.codecs.read("spirv", spirv.assemble(words))
        self.builder = ir.Builder.before(self.module.functions[0].blocks[0].instructions[-1])
        if name == "mesh":
            self.declare_mesh_shading()

    def declare_mesh_shading(self) -> None:
        if "SPV_EXT_mesh_shader" not in self.module.extensions:
            self.module.extensions.append("SPV_EXT_mesh_shader")
            self.module.capabilities = sorted({*self.module.capabilities, "MeshShadingEXT"})

    def add_built_in(self, name: str, type: ir.Type, storage: str) -> ir.Variable:
        return self.module.interface.get_built_in(name, type, output=storage == "Output").variable

    def load_built_in(self, name: str, type: ir.Type) -> ir.Value:
        return self.builder.load(self.add_built_in(name, type, "Input"))

    def add_counterpart(self, variable: StageVariable, type: ir.Type, storage: str) -> ir.Variable:
        """Add and return the variable that matches the measured shader's `variable`."""
        counterpart = ir.Variable(ir.PointerType(type, storage))
        for name in "Location", "Component":
            if (value := variable.variable.get_decoration(name)) is not None:
                counterpart.set_decoration(name, value)
        for decoration in variable.variable.decorations:
            if decoration.name in ("Patch", "PerPrimitiveEXT", "RelaxedPrecision"):
                counterpart.set_decoration(decoration.name)
        self.module.globals.append(counterpart)
        return counterpart

    def write(self, pointer: ir.Value, seed: ir.Value) -> None:
        """Store a different function of the integer `seed` in each component at `pointer`."""
        builder = self.builder
        for leaf_pointer, leaf in self._list_leaves(pointer):
            values = [
                builder.convert(builder.add(seed, next(self._offsets)), leaf.scalar)
                for _ in range(count_components(leaf))
            ]
            builder.store(
                builder.construct(leaf, values) if values[1:] else values[0], leaf_pointer
            )

    def write_sum(self, output: ir.Value, pointers: Sequence[ir.Value]) -> None:
        """Store the sum of every component at `pointers` in the vector `output`."""
        builder = self.builder
        components = [
            component
            for pointer in pointers
            for leaf_pointer, _ in self._list_leaves(pointer)
            for component in builder.elements(builder.convert(builder.load(leaf_pointer), ir.F32))
        ]
        total = reduce(builder.add, components, ir.constant(ir.F32, 1))
        builder.store(builder.construct(_VEC4, [total] * 4), output)

    def finish(self) -> Stage:
        return Stage(self._name, ir.codecs.write("spirv", self.module))

    def _list_leaves(self, pointer: ir.Value) -> list[tuple[ir.Value, ir.Type]]:
        assert isinstance(pointer.type, ir.PointerType)
        return [
            (self.builder.element(pointer, *indices) if indices else pointer, leaf)
            for indices, leaf in iter_leaves(pointer.type.pointee)
        ]
