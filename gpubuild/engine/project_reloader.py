"""Keeps a project in step with its files. While they are invalid, the last valid project stays."""

import os
import posixpath
from importlib.util import find_spec

from gpubuild.cache.file_state import FileState, FileStateCache
from gpubuild.config.invocation import Invocation
from gpubuild.engine.changes import ChangeSource
from gpubuild.engine.project import Project
from gpubuild.errors import FatalError
from gpubuild.executor.protocol import Executor
from gpubuild.plan.source_tree import VENV_MARKER


class RestartRequiredError(FatalError):
    """This process runs one version of gpubuild, and a new worker would run another."""


class ProjectReloader:
    def __init__(
        self,
        invocation: Invocation,
        executor: Executor,
        changes: ChangeSource,
        hints: dict[str, FileState],
    ) -> None:
        self.invocation, self._executor, self._changes = invocation, executor, changes
        self.error: FatalError | OSError | None = None  # why the last reload failed
        self.is_awaiting_save = False  # of the configuration or of a plugin
        self.needs_reload = False
        self._out_prefix = ""
        self.project = self._load(hints)
        self._out_prefix = os.path.join(self.project.config.out, "")

    def get_input_names(self) -> list[str]:
        """Return the files of the current project, and those that the last reload attempt read."""
        project = self.project
        caches = project.setup_files, project.tree_files, self._setup_files, self._tree_files
        return [name for files in dict.fromkeys(caches) for name in files.seen]

    def find_changed(self) -> set[str]:
        """Stat every file of the project, and return the names of those that changed."""
        self.check_tools()
        caches = {self._setup_files, self._tree_files, self.project.tree_files}
        return set().union(*(files.find_changed() for files in caches))

    def check_tools(self) -> set[str]:
        """Stat the compilers and installed packages, which are not watched. Return the changes."""
        changed = self.project.plugin_manager.environment.find_changed()
        if changed:
            specs = map(find_spec, ("gpubuild", "gpubuild_plugins"))
            packages = tuple(os.path.dirname(spec.origin) for spec in specs if spec and spec.origin)
            if any(name.startswith(packages) for name in changed):
                message = "gpubuild itself has changed since it started; start it again"
                raise RestartRequiredError("", message)
            self.needs_reload |= not self.error
        return changed

    def check_groups(self) -> None:
        """Only a complete plan reports a `files` list that no longer matches anything."""
        self.needs_reload |= not self.error and self.project.plan.has_empty_group

    def update(self, changed: set[str], hints: dict[str, FileState]) -> tuple[set[str], bool]:
        """Apply the `changed` names to the project.

        Return the affected names, and whether the configuration or a plugin is among the changes.
        """
        names = changed | {posixpath.dirname(name) + "/" for name in changed}
        has_setup_changed = self.is_awaiting_save or bool(self._setup_files.find_changed(names))
        has_venv_changed = any(name.endswith(VENV_MARKER) for name in changed)
        if has_setup_changed or has_venv_changed or self.needs_reload or (self.error and changed):
            if self._reload(hints):
                return changed, has_setup_changed
            has_setup_changed &= not self.is_awaiting_save
        affected = changed
        try:
            affected = self.project.plan.find_affected(changed)
            self.project.plan.update(affected)
        except FatalError, OSError:  # a complete plan reports the error, if there still is one
            if not self.error:
                self._reload(hints)
        return affected | changed, has_setup_changed

    def _reload(self, hints: dict[str, FileState]) -> bool:
        if any(not name.endswith("/") for name in self.check_tools()):
            self._executor.restart()  # the workers may have an old compiler loaded
        hints = hints | self._setup_files.seen | self._tree_files.seen
        project, error = None, None
        try:
            project = self._load(hints | self.project.plugin_manager.environment.seen)
        except (FatalError, OSError) as load_error:
            error = load_error.with_traceback(None)
        self.needs_reload = False
        self.is_awaiting_save = any(
            self._changes.is_save_pending(name, digest)
            for name, (_, digest) in self._setup_files.seen.items()
        )
        if not self.is_awaiting_save:
            self.project, self.error = project or self.project, error
        self._out_prefix = os.path.join(self.project.config.out, "")
        self._executor.configure(self.invocation.root, self.project.plugin_manager.plugin_set)
        return self.project is project

    def _load(self, hints: dict[str, FileState]) -> Project:
        self._setup_files = FileStateCache(self.invocation.root, hints=hints)
        self._tree_files = FileStateCache(self.invocation.root, hints=hints)
        if self._changes.is_watching:
            self._setup_files.before_stat = self._tree_files.before_stat = self._track
        return Project(self.invocation, self._executor, self._setup_files, self._tree_files)

    def _track(self, name: str) -> None:
        if not (self._out_prefix and name.startswith(self._out_prefix)):
            self._changes.track(name)
