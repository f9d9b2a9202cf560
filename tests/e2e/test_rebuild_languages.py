"""Random edits to a project in every language, checked after each build against a model.

Each output must contain a constant that encodes the current version of each of its inputs, and no
file that gpubuild did not write may change. `GPUBUILD_LONG=1` runs 10,000 steps.
"""

import os
import random
import shutil

from support.harness import create_plugin, enforce_permissions
from support.shaders import get_constants

STEP_COUNT = 10_000 if os.environ.get("GPUBUILD_LONG") else 25
GLSL = "#version 450\n{include}layout(location = 0) out uint c;\nvoid main() {{ c = {value}; }}\n"
HLSL = "{include}RWStructuredBuffer<uint> o;\n{attribute}[numthreads(1, 1, 1)]\n"
HLSL += "void main() {{ o[0] = {value}; }}\n"
SOURCES = {
    "s/glsl.frag": GLSL,
    "s/hlsl.comp.hlsl": HLSL.replace("{attribute}", ""),
    "s/slang.slang": HLSL.replace("{attribute}", '[shader("compute")] '),
    "s/opencl.cl": "{include}kernel void k(global uint *o) {{ o[0] = {value}; }}\n",
    "s/command.frag": GLSL,
}
HEADERS = "s/v.h", "first/v.h", "second/v.h"  # in search order
CONFIGURATION = """
include = ["first", "second"]
defines.D = {}
plugins = ["plugin.py"]
passes.mine.enabled = true
[[override]]
files = ["s/command.frag"]
compiler = "command"
args = ["glslc", "{{defines}}", "{{includes}}", "{{source}}", "-o", "{{output}}"]
"""
PLUGIN = create_plugin("""
    import factor
    for store in function.find("store"):
        store.set_operand(0, ir.Builder.before(store).mul(store.operands[0], factor.VALUE))
""")
USER_FILE = "build/shaders/generic/s/notes.txt"


class Model:
    """`versions` has a digit for each input file that exists."""

    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self.versions, self.unreadable, self.user_files = {}, set(), {}
        self.write_file("plugin.py", PLUGIN)
        for name in *SOURCES, HEADERS[-1], "gpubuild.toml", "factor.py":
            self.save_version(name)

    def write_file(self, name, text):
        self.project.write({name: text})
        self.user_files[name] = text

    def save_version(self, name):
        """Each version has the same size and timestamp."""
        self.restore_permissions(name)
        digit = self.versions[name] = self.rng.randrange(2, 10)
        value = f"uint(V * 100 + D * 10 + {digit})".removeprefix("uint" * name.endswith(".cl"))
        texts = {"gpubuild.toml": CONFIGURATION.format(digit), "factor.py": f"VALUE = 700{digit}"}
        if name in SOURCES:
            texts[name] = SOURCES[name].format(include='#include "v.h"\n', value=value)
        self.write_file(name, texts.get(name, f"#define V {digit}\n"))
        os.utime(self.project.root / name, (1e9, 1e9))

    def delete_file(self, name):
        self.unreadable.discard(name)
        if self.versions.pop(name, None):
            (self.project.root / name).unlink()
            del self.user_files[name]

    def remove_permissions(self, name):
        if name in self.versions:
            (self.project.root / name).chmod(0)
            self.unreadable.add(name)

    def restore_permissions(self, name):
        if name in self.unreadable:
            (self.project.root / name).chmod(0o644)
            self.unreadable.remove(name)

    def damage_outputs(self):
        out = self.project.out
        path = self.rng.choice(
            [out, out / "generic", out / "manifest.json", *sorted(out.rglob("*.spv"))]
        )
        if path.is_dir():
            shutil.rmtree(path)
            self.user_files.pop(USER_FILE, None)
        elif path.suffix == ".spv" and self.rng.random() < 0.5 and (out / "manifest.json").exists():
            if path.relative_to(out).as_posix() in self.get_buildable_paths():
                path.write_bytes(path.read_bytes()[::-1])
        else:
            path.unlink(missing_ok=True)

    def make_random_edit(self):
        choose, inputs = self.rng.choice, [*SOURCES, *HEADERS]
        for name in sorted(self.unreadable):
            if self.rng.random() < 0.5:
                self.restore_permissions(name)
        choose(
            [
                *[lambda: self.save_version(choose(inputs))] * 8,
                lambda: self.save_version(choose(["gpubuild.toml", "factor.py"])),
                lambda: self.delete_file(choose(inputs)),
                lambda: self.remove_permissions(choose(inputs)),
                lambda: self.write_file(USER_FILE, "notes"),
                self.damage_outputs,
            ]
        )()

    def get_header(self):
        header = next((name for name in HEADERS if name in self.versions), None)
        return None if header in self.unreadable else header

    def get_buildable_paths(self):
        """Return the source of each output that must be current, by path."""
        sources = (
            self.versions.keys() & SOURCES.keys() - self.unreadable if self.get_header() else ()
        )
        return {f"generic/{source}.spv": source for source in sources}

    def check_build(self):
        project, versions, buildable = self.project, self.versions, self.get_buildable_paths()
        source_count = len(versions.keys() & SOURCES.keys())
        result = project.build(status=int(len(buildable) < source_count))
        manifest = project.read_manifest()
        assert result.idle["failed"] == source_count - len(buildable)
        assert {path for path in manifest if not manifest[path].get("stale")} == buildable.keys()
        assert {entry["source"] for entry in manifest.values()} <= versions.keys()
        assert all((project.out / path).exists() for path in manifest)
        for path, source in buildable.items():
            value = versions[self.get_header()] * 100 + versions["gpubuild.toml"] * 10
            value, factor = value + versions[source], 7000 + versions["factor.py"]
            constants = set(get_constants((project.out / path).read_bytes()))
            assert {value, factor} <= constants or value * factor in constants, path
        for name in self.user_files.keys() - self.unreadable:
            assert (project.root / name).read_text() == self.user_files[name]


def test_every_build_matches_the_model(project):
    project.popen_options = {"preexec_fn": enforce_permissions}
    model = Model(project, seed=int(os.environ.get("GPUBUILD_LONG") or 0))
    with project.enable_build_server():
        for step in range(STEP_COUNT):
            print("step", step, flush=True)
            project.env["GPUBUILD_SERVER"] = "0" if step % 20 == 19 else "1"
            model.check_build()
            model.make_random_edit()
    for name in *SOURCES, *HEADERS:
        model.save_version(name)
    (project.root / USER_FILE).unlink(missing_ok=True)
    project.build()
    clean_outputs = project.create_clean_build().read_outputs()
    assert project.read_outputs() == clean_outputs
