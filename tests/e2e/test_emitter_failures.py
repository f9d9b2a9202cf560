"""An emitter that ends its worker fails only its own output."""

import pytest

from support.harness import create_fragment_shader

PLUGIN = """
import os, time
from gpubuild.api import Emitter, hookimpl

class Fatal(Emitter):
    name = "fatal"
    def emit(self, artifact):
        %s

@hookimpl
def gpubuild_emitters():
    return [Fatal]
"""


@pytest.mark.parametrize(
    ("statement", "cause"), [("os.abort()", "crashed"), ("time.sleep(600)", "took over 3 s")]
)
def test_the_other_outputs_are_written(project, statement, cause):
    project.write({"a.frag": create_fragment_shader(), "fatal.py": PLUGIN % statement})
    project.configure('plugins = ["fatal.py"]\ntimeout = 3\nemit = ["spv", "fatal", "json"]')
    cycle = project.build(status=1)
    assert cycle.written == ["generic/a.frag.json", "generic/a.frag.spv"]
    (error,) = cycle.diagnostics
    assert error["message"].startswith(f"the emitter 'fatal' {cause}")
