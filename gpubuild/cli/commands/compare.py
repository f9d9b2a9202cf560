"""`gpubuild compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gpubuild.cli.arguments import (
    add_config_arguments,
    add_jobs_argument,
    add_selection_arguments,
    create_invocation,
)
from gpubuild.cli.console import Console
from gpubuild.cli.in_memory import compile_in_memory
from gpubuild.engine.project import Project
from gpubuild.errors import ConfigError
from gpubuild.integration.comparison import SPIRV_MAGIC, compare_modules, match_paths


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", metavar="DIR", type=Path, help="the SPIR-V to compare with")
    add_config_arguments(parser)
    add_selection_arguments(parser)
    add_jobs_argument(parser)
    parser.add_argument("--json", action="store_true", help="print events, one JSON object a line")


def run(arguments: Namespace, console: Console) -> int:
    if not arguments.reference.is_dir():
        raise ConfigError(str(arguments.reference), "no such directory")
    project = Project(create_invocation(arguments))
    jobs = (job for jobs in project.plan.jobs.values() for job in jobs)
    compiled, has_failed = compile_in_memory(project, jobs, arguments.jobs, console)
    outputs = {path: data for _, path, data in compiled if data.startswith(SPIRV_MAGIC)}
    references = {
        path.relative_to(arguments.reference).as_posix(): path
        for path in arguments.reference.rglob("*")
        if _is_spirv(path) or path.suffix == ".spv"
    }
    matches = match_paths(outputs, references)

    def report(event: dict[str, object], lines: list[str]) -> None:
        for line in () if arguments.json else lines:
            console.print_line(line)
        if arguments.json:
            console.print_json(event)

    different_count = 0
    for path, name in sorted(matches.items()):
        reference, current = references[name].read_bytes(), outputs[path]
        differences = compare_modules(reference, current)
        different_count += bool(differences)
        lines = [
            f"{path}: {key}: {old or 'absent'} -> {new or 'absent'}"
            for key, old, new in differences
        ]
        if len(reference) != len(current):
            lines.append(f"{path}: size: {len(reference)} -> {len(current)} bytes")
        event = {
            "event": "comparison",
            "path": path,
            "reference": name,
            "interface_changed": bool(differences),
        }
        changes = [{"slot": key, "reference": old, "current": new} for key, old, new in differences]
        report(
            event
            | {"differences": changes, "size": len(current), "reference_size": len(reference)},
            lines,
        )
    unmatched = [("reference", name) for name in sorted(references.keys() - matches.values())]
    unmatched += [("path", path) for path in sorted(outputs.keys() - matches.keys())]
    for key, name in unmatched:
        missing = "output" if key == "reference" else f"file in {arguments.reference}"
        report({"event": "unmatched", key: name}, [f"{name}: no matching {missing}"])
    counts = {"matched": len(matches), "different": different_count, "unmatched": len(unmatched)}
    report({"event": "compared", **counts}, [", ".join(f"{n} {k}" for k, n in counts.items())])
    return int(has_failed or bool(different_count) or not matches)


def _is_spirv(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == SPIRV_MAGIC
