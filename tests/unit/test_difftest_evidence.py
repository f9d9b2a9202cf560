"""Equal results are "untested" unless the inputs exercised the change."""

import pytest

from gpubuild.difftest.messages import Outcome

from support.shader_pairs import STRIDED_COPY, TENSOR, compare_pair


@pytest.mark.parametrize(
    "body", ["y[i] = 1.0; if (sin(f) > 2.0) y[i] = {};", "y[i] = sin(f) > 2.0 ? {} : 1.0;"]
)
def test_unreached_edit_is_untested(body):
    assert compare_pair("comp", "", body, "3.0", "4.0").outcome is Outcome.UNTESTED


@pytest.mark.parametrize(
    ("body", "before", "after", "expected_detail"),
    [
        ("y[i] = float(sin(x[i]) {} 0.123);", "<", "<=", "no input reached"),
        ("y[i] = {};", "min(sin(f), 2.0)", "sin(f)", "no input reached"),
        ("float v = float(l * {}); y[i] = l > 0u ? 1.0 : v;", "5u", "6u", "affected no output"),
        (
            "bool b = l < 4u; float v = 1.0; if ({}) v = x[i]; y[i] = l / 4u == 0u ? v : 0.0;",
            "b",
            "true",
            "affected no output",
        ),
        ("y[i] = x[i + {}];", "(l >> 3) * 8u", "(l >> 3)", "no input reached"),
        ("y[i] = 1.0 + float(sin(f) > 2.0) * (x[i] + {});", "1.0", "2.0", "affected no output"),
    ],
)
def test_edit_that_no_input_distinguishes_is_untested(body, before, after, expected_detail):
    result = compare_pair("comp", "", body, before, after)
    assert result.outcome is Outcome.UNTESTED
    assert expected_detail in result.detail


def test_unreached_code_without_an_edit_is_irrelevant():
    body = "y[i] = {}; if (sin(f) > 2.0) y[i] = 3.0;"
    assert compare_pair("comp", "", body, "x[i] + f", "f + x[i]").outcome is Outcome.SAME


def test_difference_among_racing_writes_is_untested():
    result = compare_pair("comp", "", "{} y[i + 1u] = f;", "y[0] = i;", "if (i == 1u) y[0] = i;")
    assert result.outcome is Outcome.UNTESTED
    assert "race" in result.detail


def test_folded_branch_with_no_effect_on_the_outputs_is_untested():
    body = "float v = 1.0; bool b = n > 0; if ({}) v = 2.0; y[i] = x[i] + float(sin(f) > 2.0) * v;"
    assert compare_pair("comp", "", body, "b", "true").outcome is Outcome.UNTESTED


def test_colliding_stores_raise_no_alarm():
    result = compare_pair("comp", TENSOR, STRIDED_COPY, "i1 * stride1", "stride1 * i1")
    assert result.outcome in (Outcome.SAME, Outcome.UNTESTED)  # a race may repeat by chance


@pytest.mark.parametrize(
    ("stage", "declarations", "body", "before", "after", "expected_detail"),
    [
        ("comp", "", "y[i] = f; {} barrier();", "memoryBarrierBuffer();", "", "OpMemoryBarrier"),
        ("comp", "", "{} float v = x[i] * f; y[i] = v;", "precise", "", "NoContraction"),
        ("comp", "", "{} float v = x[i]; y[i] = v;", "", "mediump", "added the decoration Relaxed"),
        (
            "comp",
            "shared uint c[8];",
            "c[l] = 0u; {}; y[i] = c[l];",
            "atomicAdd(c[l], 2u)",
            "c[l] += 2u",
            "atomic",
        ),
        ("frag", "", "color = vec4(uv, {}, 1);", "gl_SampleID", "0", "SampleId"),
        ("frag", "", "color = vec4(uv.x); gl_SampleMask[0] = {};", "5", "1", "SampleMask"),
        ("frag", "", "color = vec4({}(gl_FragCoord.x));", "dFdxFine", "dFdxCoarse", "OpDPdxFine"),
        (
            "frag",
            "layout(binding = 0) uniform sampler2DMS t;",
            "color = texelFetch(t, ivec2(0), 0) + {};",
            "textureSamples(t)",
            "4",
            "OpImageQuerySamples",
        ),
    ],
)
def test_edit_whose_effect_depends_on_the_device_or_the_pipeline_is_untested(
    stage, declarations, body, before, after, expected_detail
):
    result = compare_pair(stage, declarations, body, before, after)
    assert result.outcome is Outcome.UNTESTED, result
    assert expected_detail in result.detail
