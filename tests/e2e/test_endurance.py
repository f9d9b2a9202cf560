"""Long runs, kills and a failing disk.

`GPUBUILD_LONG=1 pytest -s tests/e2e/test_endurance.py` makes 10,000 edits and 200 kills.
"""

import contextlib
import hashlib
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from support import save_strategies
from support.harness import (
    GPUBUILD,
    create_fragment_shader,
    create_gated_pass,
    enforce_permissions,
    list_children,
    list_processes,
    wait_for_outputs,
    wait_until,
)

EDITS, KILLS = (10_000, 200) if os.environ.get("GPUBUILD_LONG") else (700, 6)
A = "generic/a.frag.spv"


def create_shader(number):
    return create_fragment_shader(f"V + float(P + D) + {number}.0", '#include "v.h"')


def create_configuration(number):
    return f'include = ["../lib"]\ndefines.D = {number}\nshaders = [{{ permutations.P = [0, 1] }}]'


def populate_project(project, count):
    project.write({f"{n % 4}/{n}.frag": create_shader(n) for n in range(count)})
    return project.write({"../lib/v.h": "#define V 1.0\n"}).configure(create_configuration(0))


def make_random_edit(project, rng, number, outside):
    """No name is used twice, so any state that is kept for each name shows as a leak."""
    shaders = sorted(p for p in project.root.glob("*/*.frag"))
    path, save, choice = rng.choice(shaders), rng.choice(save_strategies.QUICK), rng.random()
    if choice < 0.80:
        save(path, create_shader(number) if choice < 0.75 else "#version 450\nwrong", outside)
    elif choice < 0.90:
        path.rename(rng.choice(shaders).with_name(f"{number}.frag"))
    elif choice < 0.94:
        path.parent.rename(project.root / f"directory {number}")
    elif choice < 0.97:
        header = path.with_name("v.h")
        header.unlink() if header.exists() else header.write_text(f"#define V {number}.0\n")
    elif choice < 0.99:
        save(project.root / "../lib/v.h", f"#define V {number}.0\n", outside)
    else:
        save(project.root / "gpubuild.toml", create_configuration(number), outside)


def measure_usage(pid):
    """Return the resident megabytes and the open file count of a process and its workers."""
    processes = [Path(f"/proc/{member}") for member in (pid, *list_children(pid))]
    pages = sum(int((member / "statm").read_text().split()[1]) for member in processes)
    files = sum(len(list((member / "fd").iterdir())) for member in processes)
    return pages * resource.getpagesize() / 2**20, files


@contextlib.contextmanager
def read_outputs_continuously(project):
    """Yield a set that collects the digest of every output that an engine could have loaded."""
    seen, done = set(), threading.Event()

    def read_outputs():
        while not done.wait(0.005):
            with contextlib.suppress(OSError):
                for path in project.out.rglob("*.spv"):
                    seen.add(hashlib.sha256(path.read_bytes()).hexdigest())

    reader = threading.Thread(target=read_outputs)
    reader.start()
    try:
        yield seen
    finally:
        done.set()
        reader.join()


def test_soak(project, tmp_path):
    rng, outside = random.Random(6), tmp_path / "far/away"
    outside.mkdir(parents=True)
    with (
        populate_project(project, 24).watch("-j1") as watch,
        read_outputs_continuously(project) as loaded,
    ):
        usages = []
        for first, last in (100, 600), (600, 100 + EDITS):
            for number in range(first, last):
                make_random_edit(project, rng, number, outside)
                time.sleep(rng.choice([0, 0.002, 0.015]))
            for path in project.root.glob("*/*.frag"):
                if "wrong" in path.read_text():
                    path.write_text(create_shader(0))
            wait_for_outputs(project, project.create_clean_build().read_outputs())
            usages.append(measure_usage(watch.process.pid))
        published = {event.get("sha256") for event in watch.first.events + watch.drain_events(0.1)}
    (early_memory, early_files), (memory, files) = usages
    print(f"\n{early_memory:.0f} MB, {early_files} files; at the end {memory:.0f} MB, {files}")
    assert memory < 1.2 * early_memory
    assert files <= early_files
    assert loaded and loaded <= published


def assert_no_orphans(workers):
    wait_until(lambda: not any(session in workers for _, session in list_processes().values()), 10)


def test_kills_at_random_moments(project):
    rng, versions = random.Random(6), []
    for number in range(2):
        populate_project(project, 30).configure(create_configuration(number))
        versions.append(project.create_clean_build().read_outputs())
    project.build()
    for number in range(KILLS):
        project.configure(create_configuration(number % 2))
        if rng.random() < 0.5:
            for path in project.cache.glob("cache*"):
                path.unlink()
        command = [GPUBUILD, rng.choice(["build", "watch"]), "--json"]
        options = {"cwd": project.root, "env": project.env, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **options) as process:
            if rng.random() < 0.7:  # most kills occur between writes, however slow the machine is
                for _ in range(rng.randrange(1, 61)):
                    process.stdout.readline()
                time.sleep(rng.random() / 500)
            else:
                time.sleep(rng.random())
            workers = list_children(process.pid)
            process.kill()
        assert_no_orphans(workers)
        for path, data in project.read_outputs().items():
            if path.endswith(".spv"):
                assert data in (versions[0][path], versions[1][path])
        project.read_manifest()
        project.build()
        assert project.read_outputs() == versions[number % 2]


@pytest.mark.parametrize("command", ["build", "watch"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_blocked_worker_exits_with_the_main_process(project, command, signal_number):
    count_started = create_gated_pass(project)
    project.write({"slow.frag": create_fragment_shader()})
    with subprocess.Popen([GPUBUILD, command], cwd=project.root, env=project.env) as process:
        wait_until(count_started)
        workers = list_children(process.pid)
        process.send_signal(signal_number)
        assert process.wait(10) in (0, 130, -signal.SIGKILL)
    assert workers
    assert_no_orphans(workers)


def test_a_full_disk(project):
    project.write({"a.frag": create_fragment_shader(), "b.frag": create_fragment_shader()})
    with project.watch() as watch:
        before, unlimited = project.read_outputs(), resource.RLIM_INFINITY
        for pid in watch.process.pid, *list_children(watch.process.pid):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (100, unlimited))
        project.write({"a.frag": create_fragment_shader("2.0")})
        result = watch.read_cycle()
        assert not result.idle["ok"]
        assert result.diagnostics[0]["message"].startswith(f"cannot write {A}")
        assert project.read_outputs() == before
        resource.prlimit(watch.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        project.write({"b.frag": create_fragment_shader("3.0")})
        result = watch.read_cycle()
        assert (result.idle["ok"], len(result.written)) == (True, 2)
    project.assert_clean()


def test_read_only_output_directory(project):
    project.write({"a.frag": create_fragment_shader(), "b.frag": create_fragment_shader()})
    with project.watch(preexec_fn=enforce_permissions) as watch:
        before, directories = project.read_outputs(), [project.out, project.out / "generic"]
        for directory in directories:
            directory.chmod(0o555)
        project.write({"a.frag": create_fragment_shader("2.0")})
        assert "Permission denied" in watch.read_cycle().diagnostics[0]["message"]
        (project.root / "b.frag").unlink()
        assert "Permission denied" in project.build(status=1).stderr
        assert project.read_outputs() == before
        for directory in directories:
            directory.chmod(0o755)
        result = project.build()
        assert (result.written, result.removed) == ([A], ["generic/b.frag.spv"])
    project.assert_clean()


def test_a_cache_that_is_damaged_or_deleted_under_a_watch(project):
    def corrupt_cache():
        for path in project.cache.glob("cache*"):
            with path.open("r+b") as file:
                file.write(b"junk" * (path.stat().st_size // 4))

    def truncate_cache():
        for path in project.cache.glob("cache*"):
            path.write_bytes(b"")

    with project.write({"a.frag": create_fragment_shader()}).watch() as watch:
        for number, damage_cache in enumerate(
            [truncate_cache, corrupt_cache, lambda: shutil.rmtree(project.cache, True)]
        ):
            damage_cache()
            project.write({"a.frag": create_fragment_shader(f"{number}.5")})
            assert watch.read_cycle().written == [A]
        wait_until(project.list_address_files)
    project.assert_clean()


def test_builds_with_separate_caches_are_serialized(project, tmp_path):
    populate_project(project, 20)
    builds = [
        subprocess.Popen(
            [GPUBUILD, "build", project.root],
            env=project.env | {"GPUBUILD_CACHE_DIR": str(tmp_path / f"cache {number}")},
            stdout=subprocess.PIPE,
        )
        for number in range(2)
    ]
    assert sum(build.communicate()[0].count(b"wrote") for build in builds) == 40
    project.assert_clean()
