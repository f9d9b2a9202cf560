"""What the main process loads before its first task, which every build waits for."""

import importlib
import subprocess
import sys

from gpubuild.registry.loader import find_installed_plugins, find_only_hook

_PLAN_SCRIPT = """
import os, sys
import gpubuild.engine.session
from gpubuild.config.invocation import Invocation
from gpubuild.engine.project import Project
root = os.getcwd()
project = Project(Invocation(root, root + "/gpubuild.toml", None, ("xe2",), None, (), root))
assert project.plan.jobs and "remap-bindings" in project.plugin_manager.passes
print(*sys.modules)
"""


def test_a_deferred_plugin_provides_only_the_component_with_its_name():
    hooks = {
        plugin: hook for plugin in find_installed_plugins() if (hook := find_only_hook(plugin))
    }
    assert set(hooks.values()) == {"gpubuild_passes", "gpubuild_bundlers"}
    for plugin, hook in hooks.items():
        members = vars(importlib.import_module(plugin.module))
        assert [name for name in members if name.startswith("gpubuild_")] == [hook]
        assert [component.name for component in members[hook]()] == [plugin.name]


def test_planning_imports_no_unused_pass_and_no_worker_module(tmp_path):
    (tmp_path / "gpubuild.toml").touch()
    (tmp_path / "a.frag").write_text("#version 450\nvoid main() {}\n")
    output = subprocess.check_output([sys.executable, "-c", _PLAN_SCRIPT], cwd=tmp_path, text=True)
    slow_modules = {
        "gpubuild.ir.spirv.grammar",
        "gpubuild.pipeline.backend",
        "gpubuild_plugins.bundlers.template",
        "gpubuild_plugins.passes.remap_bindings",
        "gpubuild_plugins.passes.trig_range_reduction",
        "traceback",
    }
    assert slow_modules.intersection(output.split()) == set()
