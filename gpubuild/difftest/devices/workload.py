"""The resources and the launch of one run of a Vulkan shader.

Formats and view types have Vulkan's names without the prefix.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Data = NDArray[Any]
CLEAR_VALUE = 12345  # of a color target, so that a discarded fragment is distinguishable


class Texture(NamedTuple):
    """Each mip level is indexed by layer, depth (or sample), row, column and channel."""

    levels: Sequence[Data]
    format: str = "R32G32B32A32_SFLOAT"
    view: str = "2D"
    is_multisampled: bool = False


class Descriptor(NamedTuple):
    data: Data | None = None  # of a buffer
    texture: Texture | None = None
    is_linear: bool = False  # the sampler's filter
    compares: bool = False  # whether the sampler is a comparison sampler
    format: str = ""  # of a texel buffer
    address_mode: str = "REPEAT"  # the sampler's


class Binding(NamedTuple):
    kind: str  # a descriptor type, as reflection names it
    descriptors: Sequence[Descriptor]
    attachment_index: int = 0  # of an input attachment


class Draw(NamedTuple):
    """A triangle list, drawn with the module under test as the fragment shader."""

    vertex_shader: bytes
    width: int
    height: int
    targets: Mapping[int, str] = {0: "float32"}  # the scalar type at each location
    attributes: Mapping[int, Data] = {}  # four 32-bit numbers for each vertex, by location
    vertex_count: int = 3


class VertexDraw(NamedTuple):
    """A draw without rasterization, with the module under test as the vertex shader."""

    attributes: Mapping[int, Data]
    vertex_count: int
    instance_count: int
    first_vertex: int
    first_instance: int


class Workload(NamedTuple):
    bindings: Mapping[tuple[int, int], Binding]  # by set and binding number
    launch: Draw | VertexDraw | tuple[int, int, int] = (1, 1, 1)  # or a dispatch's group counts
    push_constants: bytes = b""


type DescriptorKey = tuple[int, int, int]
"""A set, a binding number and an array index."""
type Results = dict[DescriptorKey | int | str, Data]
"""The final content of each storage descriptor, of each target by location, and of "depth"."""


def create_triangle_grid(column_count: int, row_count: int) -> Data:
    """Return clip-space positions that tile the frame row by row, with two triangles a cell.

    One triangle of each cell is front-facing, and the other back-facing.
    """
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1), (1, 0), (0, 1)])
    cells = np.stack(np.meshgrid(range(column_count), range(row_count)), axis=-1)
    xy = (cells.reshape(-1, 1, 2) + corners).reshape(-1, 2) / (column_count, row_count) * 2 - 1
    return np.concatenate([xy, np.broadcast_to((0, 1), xy.shape)], axis=1).astype(np.float32)
