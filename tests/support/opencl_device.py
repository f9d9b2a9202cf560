"""Runs OpenCL C or SPIR-V on Intel's CPU runtime, which pip installs."""

import numpy as np

from gpubuild.difftest.devices import opencl


class OpenClDevice(opencl.OpenClDevice):
    def load(self, program, *options):
        return super().load(program, "-cl-std=CL2.0", *options)

    def run(self, program, *arguments, kernel="k", size=16, group=16):
        """Return the final content of each array among `arguments`."""
        results = self.launch(program, kernel, arguments, (size,), (group,))
        return [argument for argument in results if isinstance(argument, np.ndarray)]

    def image(self, pixels):
        cl = self.cl
        format = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.create_image(self.context, flags, format, pixels.shape[1::-1], hostbuf=pixels)
