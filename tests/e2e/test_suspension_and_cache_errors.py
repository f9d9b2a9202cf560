"""Builds that are suspended, or whose cache directory is unusable."""

import os
import signal
import subprocess
import time

import pytest

from support.harness import (
    GPUBUILD,
    create_fragment_shader,
    create_gated_pass,
    list_children,
    wait_until,
)


@pytest.mark.parametrize("scope", ["main process", "all processes"])
def test_a_suspension_longer_than_the_timeout_fails_no_shader(project, scope):
    count_started = create_gated_pass(project)
    project.configure("timeout = 3\n" + (project.root / "gpubuild.toml").read_text())
    project.write({"slow.frag": create_fragment_shader()})
    with subprocess.Popen([GPUBUILD, "build", project.root], env=project.env) as build:
        wait_until(count_started)
        process_ids = [build.pid, *(list_children(build.pid) if scope == "all processes" else ())]
        for process_id in process_ids:
            os.kill(process_id, signal.SIGSTOP)
        time.sleep(3.2)
        for process_id in process_ids:
            os.kill(process_id, signal.SIGCONT)
        time.sleep(0.3)  # lets the main process check its timeouts
        project.write({".go": ""})
    assert build.returncode == 0 and count_started() == 1


def test_an_unusable_cache_causes_one_warning(project):
    project.write({f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(8)})
    project.cache.write_text("a file, not a directory")
    result = project.build("-j3")
    assert len(result.written) == 8
    (warning,) = result.stderr.splitlines()
    assert f"{project.cache}" in warning and "GPUBUILD_CACHE_DIR" in warning
