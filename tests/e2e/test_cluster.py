import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import distributed
import pytest
from distributed.core import Status

from gpubuild.pipeline.input_recorder import SandboxedFiles

from support.harness import create_fragment_shader, create_gated_pass, create_plugin, wait_until
from support.mixed import TASK_COUNT, create_mixed_project
from support.servers import HOST, find_free_ports, run_dask_cluster, serve_nothing

KERNEL = "kernel void run(global int *x) { *x = VALUE; }\n"
REPORT_DIRECTORY = "context.remark(function, os.getcwd())"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with run_dask_cluster(tmp_path_factory.mktemp("dask")) as dask:
        dask.workers = dask.add_workers({}, {})
        yield dask


def test_two_workers_match_a_local_build_and_delete_their_workspaces(cluster, tmp_path):
    project = create_mixed_project(tmp_path)
    result = project.build("--cluster", cluster.address)
    assert (result.compiled, result.stderr) == (TASK_COUNT, "")  # so none was built locally
    project.assert_clean()

    project.write({"near/level.glsl": "#define LEVEL 8.0\n"})
    (project.root / "tuning.h").unlink()
    assert project.build("--cluster", cluster.address).compiled == 3
    project.assert_clean()
    assert project.build().compiled == 0
    wait_until(lambda: not list(cluster.directory.glob("*/*/gpubuild-*")))


def test_workers_use_their_own_copies_and_request_missing_files(cluster, project):
    compiler = f"""#!{sys.executable}
import subprocess, sys
sys.exit(subprocess.call(["glslc", *sys.argv[1:]]))
"""
    front_end = """
from gpubuild_plugins.frontends.glsl import Glsl

class Indirect(Glsl):
    name = "indirect"
    languages = {"indirect": (".ref",)}

    def compile(self, request, read):
        from msgspec.structs import replace
        path = read(read(request.path).decode()).decode()
        return super().compile(replace(request, path=path), read)

@hookimpl
def gpubuild_front_ends():
    return [Indirect()]
"""
    files = {
        "mine.py": create_plugin(REPORT_DIRECTORY) + front_end,
        "tools/cc": compiler,
        "a.ref": "next",
    }
    project.write(
        files
        | {
            "next": "x.frag",
            "x.frag": create_fragment_shader(),
            "own.frag": create_fragment_shader("2.0"),
        }
    )
    (project.root / "tools/cc").chmod(0o755)
    project.configure("""
        plugins = ["mine.py"]
        passes.mine.enabled = true
        [[shaders]]
        files = ["a.ref"]
        [[shaders]]
        files = ["own.frag"]
        compiler = "command"
        args = ["tools/cc", "{source}", "-o", "{output}"]
    """)
    result = project.build("--cluster", cluster.address)
    assert {d["source"] for d in result.diagnostics} == {"a.ref", "own.frag"}
    assert all(d["message"].startswith(str(cluster.directory)) for d in result.diagnostics)
    project.assert_clean()


def test_a_shader_whose_files_cannot_be_sent_is_built_locally(cluster, project, tmp_path):
    (tmp_path / "far.h").write_text("#define VALUE 3\n")
    project.write({
        "absolute.cl": f'#include "{tmp_path}/far.h"\n{KERNEL}',
        "macro.cl": f'#define FILE "../far.h"\n#include FILE\n{KERNEL}',
    })  # fmt: skip
    result = project.build("--cluster", cluster.address)
    assert result.stderr.count("compiled locally") == 1
    project.assert_clean()


def test_a_worker_finds_nothing_outside_its_sandbox(tmp_path):
    (root := tmp_path / "sandbox/root").mkdir(parents=True)
    for name in "secret", "sandbox/sent":
        (tmp_path / name).write_text(name)
    files = SandboxedFiles(str(root), str(root.parent))
    assert files.digest("../sent")
    for name in "../../secret", str(tmp_path / "secret"), "../../sandbox/sent":
        assert files.digest(name) is None


def test_a_crash_and_an_error_each_fail_alone(cluster, project):
    project.write(
        {"mine.py": create_plugin("os.abort()"), "wrong.frag": create_fragment_shader("nothing")}
    )
    project.write(
        {f"{name}.frag": create_fragment_shader() for name in ("a", "crash", "z")}
    ).configure("""
        plugins = ["mine.py"]
        override = [{ files = ["crash.frag"], passes.mine.enabled = true }]
    """)
    result = project.build("--cluster", cluster.address, status=1)
    assert result.written == ["generic/a.frag.spv", "generic/z.frag.spv"]
    assert {diagnostic["file"] for diagnostic in result.diagnostics} == {"crash.frag", "wrong.frag"}
    assert "the pass 'mine' crashed" in result.stderr
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_the_shared_cache_serves_a_cluster_build(cluster, project, tmp_path):
    project.write({"a.frag": create_fragment_shader()})
    project.env["GPUBUILD_REMOTE_CACHE"] = str(tmp_path / "remote")
    assert project.build("--cluster", cluster.address).compiled == 1
    shutil.rmtree(project.out)
    result = project.build("--cluster", cluster.address)
    assert (result.compiled, len(result.written)) == (0, 1)


@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_a_build_survives_a_worker_and_reports_a_lost_scheduler(project, tmp_path, lost):
    count_started = create_gated_pass(project)
    project.write({f"slow{n}.frag": create_fragment_shader(f"{n}.0") for n in range(12)})
    with ThreadPoolExecutor() as threads, run_dask_cluster(tmp_path / "dask") as dask:
        victim, _ = dask.add_workers({}, {})
        build = threads.submit(project.build, "--cluster", dask.address, status=None)
        wait_until(lambda: count_started() == 2, 90)  # each worker is running a task
        (victim if lost == "worker" else dask.scheduler).kill()
        project.write({".go": ""})
        result = build.result()
    if lost == "worker":
        assert (result.status, len(result.written), result.stderr) == (0, 12, "")
    else:
        assert result.status == 1 and "lost the scheduler" in result.stderr
        project.build()
    project.assert_clean()


def test_the_tasks_of_a_paused_worker_go_to_another(project, tmp_path):
    class PauseAfterSetup(distributed.WorkerPlugin):
        """Sets the status that Dask sets when a worker is low on memory."""

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if finish == "memory" and self.worker.address == paused_address:
                self.worker.loop.add_callback(setattr, self.worker, "status", Status.paused)

    project.write({f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(40)})
    with run_dask_cluster(tmp_path / "dask") as dask:
        dask.add_workers({"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"})
        with distributed.Client(dask.address) as client:
            (paused_address,) = client.nthreads()
            client.register_plugin(PauseAfterSetup())
        with ThreadPoolExecutor() as threads:
            project.env["GPUBUILD_CLUSTER_TIMEOUT"] = "90"
            build = threads.submit(project.build, "--cluster", dask.address)
            with distributed.Client(dask.address) as client:
                wait_until(lambda: not client.sync(client.scheduler.ncores_running), 90)
            dask.add_workers({})
            result = build.result()
    assert len(result.written) == 40 and "compiled locally" not in result.stderr
    assert result.stderr.count(f"{paused_address} is paused") == 1


def test_a_cluster_with_no_compatible_worker_is_an_error(project, tmp_path):
    project.write({"a.cl": f"#define VALUE 1\n{KERNEL}"})
    clang = tmp_path / "clang-15"
    clang.write_text(f'#!/bin/sh\nexec {shutil.which("clang-15")} "$@"\n')
    clang.chmod(0o755)
    (tmp_path / "sitecustomize.py").write_text("import gpubuild\ngpubuild.__version__ = '0.0'\n")
    with run_dask_cluster(tmp_path / "dask") as dask:

        def get_stderr(status, seconds=60):
            project.env["GPUBUILD_CLUSTER_TIMEOUT"] = str(seconds)
            return project.run("build", "--cluster", dask.address, status=status).stderr

        assert "has no workers" in get_stderr(1, seconds=2)
        dask.add_workers({"GPUBUILD_CLANG": str(clang)}, {"PYTHONPATH": str(tmp_path)})
        error = get_stderr(1).splitlines()[-1]
        assert "other code or tools for 'clang'" in error and "has gpubuild 0.0" in error
        dask.add_workers({})
        get_stderr(0)
    project.assert_clean()


@pytest.mark.parametrize("state", ["closed", "silent", "malformed"])
def test_an_unreachable_scheduler_is_an_error(project, state):
    project.write({"a.frag": create_fragment_shader()}).env["GPUBUILD_CLUSTER_TIMEOUT"] = "0.5"
    with serve_nothing() as port:
        address = (
            f"{HOST}:{ {'closed': find_free_ports()[0], 'silent': port, 'malformed': 'x'}[state] }"
        )
        (error,) = project.run("build", "--cluster", address, status=1).stderr.splitlines()
    assert f"cannot reach the scheduler at {address}" in error
