"""What a pipeline must know about the shader that is measured."""

from collections.abc import Iterator
from typing import NamedTuple

from gpubuild import ir
from gpubuild.api import Artifact, ShaderError
from gpubuild.ir import spirv
from gpubuild.ir.interface import StageVariable
from gpubuild.ir.spirv import Op, enums
from gpubuild.reflection import reflect

Mode = enums.ExecutionMode


class Stage(NamedTuple):
    """One stage of a pipeline: its `name` as in reflection, its module and its entry point."""

    name: str
    code: bytes
    entry: str = "main"


class Shader:
    """The entry point of `artifact`. `modes` has the operands of each execution mode."""

    def __init__(self, artifact: Artifact) -> None:
        self.module = artifact.ir()
        entries = reflect(self.module).entry_points
        if len(entries) != 1:
            raise ShaderError(f"the module has {len(entries)} entry points; a stage needs one")
        self.reflection = entries[0]
        self.stage = Stage(entries[0].stage, artifact.module, self.module.entry_points[0].name)
        self.inputs = [v for v in self.module.interface.inputs if not v.built_ins]
        self.outputs = [v for v in self.module.interface.outputs if not v.built_ins]
        self.modes: dict[int, list[int]] = {}
        words = spirv.decode_words(artifact.module)
        for opcode, start, end in spirv.instructions(words):
            if opcode == Op.ExecutionMode:
                self.modes[words[start + 2]] = words[start + 3 : end]
            elif opcode == Op.Function:
                break


def iter_leaves(type: ir.Type) -> Iterator[tuple[tuple[int, ...], ir.Type]]:
    """Yield the indices and the type of each scalar or vector in `type`, in location order."""
    if isinstance(type, ir.StructType):
        members = type.members
    elif isinstance(type, ir.ArrayType):
        if not type.length or type.length.number is None:
            raise ShaderError("a specialization constant sets the size of an input or an output")
        members = (type.element,) * int(type.length.number)
    else:
        yield (), type
        return
    for index, member in enumerate(members):
        for indices, leaf in iter_leaves(member):
            yield (index, *indices), leaf


def count_components(type: ir.Type) -> int:
    return type.count if isinstance(type, ir.VectorType) else 1


def compute_location_types(variables: list[StageVariable]) -> dict[int, tuple[ir.Type, int]]:
    """Return the scalar type and the component count at each location of `variables`."""
    types: dict[int, tuple[ir.Type, int]] = {}
    for variable in variables:
        location = variable.location or 0
        first_component = variable.variable.get_decoration("Component") or 0
        for _, leaf in iter_leaves(variable.type):
            count = first_component + count_components(leaf)
            types[location] = leaf.scalar, min(max(count, types.get(location, (leaf, 0))[1]), 4)
            location += 1 + (leaf.width * count_components(leaf) > 128)
    return types
