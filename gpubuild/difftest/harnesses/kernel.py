"""Runs both versions of an OpenCL kernel, plain and instrumented."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from gpubuild import reflection as types
from gpubuild.difftest.devices.opencl import Argument, LocalMemory, OpenClDevice
from gpubuild.difftest.devices.workload import Data
from gpubuild.difftest.errors import CannotRunError
from gpubuild.difftest.harnesses.protocol import Harness, Observation, Version
from gpubuild.difftest.harnesses.stages import create_dispatch_choice
from gpubuild.difftest.outputs import Output, Outputs, escape_name
from gpubuild.difftest.parameters import Inputs, Parameter
from gpubuild.difftest.spirv import kernel_probes
from gpubuild.difftest.spirv.fingerprint import Fingerprint
from gpubuild.difftest.spirv.probe import Violation
from gpubuild.difftest.spirv.queries import count_dimensions
from gpubuild.ir.spirv import Op

_BUFFER_LENGTH = 1 << 17  # accesses are unchecked, so buffers are long and integers small
_CONSTANT_BUFFER_LENGTH = 1 << 12
_LOCAL_MEMORY_BYTES = 8192
_DEFAULT_WORKGROUP_SIZE = 32, 1, 1


class KernelHarness(Harness):
    integer_limit = 128

    def __init__(
        self,
        device: OpenClDevice,
        entry: types.EntryPoint,
        binaries: Sequence[bytes],
        fingerprints: Sequence[Fingerprint],
    ) -> None:
        self._device, self._entry = device, entry
        self._binaries, self._fingerprints = binaries, fingerprints
        self._module = fingerprints[Version.BEFORE].module
        self._local_size = tuple(n or 1 for n in entry.workgroup_size or _DEFAULT_WORKGROUP_SIZE)
        if (size := math.prod(self._local_size)) > device.max_workgroup_size:
            raise CannotRunError(f"its work-group size of {size} exceeds the device's")
        # Work-groups along an axis that the kernel ignores would race with each other.
        self._dispatch = create_dispatch_choice(self._local_size, count_dimensions(self._module))
        self._arguments = [_create_parameter(argument) for argument in entry.arguments]
        self.parameters = [self._dispatch, *filter(None, self._arguments)]
        self._get_coverage_kernel = cache(self._create_coverage_kernel)

    def get_initial_outputs(self, inputs: Inputs) -> Outputs:
        return self._decode(self._create_arguments(inputs))

    def run(self, version: Version, inputs: Inputs) -> Outputs:
        return self._decode(self._launch(self._binaries[version], inputs))

    def observe(self, version: Version, inputs: Inputs) -> Observation:
        count = len(self._fingerprints[version].points)
        words = self._launch_probe(self._get_coverage_kernel(version), inputs, count + 1)
        return Observation(frozenset(np.flatnonzero(words[:count]).tolist()))

    def find_undefined_behavior(self, inputs: Inputs) -> str | None:
        if not (barriers := self._module.find({Op.ControlBarrier})):
            return None
        kernel = kernel_probes.create_barrier_counting_kernel(self._module)
        # The counts of several divergent work-groups can add up to a multiple of the size.
        for variation in (inputs, inputs | {self._dispatch: (1, 1, 1)}):
            counts = self._launch_probe(kernel, variation, len(barriers))
            if (counts % math.prod(self._local_size)).any():
                return Violation.DIVERGENT_BARRIER.describe()
        return None

    def _create_coverage_kernel(self, version: Version) -> bytes:
        fingerprint = self._fingerprints[version]
        return kernel_probes.create_coverage_kernel(fingerprint.module, fingerprint.points)

    def _launch_probe(self, kernel: bytes, inputs: Inputs, word_count: int) -> Data:
        return np.asarray(self._launch(kernel, inputs, np.zeros(word_count, np.uint32))[-1])

    def _launch(self, kernel: bytes, inputs: Inputs, *extra_arguments: Argument) -> list[Argument]:
        arguments = [*self._create_arguments(inputs), *extra_arguments]
        global_size = np.multiply(inputs[self._dispatch], self._local_size).tolist()
        program = self._device.load(kernel)
        return self._device.launch(
            program, self._entry.name, arguments, global_size, self._local_size
        )

    def _create_arguments(self, inputs: Inputs) -> list[Argument]:
        arguments: list[Argument] = []
        for declaration, parameter in zip(self._entry.arguments, self._arguments, strict=True):
            if parameter is None:
                arguments.append(LocalMemory(_LOCAL_MEMORY_BYTES))
            elif isinstance(declaration.type, types.Pointer):
                arguments.append(inputs[parameter])
            else:
                # A 64-bit integer is usually an offset in bytes, which must preserve alignment.
                factor = 16 if parameter.dtype.endswith("int64") else 1
                arguments.append((inputs[parameter] * factor).tobytes())
        return arguments

    def _decode(self, arguments: Sequence[Argument]) -> Outputs:
        return {
            f"{escape_name(declaration.name) or f'argument {index}'}[{{}}] of {self._entry.name}": (
                Output(np.asarray(arguments[index]))
            )
            for index, declaration in enumerate(self._entry.arguments)
            if declaration.address_space == "global" and declaration.access != "read"
        }


def _create_parameter(argument: types.Argument) -> Parameter | None:
    """Return None for a pointer to local memory, which has no content."""
    is_constant = argument.address_space == "constant"
    length = _CONSTANT_BUFFER_LENGTH if is_constant else _BUFFER_LENGTH
    match argument.type:
        case _ if argument.address_space == "local":
            return None
        case types.Pointer(pointee=types.Scalar(scalar=scalar) | types.Vector(scalar=scalar)):
            return Parameter(scalar, (length,))
        case types.Pointer():  # to a struct, or to void
            return Parameter("float32", (length,))
        case types.Scalar(scalar=scalar):
            return Parameter(scalar, ())
        case types.Vector(scalar=scalar, count=count):
            return Parameter(scalar, (count + (count == 3),))
    raise CannotRunError(f"it has an argument of type {argument.declared}")
