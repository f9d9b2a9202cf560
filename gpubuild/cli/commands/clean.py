"""`gpubuild clean`."""

import contextlib
import os
from argparse import ArgumentParser, Namespace

from gpubuild.cache.file_state import FileStateCache
from gpubuild.cli.arguments import (
    add_out_argument,
    add_project_arguments,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.config.load import load
from gpubuild.engine.build_log import BuildLog
from gpubuild.engine.output_directory import OutputDirectory
from gpubuild.engine.ownership import claim_output_directory


def add_arguments(parser: ArgumentParser) -> None:
    add_project_arguments(parser)
    add_selection_arguments(parser)
    add_out_argument(parser)


def run(arguments: Namespace, console: Console) -> int:
    invocation = create_invocation(arguments)
    files = FileStateCache(invocation.root)
    files.out = load(invocation, files).out
    if not os.path.isdir(files.out):
        console.print_line("0 cleaned")
        return 0
    build_log, outputs = (
        BuildLog(files.root, files.out),
        OutputDirectory(files, console.handle_event),
    )
    outputs.acquire(build_log.load().values())
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(outputs.invalidate)
        claim_output_directory(outputs, invocation, None)
        paths = [
            entry.path
            for entry in outputs.entries.values()
            if entry.bundle or entry.target in (invocation.targets or [entry.target])
        ]
        for path in paths:
            outputs.remove(path)
        if outputs.entries:
            outputs.release()
        else:
            outputs.manifest.delete()
            build_log.delete()
    console.print_line(f"{len(paths)} cleaned")
    return 0
