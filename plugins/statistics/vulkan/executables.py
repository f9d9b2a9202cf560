"""Reads the statistics and the disassembly of a shader from its pipeline."""

from collections.abc import Mapping
from typing import Any

import vulkan as vk

from gpubuild.api import Artifact, ShaderError, Statistics

from .device import Device, Objects
from .pipeline import STAGE_BITS, create_pipeline
from .shader import Shader

# The drivers' names for each figure, in lower case. A figure is the sum of those that are reported.
_STATISTIC_NAMES = {
    "instructions": ("instructions", "instruction count"),
    "registers": (
        "vgprs",
        "numusedvgprs",
        "max live registers",
        "register count",
        "number of gprs",
    ),
    "spills": ("spilled vgprs", "spilled sgprs", "spill count", "spills", "spills to memory"),
    "occupancy": ("subgroups per simd", "max warps/sm"),
    "code_bytes": ("code size", "binary size"),
}
_VALUE_FIELDS = ("b32", "i64", "u64", "f64")  # by VkPipelineExecutableStatisticFormatKHR


def measure_shader(device: Device, artifact: Artifact, disassemble: bool) -> Statistics:
    shader, flags = Shader(artifact), vk.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR
    if disassemble:
        flags |= vk.VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR
    if shader.stage.name in STAGE_BITS:
        device.check_support(shader.module)
    objects = Objects(device.handle)
    with objects:
        try:
            pipeline = create_pipeline(objects, shader, device.limits, flags)
        except vk.VkError as error:
            raise ShaderError(f"the driver refused the pipeline: {type(error).__name__}") from None
        executables = _query(device, "Properties", objects.PipelineInfoKHR(pipeline=pipeline))
        bit = STAGE_BITS[shader.stage.name]
        index = next(
            (i for i, executable in enumerate(executables) if executable.stages & bit), None
        )
        if index is None:
            raise ShaderError("the driver removed the shader, because it has no effect")
        info = objects.PipelineExecutableInfoKHR(pipeline=pipeline, executableIndex=index)
        raw = {
            vk.ffi.string(item.name).decode(): getattr(item.value, _VALUE_FIELDS[item.format])
            for item in _query(device, "Statistics", info)
        }
        disassembly = _read_disassembly(device, info) if disassemble else None
    if not raw:
        raise ShaderError("the driver reports no statistics for the shader")
    return Statistics(device.driver, **select_figures(raw), raw=raw, disassembly=disassembly)


def select_figures(raw: Mapping[str, float]) -> dict[str, int]:
    """Return the standard figures that the driver's statistics `raw` contain."""
    figures: dict[str, int] = {}
    for figure, names in _STATISTIC_NAMES.items():
        if values := [value for name, value in raw.items() if name.lower() in names]:
            figures[figure] = int(sum(values))
    return figures


def _query(device: Device, kind: str, info: Any, results: Any = None) -> Any:
    """Return the array from vkGetPipelineExecutable`kind`KHR. It fills `results` if given."""
    function = device.get_function(f"vkGetPipelineExecutable{kind}KHR")
    count = vk.ffi.new("uint32_t *", len(results or ()))
    if results is None:
        function(device.handle, vk.ffi.addressof(info), count, vk.ffi.NULL)
        name = f"VkPipelineExecutable{kind if kind == 'Properties' else kind[:-1]}KHR"
        results = vk.ffi.new(f"{name}[]", [{"sType": getattr(vk, name)().sType}] * count[0])
    if (status := function(device.handle, vk.ffi.addressof(info), count, results)) < 0:
        raise ShaderError(f"the driver did not return the pipeline's {kind}: VkResult {status}")
    return results


def _read_disassembly(device: Device, info: Any) -> str | None:
    """Drivers list the representations in compilation order, so the last text is the lowest."""
    representations = _query(device, "InternalRepresentations", info)
    buffers = [vk.ffi.new("char[]", item.dataSize + 1) for item in representations]
    for item, buffer in zip(representations, buffers, strict=True):
        item.pData = buffer
    _query(device, "InternalRepresentations", info, representations)
    texts = [b for item, b in zip(representations, buffers, strict=True) if item.isText]
    return vk.ffi.string(texts[-1]).decode(errors="replace") if texts else None
