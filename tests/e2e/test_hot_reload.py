"""The socket and its clients, `--exec`, and the views of `watch`."""

import contextlib
import json
import os
import pty
import re
import shutil
import socket
import stat
import subprocess
import sys

import pytest

from gpubuild.daemon.client import Client

from support.harness import GPUBUILD, REPOSITORY, create_fragment_shader, create_plugin, wait_until

A, B = "generic/a.frag.spv", "generic/b.frag.spv"
INVALID = create_fragment_shader("nonsense")


def connect(address, message=None, **request):
    connection = socket.create_connection(("127.0.0.1", address["port"]), timeout=30)
    with contextlib.suppress(ConnectionError):
        line = json.dumps({"token": address["token"], **request}).encode() + b"\n"
        connection.sendall(line if message is None else message)
    return connection


def receive_all(connection):
    data = b""
    with connection, contextlib.suppress(ConnectionError):
        while chunk := connection.recv(1 << 20):
            data += chunk
    return data


@contextlib.contextmanager
def run_in_background(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_late_client_receives_the_state_and_then_each_cycle(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE_DIR", str(project.cache))
    project.write(
        {"a.frag": create_fragment_shader(), "b.frag": create_fragment_shader(), "c.frag": INVALID}
    )
    with Client(project.root) as client:
        assert client.poll() is None
        with project.watch():
            state = client.poll(30)
            assert (state.out, state.outputs, state.ok) == (
                project.out,
                project.read_manifest(),
                False,
            )
            assert [d["file"] for d in state.diagnostics] == ["c.frag"]
            project.write({"a.frag": create_fragment_shader("2.0")})
            assert client.poll(30).outputs == {A: project.read_manifest()[A]}
        for name in "b.frag", "c.frag":
            (project.root / name).unlink()
        with project.watch():
            state = client.poll(30)
            assert (list(state.outputs), state.removed, state.ok) == ([A], {B}, True)


def test_request_without_the_token_has_no_reply_and_no_effect(project):
    with project.write({"a.frag": create_fragment_shader()}).watch() as watch:
        address, (path,) = project.read_address(), project.list_address_files()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        silent = [connect(address, b"") for _ in range(80)]
        (project.out / A).unlink()
        for request in "events", "build", "status", "stop":
            for token in "", "é", address["token"][:-1], None:
                assert receive_all(connect(address, request=request, token=token)) == b""
        for message in b"GET / HTTP/1.1\r\n\r\n", b"\xff\0\n", b"[]\n", b'{"a":' * 9999 + b"\n":
            assert receive_all(connect(address, message)) == b""
        assert receive_all(connect(address, request="stop", padding="x" * (1 << 20))) == b""
        assert b"did you mean 'events'" in receive_all(connect(address, request="event"))
        assert b"malformed" in receive_all(connect(address, request="build", call={"identity": 1}))
        assert set(map(receive_all, silent)) == {b""}
        assert watch.process.poll() is None
        assert not (project.out / A).exists()


def test_client_that_does_not_read_blocks_nothing(project):
    body = 'context.remark(next(iter(function.find("store"))), str(time.time()) + "x" * 2_000_000)'
    project.write({"a.frag": create_fragment_shader(), "p.py": create_plugin(body)})
    with project.configure('plugins = ["p.py"]\npasses.mine.enabled = true').watch() as watch:
        stalled = connect(project.read_address(), request="events")
        stalled.recv(1)
        for number in range(12):
            project.write({"a.frag": create_fragment_shader(f"{number}.5")})
            assert watch.read_cycle().written == [A]
        assert receive_all(stalled).count(b'"idle"') < 12  # it was disconnected


@pytest.fixture(scope="module")
def listen_program(tmp_path_factory):
    program, command = (
        tmp_path_factory.mktemp("c") / "listen",
        [sys.executable, "-m", "gpubuild.daemon"],
    )
    header_directory = subprocess.check_output(command, text=True).strip()
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", header_directory]
    source = REPOSITORY / "examples/hot-reload/listen.c"
    subprocess.run(["gcc", *flags, source, "-o", program], check=True)
    return program


def test_the_c_client(project, listen_program, tmp_path):
    program, address, name = listen_program, tmp_path / "address", 'é "😀"\\.frag'
    project.write({name: create_fragment_shader()})
    project.configure("shaders = [{ permutations.stage = [1] }]\noutput = '{name}.{ext}'")
    with run_in_background(program, address, stdout=subprocess.PIPE, text=True) as listener:

        def read_lines(count):
            return [listener.stdout.readline().strip() for _ in range(count)]

        for _ in range(2):
            with project.write({name: create_fragment_shader()}).watch(
                "--address-file", address
            ) as watch:
                (path,) = project.read_manifest()
                assert read_lines(3) == [
                    f"connected {project.out}",
                    f"load {path} (fragment)",
                    "swap",
                ]
                assert stat.S_IMODE(address.stat().st_mode) == 0o600
                project.write({name: INVALID})
                errors = [
                    f"{name}:4: error: {d['message']}" for d in watch.read_cycle().diagnostics
                ]
                assert read_lines(len(errors) + 1) == [*errors, "swap, though something fails"]
            assert read_lines(1) == ["disconnected"]
    assert not address.exists()


def write_permuted_shader(project, value, head=""):
    project.write({"a.frag": create_fragment_shader(f"float(N) + {value}", head)})
    return project.configure(f"shaders = [{{ permutations.N = {list(range(12))} }}]")


def test_python_client_receives_prioritized_outputs_first(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE_DIR", str(project.cache))
    with write_permuted_shader(project, 1).watch(), Client(project.root) as client:
        path = sorted(project.read_manifest())[7]
        client.prioritize([path, "not an output"])
        assert len(client.poll(30).outputs) == 12
        project.run("daemon", "status")  # which is answered after the request above
        write_permuted_shader(project, "u", "layout(binding = 0) uniform U { float u; };")
        first, second = client.poll(30), client.poll(30)
        assert (first.ready, list(first.outputs)) == (True, [path])
        assert first.outputs[path]["interface_changed"] is True
        assert (second.ready, second.ok, len(second.outputs)) == (False, True, 11)
        write_permuted_shader(project, "undeclared")
        failed = client.poll(30)
        assert (failed.ready, failed.ok) == (False, False)


def test_c_client_receives_prioritized_outputs_first(project, listen_program, tmp_path):
    address = tmp_path / "address"
    write_permuted_shader(project, 1)
    with project.watch("--address-file", address):
        path = sorted(project.read_manifest())[7]
        command = listen_program, address, 'odd "name\\', path
        with run_in_background(*command, stdout=subprocess.PIPE, text=True) as listener:
            wait_until(lambda: listener.stdout.readline() == "swap\n")
            project.run("daemon", "status")
            write_permuted_shader(project, 2)
            lines = [listener.stdout.readline().strip() for _ in range(14)]
    assert lines[:2] == [f"load {path} (fragment)", "swap the prioritized shaders"]
    assert lines[-1] == "swap"


def test_the_example_swaps_its_shader(project):
    example = REPOSITORY / "examples/hot-reload"
    shutil.copytree(
        example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build")
    )
    scene = (project.root / "scene.comp").read_text()
    viewer = [sys.executable, project.root / "viewer.py"]
    with (
        project.watch(),
        run_in_background(*viewer, env=project.env, stdout=subprocess.PIPE) as process,
    ):

        def wait_for(pattern):
            return wait_until(lambda: re.search(pattern, process.stdout.readline()))

        red, green, blue = map(int, wait_for(rb"38;2;([1-9]\d*);(\d+);(\d+)").groups())
        assert red > green > blue
        project.write({"scene.comp": scene.replace("1.0, 0.5, 0.2", "0.0, 0.0, 1.0")})
        wait_for(rb"38;2;0;0;[1-9]")
        project.write({"scene.comp": scene + "wrong"})
        wait_for(rb"last good")
        assert wait_for(rb"38;2;(\d+);(\d+);[1-9]").groups() == (b"0", b"0")


def test_exec_receives_names_as_text_and_blocks_nothing(project):
    name = "$(touch injected);.frag"
    command = 'cat >> .log; echo "ran $GPUBUILD_OK" >> .log; until [ -e .go ]; do sleep 0.02; done'
    log = project.root / ".log"
    project.write({name: create_fragment_shader(), ".log": ""})
    with project.watch("--exec", command + "; exit 3", cwd=project.root) as watch:
        wait_until(lambda: "ran 1" in log.read_text())
        for files in (
            {"a.frag": create_fragment_shader()},
            {"a.frag": create_fragment_shader("2.0")},
            {"b.frag": INVALID},
        ):
            project.write(files)
            watch.read_cycle()
        project.write({".go": ""})
        assert "exit status 3" in watch.read_until(severity="warning")[-1]["message"]
        wait_until(lambda: "ran 0" in log.read_text())
    first, _, second, _ = log.read_text().splitlines()
    assert json.loads(first)["source"] == name
    assert json.loads(second) == {"event": "output", **project.read_manifest()[A]}
    assert not (project.root / "injected").exists()


def test_exit_on_stdin_close(project):
    with project.watch("--exit-on-stdin-close", stdin=subprocess.PIPE) as watch:
        watch.process.stdin.close()
        assert watch.process.wait(30) == 0
    assert project.list_address_files() == []


def test_terminal_shows_the_current_errors(project):
    project.write(
        {
            "a.frag": create_fragment_shader("first /* \x1b[5m [bold] */"),
            "b.frag": create_fragment_shader("second"),
        }
    )
    controller, terminal = pty.openpty()
    env = project.env | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40", "NO_COLOR": "1"}

    def read_screen(status):
        text = ""
        while not re.search(status + r", in [\d,]+ ms", text):
            text = (text + os.read(controller, 1 << 16).decode()).rpartition("\x1b[2J")[2]
        return text

    with run_in_background(
        GPUBUILD, "watch", project.root, env=env, stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        screen = read_screen("2 failed")
        assert "a.frag:4:" in screen
        assert "4 | void main() { c = first /* \\x1b[5m [bold] */; }" in screen
        project.write({"a.frag": create_fragment_shader()})
        screen = read_screen("1 failed")
        assert ("first" in screen, "c = second" in screen) == (False, True)
    os.close(controller)


def test_documented_problem_matcher_parses_the_plain_view(project):
    manual = (REPOSITORY / "docs/watching.md").read_text()
    (task,) = json.loads(re.search(r"```json\n(\{\n  \"version\".*?)```", manual, re.S)[1])["tasks"]
    matcher = task["problemMatcher"]
    project.write({"a.frag": INVALID, "b.frag": create_fragment_shader()})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with run_in_background(
        GPUBUILD, *task["args"], cwd=project.root, env=project.env, **options
    ) as watch:

        def read_problems():
            assert re.search(matcher["background"]["beginsPattern"], watch.stdout.readline())
            locations, pattern = set(), matcher["pattern"]
            while not re.search(matcher["background"]["endsPattern"], line := next(watch.stdout)):
                match = re.search(pattern["regexp"], line)
                locations.add(tuple(match[pattern[key]] for key in ("file", "line", "severity")))
            return locations

        assert read_problems() == {("a.frag", "4", "error")}
        project.write({"b.frag": create_fragment_shader("2.0")})
        assert read_problems() == {("a.frag", "4", "error")}
        project.write({"a.frag": create_fragment_shader()})
        assert read_problems() == set()
