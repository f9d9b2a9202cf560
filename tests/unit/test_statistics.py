"""Comparisons of figures, and the drivers' names for them."""

import pytest
from hypothesis import given, strategies

from gpubuild.stats.baseline import attach_baseline, format_markdown, iter_regressions
from gpubuild.stats.figures import FIGURES, format_update, get_key
from gpubuild_plugins.statistics.vulkan.executables import select_figures

figure_tables = strategies.dictionaries(strategies.sampled_from(FIGURES), strategies.integers(0, 9))


def create_measurement(source="a.frag", **fields):
    job = {"source": source, "target": "t", "stage": "fragment", "entry": "main", "permutation": {}}
    return {"event": "stats", "driver": "d", **job, **fields}


@given(figure_tables, figure_tables)
def test_a_regression_is_a_rise_or_a_fall_in_occupancy(old, new):
    expected = [
        name
        for name in FIGURES
        if name in old and name in new
        if (new[name] < old[name] if name == "occupancy" else new[name] > old[name])
    ]
    measurement = create_measurement(baseline=old, **new)
    assert [message.split()[0] for message in iter_regressions(measurement, 0)] == expected
    assert f"{int(bool(expected))} worse" in format_markdown([measurement], [])[2]


def test_a_shader_that_lost_its_figures_is_a_regression():
    previous = create_measurement(registers=4)
    failed = create_measurement(event="unmeasured", stage="", reason="the build fails")
    attach_baseline([failed], {get_key(previous): previous})
    assert list(iter_regressions(failed, 50)) == [
        "the baseline has figures, but now the build fails"
    ]
    assert "### No longer measured" in format_markdown([failed], [])


def test_markdown_keeps_names_as_text_and_is_bounded():
    measurement = create_measurement("a|`b`\n<c>", registers=2, baseline={"registers": 1})
    lines = format_markdown([measurement] * 1000, [])
    assert sum(line.startswith(r"| `` a\|`b` <c> `` |") for line in lines) == 100
    assert "... and 900 more" in lines


def test_an_update_lists_the_changed_figures():
    baseline = {"registers": 32, "occupancy": 32, "spills": 0}
    measurement = create_measurement(registers=40, occupancy=24, spills=0, baseline=baseline)
    assert format_update(measurement) == "a.frag on t: registers 32 -> 40, occupancy 32 -> 24"


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"Spilled SGPRs": 1, "Spilled VGPRs": 2, "Pre-Sched VGPRs": 9}, {"spills": 3}),
        ({"Instruction Count": 7, "Spill Count": 0}, {"instructions": 7, "spills": 0}),
        ({"Register Count": 16, "Binary Size": 256}, {"registers": 16, "code_bytes": 256}),
    ],
)
def test_unreported_figures_are_absent(raw, expected):
    assert select_figures(raw) == expected
