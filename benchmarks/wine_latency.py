"""Measures the time from a save to its `output` event, for `watch` on Windows Python under Wine.

Run tools/setup_wine.sh first.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO

TOOLS = Path(__file__).parents[1] / ".tools-wine"
SHADER = "#version 450\nlayout(location = 0) out float color;\nvoid main() { color = %d.0; }\n"


def wait_for_event(events: IO[bytes], kind: str) -> None:
    while json.loads(events.readline())["event"] != kind:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--saves", type=int, default=20)
    save_count = parser.parse_args().saves
    environment = os.environ | {"WINEPREFIX": str(TOOLS / "prefix"), "WINEDEBUG": "-all"}
    command = ["wine", str(TOOLS / "python/python.exe"), "-m", "gpubuild", "watch", "--json"]
    latencies = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        (root := Path(directory, "project")).mkdir()
        (root / "a.frag").write_text(SHADER % 0)
        environment["GPUBUILD_CACHE_DIR"] = f"Z:{directory}/cache"
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=root, env=environment, stdin=pipe, stdout=pipe, stderr=pipe
        ) as watch:
            assert watch.stdout
            for value in range(1, save_count + 1):
                wait_for_event(watch.stdout, "idle")
                time.sleep(0.5)
                start = time.perf_counter()
                (root / "a.frag").write_text(SHADER % value)
                wait_for_event(watch.stdout, "output")
                latencies.append((time.perf_counter() - start) * 1e3)
            watch.terminate()
    print(f"save to output: median {statistics.median(latencies):.0f} ms, ", end="")
    print(f"range {min(latencies):.0f} to {max(latencies):.0f} ms, {save_count} saves")


if __name__ == "__main__":
    main()
