"""`gpubuild init --from`, with ShaderMake's configurations."""

import json
import tomllib

import pytest

PIXEL = "float4 main() : SV_Target { return 1; }\n"
SHARED = """
#include <engine/common.h>
enum Mode { OFF, ON };
Texture2D image : register(t1, space2);
SamplerState filtering : register(s1, space2);
float4 first() : SV_Position { return int(ON); }
float4 second() : SV_Position { return 2; }
float4 main() : SV_Target { return image.Sample(filtering, 0) * (SCALE + BIAS + COMMON); }
"""


def run_conversion(project, text, *sources, status=0):
    project.write({"shaders.cfg": text} | dict.fromkeys(sources, PIXEL))
    return project.run("init", "--from", "shaders.cfg", status=status)


def read_groups(project):
    return tomllib.loads((project.root / "gpubuild.toml").read_text("utf-8")).get("shaders")


def test_a_configuration_from_windows_converts_and_builds(project):
    lines = [
        "\ufeff// The passes",
        r"passes\all.hlsl -T vs -E {first,second} -D SCALE=1 -D BIAS",
        r"passes\all.hlsl	-Tps  -D SCALE={1,2} --define=BIAS=0.50 // a remark, {not,choices}",
        r"passes\all.hlsl --profile ps -D SCALE=3 -D BIAS=0.50",
        '"my [1].fx" -T ps -O0 -o "post/full screen" -s _half',
        "../../outside/far.hlsl -T ps",
        "kit.slang -T lib",
    ]
    project.write({
        "gfx/shaders.cfg": "\r\n".join(lines), "gfx/passes/all.hlsl": SHARED,
        "include/engine/common.h": "#define COMMON 1", "gfx/my [1].fx": PIXEL, "gfx/my 1.fx": "?",
        "../outside/far.hlsl": PIXEL, "gfx/kit.slang": '[shader("fragment")] ' + PIXEL,
    })  # fmt: skip
    done = project.run(
        "init", project.root, "--from", "project/gfx/shaders.cfg", cwd=project.root.parent
    )
    assert "permutations to build: 8" in done.stdout
    assert done.stderr.count("warning") == 1 and "command line" in done.stderr
    config = project.root / "gpubuild.toml"
    assert "# The passes\n" in config.read_text() and "# a remark" in config.read_text()
    assert read_groups(project)[1]["permutations"] == {"SCALE": [1, 2, 3], "BIAS": ["0.50"]}
    assert read_groups(project)[2]["optimize"] == "none"
    config.write_text('emit = ["json"]\n' + config.read_text())
    project.build()
    assert {path: record["stage"] for path, record in project.read_manifest().items()} == {
        "generic/gfx/passes/all.hlsl.first.BIAS-1.SCALE-1.json": "vertex",
        "generic/gfx/passes/all.hlsl.second.BIAS-1.SCALE-1.json": "vertex",
        **{f"generic/gfx/passes/all.hlsl.BIAS-0.50.SCALE-{n}.json": "fragment" for n in (1, 2, 3)},
        "generic/post/full screen/my [1]_half.json": "fragment",
        "generic/outside/far.hlsl.json": "fragment",
        "generic/gfx/kit.slang.json": "library",
    }
    reflection = json.loads(
        project.read_outputs()["generic/gfx/passes/all.hlsl.BIAS-0.50.SCALE-1.json"]
    )
    bindings = reflection["entry_points"][0]["bindings"]
    assert [(b["set"], b["binding"]) for b in bindings] == [(2, 101), (2, 201)]


def test_values_stay_text(project):
    values = ["010", "1.50", "true", "1e3", "-0", "", "a\\b'c", "é#]", "99999999999999999999"]
    run_conversion(
        project, f'a.hlsl -T ps -D V={{{",".join(values)}}} -D "W=a + b" -D N=-4', "a.hlsl"
    )
    assert read_groups(project)[0]["permutations"] == {"V": values, "W": ["a + b"], "N": [-4]}


def test_choices_that_are_not_a_product_yield_only_their_permutations(project):
    text = "a.hlsl -T ps -D {A=1 -D B=1,A=2 -D B=2} {,-D C}\na.hlsl -T ps -D A=1 -D B={1,2}"
    assert "permutations to build: 5" in run_conversion(project, text, "a.hlsl").stdout
    assert [group["permutations"] for group in read_groups(project)] == [
        {"A": [1], "B": [1, 2]},
        {"A": [2], "B": [2]},
        {"A": [1], "B": [1], "C": [1]},
        {"A": [2], "B": [2], "C": [1]},
    ]


def test_conditions_and_unconvertible_options(project):
    text = """#ifdef RAYS
        rays.hlsl -T lib
        #else
        a.hlsl -T ps -m 6_6 -O1 --compilerOptionsDXIL "-x" --compilerOptionsSPIRV "-Wno-1 -Wno-2"
        #endif
        #if 0
        not a {line
          #if 1
          dead.hlsl -T ps
          #endif
        #else
        gone.hlsl -T cs
        #endif
        a.hlsl -T zs
        a.hlsl -T vs --newer 1
    """
    warnings = run_conversion(project, text, "a.hlsl").stderr.splitlines()
    for line, words in [
        (1, "RAYS"), (4, "-O1"), (12, "gone.hlsl"),
        (14, "'zs'"), (15, "--newer"),
    ]:  # fmt: skip
        assert any(w.startswith(f"shaders.cfg:{line}: warning") and words in w for w in warnings)
    assert [(group["files"], group.get("args")) for group in read_groups(project)] == [
        (["${sources}/a.hlsl"], ["-enable-16bit-types", "-Wno-1", "-Wno-2"]),
        (["${sources}/gone.hlsl"], ["-enable-16bit-types"]),
    ]
    assert read_groups(project)[0]["shader_model"] == "6_6"
    assert read_groups(project)[0]["emitters"] == {"dxil": {"args": ["-x"]}}
    written = (project.root / "gpubuild.toml").read_text()
    assert '# files = ["${sources}/rays.hlsl"]' in written
    assert all(text in written for text in ("not a {line", "dead.hlsl", "a.hlsl -T vs --newer 1"))


def test_with_every_line_under_a_condition_nothing_is_built(project):
    project.write({"other.frag.hlsl": PIXEL})
    done = run_conversion(project, "#ifdef X\na.hlsl -T ps\n#endif", "a.hlsl")
    assert "permutations to build: 0" in done.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\na.hlsl -D A", "shaders.cfg:2: error: a.hlsl has no profile"),
        ("a.hlsl -T ps -D A={0,1", "has no '}'"),
        ('a.hlsl -T ps -D "A', "not closed"),
        ("a.hlsl -T ps -D A=1 + 2", "'+' is not an option"),
        ("a.hlsl -T ps -E", "-E requires argument"),
        ("#ifndef A", "unknown directive '#ifndef A'"),
        ("#if 1\n#else\n#else", "shaders.cfg:3: error: this #else has no #if"),
        ("// nothing", "lists no shader"),
        ("a.hlsl -T ps".encode("utf-16"), "UTF-16"),
        (b"a.hlsl -T ps -D A=\xe9", "not UTF-8"),
        ("a.hlsl -T ps" + " -D A={0,1}" * 60, "over 200,000 permutations"),
    ],
)
def test_an_invalid_file_is_refused_and_nothing_is_written(project, text, message):
    assert message in run_conversion(project, text, status=2).stderr
    assert [path.name for path in project.root.iterdir()] == ["shaders.cfg"]


def test_conversion_overwrites_nothing_and_requires_its_input(project):
    assert "cannot read" in project.run("init", "new", "--from", "no.cfg", status=2).stderr
    assert not (project.root / "new").exists()
    project.configure("# mine")
    assert "already exists" in run_conversion(project, "a.hlsl -T ps", "a.hlsl", status=2).stderr
    assert (project.root / "gpubuild.toml").read_text() == "# mine"
