"""A process that loads the plugins on a Dask worker, and compares its tools with the client's."""

import os
from types import SimpleNamespace
from typing import cast

from gpubuild.cache.file_state import VARIABLE_PREFIX, FileStateCache
from gpubuild.config.schema import Config
from gpubuild.diagnostics import ShaderError
from gpubuild.errors import FatalError
from gpubuild.executor.cluster.messages import SetupResult
from gpubuild.pipeline.job_digests import recompute_digests
from gpubuild.pipeline.task import Job
from gpubuild.registry.components import PluginSet
from gpubuild.registry.plugin_manager import PluginManager
from gpubuild.system.child_process import ParentChannel
from gpubuild.system.files import get_relative_path

type CheckRequest = tuple[str, str, list[str], list[Job]]  # the arguments of `_check_toolchain`
type CheckReply = tuple[SetupResult, PluginSet | None]


def main() -> None:
    channel = ParentChannel[CheckRequest, CheckReply]()
    for request in channel:
        channel.send(_check_toolchain(*request))


def _check_toolchain(sandbox: str, root: str, plugins: list[str], jobs: list[Job]) -> CheckReply:
    files, manager = FileStateCache(root), None
    try:
        manager = PluginManager(cast(Config, SimpleNamespace(plugins=plugins, file="")), files)
        digests = (pair for job in jobs for pair in recompute_digests(job, manager))
        mismatched = sorted({f"'{tool.name}'" for tool, digest in digests if tool.code != digest})
        reason = f"it has other code or tools for {', '.join(mismatched)}" if mismatched else ""
    except KeyError as error:
        reason = f"it has no plugin that provides {error}"
    except (FatalError, ShaderError) as error:
        reason = str(error).partition("\n")[0]
    names = [*files.seen, *(manager.environment.seen if manager else ())]
    paths = (files.path(n) for n in names if not (n.endswith("/") or n.startswith(VARIABLE_PREFIX)))
    requested = [get_relative_path(p, root) for p in paths if p.startswith(sandbox + os.sep)]
    return SetupResult(reason, requested), manager.plugin_set if manager and not reason else None
