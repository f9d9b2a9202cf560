"""Runs OpenCL SPIR-V on a device that accepts it."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpubuild.difftest.devices.workload import Data
from gpubuild.difftest.errors import CannotRunError

_CACHED_PROGRAM_COUNT = 6


class LocalMemory(NamedTuple):
    size: int


type Argument = Data | LocalMemory | bytes
"""An array becomes a buffer, and bytes are passed by value."""


class OpenClDevice:
    """A device whose name contains `name_filter`, preferably a GPU."""

    def __init__(self, name_filter: str = "") -> None:
        # pip's `intel-opencl-rt` does not register itself.
        runtime_path = os.path.join(sys.prefix, "lib", "libintelocl.so")
        if os.path.exists(runtime_path):
            os.environ.setdefault("OCL_ICD_VENDORS", runtime_path)
        os.environ["PYOPENCL_NO_CACHE"] = "1"
        import pyopencl

        self.cl: Any = pyopencl
        devices = [d for d in self._list_devices() if name_filter.lower() in d.name.lower()]
        if not devices:
            hint = " (pip's intel-opencl-rt runs on a CPU)"
            detail = f" and whose name contains '{name_filter}'" if name_filter else hint
            raise CannotRunError(f"there is no OpenCL device that accepts SPIR-V{detail}")
        device = max(devices, key=lambda device: device.type & pyopencl.device_type.GPU)
        self.name: str = device.name.strip()
        self.context = pyopencl.Context([device])
        self.max_workgroup_size: int = device.max_work_group_size
        self._queue = pyopencl.CommandQueue(self.context)
        self._programs: dict[tuple[object, ...], Any] = {}

    def _list_devices(self) -> list[Any]:
        try:
            devices = [d for platform in self.cl.get_platforms() for d in platform.get_devices()]
            return [d for d in devices if "cl_khr_il_program" in d.extensions]
        except self.cl.Error:
            return []

    def load(self, program: bytes | str, *options: str) -> Any:
        """Build `program`, which is SPIR-V or OpenCL C, with the compiler's `options`."""
        key = program, *options
        if key not in self._programs:
            self._programs = dict(list(self._programs.items())[-_CACHED_PROGRAM_COUNT:])
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._programs[key] = self.cl.Program(self.context, program).build([*options])
            except self.cl.Error as error:
                raise CannotRunError(f"the driver rejected it: {error}") from None
        return self._programs[key]

    def launch(
        self,
        program: Any,
        kernel: str,
        arguments: Sequence[Argument],
        global_size: Sequence[int],
        local_size: Sequence[int],
    ) -> list[Argument]:
        """Run `kernel`, and return `arguments` with the final content of each buffer."""
        cl = self.cl
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        results = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
        values: list[Any] = [
            cl.LocalMemory(a.size) if isinstance(a, LocalMemory) else a for a in results
        ]
        arrays = {n: array for n, array in enumerate(results) if isinstance(array, np.ndarray)}
        try:
            for n, array in arrays.items():
                values[n] = cl.Buffer(self.context, flags, hostbuf=array)
            cl.Kernel(program, kernel)(self._queue, global_size, local_size, *values)
            for n, array in arrays.items():
                cl.enqueue_copy(self._queue, array, values[n])
            self._queue.finish()
        except cl.Error as error:
            raise CannotRunError(f"the driver rejected it: {error}") from None
        return results
