import json
import shutil
import subprocess
import sys
import threading
import time

import pytest

from support.harness import Project, create_fragment_shader, wait_until
from support.mixed import TASK_COUNT, create_mixed_project
from support.servers import (
    HOST,
    create_s3_environment,
    find_free_ports,
    serve_http,
    serve_nothing,
    serve_s3,
)

LONG_TIMEOUT = {"GPUBUILD_REMOTE_CACHE_TIMEOUT": "60"}
FILES = {"a.frag": create_fragment_shader("A", '#include "a.glsl"'), "a.glsl": "#define A 1.0\n"}
FILES |= {f"{name}.frag": create_fragment_shader(f"{n}.0") for n, name in enumerate("bcde", 2)}


@pytest.fixture
def remote(tmp_path):
    return tmp_path / "remote"


@pytest.fixture
def checkout(tmp_path, remote):
    """Return a function that creates a checkout at a new path, with an empty local cache."""
    checkouts = []

    def create_checkout(url=remote, **env):
        directory = tmp_path / f"checkout {len(checkouts)}"
        checkouts.append(Project(directory / "project", directory / "cache").write(FILES))
        checkouts[-1].env |= {"GPUBUILD_REMOTE_CACHE": str(url)} | LONG_TIMEOUT | env
        return checkouts[-1]

    return create_checkout


def list_entries(remote):
    return sorted(path for path in remote.rglob("*") if path.is_file())


def test_a_second_checkout_compiles_nothing_through_s3(tmp_path):
    with serve_s3(tmp_path) as port:

        def build(name, key="writer"):
            project = create_mixed_project(tmp_path / name)
            project.env |= create_s3_environment(port, key) | LONG_TIMEOUT
            project.env["GPUBUILD_REMOTE_CACHE"] = "s3://shaders/team"
            return project, project.build()

        first, cold = build("first")
        second, warm = build("some/where else")
        assert (cold.compiled, warm.compiled, warm.stderr) == (TASK_COUNT, 0, "")
        assert second.read_outputs() == first.read_outputs()

        damage = "import s3fs; s = s3fs.S3FileSystem(); s.pipe(s.find('shaders/team')[0], b'')"
        subprocess.run([sys.executable, "-c", damage], env=first.env, check=True)
        third, repaired = build("third", key="reader")
        assert repaired.compiled == 1
        assert third.read_outputs() == first.read_outputs()
        assert repaired.stderr.count("warning") == repaired.stderr.count("cannot be written") == 1


def test_damaged_and_swapped_entries_are_rebuilt_and_replaced(checkout, remote):
    first = checkout(remote.as_uri())
    first.build()
    flipped, truncated, swapped, pickled, good = list_entries(remote)
    flipped.write_bytes(flipped.read_bytes().replace(b"main", b"nain"))
    truncated.write_bytes(truncated.read_bytes()[:-1])
    shutil.copy(good, swapped)
    pickled.write_bytes(b"\x80\x04N.")
    second = checkout()
    assert second.build().compiled == 4
    assert second.read_outputs() == first.read_outputs()
    assert checkout().build().compiled == 0


def test_each_version_of_a_header_has_its_own_result(checkout):
    versions = [{}, {"a.glsl": "#define A 9.0\n"}]
    built = [checkout().write(version) for version in versions]
    assert [project.build().compiled for project in built] == [5, 1]
    assert built[0].read_output("a.frag") != built[1].read_output("a.frag")
    for version, previous in zip(versions, built, strict=True):
        again = checkout().write(version)
        assert again.build().compiled == 0
        assert again.read_outputs() == previous.read_outputs()


def test_targets_are_shared_one_by_one_with_their_warnings(checkout):
    def build(*options):
        project = checkout().configure('targets = ["xe2", "gen9"]')
        project.write({"b.frag": create_fragment_shader(head="#extension GL_no_such : enable")})
        return project.build(*options)

    assert build("--target", "xe2").compiled == 5
    cold = build("--target", "gen9")
    warm = build()
    assert (cold.compiled, warm.compiled, len(warm.written)) == (5, 0, 10)
    assert warm.diagnostics == cold.diagnostics != []


def test_read_only_writes_nothing_and_a_hit_is_one_request(checkout, remote):
    checkout(GPUBUILD_REMOTE_CACHE_READONLY="1").build()
    assert not remote.exists()
    checkout().build()
    with serve_http(remote) as (url, requests):
        result = checkout(url).write({"e.frag": create_fragment_shader("0.25")}).build()
    assert (result.compiled, result.stderr) == (1, "")
    assert [line[:4] for line in requests if line] == [b"GET "] * 5


def test_an_http_cache_is_read_through_http_proxy(checkout, remote):
    origin = f"http://{HOST}:{find_free_ports()[0]}"
    with serve_http(remote) as (proxy_url, requests):
        result = checkout(origin, http_proxy=proxy_url, no_proxy="", NO_PROXY="").build()
    assert result.stderr == ""
    assert sum(line.startswith(f"GET {origin}/".encode()) for line in requests) == 5


@pytest.mark.parametrize("state", ["closed", "silent"])
def test_a_dead_cache_costs_one_warning_which_has_no_secret(checkout, state):
    with serve_nothing() as port:
        port = port if state == "silent" else find_free_ports()[0]
        url = f"http://someone:hunter2@{HOST}:{port}/cache"
        project = checkout(url, GPUBUILD_REMOTE_CACHE_TIMEOUT="0.3")
        result = project.build("-j3")
        message = result.stderr + json.dumps(result.events) + project.run("doctor").stdout
    assert (result.compiled, len(result.written), result.stderr.count("warning")) == (5, 5, 1)
    assert f"http://{HOST}:{port}/cache" in result.stderr
    assert "hunter2" not in message and "someone" not in message
    assert project.build().stderr == ""


def test_a_slow_cache_is_abandoned_although_no_single_request_times_out(checkout, remote):
    lock = threading.Lock()

    def delay_request():
        with lock:
            time.sleep(0.1)

    with serve_http(remote, delay_request) as (url, requests):
        project = checkout(url, GPUBUILD_REMOTE_CACHE_TIMEOUT="0.5")
        result = project.write({f"{n}.frag": create_fragment_shader() for n in range(200)}).build()
    assert result.stderr.count("too slow") == 1
    assert len(result.written) == 205 > len(requests)


def test_watch_looks_up_its_first_build_cycle_and_never_a_save(checkout, remote):
    checkout().build()
    with serve_http(remote) as (url, requests), (project := checkout(url)).watch() as watch:
        assert watch.first.compiled == 0
        requests.clear()
        project.write({"a.glsl": "#define A 4.0\n"})
        assert watch.read_cycle().compiled == 1
        assert not any(requests)


def test_watch_stores_what_it_builds(checkout, remote):
    with (project := checkout()).watch():
        wait_until(lambda: len(list_entries(remote)) == 5)
        project.write({"b.frag": create_fragment_shader("0.125")})
        wait_until(lambda: len(list_entries(remote)) == 6)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("", "nope://key:hunter2@host", "'nope://host' has an unknown scheme"),
        ("_READONLY", "perhaps", "not 0 or 1"),
        ("_TIMEOUT", "nan", "a number of seconds"),
    ],
)
def test_wrong_settings_are_named(checkout, name, value, message):
    project = checkout(**{"GPUBUILD_REMOTE_CACHE" + name: value})
    assert message in project.run("build", status=2).stderr


def test_a_missing_extra_is_named_and_needed_only_with_a_url(checkout, tmp_path):
    import_blocker = "import sys\nsys.modules.update(fsspec=None, distributed=None)\n"
    (tmp_path / "sitecustomize.py").write_text(import_blocker)
    project = checkout(PYTHONPATH=str(tmp_path))
    assert "gpubuild[shared-cache]" in project.run("build", status=2).stderr
    del project.env["GPUBUILD_REMOTE_CACHE"]
    assert "gpubuild[cluster]" in project.run("build", "--cluster", HOST, status=2).stderr
    assert project.build().compiled == 5
