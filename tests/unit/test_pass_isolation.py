"""A pass that keeps state in its module sees the initial state for each shader."""

import pytest

from support.harness import create_fragment_shader
from support.local_build import LocalBuild

PLUGIN = """
import collections, itertools, sys
import sibling
sys.load_count = getattr(sys, "load_count", 0) + 1
number, numbers, counter = 0, {{"nested": []}}, itertools.count(1)
TABLE = list(range(5000))
class State: value = 0
state = State()
def count_calls(calls=[]): calls.append(0); return len(calls)

@dataclass(frozen=True)
class Count(Pass):
    name = "count"
    seen = set()
    step: int = 1
    def run_on_module(self, module, context):
        global number
        {statement}
        context.warning(module.functions[0], str(result))
"""


def create_build(directory, statement):
    shaders = {f"{index}.frag": create_fragment_shader(f"{index}.5") for index in range(3)}
    build = LocalBuild(directory).write(shaders | {"sibling.py": "values = []"})
    build.add_plugin(PLUGIN.format(statement=statement)).plan("passes.count.enabled = true")
    return build


@pytest.mark.parametrize(
    "statement",
    [
        "number = result = number + 1",
        "numbers['nested'].append(module); result = len(numbers['nested'])",
        "result = next(counter)",
        "self.seen.add(module); result = len(self.seen)",
        "state.value = result = state.value + 1",
        "State.value = result = State.value + 1",
        "result = count_calls()",
        "sibling.values.append(0); result = len(sibling.values)",
        "TABLE.append(0); result = len(TABLE) - 5000",
    ],
)
def test_state_does_not_reach_the_next_shader(tmp_path, statement):
    assert create_build(tmp_path, statement).run().messages == [("warning", "1")] * 3


def test_a_pass_without_state_is_loaded_once(tmp_path):
    build = create_build(tmp_path, "result = sys.load_count + TABLE[0] * self.step")
    ((severity, _),) = set(build.run().messages)
    assert severity == "warning"
