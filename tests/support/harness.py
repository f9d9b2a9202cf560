"""Runs the real `gpubuild` command on real files."""

import ctypes
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
GPUBUILD = shutil.which("gpubuild", path=Path(sys.executable).parent)
os.environ["GPUBUILD_SERVER"] = "0"  # a build server would outlive its test


def create_fragment_shader(value="1.0", head=""):
    return (
        f"#version 450\n{head}\nlayout(location = 0) out float c;\nvoid main() {{ c = {value}; }}\n"
    )


def create_plugin(body, name="mine", fields=""):
    """Return the source of a plugin with one pass, whose `run` method has `body`."""
    return f"""
import os, time
from dataclasses import dataclass
from gpubuild import ir
from gpubuild.api import FunctionPass, hookimpl

@dataclass(frozen=True)
class Mine(FunctionPass):
    name = "{name}"
{textwrap.indent(fields, "    ")}

    def run(self, function, context):
{textwrap.indent(textwrap.dedent(body), " " * 8)}

@hookimpl
def gpubuild_passes():
    return [Mine]
"""


def create_scaling_plugin(factor, **options):
    """Return the source of a plugin that multiplies each stored value by `factor`."""
    body = f"""
        for store in function.find("store"):
            store.set_operand(0, ir.Builder.before(store).mul(store.operands[0], {factor}))
    """
    return create_plugin(body, **options)


def create_gated_pass(project):
    """Block the slow* shaders until `.go` exists. Return a function that counts those started."""
    body = f"""
        open({str(project.root)!r} + f"/.started{{os.getpid()}}", "a").write(".")
        while not os.path.exists({str(project.root / ".go")!r}):
            time.sleep(0.01)
    """
    project.write({"gate.py": create_plugin(body)})
    project.configure("""
        plugins = ["gate.py"]
        override = [{ files = ["slow*"], passes.mine.enabled = true }]
    """)
    return lambda: sum(len(path.read_text()) for path in project.root.glob(".started*"))


class BuildCycle:
    """The events of one build cycle."""

    def __init__(self, events, stderr="", status=None):
        self.events, self.stderr, self.status = events, stderr, status
        self.idle = events[-1]
        assert self.idle["event"] == "idle"
        self.compiled = self.idle["compiled"]
        self.written = sorted(event["path"] for event in self.get_events("output"))
        self.removed = sorted(event["path"] for event in self.get_events("removed"))
        self.diagnostics = self.get_events("diagnostic")

    def get_events(self, kind):
        return [event for event in self.events if event["event"] == kind]


class Project:
    def __init__(self, root, cache):
        self.root, self.cache, self.out = root, cache, root / "build/shaders"
        self.env = os.environ | {"GPUBUILD_CACHE_DIR": str(cache), "PYTHONUNBUFFERED": ""}
        self.popen_options = {}
        root.mkdir(parents=True, exist_ok=True)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def configure(self, text):
        return self.write({"gpubuild.toml": textwrap.dedent(text)})

    def run(self, *arguments, status=0, cwd=None):
        command = [GPUBUILD, *map(str, arguments)]
        options = {"cwd": cwd or self.root, "env": self.env, **self.popen_options}
        process = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert "Traceback" not in process.stderr, process.stderr
        assert status in (None, process.returncode), process.stderr
        return process

    def build(self, *arguments, status=0, cwd=None):
        process = self.run("build", "--json", *arguments, status=status, cwd=cwd)
        return BuildCycle(
            list(map(json.loads, process.stdout.splitlines())), process.stderr, process.returncode
        )

    def read_outputs(self):
        files = (path for path in self.out.rglob("*") if path.is_file())
        return {path.relative_to(self.out).as_posix(): path.read_bytes() for path in files}

    def read_output(self, name, target="generic"):
        return (self.out / target / f"{name}.spv").read_bytes()

    def read_manifest(self):
        manifest = json.loads((self.out / "manifest.json").read_bytes())
        assert manifest["version"] == 1
        return {record["path"]: record for record in manifest["outputs"]}

    def create_clean_build(self, *arguments):
        """Return a copy of the project at another path, built once with an empty cache."""
        clean_cache = self.root.parent / "clean"
        shutil.rmtree(clean_cache, ignore_errors=True)
        # A sibling of the original, so that paths that leave the project stay valid.
        copy = self.root.with_name("clean copy")
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.root, copy, symlinks=True, ignore=shutil.ignore_patterns("build"))
        clean = Project(copy, clean_cache)
        clean.result = clean.build("-j1", *arguments, status=None)
        return clean

    def assert_clean(self):
        assert self.read_outputs() == self.create_clean_build().read_outputs()

    @contextmanager
    def watch(self, *arguments, wait=True, **options):
        """Pass `options` to Popen. With `wait`, read the first build cycle before yielding."""
        watch = Watch(self, arguments, options)
        try:
            watch.first = watch.read_cycle() if wait else None
            yield watch
        finally:
            watch.stop()

    @contextmanager
    def daemon(self, *arguments):
        self.run("daemon", "start", *arguments)
        try:
            yield self.read_address()
        finally:
            self.run("daemon", "stop")

    @contextmanager
    def enable_build_server(self):
        """Let builds start a build server, and kill whichever is running at the end."""
        self.env["GPUBUILD_SERVER"] = "1"
        try:
            yield
        finally:
            self.env["GPUBUILD_SERVER"] = "0"
            for path in self.list_address_files():
                with suppress(OSError):
                    os.kill(json.loads(path.read_text())["pid"], signal.SIGKILL)
                    path.unlink()

    def list_address_files(self):
        return list(self.cache.glob("gpubuild-daemons*/*.json"))

    def read_address(self):
        (path,) = self.list_address_files()
        return json.loads(path.read_text())


class Watch:
    def __init__(self, project, arguments, options):
        self.stderr = tempfile.TemporaryFile()  # noqa: SIM115 (`stop` closes it)
        self.process = subprocess.Popen(
            [GPUBUILD, "watch", project.root, "--json", *arguments],
            env=project.env,
            stdout=subprocess.PIPE,
            stderr=self.stderr,
            **{"cwd": project.root.parent} | options,
        )
        self.events = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            self.events.put(json.loads(line))

    def read_cycle(self):
        events = [self.events.get(timeout=30)]
        while events[-1]["event"] != "idle":
            events.append(self.events.get(timeout=30))
        return BuildCycle(events)

    def read_until(self, **expected):
        """Return the events up to the first that has the `expected` fields."""
        events = [self.events.get(timeout=30)]
        while not expected.items() <= events[-1].items():
            events.append(self.events.get(timeout=30))
        return events

    def drain_events(self, seconds=0.4):
        """Return the events that arrive until there is none for `seconds`."""
        events = []
        while True:
            try:
                events.append(self.events.get(timeout=seconds))
            except queue.Empty:
                return events

    def stop(self):
        self.process.terminate()
        self.process.wait(10)
        with self.stderr:
            self.stderr.seek(0)
            stderr = self.stderr.read().decode(errors="replace")
        assert "Traceback" not in stderr, stderr


def wait_until(condition, seconds=30):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.01)
    return value


def wait_for_outputs(project, outputs):
    def has_outputs():
        with suppress(FileNotFoundError):
            return project.read_outputs() == outputs

    wait_until(has_outputs)


def enforce_permissions():
    """As a `preexec_fn`: make file permissions apply to root too."""
    drop_from_bounding_set, dac_override, dac_read_search = 24, 1, 2
    for capability in dac_override, dac_read_search:
        ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)


def list_processes():
    """Return the parent ID and the session ID of each running process."""
    processes = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent, _, session = path.read_text().rpartition(")")[2].split()[:4]
            if state != "Z":
                processes[int(path.parent.name)] = int(parent), int(session)
    return processes


def list_children(pid):
    return [child for child, (parent, _) in list_processes().items() if parent == pid]
