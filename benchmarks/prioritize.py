"""Times a save's `ready` event with one permutation prioritized, against that permutation alone.

    python benchmarks/prioritize.py SHADER [--permutations 128]

SHADER is a GLSL file without includes. Each permutation and each edit changes its module.
"""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median

from runners import Gpubuild, wait_for_event

from gpubuild.daemon.client import Client

_SAVE_COUNT = 15


def edit_shader(text: str, number: int) -> str:
    statement = f"if (gl_FragCoord.x == float(PERMUTATION) + {number}.25) discard;"
    return re.sub(r"void\s+main\s*\(\s*\)\s*\{", lambda main: main[0] + statement, text)


def time_saves(text: str, permutation_count: int, scratch: Path) -> float:
    """Return the median seconds from a save to the client's first reload."""
    (tree := scratch / "tree").mkdir(parents=True)
    (tree / "gpubuild.toml").write_text(
        f"[[shaders]]\npermutations.PERMUTATION = {list(range(permutation_count))}\n"
    )
    (shader := tree / "a.frag").write_text(edit_shader(text, 0))
    gpubuild = Gpubuild(tree, scratch, os.process_cpu_count() or 1, "generic")
    os.environ["GPUBUILD_CACHE_DIR"] = str(gpubuild.cache)
    durations = []
    with gpubuild.start_watch() as (_, events):
        path = wait_for_event(events, "output")["path"]
        wait_for_event(events, "idle")
        with Client(tree, out=gpubuild.out) as client:
            client.prioritize([path])
            client.poll(30)  # the initial state
            for number in range(1, _SAVE_COUNT + 1):
                time.sleep(0.3)
                while client.poll(0):
                    pass
                start = time.perf_counter()
                shader.write_text(edit_shader(text, number))
                reload = client.poll(30)
                assert reload and path in reload.outputs
                durations.append(time.perf_counter() - start)
                wait_for_event(events, "idle")
    return median(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shader", type=Path, help="a fragment shader")
    parser.add_argument("--permutations", type=int, default=128)
    arguments = parser.parse_args()
    text = arguments.shader.read_text()
    with tempfile.TemporaryDirectory() as scratch:
        alone = time_saves(text, 1, Path(scratch, "alone"))
        prioritized = time_saves(text, arguments.permutations, Path(scratch, "prioritized"))
    print(f"One permutation alone: {alone * 1000:.1f} ms")
    print(
        f"One of {arguments.permutations}: {prioritized * 1000:.1f} ms, {prioritized / alone:.2f}x"
    )


if __name__ == "__main__":
    main()
