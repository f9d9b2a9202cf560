"""`gpubuild.toml`."""

import json
import re
import tomllib

import jsonschema
import pytest

from gpubuild.config import schema

from support.harness import REPOSITORY, create_fragment_shader
from support.shaders import get_constants

VALUE = "#version 450\nlayout(location = 0) out uint c;\nvoid main() { c = V; }"


def value_of(project, path):
    (value,) = get_constants((project.out / path).read_bytes())
    return value


def test_the_later_layer_has_precedence(project):
    project.write(dict.fromkeys(["top.frag", "group.frag", "named.frag", "override.frag"], VALUE))
    project.configure("""
        targets = ["generic", "handheld"]
        defines.V = 1
        output = "{target}/{stem}"
        target.xe2.defines.V = 2
        target.handheld.extends = "xe2"
        shaders = [
          { files = ["top.frag"] },
          { files = ["group.frag"], defines.V = 3 },
          { files = ["{named,override}.frag"], defines.V = 3, permutations.M.m.defines.V = 4 },
        ]
        override = [{ files = ["o*"], defines.V = 5 }]
        profile.p.defines.V = 6
    """).build()
    paths = ["generic/top", *(f"handheld/{n}" for n in ("top", "group", "named", "override"))]
    assert [value_of(project, path) for path in paths] == [1, 2, 3, 4, 5]
    project.build("--profile", "p")
    assert {value_of(project, path) for path in paths} == {6}


def test_tables_merge_and_lists_append(project):
    text = VALUE.replace(
        "void", '#include "x.h"\n#include "y.h"\n#define V X + Y + A + B + C EMPTY\nvoid'
    )
    project.write(
        {"a.frag": text, "one/x.h": "#define X 100", "two/x.h": "?", "two/y.h": "#define Y 20"}
    )
    project.configure("""
        include = ["one"]
        defines = { A = true, B = 9, EMPTY = "" }
        shaders = [{ include = ["two"], defines.B = false, args = ["-DC=2"] }]
    """).build()
    assert value_of(project, "generic/a.frag.spv") == 123


def test_permutations_and_their_names(project):
    project.write({"s/a.frag": create_fragment_shader(), "b.frag": create_fragment_shader()})
    result = project.configure("""
        [[shaders]]
        files = ["s/*"]
        permutations = { SHADOWS = [false, true], QUALITY = ["LOW", "HIGH"] }
        skip = [{ SHADOWS = 0, QUALITY = "HIGH" }]
        [[shaders]]
        files = ["b.frag"]
        entry = ["main", "other"]
        permutations.X = ["../vec2(1, 2)"]
    """).build()
    assert result.written[2:] == [
        f"generic/s/a.frag.QUALITY-{name}.spv"
        for name in ("HIGH.SHADOWS-1", "LOW.SHADOWS-0", "LOW.SHADOWS-1")
    ]
    assert all(
        re.fullmatch(r"generic/b.frag(.other)?.[0-9a-f]{12}.spv", p) for p in result.written[:2]
    )
    assert project.read_manifest()[result.written[2]]["permutation"] == {
        "QUALITY": "HIGH",
        "SHADOWS": "1",
    }


def test_template_fields(project):
    project.write({"s/a.glsl": create_fragment_shader(head="#pragma shader_stage(fragment)")})
    (path,) = (
        project.configure("""
        output = "{stage}/{dir}/{stem}-{N}-{entry}-{hash}.{ext}"
        shaders = [{ permutations.N = [0.5] }]
    """)
        .build()
        .written
    )
    assert re.fullmatch(r"fragment/s/a-0\.5-main-[0-9a-f]{12}\.spv", path)


def test_globs(project):
    names = [
        "a.vert",
        "s/b.frag",
        "s/t/c.frag",
        "s/old/d.frag",
        "s/t/old/e.frag",
        "u/f.frag",
        "u/v/g.frag",
    ]
    project.write(
        dict.fromkeys([*names, "u/header.glsl", "u/readme"], "#version 450\nvoid main() {}")
    )
    result = project.configure("""
        [[shaders]]
        files = ["./s/**/*.{frag,comp}", "u/*", "a.vert"]
        exclude = ["s/old/**", "s/t/old"]
    """).build()
    assert result.written == [f"generic/{names[n]}.spv" for n in (0, 1, 2, 5)]


def test_thousands_of_named_files_are_planned_without_a_search(project):
    names = [f"s/{number}.frag" for number in range(2000)]
    project.write(dict.fromkeys(names, VALUE))
    each = "[[shaders]]\nfiles = ['{0}']\n[[override]]\nfiles = ['{0}']\ndefines.V = 7\n"
    project.configure("".join(map(each.format, names)))
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    done = project.run("explain", "s/1234.frag")
    assert "override[1234]" in done.stdout
    assert "wcmatch" not in done.stderr


def test_a_hidden_directory_belongs_only_to_the_group_that_names_it(project):
    project.write({"a.frag": create_fragment_shader(), ".made/b.frag": create_fragment_shader()})
    project.configure('shaders = [{ files = ["**"] }, { files = [".made/*"] }]')
    with project.watch() as watch:
        project.write({".made/b.frag": create_fragment_shader("2.0")})
        result = watch.read_cycle()
    assert (result.idle["ok"], result.written) == (True, ["generic/.made/b.frag.spv"])


def test_variables_and_imports(project, tmp_path):
    def generate(directory, value):
        group = '[[shaders]]\nfiles = ["*.frag"]\ninclude = ["inc"]\noutput = "{name}.{ext}"'
        text = VALUE.replace("void", "#include <v.h>\n#include <w.h>\nvoid")
        files = {"groups.toml": group, "g.frag": text, "inc/v.h": f"#define V {value}", "w.h": ""}
        project.write({f"{directory}/{name}": content for name, content in files.items()})

    generate("gen", 1)
    generate("../out [1]", 2)
    project.configure('import = ["${gen}/groups.toml"]\ninclude = ["${gen}"]\nvars.gen = "gen"')
    project.build()
    assert value_of(project, "g.frag.spv") == 1
    project.build("--config", "project/gpubuild.toml", "--var", "gen=out [1]", cwd=tmp_path)
    assert value_of(project, "g.frag.spv") == 2


AXES = ", ".join(f"A{n} = [0, 1]" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimise = 1", "unknown key 'optimise'; did you mean 'optimize'?"),
        ('[[shaders]]\nfile = ["*"]', "shaders[0].file: unknown key 'file'; did you mean 'files'?"),
        ('targets = ["xe-2"]', "targets: unknown target 'xe-2'; did you mean 'xe2'?"),
        ('targets = "xe2"', "targets: expected `array`, got `str`"),
        ('[target.xe4]\ndebug = "none"', "target.xe4: unknown target 'xe4'"),
        ('target.a.extends = "b"\ntarget.b.extends = "a"', "form a cycle: a -> b -> a"),
        ("target.xe2.facts.fp46 = true", "unknown fact 'fp46'; did you mean 'fp64'?"),
        (
            'profile.p.debug = "line"',
            "profile.p.debug: unknown value 'line'; did you mean 'lines'?",
        ),
        ("profile.p.passes.roundtrip.enabled = true", "did you mean 'round-trip'?"),
        ("passes.round-trip.enable = true", "unknown option 'enable'; did you mean 'enabled'?"),
        ('emit = ["spirv"]', "emit: unknown format 'spirv'; did you mean 'spv'?"),
        ('compiler = "glslc"', "unknown compiler 'glslc'"),
        ('compiler = "clang"', "'clang' cannot compile a.frag"),
        ('emit = ["zebin"]', "'zebin' cannot be made from what 'glslang' compiles"),
        ('compiler = "command"\nargs = ["cp", "{source}"]', "with {source} and {output} in it"),
        ('args = ["-Os"]', "args: glslang cannot honor '-Os'"),
        ('defines.X = "1\\n#error"', "does not end within one line"),
        ('defines."A B" = 1', "'A B' is not a valid macro name"),
        ('include = ["${gne}"]\nvars.gen = "."', "unknown variable 'gne'; did you mean 'gen'?"),
        ('shaders = [{ files = ["*.vert"] }]', "shaders[0].files: no shader matches [*.vert]"),
        ('shaders = [{ files = ["*.toml"] }]', "cannot tell the language of gpubuild.toml"),
        ("shaders = [{ permutations.A = [] }]", "needs at least one value"),
        ("shaders = [{ permutations.A = [1], skip = [{ A = 2 }] }]", "unknown A value '2'"),
        (f"shaders = [{{ permutations = {{ {AXES} }} }}]", "exceed the limit of 200,000"),
        ("shaders = [{}, {}]", "two jobs of a.frag would both write 'generic/a.frag.spv'"),
        ('shaders = [{ permutations.A = ["x", "X"] }]', "would both write"),
        ('output = "../{name}"', "is outside the output directory"),
        ('output = "/tmp/{name}"', "is outside the output directory"),
        ('output = "manifest.json"', "is not a valid output path"),
        ('output = "{nmae}"', "unknown field 'nmae'; did you mean 'name'?"),
        ('out = "a.frag"', "'a.frag' is a file"),
        ('out = "."', "contains the project"),
        ('plugins = ["nowhere"]', "'nowhere' is not a .py file or a directory"),
        ("\nx = = 1", "gpubuild.toml:2: error: invalid TOML"),
    ],
)
def test_invalid_configuration_is_reported(project, text, message):
    stderr = (
        project.write({"a.frag": create_fragment_shader()}).configure(text).build(status=2).stderr
    )
    assert stderr.startswith("gpubuild.toml:")
    assert message in stderr
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "xe22"], "did you mean 'xe2'?"),
        (["--profile", "debug"], "unknown profile 'debug'"),
        (["--var", "x=1"], "unknown variable 'x'"),
        (["--config", "none.toml"], "no such configuration file"),
        (["nowhere"], "no such file or directory"),
        (["-j0"], "1 or more"),
    ],
)
def test_invalid_arguments_are_reported(project, arguments, message):
    assert message in project.run("build", *arguments, status=2).stderr


def test_the_manual_lists_every_key():
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    keys = [
        *schema.Settings.__struct_fields__,
        *schema.TOP_KEYS,
        *schema.GROUP_KEYS,
        *schema.TARGET_KEYS,
    ]
    assert [key for key in keys if not re.search(rf"`\[*{key}\b", manual)] == []


def test_the_schema_accepts_exactly_the_valid_configurations(project):
    schema = json.loads(project.run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    texts = [
        (REPOSITORY / f"examples/{n}/gpubuild.toml").read_text() for n in ("renderer", "passes")
    ]
    texts += [path.read_text() for path in REPOSITORY.glob("examples/cmake/**/gpubuild.toml")]
    texts += re.findall(
        r"```toml\n(.*?)```", (REPOSITORY / "docs/configuration.md").read_text(), re.S
    )
    for text in texts:
        validator.validate(tomllib.loads(text))
    for text in (
        'optimise = "none"',
        'profile.p.debug = "all"',
        'shaders = [{ permutations.A.b.stage = "pixel" }]',
        'target.t.passes.divergent-barrier.action = "ignore"',
        "target.t.facts.lcs = true",
    ):
        assert not validator.is_valid(tomllib.loads(text)), text
