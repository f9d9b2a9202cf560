"""The four formats of diagnostics, and the jobs that they name."""

import json
from urllib.parse import unquote

import pytest

from support.harness import create_fragment_shader, create_plugin

HEADER = "#if FOG == 0\n\tfloat density = missing;\n#endif\n"


@pytest.fixture
def failing(project):
    project.write({"s/a.frag": create_fragment_shader(head='#include "fog.h"'), "s/fog.h": HEADER})
    return project.configure("shaders = [{ permutations = { FOG = [0, 1], N = [1, 2, 3] } }]")


def test_pretty_has_the_excerpt_the_include_chain_and_the_jobs(failing):
    result = failing.run("build", "--diagnostics=pretty", status=1, cwd=failing.root / "s")
    message, location, *context = result.stderr.splitlines()
    assert message.startswith("error: ") and "missing" in message
    assert location.startswith(" --> fog.h:2")
    assert context[:2] == ["  |", "2 |     float density = missing;"]
    assert context[2].startswith("  |     ") and "^^^^^^^" in context[2]
    assert context[3:] == [
        "  = included from a.frag:2",
        "  = in s/a.frag, FOG=0",
        "  = 3 of 6 permutations; first: FOG=0 N=1",
        "",
    ]


def test_pretty_marks_the_column(project):
    project.write({"a.cl": "kernel void k(global int *o) {\n\t*o = missing;\n}"})
    stderr = project.run("build", "--diagnostics=pretty", status=1).stderr
    assert "--> a.cl:2:7\n  |\n2 |     *o = missing;\n  |          ^^^^^^^\n" in stderr


def test_short_is_one_line_and_names_a_failing_group(failing):
    (line,) = failing.run("build", status=1).stderr.splitlines()
    assert line.endswith("[in s/a.frag, FOG=0] (3 of 6 permutations; first: FOG=0 N=1)")
    failing.configure(
        'shaders = [{ output = "x", defines.FOG = 1 }, { output = "y", defines.FOG = 0 }]'
    )
    assert failing.run("build", status=1).stderr.endswith("(1 of 2 jobs; first: y)\n")


def test_names_and_messages_stay_text(project):
    name, message = "a,b:c%\n::error::x\x1b[2J.frag", "50%\n::stop-commands::[link](x) \x1b[2J"
    project.write(
        {
            name: create_fragment_shader(),
            "p.py": create_plugin(f"context.warning(function, {message!r})"),
        }
    )
    project.configure('plugins = ["p.py"]\npasses.mine.enabled = true')
    results = {f: project.run("build", f"--diagnostics={f}") for f in ("github", "pretty", "short")}
    assert not any("\x1b" in result.stdout + result.stderr for result in results.values())
    assert "\n::" not in results["github"].stdout
    (command,) = results["github"].stderr.splitlines()
    assert command.startswith("::warning file=a%2Cb%3Ac%25%0A%3A%3Aerror%3A%3Ax")
    assert "::50%25%0A::stop-commands::" in command
    (result,) = json.loads(project.run("build", "--diagnostics=sarif").stdout)["runs"][0]["results"]
    assert unquote(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) == name
    assert r"\[link\](x)" in result["message"]["text"]


def test_sarif_is_the_only_standard_output(failing):
    def read_results(status):
        log = json.loads(failing.run("build", "--diagnostics=sarif", status=status).stdout)
        assert (log["version"], log["runs"][0]["tool"]["driver"]["name"]) == ("2.1.0", "gpubuild")
        return log["runs"][0]["results"]

    (result,) = read_results(status=1)
    location = result["locations"][0]["physicalLocation"]
    assert (result["level"], location["artifactLocation"]["uri"]) == ("error", "s/fog.h")
    assert location["region"]["startLine"] == 2
    failing.configure("\ndefine = 1")
    assert read_results(status=2)[0]["locations"][0]["physicalLocation"]["region"] == {
        "startLine": 2
    }
    failing.configure("defines.FOG = 1")
    assert read_results(status=0) == []
