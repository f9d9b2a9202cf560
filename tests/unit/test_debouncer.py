"""Debouncing, with an injected clock."""

import math

import pytest

from gpubuild.watch import debouncer as limits
from gpubuild.watch.debouncer import Debouncer

from support.fake_executor import FakeClock


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def debouncer(clock):
    return Debouncer(lambda: None, clock)


def test_closed_file_is_complete_at_once(debouncer):
    debouncer.report_writing("a", 3)
    assert debouncer.take_completed() == ([], 3) and debouncer.is_pending("a")
    debouncer.report_saved("a")
    assert debouncer.take_completed() == (["a"], math.inf) and not debouncer.is_pending("a")


def test_each_write_restarts_the_interval(debouncer, clock):
    for _ in range(3):
        debouncer.report_writing("a", 3)
        clock.now += 2
        assert debouncer.take_completed() == ([], 1)
    clock.now += 1
    assert debouncer.take_completed()[0] == ["a"]


def test_consumer_is_woken_only_when_a_deadline_moves_earlier(clock):
    wakes = []
    debouncer = Debouncer(lambda: wakes.append(clock.now), clock)
    for interval in 3, 3, 3, 0:
        debouncer.report_writing("a", interval)
        clock.now += 1
    assert wakes == [1000, 1003]


def test_recheck_does_not_shorten_a_pending_save_or_deletion(debouncer):
    debouncer.report_writing("a", 3)
    debouncer.report_deleted("b")
    for path in "abc":
        debouncer.request_recheck(path)
    assert debouncer.take_completed()[0] == ["c"]


def test_file_that_is_recreated_is_one_save(debouncer):
    debouncer.report_deleted("a")
    assert debouncer.is_pending("a") and debouncer.is_pending("a/b", ancestors=["a"])
    debouncer.report_saved("a")
    assert debouncer.take_completed()[0] == ["a"] and not debouncer.has_pending_deletions()


@pytest.mark.parametrize(
    ("count", "interval"),
    [(2, limits.DELETION_INTERVAL), (limits.MASS_DELETION_COUNT, limits.MASS_DELETION_INTERVAL)],
)
def test_deletions_complete_together(debouncer, clock, count, interval):
    for index in range(count):
        clock.now += 0.125
        debouncer.report_deleted(str(index))
    assert debouncer.take_completed() == ([], interval)
    clock.now += interval
    assert len(debouncer.take_completed()[0]) == count


def test_continuous_deletions_have_a_maximum_delay(debouncer, clock):
    start_time = clock.now
    while not debouncer.take_completed()[0]:
        debouncer.report_deleted(str(clock.now))
        clock.now += 0.125
    assert clock.now - start_time == limits.MAX_DELETION_DELAY


def test_untracked_and_confirmed_deletions_do_not_wait(debouncer):
    debouncer.is_tracked = lambda path: path == "a"
    debouncer.report_deleted("a")
    debouncer.report_deleted("a.tmp")
    assert debouncer.take_completed()[0] == ["a.tmp"]
    debouncer.confirm_deletions()
    assert debouncer.take_completed()[0] == ["a"]
