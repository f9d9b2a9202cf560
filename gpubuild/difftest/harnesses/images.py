"""Images and texel buffers, with the type and the format that a shader declares."""

import re

import numpy as np

from gpubuild.difftest.devices.workload import Data, Descriptor, Texture
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.outputs import Output, Outputs, escape_name
from gpubuild.difftest.parameters import Choice, Inputs, Parameter
from gpubuild.reflection import Image

# All extents differ, so that swapped coordinates change a result.
WIDTH, HEIGHT, _DEPTH, _LAYER_COUNT, _SAMPLE_COUNT = 32, 16, 8, 3, 4
_TEXEL_BUFFER_LENGTH = 4096
# For each suffix of a GLSL format: the kind of its storage, and its suffix in Vulkan.
_SUFFIXES = {
    "f": ("float", "SFLOAT"),
    "i": ("int", "SINT"),
    "ui": ("uint", "UINT"),
    "": ("uint", "UNORM"),
    "_snorm": ("int", "SNORM"),
}
_PACKED_FORMATS = {
    "r11f_g11f_b10f": "B10G11R11_UFLOAT_PACK32",
    "rgb10_a2": "A2B10G10R10_UNORM_PACK32",
    "rgb10_a2ui": "A2B10G10R10_UINT_PACK32",
}
_FINITE_SMALL_FLOATS = 0x7BDEF7BD  # clears an exponent bit in each channel of r11f_g11f_b10f


class ImageResource:
    """`compares` selects a depth format and a comparison sampler."""

    def __init__(self, name: str, image: Image, is_sampled: bool, compares: bool) -> None:
        self._name, self._image, self._compares = escape_name(name), image, compares
        self._format, self._dtype, channel_count = _select_format(image, compares)
        self._view = image.dimension.replace("subpass", "2d").upper() + "_ARRAY" * image.arrayed
        is_normalized = self._format.endswith("NORM")
        self.parameters: list[Parameter | Choice] = [
            Parameter("float32" if is_normalized else self._dtype, (*shape, channel_count))
            for shape in _get_level_shapes(image, is_sampled)
        ]
        if image.multisampled and not self._format.startswith("R32G32B32A32"):
            raise CannotRunError(f"it reads a multisample image of format {self._format}")

    def create_descriptor(self, inputs: Inputs) -> Descriptor:
        levels = [self._encode(inputs[parameter]) for parameter in self.parameters]
        if self._image.dimension == "buffer":
            return Descriptor(levels[0], format=self._format)
        texture = Texture(levels, self._format, self._view, self._image.multisampled)
        return Descriptor(None, texture, self._image.scalar.startswith("float"), self._compares)

    def _encode(self, values: Data) -> Data:
        if self._format.endswith("PACK32"):
            return values * np.uint32(0x01234567) & np.uint32(_FINITE_SMALL_FLOATS)
        if self._compares:
            values = np.nan_to_num(np.abs(values) % 1)
        if self._format.endswith("NORM"):
            minimum = -1 if self._format.endswith("SNORM") else 0
            values = np.clip(np.nan_to_num(values), minimum, 1) * np.iinfo(self._dtype).max
        return values.astype(self._dtype, copy=False)

    def decode(self, texels: Data, suffix: str) -> Outputs:
        axes = "layer {}, depth {}, row {}, column {}" if texels.ndim > 2 else "texel {}"
        return {
            f"{self._name}{suffix} at {axes}, channel {{}}": _decode_texels(texels, self._format)
        }


def _decode_texels(texels: Data, format: str) -> Output:
    """Convert normalized and packed texels to floats, to which a tolerance applies."""
    if format.endswith("NORM"):
        maximum = np.iinfo(texels.dtype).max
        return Output(np.maximum(texels / maximum, -1).astype(np.float32), 1 / maximum)
    if format.endswith("UNORM_PACK32"):
        maxima = np.array([1023, 1023, 1023, 3])
        return Output(
            ((texels >> np.arange(0, 40, 10) & maxima) / maxima).astype(np.float32), 1 / 1023
        )
    if format.endswith("UFLOAT_PACK32"):  # each channel is a half without a sign or low bits
        halves = (texels >> np.array([0, 11, 22]) & [0x7FF, 0x7FF, 0x3FF]) << [4, 4, 5]
        return Output(halves.astype(np.uint16).view(np.float16), 1 / 32)
    return Output(texels)


def _select_format(image: Image, compares: bool) -> tuple[str, str, int]:
    """Return Vulkan's format, NumPy's type and the number of channels."""
    if compares:
        return "D32_SFLOAT", "float32", 1
    if image.format in _PACKED_FORMATS:
        return _PACKED_FORMATS[image.format], "uint32", 1
    default = "rgba32" + {"f": "f", "i": "i", "u": "ui"}[image.scalar[0]]
    parts = re.fullmatch(r"([a-z]+)(\d+)(.*)", image.format or default)
    assert parts
    channels, bits, (kind, suffix) = parts[1], parts[2], _SUFFIXES[parts[3]]
    format = "".join(channel.upper() + bits for channel in channels) + "_" + suffix
    return format, kind + bits, len(channels)


def _get_level_shapes(image: Image, is_sampled: bool) -> list[tuple[int, ...]]:
    layer_count = _LAYER_COUNT if image.arrayed else 1
    match image.dimension:
        case "buffer":
            return [(_TEXEL_BUFFER_LENGTH,)]
        case "2d" if image.multisampled:
            return [(layer_count, _SAMPLE_COUNT, HEIGHT, WIDTH)]
        case "2d" | "subpass" if not image.multisampled:
            extent = 1, HEIGHT, WIDTH
        case "1d":
            extent = 1, 1, WIDTH
        case "3d":
            extent = _DEPTH, HEIGHT, WIDTH
        case "cube":
            layer_count, extent = 6 * layer_count, (1, HEIGHT, HEIGHT)
        case _:
            kind = "multisample " * image.multisampled + image.dimension
            raise CannotRunError(f"it reads a {kind} image")
    levels = range(max(extent).bit_length() if is_sampled else 1)
    return [(layer_count, *(max(size >> level, 1) for size in extent)) for level in levels]
