"""The expected `spv`, `ll`, `bc` and `json` outputs of one shader."""

import subprocess

import pytest

from gpubuild_plugins.formats.llvm import canonicalize

from support.local_build import LocalBuild

SHADER = """#version 450
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
layout(set = 1, binding = 2) uniform sampler2D image;
layout(push_constant) uniform Tint { vec3 tint; float gain; };
void main() { color = texture(image, uv) * vec4(tint, gain); }
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    build = LocalBuild(tmp_path_factory.mktemp("emitters")).write({"a.frag": SHADER})
    outputs = build.run('emit = ["spv", "ll", "bc", "json"]').outputs
    return {path.rpartition(".")[2]: output for path, output in outputs.items()}


def test_spirv(outputs, assert_matches_file):
    listing = subprocess.check_output(["spirv-dis", "--no-header"], input=outputs["spv"])
    assert_matches_file(listing.decode(), "a.spvasm")


@pytest.mark.parametrize("extension", ["ll", "json"])
def test_text_output(outputs, assert_matches_file, extension):
    assert_matches_file(outputs[extension].decode(), f"a.{extension}")


def test_bitcode_is_the_same_module_as_the_text(outputs):
    assert outputs["bc"].startswith(b"BC\xc0\xde")
    _, separator, functions = outputs["ll"].partition(b"target triple")
    assert functions
    assert canonicalize(outputs["bc"]).endswith(separator + functions)
