"""The templates of `gpubuild new-plugin`."""

import re
from importlib.resources import files
from string import Template

from gpubuild.api import API_VERSION

_PATHS = {
    "pyproject": "pyproject.toml",
    "readme": "README.md",
    "plugin": "$module.py",
    "test": "tests/test_$module.py",
    "config": "gpubuild.toml",
    "shader": "shaders/glow.frag",
}


def parse_pass_name(directory_name: str) -> str | None:
    """Return `directory_name` in kebab case, or None if it is not a valid pass name."""
    name = (
        re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", directory_name).lower().removeprefix("gpubuild-")
    )
    is_valid = re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name)
    return (
        name if is_valid and name not in ("plugins", "configs", "none", "true", "false") else None
    )


def render_plugin_files(name: str) -> dict[str, str]:
    """Return the text of each file of a new plugin for the pass `name`, by relative path."""
    fields = {
        "name": name,
        "module": "gpubuild_" + name.replace("-", "_"),
        "Class": name.title().replace("-", "") + "Pass",
        "api": API_VERSION,
    }
    return {
        Template(path).substitute(fields): Template(
            files(__name__).joinpath(f"{kind}.template").read_text(encoding="utf-8")
        ).substitute(fields)
        for kind, path in _PATHS.items()
    }
