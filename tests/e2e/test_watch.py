"""`gpubuild watch`."""

import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import save_strategies
from support.harness import (
    Project,
    create_fragment_shader,
    create_gated_pass,
    create_scaling_plugin,
    wait_for_outputs,
    wait_until,
)

A = "generic/s/a.frag.spv"
WITH_HEADER = create_fragment_shader("V", '#include "v.h"')


@pytest.fixture
def watch(project):
    project.write(
        {"s/a.frag": WITH_HEADER, "../lib/v.h": "#define V 1.0", "b.frag": create_fragment_shader()}
    )
    with project.configure('include = ["../lib"]').watch() as running:
        assert len(running.first.written) == 2
        yield running


# Every prefix of this header also compiles, but to a different output.
HEADER = "#define BASE {}.0\n#define V BASE\n"
FALLBACK = create_fragment_shader("V", '#include "v.h"\n#ifndef V\n#define V 0.0\n#endif')


@pytest.mark.parametrize("options", [[], ["--poll"]], ids=["events", "polling"])
def test_each_save_strategy_causes_one_cycle_with_the_complete_file(project, tmp_path, options):
    strategies = save_strategies.ALL if not options else save_strategies.ALL[1::2]
    outside = tmp_path / "far/away"
    outside.mkdir(parents=True)
    expected = Project(tmp_path / "expected", tmp_path / "expected cache")
    expected.write(
        {f"{n}.frag": create_fragment_shader(f"{n}.0") for n in range(2 * len(strategies))}
    ).build()
    project.write(
        {
            "s/a.frag": FALLBACK,
            "../lib/v.h": HEADER.format(99),
            "b.frag": create_fragment_shader("99.0"),
        }
    )
    with project.configure('include = ["../lib"]').watch(*options) as watch:
        for number, (save, is_header) in enumerate(itertools.product(strategies, [False, True])):
            if is_header:
                save(project.root / "../lib/v.h", HEADER.format(number), outside)
            else:
                save(project.root / "b.frag", create_fragment_shader(f"{number}.0"), outside)
            output, idle = watch.read_cycle().events
            assert (
                output["sha256"] == expected.read_manifest()[f"generic/{number}.frag.spv"]["sha256"]
            )
            assert (output["source"], idle["ok"]) == ("s/a.frag" if is_header else "b.frag", True)
        assert watch.drain_events() == []
    project.assert_clean()


def test_rapid_saves_never_publish_a_partial_file(project):
    project.write({"s/a.frag": FALLBACK, "s/v.h": ""}).build()
    partial_digest = project.read_manifest()[A]["sha256"]
    with project.write({"s/v.h": HEADER.format(1)}).watch() as watch:
        for number in range(2, 300):
            with (project.root / "s/v.h").open("w") as file:
                file.write(f"#define BASE {number}.0\n")
                file.flush()
                time.sleep(number % 5 / 1000)
                file.write("#define V BASE\n")
            time.sleep(number % 7 / 1000 * (number % 3 == 0))
        project.build()
        events = watch.drain_events(0.1)
    published = [event["sha256"] for event in events if event["event"] == "output"]
    assert published
    assert partial_digest not in published
    project.assert_clean()


def test_file_that_is_open_before_its_directory_is_watched(project, watch):
    project.write({"../far/new/a.frag": FALLBACK})
    with (project.root / "../far/new/v.h").open("w") as file:
        file.write("#define BASE 2.0\n")
        file.flush()
        (project.root / "../far/new").rename(project.root / "new")
        assert watch.drain_events() == []
        file.write("#define V BASE\n")
    assert watch.read_cycle().written == ["generic/new/a.frag.spv"]
    project.assert_clean()


def test_a_checkout_of_another_branch(project):
    def run_git(*arguments):
        command = ["git", "-c", "user.name=x", "-c", "user.email=x@example.org", *arguments]
        subprocess.run(command, cwd=project.root, check=True, capture_output=True)

    run_git("init", "-b", "one")
    project.write({".gitignore": "build", "s/a.frag": WITH_HEADER, "s/v.h": "#define V 1.0"})
    project.write({"old/b.frag": create_fragment_shader(), "x.frag": create_fragment_shader()})
    run_git("add", ".")
    run_git("commit", "-m", "one")
    run_git("checkout", "-b", "two")
    run_git("rm", "-r", "old", "s/v.h", "x.frag")
    project.write({"new/v.h": "#define V 2.0", "x.frag/c.frag": create_fragment_shader("3.0")})
    project.configure('include = ["new"]')
    run_git("add", ".")
    run_git("commit", "-m", "two")
    expected = {}
    for branch in "two", "one":
        run_git("checkout", branch)
        expected[branch] = project.create_clean_build().read_outputs()
    with project.watch():
        for branch in "two", "one", "two":
            run_git("checkout", branch)
            wait_for_outputs(project, expected[branch])


def test_root_is_deleted_and_restored(project, tmp_path):
    project.write({"s/a.frag": create_fragment_shader()}).configure('targets = ["xe2"]')
    with project.watch(cwd=project.root) as watch:
        shutil.copytree(project.root, tmp_path / "copy")
        shutil.rmtree(project.root)
        assert "directory was deleted" in watch.read_until(severity="error")[-1]["message"]
        assert not watch.read_cycle().idle["ok"]
        assert not project.root.exists()
        (tmp_path / "copy/s/a.frag").write_text(create_fragment_shader("2.0"))
        shutil.copytree(tmp_path / "copy", project.root)
        assert watch.read_cycle().written == ["xe2/s/a.frag.spv"]

        (tmp_path / "copy/s/a.frag").write_text(create_fragment_shader("3.0"))
        project.root.rename(tmp_path / "old")
        (tmp_path / "copy").rename(project.root)
        watch.read_until(event="output")
        project.write({"s/b.frag": create_fragment_shader("4.0")})
        watch.read_until(source="s/b.frag")
        watch.read_until(event="idle")
    project.assert_clean()


def test_lost_events(project, watch):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    watch.process.send_signal(signal.SIGSTOP)
    with (
        (project.root / "1.log").open("wb", 0) as one,
        (project.root / "2.log").open("wb", 0) as two,
    ):
        for _ in range(limit):
            one.write(b".")
            two.write(b".")
    (project.root / "s").rename(project.root / "t")
    project.write({"s/a.frag": create_fragment_shader("2.0")})
    watch.process.send_signal(signal.SIGCONT)
    assert watch.read_cycle().written == [A, "generic/t/a.frag.spv"]
    project.write({"s/a.frag": create_fragment_shader("3.0")})
    assert watch.read_cycle().written == [A]
    project.assert_clean()


NO_WATCHES = """
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
int inotify_add_watch(int queue, const char *path, unsigned mask) {
    static int remaining = 1;
    if (remaining-- > 0) return syscall(SYS_inotify_add_watch, queue, path, mask);
    errno = ENOSPC;
    return -1;
}
"""


def test_exhausted_watch_limit_warns_and_polls(project, tmp_path):
    library = tmp_path / "no_watches.so"
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(command, input=NO_WATCHES, text=True, check=True)
    project.env["LD_PRELOAD"] = str(library)
    with project.write({"s/a.frag": create_fragment_shader()}).watch() as watch:
        (warning,) = watch.first.diagnostics
        assert warning["message"].startswith(
            "polling for changes, since the system is out of watches"
        )
        project.write(
            {"s/a.frag": create_fragment_shader("2.0"), "new/b.frag": create_fragment_shader()}
        )
        wait_for_outputs(project, project.create_clean_build().read_outputs())
        shutil.rmtree(project.root / "new")
        watch.read_until(event="removed")


def test_headers_outside_and_shadowing(project, watch):
    for files in {"../lib/v.h": "#define V 2.0"}, {"s/v.h": "#define V 3.0"}:
        project.write(files)
        result = watch.read_cycle()
        assert (result.compiled, result.written) == (1, [A])
    (project.root / "s/v.h").unlink()
    assert watch.read_cycle().written == [A]
    project.assert_clean()


def test_error_persists_until_it_is_fixed(project, watch):
    project.write({"s/a.frag": create_fragment_shader("V", '#include "../../gen/new/v.h"')})
    assert watch.read_cycle().diagnostics[0]["line"] == 2
    project.write({"b.frag": create_fragment_shader("2.0")})
    assert watch.read_cycle().idle == {
        "event": "idle",
        "ok": False,
        "compiled": 1,
        "written": 1,
        "failed": 1,
    }
    assert project.read_manifest()[A]["stale"]
    project.write({"../gen/new/v.h": "#define V 5.0"})
    assert watch.read_cycle().idle["ok"]
    project.assert_clean()


def test_files_and_directories_are_created_moved_and_deleted(project, watch):
    project.write({"new/deep/c.frag": create_fragment_shader()})
    assert watch.read_cycle().written == ["generic/new/deep/c.frag.spv"]
    (project.root / "new").rename(project.root / "moved")
    result = watch.read_cycle()
    assert result.removed == ["generic/new/deep/c.frag.spv"]
    assert result.written == ["generic/moved/deep/c.frag.spv"]
    project.write({"moved/deep/c.frag": create_fragment_shader("2.0")})
    assert watch.read_cycle().written == ["generic/moved/deep/c.frag.spv"]
    (project.root / "b.frag").unlink()
    assert watch.read_cycle().removed == ["generic/b.frag.spv"]
    project.assert_clean()


def test_a_link_is_followed_and_retargeted(project, watch):
    project.write({"../one/v.h": "#define V 2.0", "../two/v.h": "#define V 3.0"})
    for target in "one", "two":
        os.symlink(f"../../{target}/v.h", project.root / "s/.new")
        os.replace(project.root / "s/.new", project.root / "s/v.h")
        assert watch.read_cycle().written == [A]
        project.write({f"../{target}/v.h": f"#define V {ord(target[0])}.0"})
        assert watch.read_cycle().written == [A]
    project.assert_clean()


def test_directory_link_is_retargeted(project, watch):
    project.write(
        {
            "../one/c.frag": create_fragment_shader("2.0"),
            "../two/d/c.frag": create_fragment_shader("3.0"),
        }
    )
    os.symlink("../one", project.root / "link")
    assert watch.read_cycle().written == ["generic/link/c.frag.spv"]
    os.unlink(project.root / "link")
    os.symlink("../two", project.root / "link")
    result = watch.read_cycle()
    assert (result.written, result.removed) == (
        ["generic/link/d/c.frag.spv"],
        ["generic/link/c.frag.spv"],
    )
    project.write({"../two/d/c.frag": create_fragment_shader("4.0")})
    assert watch.read_cycle().written == ["generic/link/d/c.frag.spv"]
    project.assert_clean()


def test_dangling_links_whose_targets_are_created(project):
    os.symlink("../one", project.root / "early")
    with project.watch() as watch:
        os.symlink("../two", project.root / "late")
        os.symlink("../c.frag", project.root / "c.frag")
        assert watch.read_cycle().idle["ok"] == project.create_clean_build().result.idle["ok"]
        for name in "../one/a.frag", "../two/b.frag", "../c.frag":
            project.write({name: create_fragment_shader()})
            assert len(watch.read_cycle().written) == 1
    project.assert_clean()


def test_move_that_keeps_the_output_path(project):
    project.write({"one/a.frag": create_fragment_shader()}).configure('output = "{name}.{ext}"')
    with project.watch() as watch:
        (project.root / "one").rename(project.root / "two")
        assert watch.read_cycle().idle["ok"]
    project.assert_clean()


def test_last_valid_configuration_stays_in_use(project, watch):
    for number, text in enumerate(["include = [", 'shaders = [{ files = ["none/*.frag"] }]']):
        project.configure(text)
        (error,) = watch.read_cycle().diagnostics
        assert error["file"] == "gpubuild.toml"
        project.write(
            {"../lib/v.h": f"#define V {number}.5", f"{number}/c.frag": create_fragment_shader()}
        )
        watch.read_until(source=f"{number}/c.frag")
        result = watch.read_cycle()
        assert (result.diagnostics, result.idle["ok"]) == ([error], False)
        assert project.build(status=2).diagnostics == [error]
    built = project.read_outputs()
    project.configure('include = ["../lib"]')
    assert watch.read_cycle().events == [
        {"event": "idle", "ok": True, "compiled": 0, "written": 0, "failed": 0}
    ]
    assert built == project.create_clean_build().read_outputs()


def test_partially_saved_configuration_is_not_used(project, watch):
    with (project.root / "gpubuild.toml").open("w") as file:
        file.write('targets = ["xe2"]\n')
        file.flush()
        project.write(
            {"pyvenv.cfg": "", "b.frag": create_fragment_shader("2.0")}
        )  # the first file triggers a reload
        assert watch.read_until(event="output")[-1]["path"] == "generic/b.frag.spv"
        file.write('include = ["../lib"]\nout = "build/other"')
    result = watch.read_cycle()
    assert (result.idle["ok"], result.written) == (True, ["xe2/b.frag.spv", "xe2/s/a.frag.spv"])


def test_newest_edit_runs_first_and_obsolete_tasks_are_cancelled(project):
    count_started = create_gated_pass(project)
    project.write(
        {"quick.frag": create_fragment_shader(), "slow.frag": create_fragment_shader("float(N)")}
    )
    with (project.root / "gpubuild.toml").open("a") as file:
        file.write(f"shaders = [{{ files = ['slow.frag'], permutations.N = {list(range(40))} }},")
        file.write("{ files = ['quick.frag'] }]")
    with project.watch("-j1", wait=False) as watch:
        wait_until(count_started)  # the one worker is now blocked
        project.write({"quick.frag": create_fragment_shader("2.0")})
        watch.read_until(source="quick.frag")
        project.write({"slow.frag": "#version 450\n#error"})
        assert watch.read_until(event="idle")[-1]["failed"] == 40
        assert count_started() < 4


def test_second_watch_reports_outputs_that_the_first_wrote(project, watch):
    with project.watch() as second:
        project.write({"b.frag": create_fragment_shader("2.0")})
        assert watch.read_cycle().written == second.read_cycle().written == ["generic/b.frag.spv"]


def test_unrelated_files_cause_no_cycle(project, watch):
    project.write({"notes.txt": "", "s/.a.frag.swp": "", "docs/x.md": "", "s/a.frag": WITH_HEADER})
    assert watch.drain_events(0.8) == []


def test_the_configuration_and_plugins_reload(project, watch):
    project.configure("optimise = 1")
    assert not watch.read_cycle().idle["ok"]
    project.write({"p.py": create_scaling_plugin(2)})
    project.configure('include = ["../lib"]\nplugins = ["p.py"]\npasses.mine.enabled = true')
    while not watch.read_cycle().idle["ok"]:
        pass
    project.write({"p.py": create_scaling_plugin(3)})
    result = watch.read_cycle()
    assert (result.compiled, len(result.written)) == (0, 2)
    project.assert_clean()


def test_deleted_output_directory_is_restored_at_the_next_save(project, watch):
    shutil.rmtree(project.out)
    project.write({"b.frag": create_fragment_shader("2.0")})
    assert len(watch.read_cycle().written) == 2
    project.assert_clean()


def test_outputs_are_not_restored_while_the_project_is_being_deleted(project, watch):
    shutil.rmtree(project.root / "build")
    (project.root / "b.frag").unlink()
    assert watch.drain_events(0.6) == []
    assert not (project.root / "build").exists()
    project.write({"s/a.frag": create_fragment_shader("2.0")})
    assert watch.read_cycle().written == [A]
    project.assert_clean()


def test_ctrl_c_saves_the_build_log(project, watch):
    watch.process.send_signal(signal.SIGINT)
    assert watch.process.wait(10) == 0
    assert "up to date" in project.run("explain", "b.frag").stdout


def test_a_file_that_a_pass_names_as_a_tool_is_watched(project):
    tools = "def tools(self): return ['factor.txt']"
    factor = f"float(open({str(project.root / 'factor.txt')!r}).read())"
    project.write(
        {
            "a.frag": create_fragment_shader(),
            "factor.txt": "2",
            "p/m.py": create_scaling_plugin(factor, fields=tools),
        }
    )
    with project.configure('plugins = ["p"]\npasses.mine.enabled = true').watch() as watch:
        project.write({"factor.txt": "3"})
        assert watch.read_cycle().written == ["generic/a.frag.spv"]


def test_save_through_a_hard_link(project):
    project.write({"a.frag": WITH_HEADER, "../far/away/v.h": "#define V 1.0"})
    os.link(project.root / "../far/away/v.h", project.root / "v.h")
    with project.watch() as watch:
        project.write({"../far/away/v.h": "#define V 2.0"})
        assert watch.read_cycle().written == ["generic/a.frag.spv"]
        os.link(project.root / "a.frag", project.root / "../far/away/new link")
        project.write({"../far/away/new link": create_fragment_shader("3.0")})
        assert watch.read_cycle().written == ["generic/a.frag.spv"]
    project.assert_clean()
