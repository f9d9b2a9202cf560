"""Child processes, locks and path names."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from gpubuild.system import locks
from gpubuild.system.child_process import ChildExitedError, ChildProcess
from gpubuild.system.files import get_on_disk_path
from gpubuild.system.process import ProcessTree

from support.harness import list_processes, wait_until

CHILD = """
import os, re, subprocess
from gpubuild.system.child_process import ParentChannel

def main():
    channel = ParentChannel()
    for request in channel:
        print("a plugin's output")
        if request == "abort":
            os.abort()
        if request != "hang":
            channel.send(request * 2)
            continue
        channel.send([os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
        re.match("(a*)*b", "a" * 99)  # holds the GIL
"""


@pytest.fixture(autouse=True)
def child_module(tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text(CHILD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def wait_for_exit(process_ids):
    wait_until(lambda: not list_processes().keys() & process_ids)


def test_a_child_replies_and_its_crash_is_named():
    with closing(ChildProcess("child")) as child:
        child.send(b"x" * 200_000)
        assert child.receive() == b"x" * 400_000
        child.send("abort")
        for _ in range(2):
            with pytest.raises(ChildExitedError, match="Aborted"):
                child.receive()
            child.send("ignored")


def test_a_child_that_times_out_is_killed_with_its_descendants():
    with closing(ChildProcess("child")) as child:
        child.send("hang")
        process_ids = child.receive()
        with pytest.raises(TimeoutError):
            child.receive(0.05)
        assert not child.process.was_interrupted()
        child.process.send_signal(signal.SIGSTOP)
        wait_until(child.process.was_interrupted)
    wait_for_exit(process_ids)


def test_an_unresponsive_child_and_its_descendants_die_with_a_killed_parent():
    parent = """
import os
from gpubuild.system.child_process import ChildProcess
child = ChildProcess("child", discard_stderr=True)
child.send("hang")
print(*child.receive(), flush=True)
os.kill(os.getpid(), 9)
"""
    output = subprocess.run([sys.executable, "-c", parent], stdout=subprocess.PIPE).stdout
    process_ids = set(map(int, output.split()))
    assert len(process_ids) == 2
    wait_for_exit(process_ids)


def test_only_a_detached_tree_keeps_its_background_processes():
    process_ids = []
    for release in ProcessTree.detach, ProcessTree.close:
        with ProcessTree("sleep 600 >&- & echo $!", shell=True, stdout=subprocess.PIPE) as tree:
            process_ids.append(int(tree.stdout.read()))
        release(tree)
    wait_for_exit(process_ids[1:])
    assert process_ids[0] in list_processes()
    os.kill(process_ids[0], signal.SIGKILL)


@pytest.mark.parametrize("uses_lock_file", [False, True])
def test_a_lock_excludes_others_and_reports_a_long_wait(tmp_path, monkeypatch, uses_lock_file):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(locks, "SLOW_WAIT", 0.01)
    if uses_lock_file:
        monkeypatch.setattr(locks, "_try_flock", refuse)
    paths, events = (str(tmp_path / "out"), str(tmp_path / "state/lock")), []

    def contend():
        with locks.lock_directory(*paths, lambda: events.append("waiting")):
            events.append("locked")

    with locks.lock_directory(*paths):
        (thread := threading.Thread(target=contend)).start()
        wait_until(lambda: events)
        events.append("unlocking")
    thread.join()
    assert events == ["waiting", "unlocking", "locked"]


def test_the_on_disk_path_has_the_stored_letter_case(tmp_path, monkeypatch):
    for name in "lib/Common.h", "lib/common.H":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        assert get_on_disk_path(str(tmp_path / name)) == str(tmp_path / name)
    assert get_on_disk_path(f"{tmp_path}/LIB/COMMON.H") == f"{tmp_path}/LIB/COMMON.H"

    (tmp_path / "lib/common.H").unlink()
    stored = {str(path).lower(): path for path in tmp_path.rglob("*")}
    lstat = os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: lstat(stored.get(path.lower(), path)))
    assert get_on_disk_path(f"{tmp_path}/LIB/common.h") == f"{tmp_path}/lib/Common.h"
    assert get_on_disk_path(f"{tmp_path}/LIB/new/x.h") == f"{tmp_path}/lib/new/x.h"
