"""The pattern index against wcmatch, applied to every pattern."""

from hypothesis import given, settings
from hypothesis import strategies as st
from wcmatch import glob

from gpubuild.config.invocation import Invocation
from gpubuild.config.schema import Selection, SettingsLayer
from gpubuild.config.variables import Variables
from gpubuild.plan.globbing import SelectionIndex

VARIABLES = Variables({}, Invocation("/root", "", None, (), None, (), ""))
FLAGS = glob.GLOBSTAR | glob.BRACE | glob.FORCEUNIX


def join_segments(pieces, extra=()):
    segment = st.lists(st.sampled_from(pieces), min_size=1, max_size=3).map("".join)
    segment = segment.filter(lambda text: "**" not in text) | st.sampled_from(["a", *extra])
    return st.lists(segment, min_size=1, max_size=3).map("/".join)


@settings(max_examples=300)
@given(
    st.lists(join_segments(["a", "b", "*", "?", "[ab]", "{a,b*}"], ["**"]), max_size=5),
    st.lists(join_segments(["a", "b"]), max_size=8),
)
def test_index_finds_exactly_the_matching_selections(globs, names):
    selections = [
        Selection(SettingsLayer("", text, {}), (VARIABLES.expand_pattern("", text),))
        for text in globs
    ]
    index = SelectionIndex(selections)
    for name in names:
        expected = [text for text in globs if glob.globmatch(name, text, flags=FLAGS)]
        assert [selection.layer.key for selection in index.find_selections(name)] == expected
