"""Imports respect the layers, and the built-in plugins use only the public API."""

import ast
import importlib

from gpubuild.ir.spirv import enums

from support.harness import REPOSITORY

# A package may import only from the rows below its own.
LAYERS = """
__main__ __init__
scripting
build_result cli testing
lsp
daemon
html_report difftest stats integration scaffold
watch
engine
executor
plan
pipeline
registry
config hookspecs
api
reflection
ir events cache
system
diagnostics errors source_lines __version__
"""
DEPTHS = {part: depth for depth, row in enumerate(LAYERS.splitlines()) for part in row.split()}
PUBLIC = [
    "gpubuild.api", "gpubuild.reflection", "gpubuild.ir", "gpubuild.ir.analysis",
    "gpubuild.ir.llvm", "gpubuild.ir.spirv", "gpubuild.ir.interface",
]  # fmt: skip


def iter_imports(directory):
    """Yield the file, the module and the name of each import from gpubuild."""
    for path in sorted((REPOSITORY / directory).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                full_name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                if full_name.startswith("gpubuild"):
                    yield path.relative_to(REPOSITORY), *full_name.rpartition(".")[::2]


def test_imports_respect_the_layers():
    violations = set()
    for path, module, name in iter_imports("gpubuild"):
        package, imported, *_ = f"{module}.{name}.__init__".strip(".").split(".")
        own = path.parts[1].removesuffix(".py")
        if package != "gpubuild" or (imported != own and DEPTHS[imported] <= DEPTHS[own]):
            violations.add(f"{path}: {module}.{name}")
    assert not violations


def test_plugins_use_only_the_public_api():
    public_names = {(m, name) for m in PUBLIC for name in importlib.import_module(m).__all__}
    public_names |= {tuple(module.rsplit(".", 1)) for module in PUBLIC}
    public_names |= {("gpubuild.ir.spirv.enums", name) for name in vars(enums) if name[0] != "_"}
    used = [*iter_imports("plugins"), *iter_imports("examples/plugins")]
    assert len(used) > 100
    assert not [
        (path, module, name) for path, module, name in used if (module, name) not in public_names
    ]
