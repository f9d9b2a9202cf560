"""`gpubuild doctor`."""

import os
import sys
from argparse import ArgumentParser, Namespace

from gpubuild import __version__
from gpubuild.cli.arguments import add_project_arguments, create_invocation
from gpubuild.cli.console import Console
from gpubuild.cli.tables import print_table
from gpubuild.config import environment
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.engine.project import Project
from gpubuild.errors import ConfigError
from gpubuild.executor.remote_cache.settings import load_remote_settings, probe_remote_cache
from gpubuild.registry.components import attribute_errors


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    """Fail only if a tool that the project requires is missing."""
    project = Project(create_invocation(arguments))
    plugin_manager = project.plugin_manager
    for warning in project.warnings:
        console.report(warning)
    jobs = [job for jobs in project.plan.jobs.values() for job in jobs]
    required = {tool.name for job in jobs for tool in (job.front_end, *job.backend_options.emit)}
    rows = [["ok", "gpubuild", f"{__version__}, on Python {sys.version.split()[0]}"]]
    rows.append(_check_local_cache())
    if os.environ.get("GPUBUILD_REMOTE_CACHE"):
        rows.append(_check_remote_cache())
    for components in (
        plugin_manager.front_ends,
        plugin_manager.formats,
        plugin_manager.emitters,
        plugin_manager.statistics_providers,
    ):
        for name, component in components.items():
            try:
                with attribute_errors(Phase("plugin", name)):
                    description = component.diagnose()
                rows += [["ok", name, description]] if description else []
            except ShaderError as error:
                rows.append(["MISSING" if name in required else "absent", name, str(error)])
    print_table(console, rows)
    return any(row[0] == "MISSING" for row in rows)


def _check_local_cache() -> list[str]:
    directory = existing = environment.get_cache_directory()
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if os.path.isdir(existing) and os.access(existing, os.W_OK):
        return ["ok", "cache", f"{directory}, up to {environment.get_cache_limit() >> 20} MB"]
    return ["absent", "cache", f"cannot write to {directory}: set GPUBUILD_CACHE_DIR"]


def _check_remote_cache() -> list[str]:
    load_remote_settings()  # an invalid variable is a configuration error
    try:
        is_readable, description = probe_remote_cache()
    except ConfigError as error:
        return ["MISSING", "shared cache", error.message]
    return ["ok" if is_readable else "absent", "shared cache", description]
