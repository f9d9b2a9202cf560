"""gpubuild on a Windows Python under Wine. tools/setup_wine.sh installs it."""

import os
import shlex
import subprocess
import textwrap

import pytest

from gpubuild.ir import codecs
from gpubuild.reflection import get_interface, reflect

from support import harness
from support.harness import (
    REPOSITORY,
    Project,
    create_fragment_shader,
    create_gated_pass,
    wait_until,
)

TOOLS = REPOSITORY / ".tools-wine"
PYTHON = TOOLS / "python/python.exe"
GPUBUILD = TOOLS / "python/Scripts/gpubuild.exe"
NINJA = TOOLS / "python/Lib/site-packages/bin/ninja.exe"
CMAKE = TOOLS / "python/Lib/site-packages/cmake/data/bin/cmake.exe"

SOURCES = {
    "shaders/a.frag": create_fragment_shader("VALUE", '#include "lib\\value.h"'),
    "shaders/lib/value.h": "#define VALUE 2.0\n",
    "shaders/b.slang": 'import tone;\n[shader("fragment")] float main() : SV_Target { return T; }',
    "shaders/tone.slang": "static const float T = 0.5;\n",
    "shaders/c.frag.hlsl": """
        #include "lib/value.h"
        Texture2D image : register(t3, space1);
        SamplerState filter : register(s1);
        cbuffer Constants : register(b2) { float3 tint; float scale; };
        float4 main(float2 uv : TEXCOORD0) : SV_Target1 {
            return image.Sample(filter, uv) * float4(tint, scale) * VALUE;
        }
    """.encode("utf-16"),
    "d.ll": """
        target triple = "spir64-unknown-unknown"
        define spir_kernel void @run(ptr addrspace(1) %x) {
          store i32 7, ptr addrspace(1) %x
          ret void
        }
    """,
}


def to_windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def windows(tmp_path):
    """A project that runs the Windows gpubuild."""
    assert GPUBUILD.exists(), "run tools/setup_wine.sh"
    project = WindowsProject(tmp_path / "my project", tmp_path / "windows cache")
    # Started here, Wine's services do not hold the pipes of the first command open.
    for command in ["wineserver", "--persistent=10"], ["wine", "cmd", "/c", "exit"]:
        subprocess.run(
            command, env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
    return project


class WindowsProject(Project):
    def __init__(self, root, cache):
        super().__init__(root, cache)
        for name in "GPUBUILD_DXC", "PYTHONDONTWRITEBYTECODE":
            self.env.pop(name, None)
        self.env |= {"WINEPREFIX": str(TOOLS / "prefix"), "WINEDEBUG": "-all"}
        self.env["GPUBUILD_CACHE_DIR"] = to_windows_path(cache)
        # Under Wine, Python's standard streams cannot be regular files.
        self.launcher = root.with_name("gpubuild")
        command = f'exec wine {shlex.quote(str(GPUBUILD))} "$@" < <(:) 2> >(cat >&2)'
        self.launcher.write_text(f"#!/bin/bash\n{command}\n")
        self.launcher.chmod(0o755)

    def run(self, *arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(harness, "GPUBUILD", self.launcher)
            return super().run(*arguments, **options)

    def run_program(self, *command):
        """Return the output of `command`, which must fit in a pipe's buffer."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["wine", *command], cwd=self.root, env=self.env, **pipes) as process:
            try:
                # Wine passes its Unix stderr even to a detached server, so EOF may never come.
                process.wait(180)
            finally:
                process.kill()
            os.set_blocking(process.stdout.fileno(), False)
            output = (process.stdout.read() or b"").decode(errors="replace")
        assert process.returncode == 0, output
        return output

    def run_python(self, code):
        """Run `code` with `GPUBUILD` and `wait_until` defined, and return its output."""
        prelude = """
            import glob, os, subprocess, sys, time
            GPUBUILD = [sys.executable, "-m", "gpubuild"]
            def wait_until(condition):
                deadline = time.monotonic() + 120
                while not (value := condition()):
                    assert time.monotonic() < deadline, "timeout"
                    time.sleep(0.02)
                return value
        """
        return self.run_program(PYTHON, "-c", textwrap.dedent(prelude) + textwrap.dedent(code))


def test_each_language_matches_linux_and_a_second_build_reads_no_compiler(project, windows):
    config = """
        targets = ["generic", "xe2"]
        shaders = [{ files = ["shaders/*", "e.spv"] }, { files = ["d.ll"], emit = ["ll", "bc"] }]
    """
    project.write(SOURCES).configure(config.replace(', "e.spv"', "")).build()
    for checkout in project, windows:
        checkout.write(SOURCES | {"e.spv": project.read_output("shaders/a.frag")}).configure(config)
        checkout.build()
    expected, actual = project.read_outputs(), windows.read_outputs()
    assert actual.keys() == expected.keys() and len(actual) > 12
    for path in actual.keys() - {"manifest.json"}:
        if ".hlsl" in path:  # the versions of DXC differ
            modules = (codecs.read("spirv", outputs[path]) for outputs in (actual, expected))
            actual_interface, expected_interface = (get_interface(reflect(m)) for m in modules)
            assert actual_interface == expected_interface
            assert "set 1 binding 3" in actual_interface
        else:
            assert actual[path] == expected[path], path

    output = windows.run_python("""
        from gpubuild.cli import main
        sys.addaudithook(lambda event, args: event == "open" and print("open", args[0]))
        sys.argv[1:] = ["build"]
        main()
    """)
    assert "up to date" in output and "open " in output
    assert ".dll" not in output and "scheduler" not in output


def test_watch_sees_saves_in_another_letter_case_and_in_new_directories(windows, monkeypatch):
    monkeypatch.setattr(harness, "GPUBUILD", windows.launcher)
    windows.write({"a.frag": create_fragment_shader("VALUE", '#include "lib/common.h"')})
    windows.write({"Lib/Common.h": "#define VALUE 1.0\n"})
    with windows.watch(wait=False) as watch:
        wait_until(lambda: not watch.events.empty(), 120)  # Wine starts slowly
        assert watch.read_cycle().written == ["generic/a.frag.spv"]
        windows.write({"Lib/Common.h": "#define VALUE 2.0\n"})
        watch.read_until(event="output", path="generic/a.frag.spv")
        windows.write({"new/b.frag": create_fragment_shader()})
        watch.read_until(event="output", path="generic/new/b.frag.spv")


def test_the_daemon_reloads_an_output_that_an_engine_holds_open(windows):
    windows.write({"a.frag": create_fragment_shader("1.0")})
    output = windows.run_python("""
        from gpubuild.daemon.client import Client
        subprocess.run([*GPUBUILD, "daemon", "start"], check=True)
        try:
            with Client(".") as client:
                wait_until(client.poll)
                with open("build/shaders/generic/a.frag.spv", "rb") as held:
                    source = open("a.frag").read()
                    with open("a.frag", "w") as file:
                        file.write(source.replace("1.0", "2.0"))
                    wait_until(lambda: glob.glob("build/shaders/generic/.*.tmp"))
                    time.sleep(0.2)
                    previous = held.read()
                reload = wait_until(client.poll)
                print(reload.ok, open(held.name, "rb").read() != previous)
        finally:
            subprocess.run([*GPUBUILD, "daemon", "stop"], check=True)
    """)
    assert "True True" in output


def test_workers_obey_a_semaphore_jobserver_and_die_with_their_parent(windows):
    create_gated_pass(windows)
    windows.write({f"slow{n}.frag": create_fragment_shader(f"{n}.0") for n in range(6)})
    output = windows.run_python("""
        import ctypes
        from gpubuild.system.host import is_process_running
        name = f"jobserver_{os.getpid()}"
        ctypes.windll.kernel32.CreateSemaphoreW(None, 1, 1, name)
        os.environ["MAKEFLAGS"] = f" -j9 --jobserver-auth={name}"
        build = subprocess.Popen([*GPUBUILD, "build", "-j6"])
        wait_until(lambda: len(glob.glob(".started*")) >= 2)
        time.sleep(0.5)
        workers = [int(path.removeprefix(".started")) for path in glob.glob(".started*")]
        print(list(map(is_process_running, workers)))
        build.kill()
        wait_until(lambda: not any(map(is_process_running, workers)))
    """)
    assert output.strip() == "[True, True]"


def test_cmake_and_ninja_rebuild_through_the_build_server_after_an_edit_only(windows):
    lists = """
        cmake_minimum_required(VERSION 3.21)
        project(game NONE)
        find_package(gpubuild REQUIRED)
        gpubuild_add_shaders(shaders DIRECTORY shaders)
    """
    windows.write({name: SOURCES[name] for name in ("shaders/a.frag", "shaders/lib/value.h")})
    windows.write({"CMakeLists.txt": lists})
    module = windows.run("cmake-dir").stdout.strip()
    ninja = to_windows_path(NINJA)
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", f"-Dgpubuild_DIR={module}"]
    windows.run_program(CMAKE, "-B", "build", *options)
    windows.env["GPUBUILD_SERVER"] = "1"
    try:
        for value in range(3):
            windows.write({"shaders/lib/value.h": f"#define VALUE {value}.0\n"})
            assert "1 written" in windows.run_program(NINJA, "-C", "build")
            assert "no work to do" in windows.run_program(NINJA, "-C", "build", "-d", "explain")
        assert windows.list_address_files()
    finally:
        windows.run("daemon", "stop", "shaders", "--out", "build/shaders.shaders")
