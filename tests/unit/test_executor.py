"""The scheduling of `LocalExecutor`, with fake worker processes and a fake clock."""

import os
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpubuild.executor import worker_handle
from gpubuild.executor.concurrency import ConcurrencyLimit
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.local import LocalExecutor
from gpubuild.executor.worker_handle import WorkerHandle
from gpubuild.system.timeouts import POLL_INTERVAL, Stopwatch


class FakeTask:
    timeout = 10

    def __init__(self, path):
        self.path, self.request = path, self


class FakeChild:
    """Stands in for `ChildProcess` and its `ProcessTree`."""

    def __init__(self, children, *arguments, environment, on_reply):
        self.process, self.on_reply = self, on_reply
        self.tasks, self.is_closed, self.is_interrupted = [], False, False
        children.append(self)

    def send(self, request):
        if request[0] != "configure":
            self.tasks.append(request[1])

    def finish_task(self):
        self.on_reply(("result", SimpleNamespace(task=self.tasks.pop(0))))

    def close(self, timeout=0):
        self.is_closed, self.tasks = True, []

    def was_interrupted(self):
        return self.is_interrupted

    def describe_exit(self):
        return "Aborted"

    def poll(self):
        return None

    kill = close_input = poll


class Fixture:
    def __init__(self, patch, max_workers):
        self.children, self.time = [], 0.0
        patch.setattr(worker_handle, "ChildProcess", partial(FakeChild, self.children))
        patch.setattr(worker_handle, "Stopwatch", lambda: Stopwatch(lambda: self.time))
        self.executor = LocalExecutor(partial(WorkerHandle, []), ConcurrencyLimit(max_workers))

    def submit(self, paths, **options):
        self.executor.submit(map(FakeTask, paths), **options)

    def get_assignments(self):
        self.executor.poll(0)
        return ["".join(t.path for t in c.tasks) for c in self.children if not c.is_closed]

    def advance(self, seconds):
        """Poll for `seconds` of fake time, and return the first completion."""
        for _ in range(round(seconds / POLL_INTERVAL)):
            self.time += POLL_INTERVAL
            if completion := self.executor.poll(0):
                return completion
        return None

    def drain(self):
        """Complete all tasks, and return their paths in the order of completion."""
        paths = []
        while any(self.get_assignments()):
            next(child for child in self.children if child.tasks).finish_task()
            if completion := self.executor.poll(0):
                assert completion[1].task is completion[0]
                paths.append(completion[0].path)
        return "".join(paths)


@pytest.fixture
def create_fixture(monkeypatch):
    return partial(Fixture, monkeypatch)


def test_workers_start_on_demand_and_take_tasks_from_opposite_ends(create_fixture):
    fixture = create_fixture(3)
    fixture.submit("a")
    assert fixture.get_assignments() == ["a"]
    assert fixture.drain() == "a"
    fixture.submit("bcdef")
    assert fixture.get_assignments() == ["b", "f", "e"]


def test_the_newest_urgent_batch_runs_first_and_a_background_batch_last(create_fixture):
    fixture = create_fixture(1)
    fixture.submit("ab")
    fixture.submit("z", is_urgent=False)
    fixture.submit("c")
    fixture.submit("d")
    assert fixture.drain() == "adcbz"


def test_an_edit_uses_the_reserved_worker_during_a_large_batch(create_fixture):
    fixture = create_fixture(1)
    fixture.executor.reserve_worker()
    fixture.submit("abcde")
    assert fixture.get_assignments()[0] == ""
    fixture.submit("x")
    assert fixture.get_assignments()[0] == "x" and len(fixture.children) == 2


@pytest.mark.parametrize(("seconds", "expected"), [(0.001, "bcd"), (0.2, "b")])
def test_only_a_worker_with_short_tasks_prefetches(create_fixture, seconds, expected):
    fixture = create_fixture(1)
    fixture.submit("abcdefghij")
    assert fixture.get_assignments() == ["a"]
    fixture.time += seconds
    fixture.children[0].finish_task()
    assert fixture.get_assignments() == [expected]


def test_a_crash_fails_only_the_running_task(create_fixture):
    fixture = create_fixture(1)
    fixture.submit("zabcdefgh")
    fixture.children[0].finish_task()
    assert fixture.get_assignments() == ["abc"]
    fixture.children[0].on_reply(None)
    task, failure = fixture.executor.poll(0)
    assert (task.path, failure.cause) == ("a", "crashed (Aborted)")
    assert fixture.drain() == "bcdefgh"


def test_a_task_whose_worker_is_killed_externally_is_retried_once(create_fixture):
    fixture = create_fixture(1)
    fixture.submit("a")
    outcomes = []
    for _ in range(2):
        assert fixture.get_assignments() == ["a"]
        fixture.children[-1].is_interrupted = True
        fixture.children[-1].on_reply(None)
        outcomes.append(fixture.executor.poll(0))
    assert outcomes[0] is None and isinstance(outcomes[1][1], WorkerFailure)


def test_each_phase_has_the_whole_timeout_and_suspension_does_not_count(create_fixture):
    fixture = create_fixture(1)
    fixture.submit("a")
    assert not fixture.advance(9)
    fixture.children[0].on_reply(("phase", SimpleNamespace(kind="optimizer")))
    fixture.time += 3600
    assert not fixture.advance(9)
    _, failure = fixture.advance(1)
    assert failure.phase.kind == "optimizer" and "took over 10 s" in failure.cause


def test_a_cancelled_task_that_hangs_loses_its_worker_silently(create_fixture):
    fixture = create_fixture(1)
    fixture.submit("ab")
    fixture.executor.cancel({"a"})
    assert not fixture.advance(6)
    assert fixture.children[0].is_closed and fixture.drain() == "b"


def test_a_warm_up_that_crashes_is_not_repeated(create_fixture):
    fixture = create_fixture(1)
    samples = {"glsl": FakeTask("a"), "hlsl": FakeTask("b")}
    fixture.executor.warm_up(samples)
    fixture.children[0].on_reply(None)
    assert fixture.executor.poll(0) is None
    for _ in range(2):
        fixture.executor.warm_up(samples)
    assert fixture.get_assignments() == ["b"] and fixture.drain() == ""


def test_each_request_has_its_own_job_count_and_jobserver(create_fixture, tmp_path):
    fixture = create_fixture(4)
    fixture.executor.start_workers(4)
    os.mkfifo(fifo := tmp_path / "fifo")
    with open(os.open(fifo, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as tokens:
        tokens.write(b"+")
        with fixture.executor.limit(3, f" -j9 --jobserver-auth=fifo:{fifo}"):
            fixture.submit("abcde")
            assert fixture.get_assignments() == ["a", "e", "", ""]
            tokens.write(b"--")
            assert fixture.get_assignments() == ["a", "e", "d", ""]
            fixture.drain()
        assert sorted(tokens.read(9)) == sorted(b"+--")
    fixture.submit("abcde")
    assert fixture.get_assignments() == ["a", "e", "d", "c"]


@pytest.mark.parametrize(
    ("make_flags", "expected"),
    [("", 8), (" -j2 --jobserver-auth=-2,-2", 2), ("-j99", 8), ("k -- X=-j1 -j1", 8)],
)
def test_the_parents_job_count_applies_without_a_jobserver(make_flags, expected):
    with closing(ConcurrencyLimit(8, make_flags)) as limit:
        assert limit.acquire(20) == expected


PATHS = st.lists(st.sampled_from("abcdefgh"), unique=True)
ACTIONS = st.sampled_from(["submit", "background", "cancel", "finish", "restart", "shrink"])


@settings(max_examples=150)
@given(st.integers(1, 3), st.booleans(), st.lists(st.tuples(ACTIONS, PATHS), max_size=15))
def test_each_task_completes_exactly_once_unless_cancelled(max_workers, has_reserved, steps):
    with pytest.MonkeyPatch.context() as patch:
        fixture, expected = Fixture(patch, max_workers), []
        if has_reserved:
            fixture.executor.reserve_worker()
        for action, paths in steps:
            if action in ("submit", "background"):
                fixture.submit(paths, is_urgent=action == "submit")
                expected += paths
            elif action == "cancel":
                fixture.executor.cancel(paths)
                expected = [path for path in expected if path not in paths]
            elif action != "finish":
                getattr(fixture.executor, action)()
            elif busy := [child for child in fixture.children if child.tasks]:
                busy[len(paths) % len(busy)].finish_task()
                if completion := fixture.executor.poll(0):
                    expected.remove(completion[0].path)
            assert len(fixture.get_assignments()) <= max_workers + has_reserved
        assert sorted(fixture.drain()) == sorted(expected)
