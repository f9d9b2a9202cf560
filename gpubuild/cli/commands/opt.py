"""`gpubuild opt`: runs one file through selected passes, with its project's settings."""

import contextlib
import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator

from msgspec.structs import replace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_config_arguments,
    add_permutation_argument,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.config.load import COMMAND_LINE, load
from gpubuild.config.schema import Config
from gpubuild.config.validate import locate_errors, parse
from gpubuild.diagnostics import Phase, ShaderError
from gpubuild.engine.guarded_files import write_generated_file
from gpubuild.errors import ConfigError, FatalError, describe_unknown
from gpubuild.executor.factory import create_executor
from gpubuild.executor.failure import WorkerFailure
from gpubuild.executor.protocol import wait_for_completion
from gpubuild.pipeline.input_recorder import InputRecorder
from gpubuild.pipeline.task import Job, Trace, group_tasks
from gpubuild.plan.pass_order import check_passes
from gpubuild.plan.single_job import create_single_job
from gpubuild.registry.components import attribute_errors
from gpubuild.registry.plugin_manager import PluginManager


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", metavar="FILE", nargs=1, help="a source, or a .spv, .ll or .bc file")
    add("--passes", metavar="A,B", help="run only these passes, in this order")
    add("--set", metavar="TOML", action="append", default=[], help="a setting, such as defines.N=4")
    summary = "write the result in the format of OUT's extension (default: print LLVM IR)"
    add("-o", "--output", metavar="OUT", help=summary)
    add_permutation_argument(parser, "the value of an axis (default: its first)")
    add("--preprocess", action="store_true", help="print the preprocessed source, and stop")
    add("--diff", action="store_true", help="print what each pass changed")
    add("--print-after", metavar="A,B", help="print the IR after these passes, or after `all`")
    add("--stats", action="store_true", help="print how each pass changed the driver's figures")
    add("--device", metavar="NAME", help="take --stats from the installed GPU with this name")
    add("--remarks", action=BooleanOptionalAction, default=True, help="show the passes' remarks")
    add_config_arguments(parser)
    add_selection_arguments(parser)


def run(arguments: Namespace, console: Console) -> int:
    if not os.path.isfile(arguments.paths[0]):
        raise ConfigError(arguments.paths[0], "no such file")
    if arguments.device is not None and not arguments.stats:
        raise ConfigError("", "--device needs --stats")
    invocation = create_invocation(arguments)
    files = FileStateCache(invocation.root)
    with contextlib.closing(create_executor(jobs=1, eager=1)) as executor:
        config = load(invocation, files, parse(COMMAND_LINE, "\n".join(arguments.set).encode()))
        plugin_manager = PluginManager(config, files)
        executor.configure(invocation.root, plugin_manager.plugin_set)
        with locate_errors(files):
            check_passes(config, plugin_manager.passes)
            job = _create_job(invocation.files[0], arguments, config, plugin_manager, files)
        if arguments.preprocess:
            return _preprocess(job, plugin_manager, files, arguments.output, console)
        executor.submit(group_tasks([job]))
        task, result = wait_for_completion(executor)
    result = result.to_result(task, {}) if isinstance(result, WorkerFailure) else result
    (job_result,) = result.job_results
    if job_result.trace:
        for language, text in _iter_listings(arguments, job, job_result.trace):
            console.show_code(text, language)
    for diagnostic in job_result.diagnostics:
        console.report(diagnostic)
    if job_result.outputs is None or (output := job_result.outputs[0]) is None:
        return 1
    if arguments.stats and job_result.trace:
        from gpubuild.stats.pass_effects import iter_pass_effects

        for line in iter_pass_effects(job, job_result.trace, plugin_manager, arguments.device):
            console.print_line(line)
    if arguments.output:
        _write_output(arguments.output, output, [files.path(name) for name in result.inputs])
    elif not job_result.trace:
        console.show_code(output.decode(), "llvm")
    return 0


def _write_output(path: str, data: bytes, inputs: list[str]) -> None:
    # A binary file with the same magic number is a previous result. Text may be hand-written.
    is_binary = b"\0" in data
    write_generated_file(path, data, lambda old: is_binary and old[:4] == data[:4], inputs)


def _preprocess(
    job: Job,
    plugin_manager: PluginManager,
    files: FileStateCache,
    output: str | None,
    console: Console,
) -> int:
    recorder, name = InputRecorder(files), job.front_end.name
    try:
        with contextlib.chdir(files.root), attribute_errors(Phase("front end", name)):
            text = plugin_manager.front_ends[name].preprocess(job.request, recorder.read)
    except ShaderError as error:
        raise FatalError(job.request.path, str(error)) from None
    if output:
        _write_output(output, text, list(map(files.path, recorder.inputs)))
    else:
        console.show_code(text.decode(errors="replace"), "cpp")
    return 0


def _create_job(
    source: str,
    arguments: Namespace,
    config: Config,
    plugin_manager: PluginManager,
    files: FileStateCache,
) -> Job:
    emitter = "ll"
    if arguments.output and not arguments.preprocess:
        emitters = {e.extension or name: name for name, e in plugin_manager.emitters.items()}
        if (extension := os.path.splitext(arguments.output)[1][1:]) not in emitters:
            raise ConfigError(arguments.output, describe_unknown("extension", extension, emitters))
        emitter = emitters[extension]
    passes = None if arguments.passes is None else _split_names(arguments.passes)
    permutation = dict(arguments.permutation)
    job = create_single_job(
        source, config, plugin_manager, files, emit=emitter, passes=passes, permutation=permutation
    )
    enabled = [spec.name for spec in job.backend_options.passes]
    for name in sorted({*_split_names(arguments.print_after)} - {"all", *enabled}):
        raise ConfigError("--print-after", describe_unknown("enabled pass", name, enabled))
    options = job.backend_options
    if arguments.diff or arguments.print_after:
        options = replace(options, traces=("texts",))
    if arguments.stats:
        options = replace(options, traces=(*options.traces, "modules"))
    return replace(job, backend_options=options)


def _split_names(text: str | None) -> list[str]:
    return list(filter(None, (text or "").split(",")))


def _iter_listings(arguments: Namespace, job: Job, trace: Trace) -> Iterator[tuple[str, str]]:
    """Yield the language and the text of each listing that `--diff` and `--print-after` select."""
    from gpubuild.pipeline.tracing import format_diff

    changes = {change.name: change for change in trace.changes}
    selected, text = _split_names(arguments.print_after), trace.text
    for spec in job.backend_options.passes:
        change = changes.get(spec.name)
        text = change.text_after if change else text
        if change and arguments.diff:
            yield "diff", "\n".join(format_diff(change)) or f"; {spec.name} changed no instruction"
        if spec.name in selected or (change and "all" in selected):
            yield "llvm", f"; after {spec.name}{', which changed nothing' * (not change)}\n{text}"
    if not changes and (arguments.diff or selected == ["all"]):
        yield "llvm", "; no pass changed anything"
