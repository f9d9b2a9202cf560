"""Expands each `[[pipelines]]` entry to the sets of shaders that it matches."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gpubuild.config.schema import Pipeline
from gpubuild.config.validate import create_key_error
from gpubuild.errors import ConfigError


class Shader(NamedTuple):
    """An entry point of `source`. An empty `entry` selects all of them."""

    source: str
    entry: str


type PipelineInstance = tuple[Shader, ...]
type _Row[Item] = tuple[Mapping[str, str], Item]


def join_rows[Item](tables: Iterable[Sequence[_Row[Item]]]) -> list[_Row[tuple[Item, ...]]]:
    """Return each combination of one row of every table in which shared keys have equal values."""
    joined: list[_Row[tuple[Item, ...]]] = [({}, ())]
    for table in tables:
        joined = list(_join_table(joined, table))
    return joined


def _join_table[Item](
    joined: list[_Row[tuple[Item, ...]]], table: Sequence[_Row[Item]]
) -> Iterator[_Row[tuple[Item, ...]]]:
    key_lists = dict.fromkeys(tuple(values) for values, _ in table)

    @cache
    def get_index(
        keys: tuple[str, ...], shared: tuple[str, ...]
    ) -> dict[tuple[str, ...], list[_Row[Item]]]:
        index = defaultdict[tuple[str, ...], list[_Row[Item]]](list)
        for row in table:
            if tuple(row[0]) == keys:
                index[tuple(row[0][key] for key in shared)].append(row)
        return index

    for values, items in joined:
        for keys in key_lists:
            shared = tuple(key for key in keys if key in values)
            for row_values, item in get_index(keys, shared)[tuple(values[key] for key in shared)]:
                yield {**values, **row_values}, (*items, item)


@cache
def _parse_stage(stage: str) -> tuple[re.Pattern[str], str]:
    """Return the expression for the paths that `stage` matches, and its entry point."""
    match = re.fullmatch(r"(.+):(\w+)", stage)
    path, entry = match.groups() if match else (stage, "")
    parts = re.split(r"\{([A-Za-z_][A-Za-z_0-9]*)\}", path)
    expression = re.escape(parts[0])
    for field, literal in zip(parts[1::2], parts[2::2], strict=True):
        group = f"(?P<{field}>.*)"
        expression += (f"(?P={field})" if group in expression else group) + re.escape(literal)
    return re.compile(expression), entry


def is_pipeline_stage(pipelines: Iterable[Pipeline], source: str) -> bool:
    """Return whether a stage of any of `pipelines` matches `source`."""
    return any(_parse_stage(s)[0].fullmatch(source) for p in pipelines for s in p.stages)


def _match_stage(stage: str, sources: Collection[str]) -> list[_Row[Shader]]:
    pattern, entry = _parse_stage(stage)
    if not pattern.groups:  # a project may list thousands of pipelines by name
        source = stage.removesuffix(f":{entry}")
        return [({}, Shader(source, entry))] if source in sources else []
    matches = filter(None, map(pattern.fullmatch, sources))
    return [(match.groupdict(), Shader(match.string, entry)) for match in matches]


def _expand_pipeline(pipeline: Pipeline, sources: Collection[str]) -> list[_Row[PipelineInstance]]:
    tables = [_match_stage(stage, sources) for stage in pipeline.stages]
    return join_rows(tables) if tables else []


def find_instances(
    pipelines: Iterable[Pipeline], sources: Collection[str]
) -> dict[str, list[PipelineInstance]]:
    """Return the instances of `pipelines` that each of `sources` is a part of.

    A match through a field that is part of a longer instance is omitted: if `a.geom` exists, the
    outputs of `a.vert` are not the inputs of `a.frag`.
    """
    rows = [row for pipeline in pipelines for row in _expand_pipeline(pipeline, sources)]
    by_shader = defaultdict[Shader, list[set[Shader]]](list)
    for _, instance in rows:
        for shader in instance:
            by_shader[shader].append(set(instance))
    instances = defaultdict[str, dict[PipelineInstance, None]](dict)
    for fields, instance in rows:
        others = min((by_shader[shader] for shader in instance), key=len)
        if not (fields and any(set(instance) < other for other in others)):
            for shader in instance:
                instances[shader.source][instance] = None
    return {source: list(unique) for source, unique in instances.items()}


def find_unmatched_pipeline(
    pipelines: Iterable[Pipeline], sources: Collection[str]
) -> ConfigError | None:
    """Return the error for the first of `pipelines` that no set of `sources` matches."""
    for pipeline in pipelines:
        if not _expand_pipeline(pipeline, sources):
            unmatched = [stage for stage in pipeline.stages if not _match_stage(stage, sources)]
            if unmatched or not pipeline.stages:
                message = f"no shader matches [{', '.join(unmatched)}]"
            else:
                message = f"no shaders match [{', '.join(pipeline.stages)}] with equal fields"
            return create_key_error(pipeline.file, f"{pipeline.key}.stages", message)
    return None
