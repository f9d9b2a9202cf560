"""The package works once it is installed, away from this checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support.harness import REPOSITORY


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """The working tree, as the one commit of a new repository."""
    copy = tmp_path / "checkout"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "*.egg-info"))
    shutil.copy(REPOSITORY / ".gitignore", copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run("git", *identity, *command, cwd=copy)
    return copy


def test_a_wheel_from_a_git_url_builds_the_example_with_a_third_party_pass(project, checkout):
    pip, home = [sys.executable, "-m", "pip"], project.root.parent
    sources = [f"git+{checkout.as_uri()}", checkout / "examples/clamp-pow-base"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", home / "wheels", *sources)
    venv.create(home / "venv")
    python = home / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-deps", *(home / "wheels").iterdir())
    # Borrow the dependencies. This runs no .pth file there, so this checkout stays out of reach.
    (packages,) = (home / "venv").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(checkout / "examples/renderer", project.root, dirs_exist_ok=True)
    shutil.rmtree(checkout)
    with (project.root / "gpubuild.toml").open("a") as file:
        file.write("[passes.clamp-pow-base]\nenabled = true\n")
    printed = run(home / "venv/bin/gpubuild", "build", "--json", cwd=project.root, env=project.env)
    assert '"pass": "clamp-pow-base"' in printed
    assert len(project.read_manifest()) == 24
    # CMake finds the module through the PATH alone.
    env = project.env | {"PATH": f"{home / 'venv/bin'}:{project.env['PATH']}"}
    run("cmake", "-S", REPOSITORY / "examples/cmake", "-B", home / "tree", "-G", "Ninja", env=env)
    run("cmake", "--build", home / "tree", env=env)
    assert "scale.comp for xe2" in run(home / "tree/scale", home / "found.spv", "xe2")
    # An installed gpubuild is one prerequisite, which any reinstallation makes newer.
    (depfile,) = (home / "tree").rglob("stamp.d")
    code = {name for name in depfile.read_text().split() if name.endswith(".py")}
    assert code == {str(packages / name) for name in ("gpubuild/__init__.py", "clamp_pow_base.py")}
