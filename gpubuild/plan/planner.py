"""Expands the configuration and the source tree to jobs: source x entry x permutation x target."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from functools import cache

from gpubuild.cache.file_state import FileStateCache
from gpubuild.config.invocation import CONFIG_NAME, find_project_root
from gpubuild.config.schema import Config, Group, Pattern, Settings, SettingsLayer
from gpubuild.config.settings import merge
from gpubuild.config.validate import create_layer_error, locate_errors
from gpubuild.diagnostics import Diagnostic, ShaderError
from gpubuild.errors import ConfigError, FatalError
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job
from gpubuild.plan.globbing import SelectionIndex
from gpubuild.plan.job_factory import JobFactory, Variant
from gpubuild.plan.pass_order import check_passes
from gpubuild.plan.permutations import VariantFactory
from gpubuild.plan.pipelines import find_unmatched_pipeline
from gpubuild.plan.source_tree import SourceTree, get_search_scope
from gpubuild.registry.plugin_manager import PluginManager
from gpubuild.system.files import get_relative_path

MAX_JOBS = 2_000_000
_DEFAULT_ENTRY = SettingsLayer("", "", {"entry": "main"})


class Plan:
    def __init__(
        self, config: Config, plugin_manager: PluginManager, files: FileStateCache
    ) -> None:
        self.config, self._plugin_manager, self._files = config, plugin_manager, files
        self.jobs: dict[str, list[Job]] = {}  # by source
        self.paths: dict[str, str] = {}  # the source of each output, by its case-folded path
        self.tree = SourceTree(files)
        self._groups: dict[str, list[Group]] = {}  # by source
        self._skipped: dict[str, str] = {}  # the front end's warning, by file
        self._current_source = ""
        self._has_read_failed = False  # while planning the current source
        self._contents: dict[str, bytes | None] = {}  # the files read for the current source
        self._readers: dict[str, set[str]] = {}  # by header, the sources whose planning read it
        self._group_index = SelectionIndex(config.groups)
        self._override_index = SelectionIndex(config.overrides)
        self._scopes = {get_search_scope(p) for group in config.groups for p in group.files}
        self._variants = VariantFactory(config)
        with locate_errors(files):
            self._config_warnings = check_passes(config, plugin_manager.passes)
            self._config_warnings += _check_ignored_config(files.root, config.file)
            self._job_factory = JobFactory(config, plugin_manager, self._read_source)
            for source, groups in self._find_sources().items():
                self._add_source(source, groups)
            if error := find_unmatched_pipeline(config.pipelines, self.jobs):
                raise error

    @property
    def warnings(self) -> list[Diagnostic]:
        messages = {name: text for name, text in self._skipped.items() if name not in self.jobs}
        for directory, cause in self.tree.unreadable.items():
            messages[directory or "."] = f"cannot search the directory: {cause}"
        return self._config_warnings + [
            Diagnostic("warning", messages[n], n) for n in sorted(messages)
        ]

    def is_unreachable(self, source: str) -> bool:
        """Return True if `source` is in an unreadable directory, and so may still exist."""
        return source.startswith(tuple(self.tree.unreadable))

    def is_matched(self, source: str) -> bool:
        """Return True if the file `source` exists and a group matches it, shader or not."""
        is_listed = self.tree.is_searched(source) and self.tree.has_file(source)
        return is_listed and bool(self._group_index.find_matches(source))

    def find_affected(self, names: Iterable[str]) -> set[str]:
        """Return the files to plan again after the files or directories `names` have changed."""
        affected: set[str] = set()
        searched: tuple[str, ...] = ()
        for name in sorted("" if name == "./" else name for name in names):
            affected |= {name, *self._readers.get(name, ())}
            directory = name and name.removesuffix("/") + "/"
            if not directory.startswith(searched) and self.tree.invalidate(directory[:-1]):
                searched += (directory,)
                affected |= {n for n in self.jobs | self._skipped if n.startswith(directory)}
                for scope in self._scopes:
                    affected.update(self.tree.iter_files(scope, within=directory))
        return {name for name in affected if name and not name.endswith("/")}

    def update(self, names: set[str]) -> None:
        """Plan `names` again. A file that cannot be planned keeps its jobs, and raises."""
        previous = {name: self._remove_source(name) for name in names & self.jobs.keys()}
        errors = []
        for name in sorted(names, key=lambda name: (name not in previous, name)):
            self._skipped.pop(name, None)
            self._groups.pop(name, None)
            if name in self._files.seen:  # records the state that is planned
                self._files.digest(name)
            try:
                matches = (
                    self._group_index.find_matches(name) if self.tree.is_searched(name) else []
                )
                groups = [
                    group for group, patterns in matches if self._accepts(group, patterns, name)
                ]
                if groups and self.tree.has_file(name):
                    self._add_source(name, groups)
            except FatalError as error:
                errors.append(error)
                if name in previous:
                    self._store_jobs(name, *previous[name])
        if errors:
            raise errors[0]

    @property
    def has_empty_group(self) -> bool:
        unmatched = find_unmatched_pipeline(self.config.pipelines, self.jobs)
        return bool(unmatched or self._find_empty_groups(self._groups))

    def get_groups(self, source: str) -> list[Group]:
        return self._groups[source]

    def get_layers(self, job: Job) -> tuple[SettingsLayer, ...]:
        """Return the settings layers of `job`, in order of precedence."""
        source = job.request.path
        return next(
            self._job_factory.with_defaults(source, variant.layers)
            for variant in self._iter_variants(source, self._groups[source])
            if variant.permutation == job.permutation and job in self._create_jobs(source, variant)
        )

    def get_settings(self, source: str) -> dict[str, Settings]:
        """Return the merged settings of each job of `source`, by job id."""
        return {
            job.id: merge(variant.layers)
            for variant in self._iter_variants(source, self._groups[source])
            for job in self._create_jobs(source, variant)
        }

    # Source selection

    def _find_sources(self) -> dict[str, list[Group]]:
        names = {scope: set(self.tree.iter_files(scope)) for scope in self._scopes}
        get_names = cache(lambda pattern: names[get_search_scope(pattern)])
        sources: dict[str, list[Group]] = {}
        job_count = 0
        for name in sorted(set[str]().union(*names.values())):
            for group, patterns in self._group_index.find_matches(name):
                if self._accepts(group, [p for p in patterns if name in get_names(p)], name):
                    sources.setdefault(name, []).append(group)
                    permutation_count = math.prod(map(len, group.axes.values()))
                    job_count += permutation_count * len(self.config.selected_targets)
                    if job_count > MAX_JOBS:
                        message = f"the job count exceeds the limit of {MAX_JOBS:,}"
                        raise create_layer_error(group.layer, "", message)
        for group in self._find_empty_groups(sources):
            globs = ", ".join(pattern.directory + pattern.glob for pattern in group.files)
            raise create_layer_error(group.layer, "files", f"no shader matches [{globs}]")
        return sources

    def _find_empty_groups(self, groups_by_source: dict[str, list[Group]]) -> list[Group]:
        used = {id(group) for groups in groups_by_source.values() for group in groups}
        return [g for g in self.config.groups if not (g.is_implicit or id(g) in used)]

    def _accepts(self, group: Group, patterns: list[Pattern], name: str) -> bool:
        """A pattern that ends in `*` accepts only shaders. Any other accepts every match."""
        # Another group's pattern may have led the search into a hidden directory.
        globs = [p.glob for p in patterns if "/." not in "/" + name.removeprefix(p.directory)]
        if not globs or any(not glob.endswith("*") for glob in globs):
            return bool(globs)
        self._begin_source(name)
        overrides = (override.layer for override in self._override_index.find_selections(name))
        try:
            is_shader = self._job_factory.is_shader(
                name, (self.config.top, group.layer, *overrides)
            )
        except ShaderError as error:
            is_shader, self._skipped[name] = False, str(error)
        return is_shader or self._has_read_failed  # its job then reports the cause

    def _begin_source(self, source: str) -> None:
        """Discard the previous reads, so that each source is planned from the current files."""
        self._current_source, self._has_read_failed, self._contents = source, False, {}

    def _read_source(self, name: str) -> bytes | None:
        if name in self._contents:
            return self._contents[name]
        if name != self._current_source:
            self._readers.setdefault(name, set()).add(self._current_source)
        self._files.digest(name)  # records its state
        try:
            data = InputRecorder(self._files).read(name)
            if data is None and name == self._current_source:
                os.lstat(self._files.path(name))  # raises if its directory cannot be entered
        except ShaderError, PermissionError:
            self._has_read_failed, data = True, None
        except OSError:
            data = None
        self._contents[name] = data
        return data

    # Job creation

    def _iter_variants(self, source: str, groups: list[Group]) -> Iterator[Variant]:
        self._begin_source(source)
        overrides = self._override_index.find_selections(source)
        for group in groups:
            yield from self._variants.iter_variants(group, overrides)

    def _create_jobs(self, source: str, variant: Variant) -> list[Job]:
        jobs = list(self._job_factory.jobs(source, variant))
        if not jobs and self._has_read_failed:  # one job reports the cause
            fallback = Variant(
                variant.permutation, variant.target, (*variant.layers, _DEFAULT_ENTRY)
            )
            return list(self._job_factory.jobs(source, fallback))
        return jobs

    def _add_source(self, source: str, groups: list[Group]) -> None:
        if source != source.encode(errors="replace").decode():
            raise ConfigError(source, "the file name is not valid UTF-8; rename or exclude it")
        jobs, paths, variant = [], set(), None
        for variant in self._iter_variants(source, groups):
            for job in self._create_jobs(source, variant):
                jobs.append(job)
                for path in job.paths:
                    folded = path.casefold()
                    if other := source if folded in paths else self.paths.get(folded):
                        both = (
                            f"two jobs of {source}" if other == source else f"{other} and {source}"
                        )
                        message = f"{both} would both write '{path}'"
                        raise self._job_factory.create_setting_error(
                            variant.layers, "output", message
                        )
                    paths.add(folded)
        self._store_jobs(source, jobs, groups)
        if variant and not jobs:  # it has no entry point; the scheduler keeps its outputs
            del self.jobs[source]

    def _store_jobs(self, source: str, jobs: list[Job], groups: list[Group]) -> None:
        self.paths |= {path.casefold(): source for job in jobs for path in job.paths}
        self.jobs[source], self._groups[source] = jobs, groups

    def _remove_source(self, source: str) -> tuple[list[Job], list[Group]]:
        for job in self.jobs[source]:
            for path in job.paths:
                self.paths.pop(path.casefold(), None)
        return self.jobs.pop(source), self._groups.pop(source)


def _check_ignored_config(root: str, config_file: str) -> list[Diagnostic]:
    """Warn if DIR has no configuration and lies inside a project that has one."""
    with contextlib.suppress(ConfigError):
        if not os.path.exists(os.path.join(root, config_file)) and (
            outer := find_project_root(root)
        ):
            path = get_relative_path(os.path.join(outer, CONFIG_NAME), root)
            return [Diagnostic("warning", f"DIR is built as its own project, without {path}")]
    return []
