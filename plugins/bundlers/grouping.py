"""Assigns outputs to generated files, and finds the reflection of each."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import msgspec

from gpubuild.api import Output

if TYPE_CHECKING:
    from gpubuild.reflection import Reflection

_FIELD = re.compile(r"\{(\w+)\}")


def get_fields(output: Output) -> dict[str, str]:
    directory, name = posixpath.split(output.source)
    stem = posixpath.splitext(name)[0]
    return {"dir": directory, "name": name, "stem": stem, "target": output.target}


def check_path_template(template: str) -> None:
    for field in _FIELD.findall(template):
        if field not in ("dir", "name", "stem", "target"):
            raise ValueError(f"unknown field '{field}' in `output`; use dir, name, stem or target")


def group_by_path(outputs: Iterable[Output], template: str) -> dict[str, list[Output]]:
    """Group `outputs` by the expansion of `template`. One without fields always has its file."""
    groups: dict[str, list[Output]] = {} if _FIELD.search(template) else {template: []}
    for output in outputs:
        groups.setdefault(_expand_path(template, get_fields(output)), []).append(output)
    return groups


def _expand_path(template: str, fields: dict[str, str]) -> str:
    return "/".join(filter(None, _FIELD.sub(lambda match: fields[match[1]], template).split("/")))


def create_reflection_reader(
    outputs: Sequence[Output], read: Callable[[Output], bytes]
) -> Callable[[Output], Reflection | None]:
    """Return a function from any output to its job's reflection. Equal ones are one object."""
    from gpubuild.reflection import Reflection

    json_outputs = [output for output in outputs if output.format == "json"]
    by_digest = {output.sha256: output for output in json_outputs}
    by_job: dict[object, list[Output]] = {}
    for output in json_outputs:
        by_job.setdefault(_get_job_key(output), []).append(output)
    decode = cache(lambda digest: msgspec.json.decode(read(by_digest[digest]), type=Reflection))

    def read_reflection(output: Output) -> Reflection | None:
        # Two groups can build one source with one key. Their paths then tell the jobs apart.
        def measure_shared_prefix(other: Output) -> int:
            return len(posixpath.commonprefix([output.path, other.path]))

        candidates = by_job.get(_get_job_key(output))
        return decode(max(candidates, key=measure_shared_prefix).sha256) if candidates else None

    return read_reflection


def _get_job_key(output: Output) -> object:
    return output.source, output.target, output.entry, tuple(output.permutation.items())
