"""`BuildSession` and its scheduler, with an injected executor, clock and change source."""

import json
import shutil
from types import SimpleNamespace

import pytest

from gpubuild.cli import build_server
from gpubuild.config.invocation import Invocation
from gpubuild.engine.build_log import BuildLog
from gpubuild.engine.changes import ChangeSet, ChangeSource
from gpubuild.engine.scheduler import MAX_ATTEMPTS
from gpubuild.engine.session import BuildSession, SessionState

from support.fake_executor import FakeClock, FakeExecutor

A, B = "generic/a.frag.spv", "generic/b.frag.spv"


class FakeWatcher(ChangeSource):
    is_watching = True

    def __init__(self):
        self.saved, self.pending = set(), set()

    def take_changes(self):
        names, self.saved = frozenset(self.saved), set()
        return ChangeSet(names, has_events=bool(names))

    def is_save_pending(self, name, digest):
        return name in self.pending


class SessionDriver:
    def __init__(self, project, is_watching=True, **options):
        self.project, self.events = project, []
        self.executor, self.clock, self.watcher = FakeExecutor(), FakeClock(), FakeWatcher()
        root = str(project.root)
        invocation = Invocation(root, f"{root}/gpubuild.toml", None, (), None, (), "")
        changes = self.watcher if is_watching else None
        self.session = BuildSession(
            invocation._replace(**options),
            self.executor,
            [self.events.append],
            changes,
            clock=self.clock,
        )

    def save_files(self, files):
        self.project.write(files)
        self.watcher.saved.update(files)
        self.session.step()

    def finish_cycle(self):
        """Return the paths that were written, and the `idle` event."""
        self.executor.is_automatic = True
        for _ in range(100):
            if self.events and self.events[-1]["event"] == "idle":
                paths = [event["path"] for event in self.events if event["event"] == "output"]
                idle = self.events[-1]
                self.events.clear()
                return paths, idle
            self.session.step()
        pytest.fail(f"the build cycle did not end: {self.session.state}")

    def get_messages(self):
        return [event["message"] for event in self.session.get_diagnostics()]


@pytest.fixture
def project(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE_DIR", str(project.cache))
    return project.write({"a.frag": '#include "v.h"\n', "b.frag": '#include "v.h"\nb', "v.h": "1"})


@pytest.fixture
def driver(project):
    driver = SessionDriver(project)
    assert driver.session.state is SessionState.STARTING
    assert driver.finish_cycle()[0] == [A, B]
    driver.executor.is_automatic = False
    return driver


def test_saved_source_runs_before_the_other_dependents(driver):
    driver.save_files({"v.h": "2", "b.frag": '#include "v.h"\nnew'})
    assert driver.session.state is SessionState.BUILDING
    assert driver.finish_cycle()[0] == [B, A]
    assert driver.session.state is SessionState.IDLE


def test_newer_save_cancels_the_obsolete_task(driver):
    driver.save_files({"a.frag": "old"})
    driver.save_files({"a.frag": "new"})
    paths, idle = driver.finish_cycle()
    assert (paths, idle["compiled"], driver.project.read_output("a.frag")) == ([A], 1, b"new()")


def test_result_of_a_changed_input_is_never_published(driver):
    driver.save_files({"a.frag": "old"})
    driver.executor.run_next_task()
    driver.project.write({"a.frag": "new"})  # with no event
    assert driver.finish_cycle()[0] == [A]
    assert driver.project.read_output("a.frag") == b"new()"


def test_input_that_keeps_changing_fails_its_job(driver):
    driver.save_files({"a.frag": "0"})
    for attempt in range(MAX_ATTEMPTS):
        driver.executor.run_next_task()
        driver.project.write({"a.frag": f"attempt {attempt}"})
        driver.session.step()
    assert driver.finish_cycle()[1]["failed"] == 1
    assert driver.get_messages() == ["a.frag keeps changing"]


def test_cycle_waits_for_a_pending_save(driver):
    driver.watcher.pending.add("a.frag")
    driver.save_files({"a.frag": "partial"})
    driver.executor.run_next_task()
    driver.session.step()
    assert driver.session.state is SessionState.AWAITING_SAVE
    driver.watcher.pending.clear()
    driver.save_files({"a.frag": "complete"})
    assert driver.finish_cycle()[0] == [A]


@pytest.mark.parametrize("directory", ["build", "build/shaders/generic"])
def test_outputs_deleted_during_a_cycle_are_restored_before_idle(driver, directory):
    driver.save_files({"a.frag": "new"})
    shutil.rmtree(driver.project.root / directory)
    paths, idle = driver.finish_cycle()
    assert (paths, idle["ok"]) == ([A, B], True)
    assert set(driver.project.read_outputs()) == {*driver.project.read_manifest(), "manifest.json"}


def test_output_altered_in_place_is_repaired_at_the_next_save(driver):
    (driver.project.out / B).write_text("altered")
    driver.save_files({"a.frag": "new"})
    assert driver.finish_cycle()[0] == [A, B]


def test_prioritized_job_runs_first_and_alone(project):
    driver = SessionDriver(project.configure("shaders = [{ permutations.N = [1, 2, 3] }]"))
    path = driver.finish_cycle()[0][4]
    driver.executor.is_automatic = False
    driver.save_files({"v.h": "2"})
    driver.session.prioritize([path])  # in the middle of the cycle
    driver.session.step()
    assert not driver.session.are_outputs_current(frozenset([path]))
    assert driver.finish_cycle()[0][0] == path
    driver.executor.is_automatic = False
    driver.save_files({"v.h": "3"})
    assert [task.jobs[0].id for task in driver.executor.queue] == [path]
    driver.executor.run_next_task()
    driver.session.step()
    assert driver.session.are_outputs_current(frozenset([path])) and len(driver.executor.queue) == 5


def test_periodic_scan_finds_a_change_that_raised_no_event(driver):
    driver.project.write({"v.h": "2"})
    driver.session.step()
    assert not driver.events
    driver.clock.now += 3
    assert driver.finish_cycle()[0] == [A, B]


def test_missing_root_suspends_the_session(driver, tmp_path):
    driver.project.root.rename(tmp_path / "moved")
    driver.watcher.saved.add("a.frag")
    assert not driver.finish_cycle()[1]["ok"]
    assert driver.session.state is SessionState.ROOT_MISSING and not driver.project.root.exists()
    (tmp_path / "moved").rename(driver.project.root)
    driver.save_files({"a.frag": "new"})
    assert driver.finish_cycle()[0] == [A]


def test_session_without_a_watcher_builds_only_on_request(project):
    driver = SessionDriver(project, is_watching=False)
    for expected in [A, B], [A]:
        driver.clock.now += 100
        driver.session.step()
        assert not driver.events
        assert driver.session.build() == 0
        assert driver.finish_cycle()[0] == expected
        project.write({"a.frag": "new"})


def test_request_finds_a_change_that_another_job_observed_first(project):
    driver = SessionDriver(project, is_watching=False)
    driver.session.build()
    project.write({"a.frag": '#include "v.h"\nnew'})
    driver.session.request_build(lambda: None)
    driver.session.step()
    project.write({"v.h": "2"})  # after the scan, so only the job of a.frag reads it
    driver.events.clear()
    driver.finish_cycle()
    driver.session.build()
    assert b"2" in project.read_output("b.frag")


def test_session_without_a_watcher_reports_only_its_own_writes(project):
    driver = SessionDriver(project, is_watching=False)
    driver.session.build()
    SessionDriver(project.write({"a.frag": "new"}), is_watching=False).session.build()
    driver.events.clear()
    driver.session.build()
    assert driver.finish_cycle()[0] == []


def test_fail_fast_marks_the_cancelled_outputs_stale(project):
    driver = SessionDriver(project, is_watching=False)
    driver.session.build()
    driver.session.fails_fast = True
    project.write({"a.frag": "#error", "b.frag": "new"})
    assert driver.session.build() == 1
    assert driver.executor.compiled == [A, B, A] and project.read_manifest()[B]["stale"]
    driver.session.fails_fast = False
    driver.session.build()
    assert (project.read_output("b.frag"), "stale" in project.read_manifest()[B]) == (
        b"new()",
        False,
    )


def test_narrowed_run_marks_outdated_outputs_and_unlists_missing_ones(project):
    SessionDriver(project.write({"c.frag": "c", "d.frag": "d"}), False).session.build()
    project.write({"v.h": "2"})
    (project.out / "generic/d.frag.spv").unlink()
    SessionDriver(project, False, files=("a.frag",)).session.build()
    staleness = {entry["source"]: "stale" in entry for entry in project.read_manifest().values()}
    assert staleness == {"a.frag": False, "b.frag": True, "c.frag": False}


def test_source_that_loses_its_entry_point_keeps_its_output(driver):
    path = "generic/c.glsl.spv"
    driver.save_files({"c.glsl": "#pragma shader_stage(fragment)\nvoid main() {}"})
    assert driver.finish_cycle()[0] == [path]
    driver.save_files({"c.glsl": "// a typing error"})
    assert driver.finish_cycle()[1]["failed"] == 1
    assert driver.project.read_manifest()[path]["stale"] and path in driver.get_messages()[0]
    (driver.project.out / path).unlink()
    assert driver.session.build() == 0 and path not in driver.project.read_manifest()


def test_lost_manifest_is_recovered_from_the_build_log(project):
    SessionDriver(project, False).session.build()
    (project.out / "manifest.json").write_text("damaged")
    (project.root / "b.frag").unlink()
    assert SessionDriver(project.write({"v.h": "2"}), False).session.build() == 0
    assert set(project.read_outputs()) == {A, "manifest.json"}
    assert json.loads((project.out / "manifest.json").read_text())["version"] == 1


def test_build_log_ignores_a_truncated_frame(project):
    driver = SessionDriver(project, False)
    for text in "first", "second":
        project.write({"a.frag": text})
        driver.session.build()
    build_log = BuildLog(str(project.root), str(project.out))
    assert build_log.load()[A].reason == "a.frag changed"
    (path,) = project.cache.glob("*/*.log")
    path.write_bytes(path.read_bytes()[:-1])
    records = build_log.load()
    assert (len(records), records[A].reason) == (2, "it has not been built here before")


def test_build_server_exits_after_the_idle_timeout(project):
    driver = SessionDriver(project, False)
    address_files = SimpleNamespace(default_path="", is_current=lambda path: True)
    driver.session.build()
    driver.clock.now += 14 * 60
    build_server.exit_if_unused(driver.session, address_files)
    driver.clock.now += 2 * 60
    with pytest.raises(SystemExit):
        build_server.exit_if_unused(driver.session, address_files)
