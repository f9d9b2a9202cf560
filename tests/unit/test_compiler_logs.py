"""Parsing of other compilers' depfiles and diagnostics."""

from gpubuild.api import Note, SourceLocation
from gpubuild_plugins.toolchain.compiler_log import parse_log
from gpubuild_plugins.toolchain.subprocess_compiler import parse_depfile


def test_depfile_escapes():
    text = "C:\\out.spv: a\\ b.h \\\r\n  c\\#.h $$d.h C:\\e.h\n\na\\ b.h:\n"
    assert parse_depfile(text) == ["a b.h", "c#.h", "$d.h", "C:\\e.h"]


def test_clang_and_msvc_locations():
    log = (
        "./a b.h:3:7: error: one\nx.hlsl(4,2): warning X3206: two\nerror: three\n1 error generated."
    )
    assert [(d.file, d.line, d.column, d.severity, d.message) for d in parse_log(log, "s")] == [
        ("a b.h", 3, 7, "error", "one"),
        ("x.hlsl", 4, 2, "warning", "two"),
        ("s", 0, 0, "error", "three"),
    ]


def test_include_chains_notes_and_excerpts():
    log = """In file included from a.cl:1:
In file included from ./b.h:2:
./c.h:3:5: error: one
int x; // error: not a diagnostic
    ^
./c.h:1:5: note: declared here
./c.h:4:1: warning: two
a.cl:9:1: warning: three
"""
    first, second, third = parse_log(log, "a.cl")
    chain = SourceLocation("b.h", 2), SourceLocation("a.cl", 1)
    assert (first.include_chain, second.include_chain, third.include_chain) == (chain, chain, ())
    assert first.notes == (Note("declared here", "c.h", 1),)
