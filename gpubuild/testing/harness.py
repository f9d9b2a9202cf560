"""The implementation of the `run_passes` fixture."""

import contextlib
import dataclasses
import difflib
import itertools
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from gpubuild.api import Diagnostic, Pass
from gpubuild.cache.file_state import FileStateCache
from gpubuild.cache.local_store import LocalStore
from gpubuild.config.invocation import CONFIG_NAME, Invocation
from gpubuild.config.load import load
from gpubuild.config.schema import Config
from gpubuild.difftest.messages import Options
from gpubuild.difftest.runner import DifferentialRunner, require_libraries
from gpubuild.ir import Module, codecs
from gpubuild.ir.llvm.disassembly import get_function_text
from gpubuild.pipeline.compile_task import TaskRunner
from gpubuild.pipeline.task import Job, JobResult, PassSpec, Trace, group_tasks
from gpubuild.pipeline.tracing import format_diff
from gpubuild.plan.pass_order import check_passes, get_option_fields
from gpubuild.plan.single_job import create_single_job
from gpubuild.registry.plugin_manager import PluginManager


class PassTestSession:
    """The installed plugins, loaded once for all tests."""

    def __init__(self, directory: Path) -> None:
        self._directory, self._serial = directory, itertools.count()
        self._cache = LocalStore(str(directory / "cache"), 64 << 20)
        self.plugin_manager = PluginManager(
            self._load_config(directory, "generic", {}), FileStateCache(str(directory))
        )
        self.differential_runner = DifferentialRunner(
            self.plugin_manager.plugin_set, self.plugin_manager.passes, Options()
        )

    def _load_config(self, root: Path, target: str, settings: dict[str, Any]) -> Config:
        invocation = Invocation(str(root), str(root / CONFIG_NAME), None, (target,), None, (), "")
        return load(invocation, FileStateCache(str(root)), settings)

    def run(
        self,
        sources: Mapping[str, str],
        passes: tuple[Pass | str, ...],
        target: str,
        settings: dict[str, Any],
    ) -> tuple[Job, JobResult]:
        serial = str(next(self._serial))
        root = self._directory / serial
        for name, text in sources.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8")
        config, files = self._load_config(root, target, settings), FileStateCache(str(root))
        check_passes(config, self.plugin_manager.passes)
        installed = [name for name in passes if isinstance(name, str)]
        source = next(iter(sources))
        job = create_single_job(
            source, config, self.plugin_manager, files, emit="ll", passes=installed
        )
        by_name = {spec.name: spec for spec in job.backend_options.passes}
        specs = [
            by_name[p] if isinstance(p, str) else self._register_pass(p, serial) for p in passes
        ]
        backend_options = replace(
            job.backend_options, passes=tuple(specs), emit=(), traces=("modules", "texts")
        )
        job = replace(job, backend_options=backend_options)
        with contextlib.chdir(root):
            result = TaskRunner(self.plugin_manager, files, self._cache, lambda _: None).run(
                *group_tasks([job])
            )
        return job, result.job_results[0]

    def _register_pass(self, instance: Pass, serial: str) -> PassSpec:
        """Register `instance` under the unique digest `serial`, so that no result comes from the
        cache.
        """
        self.plugin_manager.passes.loaded[instance.name] = type(instance)
        options = {f.name: getattr(instance, f.name) for f in get_option_fields(type(instance))}
        return PassSpec(instance.name, serial, options)

    def close(self) -> None:
        self.differential_runner.close()
        self._cache.close()


@dataclasses.dataclass(frozen=True)
class RunPasses:
    """The value of the `run_passes` fixture."""

    session: PassTestSession
    expected_path: Path
    update_expected: bool

    def __call__(
        self,
        source: str | Mapping[str, str],
        *passes: Pass | str,
        name: str = "a.frag",
        target: str = "generic",
        **settings: Any,
    ) -> Outcome:
        """Compile `source`, run exactly `passes` on it in order, and return the `Outcome`.

        `source` is the text of the file `name`, which selects the language and stage, or a map from
        file name to text, of which the first is compiled. A pass is an instance, or the name of an
        installed one. `target` and `settings` are as in gpubuild.toml.
        """
        __tracebackhide__ = True
        sources = {name: source} if isinstance(source, str) else source
        job, job_result = self.session.run(sources, passes, target, settings)
        for diagnostic in job_result.diagnostics:
            if (
                diagnostic.severity == "error" and not diagnostic.pass_name
            ):  # a compile error or a crash
                raise AssertionError(_format_diagnostic(diagnostic))
        return Outcome(job, job_result, self)


class Outcome:
    """The module and the diagnostics that the passes produced."""

    def __init__(self, job: Job, job_result: JobResult, runner: RunPasses) -> None:
        self._backend_options, self._runner = job.backend_options, runner
        self._trace = job_result.trace or Trace()
        self.diagnostics = [
            diagnostic for diagnostic in job_result.diagnostics if diagnostic.pass_name
        ]
        self.changed = [change.name for change in self._trace.changes]  # names of passes

    @cached_property
    def module(self) -> Module:
        """The module after the passes."""
        return codecs.read(self._backend_options.format.name, self._trace.module)

    @property
    def text(self) -> str:
        """The globals, decorations and functions after the passes, as LLVM IR with comments."""
        changes = self._trace.changes
        return get_function_text(changes[-1].text_after if changes else self._trace.text)

    @property
    def diff(self) -> str:
        """A unified diff of `text` for each pass that changed the module."""
        return "\n".join(line for change in self._trace.changes for line in format_diff(change))

    @property
    def remarks(self) -> list[str]:
        """The passes' remarks, each as "LINE: message"."""
        return self._format_messages("remark")

    @property
    def warnings(self) -> list[str]:
        """The passes' warnings, each as "LINE: message"."""
        return self._format_messages("warning")

    @property
    def errors(self) -> list[str]:
        """The passes' errors, each as "LINE: message"."""
        return self._format_messages("error")

    def _format_messages(self, severity: str) -> list[str]:
        return [f"{d.line}: {d.message}" for d in self.diagnostics if d.severity == severity]

    def assert_as_expected(self, suffix: str = "") -> None:
        """Compare `text` and the diagnostics with the golden file that `--update-expected` writes.

        `suffix` distinguishes several golden files of one test.
        """
        __tracebackhide__ = True
        path = self._runner.expected_path
        path = path.with_stem("-".join(filter(None, [path.stem, suffix])))
        text = (
            "".join(f"; {_format_diagnostic(diagnostic)}\n" for diagnostic in self.diagnostics)
            + self.text
        )
        if self._runner.update_expected:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        expected = path.read_text(encoding="utf-8") if path.exists() else ""
        if text != expected:
            lines = difflib.unified_diff(expected.splitlines(True), text.splitlines(True))
            hint = f"To accept this, run `pytest --update-expected`: {os.path.relpath(path)}"
            raise AssertionError("".join([hint, "\n", *list(lines)[2:]]))

    def assert_same_results(self) -> None:
        """Run the shader before and after each pass that changed it, as `gpubuild check` does."""
        __tracebackhide__ = True
        require_libraries()
        if not self.changed:
            raise AssertionError("no pass changed the shader, so there is nothing to compare")
        name, result = self._runner.session.differential_runner.compare_changes(
            self._backend_options, self._trace.changes
        )
        if result.outcome != "same":
            raise AssertionError(f"after the pass '{name}': {result.outcome}: {result.detail}")


def _format_diagnostic(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.file}:{diagnostic.line}: {diagnostic.severity}: {diagnostic.message}"
