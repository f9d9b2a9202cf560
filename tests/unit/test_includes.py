"""The shared include scanner and source decoding."""

import codecs

import pytest

from gpubuild.api import ShaderError
from gpubuild_plugins.toolchain.includes import (
    Include,
    has_computed_include,
    scan_imports,
    scan_includes,
    walk_includes,
)
from gpubuild_plugins.toolchain.source_text import decode

ENCODINGS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


@pytest.mark.parametrize(("mark", "encoding"), ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_scan_is_independent_of_encoding_and_line_ending(mark, encoding, newline):
    text = '// é\n#include "sub\\a.h"\n# /* x */ include \\\n <b/c.h>\n#if __has_include("d.h")\n'
    data = mark + text.replace("\n", newline).encode(encoding)
    assert decode(data) == text
    assert scan_includes(data) == [Include("sub/a.h"), Include("b/c.h", False), Include("d.h")]


@pytest.mark.parametrize("data", [b"\0\1", "a".encode("utf-16-le"), "a".encode("utf-32")])
def test_binary_files_are_rejected_and_have_no_includes(data):
    with pytest.raises(ShaderError, match="binary or UTF-16 without a byte-order mark"):
        decode(data)
    assert scan_includes(data) == []


def test_scan_skips_comments_but_not_comment_markers_in_literals():
    data = b'// #include "a"\n/*\n#include "b"\n*/ f(\'"\', "/*");\n#include "c"\n'
    assert scan_includes(data) == [Include("c")]


def test_computed_includes_are_detected():
    assert has_computed_include(b"#include NAME")
    assert has_computed_include(b"#if __has_include(NAME)")
    assert not has_computed_include(b'#include_next "a"\n// #include NAME\n#include <b>')


def test_imports_name_each_candidate_file():
    names = [include.name for include in scan_imports(b'import a.b_c;\n__include "d.slang";')]
    assert names == ["a/b_c.slang", "a/b-c.slang", "d.slang"]


def test_walk_reads_shadowing_candidates_and_terminates_on_cycles():
    files = {"s/a": b'#include "b"\n#include <c>', "lib/b": b'#include "b"', "s/c": b""}
    requested_paths = []

    def read(path):
        requested_paths.append(path)
        return files.get(path)

    assert [path for path, _ in walk_includes("s/a", ["lib"], read)] == ["s/a", "lib/b"]
    assert set(requested_paths) == {"s/a", "s/b", "lib/b", "lib/c"}
