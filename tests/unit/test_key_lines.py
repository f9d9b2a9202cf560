"""The line numbers of TOML keys."""

import tomllib

import pytest

from gpubuild.config.key_lines import find_key_line

DOCUMENT = '''\
# files = [ in a comment
out = """
files = 1 ]]
"""
defines = { A = 1.5, "B C" = '#' }
override = [
    { files = ["a", "b"], timeout = 0.5 },  # ]
    { files = [
        "c",
        "d",
    ], passes.x.y = 1 },
]
[[shaders]]
files = ["e"]
[[shaders]]
files = ["f"]
[shaders.defines]
N = 1
[target.a]
facts.fp64 = true
'''


@pytest.mark.parametrize(
    ("key", "line"),
    [
        ("out", 2), ("defines.B C", 5), ("override[0].timeout", 7), ("override[1]", 8),
        ("override[1].files[1]", 10), ("override[1].passes.x.y", 11), ("shaders[0].files", 14),
        ("shaders[1]", 15), ("shaders[1].files", 16), ("shaders[1].defines.N", 18),
        ("shaders[1].absent", 15), ("target.a.facts.fp64", 20), ("files", 0),
    ],
)  # fmt: skip
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_key_has_its_line(key, line, newline):
    text = DOCUMENT.replace("\n", newline)
    assert tomllib.loads(text)
    assert find_key_line(text, key) == line
