"""`gpubuild stats`, and statistics in `watch`, `opt` and `report`."""

import json
import re
import shutil

import pytest

from support.harness import REPOSITORY, create_fragment_shader

# The shader's constant is its register count, or selects a failure.
PROVIDER = """
import os, time
from gpubuild.api import ShaderError, Statistics, StatisticsProvider, hookimpl

class Fake(StatisticsProvider):
    name = "fake"

    def supports(self, facts, device):
        return True

    def open_driver(self, facts, device):
        return os.environ.get("FAKE_VERSION", "1")

    def measure(self, artifact, device, disassemble):
        value = int(artifact.ir().find("store")[0].operands[0].number)
        os.write(2, b"measuring %d\\n" % value)
        if value == 101: os._exit(3)
        if value == 102: time.sleep(600)
        if value == 103: raise ShaderError("unsupported")
        if value == 104: raise KeyError("defect")
        return Statistics("fake 1", instructions=10, registers=value, occupancy=64 // value)

@hookimpl
def gpubuild_statistics_providers():
    return [Fake()]
"""


def write_shaders(project, **values):
    project.write({f"{name}.frag": create_fragment_shader(f"{n}.0") for name, n in values.items()})


def run_stats(project, *arguments, status=0):
    result = project.run("stats", "--json", *arguments, status=status)
    return list(map(json.loads, result.stdout.splitlines())), result.stderr


@pytest.fixture
def configure(project):
    project.write({"fake.py": PROVIDER})
    return lambda text="": project.configure(f'plugins = ["fake.py"]\n{text}')


def test_a_driver_failure_affects_one_shader(project, configure):
    configure('[[override]]\nfiles = ["c.frag"]\ntimeout = 3')
    write_shaders(project, a=2, b=101, c=102, d=103, e=104, f=4)
    project.write({"g.frag": create_fragment_shader("undeclared")})
    events = {event["source"][0]: event for event in run_stats(project, "-j1")[0]}
    assert events["a"] == {
        "event": "stats", "source": "a.frag", "target": "generic", "stage": "fragment",
        "entry": "main", "permutation": {}, "driver": "fake 1", "instructions": 10, "registers": 2,
        "occupancy": 32, "raw": {},
    }  # fmt: skip
    assert events["f"]["registers"] == 4
    assert events["b"]["reason"] == "the driver crashed: exit status 3"
    assert events["c"]["reason"] == "the driver exceeded the timeout of 3 s"
    assert events["d"]["reason"] == "unsupported"
    assert "KeyError: 'defect'" in events["e"]["reason"]
    assert re.match("the build fails: .*undeclared", events["g"]["reason"])
    assert not project.out.exists()


def test_results_are_cached_by_module_and_driver(project, configure):
    def list_measured():
        return sorted(map(int, re.findall(r"measuring (\d+)", run_stats(project)[1])))

    configure()
    write_shaders(project, a=2, copy=2, b=4, crash=101)
    assert list_measured() == [2, 4, 101]
    write_shaders(project, b=8)
    assert list_measured() == [8, 101]
    project.env["FAKE_VERSION"] = "2"
    assert list_measured() == [2, 8, 101]


def test_a_repeated_run_notices_each_kind_of_change(project):
    def get_counts(status=0):
        events = run_stats(project, status=status)[0]
        return {event["source"]: event["instructions"] for event in events if "raw" in event}

    project.configure('targets = ["rdna2"]')
    project.write({"a.frag": create_fragment_shader("X", '#include "x.h"'), "x.h": "#define X 1.0"})
    original = get_counts()
    assert get_counts() == original
    project.write({"x.h": "#define X atan(gl_FragCoord.x)"})
    assert get_counts()["a.frag"] > original["a.frag"]
    write_shaders(project, b=1)
    assert get_counts()["b.frag"] == original["a.frag"]
    project.configure('targets = ["rdna2"]\nbudget.instructions = 1')
    assert get_counts(status=1) == get_counts(status=1)


def test_table_and_budgets(project, configure):
    configure("""budget = { registers = 4, occupancy = 16, spills = 0 }
        [[override]]
        files = ["c.frag"]
        budget = { registers = 16, occupancy = 4 }""")
    write_shaders(project, a=4, b=8, c=16, d=103)
    result = project.run("stats", "--sort", "occupancy", status=1)
    assert result.stdout == (
        "instructions  registers  spills  occupancy  code_bytes  target   stage     shader\n"
        "          10         16       -          4           -  generic  fragment  c.frag\n"
        "          10          8       -          8           -  generic  fragment  b.frag\n"
        "          10          4       -         16           -  generic  fragment  a.frag\n"
        "\nno figures on generic: unsupported\n  d.frag\n"
        "\n3 of 4 measured, by fake 1\n"
    )
    assert re.findall(r"(\S+): error: (.*) \[", result.stderr) == [
        ("b.frag", "registers is 8, above the budget of 4"),
        ("b.frag", "occupancy is 8, below the budget of 16"),
    ]
    assert "budget.spills is not enforced: fake 1 does not report it" in result.stderr
    assert "1 of 1 measured" in project.run("stats", "a.frag").stdout


def test_baseline(project, configure):
    configure()
    write_shaders(project, a=10, b=4, old=1)
    project.write({"base.json": project.run("stats", "--json").stdout.encode("utf-16")})
    (project.root / "old.frag").unlink()
    write_shaders(project, a=11, new=1)
    summary = project.run("stats", "--baseline", "base.json").stdout
    assert "1 worse, 0 better, 1 unchanged." in summary
    assert re.search(
        r"\| `a.frag` +\| `generic` \| 10 +\| \*\*10 -> 11 \(\+10.0%\)\*\* \|", summary
    )
    assert "### New\n\n- `new.frag`" in summary and "### Removed\n\n- `old.frag`" in summary
    events, stderr = run_stats(
        project, "a.frag", "--baseline", "base.json", "--max-regression", "10", status=1
    )
    assert [event["event"] for event in events] == ["stats", "diagnostic"]
    assert events[0]["baseline"]["registers"] == 10
    assert "occupancy regressed from 6 to 5, by more than 10%" in stderr
    assert "not the output of" in project.run("stats", "--baseline", "a.frag", status=2).stderr


def test_watch_reports_changes_and_never_delays_an_output(project, configure):
    configure("budget.registers = 4")
    write_shaders(project, a=2)
    with project.watch("--stats") as watch:
        for value in 4, 8:
            write_shaders(project, a=value)
            events = watch.read_until(event="stats")
        assert [event["event"] for event in events] == ["output", "idle", "stats"]
        assert (events[-1]["baseline"]["registers"], events[-1]["registers"]) == (4, 8)
        assert "above the budget" in watch.read_until(severity="warning")[-1]["message"]
        for value in 102, 1:  # the driver hangs on the first
            write_shaders(project, a=value)
            assert watch.read_cycle().written


def test_opt_shows_the_effect_of_each_pass(project):
    shutil.copy(REPOSITORY / "examples/passes/waves.comp", project.root)
    options = "waves.comp", "--stats", "--passes", "trig-range-reduction,round-trip"
    changed, unchanged, total = project.run(
        "opt", *options, "--target", "rdna2"
    ).stdout.splitlines()
    before, after = re.match(r"trig-range-reduction: instructions (\d+) -> (\d+)", changed).groups()
    assert int(after) > int(before)
    assert unchanged in ("round-trip: no figure changed", "round-trip: did not change the module")
    assert re.match(rf"rdna2, radv .*: instructions {after}, registers \d+", total)
    assert "no statistics for the target 'generic'" in project.run("opt", *options, status=1).stderr


def test_report_has_figures_and_needs_no_driver(project):
    write_shaders(project, a=1)
    project.configure("""targets = ["generic", "rdna2", "future"]
        target.future = { extends = "rdna4", facts.radv_families = ["gfx9999"] }""")
    assert "warning: no statistics for the target 'future'" in project.run("report").stderr
    page = (project.root / "report.html").read_text()
    assert page.count('"registers":') == page.count('"driver":"radv ') == 1
