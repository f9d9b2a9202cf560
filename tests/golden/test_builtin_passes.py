"""The expected IR after each built-in pass. `pytest --update-expected` rewrites the files."""

import pytest

from gpubuild_plugins.passes.gather_offsets import GatherOffsets
from gpubuild_plugins.passes.msaa_insert_discard import MsaaInsertDiscard

from support.harness import REPOSITORY

VARYING_LOOP = """#version 450
layout(local_size_x = 32) in;
layout(binding = 0) buffer Values { uint values[]; };
void main() {
    for (uint step = 0u; step < gl_LocalInvocationID.x; ++step) {
        values[step] += 1u;
        barrier();
    }
}"""
# Each case has a pass, a file in examples/passes and a target.
CASES = {
    "divergent-barrier": ("divergent-barrier", "prefix_sum.comp", "xe2"),
    "msaa-insert-discard": (MsaaInsertDiscard(samples=4), "resolve.ll", "xe2"),
    "block-memory-ops": ("block-memory-ops", "rectify.cl", "xe-hpc"),
    "gate-similar-samples": ("gate-similar-samples", "motion_blur.frag", "xe2"),
    "gather-offsets": (GatherOffsets(vulkan=True), "outline.frag", "xe2"),
    "multisample-offsets": ("multisample-offsets", "resolve.ll", "xe2"),
    "render-target-read": ("render-target-read", "blend.ll", "gen9"),
    "surface-state-read": ("surface-state-read", "blend.ll", "xe3"),
    "trig-range-reduction": ("trig-range-reduction", "waves.comp", "xe2"),
    "quiet-min-max": ("quiet-min-max", "rectify.cl", "gen8"),
    "round-trip": ("round-trip", "waves.comp", "generic"),
}


@pytest.mark.parametrize("name", CASES)
def test_example(run_passes, name):
    shader_pass, file_name, target = CASES[name]
    source = (REPOSITORY / "examples/passes" / file_name).read_text()
    outcome = run_passes(source, shader_pass, name=file_name, target=target)
    assert outcome.changed == [name]
    outcome.assert_as_expected()


def test_barrier_state_machine(run_passes):
    run_passes(VARYING_LOOP, "divergent-barrier", name="a.comp", target="xe2").assert_as_expected()
