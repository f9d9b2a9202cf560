"""Reflected values satisfy Vulkan's valid-usage rules, and interfaces compare by structure."""

import pytest

from gpubuild.ir import codecs
from gpubuild.reflection import get_interface, reflect

from support.shaders import compile_spirv

HEADER = """#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_buffer_reference : require
"""
SHADER = """
layout(buffer_reference) buffer Node;
layout(buffer_reference) buffer Node { Node next; int weight; };
layout(binding = 1) uniform Frame { mat4 view; vec4 tint[2]; };
layout(binding = 2) uniform sampler2D image;
layout(push_constant) uniform Push { Node head; };
layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 color;
void main() { color = vec4(1.0); }"""


def reflect_source(text, name="a.comp"):
    return reflect(codecs.read("spirv", compile_spirv(HEADER + text, name)))


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ("float16_t a;", (0, 4)),
        ("layout(offset = 6) float16_t a; uint8_t b;", (4, 8)),
        ("layout(offset = 16) vec3 a;", (16, 12)),
    ],
)
def test_push_constant_range_is_aligned_to_four_bytes(members, expected):
    result = reflect_source(f"layout(push_constant) uniform P {{ {members} }}; void main() {{}}")
    (block,) = result.entry_points[0].push_constants
    assert (block.offset, block.size) == expected


def test_shared_memory_is_measured_at_default_specialization():
    text = """layout(constant_id = 0) const int N = 3;
        shared vec4 tile[N + 1]; shared float sum, unused[99];
        void main() { tile[0].x = sum; }"""
    assert reflect_source(text).entry_points[0].shared_memory_bytes == 68


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("tint", "shade", []),
        ("Node", "Link", []),
        ("vec4(1.0)", "texture(image, uv) * tint[head.weight]", []),
        ("tint[2]", "tint[3]", ["set 0 binding 1"]),
        ("mat4", "layout(row_major) mat4", ["set 0 binding 1"]),
        ("sampler2D", "texture2D", ["set 0 binding 2"]),
        ("binding = 2", "binding = 3", ["set 0 binding 2", "set 0 binding 3"]),
        ("int weight", "float weight", ["push constants"]),
        ("in vec2", "flat in vec2", ["input location 0"]),
    ],
)
def test_interface_differs_only_where_the_layout_does(old, new, changed):
    before, after = (
        get_interface(reflect_source(text, "a.frag")) for text in (SHADER, SHADER.replace(old, new))
    )
    assert sorted({key for key, _ in before.items() ^ after.items()}) == changed
