"""`gpubuild lsp`, driven by a protocol client and by Neovim."""

import contextlib
import subprocess

import pytest

from support.harness import GPUBUILD, create_fragment_shader, create_plugin
from support.lsp_client import LspClient

SHADER = create_fragment_shader("frame.density", '#include "frame.h"')
HEADER = "layout(set = 1, binding = 2) uniform Frame { vec3 tint; float density; } frame;\n"
CONFIG = 'include = ["lib"]\n[[shaders]]\npermutations = { FOG = [0, 1], N = [1, 2] }\n'


@pytest.fixture
def client(project):
    project.write({"a.frag": SHADER, "lib/frame.h": HEADER, "gpubuild.toml": CONFIG})
    with contextlib.closing(LspClient(project)) as client:
        yield client
    assert not project.out.exists()


def test_unsaved_edit_is_compiled_in_every_permutation(client):
    client.open_file("a.frag")
    client.wait_until_clean("a.frag")
    client.change_file("a.frag", SHADER + "#if FOG\n  float x = missing;\n#endif\n")
    diagnostic = client.wait_for_message("a.frag", "(2 of 4 permutations; first: FOG=1 N=1)")
    assert (diagnostic["severity"], diagnostic["range"]["start"]["line"]) == (1, 5)
    for count in range(20):  # only the last one may remain
        client.change_file("a.frag", SHADER + f"float x = missing{count};")
    client.wait_for_message("a.frag", "missing19")
    client.change_file("a.frag", SHADER)
    client.wait_until_clean("a.frag")


def test_header_is_compiled_through_its_shaders(client):
    client.open_file("lib/frame.h", HEADER + "float x = missing;\n")
    assert client.wait_for_message("lib/frame.h", "(in a.frag)")["range"]["start"]["line"] == 1
    assert client.wait_for_message("a.frag", "lib/frame.h:2: ")["range"]["start"]["line"] == 1
    client.notify("textDocument/didClose", textDocument={"uri": client.get_uri("lib/frame.h")})
    client.wait_until_clean("a.frag")


def test_hover_and_definition(client):
    client.open_file("a.frag")
    texts = [client.request_at("hover", "a.frag", 3, n)["contents"]["value"] for n in (19, 26)]
    assert texts == ["frame: uniform buffer, set 1, binding 2", "Frame.density: offset 12, size 4"]
    assert client.request_at("hover", "a.frag", 3, 1) is None
    assert client.request_at("definition", "a.frag", 1, 12)["uri"] == client.get_uri("lib/frame.h")


def test_configuration_is_validated_and_applied_while_unsaved(client):
    client.open_file("a.frag")
    client.open_file("gpubuild.toml", CONFIG + "optimise = 1")
    assert client.wait_for_message("gpubuild.toml", "did you mean")["range"]["start"]["line"] == 3
    client.change_file("gpubuild.toml", CONFIG + 'defines.density = "absent"\ndefines.frame = "0"')
    client.wait_for_message("lib/frame.h", "syntax error")
    client.wait_until_clean("gpubuild.toml")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("b.frag.hlsl", "float4 main() : SV_Target { return missing; }", "missing"),
        ("b.slang", '[shader("fragment")] float4 f() : SV_Target { return missing; }', "missing"),
        ("b.cl", "kernel void k(global int *o) { *o = missing; }", "missing"),
        ("../outside.frag", create_fragment_shader("missing"), "missing"),
        (
            "b.comp",
            "#version 450\nlayout(local_size_x = 64) in;\n"
            "void main() { if (gl_LocalInvocationID.x < 3) barrier(); }",
            "barrier",
        ),
    ],
)
def test_new_file_in_each_language_gets_diagnostics(project, client, name, text, expected):
    project.write({"b.cl": ""})  # clang requires its input to exist
    client.open_file(name, text)
    assert client.wait_for_message(name, expected)["range"]["start"]["line"] == text.count(
        "\n"
    ) - text.endswith("\n")


def test_server_survives_malformed_messages_and_a_crash(project, client):
    body = "if function.find('fdiv'):\n    os.abort()"
    project.write(
        {
            "p.py": create_plugin(body),
            "gpubuild.toml": 'plugins = ["p.py"]\npasses.mine.enabled = true',
        }
    )
    for body in b"{", b"[]", b"\xff", b'{"jsonrpc": "2.0", "method": "textDocument/didOpen"}':
        client.send_bytes(body)
    client.change_file("unopened.frag", "")
    client.open_file("b.frag", create_fragment_shader("1.0 / gl_FragCoord.x"))
    client.wait_for_message("b.frag", "crashed")
    client.change_file("b.frag", create_fragment_shader())
    client.wait_until_clean("b.frag")


NEOVIM_SCRIPT = """
local id = vim.lsp.start_client({ cmd = { vim.env.GPUBUILD, "lsp" } })
vim.lsp.buf_attach_client(0, id)
assert(vim.wait(60000, function() return vim.lsp.get_client_by_id(id).initialized end))
local hover = vim.lsp.buf_request_sync(0, "textDocument/hover", {
  textDocument = { uri = vim.uri_from_bufnr(0) }, position = { line = 3, character = 19 } }, 60000)
vim.api.nvim_buf_set_lines(0, 4, 4, false, { "#if N == 2", "float x = missing;", "#endif" })
assert(vim.wait(60000, function()
  return vim.diagnostic.get(0)[1] and vim.diagnostic.get(0)[1].message:find("2 of 4")
end))
io.stdout:write(hover[id].result.contents.value, "\\n", vim.diagnostic.get(0)[1].lnum, "\\n")
"""


def test_neovim_shows_hover_and_diagnostics(project):
    project.write({"a.frag": SHADER, "lib/frame.h": HEADER, "gpubuild.toml": CONFIG})
    project.write({"drive.lua": NEOVIM_SCRIPT})
    command = ["nvim", "--headless", "--clean", "-n", "a.frag", "+luafile drive.lua", "+qa!"]
    env = project.env | {"GPUBUILD": GPUBUILD, "XDG_CACHE_HOME": str(project.cache)}
    result = subprocess.run(
        command, cwd=project.root, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert result.stdout.splitlines() == ["frame: uniform buffer, set 1, binding 2", "5"], (
        result.stderr
    )


def test_pipeline_mismatch_follows_unsaved_edits_of_either_stage(project):
    vertex = "#version 450\nlayout(location = 0) out vec2 uv;\nvoid main() { uv = vec2(1); }\n"
    fragment = create_fragment_shader("uv.x", "layout(location = 0) in vec2 uv;")
    project.write({"a.vert": vertex, "a.frag": fragment})
    project.configure('[[pipelines]]\nstages = ["{name}.vert", "{name}.frag"]')
    with contextlib.closing(LspClient(project)) as client:
        client.open_file("a.frag", "\n" + fragment.replace("in vec2", "in vec3"))
        diagnostic = client.wait_for_message("a.frag", "'uv' at location 0 is vec3")
        assert (diagnostic["code"], diagnostic["range"]["start"]["line"]) == ("stage-interface", 2)
        client.open_file("a.vert", vertex.replace("vec2", "vec3"))
        client.wait_until_clean("a.frag")
        client.notify("textDocument/didClose", textDocument={"uri": client.get_uri("a.vert")})
        client.wait_for_message("a.frag", "is vec3")
        project.write({"a.vert": vertex.replace("vec2", "vec3")})
        client.notify("workspace/didChangeWatchedFiles", changes=[])
        client.wait_until_clean("a.frag")
