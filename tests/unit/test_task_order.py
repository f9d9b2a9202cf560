"""The order in which workers receive tasks. All but the first take them from the end."""

from gpubuild.config.invocation import Invocation
from gpubuild.engine.project import Project
from gpubuild.pipeline.task import group_tasks

SHADER = "#version {}\n{}\nvoid main() {{}}\n"
SMALL_SHADERS = {f"small{index}.frag": SHADER.format(450, "") for index in range(20)}


def sort_sources(directory, files, *arguments):
    for name, text in ({"gpubuild.toml": ""} | SMALL_SHADERS | files).items():
        (directory / name).write_text(text)
    root = str(directory)
    project = Project(Invocation(root, root + "/gpubuild.toml", None, (), None, (), root))
    tasks = group_tasks([job for jobs in project.plan.jobs.values() for job in jobs])
    ordered = project.task_order.sort_tasks(tasks, *arguments)
    assert sorted(map(id, ordered)) == sorted(map(id, tasks))
    return [task.request.path for task in ordered]


def test_a_rare_dialect_is_first_and_the_largest_includes_are_last(tmp_path):
    files = {
        "rare.frag": SHADER.format(460, " " * 9000),
        "a.frag": SHADER.format(450, '#include "outer.h"'),
        "b.frag": SHADER.format(450, " " * 1000),
        "c.frag": SHADER.format(450, '#include "missing.h"'),
        "outer.h": '#include "inner.h"',
        "inner.h": " " * 2000,
    }
    sources = sort_sources(tmp_path, files)
    assert [sources[0], *sources[-2:]] == ["rare.frag", "b.frag", "a.frag"]


def test_the_previous_inputs_replace_the_scan(tmp_path):
    def get_previous_inputs(task):
        return ["large.h", "deleted.h"] if task.request.path == "small3.frag" else []

    assert sort_sources(tmp_path, {"large.h": " " * 500}, get_previous_inputs)[-1] == "small3.frag"


def test_the_permutations_of_similar_sources_alternate(tmp_path):
    files = {
        "a.frag": SHADER.format(450, " " * 1100),
        "b.frag": SHADER.format(450, " " * 1000),
        "gpubuild.toml": '[[shaders]]\nfiles = ["*.frag"]\npermutations.X = [0, 1, 2]',
    }
    assert sort_sources(tmp_path, files)[-6:] == ["b.frag", "a.frag"] * 3
