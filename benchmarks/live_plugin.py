"""Times a save of a pass under `watch`, up to the end of the build cycle.

    python benchmarks/live_plugin.py DIRECTORY

The pass scales the result of each texture sample and each power.
"""

import argparse
import time
from statistics import median

from fixture import create_fixture
from runners import wait_for_event

PLUGIN = """
from gpubuild.api import FunctionPass, hookimpl
from gpubuild.ir import Builder, gpu

class Dim(FunctionPass):
    name, triggers = "dim", (gpu.Sample, gpu.Pow)

    def run(self, function, context):
        for call in function.find(*self.triggers):
            if call.type.is_float:
                users = call.users
                call.replace_uses(Builder.after(call).mul(call, %f), among=users)

@hookimpl
def gpubuild_passes():
    return [Dim]
"""


def main() -> None:
    with create_fixture(argparse.ArgumentParser(description=__doc__)) as fixture:
        tree = fixture.tree
        (tree / "gpubuild.toml").write_text('plugins = ["dim.py"]\npasses.dim.enabled = true')
        (tree / "dim.py").write_text(PLUGIN % 0.5)
        times = []
        with fixture.gpubuild.start_watch() as (_, events):
            wait_for_event(events, "idle")
            for save in range(7):
                time.sleep(1)
                start = time.perf_counter()
                (tree / "dim.py").write_text(PLUGIN % (0.6 + save / 100))
                idle = next(event for event in events if event["event"] == "idle")
                times.append(time.perf_counter() - start)
    print(f"{idle['written']} written, {idle['compiled']} compiled: {median(times) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
