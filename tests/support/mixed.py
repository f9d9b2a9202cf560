"""A project that uses each mechanism by which a front end resolves its inputs."""

from support.harness import Project, create_fragment_shader, create_scaling_plugin

SLANG = """import lib.half_tone;
[shader("fragment")] float main() : SV_Target { return tone(); }
"""
KERNEL = """#include "kernel.h"
#if __has_include("tuning.h")
#define SCALE 5
#else
#define SCALE 3
#endif
kernel void run(global int *x) { *x = BASE * SCALE; }
"""
CONFIG = """
    targets = ["generic", "xe2"]
    plugins = ["tools/mine.py"]
    include = ["near", "../common"]
    override = [{ files = ["lit.frag"], passes.mine.enabled = true }]
    shaders = [
        { files = ["*.frag"], permutations.N = [1, 2] },
        { files = ["*.slang", "*.cl"] },
    ]
"""
TASK_COUNT = 6


def create_mixed_project(directory):
    """level.glsl is outside the project, and is searched for in `near` first."""
    files = {
        "lit.frag": create_fragment_shader("LEVEL * N", '#include "level.glsl"'),
        "plain.frag": create_fragment_shader("N"),
        "../common/level.glsl": '#include "deep/../base.glsl"\n#define LEVEL (BASE + 1.0)\n',
        "../common/base.glsl": "#define BASE 2.0\n",
        "../common/deep/unused.glsl": "",
        "toned.slang": SLANG,
        "lib/half-tone.slang": "float tone() { return 0.5; }\n",
        "run.cl": KERNEL,
        "near/kernel.h": "#define BASE 7\n",
        "tuning.h": "",
        "tools/mine.py": "from factors import FACTOR\n" + create_scaling_plugin("FACTOR"),
        "tools/factors.py": "FACTOR = 3.0\n",
    }
    return Project(directory / "project", directory / "cache").write(files).configure(CONFIG)
