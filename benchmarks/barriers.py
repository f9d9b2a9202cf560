"""Times divergent-barrier's state machine against the same work with uniform barriers.

python benchmarks/barriers.py [DEVICE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from gpubuild.difftest.devices.vulkan import VulkanDevice
from gpubuild.difftest.devices.workload import Binding, Descriptor, Workload

GROUPS = 512
HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Values { uint values[]; };
layout(push_constant) uniform Work { uint steps; };
shared uint tile[64];
uint mix_bits(uint a) {
    for (uint n = 0u; n < steps; ++n) a = (a ^ (a >> 13)) * 1664525u + n;
    return a;
}
void main() {
    uint id = gl_LocalInvocationID.x, a = values[gl_GlobalInvocationID.x];
    uint count = 12u + a % 5u;
    tile[id] = a;
    barrier();
"""
TAIL = "values[gl_GlobalInvocationID.x] = a; }"
READ, WRITE = "a = mix_bits(a + tile[(id + i) % 64u]);", "tile[id] = a;"
# Each case with divergent barriers, and rewritten by hand with uniform ones.
CASES = {
    "loop of varying length": (
        f"for (uint i = 0u; i < count; ++i) {{ {READ} barrier(); {WRITE} barrier(); }}",
        f"for (uint i = 0u; i < 16u; ++i) {{ if (i < count) {{ {READ} }} barrier();"
        f" if (i < count) {{ {WRITE} }} barrier(); }}",
    ),
    "barriers in both arms": (
        f"for (uint i = 0u; i < 16u; ++i) {{ if ((a & 1u) == 0u) {{ {READ} barrier(); }}"
        f" else {{ a += i; barrier(); }} {WRITE} barrier(); }}",
        f"for (uint i = 0u; i < 16u; ++i) {{ if ((a & 1u) == 0u) {{ {READ} }} else {{ a += i; }}"
        f" barrier(); {WRITE} barrier(); }}",
    ),
    "shrinking reduction": (
        "for (uint i = 32u; id < i; i >>= 1) { a = mix_bits(a + tile[id + i]);"
        f" {WRITE} barrier(); }}",
        "for (uint i = 32u; i > 0u; i >>= 1) { if (id < i) { a = mix_bits(a + tile[id + i]);"
        f" {WRITE} }} barrier(); }}",
    ),
}


def main() -> None:
    device = VulkanDevice(*sys.argv[1:2])
    values = np.random.default_rng(0).integers(0, 1 << 32, 64 * GROUPS, np.uint32)
    bindings = {(0, 0): Binding("storage_buffer", [Descriptor(values)])}
    print(device.name)
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "a.comp"), Path(directory, "a.spv")
        for name, bodies in CASES.items():
            for work in 4, 32, 256:
                workload = Workload(bindings, (GROUPS, 1, 1), np.uint32(work).tobytes())
                seconds, results = [], []
                for body in bodies:
                    source.write_text(HEAD + body + TAIL)
                    command = [sys.executable, "-m", "gpubuild", "opt", "--target", "xe2"]
                    subprocess.run(
                        [*command, source, "-o", output], check=True, capture_output=True
                    )
                    results.append(device.run(output.read_bytes(), workload)[0, 0, 0])
                    device.run(output.read_bytes(), workload, repeats=15)
                    seconds.append(device.seconds)
                assert np.array_equal(results[0], results[1]), f"the two forms of '{name}' differ"
                fixed, manual = (1000 * s for s in seconds)
                print(
                    f"{name}, {work} steps between barriers: {fixed:.2f} ms against "
                    f"{manual:.2f} ms, {fixed / manual:.2f}x"
                )


if __name__ == "__main__":
    main()
