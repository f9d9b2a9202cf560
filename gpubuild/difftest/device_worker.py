"""The child process that runs shaders. It answers each `Comparison` with a `ComparisonResult`."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpubuild.api import Artifact, Facts
from gpubuild.diagnostics import ShaderError
from gpubuild.difftest.comparison import Explorer
from gpubuild.difftest.errors import CannotRunError, DeviceLostError
from gpubuild.difftest.harnesses.protocol import Harness
from gpubuild.difftest.messages import Comparison, ComparisonResult, Options, Outcome
from gpubuild.difftest.spirv.changes import Changes
from gpubuild.difftest.spirv.module import Module
from gpubuild.ir import UnsupportedModuleError, codecs
from gpubuild.ir.spirv import Op, decode_string
from gpubuild.reflection import reflect
from gpubuild.registry.components import PluginSet, Registry
from gpubuild.system.child_process import ParentChannel

if TYPE_CHECKING:
    from gpubuild.difftest.devices.opencl import OpenClDevice
    from gpubuild.difftest.devices.vulkan import VulkanDevice

_SPIRV_OUTPUT = "spv"  # the `emit` value whose files a driver loads
_EXPLORATION_SHARE = 0.55  # of the timeout; the rest is for a run that has already started


class DeviceWorker:
    def __init__(self, plugin_set: PluginSet, options: Options) -> None:
        self._plugin_set, self._options = plugin_set, options

    @cached_property
    def _registry(self) -> Registry:
        return Registry(self._plugin_set)

    @cached_property
    def _vulkan(self) -> VulkanDevice:
        try:
            from gpubuild.difftest.devices.vulkan import VulkanDevice
        except OSError:
            raise CannotRunError("the Vulkan loader is not installed") from None
        return VulkanDevice(self._options.device)

    @cached_property
    def _opencl(self) -> OpenClDevice:
        from gpubuild.difftest.devices.opencl import OpenClDevice

        try:
            return OpenClDevice(self._options.device)
        except ImportError as error:
            raise CannotRunError(f"{error}: pip install 'gpubuild[check]'") from None

    def compare(self, comparison: Comparison) -> ComparisonResult:
        """Return the most severe result among the module's entry points."""
        start = time.monotonic()
        try:
            binaries = [self._translate(comparison.format, m) for m in comparison[1:3]]
            entries = Module(binaries[0]).preamble[Op.EntryPoint]
            if not entries:
                raise CannotRunError("it has no entry point")
            device = self._vulkan if comparison.format == "spirv" else self._opencl
        except (CannotRunError, ShaderError, UnsupportedModuleError) as error:
            return ComparisonResult(Outcome.NOT_RUN, str(error))
        results = []
        for number, entry in enumerate(entries, 1):
            deadline = start + self._options.timeout * _EXPLORATION_SHARE * number / len(entries)
            name = decode_string(entry.operands[2:])
            try:
                results.append(self._compare_entry(comparison, binaries, name, deadline))
            except (CannotRunError, ShaderError, UnsupportedModuleError) as error:
                results.append(ComparisonResult(Outcome.NOT_RUN, str(error)))
        return min(results, key=lambda result: result.rank)._replace(device=device.name)

    def _translate(self, format: str, module: bytes) -> bytes:
        """Return `module` as Vulkan or OpenCL SPIR-V."""
        if format == "spirv":
            return module
        if format != "llvm":
            raise CannotRunError(f"no device runs the format '{format}'")
        if b"llvm.genx." in module or not codecs.read(format, module).entry_points:
            raise CannotRunError("it is GenISA, or has no entry point")
        return self._registry.emitters[_SPIRV_OUTPUT].emit(Artifact(format, module, "", Facts()))

    def _compare_entry(
        self, comparison: Comparison, binaries: Sequence[bytes], name: str, deadline: float
    ) -> ComparisonResult:
        before, after = map(Module, binaries)
        before.select_entry_point(name)
        after.select_entry_point(name)
        changes = Changes(before, after)
        harnesses: Iterator[Harness]
        if comparison.format == "spirv":
            from gpubuild.difftest.harnesses.specialization import create_shader_harnesses

            harnesses = create_shader_harnesses(self._vulkan, changes, self._options.timeout)
        else:
            from gpubuild.difftest.harnesses.kernel import KernelHarness

            entries = reflect(codecs.read(comparison.format, comparison.before)).entry_points
            entry = next((entry for entry in entries if entry.name == name), None)
            if entry is None:
                raise CannotRunError(f"'{name}' is not a kernel")
            harnesses = iter([KernelHarness(self._opencl, entry, binaries, changes.fingerprints)])
        explorer = Explorer(comparison, changes, self._options.seed_count, deadline)
        with np.errstate(all="ignore"):  # overflow and NaN are intended
            return explorer.compare(harnesses)


def main() -> None:
    channel = ParentChannel[tuple[PluginSet, Options, Comparison], ComparisonResult]()
    # lavapipe then resolves a race the same way each time, and workers do not compete for cores.
    os.environ.setdefault("LP_NUM_THREADS", "1")
    worker = None
    for plugin_set, options, comparison in channel:
        worker = worker or DeviceWorker(plugin_set, options)
        try:
            channel.send(worker.compare(comparison))
        except DeviceLostError:
            break  # the parent sees a crash
        except Exception:
            detail = f"internal error: {traceback.format_exc(limit=-2).strip()}"
            channel.send(ComparisonResult(Outcome.NOT_RUN, detail))
    sys.stderr.flush()
    os._exit(0)  # a driver's exit handlers may wait for a hung device
